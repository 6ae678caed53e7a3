//! A server's configuration, as a command is told of it.

use std::path::{Path, PathBuf};

use treering_log::Error as LogError;
use treering_service::{Cluster, Config, Remark};

use crate::error::{Error, Result};

/// Which server is meant.
#[derive(clap::Args)]
pub struct Site {
    /// A ZooKeeper configuration file
    #[arg(long, value_name = "zoo.cfg")]
    config: Option<PathBuf>,
    /// Where the data is kept [default: ./data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Site {
    pub fn config(self) -> Result<Config> {
        let Some(file) = &self.config else {
            let mut config = Config::default();
            config.data_dir = self.data_dir.unwrap_or(config.data_dir);
            return Ok(config);
        };
        read_config(file, self.data_dir)
    }
}

/// Logs the remarks on the file, even if it cannot be used. `data_dir` overrides its `dataDir`.
pub fn read_config(file: &Path, data_dir: Option<PathBuf>) -> Result<Config> {
    read(file, data_dir, |remark| tracing::warn!("{}: {remark}", file.display()))
}

/// The cluster of the member that `file` configures. Remarks on the file are left to that member.
pub fn read_cluster(file: &Path) -> Result<Cluster> {
    Ok(Cluster::new(&read(file, None, drop)?)?)
}

fn read(file: &Path, data_dir: Option<PathBuf>, note: impl Fn(Remark)) -> Result<Config> {
    let contents = std::fs::read(file).map_err(LogError::io("read", file))?;
    let (config, remarks) = Config::from_zoo_cfg(&contents, data_dir);
    remarks.into_iter().for_each(note);
    config.map_err(|causes| Error::Config { file: file.into(), causes })
}
