//! Just enough of a ZooKeeper client. No partition parts it from a member.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};

/// One end of a connection in memory.
pub struct Pipe {
    /// The bytes on their way to each end.
    lanes: Arc<Mutex<[VecDeque<u8>; 2]>>,
    end: usize,
}

impl Pipe {
    pub fn pair() -> [Self; 2] {
        let lanes = Arc::<Mutex<_>>::default();
        [0, 1].map(|end| Self { lanes: lanes.clone(), end })
    }

    fn lanes(&self) -> MutexGuard<'_, [VecDeque<u8>; 2]> {
        self.lanes.lock().unwrap()
    }

    fn is_closed(&self) -> bool {
        Arc::strong_count(&self.lanes) == 1
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.lanes()[self.end].read(buffer)? {
            0 if !self.is_closed() => Err(ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lanes()[1 - self.end].write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn int(int: i32) -> Vec<u8> {
    int.to_be_bytes().into()
}

fn text(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&int(text.as_ref().len() as i32), text.as_ref()].concat()
}

pub const EPHEMERAL: i32 = 1;

pub fn create(path: &str, flags: i32) -> Vec<u8> {
    [int(1), text(path), text("0"), int(1), int(31), text("world"), text("anyone"), int(flags)]
        .concat()
}

pub fn get(path: &str) -> Vec<u8> {
    [int(4), text(path), vec![0]].concat()
}

pub fn set(path: &str, value: u64) -> Vec<u8> {
    [int(5), text(path), text(value.to_string()), int(-1)].concat()
}

pub fn fill(path: &str, bytes: usize) -> Vec<u8> {
    [int(5), text(path), text("0".repeat(bytes)), int(-1)].concat()
}

pub fn sync() -> Vec<u8> {
    [int(9), text("/")].concat()
}

pub fn ping() -> Vec<u8> {
    int(11)
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub error: i32,
    body: Vec<u8>,
}

impl Reply {
    /// What a `get` has read.
    #[track_caller]
    pub fn value(&self) -> u64 {
        assert_eq!(self.error, 0);
        str::from_utf8(&self.body[4..][..int_at(&self.body, 0) as usize]).unwrap().parse().unwrap()
    }
}

fn int_at(bytes: &[u8], at: usize) -> i32 {
    i32::from_be_bytes(*bytes[at..].first_chunk().unwrap())
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Session {
    pub id: [u8; 8],
    password: [u8; 16],
    last_zxid: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Connecting,
    Connected,
    ReadOnly,
    Disconnected,
    Expired,
}

pub struct Client {
    pipe: Pipe,
    pub session: Session,
    pub standing: Standing,
    pub replies: VecDeque<Reply>,
}

impl Client {
    pub fn new(mut pipe: Pipe, session: Session, timeout_ms: i32, accepts_read_only: bool) -> Self {
        let Session { id, password, last_zxid } = session;
        let hello = [
            int(0),
            last_zxid.to_be_bytes().into(),
            int(timeout_ms),
            id.into(),
            text(password),
            vec![accepts_read_only.into()],
        ];
        pipe.write_all(&text(hello.concat())).unwrap();
        Self { pipe, session, standing: Standing::Connecting, replies: VecDeque::new() }
    }

    pub fn send(&mut self, request: Vec<u8>) {
        self.pipe.write_all(&text([int(1), request].concat())).unwrap();
    }

    /// Takes what has come. A server writes whole frames.
    pub fn poll(&mut self) {
        let bytes: Vec<u8> = self.pipe.lanes()[self.pipe.end].drain(..).collect();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let frame;
            (frame, rest) = rest[4..].split_at(int_at(rest, 0) as usize);
            self.take(frame);
        }
        if self.pipe.is_closed() && self.standing != Standing::Expired {
            self.standing = Standing::Disconnected;
        }
    }

    fn take(&mut self, frame: &[u8]) {
        if self.standing == Standing::Connecting {
            (self.session.id, self.session.password) =
                (*frame[8..].first_chunk().unwrap(), *frame[20..].first_chunk().unwrap());
            return self.standing = match (int_at(frame, 4), frame[36]) {
                (0, _) => Standing::Expired,
                (_, 0) => Standing::Connected,
                _ => Standing::ReadOnly,
            };
        }
        let zxid = i64::from_be_bytes(*frame[4..].first_chunk().unwrap());
        assert!(
            zxid == 0 || zxid >= self.session.last_zxid,
            "time went back from {:#x} to {zxid:#x}",
            self.session.last_zxid
        );
        self.session.last_zxid = self.session.last_zxid.max(zxid);
        self.replies.push_back(Reply { error: int_at(frame, 12), body: frame[16..].into() });
    }
}
