//! `treering admin`

use std::io::{self, Write};
use std::path::PathBuf;

use treering_service::{LocalAdmin, Token};

use crate::error::{Error, Result};
use crate::output::escape;
use crate::site::Site;

/// Ask the server on this machine, or print the address of its status page
#[derive(clap::Args)]
#[command(after_help = "\
It finds the admin port and its token in the data directory.

Examples:
  treering admin                 An address to paste into a browser; it holds the token
  treering admin --config zoo.cfg connections
  treering admin take_snapshot")]
pub struct Args {
    /// One of the server's /commands, such as monitor; `help` lists them
    command: Option<String>,
    #[command(flatten)]
    site: Site,
    /// The token, if the server was given one of its own and --config is not
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub fn run(Args { command, site, token_file }: Args) -> Result {
    let token = token_file.as_deref().map(Token::read).transpose()?;
    let admin = LocalAdmin::find(&site.config()?, token)?;
    let Some(command) = command else { return Ok(writeln!(io::stdout(), "{}", admin.page()?)?) };
    let answer = admin.command(Some(command.trim()).filter(|&command| command != "help"))?;
    if let Some(why) = answer["error"].as_str() {
        return Err(Error::Usage(why.into()));
    }
    Ok(writeln!(io::stdout(), "{}", escape::controls(&format!("{answer:#}")))?)
}
