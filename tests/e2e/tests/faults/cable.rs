//! A stretch of network that can be cut in the middle of a frame, or swallow everything.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::Duration;

use lagtap_e2e::eventually;
use lagtap_e2e::raw::{FETCH, OFFSET_COMMIT, PRODUCE};

/// A Fetch response that is shorter than this holds no records.
const MIN_WITH_RECORDS: usize = 400;

/// The frames that carry records or offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Request(i16),
    Response(i16),
}

impl Frame {
    pub const ALL: [Self; 6] = [
        Self::Request(PRODUCE),
        Self::Response(PRODUCE),
        Self::Request(FETCH),
        Self::Response(FETCH),
        Self::Request(OFFSET_COMMIT),
        Self::Response(OFFSET_COMMIT),
    ];
}

#[derive(Default)]
pub struct Cable {
    listeners: Vec<Arc<TcpListener>>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    to_cut: Mutex<Option<Frame>>,
    is_black_hole: AtomicBool,
}

impl Cable {
    /// Leads connections to `from` on to `to`.
    pub fn lay(&mut self, from: &str, to: String) {
        let listener = Arc::new(TcpListener::bind(from).expect(from));
        self.listeners.push(Arc::clone(&listener));
        let state = Arc::clone(&self.state);
        thread::spawn(move || {
            while let Ok((client, _)) = listener.accept() {
                let (state, to) = (Arc::clone(&state), to.clone());
                thread::spawn(move || {
                    TcpStream::connect(to).map(|server| join(&client, &server, &state))
                });
            }
        });
    }

    /// Passes on part of the next such frame, and then closes both sides of its connection.
    #[track_caller]
    pub fn cut(&self, frame: Frame) {
        *self.state.to_cut.lock().unwrap() = Some(frame);
        eventually(&format!("a {frame:?} to cut"), || self.state.to_cut.lock().unwrap().is_none());
    }

    /// Nothing gets through, not even a close, during `meanwhile`. Then what was held arrives late,
    /// as TCP would deliver it.
    pub fn black_hole(&self, meanwhile: impl FnOnce()) {
        self.state.is_black_hole.store(true, Relaxed);
        meanwhile();
        self.state.is_black_hole.store(false, Relaxed);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.state.is_black_hole.store(false, Relaxed);
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Both);
        }
    }
}

fn join(client: &TcpStream, server: &TcpStream, state: &State) {
    let asked = Mutex::new(HashMap::new());
    let request = |frame: &[u8]| {
        let api = i16::from_be_bytes([frame[4], frame[5]]);
        asked.lock().unwrap().insert(frame[8..12].to_vec(), api);
        Some(Frame::Request(api))
    };
    let response = |frame: &[u8]| {
        let api = asked.lock().unwrap().remove(&frame[4..8])?;
        (api != FETCH || frame.len() >= MIN_WITH_RECORDS).then_some(Frame::Response(api))
    };
    thread::scope(|scope| {
        scope.spawn(|| carry(client, server, state, request));
        carry(server, client, state, response);
    });
}

fn carry(
    from: &TcpStream,
    mut to: &TcpStream,
    state: &State,
    name: impl Fn(&[u8]) -> Option<Frame>,
) {
    let _ = to.set_nodelay(true);
    loop {
        let frame = read_frame(from);
        while state.is_black_hole.load(Relaxed) {
            sleep(Duration::from_millis(50));
        }
        let Ok(frame) = frame else { break };
        let name = name(&frame);
        let is_cut = state.to_cut.lock().unwrap().take_if(|cut| Some(*cut) == name).is_some();
        let length = if is_cut { fastrand::usize(1..frame.len()) } else { frame.len() };
        if to.write_all(&frame[..length]).is_err() || is_cut {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
    let _ = from.shutdown(Shutdown::Both);
}

/// With its length.
pub fn read_frame(mut from: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
    frame[..4].copy_from_slice(&length);
    from.read_exact(&mut frame[4..])?;
    Ok(frame)
}
