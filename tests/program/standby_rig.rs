//! Servers that can be each other's standby, over a shared directory or over HTTP.

use std::fs;

use crate::client::*;
use crate::ensemble::spare_port;
use crate::harness::{Home, Run, Server, eventually, treering};

const TOKEN: &str = "both-of-the-pair-have-this";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Over {
    Directory,
    Http,
    Https,
}

pub const EVERY_WAY: [Over; 3] = [Over::Directory, Over::Http, Over::Https];
pub const BOTH_WAYS: [Over; 2] = [Over::Directory, Over::Https];

/// A server's home, with an admin port that stays the same across restarts.
pub struct Site {
    pub home: Home,
    admin_port: u16,
}

impl Site {
    pub fn new(settings: &str) -> Self {
        let admin_port = spare_port();
        let basics = "4lw.commands.whitelist=*\ntickTime=200\nmaxSessionTimeout=60000\nadmin.tokenFile=token";
        let home = Home::new(&format!("{basics}\nadmin.serverPort={admin_port}\n{settings}"));
        home.write("token", TOKEN);
        Self { home, admin_port }
    }

    pub fn place(&self, over: Over) -> String {
        match over {
            Over::Directory => self.home.data.display().to_string(),
            Over::Http => format!("http://127.0.0.1:{}", self.admin_port),
            Over::Https => format!("https://127.0.0.1:{}", self.admin_port),
        }
    }

    pub fn start_beside(&self, other: &Site, over: Over) -> Server {
        let arguments = ["serve", "--config", "zoo.cfg", "--standby-of", &other.place(over)];
        Server::start(treering().args(arguments), self.home.dir.path())
    }

    pub fn follow(&self, other: &Site, over: Over) -> Server {
        let standby = self.start_beside(other, over);
        eventually("it follows", || is_following(&standby));
        standby
    }

    /// What a standby of `other` says as it gives up.
    pub fn refusal(&self, other: &Site, over: Over) -> String {
        let run =
            self.home.run(&["serve", "--config", "zoo.cfg", "--standby-of", &other.place(over)]);
        assert_eq!(run.code, Some(2), "{run:?}");
        run.err
    }

    pub fn promote(&self) -> Run {
        self.home.run(&["promote", "data"])
    }

    #[track_caller]
    pub fn must(&self, arguments: &[&str]) -> String {
        let run = self.home.run(arguments);
        assert_eq!(run.code, Some(0), "{run:?}");
        run.out
    }

    pub fn newest_snapshot(&self) -> Vec<u8> {
        self.home.files("snapshots").last().and_then(|file| fs::read(file).ok()).unwrap_or_default()
    }
}

pub fn is_following(server: &Server) -> bool {
    server.try_ask("mntr").is_ok_and(|answer| answer.contains("standby_in_touch\t1"))
}

#[track_caller]
pub fn await_value(server: &Server, path: &str, value: &str) {
    eventually("the value arrives", || {
        let reply =
            Client::try_to_resume(server.connect(), Session::default()).and_then(|client| {
                let mut client = client.unwrap();
                client.send([get(path)]).and_then(|()| client.receive())
            });
        reply.is_ok_and(|reply| reply.error == 0 && reply.first() == value.as_bytes())
    });
}

pub fn fill(server: &Server, name: &str, count: usize) {
    let creates = (0..count).map(|n| create(&format!("/{name}-{n}"), [7; 100], 0));
    assert_eq!(Client::new(server).count(0, creates), count);
}
