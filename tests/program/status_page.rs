//! The status page in a real browser. They need Chromium, and run with `--ignored`.

use std::time::{Duration, Instant};

use base64::prelude::*;
use serde_json::json;

use crate::browser::Browser;
use crate::client::*;
use crate::harness::{Home, Server, treering};

const MARKUP: &str = "<img src=x onerror=\"document.title='taken'\">&amp;";

fn page_of(home: &Home) -> String {
    home.run(&["admin"]).out.trim().into()
}

#[test]
#[ignore = "needs Chromium"]
fn an_operator_unlocks_the_page_and_browses_a_tree_whose_names_stay_text() {
    let home = Home::new("admin.serverPort=0");
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(create("/queue", "", 0));
    client.count(0, (0..250).map(|n| create(&format!("/queue/job-{n:03}"), "", 0)));
    client.must(create(&format!("/{MARKUP}"), format!("</pre><script>{MARKUP}"), EPHEMERAL));
    client.must(create("/zookeeper/leases/holder/ann", "", 0));
    client.must(create(&format!("/zookeeper/leases/path/ann/{MARKUP}"), "", 0));

    let page = page_of(&home);
    let (locked, token) = page.split_once("#token=").unwrap();
    let mut browser = Browser::open(locked);
    browser.sees("header", "standalone");
    browser.sees("#health", "healthy");
    browser.sees("#tiles", "256");
    browser.sees("#unlock", "need the token");
    browser.submit("#token", "not-the-token-of-this-server");
    browser.sees("#wrong-token", "not this server's");
    browser.submit("#token", token);

    browser.click("#children", MARKUP);
    browser.sees("#node pre", &format!("</pre><script>{MARKUP}"));
    browser.sees("#leases", MARKUP);
    browser.sees("#sessions", &format!("{:#x}", u64::from_be_bytes(client.session.id)));
    assert_eq!(browser.run("document.querySelectorAll('main img, main script').length"), 0);

    browser.click("#crumbs", "/");
    browser.click("#children", "queue");
    browser.sees("#children", "job-099");
    browser.click("#children", "Next");
    browser.sees("#children", "job-100");
    browser.submit("#seek-name", "job-24");
    browser.sees("#children tr:nth-child(2)", "job-240");
    browser.submit("#seek-name", "/nowhere");
    browser.sees("#children", "no such node");

    drop(server);
    browser.sees("#health", "not answering");
    assert_eq!(browser.faults, [] as [serde_json::Value; 0]);
}

/// With `SCREENSHOT=FILE` it goes on for a minute, and then saves a picture of the page.
#[test]
#[ignore = "needs Chromium"]
fn the_page_follows_a_busy_server_and_its_standby() {
    let screenshot = std::env::var_os("SCREENSHOT");
    let oak = Home::new("admin.serverPort=0\nlog.segmentBytes=16777216");
    let ash = Home::new("admin.serverPort=0\nsnapCount=300000");
    let active = oak.serve();
    let arguments = ["serve", "--config", "zoo.cfg", "--standby-of", oak.data.to_str().unwrap()];
    let _standby = Server::start(treering().args(arguments), ash.dir.path());
    let mut clients = ["api", "billing", "search"].map(|service| {
        let mut client = Client::new(&active);
        client.count(0, ["/config", "/jobs", "/services"].map(|path| create(path, "", 0)));
        client.must(create(&format!("/services/{service}"), "10.0.0.7:443", EPHEMERAL));
        client.must(create(&format!("/zookeeper/leases/holder/{service}"), "soft=5m", 0));
        client.must(create(&format!("/zookeeper/leases/path/{service}/config/{service}"), "", 0));
        client.must(watch("/config"));
        client
    });
    let job = |n: usize| format!("/jobs/job-{n:05}");
    clients[0].count(0, (0..20_000).map(|n| create(&job(n), [0; 60], 0)));

    let mut browser = Browser::open(&page_of(&oak));
    browser.sees("#children", "services");
    assert_eq!(browser.run("location.hash"), "", "the token is taken out of the address");
    let (began, lasts) =
        (Instant::now(), Duration::from_secs(if screenshot.is_some() { 62 } else { 3 }));
    while began.elapsed() < lasts {
        let depth = 40 + (30.0 * (began.elapsed().as_secs_f64() / 6.0).sin()) as i64;
        let any = || job(fastrand::usize(..20_000));
        clients[0]
            .count(0, (0..depth).flat_map(|_| [set(&any(), [1; 60]), get(&any()), get(&any())]));
        clients[1..].iter_mut().for_each(|client| client.must(ping()));
        std::thread::sleep(Duration::from_millis(1));
    }
    browser.sees("#peers", "standby, checkpointing");
    for drawn in ["#throughput polyline", "#latency polyline", "#timeline rect", "#timeline circle"]
    {
        assert!(
            browser.run(&format!("document.querySelectorAll('{drawn}').length")).as_u64() > Some(0),
            "{drawn}"
        );
    }
    if let Some(file) = screenshot {
        browser.click("#children", "services");
        browser.sees("#children", "billing");
        let picture =
            browser.call("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
        std::fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap())
            .unwrap();
    }

    browser.go_to(&page_of(&ash));
    browser.sees("header", "standby");
    browser.sees("#peers", "This standby's lag");
    assert_eq!(browser.faults, [] as [serde_json::Value; 0]);
}
