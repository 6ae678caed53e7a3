//! Runs stores, and routers in front of them.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::client::{Client, Reply, Request, Session, create};
use crate::ensemble::spare_port;
use crate::harness::{Home, Server, treering};

pub const CONNECTION_LOSS: i32 = -4;
pub const BAD_ARGUMENTS: i32 = -8;
pub const NODE_EXISTS: i32 = -110;
pub const NOT_EMPTY: i32 = -111;
pub const CREATED: i32 = 1;
pub const DELETED: i32 = 2;
pub const CHANGED: i32 = 3;
pub const CHILDREN_CHANGED: i32 = 4;

/// A server that keeps its port when it is started again.
pub struct Store {
    pub server: Server,
    pub home: Home,
}

impl Store {
    pub fn new(settings: &str) -> Self {
        Self::in_home(Home::new(""), settings)
    }

    pub fn in_home(home: Home, settings: &str) -> Self {
        let basics = std::fs::read_to_string(home.dir.path().join("zoo.cfg")).unwrap();
        let (port, words) = (spare_port(), "4lw.commands.whitelist=*");
        home.write("zoo.cfg", format!("{basics}clientPort={port}\n{words}\n{settings}\n"));
        Self { server: home.serve(), home }
    }

    /// With these nodes.
    pub fn with(self, paths: &[&str]) -> Self {
        let mut client = self.client();
        paths.iter().for_each(|path| client.must(create(path, "", 0)));
        client.must(close());
        self
    }

    pub fn client(&self) -> Client {
        Client::new(&self.server)
    }

    pub fn mount(&self, path: &str, root: &str) -> String {
        format!("{path}={}{root}", self.server.address)
    }

    pub fn kill(&mut self) {
        self.server.signal(rustix::process::Signal::KILL);
        self.server.wait();
    }

    pub fn restart(&mut self) {
        self.server = self.home.serve();
    }
}

pub struct Router {
    pub server: Server,
    _home: Home,
}

impl Router {
    pub fn new(mounts: &[String]) -> Self {
        Self::in_home(Home::new("4lw.commands.whitelist=*"), mounts, &[])
    }

    pub fn in_home(home: Home, mounts: &[String], flags: &[&str]) -> Self {
        let mut command = treering();
        command.args(["route", "--config", "zoo.cfg"]).args(flags);
        mounts.iter().for_each(|mount| _ = command.args(["--mount", mount]));
        Self { server: Server::start(&mut command, home.dir.path()), _home: home }
    }

    pub fn client(&self) -> Client {
        Client::new(&self.server)
    }

    pub fn client_with_timeout(&self, timeout_ms: i32) -> Client {
        Client::resume(&self.server, Session { timeout_ms, ..Session::default() }).unwrap()
    }
}

/// Grants sessions and answers with success, and like ZooKeeper ignores what a router says.
/// What `trailer` makes of a request goes in one write with the answer.
pub fn mock_zookeeper(trailer: fn(&[u8]) -> Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let serve = move |mut socket: TcpStream| -> std::io::Result<()> {
        let mut reply = Request::new(0).int(40_000).raw(&[1; 8]).bytes([0; 16]);
        loop {
            let mut len = [0; 4];
            socket.read_exact(&mut len)?;
            // As a length, the router's first word is far too large.
            let mut frame = vec![0; u32::from_be_bytes(len).min(1 << 16) as usize];
            socket.read_exact(&mut frame)?;
            reply.0.splice(..4, frame[..4].iter().copied());
            socket.write_all(&Request(Vec::new()).bytes(reply.0).raw(&trailer(&frame)).0)?;
            reply = Request(vec![0; 16 + 4 + 68]);
        }
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| _ = std::thread::spawn(move || serve(it)))
    });
    address
}

pub fn close() -> Request {
    Request::new(-11)
}

pub fn stat(path: &str) -> Request {
    Request::new(3).bytes(path).raw(&[0])
}

pub fn watch_children(path: &str) -> Request {
    Request::new(8).bytes(path).raw(&[1])
}

pub fn watch_subtree(path: &str) -> Request {
    Request::new(106).bytes(path).int(1)
}

pub fn unwatch_subtree(path: &str) -> Request {
    Request::new(18).bytes(path).int(5)
}

pub fn sync(path: &str) -> Request {
    Request::new(9).bytes(path)
}

pub fn ephemerals(prefix: &str) -> Request {
    Request::new(103).bytes(prefix)
}

pub fn count_below(path: &str) -> Request {
    Request::new(104).bytes(path)
}

/// Watches on data, existence, children, one node for good, and subtrees.
pub fn rewatch(since: u64, lists: [&[&str]; 5]) -> Request {
    lists.iter().fold(Request::new(105).raw(&since.to_be_bytes()), |request, paths| {
        paths.iter().fold(request.int(paths.len() as i32), Request::bytes)
    })
}

/// Reads a reply's fields in turn.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn take(&mut self, len: usize) -> &[u8] {
        self.0.split_off(..len).unwrap()
    }

    pub fn int(&mut self) -> i32 {
        i32::from_be_bytes(self.take(4).try_into().unwrap())
    }

    pub fn text(&mut self) -> String {
        let len = self.int().max(0) as usize;
        String::from_utf8_lossy(self.take(len)).into()
    }

    pub fn texts(&mut self) -> Vec<String> {
        (0..self.int()).map(|_| self.text()).collect()
    }
}

impl Reply {
    #[track_caller]
    pub fn fields(&self) -> Fields<'_> {
        assert_eq!(self.error, 0);
        Fields(&self.body)
    }
}

impl Client {
    /// Makes a request, and returns the events that come before its reply, and that.
    pub fn call_with_events(&mut self, request: Request) -> (Vec<(i32, String)>, Reply) {
        self.send([request]).unwrap();
        let mut events = Vec::new();
        let reply = self.receive_after(&mut events);
        (events, reply)
    }

    pub fn receive_after(&mut self, events: &mut Vec<(i32, String)>) -> Reply {
        loop {
            let reply = self.receive().unwrap();
            if reply.xid != -1 {
                return reply;
            }
            let mut fields = reply.fields();
            let (kind, _state) = (fields.int(), fields.int());
            events.push((kind, fields.text()));
        }
    }

    /// All the events so far, from every store, sorted.
    pub fn events(&mut self) -> Vec<(i32, String)> {
        let (mut events, _) = self.call_with_events(sync("/"));
        events.sort();
        events
    }
}

pub fn events<const N: usize>(events: [(i32, &str); N]) -> Vec<(i32, String)> {
    events.map(|(kind, path)| (kind, path.into())).into()
}
