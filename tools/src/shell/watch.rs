//! `treering watch`

use zookeeper_client::{AddWatchMode, Client, Error as ClientError, EventType, SessionState};

use super::Common;
use crate::error::Result;
use crate::output::lines::{Lines, Value};
use crate::remote::{self, Error as RemoteError};

/// Print a line for each change to a node, which need not exist yet
#[derive(clap::Args)]
#[command(after_help = "\
The first line is `watching`. Then come `created`, `changed`, `deleted` and `children`. What happens
between `disconnected` and the next `watching` is not reported.

Exit status: 0 --count was reached, 1 the server said no, 2 could not run or the session ended.")]
pub struct Watch {
    /// The node
    #[arg(value_parser = remote::path)]
    path: String,
    /// Watch all that is below it too
    #[arg(short, long)]
    recursive: bool,
    /// Read the node after each change, and print its data
    #[arg(long)]
    data: bool,
    /// Exit after this many changes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    common: Common,
}

impl Watch {
    pub fn run(&self) -> Result {
        self.common.remote.run(async |client| {
            let mode = match self.recursive {
                true => AddWatchMode::PersistentRecursive,
                false => AddWatchMode::Persistent,
            };
            let failure = || RemoteError::at::<ClientError>(&self.path);
            let mut watcher =
                remote::Watch::new(client, &self.path, mode).await.map_err(failure())?;
            let (mut lines, mut changes) = (Lines::new(self.common.format, &[0]), 0);
            self.report(client, &mut lines, "watching", &self.path).await?;
            while self.count != Some(changes) {
                let event = watcher.next().await.map_err(failure())?;
                let op = match (event.event_type, event.session_state) {
                    (EventType::NodeCreated, _) => "created",
                    (EventType::NodeDataChanged, _) => "changed",
                    (EventType::NodeDeleted, _) => "deleted",
                    (EventType::NodeChildrenChanged, _) => "children",
                    (_, SessionState::Disconnected) => "disconnected",
                    _ => "watching",
                };
                let is_change = event.event_type != EventType::Session;
                changes += u64::from(is_change);
                let path = if is_change { &event.path } else { &self.path };
                self.report(client, &mut lines, op, path).await?;
            }
            Ok(())
        })
    }

    async fn report(&self, client: &Client, lines: &mut Lines, op: &str, path: &str) -> Result {
        lines.begin(&[], op).field("path", Value::Text(path.as_bytes()));
        // Where the read fails, a later line tells why: the node has gone, or the connection has.
        if self.data
            && matches!(op, "watching" | "created" | "changed")
            && let Ok((data, stat)) = client.get_data(path).await
        {
            lines.field("version", Value::Signed(stat.version.into()));
            lines.field("data", Value::Bytes(Some(&data)));
        }
        lines.end()?;
        Ok(lines.flush()?)
    }
}
