//! The binary's command line and HTTP, byte by byte.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use lagtap_testkit::{Lagtap, PATIENCE};

pub fn lagtap(words: &str) -> Command {
    Lagtap::command_line(words)
}

/// The exit status, the standard output and the standard error.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().expect("no signal ended it"), out, error)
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
