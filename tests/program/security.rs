//! TLS and authentication.

use std::os::unix::fs::PermissionsExt;

use p12_keystore::{KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use zookeeper_client::{
    Acls, AuthUser, Client, CreateMode, CreateOptions, Error, SaslOptions, TlsOptions,
};

use crate::client::{self as raw, NO_AUTH, create_private, get, log_in, ping};
use crate::harness::{Home, Server, eventually};
use crate::protocol::{OPEN, connect};

pub const PRIVATE: &CreateOptions<'_> = &CreateMode::Persistent.with_acls(Acls::creator_all());
const AUTH_REQUIRED: i32 = -124;
pub const PASSWORD: &str = "hunter2";
const SECURE: &str = "secureClientPort=0\nsecureClientPortAddress=127.0.0.1\n\
    ssl.keyStore.location=keys\nssl.keyStore.password=hunter2\n\
    ssl.trustStore.location=trust\nssl.trustStore.password=hunter2";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct Identity {
    certificate: rcgen::Certificate,
    key: KeyPair,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue(&self, name: &str) -> Identity {
        let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::OrganizationName, "Trees, Inc.");
        params.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate().unwrap();
        Identity { certificate: params.signed_by(&key, &self.0).unwrap(), key }
    }

    /// A home whose server has a certificate from this authority, and trusts it.
    pub fn home(&self, settings: &str) -> Home {
        let home = Home::new(&format!("{SECURE}\n{settings}"));
        self.equip(&home);
        home
    }

    /// Writes the files `keys` and `trust`.
    pub fn equip(&self, home: &Home) {
        home.write("keys", self.issue("server").pem());
        home.write("trust", self.0.pem());
    }

    pub async fn connect(
        &self,
        address: &str,
        identity: Option<&Identity>,
    ) -> Result<Client, Error> {
        let mut tls = TlsOptions::new().with_pem_ca(&self.0.pem())?;
        if let Some(Identity { certificate, key }) = identity {
            tls = tls.with_pem_identity(&certificate.pem(), &key.serialize_pem())?;
        }
        Client::connector().with_tls(tls).with_fail_eagerly().secure_connect(address).await
    }
}

impl Identity {
    fn pem(&self) -> String {
        self.key.serialize_pem() + &self.certificate.pem()
    }
}

fn pkcs12(entry: KeyStoreEntry) -> Vec<u8> {
    let mut store = p12_keystore::KeyStore::new();
    store.add_entry("entry", entry);
    store.writer(PASSWORD).write().unwrap()
}

fn jks(fill: impl FnOnce(&mut jks::KeyStore) -> jks::Result<()>) -> Vec<u8> {
    let (mut store, mut bytes) = (jks::KeyStore::new(), Vec::new());
    fill(&mut store).and_then(|()| store.store(&mut bytes, PASSWORD.as_bytes())).unwrap();
    bytes
}

#[tokio::test]
async fn a_certificate_is_an_identity_and_large_values_pass_both_ways() {
    let authority = Authority::new();
    let home = authority.home("X509AuthenticationProvider.superUser=CN=root,O=Trees\\\\, Inc.");
    let server = home.serve();
    let as_user = async |name| {
        authority.connect(&server.secure_address, Some(&authority.issue(name))).await.unwrap()
    };
    let (alice, data) = (as_user("alice").await, vec![7; 1_000_000]);

    alice.create("/diary", &data, PRIVATE).await.unwrap();
    let users = alice.list_auth_users().await.unwrap();
    assert!(users.contains(&AuthUser::new("x509", "CN=alice,O=Trees\\, Inc.")), "{users:?}");
    for read in (0..20).map(|_| alice.get_data("/diary")).collect::<Vec<_>>() {
        assert!(read.await.unwrap().0 == data);
    }
    assert_eq!(as_user("bob").await.get_data("/diary").await, Err(Error::NoAuth));
    assert_eq!(connect(&server).await.get_data("/diary").await, Err(Error::NoAuth));
    assert!(as_user("root").await.get_data("/diary").await.is_ok());
}

#[tokio::test]
async fn the_secure_port_takes_nobody_whom_the_trust_store_does_not_vouch_for() {
    let authority = Authority::new();
    let home = authority.home("4lw.commands.whitelist=mntr");
    let server = home.serve();

    let outsider = Authority::new().issue("alice");
    assert!(authority.connect(&server.secure_address, Some(&outsider)).await.is_err());
    assert!(authority.connect(&server.secure_address, None).await.is_err());
    assert!(Client::connector().with_fail_eagerly().connect(&server.secure_address).await.is_err());
    assert!(server.figure("unsuccessful_handshake") >= 3 && server.figure("global_sessions") == 0);
    assert!(server.messages().contains("TLS failed: invalid peer certificate"));
}

#[tokio::test]
async fn a_client_whose_own_certificate_is_trusted_cannot_vouch_for_another() {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::ExplicitNoCa;
    let key = KeyPair::generate().unwrap();
    let copy = KeyPair::from_pem(&key.serialize_pem()).unwrap();
    let alice = Identity { certificate: params.self_signed(&copy).unwrap(), key: copy };
    let forged = Authority(CertifiedIssuer::self_signed(params, key).unwrap()).issue("root");
    let authority = Authority::new();
    let home = authority.home("");
    home.write("trust", alice.certificate.pem());
    let server = home.serve();

    assert!(authority.connect(&server.secure_address, Some(&alice)).await.is_ok());
    assert!(authority.connect(&server.secure_address, Some(&forged)).await.is_err());
}

#[tokio::test]
async fn pkcs12_and_jks_stores_serve_and_a_wrong_password_is_named_but_not_shown() {
    let authority = Authority::new();
    let Identity { certificate, key } = authority.issue("server");
    let in_pkcs12 = |der| p12_keystore::Certificate::from_der(der).unwrap();
    let own = PrivateKey::from_der(&key.serialize_der()).unwrap();
    let own = PrivateKeyChain::new("id", own, [in_pkcs12(certificate.der())]);
    let in_jks = |der: &[u8]| jks::Certificate { cert_type: "X.509".into(), content: der.into() };
    let creation_time = std::time::SystemTime::now();
    let (private_key, certificate_chain) = (key.serialize_der(), vec![in_jks(certificate.der())]);
    let entry = jks::PrivateKeyEntry { creation_time, private_key, certificate_chain };
    let root =
        jks::TrustedCertificateEntry { creation_time, certificate: in_jks(authority.0.der()) };

    for (keys, trust) in [
        (
            pkcs12(KeyStoreEntry::PrivateKeyChain(own)),
            pkcs12(KeyStoreEntry::Certificate(in_pkcs12(authority.0.der()))),
        ),
        (
            jks(|store| store.set_private_key_entry("own", entry, PASSWORD.as_bytes())),
            jks(|store| store.set_trusted_certificate_entry("root", root)),
        ),
    ] {
        let [right, wrong] = ["", "ssl.keyStore.password=hunter3"].map(|line| authority.home(line));
        for home in [&right, &wrong] {
            home.write("keys", &keys);
            home.write("trust", &trust);
        }
        let (server, alice) = (right.serve(), authority.issue("alice"));
        authority.connect(&server.secure_address, Some(&alice)).await.unwrap();

        let run = wrong.run(&["serve", "--config", "zoo.cfg"]);
        let expected = r#"line 6: ssl.keyStore.location names "keys", but its password is wrong"#;
        assert!(run.err.contains(expected) && !run.err.contains("hunter"), "{run:?}");
    }
}

#[tokio::test]
async fn a_unified_port_takes_both_kinds_and_new_certificates_are_picked_up() {
    let (old, new) = (Authority::new(), Authority::new());
    let home = old.home("client.portUnification=true\nssl.clientAuth=want\nclient.certReload=true");
    let server = home.serve();
    connect(&server).await.create("/plain", b"", OPEN).await.unwrap();
    let established = old.connect(&server.address, None).await.unwrap();

    home.write("keys", "half of a file");
    old.connect(&server.address, None).await.unwrap();
    assert!(server.messages().contains("the new key store is not used"));
    home.write("keys", new.issue("server").pem());
    new.connect(&server.address, None).await.unwrap();
    established.get_data("/plain").await.unwrap();
}

#[test]
fn a_server_with_only_a_secure_port_opens_no_plain_one() {
    let home = Authority::new().home("");
    home.write("zoo.cfg", format!("dataDir=data\n{SECURE}"));
    let server = home.serve();
    assert!(server.greeting.contains(&format!("serving on {} with TLS\n", server.address)));
}

pub fn sasl_home(settings: &str) -> Home {
    let home = Home::new(&format!("java.security.auth.login.config=jaas.conf\n{settings}"));
    let users = r#"user_alice="hunter2" user_bob="b" user_root="r""#;
    home.write("jaas.conf", format!("Server {{\n  DigestLoginModule required {users};\n}};"));
    home
}

pub async fn by_sasl(
    server: &Server,
    user: &'static str,
    password: &'static str,
) -> Result<Client, Error> {
    let sasl = SaslOptions::digest_md5(user, password);
    let client =
        Client::connector().with_sasl(sasl).with_fail_eagerly().connect(&server.address).await?;
    client.sync("/").await.map(|()| client)
}

#[tokio::test]
async fn sasl_users_come_from_the_jaas_file() {
    let home = sasl_home("superUser=root");
    let server = home.serve();
    let alice = by_sasl(&server, "alice", PASSWORD).await.unwrap();
    alice.create("/diary", b"dear", PRIVATE).await.unwrap();

    assert_eq!(alice.get_acl("/diary").await.unwrap().0[0].auth_id().id(), "alice");
    assert_eq!(
        by_sasl(&server, "bob", "b").await.unwrap().get_data("/diary").await,
        Err(Error::NoAuth)
    );
    assert!(by_sasl(&server, "root", "r").await.unwrap().get_data("/diary").await.is_ok());
    assert!(by_sasl(&server, "alice", "hunter3").await.is_err());
    assert!(by_sasl(&server, "mallory", PASSWORD).await.is_err());
    assert!(
        server.messages().contains("password is wrong") && !server.messages().contains("hunter")
    );
}

#[tokio::test]
async fn enforced_authentication_serves_nobody_without_it() {
    let home = sasl_home(
        "enforce.auth.enabled=true\nenforce.auth.schemes=sasl\n4lw.commands.whitelist=dump",
    );
    let server = home.serve();
    let alice = by_sasl(&server, "alice", PASSWORD).await.unwrap();
    alice.create("/lock", b"", &CreateMode::Ephemeral.with_acls(Acls::anyone_all())).await.unwrap();

    let mut stranger = raw::Client::new(&server);
    stranger.must(log_in("alice:hunter2"));
    assert_eq!(stranger.call(get("/lock")).error, AUTH_REQUIRED);
    assert!(stranger.is_disconnected());
    let mut on_her_session = raw::Client::resume(&server, stranger.session).unwrap();
    assert_eq!(on_her_session.call(ping()).error, AUTH_REQUIRED);
    assert!(server.ask("dump").contains("Ephemerals (1)") && !server.ask("dump").contains("/lock"));
}

#[test]
fn the_super_digest_opens_every_node_but_only_for_requests_that_follow_it() {
    // The hash of `super:hunter2`.
    let home =
        Home::new("DigestAuthenticationProvider.superDigest=super:V1o6/gHR24bI2f+NOZanWPgr+eg=");
    let server = home.serve();
    let (mut owner, mut admin) = (raw::Client::new(&server), raw::Client::new(&server));
    owner.must(log_in("owner:secret"));
    owner.must(create_private("/diary", "dear"));

    let (write, wrong, right) = (raw::set("/", ""), log_in("super:guess"), log_in("super:hunter2"));
    admin.send([wrong, write, get("/diary"), right, get("/diary")]).unwrap();
    assert_eq!([(); 5].map(|()| admin.receive().unwrap().error), [0, 0, NO_AUTH, 0, 0]);
}

#[test]
fn exists_and_missed_events_can_be_guarded_too() {
    let home = Home::new("acl.guardExists=true");
    let server = home.serve();
    let (mut owner, mut stranger) = (raw::Client::new(&server), raw::Client::new(&server));
    owner.must(log_in("owner:secret"));
    owner.must(create_private("/diary", "dear"));

    assert_eq!(stranger.call(raw::watch_for("/diary")).error, NO_AUTH);
    let rewatch = || raw::Request::new(101).raw(&[0; 8]).int(1).bytes("/diary").int(0).int(0);
    assert_ne!(stranger.call(rewatch()).xid, -1);
    assert_eq!(owner.call(rewatch()).xid, -1);
}

#[test]
fn the_data_is_private_to_its_owner() {
    let home = Home::new("snapCount=1");
    let server = home.serve();
    raw::Client::new(&server);
    eventually("there is a second snapshot", || home.files("snapshots").len() > 1);

    let files = ["log", "snapshots"]
        .into_iter()
        .flat_map(|dir| [home.files(dir), vec![home.data.join(dir)]]);
    for path in files.flatten() {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}
