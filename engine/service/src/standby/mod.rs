//! An active and its standbys.
//!
//! Invariant: of the directories that share a history, at most one has no fence, and only that one
//! acknowledges writes. A standby raises its own before it has any data. It lifts that only after
//! it has raised one in its source, by exclusive create, and copied all that it then finds there.
//!
//! | file | job |
//! |---|---|
//! | `source`, `directory`, `remote`, `routes` | what is asked of a store: of its files, or over HTTP of the server that asks its files |
//! | `follower` | checks a source, and fetches its snapshot and entries |
//! | `home` | the server's own data directory |
//! | `duty`, `seat`, `pair`, `promotion` | what the loop does as the active, as a standby, and in between |
//! | `clerk`, `desk`, `vigil` | checkpoints and reports: the standby's side, the active's, and what wakes that |
//! | `commands` | `promote`, `demote` and `checkpoint` |
//! | `backup` | a copy that keeps its past, and holds no tree |

mod backup;
mod clerk;
mod commands;
mod desk;
mod directory;
mod duty;
mod error;
mod follower;
mod home;
mod lag;
mod pair;
mod promotion;
mod remote;
mod routes;
mod seat;
mod source;
mod vigil;

pub use backup::{BackedUp, BackupError, Keep, back_up};
pub use commands::{Checkpointed, checkpoint, demote, promote};
pub(crate) use duty::Duty;
pub use error::StandbyError;
pub(crate) use lag::Lag;
pub(crate) use routes::for_readers;

type Result<T, E = StandbyError> = std::result::Result<T, E>;
