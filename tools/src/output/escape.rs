//! Keeps what clients stored from reaching a terminal raw.

use std::io::Write;
use std::sync::LazyLock;

/// Whether `bytes` needs no escape between quotes, in text or in JSON.
#[inline]
pub fn is_plain(bytes: &[u8]) -> bool {
    bytes.iter().fold(true, |all, &byte| {
        all & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\')
    })
}

/// Appends a path or a name: as it is if that is one plain word, and else like [`quoted`].
#[inline]
pub fn word(bytes: &[u8], out: &mut Vec<u8>) {
    match is_plain(bytes) && !bytes.is_empty() && !bytes.contains(&b' ') {
        true => out.extend_from_slice(bytes),
        false => quoted(bytes, out),
    }
}

/// [`word`], as a string.
pub fn to_word(bytes: &[u8]) -> String {
    let mut out = Vec::new();
    word(bytes, &mut out);
    String::from_utf8_lossy(&out).into()
}

/// Appends `bytes` in quotes, with Rust's escapes for all that is not printable.
#[inline]
pub fn quoted(bytes: &[u8], out: &mut Vec<u8>) {
    if is_plain(bytes) {
        return in_quotes(bytes, out);
    }
    match str::from_utf8(bytes) {
        Ok(text) if !text.is_ascii() => {
            write!(out, "{text:?}").expect("memory accepts every write")
        }
        _ => by_table(bytes, &TEXT_ESCAPES, out),
    }
}

/// Appends a JSON string. Unlike most writers of JSON, it escapes the controls past `~` too.
#[inline]
pub fn json(text: &str, out: &mut Vec<u8>) {
    if is_plain(text.as_bytes()) {
        in_quotes(text.as_bytes(), out);
    } else if text.is_ascii() {
        by_table(text.as_bytes(), &JSON_ESCAPES, out);
    } else {
        out.extend_from_slice(controls(&serde_json::Value::from(text).to_string()).as_bytes());
    }
}

/// Spells the control characters in `text`, other than line ends, as JSON does.
pub fn controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() && c != '\n' {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}

/// Each byte's spelling, with its length in the last place.
type Table = [[u8; 8]; 256];

static TEXT_ESCAPES: LazyLock<Table> = LazyLock::new(|| {
    table(|byte| if byte == b'\'' { "'".into() } else { byte.escape_ascii().to_string() })
});

static JSON_ESCAPES: LazyLock<Table> = LazyLock::new(|| {
    table(|byte| {
        let quoted = controls(&serde_json::Value::from(char::from(byte).to_string()).to_string());
        quoted[1..quoted.len() - 1].into()
    })
});

fn table(spell: fn(u8) -> String) -> Table {
    std::array::from_fn(|byte| {
        let (spelling, mut entry) = (spell(byte as u8), [0; 8]);
        entry[..spelling.len()].copy_from_slice(spelling.as_bytes());
        entry[7] = spelling.len() as u8;
        entry
    })
}

/// Copies a whole entry for each byte and steps by its length, since random data defeats branches.
fn by_table(bytes: &[u8], table: &Table, out: &mut Vec<u8>) {
    const PIECE: usize = 128;
    out.push(b'"');
    for piece in bytes.chunks(PIECE) {
        let (mut spelt, mut len) = ([0; 8 * PIECE], 0);
        for &byte in piece {
            let entry = &table[usize::from(byte)];
            spelt[len..len + 8].copy_from_slice(entry);
            len += usize::from(entry[7]);
        }
        out.extend_from_slice(&spelt[..len]);
    }
    out.push(b'"');
}

#[inline]
pub fn in_quotes(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(bytes);
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_exact_in_json_and_no_control_gets_through() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let highest = random.choice(['~', '\x7f', '\u{2100}']).unwrap();
            let text: String = (0..random.usize(..300)).map(|_| random.char(..=highest)).collect();
            let (mut as_json, mut as_text) = (Vec::new(), Vec::new());
            json(&text, &mut as_json);
            quoted(text.as_bytes(), &mut as_text);

            assert_eq!(serde_json::from_slice::<String>(&as_json).unwrap(), text);
            for printed in [as_json, as_text] {
                assert!(
                    !String::from_utf8(printed).unwrap().contains(char::is_control),
                    "{text:?}"
                );
            }
        }
    }
}
