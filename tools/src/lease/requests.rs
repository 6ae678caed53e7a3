//! Leases by ordinary requests on their virtual nodes, as any client would make them.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use treering_format::tree::{ANY_HOLDER, Lease, Limits, Selection};
use treering_format::wire::lease::{Address, Listed};
use zookeeper_client::{
    Acls, Client, CreateMode, Error as ClientError, MultiWriteError, MultiWriteResult, MultiWriter,
};

use super::Error;
use super::holder::Holder;
use crate::output::escape::to_word;
use crate::remote::{self, Remote};

/// Nothing tells a client that a holder has passed its soft limit, so one that waits asks again.
const RETRY: Duration = Duration::from_millis(200);

type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A lease, as the server told of it.
pub struct Held {
    pub path: String,
    pub holder: String,
    pub token: u64,
}

impl Held {
    fn of(Lease { path, holder, token }: Lease<'_>) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into();
        Self { path: text(path), holder: text(holder), token }
    }

    pub fn lease(&self) -> Lease<'_> {
        Lease { path: self.path.as_bytes(), holder: self.holder.as_bytes(), token: self.token }
    }

    /// Makes a request depend on this very grant.
    pub fn version(&self) -> i32 {
        self.lease().stat().version
    }
}

/// What an acquisition does about a holder that exists.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    AsItIs,
    /// It counts as being in the way, since two that act as one holder do not exclude each other.
    Afresh,
}

/// One session with a server that has leases.
pub struct Leases(Client);

impl Leases {
    pub async fn connect(remote: &Remote, holder: Option<&Holder>) -> Result<Self> {
        let (client, root) = (remote.connect().await?, spell(Address::Root));
        if let Some(Holder { name, secret }) = holder {
            let login = format!("{name}:{secret}");
            client.auth("digest", login.as_bytes()).await.map_err(remote::Error::at(name))?;
        }
        match client.check_stat(&root).await.map_err(remote::Error::at(&root))? {
            Some(_) => Ok(Self(client)),
            None => Err(Error::Unsupported(remote.server.clone())),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.0.state().is_terminated()
    }

    pub async fn close(self) {
        remote::close(self.0).await;
    }

    /// Has the next reads show all that was acknowledged before.
    pub async fn catch_up(&self) -> Result {
        match self.0.sync("/").await {
            // A server that is cut off shows what it has.
            Ok(()) | Err(ClientError::NotReadOnly) => Ok(()),
            Err(cause) => Err(remote::Error::at("/")(cause).into()),
        }
    }

    /// Takes all of `paths` or none, making the holder if need be.
    pub async fn acquire(
        &self,
        name: &str,
        paths: &[String],
        limits: &str,
        start: Start,
        wait: Option<Duration>,
    ) -> Result<Vec<Held>> {
        let deadline = Instant::now() + wait.unwrap_or_default();
        loop {
            let outcome = match self.try_acquire(name, paths, limits, true).await {
                Err(Error::HolderExists(_)) if start == Start::AsItIs => {
                    self.try_acquire(name, paths, limits, false).await
                }
                outcome => outcome,
            };
            match outcome {
                Err(Error::Taken { .. } | Error::HolderExists(_)) if Instant::now() < deadline => {
                    sleep(RETRY).await
                }
                Err(error) => return Err(error),
                Ok(()) => return self.read(name.as_bytes(), paths).await,
            }
        }
    }

    async fn try_acquire(
        &self,
        name: &str,
        paths: &[String],
        limits: &str,
        is_new: bool,
    ) -> Result {
        let (holder, options) = (
            spell(Address::Holder(name.as_bytes())),
            CreateMode::Persistent.with_acls(Acls::anyone_all()),
        );
        let outcome = self.commit(|multi| {
            match is_new {
                true => multi.add_create(&holder, limits.as_bytes(), &options)?,
                false => multi.add_set_data(&holder, limits.as_bytes(), None)?,
            }
            paths.iter().try_for_each(|path| {
                multi.add_create(&lease_on(name.as_bytes(), path), b"", &options)
            })
        });
        Err(match outcome.await? {
            Ok(_) => return Ok(()),
            Err((0, ClientError::NodeExists)) => Error::HolderExists(name.into()),
            Err((0, cause)) if is_new => {
                remote::Error::at("making a holder in /zookeeper")(cause).into()
            }
            Err((0, cause)) => Error::about_holder(name, cause),
            Err((op, ClientError::NodeExists)) => {
                let other = self.read(ANY_HOLDER, &paths[op - 1..op]).await.ok();
                let holder = other.map_or("another holder".into(), |held| held[0].holder.clone());
                Error::Taken { path: paths[op - 1].clone(), holder }
            }
            Err((op, ClientError::BadArguments(_))) => Error::Elsewhere(paths[op - 1].clone()),
            Err((op, cause)) => Error::about_lease(name.as_bytes(), &paths[op - 1], cause),
        })
    }

    /// Renews the holder, if it has these paths with these versions.
    pub async fn renew(&self, name: &str, held: &[(&str, i32)], limits: &str) -> Result {
        let holder = spell(Address::Holder(name.as_bytes()));
        let outcome = self.commit(|multi| {
            multi.add_check_version(&holder, -1)?;
            for &(path, version) in held {
                multi.add_check_version(&lease_on(name.as_bytes(), path), version)?;
            }
            multi.add_set_data(&holder, limits.as_bytes(), None)
        });
        outcome.await?.map(drop).map_err(|(op, cause)| match held.get(op.wrapping_sub(1)) {
            Some((path, _)) => Error::about_lease(name.as_bytes(), path, cause),
            None => Error::about_holder(name, cause),
        })
    }

    /// The present leases on `paths`, which must all be `holder`'s.
    pub async fn look_up(&self, holder: &[u8], paths: &[String]) -> Result<Vec<Held>> {
        self.catch_up().await?;
        self.read(holder, paths).await
    }

    async fn read(&self, holder: &[u8], paths: &[String]) -> Result<Vec<Held>> {
        let sent: Vec<_> =
            paths.iter().map(|path| self.0.get_data(&lease_on(holder, path))).collect();
        let mut held = Vec::new();
        for (path, reply) in paths.iter().zip(sent) {
            let (text, _) = reply.await.map_err(|cause| Error::about_lease(holder, path, cause))?;
            match Listed::parse(&String::from_utf8_lossy(&text)) {
                Some(Listed::Lease(lease)) => held.push(Held::of(lease)),
                _ => return Err(Error::Unsupported("the server".into())),
            }
        }
        Ok(held)
    }

    /// Releases all of `held` or none, or gives them to `heir` and returns their new token.
    pub async fn dispose_of(
        &self,
        held: &[Held],
        is_forced: bool,
        heir: Option<&str>,
    ) -> Result<u64> {
        let outcome = self.commit(|multi| {
            held.iter().try_for_each(|held| {
                let holder = if is_forced { ANY_HOLDER } else { held.holder.as_bytes() };
                let (lease, version) = (lease_on(holder, &held.path), Some(held.version()));
                match heir {
                    Some(heir) => multi.add_set_data(&lease, heir.as_bytes(), version),
                    None => multi.add_delete(&lease, version),
                }
            })
        });
        match (outcome.await?.as_deref(), heir) {
            (Ok([MultiWriteResult::SetData { stat }, ..]), _) => Ok(stat.czxid as u64),
            (Ok(_), _) => Ok(0),
            (Err((_, ClientError::BadArguments(_))), Some(heir)) => {
                Err(Error::NoHolder(heir.into()))
            }
            (Err((op, ClientError::NoAuth)), _) if !is_forced => {
                Err(Error::NotTheHolder(held[*op].holder.clone()))
            }
            (Err((op, cause)), _) => {
                Err(Error::about_lease(held[*op].holder.as_bytes(), &held[*op].path, cause.clone()))
            }
        }
    }

    /// Releases by force each of `held` that has not changed hands since it was listed.
    pub async fn break_each(&self, held: &[Held]) -> Result {
        let delete =
            |held: &Held| self.0.delete(&lease_on(ANY_HOLDER, &held.path), Some(held.version()));
        for (held, reply) in held.iter().zip(held.iter().map(delete).collect::<Vec<_>>()) {
            match reply.await {
                Ok(()) | Err(ClientError::NoNode | ClientError::BadVersion) => {}
                Err(cause) => return Err(remote::Error::at(&held.path)(cause).into()),
            }
        }
        Ok(())
    }

    /// Ends a holder, or releases the leases under a prefix.
    pub async fn delete(&self, whole: Address<'_>) -> Result {
        let name = match whole {
            Address::Holder(name) | Address::Prefix(Selection { holder: name, .. }) => {
                to_word(name)
            }
            other => spell(other),
        };
        self.0.delete(&spell(whole), None).await.map_err(|cause| Error::about_holder(&name, cause))
    }

    /// Shows `selection` to `visit`, a page at a time.
    pub async fn list<E: From<Error>>(
        &self,
        selection: Selection<'_>,
        mut visit: impl AsyncFnMut(&[Held]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut next, prefix) =
            (Some(spell(Address::Prefix(selection))), to_word(selection.prefix));
        while let Some(page) = next.take() {
            let names = self.0.list_children(&page).await.map_err(|cause| match cause {
                ClientError::BadArguments(_) => Error::TooManyHidden(prefix.clone()),
                cause => remote::Error::at(&prefix)(cause).into(),
            });
            let mut held = Vec::new();
            for name in names? {
                match Listed::parse(&name).ok_or_else(|| Error::Unsupported("the server".into()))? {
                    Listed::Lease(lease) => held.push(Held::of(lease)),
                    Listed::More(path) => next = Some(String::from_utf8_lossy(path).into()),
                }
            }
            visit(&held).await?;
        }
        Ok(())
    }

    /// Shows the holders to `visit`, a page at a time.
    pub async fn holders<E: From<Error>>(
        &self,
        mut visit: impl FnMut(&[(String, Limits)]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut next = Some(spell(Address::Holders));
        while let Some(page) = next.take() {
            let names = self.0.list_children(&page).await;
            let mut names = names.map_err(remote::Error::at(&page)).map_err(Error::from)?;
            names.retain(|name| {
                let Some(Listed::More(path)) = Listed::parse(name) else { return true };
                next = Some(String::from_utf8_lossy(path).into());
                false
            });
            visit(&self.limits_of(&names).await?)?;
        }
        Ok(())
    }

    /// Leaves out those that have ended meanwhile.
    async fn limits_of(&self, names: &[String]) -> Result<Vec<(String, Limits)>> {
        let read = |name: &String| self.0.get_data(&spell(Address::Holder(name.as_bytes())));
        let (sent, mut holders): (Vec<_>, _) = (names.iter().map(read).collect(), Vec::new());
        for (name, reply) in names.iter().zip(sent) {
            match reply.await {
                Ok((text, _)) => holders.extend(
                    Limits::default().changed_by(&text).map(|limits| (name.clone(), limits)),
                ),
                Err(ClientError::NoNode) => {}
                Err(cause) => return Err(remote::Error::at(name)(cause).into()),
            }
        }
        Ok(holders)
    }

    /// The inner error says which operation was refused, and why.
    async fn commit(
        &self,
        fill: impl FnOnce(&mut MultiWriter<'_>) -> Result<(), ClientError>,
    ) -> Result<Result<Vec<MultiWriteResult>, (usize, ClientError)>> {
        let (mut multi, root) = (self.0.new_multi_writer(), spell(Address::Root));
        fill(&mut multi).map_err(remote::Error::at(&root))?;
        match multi.commit().await {
            Ok(results) => Ok(Ok(results)),
            Err(MultiWriteError::OperationFailed { index, source }) => Ok(Err((index, source))),
            Err(failed) => Err(remote::Error::at(&root)(failed).into()),
        }
    }
}

fn spell(address: Address<'_>) -> String {
    String::from_utf8_lossy(&address.to_path()).into()
}

fn lease_on(holder: &[u8], path: &str) -> String {
    spell(Address::Path { holder, path: path.as_bytes() })
}
