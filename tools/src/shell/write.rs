//! The commands that write. None repeats a request whose reply was lost, since it may have been
//! carried out.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use serde_json::json;
use zookeeper_client::{Acls, Client, CreateMode, Error as ClientError};

use super::walk::{self, Node, Subtree};
use super::{Common, EXIT_STATUS, acl};
use crate::error::{Error, Result};
use crate::output;
use crate::remote::{self, Error as RemoteError, Remote};

/// The highest that a server's `jute.maxbuffer` can be.
const MAX_VALUE_BYTES: usize = 16 << 20;
/// With a path and an ACL beside it, a larger value may be past the default `jute.maxbuffer`.
const LARGE_VALUE_BYTES: usize = 1_000_000;

/// Make a node, and print its path
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Create {
    /// The node
    path: String,
    /// Its data, or - to read that from standard input
    #[arg(default_value = "", hide_default_value = true, allow_negative_numbers = true)]
    value: OsString,
    /// Make the nodes above it too, where they are missing
    #[arg(short, long)]
    parents: bool,
    /// Append a number that rises
    #[arg(long)]
    sequential: bool,
    /// Have it deleted once it has had children and has none
    #[arg(long, conflicts_with_all = ["sequential", "ttl"])]
    container: bool,
    /// Have it deleted once it has no children and has not been set for this long
    #[arg(long, value_name = "DURATION", value_parser = remote::duration)]
    ttl: Option<Duration>,
    /// Who may do what with it, such as auth::cdrwa,world:anyone:r
    #[arg(long, default_value = "world:anyone:cdrwa", value_parser = acl::parse)]
    acl: Vec<acl::Entries>,
    #[command(flatten)]
    common: Common,
}

impl Create {
    pub fn run(&self) -> Result {
        // The number may be the whole name, and then the path ends in a slash.
        let checked = match self.sequential {
            true => remote::path(&format!("{}0", self.path)).map(|_| self.path.clone()),
            false => remote::path(&self.path),
        };
        let path = &checked.map_err(|why| Error::Usage(format!("{}: {why}", self.path)))?;
        let value = read_value(&self.value)?;
        let entries: Vec<_> = self.acl.iter().flat_map(|entries| entries.0.clone()).collect();
        let mode = match (self.sequential, self.container) {
            (true, _) => CreateMode::PersistentSequential,
            (_, true) => CreateMode::Container,
            _ => CreateMode::Persistent,
        };
        let options = mode.with_acls(Acls::new(&entries));
        let options = self.ttl.into_iter().fold(options, |options, ttl| options.with_ttl(ttl));
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);

        let (stat, number) = self.common.remote.run(async |client| {
            let mut created = client.create(path, &value, &options).await;
            if self.parents && !parent.is_empty() && created == Err(ClientError::NoNode) {
                let plain = CreateMode::Persistent.with_acls(Acls::new(&entries));
                client.mkdir(parent, &plain).await.map_err(RemoteError::at(parent))?;
                created = client.create(path, &value, &options).await;
            }
            created.map_err(|cause| match cause {
                ClientError::NoNode if !parent.is_empty() => RemoteError::at(parent)(cause),
                _ => failure(path, &value, cause),
            })
        })?;
        let path = if self.sequential { format!("{path}{number}") } else { path.clone() };
        let json = json!({"path": path, "version": stat.version, "mzxid": stat.mzxid});
        Ok(self.common.format.print(&format!("{path}\n"), &json)?)
    }
}

/// Replace a node's data
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Set {
    /// The node
    #[arg(value_parser = remote::path)]
    path: String,
    /// Its data, or - to read that from standard input
    #[arg(allow_negative_numbers = true)]
    value: OsString,
    #[command(flatten)]
    condition: Condition,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Condition {
    /// Only if the node has this version
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    if_version: Option<i32>,
}

impl Set {
    pub fn run(&self) -> Result {
        let (path, value) = (&self.path, read_value(&self.value)?);
        let stat = self.common.remote.run(async |client| {
            let set = client.set_data(path, &value, self.condition.if_version);
            set.await.map_err(|cause| failure(path, &value, cause))
        })?;
        let json = json!({"path": path, "version": stat.version, "mzxid": stat.mzxid});
        Ok(self.common.format.print("", &json)?)
    }
}

/// Delete nodes
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Remove {
    /// The nodes. It stops at the first that cannot be deleted
    #[arg(required = true, value_parser = remote::path)]
    paths: Vec<String>,
    /// Delete all that is below them too
    #[arg(short, long)]
    recursive: bool,
    /// Pass over a node that does not exist
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    condition: Condition,
    #[command(flatten)]
    remote: Remote,
}

impl Remove {
    pub fn run(&self) -> Result {
        if self.paths.iter().any(|path| path == "/") {
            return Err(Error::Usage("the root cannot be deleted; name the nodes in it".into()));
        }
        self.remote.run(async |client| {
            for path in &self.paths {
                match self.remove(client, path).await {
                    Err(RemoteError::Request { cause: ClientError::NoNode, .. }) if self.force => {}
                    result => result?,
                }
            }
            Ok(())
        })
    }

    async fn remove(&self, client: &Client, path: &str) -> Result<(), RemoteError> {
        let delete = async || client.delete(path, self.condition.if_version).await;
        // The server checks the permission and the version first, so if either is wrong nothing
        // below is touched.
        match delete().await {
            Err(ClientError::NotEmpty) if self.recursive => {}
            result => return result.map_err(RemoteError::at(path)),
        }
        let subtree = Subtree::read(client, path, usize::MAX).await?;
        let check = |node: &Node, answer| match answer {
            Ok(()) | Err(ClientError::NoNode) => Ok(()),
            Err(cause) => Err(RemoteError::at(&node.path)(cause)),
        };
        let deepest_first = subtree.nodes[1..].iter().rev();
        walk::pipeline(deepest_first, |node| client.delete(&node.path, None), check).await?;
        match delete().await {
            // A container goes by itself once it is empty.
            Err(ClientError::NoNode) => Ok(()),
            result => result.map_err(RemoteError::at(path)),
        }
    }
}

fn read_value(argument: &OsString) -> Result<Vec<u8>> {
    if argument != "-" {
        return Ok(argument.as_bytes().into());
    }
    let mut value = Vec::new();
    match io::stdin().take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut value) {
        Ok(..=MAX_VALUE_BYTES) => Ok(value),
        Ok(_) => Err(Error::Usage("the value is over 16 MiB, which no server takes".into())),
        Err(cause) => Err(RemoteError::Read { file: "standard input".into(), cause }.into()),
    }
}

fn failure(path: &str, value: &[u8], cause: ClientError) -> RemoteError {
    if remote::is_lost_reply(&cause) && value.len() > LARGE_VALUE_BYTES {
        output::tell("a server hangs up on a request past its jute.maxbuffer, by default 1 MiB");
    }
    RemoteError::at(path)(cause)
}
