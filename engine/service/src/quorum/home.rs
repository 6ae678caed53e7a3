//! A member's data directory: its record of itself, and its store.

use sha2::{Digest, Sha256};
use treering_format::names::FileName;
use treering_format::quorum::{Audit, Charter, MemberFile, MemberId, Seed};
use treering_store::log::disk::{Directory, Lock};
use treering_store::log::{Error as LogError, Identity};
use treering_store::tree::{Keeper, Tree};
use treering_store::{Dirs, Engine};

use crate::{Config, Error, Result};

pub(super) struct Home<'a> {
    config: &'a Config,
    dir: Directory,
    pub file: MemberFile,
    _lock: Lock,
}

/// A store that was there before the cluster was.
pub(super) struct Standalone {
    pub identity: Identity,
    pub last_index: u64,
    pub seed: Option<Seed>,
}

impl<'a> Home<'a> {
    /// Whoever is told of an incarnation may count on it, so a new one is durable at once.
    pub fn open(config: &'a Config, number: u64) -> Result<Self> {
        let platform = &config.store.log.platform;
        let dir = platform.directory(&config.data_dir);
        dir.create()?;
        let (lock, stored) = (dir.lock()?, read(&dir)?);
        let id = MemberId { number, incarnation: (platform.random)() };
        let fresh = MemberFile { id, charter: None, has_store: false, founding: None };
        let mut home = Self { config, dir, file: stored.unwrap_or(fresh), _lock: lock };
        if home.file.id.number != number {
            return Err(Error::OtherMember {
                dir: config.data_dir.clone(),
                found: home.file.id.number,
                number,
            });
        }
        // It may have been written and not synced, by a run that was killed.
        if home.file.has_store {
            home.dir.sync()?
        } else {
            home.update(|_| ())?
        }
        Ok(home)
    }

    pub fn update(&mut self, change: impl FnOnce(&mut MemberFile)) -> Result<()> {
        change(&mut self.file);
        self.dir.write(FileName::Member, &self.file.encode())?;
        Ok(self.dir.sync_ancestors()?)
    }

    fn dirs(&self) -> Dirs {
        self.config.store.dirs(&self.config.data_dir)
    }

    /// The state that it brings along, unless that is empty.
    pub fn seed(&self) -> Result<Option<Seed>> {
        if self.dirs().has_data()? { Ok(self.standalone()?.seed) } else { Ok(None) }
    }

    /// It is made if there is none.
    pub fn standalone(&self) -> Result<Standalone> {
        let engine = Engine::<Tree>::open(&self.config.data_dir, self.config.store.clone());
        let engine = engine.map_err(|error| match error {
            treering_store::Error::Log(LogError::Replicated(_)) => {
                Error::NoMemberFile(self.config.data_dir.clone())
            }
            other => other.into(),
        })?;
        let (identity, last_index) = (engine.log().identity(), engine.applied().index);
        Ok(Standalone { identity, last_index, seed: seed_of(engine.machine()) })
    }

    /// Opens its store in the cluster, first making that if it has not yet.
    pub fn open_store(&mut self, charter: &Charter) -> Result<Keeper> {
        let Config { data_dir, store, timing, .. } = self.config;
        let (dirs, platform) = (self.dirs(), &store.log.platform);
        match (self.file.has_store, dirs.has_data()?) {
            (true, false) => return Err(Error::FilesGone(data_dir.clone())),
            (false, true) => {
                let name = format!("aside-{:08x}", (platform.random)() as u32);
                dirs.set_aside(platform, &name)?;
                tracing::warn!(
                    "the files that were here are now in {}",
                    data_dir.join(name).display()
                );
            }
            _ => {}
        }
        let mut keeper =
            Keeper::open_member(data_dir, store.clone(), timing.clone(), charter.identity)?;
        if let Some(roster) = &self.file.founding {
            keeper.engine.found(roster, store, (platform.clock)())?;
        }
        if !self.file.has_store {
            self.update(|file| file.has_store = true)?;
        }
        Ok(keeper)
    }

    /// Becomes someone else, who has never voted and has no store.
    pub fn start_over(&mut self) -> Result<()> {
        let incarnation = (self.config.store.log.platform.random)();
        self.update(|file| {
            (file.id.incarnation, file.has_store, file.founding) = (incarnation, false, None)
        })
    }
}

fn read(dir: &Directory) -> Result<Option<MemberFile>> {
    let decoded = dir.read(FileName::Member)?.map(|bytes| MemberFile::decode(&bytes)).transpose();
    decoded.map_err(|cause| Error::BadMemberFile { path: dir.path_of(FileName::Member), cause })
}

pub(super) fn seed_of(tree: &Tree) -> Option<Seed> {
    let (mut digest, mut next, mut slice) = (Sha256::new(), Some(Vec::new()), Vec::new());
    while let Some(from) = next {
        slice.clear();
        next = tree.capture(&from, Audit::SLICE_BYTES, &mut slice);
        digest.update(&slice);
    }
    Some(Seed { zxid: tree.zxid(), digest: *digest.finalize().first_chunk()? })
        .filter(|seed| seed.zxid > 0)
}
