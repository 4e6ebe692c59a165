//! Child processes and files that can't outlive the tests.
//!
//! Destructors don't run for statics or after `kill -9`, so the cleaning is left to small shells
//! that wait for a pipe from this process to close.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use crate::eventually_some;

/// How much of a log a failing test shows.
const TAIL_LINES: usize = 60;

/// A shell, leading its own process group, that runs `script` when its standard input closes.
fn on_hangup(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!("read -r _; {script}")).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

/// A new, empty directory that is removed when this process has ended.
pub fn scratch_dir() -> PathBuf {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = tempfile::TempDir::with_prefix("lagtap-e2e-").unwrap().keep();
        // Brokers may write for a moment longer, until their own shells have killed them.
        let mut janitor = on_hangup(r#"until rm -rf "$0"; do sleep 1; done; sleep 1; rm -rf "$0""#);
        let janitor = janitor.arg(&root).spawn().expect("sh runs");
        (root, janitor)
    });
    tempfile::tempdir_in(&ROOT.0).unwrap().keep()
}

/// A child process whose output goes to a log. It is killed, with all that it started, on drop.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    reaper: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with no input, and both of its outputs in the log.
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        Self::start(name, command, |command, log| {
            command.stdin(Stdio::null()).stdout(log.try_clone().unwrap());
        })
    }

    /// Starts `command` with pipes to its standard input and output.
    pub fn piped(name: &str, command: &mut Command) -> (Self, ChildStdin, ChildStdout) {
        let mut process = Self::start(name, command, |command, _| {
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
        });
        let child = process.child.get_mut().unwrap();
        let (input, output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        (process, input, output)
    }

    fn start(name: &str, command: &mut Command, connect: impl FnOnce(&mut Command, &File)) -> Self {
        let log = scratch_dir().join("log");
        let file = File::create(&log).unwrap();
        connect(command, &file);
        let reaper = on_hangup("kill -s KILL 0").spawn().expect("sh runs");
        command.stderr(file).process_group(reaper.id().try_into().unwrap());
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("can't run {:?}: {error}", command.get_program()));
        Self { name: name.into(), child: Mutex::new(child), reaper, log }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock().unwrap();
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), signal).unwrap();
        }
    }

    /// `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        eventually_some(&format!("{} to exit", self.name), || self.status())
    }

    /// `kill -9`, and waits for the end.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.child.lock().unwrap().wait().unwrap();
    }

    /// All that it has written so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits for the address that follows these words in the log.
    #[track_caller]
    pub fn logged(&self, words: &str) -> String {
        eventually_some(words, || {
            assert_eq!(self.status(), None, "{} has exited", self.name);
            Some(self.log().split_once(words)?.1.split_once(['/', '"', '\n'])?.0.to_owned())
        })
    }

    /// The end of the log, under a heading.
    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        format!("--- log of {} ---\n{}", self.name, tail.join("\n"))
    }

    /// Copies the log to a file in `dir` that is named after the test and this process.
    fn save_log(&self, dir: &Path) -> io::Result<PathBuf> {
        let test = std::thread::current();
        let name = format!("{}.{}.{}.log", test.name().unwrap_or("test"), self.name, self.pid());
        let copy = dir.join(name.replace("::", "-").replace([' ', '/'], "-"));
        fs::create_dir_all(dir)?;
        fs::copy(&self.log, &copy)?;
        Ok(copy)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the reaper's input first.
        let _ = self.reaper.wait();
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            eprintln!("{}", self.log_tail());
            if let Some(dir) = std::env::var_os("LAGTAP_TEST_LOGS") {
                match self.save_log(dir.as_ref()) {
                    Ok(copy) => eprintln!("--- all of it is in {} ---", copy.display()),
                    Err(error) => eprintln!("--- can't save it in {}: {error} ---", dir.display()),
                }
            }
        }
    }
}
