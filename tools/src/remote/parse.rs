//! Servers, paths and lengths of time, as people type them.

use std::time::Duration;

use jiff::SignedDuration;

/// A connect string, without stray spaces and with every port spelt out.
pub(super) fn servers(text: &str) -> Result<String, String> {
    let (hosts, root) = text.split_at(text.find('/').unwrap_or(text.len()));
    if root.starts_with("//") {
        return Err("give HOST:PORT, not a URL".into());
    }
    let with_port = |host: &str| match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        None if !host.is_empty() => Ok(format!("{host}:2181")),
        Some((name, port)) if !name.is_empty() && matches!(port.parse::<u16>(), Ok(1..)) => {
            Ok(host.into())
        }
        _ => Err(format!("{host:?} is not HOST:PORT")),
    };
    let hosts: Vec<_> = hosts.split(',').map(str::trim).map(with_port).collect::<Result<_, _>>()?;
    let root = if root.is_empty() { String::new() } else { path(root.trim())? };
    Ok(hosts.join(",") + &root)
}

/// A node's path. It may end in a slash, as a directory's may.
pub fn path(text: &str) -> Result<String, String> {
    let path = text.strip_suffix('/').filter(|rest| rest.len() > 1).unwrap_or(text);
    match treering_format::tree::path::is_valid(path.as_bytes()) {
        true => Ok(path.into()),
        false if !path.starts_with('/') => Err("a path starts with /".into()),
        false => Err("a name in it is empty, . or .., or has a character that none may".into()),
    }
}

/// A length of time with its unit, from a millisecond to what the protocol's 31 bits of them hold.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.trim().to_ascii_lowercase().parse::<SignedDuration>();
    let length = parsed.map_err(|_| "give a number with its unit, such as 500ms, 10s or 2m")?;
    match i32::try_from(length.as_millis()) {
        Ok(1..) => Ok(length.unsigned_abs()),
        _ => Err("give from 1ms to 596h".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_may_be_typed_loosely_but_not_wrongly() {
        assert_eq!(servers(" a, b:7 ,[::1]/app/ ").unwrap(), "a:2181,b:7,[::1]:2181/app");
        for wrong in ["", "a,,b", "a:0", "a:x", ":1", "zk://a:1", "a:1/x//y"] {
            assert!(servers(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_duration_has_a_unit_and_bounds() {
        assert_eq!(duration("1.5S"), Ok(Duration::from_millis(1500)));
        for wrong in ["10", "0s", "-1s", "1000h", "soon"] {
            assert!(duration(wrong).is_err(), "{wrong}");
        }
    }
}
