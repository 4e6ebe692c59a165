//! Running other projects' programs.

use std::fs::{self, File};
use std::process::Command;

use crate::{checkout, scratch_dir};

/// Runs `command` in the checkout. Gives its output, or if it fails, all that it said.
pub fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(checkout()).output().unwrap_or_else(|error| {
        panic!("can't run {:?}: {error}; see .ci/install.d/deploy.sh", command.get_program())
    });
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(out + &err) }
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    match attempt(command) {
        Ok(output) => output,
        Err(said) => panic!("{command:?} failed:\n{said}"),
    }
}

/// The path of a new file with this content.
pub fn file(content: impl ToString) -> String {
    let path = scratch_dir().join("file");
    fs::write(&path, content.to_string()).unwrap();
    path.to_str().unwrap().into()
}

pub fn input(content: impl ToString) -> File {
    File::open(file(content)).unwrap()
}
