//! Whom the stores take a router's clients for.
//!
//! The test with a client on another machine makes network namespaces, and runs with `--ignored`.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use socket2::{Domain, Socket, Type};
use zookeeper_client::{AuthUser, Error};

use crate::client::*;
use crate::federation::*;
use crate::harness::{Home, PATIENCE, Server};
use crate::root::run;
use crate::security::{Authority, PASSWORD, PRIVATE, by_sasl, sasl_home};

const SECRET: &str = "route.secret=0123456789abcdef";

fn create_for(path: &str, address: &str) -> Request {
    Request::new(1).bytes(path).bytes("").int(1).int(31).bytes("ip").bytes(address).int(0)
}

fn client_on(socket: TcpStream) -> std::io::Result<Client> {
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    Client::try_to_resume(socket, Session { timeout_ms: 40_000, ..Session::default() })
        .map(Option::unwrap)
}

fn client_at(address: &str, server: &Server) -> Client {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::new(address.parse().unwrap(), 0).into()).unwrap();
    socket.connect(&server.address.parse::<SocketAddr>().unwrap().into()).unwrap();
    client_on(socket.into()).unwrap()
}

#[test]
fn a_client_on_loopback_has_its_own_address_on_every_store_and_not_the_routers() {
    let stores = [Store::new(""), Store::new("")];
    let router = Router::new(&[stores[0].mount("/a", ""), stores[1].mount("/b", "")]);
    let mut client = client_at("127.0.0.2", &router.server);

    for mount in ["/a", "/b"] {
        let (routers, own) = (format!("{mount}/routers"), format!("{mount}/own"));
        client.must(create_for(&routers, "127.0.0.1"));
        client.must(create_for(&own, "127.0.0.2"));
        client.must(Request::new(100).int(0).bytes("ip").bytes("127.0.0.1"));
        assert_eq!([get(&routers), get(&own)].map(|it| client.call(it).error), [NO_AUTH, 0]);
    }
}

/// A connection that says what a router would of a client at 192.0.2.7.
fn introduced(store: &Store, subject: &str, proof: &[u8]) -> Client {
    let hello = Request::new(0).raw(&[0; 8]).int(40_000).raw(&[0; 8]).bytes([0; 16]).raw(&[0]);
    let hello = hello.raw(b"treering\x01").bytes("192.0.2.7").bytes(subject).bytes(proof);
    let mut client = Client::without_session(store.server.connect());
    client.socket.write_all(&Request(Vec::new()).bytes(hello.0).0).unwrap();
    assert_eq!(client.read_frame().unwrap(), b"treering\x01\0");
    client
}

#[test]
fn a_store_that_believes_a_router_limits_the_connections_of_each_of_its_clients() {
    // The HMAC of that address, and no subject, under the secret.
    let proof = [0x494f67f84441fc94dc2849e4733b66da, 0x3c83eaaa99b09326cb01538e085ecc86]
        .map(u128::to_be_bytes);
    let store = Store::new(&format!("{SECRET}\nmaxClientCnxns=2"));

    let mut clients = [(); 3].map(|()| introduced(&store, "", proof.as_flattened()));

    assert_eq!(clients.each_mut().map(|it| it.read_frame().is_ok()), [true, true, false]);
    assert!(store.server.messages().contains("192.0.2.7 is refused: it has 2 connections"));
    store.client().must(get("/"));
}

#[test]
fn a_store_believes_nobody_who_says_that_it_is_a_router_without_the_secret() {
    let store = Store::new(SECRET);
    store.client().must(create_for("/near", "127.0.0.1"));
    store.client().must(create_for("/far", "192.0.2.7"));

    let mut client = introduced(&store, "CN=root", &[0; 32]);

    client.read_frame().unwrap();
    assert_eq!([get("/near"), get("/far")].map(|it| client.call(it).error), [NO_AUTH; 2]);
    assert_eq!(client.call(Request::new(107)).fields().int(), 1);
}

#[test]
fn a_digest_holds_on_stores_that_are_first_used_before_and_after_it() {
    let stores = [Store::new(""), Store::new(""), Store::new("")];
    let router = Router::new(&[
        stores[0].mount("/", ""),
        stores[1].mount("/b", ""),
        stores[2].mount("/c", ""),
    ]);
    let (mut alice, mut bob) = (router.client(), router.client());
    alice.must(set("/b", ""));

    alice.must(log_in("alice:secret"));

    for path in ["/diary", "/b/diary", "/c/diary"] {
        alice.must(create_private(path, "dear"));
        assert_eq!((alice.call(get(path)).error, bob.call(get(path)).error), (0, NO_AUTH));
    }
    assert_eq!(alice.call(Request::new(107)).fields().int(), 2, "only its address and its digest");
}

#[test]
fn nobody_can_list_change_or_watch_the_records_of_other_stores_sessions() {
    const RECORDS: &str = "/zookeeper/routed";
    let (one, two) = (Store::new(""), Store::new(""));
    let router = Router::new(&[one.mount("/", ""), two.mount("/b", "")]);
    let (mut victim, mut snoop, mut direct) = (router.client(), router.client(), one.client());
    assert_eq!(snoop.call(create(RECORDS, "", 0)).error, NO_AUTH);
    snoop.must(watch_subtree("/zookeeper"));
    direct.must(watch_subtree("/zookeeper"));

    victim.must(create("/b/lock", "", EPHEMERAL));

    assert_eq!(snoop.events(), []);
    assert_eq!(snoop.call(list("/zookeeper")).fields().texts(), ["config", "quota"]);
    assert_eq!(snoop.call(count_below("/zookeeper")).fields().int(), 2);
    // Past the router, a record's name can be overheard.
    let (_, record) = &direct.events()[0];
    assert_eq!(snoop.call(get(record)).error, NO_NODE);
    for request in [list(RECORDS), set(record, ""), delete(record)] {
        assert_eq!(direct.call(request).error, NO_AUTH);
    }
    let owner = &two.client().call(stat("/lock")).body[44..52];
    assert!(!direct.call(get(record)).first().windows(8).any(|bytes| bytes == owner));
}

#[tokio::test]
async fn a_sasl_user_is_known_on_every_store_and_a_wrong_password_on_none() {
    let stores = [(); 2].map(|()| Store::in_home(sasl_home(""), ""));
    let mounts = [stores[0].mount("/", ""), stores[1].mount("/b", "")];
    let router = Router::in_home(sasl_home("sessionRequireClientSASLAuth=true"), &mounts, &[]);
    let alice = by_sasl(&router.server, "alice", PASSWORD).await.unwrap();
    let bob = by_sasl(&router.server, "bob", "b").await.unwrap();

    for path in ["/diary", "/b/diary"] {
        alice.create(path, b"", PRIVATE).await.unwrap();
        assert!(alice.get_data(path).await.is_ok());
        assert_eq!(bob.get_data(path).await, Err(Error::NoAuth));
    }
    assert!(by_sasl(&router.server, "alice", "wrong").await.is_err());
    assert_eq!(router.client().call(get("/")).error, -124);

    // Without the passwords, a router leaves the exchange to the home store.
    let plain = Router::new(&mounts);
    let alice = by_sasl(&plain.server, "alice", PASSWORD).await.unwrap();
    assert!(alice.get_data("/diary").await.is_ok());
    assert_eq!(alice.get_data("/b/diary").await, Err(Error::NoAuth));
}

#[tokio::test]
async fn a_certificate_is_an_identity_on_the_stores_that_share_the_routers_secret() {
    let (authority, stores) = (Authority::new(), [Store::new(SECRET), Store::new("")]);
    let mounts = [stores[0].mount("/", ""), stores[1].mount("/b", "")];
    let router = Router::in_home(authority.home(SECRET), &mounts, &[]);
    let as_user = async |name| {
        authority
            .connect(&router.server.secure_address, Some(&authority.issue(name)))
            .await
            .unwrap()
    };
    let (alice, data) = (as_user("alice").await, vec![7; 1_000_000]);

    alice.create("/diary", &data, PRIVATE).await.unwrap();

    assert!(alice.get_data("/diary").await.unwrap().0 == data);
    let users = alice.list_auth_users().await.unwrap();
    assert!(users.contains(&AuthUser::new("x509", "CN=alice,O=Trees\\, Inc.")), "{users:?}");
    assert_eq!(as_user("bob").await.get_data("/diary").await, Err(Error::NoAuth));
    assert_eq!(alice.create("/b/diary", b"", PRIVATE).await, Err(Error::InvalidAcl));
    assert!(authority.connect(&router.server.secure_address, None).await.is_err());
}

/// Gives this thread, and what it starts, a network of its own. Returns the thread's id, which names that.
#[expect(unsafe_code)]
fn leave_the_network() -> String {
    // SAFETY: this flag changes nothing that memory or open descriptors rely on.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0);
    std::fs::read_link("/proc/thread-self").unwrap().file_name().unwrap().display().to_string()
}

fn ip(commands: &[&str]) {
    commands.iter().for_each(|command| run(Command::new("ip").args(command.split(' '))));
}

#[test]
#[ignore = "needs root"]
fn a_client_on_another_machine_never_has_the_routers_address() {
    let near = leave_the_network();
    ip(&[
        "link set lo up",
        "link add near type veth peer name far",
        "addr add 192.0.2.1/24 dev near",
        "link set near up",
    ]);
    let (trusting, wary) = (Store::new(&format!("{SECRET}\nmaxClientCnxns=3")), Store::new(""));
    for store in [&trusting, &wary] {
        let mut client = store.client();
        client.must(create_for("/routers", "127.0.0.1"));
        client.must(create_for("/own", "192.0.2.0/24"));
    }
    let (unknown, vouched) = (mock_zookeeper(|_| Vec::new()), mock_zookeeper(|_| Vec::new()));
    let mounts = [
        wary.mount("/", ""),
        trusting.mount("/t", ""),
        format!("/u={unknown}"),
        format!("/v={vouched}"),
    ];
    let home = Home::new(&format!("{SECRET}\nclientPortAddress=192.0.2.1"));
    let router = Router::in_home(home, &mounts, &["--no-ip-acls", &vouched]);

    let from_afar = || {
        let far = leave_the_network();
        run(Command::new("nsenter")
            .args(format!("-t {near} -n ip link set far netns {far}").split(' ')));
        ip(&["addr add 192.0.2.7/24 dev far", "link set far up"]);
        [(); 4].map(|()| router.client())
    };
    let [mut extra, mut clients @ ..] =
        std::thread::scope(|scope| scope.spawn(from_afar).join().unwrap());

    // They are as many as the trusting store allows from one address.
    for client in &mut clients {
        let errors = ["/routers", "/own", "/t/routers", "/t/own", "/u/x", "/v/x"]
            .map(|path| client.call(get(path)).error);
        assert_eq!(errors, [NO_AUTH, NO_AUTH, NO_AUTH, 0, NO_AUTH, 0]);
    }
    assert!(router.server.messages().contains("--no-ip-acls"));
    assert_eq!(extra.call(get("/t/own")).error, CONNECTION_LOSS);
    router.client().must(get("/t"));
    router.client().must(get("/u/x"));
}
