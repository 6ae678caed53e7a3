//! A certificate's subject as Java writes it (RFC 2253), since ACLs match that text exactly.

use std::fmt::Write;

use x509_cert::Certificate;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::asn1::BmpString;
use x509_cert::der::{Decode, Encode, Tag, Tagged};

/// Any other attribute is written as its number, and its value in hex.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(crate) fn subject(certificate: &[u8]) -> Option<String> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let levels = certificate.tbs_certificate().subject().iter_rdn().map(|level| {
        level.iter().map(attribute).collect::<Option<Vec<_>>>().map(|parts| parts.join("+"))
    });
    let mut levels: Vec<_> = levels.collect::<Option<_>>()?;
    levels.reverse();
    Some(levels.join(","))
}

fn attribute(AttributeTypeAndValue { oid, value }: &AttributeTypeAndValue) -> Option<String> {
    let number = oid.to_string();
    let keyword = KEYWORDS.iter().find(|known| known.0 == number).map(|known| known.1);
    let text = match value.tag() {
        Tag::PrintableString | Tag::Ia5String | Tag::Utf8String => {
            str::from_utf8(value.value()).ok().map(String::from)
        }
        Tag::TeletexString => Some(value.value().iter().copied().map(char::from).collect()),
        Tag::BmpString => BmpString::from_ucs2(value.value()).ok().map(|text| text.to_string()),
        _ => None,
    };
    if let (Some(keyword), Some(text)) = (keyword, text) {
        return Some(format!("{keyword}={}", escape(&text)));
    }
    let mut written = format!("{}=#", keyword.unwrap_or(&number));
    value.to_der().ok()?.iter().try_for_each(|byte| write!(written, "{byte:02x}")).ok()?;
    Some(written)
}

fn escape(text: &str) -> String {
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let escaped = text.char_indices().map(|(at, c)| match c {
        '\0' => "\\00".into(),
        _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => format!("\\{c}"),
        _ => c.to_string(),
    });
    escaped.collect()
}
