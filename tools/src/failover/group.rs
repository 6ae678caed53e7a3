//! A group's nodes in the coordinator.
//!
//! The lock is the only child of `lock`, and is named for its session. A bid deletes `lock`, makes
//! it again and makes the child, all at once, so it fails while there is a holder. A write that
//! checks for that child is therefore carried out only while its writer holds the lock. A lock with
//! one fixed name could not give that: a check sees only versions, and each new node's is 0.
//!
//! Nobody relies on the reply to a write. Each reads a [`View`], and acts on what is there.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::sleep;
use zookeeper_client::{
    Acl, Acls, AddWatchMode, Client, CreateMode, Error, MultiReadResult, MultiWriter, Stat,
};

use super::record::{Record, State};
use crate::remote::{Watch, is_lost_reply};

pub type Result<T = ()> = std::result::Result<T, Error>;

const LOCK: &str = "lock";
const MEMBERS: &str = "members";
const BREADCRUMB: &str = "breadcrumb";
const ACTIVE: &str = "active";
const HAND_OVER: &str = "hand-over";
/// Before a write that met another's change is tried again.
const PAUSE: Duration = Duration::from_millis(10);

pub struct Node {
    path: String,
    stat: Stat,
    /// `None` if no controller of this version wrote it.
    pub record: Option<Record>,
}

impl Node {
    pub fn session(&self) -> i64 {
        self.stat.ephemeral_owner
    }
}

pub struct View {
    has_lock_parent: bool,
    pub lock: Option<Node>,
    pub breadcrumb: Option<Node>,
    /// Made by the lock's holder once its service is active.
    active: Option<Node>,
    /// The session that asks for a hand-over, and to whom.
    pub hand_over: Option<(i64, String)>,
    pub members: BTreeMap<String, Node>,
}

impl View {
    pub fn active(&self) -> Option<&Record> {
        let holder = self.lock.as_ref()?.session();
        self.active.as_ref().filter(|active| active.session() == holder)?.record.as_ref()
    }

    /// Whether the lock has been held, and is free now.
    pub fn has_had_a_holder(&self) -> bool {
        self.has_lock_parent && self.lock.is_none()
    }

    pub fn state_of(&self, name: &str) -> Option<State> {
        self.members.get(name)?.record.as_ref()?.state
    }

    /// Who the others make way for. It must have accepted, so one that is dead costs nothing.
    pub fn heir(&self) -> Option<&str> {
        let (_, name) = self.hand_over.as_ref()?;
        (self.state_of(name)? == State::TakingOver).then_some(name)
    }

    pub fn ephemerals(&self) -> impl Iterator<Item = &Node> {
        self.lock.iter().chain(&self.active).chain(self.members.values())
    }
}

/// The lock, as it was when we won it.
pub struct Lock {
    path: String,
    /// The zxid that made it.
    pub token: u64,
}

pub struct Group {
    client: Client,
    path: String,
    /// The group's own, which every node in it gets too.
    acl: Vec<Acl>,
}

impl Group {
    pub async fn open(client: &Client, path: &str) -> Result<Self> {
        let (acl, _) = client.get_acl(path).await?;
        Ok(Self { client: client.clone(), path: path.into(), acl })
    }

    /// Opens it, having made what is missing. A new group gets `acl`.
    pub async fn make(client: &Client, path: &str, acl: Acls<'_>) -> Result<Self> {
        if client.check_stat(path).await?.is_none() {
            client.mkdir(path, &CreateMode::Persistent.with_acls(acl)).await?;
        }
        let group = Self::open(client, path).await?;
        // Without ADMIN the hashes are masked, and nodes made with those would be closed to all.
        if group.acl.iter().any(|grant| grant.scheme() == "digest" && grant.id().ends_with(":x")) {
            return Err(Error::NoAuth);
        }
        let like_the_group = CreateMode::Persistent.with_acls(Acls::new(&group.acl));
        client.mkdir(&group.child(MEMBERS), &like_the_group).await?;
        Ok(group)
    }

    pub fn session(&self) -> i64 {
        self.client.session_id().0
    }

    /// The one that the coordinator granted.
    pub fn session_timeout(&self) -> Duration {
        self.client.session_timeout()
    }

    /// Tells when a new view is worth reading: after a change, and when the connection comes or goes.
    pub async fn changes(&self) -> Result<Watch> {
        Watch::new(&self.client, &self.path, AddWatchMode::PersistentRecursive).await
    }

    pub async fn view(&self) -> Result<View> {
        loop {
            match self.try_view().await {
                Ok(Some(view)) => return Ok(view),
                Err(error) if !is_lost_reply(&error) => return Err(error),
                Ok(None) | Err(_) => {}
            }
        }
    }

    /// `None` if the lock went while it was being read. The lock is listed first, so a holder sees
    /// all that its forerunners wrote.
    async fn try_view(&self) -> Result<Option<View>> {
        let holders = self.client.list_children(&self.child(LOCK));
        let names = self.client.list_children(&self.child(MEMBERS));
        let (holders, names) = (if_there(holders.await)?, names.await?);
        let holder = holders.iter().flatten().next();

        let paths = [HAND_OVER, BREADCRUMB, ACTIVE].map(String::from).into_iter();
        let paths = paths.chain(names.iter().map(|name| format!("{MEMBERS}/{name}")));
        let paths = paths.chain(holder.map(|holder| format!("{LOCK}/{holder}")));
        let paths: Vec<_> = paths.map(|path| self.child(&path)).collect();
        let mut found = paths.iter().zip(self.read(&paths).await?);

        let hand_over = found.next().and_then(|(_, request)| request);
        let hand_over = hand_over
            .map(|(name, stat)| (stat.ephemeral_owner, String::from_utf8_lossy(&name).into()));
        let mut next = || {
            let (path, (data, stat)) = found.next().and_then(|(path, node)| Some((path, node?)))?;
            Some(Node { path: path.clone(), stat, record: Record::decode(&data) })
        };
        let (breadcrumb, active) = (next(), next());
        let members = names.into_iter().filter_map(|name| Some((name, next()?))).collect();
        let (lock, has_lock_parent) = (next(), holders.is_some());
        let is_whole = lock.is_some() == holder.is_some();
        Ok(is_whole.then_some(View {
            has_lock_parent,
            lock,
            breadcrumb,
            active,
            hand_over,
            members,
        }))
    }

    async fn read(&self, paths: &[String]) -> Result<Vec<Option<(Vec<u8>, Stat)>>> {
        let mut reader = self.client.new_multi_reader();
        paths.iter().try_for_each(|path| reader.add_get_data(path))?;
        let found = reader.commit().await?.into_iter().map(|result| match result {
            MultiReadResult::Data { data, stat } => Ok(Some((data, stat))),
            MultiReadResult::Error { err } => if_there(Err(err)),
            _ => Err(Error::UnexpectedError("the answer to another question".into())),
        });
        found.collect()
    }

    pub fn own_lock(&self, view: &View) -> Option<Lock> {
        let lock = view.lock.as_ref().filter(|lock| lock.session() == self.session())?;
        Some(Lock { path: lock.path.clone(), token: lock.stat.czxid as u64 })
    }

    /// Makes or rewrites our node among the members.
    pub async fn register(&self, view: &View, record: &Record) -> Result {
        let path = self.child(&format!("{MEMBERS}/{}", record.name));
        self.attempt(|write| match view.members.get(&record.name) {
            Some(node) => write.add_set_data(&path, &record.encode(), Some(node.stat.version)),
            None => self.create(write, &path, &record.encode(), CreateMode::Ephemeral),
        })
        .await
    }

    pub async fn clear(&self, nodes: &[&Node]) -> Result {
        self.attempt(|write| {
            nodes.iter().try_for_each(|node| write.add_delete(&node.path, Some(node.stat.version)))
        })
        .await
    }

    pub async fn bid(&self, view: &View, record: &Record) -> Result {
        let parent = self.child(LOCK);
        self.attempt(|write| {
            if view.has_lock_parent {
                write.add_delete(&parent, None)?;
            }
            self.create(write, &parent, b"", CreateMode::Persistent)?;
            let lock = format!("{parent}/{:#x}", self.session());
            self.create(write, &lock, &record.encode(), CreateMode::Ephemeral)
        })
        .await
    }

    pub async fn ask_for_hand_over(&self, to: &str) -> Result {
        let path = self.child(HAND_OVER);
        self.attempt(|write| self.create(write, &path, to.as_bytes(), CreateMode::Ephemeral)).await
    }

    /// Succeeds only if a majority agrees that the lock is still ours.
    pub async fn confirm(&self, lock: &Lock) -> Result {
        self.commit(|write| write.add_check_version(&lock.path, -1)).await
    }

    pub async fn leave_breadcrumb(&self, lock: &Lock, record: &Record) -> Result<bool> {
        let (path, data) = (self.child(BREADCRUMB), record.encode());
        self.while_holding(lock, |view, write| match view.breadcrumb {
            Some(_) => write.add_set_data(&path, &data, None),
            None => self.create(write, &path, &data, CreateMode::Persistent),
        })
        .await
    }

    pub async fn announce(&self, lock: &Lock, record: &Record) -> Result<bool> {
        let path = self.child(ACTIVE);
        self.while_holding(lock, |view, write| {
            view.active.iter().try_for_each(|_| write.add_delete(&path, None))?;
            self.create(write, &path, &record.encode(), CreateMode::Ephemeral)
        })
        .await
    }

    /// Gives up the lock, and with it the breadcrumb if that names `demoted`.
    pub async fn release(&self, lock: &Lock, demoted: Option<&Record>) -> Result<bool> {
        self.while_holding(lock, |view, write| {
            let breadcrumb = view.breadcrumb.iter().filter(|node| {
                node.record.as_ref().zip(demoted).is_some_and(|(it, us)| it.is_same_service(us))
            });
            let mut nodes = breadcrumb.chain(&view.active).chain(&view.lock);
            nodes.try_for_each(|node| write.add_delete(&node.path, None))
        })
        .await
    }

    /// Writes until it is known to have succeeded, or until the lock is not ours.
    async fn while_holding(
        &self,
        lock: &Lock,
        build: impl Fn(&View, &mut MultiWriter<'_>) -> Result,
    ) -> Result<bool> {
        loop {
            let view = self.view().await?;
            if self.own_lock(&view).is_none() {
                return Ok(false);
            }
            let guarded = |write: &mut MultiWriter<'_>| {
                write.add_check_version(&lock.path, -1)?;
                build(&view, write)
            };
            match self.commit(guarded).await {
                Err(error) if calls_for_a_new_view(&error) => sleep(PAUSE).await,
                result => return result.map(|()| true),
            }
        }
    }

    /// Writes once. Whether it succeeds, meets another's change or loses its reply, the watch has
    /// news afterwards.
    async fn attempt(&self, build: impl FnOnce(&mut MultiWriter<'_>) -> Result) -> Result {
        let result = self.commit(build).await;
        result.or_else(|error| if calls_for_a_new_view(&error) { Ok(()) } else { Err(error) })
    }

    async fn commit(&self, build: impl FnOnce(&mut MultiWriter<'_>) -> Result) -> Result {
        let mut write = self.client.new_multi_writer();
        build(&mut write)?;
        write.commit().await?;
        Ok(())
    }

    fn create(
        &self,
        write: &mut MultiWriter<'_>,
        path: &str,
        data: &[u8],
        mode: CreateMode,
    ) -> Result {
        write.add_create(path, data, &mode.with_acls(Acls::new(&self.acl)))
    }

    fn child(&self, name: &str) -> String {
        format!("{}/{name}", self.path.trim_end_matches('/'))
    }
}

fn if_there<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error == Error::NoNode { Ok(None) } else { Err(error) })
}

fn calls_for_a_new_view(error: &Error) -> bool {
    is_lost_reply(error)
        || matches!(error, Error::NoNode | Error::NodeExists | Error::NotEmpty | Error::BadVersion)
}
