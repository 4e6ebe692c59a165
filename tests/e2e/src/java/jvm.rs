//! The Rust end of `Driver.java`.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{PATIENCE, Process, eventually};

const DRIVER: &str = "lagtap.e2e.Driver";

/// A JVM that hosts objects of the classes in `tests/java`. It ends with its last handle or object.
#[derive(Clone)]
pub struct Jvm(Arc<Inner>);

struct Inner {
    process: Process,
    requests: Mutex<ChildStdin>,
    next_id: AtomicU64,
    inbox: Arc<Mutex<Inbox>>,
}

#[derive(Default)]
struct Inbox {
    waiting: HashMap<u64, SyncSender<Reply>>,
    other_output: String,
    ended: bool,
}

#[derive(Deserialize)]
struct Reply {
    id: u64,
    #[serde(default)]
    value: Value,
    error: Option<String>,
}

impl Jvm {
    /// The one that all tests of this binary share.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Jvm> = LazyLock::new(|| Jvm::start(&[]));
        &SHARED
    }

    /// A JVM of one's own, with extra `java` options: for clients that are to be killed or frozen.
    pub fn start(options: &[&str]) -> Self {
        Self::spawn(super::command().args(options).arg(DRIVER))
    }

    /// A JVM whose command line is appended to `wrapper`, such as `lagtap run … --`.
    pub fn under(wrapper: &mut Command) -> Self {
        let java = super::command();
        Self::spawn(wrapper.arg(java.get_program()).args(java.get_args()).arg(DRIVER))
    }

    fn spawn(command: &mut Command) -> Self {
        let (process, requests, replies) = Process::piped("the JVM", command);
        let inbox = Arc::<Mutex<Inbox>>::default();
        let filled = Arc::clone(&inbox);
        thread::spawn(move || deliver(replies, &filled));
        Self(Arc::new(Inner {
            process,
            requests: Mutex::new(requests),
            next_id: AtomicU64::new(0),
            inbox,
        }))
    }

    /// For signals and the log. It is the wrapper's, if there is one.
    pub fn process(&self) -> &Process {
        &self.0.process
    }

    /// Makes an object of a public class in `lagtap.e2e`; `args` is a tuple or an array.
    #[track_caller]
    pub fn create(&self, class: &str, args: impl Serialize) -> Remote {
        match self.request(json!({"new": class, "args": args})) {
            Ok((id, _)) => Remote { jvm: self.clone(), id },
            Err(error) => panic!("new {class}: {error}\n{}", self.process().log_tail()),
        }
    }

    /// One of the JVM's environment variables, such as `LAGTAP_BOOTSTRAP`.
    pub fn env(&self, name: &str) -> Option<String> {
        self.create("Host", ()).call("env", [name])
    }

    /// Ends the JVM with `status`, and gives the status of its wrapper, or its own.
    pub fn exit(&self, status: i32) -> ExitStatus {
        // The only answer to this is the end of the output.
        let _ = self.create("Host", ()).try_call::<()>("exit", [status]);
        eventually("the end of the output", || self.0.inbox.lock().unwrap().ended);
        self.process().wait()
    }

    /// What the wrapper has written to standard output.
    pub fn output(&self) -> String {
        self.0.inbox.lock().unwrap().other_output.clone()
    }

    fn request(&self, mut request: Value) -> Result<(u64, Value), String> {
        const GONE: &str = "the JVM has ended";
        let id = self.0.next_id.fetch_add(1, Ordering::Relaxed);
        request["id"] = id.into();
        let (sender, receiver) = sync_channel(1);
        match &mut *self.0.inbox.lock().unwrap() {
            Inbox { ended: true, .. } => return Err(GONE.into()),
            Inbox { waiting, .. } => waiting.insert(id, sender),
        };
        let line = format!("{request}\n");
        self.0.requests.lock().unwrap().write_all(line.as_bytes()).map_err(|_| GONE)?;
        // Longer than the clients' own timeouts, whose messages say more.
        match receiver.recv_timeout(PATIENCE * 2) {
            Ok(Reply { error: Some(error), .. }) => Err(error),
            Ok(Reply { value, .. }) => Ok((id, value)),
            Err(RecvTimeoutError::Timeout) => Err("no answer".into()),
            Err(RecvTimeoutError::Disconnected) => Err(GONE.into()),
        }
    }
}

fn deliver(replies: ChildStdout, inbox: &Mutex<Inbox>) {
    for line in BufReader::new(replies).lines().map_while(Result::ok) {
        let reply = serde_json::from_str::<Reply>(&line);
        let mut inbox = inbox.lock().unwrap();
        match reply {
            Ok(reply) => {
                if let Some(caller) = inbox.waiting.remove(&reply.id) {
                    let _ = caller.send(reply);
                }
            }
            Err(_) => inbox.other_output.extend([&line, "\n"]),
        }
    }
    let mut inbox = inbox.lock().unwrap();
    inbox.ended = true;
    inbox.waiting.clear();
}

/// An object in a [`Jvm`]. Its `close` method, if it has one, is called on drop.
pub struct Remote {
    jvm: Jvm,
    id: u64,
}

impl Remote {
    /// Calls a public method; `args` is a tuple or an array. An exception comes as `Name: message`.
    pub fn try_call<T: DeserializeOwned>(
        &self,
        method: &str,
        args: impl Serialize,
    ) -> Result<T, String> {
        let (_, value) =
            self.jvm.request(json!({"target": self.id, "method": method, "args": args}))?;
        serde_json::from_value(value).map_err(|error| format!("unexpected result: {error}"))
    }

    #[track_caller]
    pub fn call<T: DeserializeOwned>(&self, method: &str, args: impl Serialize) -> T {
        match self.try_call(method, args) {
            Ok(value) => value,
            Err(error) => panic!("{method}: {error}"),
        }
    }

    pub fn jvm(&self) -> &Jvm {
        &self.jvm
    }

    pub(super) fn id(&self) -> u64 {
        self.id
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.try_call::<()>("close", ());
    }
}
