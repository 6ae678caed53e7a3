//! The keys and values of a Java properties file. A bad value is noted, and reads as absent, so that
//! one pass finds every mistake.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use java_properties::{LineContent, PropertiesIter};

use super::keys::{self, Standing};
use super::{ConfigError, Remark};

const MIN_SECRET_LEN: usize = 16;
const SWITCH: &[(&str, bool)] = &[("true", true), ("false", false), ("yes", true), ("no", false)];

#[derive(Clone)]
pub(super) struct Setting {
    pub line: usize,
    /// As it was written, and safe to print.
    pub key: String,
    pub value: String,
}

impl Setting {
    pub fn must_be(self, expected: impl Into<String>) -> ConfigError {
        let Self { line, key, value } = self;
        ConfigError::Value { line, key, value, expected: expected.into() }
    }

    pub fn unsupported(self, feature: &'static str) -> ConfigError {
        ConfigError::Unsupported { line: self.line, key: self.key, feature }
    }

    pub fn needs(self, needed: &'static str) -> ConfigError {
        ConfigError::Needs { line: self.line, key: self.key, needed }
    }

    pub fn bad_file(self, cause: impl Display) -> ConfigError {
        let Self { line, key, value: path } = self;
        ConfigError::File { line, key, path, cause: cause.to_string() }
    }

    pub fn unreadable(self, error: std::io::Error) -> ConfigError {
        self.bad_file(format_args!("it cannot be read: {error}"))
    }

    /// The value, if it is long enough to make a key of.
    pub fn long_secret(self) -> Result<String, ConfigError> {
        let (Self { line, key, value }, expected) = (self, "a secret of 16 characters or more");
        (value.len() >= MIN_SECRET_LEN).then_some(value).ok_or(ConfigError::Secret {
            line,
            key,
            expected,
        })
    }

    /// The value as a list with commas.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

#[derive(Default)]
pub(super) struct Settings {
    /// Those that have not been taken, by their keys in lower case.
    left: BTreeMap<String, Setting>,
    pub errors: Vec<ConfigError>,
    pub remarks: Vec<Remark>,
}

impl Settings {
    pub fn parse(file: &[u8]) -> Self {
        let mut settings = Self::default();
        for line in PropertiesIter::new_with_encoding(file, encoding_rs::UTF_8) {
            let line = line.map_err(|error| ConfigError::Syntax(error.line_number().unwrap_or(1)));
            let Some(line) = settings.check(line) else { break };
            if let LineContent::KVPair(key, value) = line.content() {
                settings.add(line.line_number(), key.trim(), value.trim());
            }
        }
        settings
    }

    /// As in ZooKeeper, the last of a repeated key wins.
    pub fn add(&mut self, line: usize, key: &str, value: &str) {
        if ["-Dzookeeper.", "-Djava."].iter().any(|flag| value.contains(flag)) {
            return self.errors.push(ConfigError::Flags(line));
        }
        // A Java system property may be written with its flag and its prefix.
        let key = key.trim_start_matches("-D").escape_debug().to_string();
        let key = match key.split_once('.') {
            Some((prefix, rest)) if prefix.eq_ignore_ascii_case("zookeeper") => rest.into(),
            _ => key,
        };
        let name = key.to_lowercase();
        // Templates leave these empty, and ZooKeeper takes that for not set.
        match value.is_empty() && name.starts_with("ssl.") {
            true => self.left.remove(&name),
            false => self.left.insert(name, Setting { line, key, value: value.into() }),
        };
    }

    pub fn check<T>(&mut self, result: Result<T, ConfigError>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn peek(&self, key: &str) -> Option<Setting> {
        self.left.get(&key.to_lowercase()).cloned()
    }

    pub fn take(&mut self, key: &str) -> Option<Setting> {
        debug_assert!(matches!(keys::standing(key), Standing::Known), "{key} is not listed");
        self.left.remove(&key.to_lowercase())
    }

    /// Those whose keys are `start`, alone or before a dot.
    pub fn take_family(&mut self, start: &str) -> Vec<Setting> {
        let start = start.to_lowercase();
        let keys = self.left.keys().filter(|key| key.split('.').next() == Some(&start));
        let keys: Vec<_> = keys.cloned().collect();
        keys.iter().filter_map(|key| self.left.remove(key)).collect()
    }

    /// A name or a path.
    pub fn name(&mut self, key: &str) -> Option<Setting> {
        let setting = self.take(key)?;
        let is_odd = setting.value.is_empty() || setting.value.contains(['\u{fffd}', '"', '#']);
        let expected = "text in UTF-8, with no quotes around it and no comment after it";
        self.check(if is_odd { Err(setting.must_be(expected)) } else { Ok(setting) })
    }

    /// What is in the file that `file_key` names, or else what `key` gives.
    pub fn secret(&mut self, key: &str, file_key: &str) -> Option<Setting> {
        let given = self.take(key);
        let in_file = self.name(file_key).and_then(|file| {
            let text = std::fs::read_to_string(&file.value);
            let text = self.check(text.map_err(|error| file.clone().unreadable(error)))?;
            Some(Setting { value: text.trim_matches(['\u{feff}', '\r', '\n']).into(), ..file })
        });
        in_file.or(given)
    }

    /// A number in decimal or, after `0x`, in hex.
    pub fn number(&mut self, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
        let setting = self.take(key)?;
        let number = match setting.value.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => setting.value.parse(),
        };
        let expected = match *range.end() {
            u64::MAX => format!("a whole number, at least {}", range.start()),
            most => format!("a whole number from {} to {most}", range.start()),
        };
        let number = number.ok().filter(|number| range.contains(number));
        self.check(number.ok_or_else(|| setting.must_be(expected)))
    }

    /// A number for which, as in ZooKeeper, 0 or less means none.
    pub fn limit(&mut self, key: &str) -> Option<usize> {
        let setting = self.take(key)?;
        let number = setting.value.parse::<i64>().map_err(|_| setting.must_be("a whole number"));
        self.check(number).map(|number| if number <= 0 { usize::MAX } else { number as usize })
    }

    pub fn millis(&mut self, key: &str) -> Option<Duration> {
        self.number(key, 1..=i32::MAX as u64).map(Duration::from_millis)
    }

    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        let setting = self.take(key)?;
        let chosen = choose(&setting.value, choices);
        self.check(chosen.ok_or_else(|| setting.must_be(format!("one of {}", names(choices)))))
    }

    /// A list of choices.
    pub fn choices<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Option<Vec<T>> {
        let setting = self.take(key)?;
        let chosen: Option<Vec<T>> = setting.items().map(|item| choose(item, choices)).collect();
        let chosen = chosen.filter(|chosen| !chosen.is_empty());
        self.check(chosen.ok_or_else(|| setting.must_be(format!("some of {}", names(choices)))))
    }

    pub fn switch(&mut self, key: &str) -> Option<bool> {
        self.choice(key, SWITCH)
    }

    /// The setting, if it is a switch that is on.
    pub fn if_on(&mut self, key: &str) -> Option<Setting> {
        let setting = self.peek(key);
        setting.filter(|_| self.switch(key) == Some(true))
    }

    /// Accounts for the keys that were not taken.
    pub fn remark_on_the_rest(&mut self) {
        let mut left: Vec<_> = std::mem::take(&mut self.left).into_values().collect();
        left.sort_by_key(|setting| setting.line);
        let mut idle = Vec::new();
        for Setting { line, key, .. } in left {
            match keys::standing(&key) {
                Standing::Known => idle.push(key),
                Standing::Like(meant) => self.remarks.push(Remark::Misspelt { line, meant }),
                Standing::LikeGuard(meant) => {
                    self.errors.push(ConfigError::MisspeltGuard { line, meant })
                }
                Standing::Unknown => self.remarks.push(Remark::Unknown(line)),
            }
        }
        self.remarks.extend((!idle.is_empty()).then_some(Remark::NoEffect(idle)));
    }
}

pub(super) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
}

fn names<T>(choices: &[(&str, T)]) -> String {
    choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ")
}

pub(super) fn assign<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}
