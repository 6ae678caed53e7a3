//! The lines for an HDFS edit log.

use std::io;

use treering_format::foreign::hdfs::{self, Edit, Field, Value};

use super::Dump;
use crate::output::lines::Value::*;

const DECODES: &str = "the walk has decoded it once";

pub fn ops() -> Vec<&'static str> {
    hdfs::op_names().collect()
}

impl Dump {
    #[inline]
    pub(super) fn edit(&mut self, edit: &Edit<'_>, time: Option<u64>) -> io::Result<()> {
        if !(self.filter.passes(&[edit.name()], Some(edit.txid), time, None)
            && self.touches_paths(edit))
        {
            return Ok(());
        }
        let columns = [("txid", Number(edit.txid)), ("time", time.map_or(Blank, Time))];
        let line = self.lines.begin(&columns, edit.name());
        if !edit.has_fields() {
            return line.field("size", Number(edit.size as u64)).end();
        }
        edit.fields(|field| {
            match field {
                Field::Value(name, value) => line.field(name, convert(value)),
                Field::List(name) => line.open(name, b"[]"),
                Field::Group(name) => line.open(name, b"{}"),
                Field::End => line.close(),
            };
        })
        .expect(DECODES);
        line.end()
    }

    /// Any of an operation's paths will do, such as either end of a rename.
    fn touches_paths(&self, edit: &Edit<'_>) -> bool {
        let mut passes = self.filter.passes_path(None);
        if !passes {
            edit.fields(|field| {
                if let Field::Value(_, Value::Path(path)) = field {
                    passes |= self.filter.passes_path(Some(path));
                }
            })
            .expect(DECODES);
        }
        passes
    }
}

#[inline]
fn convert(value: Value<'_>) -> crate::output::lines::Value<'_> {
    match value {
        Value::When(millis @ 0..) | Value::Time(millis @ 0..) => Time(millis as u64),
        Value::Number(number) | Value::When(number) | Value::Time(number) => Signed(number),
        Value::Flag(flag) => Flag(flag),
        Value::Text(text) | Value::Path(text) => Text(text),
        Value::Bytes(bytes) => Bytes(Some(bytes)),
        Value::Uuid(id) => Uuid(id),
    }
}
