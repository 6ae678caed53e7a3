//! The client in the binary.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::coordinator::Coordinator;
use crate::harness::{Home, PATIENCE, Process, free_address, run, treering};
use crate::protocol::OPEN;

#[test]
#[ignore = "needs ZooKeeper"]
fn it_works_against_zookeeper() {
    let zookeeper = Coordinator::zookeeper();
    script(&zookeeper);
    large_tree(&zookeeper);
    guarded_tree(&zookeeper);
    watching(zookeeper);
}

#[track_caller]
fn fails(server: &Coordinator, arguments: &[&str], code: i32, why: &str) {
    let run = run(&mut server.client(arguments), b"");
    assert!(run.code == Some(code) && run.err.contains(why), "{run:?}");
}

fn json_of(server: &Coordinator, arguments: &[&str]) -> Value {
    serde_json::from_str(&server.must(&[arguments, &["--format", "json"]].concat())).unwrap()
}

#[test]
fn a_script_makes_reads_changes_and_deletes_nodes() {
    script(&Coordinator::treering());
}

fn script(server: &Coordinator) {
    fails(server, &["create", "/app/config"], 1, "/app: no such node");
    assert_eq!(server.must(&["create", "-p", "/app/config", "one"]), "/app/config\n");
    fails(server, &["create", "/app/config"], 1, "exists already");
    assert_eq!(server.must(&["create", "--sequential", "/app/"]), "/app/0000000001\n");
    assert_eq!(server.must(&["ls", "/app/"]), "0000000001\nconfig\n");
    assert_eq!(json_of(server, &["ls", "/app"]), json!(["0000000001", "config"]));

    assert_eq!(server.must(&["set", "/app/config", "-2", "--if-version", "0"]), "");
    fails(server, &["set", "/app/config", "late", "--if-version", "0"], 1, "another version");
    let node = json_of(server, &["get", "/app/config"]);
    assert_eq!((&node["data"], &node["version"]), (&json!("-2"), &json!(1)));
    let stat = server.must(&["stat", "/app/config"]);
    assert!(
        stat.contains("\nversion         1\n") && stat.ends_with(" world:anyone:cdrwa\n"),
        "{stat}"
    );
    assert_eq!(server.must(&["get", "/config", "-s", &format!("{}/app", server.address)]), "-2");

    let every_byte: Vec<u8> = (0..=255).collect();
    assert_eq!(run(&mut server.client(&["set", "/app/config", "-"]), &every_byte).code, Some(0));
    assert_eq!(server.client(&["get", "/app/config"]).output().unwrap().stdout, every_byte);
    assert!(json_of(server, &["get", "/app/config"])["dataBase64"].is_string());

    fails(server, &["rm", "/app"], 1, "has children");
    fails(server, &["rm", "-r", "/app", "--if-version", "7"], 1, "another version");
    fails(server, &["rm", "-r", "/"], 2, "root");
    assert_eq!(server.must(&["tree", "/app"]), "/app\n/app/0000000001\n/app/config\n");
    server.must(&["rm", "-rf", "/nothing", "/app"]);
    fails(server, &["stat", "/app"], 1, "no such node");
}

#[test]
fn a_tree_wider_than_the_pipeline_is_listed_in_order_and_deleted() {
    large_tree(&Coordinator::treering());
}

fn large_tree(server: &Coordinator) {
    let mut paths = vec!["/forest".to_string()];
    for tree in ["/forest/ash", "/forest/ash-2", "/forest/oak"] {
        paths.push(tree.into());
        paths.extend(
            (0..700).flat_map(|n| [format!("{tree}/{n:03}"), format!("{tree}/{n:03}/leaf")]),
        );
    }
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let client = zookeeper_client::Client::connector()
            .with_session_timeout(PATIENCE)
            .connect(&server.address)
            .await
            .unwrap();
        let mut all = client.new_multi_writer();
        paths.iter().for_each(|path| all.add_create(path, path.as_bytes(), OPEN).unwrap());
        all.commit().await.unwrap();
    });

    let with_data: String = paths.iter().map(|path| format!("{path}\t{path:?}\n")).collect();
    assert_eq!(server.must(&["tree", "/forest", "--data"]), with_data);
    assert_eq!(server.must(&["tree", "/forest", "--depth", "1"]).lines().count(), 4);
    let objects = server.must(&["tree", "/forest", "--format", "json"]);
    let listed =
        objects.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["path"].take());
    assert!(listed.eq(paths.iter().map(|path| json!(path))));

    server.must(&["rm", "-r", "/forest"]);
    assert_eq!(server.must(&["ls"]), "zookeeper\n");
}

#[test]
fn credentials_open_what_is_closed_to_others() {
    guarded_tree(&Coordinator::treering());
}

fn guarded_tree(server: &Coordinator) {
    let as_alice = |arguments: &[&str]| {
        let run = run(server.client(arguments).env("TREERING_AUTH", "alice:sesame"), b"");
        assert_eq!(run.code, Some(0), "{run:?}");
        run.out
    };
    server.must(&["create", "-p", "/house/porch"]);
    as_alice(&["create", "-p", "/house/attic/chest", "gold", "--acl", "auth::cdrwa"]);
    assert!(as_alice(&["stat", "/house/attic"]).ends_with(" digest:alice:x:cdrwa\n"));

    fails(server, &["get", "/house/attic/chest"], 1, "permission denied");
    let tree = run(&mut server.client(&["tree", "/house"]), b"");
    assert_eq!((tree.code, &*tree.out), (Some(1), "/house\n/house/attic\n/house/porch\n"));
    assert_eq!(tree.err, "treering: /house/attic: permission denied\n");
    as_alice(&["rm", "-r", "/house"]);
}

#[test]
fn a_watch_reports_each_change_and_owns_up_to_a_gap() {
    watching(Coordinator::treering());
}

fn watching(mut server: Coordinator) {
    let mut watch = server.client(&["watch", "-r", "/w", "--data", "--count", "4"]);
    let mut watch = Process::spawn(watch.args(["--session-timeout", "60s"]).stdout(Stdio::piped()));
    let mut lines = watch.lines().map(Result::unwrap);
    let mut expect = |words: &str| {
        assert_eq!(lines.next().unwrap().split_whitespace().collect::<Vec<_>>().join(" "), words)
    };
    expect("watching path=/w");
    server.must(&["create", "/w", "a\x1b"]);
    expect(r#"created path=/w version=0 data="a\x1b""#);

    server.restart();
    expect("disconnected path=/w");
    expect(r#"watching path=/w version=0 data="a\x1b""#);
    server.must(&["create", "/w/x"]);
    expect(r#"created path=/w/x version=0 data="""#);
    server.must(&["set", "/w/x", "b"]);
    expect(r#"changed path=/w/x version=1 data="b""#);
    server.must(&["rm", "/w/x"]);
    expect("deleted path=/w/x");
    assert_eq!(watch.exit_code(), Some(0));
}

#[test]
fn a_terminal_gets_text_as_it_is_and_controls_escaped() {
    let server = Coordinator::treering();
    let on_a_terminal = |arguments: &[&str]| {
        let screen =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        unlockpt(&screen).unwrap();
        let name = ptsname(&screen, []).unwrap().into_string().unwrap();
        let terminal = File::options().write(true).open(name).unwrap();
        assert!(server.client(arguments).stdout(terminal).status().unwrap().success());
        // The end of a terminal's output is an error.
        let mut shown = Vec::new();
        let _ = File::from(screen).read_to_end(&mut shown);
        String::from_utf8(shown).unwrap().replace("\r\n", "\n")
    };
    server.must(&["create", "/a", "two\nlines é"]);
    server.must(&["create", "/a/b", "\x1b[2J"]);
    assert_eq!(on_a_terminal(&["get", "/a"]), "two\nlines é\n");
    assert_eq!(on_a_terminal(&["get", "/a/b"]), "\"\\x1b[2J\"\n");
    assert_eq!(on_a_terminal(&["tree", "/a"]), "/a\n  b\n");
}

#[test]
fn it_logs_in_by_sasl_over_tls() {
    let home = Home::new(
        "secureClientPort=0\nsecureClientPortAddress=127.0.0.1\nssl.keyStore.location=both.pem\n\
         ssl.trustStore.location=trust.pem\njava.security.auth.login.config=jaas\n\
         sessionRequireClientSASLAuth=true",
    );
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    home.write("trust.pem", own.cert.pem().replace('\n', "\r\n"));
    home.write("both.pem", own.signing_key.serialize_pem() + &own.cert.pem());
    let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
    home.write("jaas", format!("Server {{ {module} required user_alice=\"sesame\"; }};"));
    home.write("right", "alice:sesame\n");
    home.write("wrong", "alice:guess\n");
    let server = home.serve();

    let ls = |options: &str| {
        let line = format!("ls -s {} {options}", server.secure_address);
        home.run(&line.split_whitespace().collect::<Vec<_>>())
    };
    let tls = "--tls-ca trust.pem --tls-cert both.pem";
    assert_eq!(ls(&format!("{tls} --sasl --auth-file right")).out, "zookeeper\n");
    for (options, why) in [
        (&*format!("{tls} --sasl --auth-file wrong"), "other credentials"),
        (&format!("{tls} --auth-file jaas"), "jaas must hold one line"),
        ("--tls-ca right", "right is not the PEM file"),
        ("", "want TLS"),
    ] {
        let run = ls(options);
        assert!(run.code == Some(2) && run.err.contains(why), "{run:?}");
    }
    fs::remove_file(home.dir.path().join("right")).unwrap();
    assert!(ls("--auth-file right").err.contains("cannot read right"));
}

#[test]
fn what_cannot_work_is_explained() {
    let nobody = run(treering().args(["ls", "-s", &free_address()]), b"");
    assert!(nobody.code == Some(2) && nobody.err.contains("refused"), "{nobody:?}");

    let server = Coordinator::treering();
    fails(&server, &["get", "app"], 2, "starts with /");
    fails(&server, &["create", "/a/../b"], 2, "a name in it");
    fails(&server, &["create", "/a", "--acl", "world:anyone:x"], 2, "letters of cdrwa");
    fails(&server, &["create", "/a", "--ttl", "1s"], 2, "turned on");
    for (bytes, why) in [(2 << 20, "jute.maxbuffer"), (17 << 20, "16 MiB")] {
        let run = run(&mut server.client(&["create", "/a", "-"]), &vec![0; bytes]);
        assert!(run.code == Some(2) && run.err.contains(why), "{run:?}");
    }
}
