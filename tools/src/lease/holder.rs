//! The options that say who the holder is, and how long it may be silent.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use treering_format::tree::{self, ANY_HOLDER};

use crate::error::{Error, Result};
use crate::remote;

pub const NAME_VARIABLE: &str = "TREERING_LEASE_HOLDER";
/// No option holds the secret, since any user can read a command line.
pub const SECRET_VARIABLE: &str = "TREERING_LEASE_SECRET";

/// A holder's name, and the password of the digest user of that name.
pub struct Holder {
    pub name: String,
    pub secret: String,
}

#[derive(clap::Args)]
pub struct Login {
    /// The holder's name
    #[arg(long, env = NAME_VARIABLE, value_name = "NAME", value_parser = name)]
    pub holder: Option<String>,
    /// A file that holds the holder's secret. Without one, TREERING_LEASE_SECRET may hold it
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl Login {
    pub fn name_or_any(&self) -> &[u8] {
        self.holder.as_ref().map_or(ANY_HOLDER, String::as_bytes)
    }

    pub fn secret(&self) -> Result<Option<String>> {
        let text = match &self.secret_file {
            Some(file) => remote::read(file)?,
            None => env::var(SECRET_VARIABLE).unwrap_or_default(),
        };
        match (text.trim(), &self.secret_file) {
            ("", Some(file)) => Err(Error::Usage(format!("{} is empty", file.display()))),
            ("", None) => Ok(None),
            (secret, _) => Ok(Some(secret.into())),
        }
    }

    pub fn optional(&self) -> Result<Option<Holder>> {
        Ok(self.holder.clone().zip(self.secret()?).map(|(name, secret)| Holder { name, secret }))
    }

    pub fn required(&self) -> Result<Holder> {
        self.optional()?.ok_or_else(|| {
            Error::Usage(match self.holder {
                None => format!("name the holder, with --holder or {NAME_VARIABLE}"),
                Some(_) => format!(
                    "a holder needs a secret, so that nobody else can act under its name. Choose \
                     one, and give it in {SECRET_VARIABLE} or --secret-file each time"
                ),
            })
        })
    }

    /// It is required, unless the request goes by ACLs.
    pub fn unless(&self, is_forced: bool) -> Result<Option<Holder>> {
        if is_forced { self.optional() } else { self.required().map(Some) }
    }
}

pub fn name(text: &str) -> Result<String, String> {
    let name = text.trim();
    tree::Holder::is_valid_name(name.as_bytes()).then(|| name.into()).ok_or_else(|| {
        let most = tree::Holder::MAX_NAME;
        format!("a name is up to {most} letters, digits and .-_@, and starts with no punctuation")
    })
}

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// After this long without a renewal, others may take its paths over [a new holder's: 1m]
    #[arg(long, value_name = "DURATION", value_parser = remote::duration)]
    pub soft: Option<Duration>,
    /// After this long, all its leases are released [a new holder's: 20m]
    #[arg(long, value_name = "DURATION", value_parser = remote::duration)]
    pub hard: Option<Duration>,
}

impl Limits {
    /// Those that are given, as the data for a holder's node.
    pub fn to_text(self) -> Result<String> {
        let settings = [("soft", self.soft), ("hard", self.hard)].into_iter();
        let settings =
            settings.filter_map(|(name, time)| Some(format!("{name}={}ms", time?.as_millis())));
        let text = settings.collect::<Vec<_>>().join(",");
        match tree::Limits::default().changed_by(text.as_bytes()) {
            Some(_) => Ok(text),
            None => Err(Error::Usage("--soft may be at most --hard, and that at most 168h".into())),
        }
    }
}
