//! Fetches the jars and compiles `tests/java`, when first needed.
//!
//! Each result is named after a hash of its inputs and moved into place when complete, so several
//! checkouts and test processes can share one cache.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::checkout;

/// These JVMs live for a minute and share few cores, so a quick start beats peak speed.
const JVM_OPTIONS: &[&str] = &[
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms128m",
    "-Xmx1536m",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
];

/// What to install, if the Java side can't be built on this machine.
pub fn missing_tools() -> Option<&'static str> {
    let runs = |program: &str, args: &[&str]| {
        let mut command = Command::new(program);
        command.args(args).stdout(Stdio::null()).stderr(Stdio::null());
        command.status().is_ok_and(|status| status.success())
    };
    if !runs("javac", &["--release", "17", "-version"]) {
        Some(
            "Apache Kafka needs JDK 17 or later: `apt install default-jdk-headless` or `brew install openjdk`",
        )
    } else if !runs("sh", &["-c", "command -v mvn"]) {
        Some("Maven fetches Apache Kafka: `apt install maven` or `brew install maven`")
    } else {
        None
    }
}

/// Kafka, its tools and clients, Spring Kafka and the classes of `tests/java`.
pub fn classpath() -> &'static str {
    static CLASSPATH: LazyLock<String> = LazyLock::new(|| {
        let project = checkout().join("tests/java");
        let pom = project.join("pom.xml");
        let jars = cached("jars", std::slice::from_ref(&pom), |out| {
            let mut maven = Command::new("mvn");
            maven.args(["-B", "-q", "dependency:copy-dependencies", "-f"]).arg(&pom);
            maven.arg(format!("-DoutputDirectory={}", out.display()));
            maven
        });
        let jars = format!("{}/*", jars.display());

        let sources = files_under(&project.join("src"));
        let classes = cached("classes", &[&sources[..], &[pom]].concat(), |out| {
            let mut javac = Command::new("javac");
            javac.args(["-J-XX:TieredStopAtLevel=1", "--release", "17", "-proc:none"]);
            // The two lints left out are about other people's jars.
            javac.args(["-Xlint:all,-path,-classfile", "-Werror", "-cp", &jars]);
            javac.arg("-d").arg(out).args(&sources);
            javac
        });
        format!("{jars}:{}", classes.display())
    });
    &CLASSPATH
}

/// `java` with the test class path. The caller adds options, a main class and its arguments.
pub fn command() -> Command {
    let mut java = Command::new("java");
    java.args(JVM_OPTIONS).args(["-cp", classpath()]);
    java
}

/// The directory that `recipe`'s command fills from `inputs`.
fn cached(name: &str, inputs: &[PathBuf], recipe: impl FnOnce(&Path) -> Command) -> PathBuf {
    let cache = std::env::var_os("LAGTAP_TEST_CACHE")
        .map_or_else(|| checkout().join("target/java"), PathBuf::from);
    let cache = std::path::absolute(cache).unwrap();
    let mut hasher = DefaultHasher::new();
    for input in inputs {
        fs::read(input).unwrap().hash(&mut hasher);
    }
    let done = cache.join(format!("{name}-{:016x}", hasher.finish()));
    if done.exists() {
        return done;
    }

    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join("lock")).unwrap();
    lock.lock().unwrap();
    if !done.exists() {
        if let Some(advice) = missing_tools() {
            panic!("{advice}");
        }
        let unfinished = tempfile::tempdir_in(&cache).unwrap();
        let mut command = recipe(unfinished.path());
        let output = command.output().unwrap();
        let said = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&said));
        fs::rename(unfinished.keep(), &done).unwrap();
    }
    done
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "java") {
            files.push(path);
        }
    }
    files.sort();
    files
}
