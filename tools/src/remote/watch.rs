//! A persistent watch that lasts as long as its session.

use zookeeper_client::{
    AddWatchMode, Client, Error as ClientError, EventType, PersistentWatcher, SessionState,
    WatchedEvent,
};

use super::is_lost_reply;

/// The library's own, in 0.11, is not sent again on a new connection, and panics if it is asked
/// after the session's end.
pub struct Watch {
    client: Client,
    path: String,
    mode: AddWatchMode,
    watcher: Result<PersistentWatcher, ClientError>,
    /// A reconnection that is told of once the server has the watch again.
    reconnection: Option<WatchedEvent>,
}

impl Watch {
    pub async fn new(client: &Client, path: &str, mode: AddWatchMode) -> Result<Self, ClientError> {
        let watcher = Ok(client.watch(path, mode).await?);
        Ok(Self { client: client.clone(), path: path.into(), mode, watcher, reconnection: None })
    }

    /// The next change, or the connection's coming or going. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<WatchedEvent, ClientError> {
        loop {
            if let Some(event) = self.reconnection.clone() {
                // The first watcher gets the events, so the second is not kept.
                match self.client.watch(&self.path, self.mode).await {
                    Err(error) if is_lost_reply(&error) => continue,
                    result => drop(result?),
                }
                self.reconnection = None;
                return Ok(event);
            }
            let event = self.watcher.as_mut().map_err(|end| end.clone())?.changed().await;
            match (event.event_type, event.session_state) {
                (_, SessionState::AuthFailed) => self.watcher = Err(ClientError::AuthFailed),
                (_, end) if end.is_terminated() => self.watcher = Err(ClientError::SessionExpired),
                (EventType::Session, state) if state != SessionState::Disconnected => {
                    self.reconnection = Some(event);
                }
                _ => return Ok(event),
            }
        }
    }
}
