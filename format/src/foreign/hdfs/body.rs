//! Decodes an operation's body by its list of parts.

use std::borrow::Cow;

use super::ops::Part;
use super::proto::{self, Message, Wire};
use crate::Malformed;

/// One step through an operation's fields. Within a list, names are empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field<'a> {
    /// A field.
    Value(&'static str, Value<'a>),
    /// A list starts.
    List(&'static str),
    /// A group of fields starts.
    Group(&'static str),
    /// The innermost list or group ends.
    End,
}

/// What a field holds. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A boolean.
    Flag(bool),
    /// An integer.
    Number(i64),
    /// When the operation happened.
    When(i64),
    /// Another time, or -1 for one that is left as it was.
    Time(i64),
    /// A string, in UTF-8.
    Text(&'a [u8]),
    /// A file or a directory that the operation is about.
    Path(&'a [u8]),
    /// The value of an extended attribute.
    Bytes(&'a [u8]),
    /// The id of an RPC client.
    Uuid(u128),
}

const OUT_OF_RANGE: Malformed = Malformed::Invalid("a field is out of range");
const ACL_TYPES: &[&str] = &["USER", "GROUP", "MASK", "OTHER"];
const ACL_SCOPES: &[&str] = &["ACCESS", "DEFAULT"];
const ACL_PERMISSIONS: &[&str] = &["---", "--x", "-w-", "-wx", "r--", "r-x", "rw-", "rwx"];
const XATTR_NAMESPACES: &[&str] = &["USER", "TRUSTED", "SECURITY", "SYSTEM", "RAW"];
const RENAME_OPTIONS: &[&str] = &["NONE", "OVERWRITE", "TO_TRASH"];

type Result<T = ()> = std::result::Result<T, Malformed>;

#[inline]
pub(super) fn decode(
    parts: &[Part],
    bytes: &[u8],
    layout: i32,
    report: impl FnMut(Field<'_>),
) -> Result {
    let mut body = Body { bytes, layout, report };
    parts.iter().try_for_each(|&part| body.part(part))
}

struct Body<'a, R> {
    bytes: &'a [u8],
    layout: i32,
    report: R,
}

impl<'a, R: FnMut(Field<'_>)> Body<'a, R> {
    fn part(&mut self, part: Part) -> Result {
        let (name, value) = match part {
            Part::Flag(name) => (name, Value::Flag(self.signed(1)? != 0)),
            Part::Byte(name) => (name, Value::Number(self.signed(1)?)),
            Part::Short(name) => (name, Value::Number(self.signed(2)?)),
            Part::Int(name) => (name, Value::Number(self.signed(4)?)),
            Part::Long(name) => (name, Value::Number(self.signed(8)?)),
            Part::When(name) => (name, Value::When(self.signed(8)?)),
            Part::Time(name) => (name, Value::Time(self.signed(8)?)),
            Part::Text(name) => {
                return self.string().map(|text| self.put(name, Value::Text(&text)));
            }
            Part::Path(name) => {
                return self.string().map(|path| self.put(name, Value::Path(&path)));
            }
            Part::Sources => return self.counted("sources", |body| body.part(Part::Path(""))),
            Part::Blocks => {
                return self.counted("blocks", |body| {
                    let block = [body.signed(8)?, body.signed(8)?, body.signed(8)?];
                    body.block(block)
                });
            }
            Part::CompactBlocks => return self.compact_blocks(),
            Part::Permissions => return self.permissions(),
            Part::Acl => return self.counted("acl", Self::packed_acl_entry),
            Part::AclMessage => return self.message("acl", Self::acl_message),
            Part::XattrMessage => return self.message("xattrs", Self::xattr_message),
            Part::RenameOptions => {
                return self.counted("options", |body| {
                    let option = named(RENAME_OPTIONS, body.signed(1)? as u64)?;
                    body.put("", option);
                    Ok(())
                });
            }
            Part::Rpc => {
                // An operation that is never retried has an empty id.
                if let Ok(id) = self.short_bytes()?.try_into() {
                    self.put("rpc_clientid", Value::Uuid(u128::from_be_bytes(id)));
                }
                ("rpc_callid", Value::Number(self.signed(4)?))
            }
            Part::Since(layout, _) if self.layout > layout => return Ok(()),
            Part::Since(_, part) => return self.part(*part),
        };
        self.put(name, value);
        Ok(())
    }

    fn compact_blocks(&mut self) -> Result {
        let (count, mut len, mut stamp) = (self.vint()?, 0_i64, 0_i64);
        self.nested(Field::List("blocks"), |body| {
            (0..count).try_for_each(|_| {
                let id = body.signed(8)?;
                (len, stamp) = (len.wrapping_add(body.vint()?), stamp.wrapping_add(body.vint()?));
                body.block([id, len, stamp])
            })
        })
    }

    fn block(&mut self, numbers: [i64; 3]) -> Result {
        self.nested(Field::Group(""), |body| {
            for (name, number) in ["block_id", "num_bytes", "genstamp"].into_iter().zip(numbers) {
                body.put(name, Value::Number(number));
            }
            Ok(())
        })
    }

    fn permissions(&mut self) -> Result {
        self.nested(Field::Group("permission_status"), |body| {
            for name in ["username", "groupname"] {
                let len = body.vint()?;
                let text = body.take(len as usize)?;
                body.put(name, Value::Text(text));
            }
            body.part(Part::Short("mode"))
        })
    }

    fn packed_acl_entry(&mut self) -> Result {
        let bits = self.signed(1)? as u64;
        let name = (bits & 1 << 6 != 0).then(|| self.string()).transpose()?;
        self.acl_entry([bits >> 5 & 1, bits >> 3 & 3, bits & 7], name.as_deref())
    }

    fn acl_message(&mut self, entry: Message<'_>) -> Result {
        use Wire::*;
        let [Some(Number(kind)), Some(Number(scope)), Some(Number(permissions)), name] =
            entry.by_number()?
        else {
            return Err(OUT_OF_RANGE);
        };
        let name = if let Some(Bytes(name)) = name { Some(name) } else { None };
        self.acl_entry([scope, kind, permissions], name)
    }

    fn acl_entry(&mut self, [scope, kind, permissions]: [u64; 3], name: Option<&[u8]>) -> Result {
        self.nested(Field::Group(""), |body| {
            body.put("scope", named(ACL_SCOPES, scope)?);
            body.put("type", named(ACL_TYPES, kind)?);
            name.inspect(|name| body.put("name", Value::Text(name)));
            body.put("perm", named(ACL_PERMISSIONS, permissions)?);
            Ok(())
        })
    }

    fn xattr_message(&mut self, xattr: Message<'_>) -> Result {
        let [Some(Wire::Number(namespace)), Some(Wire::Bytes(name)), value] = xattr.by_number()?
        else {
            return Err(OUT_OF_RANGE);
        };
        self.nested(Field::Group(""), |body| {
            body.put("namespace", named(XATTR_NAMESPACES, namespace)?);
            body.put("name", Value::Text(name));
            if let Some(Wire::Bytes(value)) = value {
                body.put("value", Value::Bytes(value));
            }
            Ok(())
        })
    }

    /// A message whose field 1 is a path and whose field 2 is the items of a list.
    fn message(
        &mut self,
        list: &'static str,
        item: fn(&mut Self, Message<'_>) -> Result,
    ) -> Result {
        let bytes = proto::delimited(&mut self.bytes)?;
        if let [Some(Wire::Bytes(path))] = Message(bytes).by_number()? {
            self.put("src", Value::Path(path));
        }
        self.nested(Field::List(list), |body| {
            let mut message = Message(bytes);
            while let Some(field) = message.next()? {
                if let (2, Wire::Bytes(bytes)) = field {
                    item(body, Message(bytes))?;
                }
            }
            Ok(())
        })
    }

    /// A list after its 32-bit count. Each item takes bytes, so a false count soon runs out.
    fn counted(&mut self, name: &'static str, item: fn(&mut Self) -> Result) -> Result {
        let count = self.signed(4)?;
        self.nested(Field::List(name), |body| (0..count).try_for_each(|_| item(body)))
    }

    fn nested(&mut self, start: Field<'_>, contents: impl FnOnce(&mut Self) -> Result) -> Result {
        (self.report)(start);
        contents(self).map(|()| (self.report)(Field::End))
    }

    #[inline]
    fn put(&mut self, name: &'static str, value: Value<'_>) {
        (self.report)(Field::Value(name, value));
    }

    #[inline]
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..len).ok_or(Malformed::Truncated)
    }

    #[inline]
    fn unsigned(&mut self, len: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[8 - len..].copy_from_slice(self.take(len)?);
        Ok(u64::from_be_bytes(bytes))
    }

    #[inline]
    fn signed(&mut self, len: usize) -> Result<i64> {
        let unused = 64 - 8 * len;
        Ok((self.unsigned(len)? << unused) as i64 >> unused)
    }

    /// Hadoop's own variable-length integer. Its first byte is the value, or the sign and length.
    fn vint(&mut self) -> Result<i64> {
        match self.signed(1)? {
            small @ -112.. => Ok(small),
            first @ -120.. => Ok(self.unsigned((-112 - first) as usize)? as i64),
            first => Ok(!self.unsigned((-120 - first) as usize)? as i64),
        }
    }

    #[inline]
    fn short_bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.unsigned(2)?;
        self.take(len as usize)
    }

    /// Java spells NUL in two bytes, and a character beyond U+FFFF as two surrogates.
    #[inline]
    fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        let bytes = self.short_bytes()?;
        if bytes.is_ascii() {
            return Ok(bytes.into());
        }
        Ok(match simd_cesu8::mutf8::decode(bytes) {
            Ok(Cow::Owned(text)) => text.into_bytes().into(),
            _ => bytes.into(),
        })
    }
}

fn named(names: &[&'static str], number: u64) -> Result<Value<'static>> {
    names.get(number as usize).map(|name| Value::Text(name.as_bytes())).ok_or(OUT_OF_RANGE)
}
