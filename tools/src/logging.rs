//! The log on standard error: one line for each event, as text or as JSON.
//!
//! Whatever a message or a field holds, it stays on its line and reaches no terminal raw.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::sync::OnceLock;

use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::output::{Format, escape, progress};

const LEVEL_VARIABLE: &str = "TREERING_LOG_LEVEL";
const FORMAT_VARIABLE: &str = "TREERING_LOG_FORMAT";

static CHOSEN: OnceLock<Args> = OnceLock::new();

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
pub struct Args {
    /// How much goes to standard error [default: info for what runs until stopped, else warn]
    #[arg(long, global = true, env = LEVEL_VARIABLE, value_name = "LEVEL")]
    #[arg(ignore_case = true, hide_env_values = true)]
    log_level: Option<Threshold>,
    /// How that is written: text, or json with one object a line
    #[arg(long, global = true, env = FORMAT_VARIABLE, value_name = "FORMAT")]
    #[arg(
        ignore_case = true,
        hide_env_values = true,
        hide_possible_values = true,
        default_value = "text"
    )]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Threshold {
    Off,
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
}

impl Args {
    /// Starts the log, with the `usual` threshold unless another was asked for.
    pub fn start(self, usual: Threshold) {
        let level = match self.log_level.unwrap_or(usual) {
            Threshold::Off => LevelFilter::OFF,
            Threshold::Error => LevelFilter::ERROR,
            Threshold::Warn => LevelFilter::WARN,
            Threshold::Info => LevelFilter::INFO,
        };
        let style = Style::new(CHOSEN.get_or_init(|| self).log_format);
        // The libraries' own are for their developers, and the engine says what matters of them.
        let ours = Targets::new().with_target("treering", level);
        tracing_subscriber::registry().with(style).with(ours).init();
    }
}

/// The environment in which another `treering` logs as this one was asked to.
pub fn environment() -> impl Iterator<Item = (&'static str, String)> {
    let level = CHOSEN.get().and_then(|chosen| chosen.log_level?.to_possible_value());
    let format = CHOSEN.get().and_then(|chosen| chosen.log_format.to_possible_value());
    [(LEVEL_VARIABLE, level), (FORMAT_VARIABLE, format)]
        .into_iter()
        .filter_map(|(variable, value)| Some((variable, value?.get_name().into())))
}

/// Writes a command's own message, whatever the threshold. As text it is plain, and may have lines.
pub fn say(level: Level, message: &str) {
    progress::clear();
    if CHOSEN.get().is_some_and(|chosen| chosen.log_format == Format::Json) {
        let fields = Fields { message: message.into(), rest: Vec::new() };
        return Style::new(Format::Json).write(level, &fields);
    }
    let label = if level == Level::WARN { "warning: " } else { "" };
    let _ = writeln!(io::stderr(), "treering: {label}{}", escape::controls(message));
}

/// systemd names its stream by device and inode, since the variable outlives a redirection.
fn is_journal() -> bool {
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| {
        let own = rustix::fs::fstat(io::stderr());
        own.is_ok_and(|own| stream == format!("{}:{}", own.st_dev, own.st_ino))
    })
}

#[derive(Clone, Copy)]
struct Style {
    format: Format,
    /// The journal keeps the time itself, and takes a priority from the start of a line.
    journal: bool,
}

impl Style {
    fn new(format: Format) -> Self {
        Self { format, journal: is_journal() }
    }

    fn write(self, level: Level, fields: &Fields) {
        let _ = io::stderr().write_all(self.line(Timestamp::now(), level, fields).as_bytes());
    }

    fn line(self, time: Timestamp, level: Level, Fields { message, rest }: &Fields) -> String {
        let mut line = String::from(match level {
            _ if !self.journal => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            _ => "<6>",
        });
        let mut add = |text: fmt::Arguments<'_>| line.write_fmt(text).expect("memory accepts it");
        if self.format == Format::Json {
            let message = Value::from(message.as_str());
            add(format_args!(r#"{{"time":"{time:.6}","level":"{level}","message":{message}"#));
            rest.iter().for_each(|(name, value)| add(format_args!(r#","{name}":{value}"#)));
            add(format_args!("}}"));
        } else {
            if !self.journal {
                add(format_args!("{time:.6} {level:>5} "));
            }
            add(format_args!("{message}"));
            for (name, value) in rest {
                let word = value.as_str().map(|text| escape::to_word(text.as_bytes()));
                add(format_args!(" {name}={}", word.unwrap_or_else(|| value.to_string())));
            }
        }
        escape::controls(&line).replace('\n', "\\n") + "\n"
    }
}

impl<S: Subscriber> Layer<S> for Style {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        progress::clear();
        self.write(*event.metadata().level(), &fields);
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    rest: Vec<(&'static str, Value)>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.rest.push((name, value.into())),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        // ZooKeeper's users know these in hexadecimal, and they do not fit in JSON's numbers.
        match field.name() {
            "zxid" | "session" => self.record_str(field, &format!("{value:#x}")),
            name => self.rest.push((name, value.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORGERY: &str = "oak\n1970-01-01 ERROR \"ash\" \x1b[2J\u{9b}0m\r";

    fn line(format: Format, journal: bool, text: &str) -> String {
        let rest = vec![("user", text.into()), ("term", 7.into())];
        let fields = Fields { message: text.into(), rest };
        Style { format, journal }.line(Timestamp::UNIX_EPOCH, Level::WARN, &fields)
    }

    #[test]
    fn no_text_leaves_its_line_and_json_keeps_it_exactly() {
        for format in [Format::Text, Format::Json] {
            let line = line(format, false, FORGERY);
            assert!(!line.strip_suffix('\n').unwrap().contains(char::is_control), "{line}");
        }
        let json: Value = serde_json::from_str(&line(Format::Json, false, FORGERY)).unwrap();
        assert!(json["message"] == FORGERY && json["user"] == FORGERY && json["term"] == 7);
    }

    #[test]
    fn the_journal_gets_a_priority_in_place_of_the_time_and_the_level() {
        let [usual, journal] = [false, true].map(|journal| line(Format::Text, journal, "oak"));
        assert_eq!(usual, "1970-01-01T00:00:00.000000Z  WARN oak user=oak term=7\n");
        assert_eq!(journal, "<4>oak user=oak term=7\n");
    }
}
