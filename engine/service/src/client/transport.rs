//! A socket, with or without TLS on it.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

/// What a TLS handshake starts with. As a frame's length it would be far past any limit.
const TLS_HANDSHAKE: u8 = 0x16;
/// How much more plaintext one read can yield than it takes from the socket: a record begun earlier.
const TLS_CARRY: usize = 32 << 10;

/// A stream that never blocks.
pub(crate) trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

#[derive(Clone, Copy)]
pub(crate) struct Readiness {
    pub is_readable: bool,
    pub is_writable: bool,
    pub is_hung_up: bool,
}

impl Readiness {
    pub const HUNG_UP: Self = Self { is_readable: true, is_writable: true, is_hung_up: true };
}

/// What a port expects.
#[derive(Clone)]
pub(crate) enum Security {
    Plain,
    Tls(Arc<ServerConfig>),
    Either(Arc<ServerConfig>),
}

pub(crate) struct Transport {
    socket: Box<dyn Socket>,
    /// Until the first byte has come.
    expected: Option<Security>,
    tls: Option<Box<ServerConnection>>,
    /// Readiness is reported only when it changes, so it is remembered here.
    pub is_readable: bool,
    is_writable: bool,
    is_hung_up: bool,
}

/// Why nothing more will come.
pub(crate) enum End {
    Closed,
    Tls(rustls::Error),
}

impl Transport {
    pub fn new(socket: Box<dyn Socket>, security: Security) -> Self {
        let expected = Some(security);
        Self {
            socket,
            expected,
            tls: None,
            is_readable: false,
            is_writable: true,
            is_hung_up: false,
        }
    }

    pub fn is_secure(&self) -> bool {
        self.tls.is_some()
    }

    /// The buffer that [`receive`](Self::receive) needs in order to read `limit` bytes.
    pub(crate) const fn room_for(limit: usize) -> usize {
        2 * limit + TLS_CARRY
    }

    pub(crate) fn note_ready(&mut self, ready: Readiness) {
        self.is_hung_up |= ready.is_hung_up;
        self.is_readable |= ready.is_readable || self.is_hung_up;
        self.is_writable |= ready.is_writable || self.is_hung_up;
    }

    /// The client's certificate. It has been verified by the time that any plaintext has come.
    pub(crate) fn certificate(&self) -> Option<&[u8]> {
        Some(self.tls.as_ref()?.peer_certificates()?.first()?)
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.wants_write())
    }

    /// Reads up to `limit` bytes, and returns how much plaintext `buffer` then starts with.
    #[inline]
    pub(crate) fn receive(&mut self, buffer: &mut [u8], limit: usize) -> Result<usize, End> {
        let count = match self.socket.read(&mut buffer[..limit]) {
            Ok(count @ 1..) => count,
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                self.is_readable = error.kind() == ErrorKind::Interrupted;
                return Ok(0);
            }
            Ok(0) | Err(_) => return Err(End::Closed),
        };
        // A short read of a stream has emptied it (epoll(7)), but has not shown its end.
        self.is_readable = count == limit || self.is_hung_up;
        match self.expected.take() {
            Some(Security::Either(_)) if buffer[0] != TLS_HANDSHAKE => {}
            Some(Security::Tls(config) | Security::Either(config)) => {
                self.tls = Some(ServerConnection::new(config).map_err(End::Tls)?.into());
            }
            Some(Security::Plain) | None => {}
        }
        let Some(tls) = &mut self.tls else { return Ok(count) };
        let (records, plaintext) = buffer.split_at_mut(count);
        let len = decrypt(tls, records, plaintext)?;
        buffer.copy_within(count..count + len, 0);
        Ok(len)
    }

    /// Sends until the socket is full, and returns how much of `bytes` it has taken.
    #[inline]
    pub(crate) fn send(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut taken = 0;
        while self.is_writable && (taken < bytes.len() || self.has_unsent()) {
            let written = match &mut self.tls {
                None => self.socket.write(&bytes[taken..]).map(|count| taken += count),
                Some(tls) => {
                    taken += tls.writer().write(&bytes[taken..])?;
                    tls.write_tls(&mut self.socket).map(drop)
                }
            };
            match written {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.is_writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => other?,
            }
        }
        Ok(taken)
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.send_close_notify();
            let _ = tls.write_tls(&mut self.socket);
        }
    }
}

fn decrypt(
    tls: &mut ServerConnection,
    mut records: &[u8],
    plaintext: &mut [u8],
) -> Result<usize, End> {
    let mut len = 0;
    while !records.is_empty() {
        tls.read_tls(&mut records).map_err(|_| End::Closed)?;
        let state = tls.process_new_packets().map_err(End::Tls)?;
        let ready =
            plaintext[len..].get_mut(..state.plaintext_bytes_to_read()).ok_or(End::Closed)?;
        tls.reader().read_exact(ready).map_err(|_| End::Closed)?;
        len += ready.len();
        if state.peer_has_closed() {
            return if len == 0 { Err(End::Closed) } else { Ok(len) };
        }
    }
    Ok(len)
}
