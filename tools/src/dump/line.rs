//! One line of a dump, as text or as JSON. Nothing that a client stored reaches a terminal raw.

use std::io::{self, Write};

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Signed(i32),
    Flag(bool),
    /// Hex in text, as ZooKeeper shows it, and a number in JSON.
    Zxid(u64),
    /// Hex in both, since JSON readers round numbers this large.
    Session(u64),
    /// Milliseconds since 1970.
    Time(u64),
    /// A path or a name.
    Text(&'a [u8]),
    /// Data. In JSON, what is not UTF-8 is given in base64, under its key with `Base64` appended.
    Bytes(Option<&'a [u8]>),
}

pub type Field<'a> = (&'static str, Value<'a>);

pub struct Printer<W> {
    format: Format,
    out: W,
}

impl<W: Write> Printer<W> {
    pub fn new(format: Format, out: W) -> Self {
        Self { format, out }
    }

    /// In text, `columns` stand unnamed before `op`, and `fields` are named after it.
    pub fn line(
        &mut self,
        columns: &[Field<'_>],
        op: &str,
        fields: &[Field<'_>],
    ) -> io::Result<()> {
        let out = &mut self.out;
        match self.format {
            Format::Text => {
                for &(_, value) in columns {
                    put_text(out, value)?;
                    out.write_all(b" ")?;
                }
                out.write_all(op.as_bytes())?;
                for &(name, value) in fields {
                    [" ", name, "="].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
                    put_text(out, value)?;
                }
                out.write_all(b"\n")
            }
            Format::Json => {
                ["{\"op\":\"", op, "\""]
                    .iter()
                    .try_for_each(|part| out.write_all(part.as_bytes()))?;
                columns
                    .iter()
                    .chain(fields)
                    .try_for_each(|&(name, value)| put_json(out, name, value))?;
                out.write_all(b"}\n")
            }
        }
    }
}

fn put_text(out: &mut impl Write, value: Value<'_>) -> io::Result<()> {
    match value {
        Value::Number(number) => write!(out, "{number}"),
        Value::Signed(number) => write!(out, "{number}"),
        Value::Flag(flag) => write!(out, "{flag}"),
        Value::Zxid(number) | Value::Session(number) => write!(out, "{number:#x}"),
        Value::Time(millis) => match i64::try_from(millis)
            .ok()
            .and_then(|millis| Timestamp::from_millisecond(millis).ok())
        {
            Some(time) => write!(out, "{time:.3}"),
            None => write!(out, "{millis}"),
        },
        Value::Bytes(None) => out.write_all(b"null"),
        Value::Text(bytes) if bytes.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'"') => {
            out.write_all(bytes)
        }
        Value::Text(bytes) | Value::Bytes(Some(bytes)) => match str::from_utf8(bytes) {
            Ok(text) if !text.is_ascii() => write!(out, "{text:?}"),
            _ => {
                let mut quoted = Vec::with_capacity(4 * bytes.len() + 2);
                quoted.push(b'"');
                bytes.escape_ascii().for_each(|byte| quoted.push(byte));
                quoted.push(b'"');
                out.write_all(&quoted)
            }
        },
    }
}

fn put_json(out: &mut impl Write, name: &str, value: Value<'_>) -> io::Result<()> {
    let text = match value {
        Value::Text(bytes) | Value::Bytes(Some(bytes)) => match str::from_utf8(bytes) {
            Ok(text) => Some(text),
            Err(_) => {
                return write!(
                    out,
                    ",\"{name}Base64\":\"{}\"",
                    Base64Display::new(bytes, &BASE64_STANDARD)
                );
            }
        },
        _ => None,
    };
    [",\"", name, "\":"].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
    match value {
        Value::Number(number) | Value::Zxid(number) | Value::Time(number) => {
            Ok(serde_json::to_writer(out, &number)?)
        }
        Value::Session(id) => write!(out, "\"{id:#x}\""),
        Value::Signed(_) | Value::Flag(_) => put_text(out, value),
        Value::Text(_) | Value::Bytes(_) => Ok(serde_json::to_writer(out, &text)?),
    }
}
