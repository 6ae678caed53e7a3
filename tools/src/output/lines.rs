//! A stream of lines, each an operation with fields, as aligned text or as JSON.

use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Format, escape};

const FLUSH_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Number(u64),
    Signed(i64),
    Flag(bool),
    /// Hex in text, as ZooKeeper shows it, and a number in JSON.
    Zxid(u64),
    /// Hex in both, since JSON readers round numbers this large.
    Session(u64),
    /// Milliseconds since 1970, and in text a date.
    Time(u64),
    /// A path or a name.
    Text(&'a [u8]),
    /// Data. In JSON, what is not UTF-8 is given in base64, under its key with `Base64` appended.
    Bytes(Option<&'a [u8]>),
    Uuid(u128),
    /// A column that this line has nothing for.
    Blank,
}

pub type Field<'a> = (&'static str, Value<'a>);

pub struct Lines {
    format: Format,
    out: Vec<u8>,
    /// The width of each column and then of the operation. One grows when something overflows it.
    widths: Vec<usize>,
    /// The brackets that will close the lists and groups that are open.
    closers: Vec<u8>,
    /// The padding that the first field of a line is owed, or `None` at the start of a bracket.
    gap: Option<usize>,
    /// The last second that was spelt, and its spelling up to the milliseconds.
    second: (u64, String),
}

impl Lines {
    pub fn new(format: Format, widths: &[usize]) -> Self {
        let (out, widths) = (Vec::with_capacity(2 * FLUSH_BYTES), widths.into());
        Self {
            format,
            out,
            widths,
            closers: Vec::new(),
            gap: None,
            second: (u64::MAX, String::new()),
        }
    }

    /// Starts a line. In text, `columns` stand unnamed before `op`.
    #[inline]
    pub fn begin(&mut self, columns: &[Field<'_>], op: &str) -> &mut Self {
        self.gap = Some(0);
        if self.format == Format::Json {
            self.put(b"{\"op\":\"").put(op.as_bytes()).put(b"\"");
            return self.fields(columns);
        }
        for (column, &(_, value)) in columns.iter().enumerate() {
            let start = self.out.len();
            self.text(value);
            let padding = self.fit(column, self.out.len() - start);
            self.out.resize(self.out.len() + padding + 1, b' ');
        }
        self.gap = Some(self.fit(columns.len(), op.len()));
        self.put(op.as_bytes())
    }

    #[inline]
    pub fn fields(&mut self, fields: &[Field<'_>]) -> &mut Self {
        fields.iter().fold(self, |lines, &(name, value)| lines.field(name, value))
    }

    /// Adds a field that would only be clutter in text.
    #[inline]
    pub fn detail(&mut self, name: &str, value: Value<'_>) -> &mut Self {
        if self.format == Format::Json { self.field(name, value) } else { self }
    }

    /// Within a list, `name` is empty.
    #[inline]
    pub fn field(&mut self, name: &str, value: Value<'_>) -> &mut Self {
        match (self.format, value) {
            (_, Value::Blank) => {}
            (Format::Text, _) => self.name(name, "").text(value),
            (Format::Json, Value::Text(bytes) | Value::Bytes(Some(bytes))) => {
                self.string(name, bytes)
            }
            (Format::Json, Value::Zxid(number) | Value::Time(number)) => {
                self.name(name, "").text(Value::Number(number));
            }
            (Format::Json, Value::Session(_) | Value::Uuid(_)) => {
                self.name(name, "").put(b"\"").text(value);
                self.put(b"\"");
            }
            (Format::Json, _) => self.name(name, "").text(value),
        }
        self
    }

    /// Starts a list with `b"[]"`, or a group of fields with `b"{}"`.
    #[inline]
    pub fn open(&mut self, name: &str, &[opener, closer]: &[u8; 2]) -> &mut Self {
        self.name(name, "").closers.push(closer);
        self.gap = None;
        self.put(&[opener])
    }

    #[inline]
    pub fn close(&mut self) -> &mut Self {
        self.out.extend(self.closers.pop());
        self.gap = Some(0);
        self
    }

    #[inline]
    pub fn end(&mut self) -> io::Result<()> {
        self.put(if self.format == Format::Json { b"}\n" } else { b"\n" });
        if self.out.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let written = io::stdout().write_all(&self.out);
        self.out.clear();
        written
    }

    /// The padding that brings `len` up to the width of `column`.
    #[inline]
    fn fit(&mut self, column: usize, len: usize) -> usize {
        self.widths.get_mut(column).map_or(0, |width| {
            *width = len.max(*width);
            *width - len
        })
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    #[inline]
    fn name(&mut self, name: &str, suffix: &str) -> &mut Self {
        match (self.gap.replace(0), self.format) {
            (None, _) => {}
            (Some(_), Format::Json) => self.out.push(b','),
            (Some(0), Format::Text) => self.out.push(b' '),
            (Some(padding), Format::Text) => self.out.resize(self.out.len() + padding + 1, b' '),
        }
        match self.format {
            _ if name.is_empty() => self,
            Format::Text => self.put(name.as_bytes()).put(b"="),
            Format::Json => self.put(b"\"").put(name.as_bytes()).put(suffix.as_bytes()).put(b"\":"),
        }
    }

    fn string(&mut self, name: &str, bytes: &[u8]) {
        match str::from_utf8(bytes) {
            Ok(text) => escape::json(text, &mut self.name(name, "").out),
            Err(_) => {
                let start = self.name(name, "Base64").put(b"\"").out.len();
                self.out.resize(start + bytes.len().div_ceil(3) * 4, 0);
                BASE64_STANDARD.encode_slice(bytes, &mut self.out[start..]).expect("there is room");
                self.put(b"\"");
            }
        }
    }

    fn text(&mut self, value: Value<'_>) {
        match value {
            Value::Number(number) => _ = self.put(itoa::Buffer::new().format(number).as_bytes()),
            Value::Signed(number) => _ = self.put(itoa::Buffer::new().format(number).as_bytes()),
            Value::Flag(flag) => _ = self.put(if flag { b"true" } else { b"false" }),
            Value::Zxid(number) | Value::Session(number) => {
                let zeros = (number | 1).leading_zeros() as usize / 4;
                self.put(b"0x").put(&hex(number)[zeros..]);
            }
            Value::Time(millis) => self.time(millis),
            Value::Text(bytes) => escape::word(bytes, &mut self.out),
            Value::Bytes(Some(bytes)) => escape::quoted(bytes, &mut self.out),
            Value::Bytes(None) => _ = self.put(b"null"),
            Value::Uuid(id) => {
                let (high, low) = (hex((id >> 64) as u64), hex(id as u64));
                self.put(&high[..8]).put(b"-").put(&high[8..12]).put(b"-").put(&high[12..]);
                self.put(b"-").put(&low[..4]).put(b"-").put(&low[4..]);
            }
            Value::Blank => _ = self.put(b"-"),
        }
    }

    fn time(&mut self, millis: u64) {
        if self.second.0 != millis / 1000 {
            let spelt = super::time(millis);
            let Some((second, _)) = spelt.split_once('.') else {
                return self.text(Value::Number(millis));
            };
            self.second = (millis / 1000, second.into());
        }
        self.out.extend_from_slice(self.second.1.as_bytes());
        let [a, b, c] = [100, 10, 1].map(|unit| b'0' + (millis / unit % 10) as u8);
        self.put(&[b'.', a, b, c, b'Z']);
    }
}

#[inline]
fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at)) as usize & 15])
}
