//! Starts the programs of `tests/clients` and reads what they print (its README has the lines).

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{ChildStdin, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use lagtap_e2e::{Process, checkout, eventually, java, scratch_dir};

use crate::old_kafka;

#[derive(Clone, Copy)]
pub enum Program {
    /// A class, on the newest client.
    Java(&'static str),
    /// `Consume`, on this release's client.
    OldJava(&'static str),
    /// `with_NAME.py`
    Python(&'static str),
    Node,
    /// An executable under `target/clients`.
    Built(&'static str),
}

/// Something that `make client-programs` has made.
pub fn built(name: &str) -> PathBuf {
    let path = checkout().join("target/clients").join(name);
    assert!(path.exists(), "there is no {}: run `make client-programs`", path.display());
    path
}

pub fn python(script: &str) -> Command {
    let mut python = Command::new(built("python/bin/python"));
    python.arg("-B").arg(checkout().join("tests/clients/python").join(script));
    python
}

/// Dozens of these run at once, each for a minute.
pub fn small_jvm(classpath: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"]);
    java.args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classpath]);
    java
}

/// Compiles these sources against `jars`, once, and gives the class path that runs them.
fn compiled(jars: &str, classes: &[&str]) -> String {
    static DONE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let out = scratch_dir();
        let mut javac = Command::new("javac");
        javac.current_dir(checkout().join("tests/clients/java"));
        javac.args(["-J-XX:TieredStopAtLevel=1", "--release", "17", "-proc:none", "-Werror"]);
        javac.args(["-Xlint:all,-path,-classfile", "-cp", jars, "-d"]).arg(&out);
        let output = javac.args(classes.iter().map(|class| format!("{class}.java"))).output();
        let output = output.expect("javac runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        format!("{}:{jars}", out.display())
    };
    DONE.lock().unwrap().entry(jars.into()).or_insert_with(compile).clone()
}

impl Program {
    fn command(self) -> Command {
        let jvm = |jars: &str, classes: &[&str], main: &str| {
            let mut java = small_jvm(&compiled(jars, classes));
            java.arg(main);
            java
        };
        match self {
            Self::Java(main) => {
                jvm(java::classpath(), &["Contract", "Consume", "Share", "Spring", "Streams"], main)
            }
            Self::OldJava(release) => {
                jvm(&old_kafka::jars(release), &["Contract", "Consume"], "Consume")
            }
            Self::Python(name) => python(&format!("with_{name}.py")),
            Self::Node => {
                let mut node = Command::new("node");
                node.arg(built("node/consume.js"));
                node
            }
            Self::Built(name) => Command::new(built(name)),
        }
    }

    /// `job` is the bootstrap address, the topic, the group and the behaviour.
    pub fn start(self, job: [&str; 4], settings: &[&str]) -> Running {
        let (process, input, output) =
            Process::piped(job[2], self.command().args(job).args(settings));
        let lines = Arc::<Mutex<Vec<String>>>::default();
        let printed = Arc::clone(&lines);
        let reader = thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                printed.lock().unwrap().push(line);
            }
        });
        Running { process, input: Some(input), reader, lines }
    }
}

pub struct Running {
    process: Process,
    input: Option<ChildStdin>,
    reader: thread::JoinHandle<()>,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Running {
    /// The rest of each line that starts with `prefix`.
    pub fn said(&self, prefix: &str) -> Vec<String> {
        let lines = self.lines.lock().unwrap();
        lines.iter().filter_map(|line| line.strip_prefix(prefix)).map(Into::into).collect()
    }

    #[track_caller]
    pub fn await_line(&self, line: &str) {
        eventually(&format!("the line `{line}`"), || {
            let ended = self.reader.is_finished();
            let said = self.said(line).iter().any(String::is_empty);
            assert!(said || !ended, "the program ended without `{line}`");
            said
        });
    }

    /// The values that the application got from a partition, in order. Each was written at the
    /// offset of that number.
    #[track_caller]
    pub fn received(&self, partition: i32) -> Vec<i64> {
        let parse = |line: String| {
            let (offset, value) = line.split_once(' ').unwrap();
            assert_eq!(offset, value, "a record's value isn't its offset");
            value.parse().unwrap()
        };
        self.said(&format!("record {partition} ")).into_iter().map(parse).collect()
    }

    pub fn version(&self) -> String {
        self.said("version ").pop().expect("a version line")
    }

    /// Has it leave its group, and waits for it to exit without complaint.
    #[track_caller]
    pub fn close(&mut self) {
        self.input.take();
        assert!(self.process.wait().success(), "the program failed");
        eventually("the end of the output", || self.reader.is_finished());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the program printed ---\n{}", self.said("").join("; "));
        }
    }
}
