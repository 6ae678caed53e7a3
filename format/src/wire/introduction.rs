//! What a router adds to the handshake. ZooKeeper ignores the end of a first frame, and so this.

use super::Connect;
use super::jute::{Reader, Writer, frame};

/// Ends in the version of these layouts.
const MARK: [u8; 9] = *b"treering\x01";

/// Follows a router's [`Connect`], and says whose connection it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Introduction<'a> {
    /// The client's address as text, or nothing if the connection comes from an address of the client's.
    pub address: &'a [u8],
    /// The subject of the client's certificate, or nothing.
    pub subject: &'a [u8],
    /// An HMAC-SHA-256 of the [`claim`](Self::claim), or nothing.
    pub proof: &'a [u8],
}

impl<'a> Introduction<'a> {
    /// Finds it in the body of a first frame.
    pub fn decode(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader::new(body);
        Connect::read(&mut reader).ok()?;
        reader.array().ok().filter(|mark| *mark == MARK)?;
        let mut text = || reader.text().ok();
        Some(Self { address: text()?, subject: text()?, proof: text()? })
    }

    /// The bytes that the proof covers.
    pub fn claim(&self) -> Vec<u8> {
        let mut claim = MARK.to_vec();
        claim.text(self.address).text(self.subject);
        claim
    }

    /// Appends a first frame.
    pub fn encode(&self, connect: &Connect<'_>, out: &mut Vec<u8>) {
        frame(out, |out| {
            connect.put(out);
            out.raw(&self.claim()).text(self.proof);
        });
    }
}

/// The frame by which treering answers an [`Introduction`], ahead of any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    /// It will not take the router's address for the client's.
    Store = 0,
    /// It will close the connection.
    Router = 1,
}

impl Listener {
    /// `None` if this is the body of some other frame.
    pub fn decode(body: &[u8]) -> Option<Self> {
        let kind = body.strip_prefix(&MARK)?;
        [Self::Store, Self::Router].into_iter().find(|&known| kind == [known as u8])
    }

    /// Appends the frame.
    pub fn encode(self, out: &mut Vec<u8>) {
        frame(out, |out| _ = out.raw(&MARK).raw(&[self as u8]));
    }
}
