//! The binary, a broker that says what it is told to, and a consumer that is a list of frames.

use std::{
    collections::HashMap,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value;

use crate::{
    eventually_some,
    frames::{self, Exchange},
    kit::{process::Process, wait::PATIENCE},
};

/// With nothing from this process's environment but `PATH`. Words are split at spaces.
pub fn lagtap(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lagtap"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.args(words.split_whitespace());
    command
}

/// The exit status, the standard output and the standard error.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().expect("no signal ended it"), out, error)
}

pub struct Broker {
    pub address: String,
    answers: Arc<Mutex<HashMap<Vec<u8>, Vec<u8>>>>,
}

impl Broker {
    /// It answers requests for metadata, and those of a [`Consumer`].
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let broker = Self { address: address.to_string(), answers: Arc::default() };
        let answers = broker.answers.clone();
        let serve = move |mut socket: TcpStream| {
            while let Some(request) = read_frame(&mut socket) {
                let answer = match frames::header(&request) {
                    (3, version, id) => {
                        let itself = (1, address.ip().to_string(), address.port());
                        frames::metadata(version, &[itself]).numbered(id).response
                    }
                    _ => answers.lock().unwrap().get(&request)?.clone(),
                };
                socket.write_all(&answer).ok()?;
            }
            Some(())
        };
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(socket));
            }
        });
        broker
    }

    /// Options for a lagtap in front of it.
    pub fn options(&self) -> String {
        format!("--upstream {} --probe off --admin 0 --listen 0", self.address)
    }
}

fn read_frame(socket: &mut TcpStream) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length).ok()?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut body).ok()?;
    Some(frames::sized(&body))
}

/// It assigns itself partitions of `orders`.
pub struct Consumer<'a> {
    socket: TcpStream,
    broker: &'a Broker,
    group: &'a str,
}

impl<'a> Consumer<'a> {
    pub fn connect(bootstrap: &str, broker: &'a Broker, group: &'a str) -> Self {
        let socket = TcpStream::connect(bootstrap).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self { socket, broker, group }
    }

    /// Resumes partition 0 at 100, reads 20 records, and commits them.
    pub fn read_and_commit(&mut self) {
        self.play(frames::stored(5, 100, 1));
        self.play(frames::fetch(11, 100, frames::batches(100, 2, 100), None));
        self.commit(120, 1);
    }

    /// Then commits less, which is a `commit_rewind` of 110..120.
    pub fn rewind(&mut self) {
        self.read_and_commit();
        self.commit(110, 1);
    }

    pub fn commit(&mut self, offset: i64, partitions: i32) {
        self.play(frames::commit(offset, partitions));
    }

    #[track_caller]
    pub fn play(&mut self, Exchange { mut request, response }: Exchange) {
        let string = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let usual = string(frames::GROUP);
        if let Some(at) = request.windows(usual.len()).position(|part| part == usual) {
            request.splice(at..at + usual.len(), string(self.group));
            request = frames::sized(&request[4..]);
        }
        self.broker.answers.lock().unwrap().insert(request.clone(), response.clone());
        self.socket.write_all(&request).unwrap();
        assert!(read_frame(&mut self.socket) == Some(response), "the answer didn't come through");
    }
}

/// A lagtap that serves, on the ports that its log names.
pub struct Served {
    pub process: Process,
    pub admin: String,
}

impl Served {
    pub fn proxy(broker: &Broker, options: &str) -> Self {
        Self::start(&mut lagtap(&format!("proxy {} {options}", broker.options())))
    }

    pub fn start(command: &mut Command) -> Self {
        let process = Process::spawn("lagtap", command);
        Self { admin: logged(&process, "API on http://"), process }
    }

    pub fn consumer<'a>(&self, broker: &'a Broker, group: &'a str) -> Consumer<'a> {
        Consumer::connect(&logged(&self.process, "bootstrap.servers="), broker, group)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let (head, body) = request(&self.admin, &format!("GET {path}"), &[]);
        assert!(head.starts_with("http/1.0 200"), "{head}");
        String::from_utf8(body).unwrap()
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }
}

/// Waits for the address that follows these words in the log.
#[track_caller]
pub fn logged(process: &Process, words: &str) -> String {
    eventually_some(words, || {
        assert_eq!(process.status(), None, "lagtap has exited");
        let log = process.log();
        Some(log.split_once(words)?.1.split_once(['/', '"', '\n'])?.0.to_owned())
    })
}

/// The answer's head in lower case, and its body.
pub fn request(address: &str, line: &str, headers: &[&str]) -> (String, Vec<u8>) {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    socket.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n").as_bytes()).unwrap();
    let mut answer = Vec::new();
    socket.read_to_end(&mut answer).unwrap();
    let end = answer.windows(4).position(|part| part == b"\r\n\r\n").expect("an HTTP answer");
    (String::from_utf8_lossy(&answer[..end]).to_lowercase(), answer.split_off(end + 4))
}
