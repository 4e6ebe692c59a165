//! A name server on loopback.

use std::net::{Ipv4Addr, UdpSocket};
use std::thread;

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];

/// Says that `name` is 127.0.0.1, and knows no other. resolv.conf can't name a port, so the server
/// gets an address of its own.
pub fn answer_only(name: &str) -> Ipv4Addr {
    let address = Ipv4Addr::new(127, 53, fastrand::u8(..), fastrand::u8(1..255));
    let socket = UdpSocket::bind((address, 53)).unwrap();
    let label = |label: &str| [&[label.len() as u8], label.as_bytes()].concat();
    let name: Vec<u8> = name.split('.').chain([""]).flat_map(label).collect();
    thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let mut answer = buffer[..length].to_vec();
            let asked = buffer[HEADER..length].strip_prefix(&name[..]);
            // A response, with no error or with "no such name".
            answer[2..4].copy_from_slice(&[0x81, if asked.is_some() { 0x80 } else { 0x83 }]);
            if asked.is_some_and(|kind| kind.starts_with(&TYPE_A)) {
                // One record: the question's name, A, IN, a minute to live, and four bytes.
                answer[7] = 1;
                answer.extend([0xc0, HEADER as u8, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1]);
            }
            socket.send_to(&answer, client).unwrap();
        }
    });
    address
}
