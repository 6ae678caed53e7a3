//! Just enough of a ZooKeeper client, sharing no code with the server.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use crate::harness::Server;

pub const NO_NODE: i32 = -101;
pub const NO_AUTH: i32 = -102;
pub const NOT_READ_ONLY: i32 = -119;
pub const EPHEMERAL: i32 = 1;
pub const SEQUENTIAL: i32 = 2;

/// A request's opcode and body.
pub struct Request(pub Vec<u8>);

impl Request {
    pub fn new(opcode: i32) -> Self {
        Self(Vec::new()).int(opcode)
    }

    pub fn int(mut self, int: i32) -> Self {
        self.0.extend(int.to_be_bytes());
        self
    }

    pub fn bytes(self, bytes: impl AsRef<[u8]>) -> Self {
        self.int(bytes.as_ref().len() as i32).raw(bytes.as_ref())
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }
}

pub fn create(path: &str, data: impl AsRef<[u8]>, flags: i32) -> Request {
    Request::new(1).bytes(path).bytes(data).int(1).int(31).bytes("world").bytes("anyone").int(flags)
}

/// A node that only the connection's digest identities may touch.
pub fn create_private(path: &str, data: &str) -> Request {
    Request::new(1).bytes(path).bytes(data).int(1).int(31).bytes("auth").bytes("").int(0)
}

pub fn delete(path: &str) -> Request {
    Request::new(2).bytes(path).int(-1)
}

pub fn get(path: &str) -> Request {
    Request::new(4).bytes(path).raw(&[0])
}

pub fn watch(path: &str) -> Request {
    Request::new(4).bytes(path).raw(&[1])
}

pub fn set(path: &str, data: impl AsRef<[u8]>) -> Request {
    Request::new(5).bytes(path).bytes(data).int(-1)
}

pub fn watch_for(path: &str) -> Request {
    Request::new(3).bytes(path).raw(&[1])
}

pub fn list(path: &str) -> Request {
    Request::new(8).bytes(path).raw(&[0])
}

pub fn multi(operations: impl IntoIterator<Item = Request>) -> Request {
    let all = operations.into_iter().fold(Request::new(14), |all, Request(one)| {
        all.raw(&one[..4]).raw(&[0]).int(-1).raw(&one[4..])
    });
    all.int(-1).raw(&[1]).int(-1)
}

pub fn ping() -> Request {
    Request::new(11)
}

pub fn log_in(secret: &str) -> Request {
    Request::new(100).int(0).bytes("digest").bytes(secret)
}

#[derive(Debug)]
pub struct Reply {
    pub xid: i32,
    pub zxid: u64,
    pub error: i32,
    pub body: Vec<u8>,
}

impl Reply {
    /// The data or the path that the body starts with.
    #[track_caller]
    pub fn first(&self) -> &[u8] {
        assert_eq!(self.error, 0);
        &self.body[4..][..int_at(&self.body, 0) as usize]
    }
}

fn int_at(bytes: &[u8], at: usize) -> i32 {
    i32::from_be_bytes(*bytes[at..].first_chunk().unwrap())
}

#[derive(Clone, Copy, Default)]
pub struct Session {
    pub id: [u8; 8],
    pub password: [u8; 16],
    pub timeout_ms: i32,
}

pub struct Client {
    pub socket: TcpStream,
    pub session: Session,
    xid: i32,
}

impl Client {
    pub fn new(server: &Server) -> Self {
        Self::resume(server, Session { timeout_ms: 40_000, ..Session::default() }).unwrap()
    }

    /// For a test that sends its own first frame.
    pub fn without_session(socket: TcpStream) -> Self {
        Self { socket, session: Session::default(), xid: 0 }
    }

    /// `None` if the server says that the session has ended.
    pub fn resume(server: &Server, session: Session) -> Option<Self> {
        Self::try_to_resume(server.connect(), session).unwrap()
    }

    pub fn try_to_resume(socket: TcpStream, session: Session) -> io::Result<Option<Self>> {
        let mut client = Self::without_session(socket);
        let hello = Request::new(0)
            .raw(&[0; 8])
            .int(session.timeout_ms)
            .raw(&session.id)
            .bytes(session.password);
        client.socket.write_all(&Request(Vec::new()).bytes(hello.0).0)?;
        let frame = client.read_frame()?;
        let (id, password) =
            (*frame[8..].first_chunk().unwrap(), *frame[20..].first_chunk().unwrap());
        client.session = Session { id, password, timeout_ms: int_at(&frame, 4) };
        Ok((client.session.timeout_ms > 0).then_some(client))
    }

    /// Sends all of `requests` in one write.
    pub fn send(&mut self, requests: impl IntoIterator<Item = Request>) -> io::Result<()> {
        let frames = requests.into_iter().fold(Request(Vec::new()), |frames, request| {
            self.xid += 1;
            frames.bytes(Request::new(self.xid).raw(&request.0).0)
        });
        self.socket.write_all(&frames.0)
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        let frame = self.read_frame()?;
        let zxid = u64::from_be_bytes(*frame[4..].first_chunk().unwrap());
        Ok(Reply {
            xid: int_at(&frame, 0),
            zxid,
            error: int_at(&frame, 12),
            body: frame[16..].to_vec(),
        })
    }

    pub fn call(&mut self, request: Request) -> Reply {
        self.send([request]).and_then(|()| self.receive()).unwrap()
    }

    #[track_caller]
    pub fn must(&mut self, request: Request) {
        assert_eq!(self.call(request).error, 0);
    }

    /// Pipelines any number of requests, and returns how many were answered with `error`.
    pub fn count(&mut self, error: i32, requests: impl IntoIterator<Item = Request>) -> usize {
        let (mut requests, mut count) = (requests.into_iter().peekable(), 0);
        while requests.peek().is_some() {
            let first = self.xid;
            self.send(requests.by_ref().take(2000)).unwrap();
            count += (first..self.xid).filter(|_| self.receive().unwrap().error == error).count();
        }
        count
    }

    pub fn is_disconnected(&mut self) -> bool {
        self.receive().is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock)
    }

    pub fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut len = [0; 4];
        self.socket.read_exact(&mut len)?;
        let mut frame = vec![0; u32::from_be_bytes(len) as usize];
        self.socket.read_exact(&mut frame).map(|()| frame)
    }
}
