//! The commands that only read.

use std::io::{self, IsTerminal, Write};

use zookeeper_client::{Client, Error as ClientError, Stat};

use super::walk::{self, Contents, Node, Subtree};
use super::{Common, EXIT_STATUS, acl, stat_fields};
use crate::error::{Error, Result};
use crate::output::lines::{Lines, Value};
use crate::output::tree::Secrets;
use crate::output::{self, Format, escape};
use crate::remote::{self, Error as RemoteError};

/// List a node's children
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Ls {
    /// The node
    #[arg(default_value = "/", value_parser = remote::path)]
    path: String,
    #[command(flatten)]
    common: Common,
}

impl Ls {
    pub fn run(&self) -> Result {
        let Self { path, common } = self;
        let list =
            async |client: &Client| client.list_children(path).await.map_err(RemoteError::at(path));
        let mut names = common.remote.run(list)?;
        names.sort_unstable();
        let text: String = names.iter().flat_map(|name| [name, "\n"]).collect();
        Ok(common.format.print(&text, &names.into())?)
    }
}

/// List a node and all that is below it
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Tree {
    /// The node
    #[arg(default_value = "/", value_parser = remote::path)]
    path: String,
    /// Go no more than this many levels down
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    depth: Option<u16>,
    /// Print each node's data too, and in JSON its Stat
    #[arg(long)]
    data: bool,
    #[command(flatten)]
    common: Common,
}

impl Tree {
    pub fn run(&self) -> Result {
        let max_depth = self.depth.map_or(usize::MAX, usize::from);
        // Nothing is printed until the session has ended, so a slow reader cannot make it expire.
        let (subtree, contents) = self.common.remote.run(async |client| {
            let (subtree, mut contents) =
                (Subtree::read(client, &self.path, max_depth).await?, Vec::new());
            let keep = |node: &Node, answer| match answer {
                Ok(_) | Err(ClientError::NoNode | ClientError::NoAuth) => {
                    contents.push(answer);
                    Ok(())
                }
                Err(cause) => Err(RemoteError::at(&node.path)(cause)),
            };
            let wanted = subtree.depth_first().take_while(|_| self.data);
            walk::pipeline(wanted, |node| client.get_data(&node.path), keep).await?;
            Ok::<_, Error>((subtree, contents))
        })?;
        self.print(&subtree, &contents)?;

        let mut denied = subtree.denied;
        let last = denied.pop();
        denied.iter().for_each(output::tell);
        last.map_or(Ok(()), |last| Err(last.into()))
    }

    fn print(&self, subtree: &Subtree, contents: &[Contents]) -> io::Result<()> {
        let mut contents = contents.iter().map(Result::as_ref);
        let nodes = subtree.depth_first().map(|node| (node, contents.next().and_then(Result::ok)));
        if self.common.format == Format::Json {
            let mut lines = Lines::new(Format::Json, &[]);
            for (node, contents) in nodes {
                json_line(&mut lines, &node.path, contents)?;
            }
            return lines.flush();
        }
        let (indents, mut out) = (io::stdout().is_terminal(), io::BufWriter::new(io::stdout()));
        let mut quoted = Vec::new();
        for (node, contents) in nodes {
            let (indent, label) = match node.path.rsplit_once('/') {
                Some((_, name)) if indents && node.depth > 0 => (2 * node.depth, name),
                _ => (0, &*node.path),
            };
            quoted.clear();
            if let Some((data, _)) = contents {
                quoted.push(b'\t');
                escape::quoted(data, &mut quoted);
            }
            quoted.push(b'\n');
            write!(out, "{:indent$}{}", "", escape::controls(label))?;
            out.write_all(&quoted)?;
        }
        out.flush()
    }
}

/// Print a node's data: byte for byte, except to a terminal
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Get {
    /// The node
    #[arg(value_parser = remote::path)]
    path: String,
    #[command(flatten)]
    common: Common,
}

impl Get {
    pub fn run(&self) -> Result {
        let Self { path, common } = self;
        let get =
            async |client: &Client| client.get_data(path).await.map_err(RemoteError::at(path));
        let contents = common.remote.run(get)?;
        if common.format == Format::Json {
            let mut lines = Lines::new(Format::Json, &[]);
            json_line(&mut lines, path, Some(&contents))?;
            return Ok(lines.flush()?);
        }
        let (mut out, (data, _)) = (io::stdout(), contents);
        out.write_all(&if out.is_terminal() { for_a_terminal(data) } else { data })?;
        Ok(out.flush()?)
    }
}

fn json_line(lines: &mut Lines, path: &str, contents: Option<&(Vec<u8>, Stat)>) -> io::Result<()> {
    let line = lines.begin(&[], "node").field("path", Value::Text(path.as_bytes()));
    if let Some((data, stat)) = contents {
        line.fields(&stat_fields(stat)).field("data", Value::Bytes(Some(data)));
    }
    line.end()
}

/// Lines of text stay as they are, and anything else is quoted.
fn for_a_terminal(data: Vec<u8>) -> Vec<u8> {
    let is_harmless = |c: char| !c.is_control() || matches!(c, '\n' | '\t');
    let mut shown = Vec::new();
    match str::from_utf8(&data) {
        Ok(text) if text.chars().all(is_harmless) => shown = data,
        _ => escape::quoted(&data, &mut shown),
    }
    if shown.last().is_some_and(|&last| last != b'\n') {
        shown.push(b'\n');
    }
    shown
}

/// Print a node's versions, times, owner and ACL
#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Describe {
    /// The node
    #[arg(value_parser = remote::path)]
    path: String,
    #[command(flatten)]
    secrets: Secrets,
    #[command(flatten)]
    common: Common,
}

impl Describe {
    pub fn run(&self) -> Result {
        let Self { path, secrets, common } = self;
        let (entries, stat) = common.remote.run(async |client| {
            // A Stat may be seen by those who may not see the ACL.
            let answer = match client.get_acl(path).await {
                Err(ClientError::NoAuth) => client
                    .check_stat(path)
                    .await
                    .and_then(|stat| Ok((Vec::new(), stat.ok_or(ClientError::NoNode)?))),
                answer => answer,
            };
            answer.map_err(RemoteError::at(path))
        })?;
        let (grants, mut encoded, mut spelt) =
            (entries.iter().map(acl::grant).collect::<Vec<_>>(), Vec::new(), Vec::new());
        let acl = (!grants.is_empty()).then(|| {
            secrets.acl(treering_format::tree::Acl::encode(&grants, &mut encoded), &mut spelt)
        });
        let fields = [("path", Value::Text(path.as_bytes()))].into_iter();
        let fields: Vec<_> = fields.chain(stat_fields(&stat)).chain(acl).collect();

        let mut lines = Lines::new(common.format, &["ephemeralOwner ".len()]);
        match common.format {
            Format::Json => lines.begin(&[], "node").fields(&fields).end()?,
            Format::Text => {
                for (name, value) in fields.into_iter().filter(|field| field.1 != Value::Blank) {
                    lines.begin(&[], name).field("", value).end()?;
                }
            }
        }
        Ok(lines.flush()?)
    }
}
