//! A long link without netem, which many kernels lack.
//!
//! Packets for [`FAR_HOST`] leave through a TUN device. A thread delays each, swaps its addresses and
//! hands it back, so that this machine is also the far end. The swap changes no checksum.

use std::{
    fs::File,
    io::{Read, Write},
    process::Command,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use rustix::ioctl::{Updater, ioctl, opcode};

use crate::machine::output;

pub const FAR_HOST: &str = "192.0.2.2";
const NEAR_ADDRESS: &str = "192.0.2.1/24";
const DEVICE: &str = "far";

/// Large packets keep the thread cheap.
const MTU: usize = 9000;

/// Lasts as long as the process.
pub fn lay(round_trip: Duration) {
    let mut device = open_device();
    for words in [
        format!("address add {NEAR_ADDRESS} dev {DEVICE}"),
        format!("link set {DEVICE} mtu {MTU} txqueuelen 20000 up"),
    ] {
        output(Command::new("ip").args(words.split(' ')));
    }
    let (mut inlet, (send, delayed)) = (device.try_clone().unwrap(), mpsc::channel());
    thread::spawn(move || {
        let mut buffer = [0; MTU];
        while let Ok(length) = inlet.read(&mut buffer) {
            let is_ipv4 = buffer[0] >> 4 == 4;
            if is_ipv4 {
                buffer[12..20].rotate_left(4);
                send.send((Instant::now() + round_trip / 2, buffer[..length].to_vec())).unwrap();
            }
        }
    });
    thread::spawn(move || {
        for (due, packet) in delayed {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            device.write_all(&packet).unwrap();
        }
    });
}

fn open_device() -> File {
    const TUNSETIFF: rustix::ioctl::Opcode = opcode::write::<i32>(b'T', 202);
    const IFF_TUN_AND_NO_PI: u16 = 0x1001;
    let device = File::options().read(true).write(true).open("/dev/net/tun").expect("/dev/net/tun");
    // A `struct ifreq`: the name in 16 bytes, and then the flags.
    let mut request = [0_u8; 40];
    request[..DEVICE.len()].copy_from_slice(DEVICE.as_bytes());
    request[16..18].copy_from_slice(&IFF_TUN_AND_NO_PI.to_ne_bytes());
    // SAFETY: this call reads and writes one `struct ifreq`, which is no larger.
    unsafe { ioctl(&device, Updater::<TUNSETIFF, _>::new(&mut request)) }.expect("a TUN device");
    device
}
