//! Reads ZooKeeper's `zoo.cfg`, a Java properties file.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use java_properties::{LineContent, PropertiesIter};
use treering_store::log::disk::OsDisk;
use treering_store::log::{Options as LogOptions, Platform};
use treering_store::tree::Timing;

use super::{Config, Listen, unbracket};

/// The largest `jute.maxbuffer`. A transaction can be larger than the request that it comes from.
const MAX_FRAME: u64 = 16 << 20;
const MAX_MILLIS: u64 = i32::MAX as u64;

/// What is wrong with a `zoo.cfg`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs)]
pub enum ConfigError {
    #[error("{0}")]
    Syntax(String),
    #[error("line {line}: {key} is {value:?}, but it must be {expected}")]
    Value { line: usize, key: String, value: String, expected: String },
    #[error(
        "line {line}: {key} asks for {feature}, which this release lacks, so it will not start"
    )]
    Unsupported { line: usize, key: String, feature: &'static str },
    #[error("minSessionTimeout ({least:?}) is above maxSessionTimeout ({most:?})")]
    Timeouts { least: Duration, most: Duration },
    #[error("dataDir is not set")]
    NoDataDir,
}

struct Setting {
    line: usize,
    key: String,
    value: String,
}

impl Setting {
    fn must_be(&self, expected: impl Into<String>) -> ConfigError {
        let (line, key, value) = (self.line, self.key.clone(), self.value.clone());
        ConfigError::Value { line, key, value, expected: expected.into() }
    }

    fn unsupported(&self, feature: &'static str) -> ConfigError {
        ConfigError::Unsupported {
            line: self.line,
            key: self.key.escape_debug().to_string(),
            feature,
        }
    }
}

/// The settings that have not been used yet, by their keys in lower case.
struct Settings(BTreeMap<String, Setting>);

impl Settings {
    fn parse(file: &[u8]) -> Result<Self, ConfigError> {
        let mut settings = BTreeMap::new();
        for line in PropertiesIter::new_with_encoding(file, encoding_rs::UTF_8) {
            let line = line.map_err(|error| ConfigError::Syntax(error.to_string()))?;
            if let LineContent::KVPair(key, value) = line.content() {
                let key = key.trim().trim_start_matches("zookeeper.");
                let setting = Setting {
                    line: line.line_number(),
                    key: key.into(),
                    value: value.trim().into(),
                };
                // As in ZooKeeper, the last of a repeated key wins.
                settings.insert(key.to_lowercase(), setting);
            }
        }
        Ok(Self(settings))
    }

    fn take(&mut self, key: &str) -> Option<Setting> {
        self.0.remove(&key.to_lowercase())
    }

    fn text(&mut self, key: &str) -> Result<Option<String>, ConfigError> {
        match self.take(key) {
            Some(setting)
                if setting.value.is_empty() || setting.value.contains(['\u{fffd}', '"', '#']) =>
            {
                Err(setting
                    .must_be("text in UTF-8, with no quotes around it and no comment after it"))
            }
            setting => Ok(setting.map(|setting| setting.value)),
        }
    }

    /// A number in decimal or, after `0x`, in hex.
    fn number(
        &mut self,
        key: &str,
        range: RangeInclusive<u64>,
    ) -> Result<Option<u64>, ConfigError> {
        let Some(setting) = self.take(key) else {
            return Ok(None);
        };
        let number = match setting.value.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => setting.value.parse(),
        };
        let expected = match *range.end() {
            u64::MAX => format!("a whole number, at least {}", range.start()),
            most => format!("a whole number from {} to {most}", range.start()),
        };
        number
            .ok()
            .filter(|number| range.contains(number))
            .map(Some)
            .ok_or_else(|| setting.must_be(expected))
    }

    /// A number for which, as in ZooKeeper, 0 or less means none.
    fn limit(&mut self, key: &str) -> Result<Option<usize>, ConfigError> {
        let Some(setting) = self.take(key) else { return Ok(None) };
        let number: i64 = setting.value.parse().map_err(|_| setting.must_be("a whole number"))?;
        Ok(Some(if number <= 0 { usize::MAX } else { number as usize }))
    }

    /// The client address that a lone `server.N=host:port:port;[host:]port` line ends with.
    fn member_address(&mut self) -> Result<Option<Listen>, ConfigError> {
        let member = self.0.keys().find(|key| key.starts_with("server.")).cloned();
        let Some(setting) = member.and_then(|key| self.take(&key)) else { return Ok(None) };
        let address = setting.value.split_once(';').map(|(_, client)| match client.contains(':') {
            true => client.parse(),
            false => format!(":{}", client.trim()).parse(),
        });
        address.transpose().map_err(|_| setting.must_be("host:port:port;[host:]clientPort"))
    }

    fn millis(&mut self, key: &str) -> Result<Option<Duration>, ConfigError> {
        Ok(self.number(key, 1..=MAX_MILLIS)?.map(Duration::from_millis))
    }

    fn choice<T: Copy>(
        &mut self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, ConfigError> {
        let Some(setting) = self.take(key) else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&setting.value));
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        chosen
            .map(|&(_, value)| Some(value))
            .ok_or_else(|| setting.must_be(format!("one of {}", names.join(", "))))
    }

    /// Serving without these would look right, and be unprotected or split-brained.
    fn refuse_unsupported(&self) -> Result<(), ConfigError> {
        let is_member = |key: &str| key.starts_with("server.");
        let members = self.0.keys().filter(|key| is_member(key)).count();
        self.0.iter().try_for_each(|(key, setting)| match key.as_str() {
            _ if setting.value.eq_ignore_ascii_case("false") => Ok(()),
            _ if (is_member(key) && members > 1) || key == "dynamicconfigfile" => {
                Err(setting.unsupported("an ensemble"))
            }
            "secureclientport" | "client.portunification" => Err(setting.unsupported("TLS")),
            "sessionrequireclientsaslauth" | "requireclientauthscheme" | "enforce.auth.enabled" => {
                Err(setting.unsupported("enforced authentication"))
            }
            _ if key.starts_with("authprovider.") || key.starts_with("kerberos.") => {
                Err(setting.unsupported("an authentication provider"))
            }
            _ => Ok(()),
        })
    }
}

fn assign<T>(field: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *field = value;
    }
}

impl Config {
    /// Reads the contents of a `zoo.cfg`. `data_dir` overrides its `dataDir`; one of them must be
    /// given. Also returns the keys that have no effect here, in the order of their lines.
    pub fn from_zoo_cfg(
        file: &[u8],
        data_dir: Option<std::path::PathBuf>,
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let mut settings = Settings::parse(file)?;
        settings.refuse_unsupported()?;
        let data_dir = match data_dir {
            Some(given) => {
                settings.take("dataDir");
                given
            }
            None => settings.text("dataDir")?.ok_or(ConfigError::NoDataDir)?.into(),
        };
        let mut config = Self { data_dir, ..Self::default() };
        config.read_clients(&mut settings)?;
        config.read_timing(&mut settings)?;
        config.read_store(&mut settings)?;

        let mut unused: Vec<_> = settings.0.into_values().collect();
        unused.sort_by_key(|setting| setting.line);
        Ok((config, unused.into_iter().map(|setting| setting.key).collect()))
    }

    fn read_clients(&mut self, settings: &mut Settings) -> Result<(), ConfigError> {
        let host = settings.text("clientPortAddress")?.map(|host| unbracket(&host).to_owned());
        match (settings.number("clientPort", 0..=65_535)?, settings.member_address()?) {
            // ZooKeeper listens on every interface unless it is told of one.
            (Some(port), member) => {
                self.listen = Listen {
                    host: host.or(member.and_then(|member| member.host)),
                    port: port as u16,
                }
            }
            (None, Some(member)) => self.listen = Listen { host: member.host.or(host), ..member },
            (None, None) => self.listen.host = host.or(self.listen.host.take()),
        }
        assign(&mut self.max_connections, settings.limit("maxCnxns")?);
        assign(&mut self.max_connections_per_address, settings.limit("maxClientCnxns")?);
        assign(
            &mut self.max_frame,
            settings.number("jute.maxbuffer", 1024..=MAX_FRAME)?.map(|bytes| bytes as usize),
        );
        assign(
            &mut self.allows_ttl,
            settings.choice("extendedTypesEnabled", &[("true", true), ("false", false)])?,
        );
        let words =
            |list: Setting| list.value.split(',').map(|word| word.trim().to_lowercase()).collect();
        assign(&mut self.words, settings.take("4lw.commands.whitelist").map(words));
        Ok(())
    }

    fn read_timing(&mut self, settings: &mut Settings) -> Result<(), ConfigError> {
        assign(&mut self.timing, settings.millis("tickTime")?.map(Timing::with_tick));
        // For these two, ZooKeeper lets -1 stand for the default.
        settings
            .0
            .retain(|key, setting| !(key.ends_with("sessiontimeout") && setting.value == "-1"));
        let (least, most) = self.timing.session_timeout.clone().into_inner();
        let least = settings.millis("minSessionTimeout")?.unwrap_or(least);
        let most = settings.millis("maxSessionTimeout")?.unwrap_or(most);
        if least > most {
            return Err(ConfigError::Timeouts { least, most });
        }
        self.timing.session_timeout = least..=most;
        assign(&mut self.timing.reap_interval, settings.millis("znode.container.checkIntervalMs")?);
        Ok(())
    }

    fn read_store(&mut self, settings: &mut Settings) -> Result<(), ConfigError> {
        let store = &mut self.store;
        store.log_home = settings.text("dataLogDir")?.map(Into::into);
        assign(&mut store.snapshot_transactions, settings.number("snapCount", 1..=u64::MAX)?);
        assign(&mut store.snapshot_bytes, settings.number("snapshot.logBytes", 1..=u64::MAX)?);
        assign(&mut store.snapshot_age, settings.millis("snapshot.ageMs")?);
        assign(&mut store.scrub_interval, settings.millis("scrub.intervalMs")?);
        // ZooKeeper keeps three at least, and reads an interval of 0 as "never".
        let keep = settings
            .number("autopurge.snapRetainCount", 0..=u64::MAX)?
            .map_or(3, |keep| keep.max(3));
        let purges = settings.limit("autopurge.purgeInterval")? != Some(usize::MAX);
        store.keep_snapshots = purges.then_some(keep as usize);

        let log = &mut store.log;
        let sizes = LogOptions::MIN_SEGMENT_BYTES..=LogOptions::MAX_SEGMENT_BYTES;
        assign(&mut log.segment_bytes, settings.number("log.segmentBytes", sizes)?);
        assign(&mut log.segment_entries, settings.number("log.segmentEntries", 1..=u64::MAX)?);
        assign(&mut log.segment_age, settings.millis("log.segmentAgeMs")?);
        let disk = |ring, direct| OsDisk { ring, direct };
        let paths = [
            ("auto", disk(true, true)),
            ("plain", disk(false, true)),
            ("buffered", disk(false, false)),
        ];
        assign(&mut log.platform, settings.choice("log.io", &paths)?.map(Platform::with_disk));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &str) -> Result<(Config, Vec<String>), String> {
        Config::from_zoo_cfg(file.as_bytes(), None).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let file = "\u{feff}datadir = /var/lib/zk \r\n# clientPort=1\r\nclientPort=2\r\n  clientPort : 2182\t\r\ninitLimit=10";
        let (config, unused) = read(file).unwrap();

        assert_eq!(config.data_dir.to_str(), Some("/var/lib/zk"));
        assert_eq!(config.listen, Listen { host: None, port: 2182 });
        assert_eq!(unused, ["initLimit"]);
    }

    #[test]
    fn session_timeouts_follow_the_tick_unless_they_are_given() {
        let (config, _) =
            read("dataDir=d\ntickTime=100\nmaxSessionTimeout=9000\nminSessionTimeout=-1").unwrap();
        assert_eq!(
            config.timing.session_timeout,
            Duration::from_millis(200)..=Duration::from_secs(9)
        );
    }

    #[test]
    fn a_bad_value_is_named_with_its_line() {
        assert_eq!(
            read("dataDir=d\n\nclientPort=21 81").err().unwrap(),
            r#"line 3: clientPort is "21 81", but it must be a whole number from 0 to 65535"#
        );
        assert!(
            read("dataDir=/data # the big disk").err().unwrap().contains("no comment after it")
        );
    }

    #[test]
    fn a_misspelt_data_directory_does_not_become_an_empty_store_elsewhere() {
        assert_eq!(read("dataDirectory=/var/lib/zk").err().unwrap(), "dataDir is not set");
    }

    #[test]
    fn a_member_of_an_ensemble_is_not_run_alone() {
        let error = read("dataDir=d\nserver.1=a:1:2\nserver.2=b:1:2").err().unwrap();
        assert!(error.starts_with("line 2: server.1 asks for an ensemble"), "{error}");
    }
}
