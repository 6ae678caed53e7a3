//! The clients' ports while there is no store: monitors are told so, and clients are turned away.

use std::time::Duration;

use mio::Registry;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::ports::Ports;
use crate::{Result, words};

/// Asks `is_over` at first, and whenever a bell that the ports hear has rung.
pub(crate) async fn excuse(
    ports: &mut Ports,
    ready: &AsyncFd<Registry>,
    mut is_over: impl FnMut() -> bool,
) -> Result<()> {
    while !is_over() {
        for (listener, _) in &ports.listeners {
            while let Ok((socket, _)) = listener.accept() {
                let mut socket = TcpStream::from_std(socket.into())?;
                tokio::spawn(timeout(Duration::from_secs(1), async move {
                    let mut word = [0; 64];
                    let len = socket.read(&mut word).await.ok()?;
                    let word = words::recognise(word[..len].first_chunk()?)?;
                    socket.write_all(words::while_not_serving(word).as_bytes()).await.ok()
                }));
            }
        }
        ready.readable().await?.clear_ready();
        ports.wait(Some(Duration::ZERO))?;
    }
    Ok(())
}
