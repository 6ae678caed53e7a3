//! Reads ZooKeeper's `zoo.cfg`.

use std::path::PathBuf;

use treering_store::log::disk::OsDisk;
use treering_store::log::{Options as LogOptions, Platform};
use treering_store::tree::Timing;

use super::settings::{Setting, Settings, assign};
use super::{Config, ConfigError, Listen, Remark, unbracket};
use crate::words::WORDS;

/// The largest `jute.maxbuffer`. A transaction can be larger than the request that it comes from.
const MAX_FRAME: u64 = 16 << 20;

impl Config {
    /// Reads the contents of a `zoo.cfg`, and the key stores and the JAAS file that it names.
    /// `data_dir` overrides its `dataDir`; one of them must be given.
    pub fn from_zoo_cfg(
        file: &[u8],
        data_dir: Option<PathBuf>,
    ) -> (Result<Self, Vec<ConfigError>>, Vec<Remark>) {
        let (mut config, mut settings) = (Self::default(), Settings::parse(file));
        match data_dir {
            Some(given) => (config.data_dir, _) = (given, settings.take("dataDir")),
            None if settings.peek("dataDir").is_none() => {
                settings.errors.push(ConfigError::NoDataDir)
            }
            None => {
                assign(&mut config.data_dir, settings.name("dataDir").map(|dir| dir.value.into()))
            }
        }
        settings.refuse_missing_protection();
        config.read_ports(&mut settings);
        config.read_admin(&mut settings);
        config.read_standby(&mut settings);
        config.read_clients(&mut settings);
        config.read_timing(&mut settings);
        config.read_store(&mut settings);
        settings.remark_on_the_rest();
        let Settings { errors, remarks, .. } = settings;
        (if errors.is_empty() { Ok(config) } else { Err(errors) }, remarks)
    }

    fn read_ports(&mut self, settings: &mut Settings) {
        let secure_port = settings.peek("secureClientPort");
        if let (Some(address), None) = (settings.peek("secureClientPortAddress"), &secure_port) {
            settings.errors.push(address.needs("secureClientPort"));
        }
        let mut address = |key: &str| {
            let host = settings.name(&format!("{key}Address"));
            let port = settings.number(key, 0..=65_535);
            (host.map(|host| unbracket(&host.value).to_owned()), port.map(|port| port as u16))
        };
        let (secure, (host, port)) = (address("secureClientPort"), address("clientPort"));
        self.secure_listen = secure.1.map(|port| Listen { host: secure.0, port });
        let listed;
        (self.ensemble, listed) = settings.ensemble(&self.data_dir);
        // Beside a secure port, ZooKeeper 3.8 reads 0 as no plain one.
        let port = port.filter(|&port| port != 0 || secure.1.is_none_or(|secure| secure == 0));
        // ZooKeeper listens on every interface unless it is told of one.
        self.listen = match (port, listed) {
            (Some(port), member) => {
                Some(Listen { host: host.or(member.and_then(|own| own.host)), port })
            }
            (None, Some(member)) => Some(Listen { host: host.or(member.host), ..member }),
            (None, None) if secure_port.is_some() => None,
            (None, None) => {
                self.listen.take().map(|usual| Listen { host: host.or(usual.host), ..usual })
            }
        };

        let unification = settings.if_on("client.portUnification");
        self.unifies_ports = unification.is_some();
        let asks_for_certificates;
        (self.tls, asks_for_certificates) =
            secure_port.or(unification).map(|asker| settings.tls(&asker)).unwrap_or_default();
        self.route_key = settings.route_key();
        self.auth = settings.auth_policy(asks_for_certificates || self.route_key.is_some());
    }

    fn read_clients(&mut self, settings: &mut Settings) {
        assign(&mut self.max_connections, settings.limit("maxCnxns"));
        assign(&mut self.max_connections_per_address, settings.limit("maxClientCnxns"));
        let max_frame = settings.number("jute.maxbuffer", 1024..=MAX_FRAME);
        assign(&mut self.max_frame, max_frame.map(|bytes| bytes as usize));
        assign(&mut self.rules.forbids_ttl, settings.switch("extendedTypesEnabled").map(|on| !on));
        assign(&mut self.rules.enforces_quotas, settings.switch("enforceQuota"));
        if let Some(list) = settings.take("4lw.commands.whitelist") {
            self.words = list.items().map(str::to_lowercase).collect();
            let unknown =
                self.words.iter().filter(|&word| word != "*" && !WORDS.contains(&&**word));
            let remark =
                |word: &String| Remark::UnknownWord { line: list.line, word: word.clone() };
            settings.remarks.extend(unknown.map(remark));
        }
    }

    fn read_timing(&mut self, settings: &mut Settings) {
        assign(&mut self.timing, settings.millis("tickTime").map(Timing::with_tick));
        // For these two, ZooKeeper lets -1 stand for the default.
        let mut timeout = |key| match settings.peek(key)? {
            Setting { value, .. } if value == "-1" => settings.take(key).and(None),
            _ => settings.millis(key),
        };
        let (least, most) = self.timing.session_timeout.clone().into_inner();
        let least = timeout("minSessionTimeout").unwrap_or(least);
        let most = timeout("maxSessionTimeout").unwrap_or(most);
        if least > most {
            settings.errors.push(ConfigError::Timeouts { least, most });
        }
        self.timing.session_timeout = least..=most;
        assign(&mut self.timing.reap_interval, settings.millis("znode.container.checkIntervalMs"));
    }

    fn read_store(&mut self, settings: &mut Settings) {
        let store = &mut self.store;
        store.log_home = settings.name("dataLogDir").map(|dir| dir.value.into());
        assign(&mut store.snapshot_transactions, settings.number("snapCount", 1..=u64::MAX));
        assign(&mut store.snapshot_bytes, settings.number("snapshot.logBytes", 1..=u64::MAX));
        assign(&mut store.snapshot_age, settings.millis("snapshot.ageMs"));
        assign(&mut store.scrub_interval, settings.millis("scrub.intervalMs"));
        // ZooKeeper keeps three at least, and reads an interval of 0 as "never".
        let keep = settings.number("autopurge.snapRetainCount", 0..=u64::MAX).unwrap_or(0).max(3);
        let purges = settings.limit("autopurge.purgeInterval") != Some(usize::MAX);
        store.keep_snapshots = purges.then_some(keep as usize);

        let log = &mut store.log;
        let sizes = LogOptions::MIN_SEGMENT_BYTES..=LogOptions::MAX_SEGMENT_BYTES;
        assign(&mut log.segment_bytes, settings.number("log.segmentBytes", sizes));
        assign(&mut log.segment_entries, settings.number("log.segmentEntries", 1..=u64::MAX));
        assign(&mut log.segment_age, settings.millis("log.segmentAgeMs"));
        let disk = |ring, direct| OsDisk { ring, direct };
        let paths = [
            ("auto", disk(true, true)),
            ("plain", disk(false, true)),
            ("buffered", disk(false, false)),
        ];
        assign(&mut log.platform, settings.choice("log.io", &paths).map(Platform::with_disk));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn lines(findings: Vec<impl ToString>) -> String {
        findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    fn read(file: &str) -> Result<(Config, String), String> {
        let (config, remarks) = Config::from_zoo_cfg(file.as_bytes(), None);
        Ok((config.map_err(lines)?, lines(remarks)))
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let file = "\u{feff}datadir = /var/lib/zk \r\n# clientPort=1\r\nclientPort=2\r\n  clientPort : 2182\t\r\ninitLimit=10";
        let (config, unused) = read(file).unwrap();

        assert_eq!(config.data_dir.to_str(), Some("/var/lib/zk"));
        assert_eq!(config.listen, Some(Listen { host: None, port: 2182 }));
        assert_eq!(unused, "these keys have no effect here: initLimit");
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
    fn a_misspelt_key_gets_a_suggestion_and_stops_the_start_if_it_protects_something() {
        let (_, remarks) = read("dataDir=d\nmaxClientCnxn=9\nhunter2").unwrap();
        assert_eq!(
            remarks,
            "line 2 has no known key; did you mean maxClientCnxns?\n\
             line 3 has a key that neither treering nor ZooKeeper knows"
        );
        let error = read("dataDir=d\nenforce.auth.enable=true").err().unwrap();
        assert!(error.ends_with("if enforce.auth.enabled was meant"), "{error}");
    }

    #[test]
    fn protection_that_cannot_be_given_is_never_left_out() {
        for (line, why) in [
            ("kerberos.removeHostFromPrincipal=true", "asks for Kerberos"),
            ("zookeeper.ssl.crl=TRUE", "asks for revocation lists"),
            ("authProvider.1=com.example.Provider", "asks for a Java plug-in"),
            ("-Dzookeeper.sessionRequireClientSASLAuth=true", "needs java.security.auth.login"),
            ("enforce.auth.enabled=true", "needs enforce.auth.schemes"),
            ("secureClientPort=2281", "needs ssl.keyStore.location"),
            ("DigestAuthenticationProvider.superDigest=super:hunter2", "must be a user, a colon"),
        ] {
            let error = read(&format!("dataDir=d\n{line}")).err().unwrap();
            assert!(error.starts_with("line 2: ") && error.contains(why), "{error}");
            assert!(!error.contains("hunter2"));
        }
    }

    #[test]
    fn flags_pasted_from_a_script_are_refused_and_not_quoted() {
        for lines in [
            "-Dzookeeper.ssl.keyStore.location=keys \\\n  -Dzookeeper.ssl.keyStore.password=hunter2",
            "JVMFLAGS=\"-Dzookeeper.sessionRequireClientSASLAuth=true\"",
        ] {
            let error = read(&format!("dataDir=d\n{lines}")).err().unwrap();
            assert!(error.starts_with("line 2 has a Java flag") && !error.contains("hunter2"));
        }
    }

    #[test]
    fn only_the_word_that_zookeeper_takes_turns_acls_off() {
        assert!(!read("dataDir=d\nskipACL=true").unwrap().0.auth.skips_acls);
        assert!(read("dataDir=d\nskipACL=yes").unwrap().0.auth.skips_acls);
    }

    #[test]
    fn members_on_other_machines_are_told_the_line_that_protects_their_links() {
        let error = read("dataDir=d\nserver.1=a:1:2\nserver.2=b:1:2").err().unwrap();
        assert!(error.starts_with("line 2: ") && error.contains("quorum.secret=<"), "{error}");
        assert!(error.contains("d/myid must hold this member's number"), "{error}");
    }
}
