//! A network that can be made to fail.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Nothing gets through, and nobody is told.
    Cut,
    /// Each write arrives, but the first time that it is sent the connection breaks before its reply.
    LosesReplies,
    /// A write that holds this text is held up, with all that is behind it.
    Delays(&'static str),
}

/// The network between one client and a server.
pub struct Proxy {
    pub address: String,
    wire: Arc<Wire>,
}

#[derive(Default)]
struct Wire {
    fault: Mutex<Fault>,
    mended: Condvar,
    /// The writes that were held up or have lost their replies.
    harmed: Mutex<HashSet<Vec<u8>>>,
    is_gone: AtomicBool,
}

impl Proxy {
    pub fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), wire: Arc::default() };
        let (wire, server) = (proxy.wire.clone(), server.to_string());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !wire.is_gone.load(SeqCst)) {
                if let Ok(server) = TcpStream::connect(&server) {
                    let wire = wire.clone();
                    thread::spawn(move || wire.join(&client, &server));
                }
            }
        });
        proxy
    }

    pub fn set(&self, fault: Fault) {
        *self.wire.fault.lock().unwrap() = fault;
        self.wire.mended.notify_all();
    }

    pub fn writes_harmed(&self) -> usize {
        self.wire.harmed.lock().unwrap().len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Fault::None);
        self.wire.is_gone.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Wire {
    fn join(&self, mut client: &TcpStream, mut server: &TcpStream) {
        const MULTI: [u8; 4] = 14_i32.to_be_bytes();
        let mut word = [0; 4];
        if client.peek(&mut word).is_ok() && word == *b"srvr" {
            self.wait_out(Fault::Cut);
            let asked = client.read_exact(&mut word).and_then(|()| server.write_all(&word));
            return drop(asked.and_then(|()| io::copy(&mut server, &mut client)));
        }
        let doomed_xid = Mutex::new(None);
        let up = |frame: &[u8]| {
            let (fault, body) = (*self.fault.lock().unwrap(), &frame[12..]);
            let is_news = || self.harmed.lock().unwrap().insert(body.into());
            match fault {
                _ if frame[8..12] != MULTI => {}
                Fault::LosesReplies if is_news() => {
                    doomed_xid.lock().unwrap().get_or_insert(frame[4..8].to_vec());
                }
                Fault::Delays(text) if String::from_utf8_lossy(body).contains(text) => {
                    is_news();
                    self.wait_out(fault);
                }
                _ => {}
            }
            true
        };
        let down = |frame: &[u8]| doomed_xid.lock().unwrap().as_deref() != Some(&frame[4..8]);
        thread::scope(|scope| {
            scope.spawn(|| self.carry(client, server, up));
            self.carry(server, client, down);
        });
    }

    /// Passes frames on, until an end closes or `passes` says no.
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream, passes: impl Fn(&[u8]) -> bool) {
        let mut carry_one = || -> io::Result<bool> {
            let mut frame = vec![0; 4];
            let read = from.read_exact(&mut frame).and_then(|()| {
                frame.resize(4 + u32::from_be_bytes(frame[..].try_into().unwrap()) as usize, 0);
                from.read_exact(&mut frame[4..])
            });
            self.wait_out(Fault::Cut);
            read?;
            Ok(passes(&frame) && to.write_all(&frame).is_ok())
        };
        while carry_one().unwrap_or(false) {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }

    fn wait_out(&self, fault: Fault) {
        drop(self.mended.wait_while(self.fault.lock().unwrap(), |now| *now == fault));
    }
}
