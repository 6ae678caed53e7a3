//! Quotas, set as ZooKeeper's shell sets them.

use crate::client::*;
use crate::harness::Home;

const QUOTA_EXCEEDED: i32 = -125;
const STATS: &str = "/zookeeper/quota/app/zookeeper_stats";

fn set_quota(client: &mut Client, limits: &str) {
    client.must(create("/zookeeper/quota/app", "", 0));
    client.must(create("/zookeeper/quota/app/zookeeper_limits", limits, 0));
    client.must(create(STATS, "count=0,bytes=0", 0));
}

#[test]
fn a_hard_limit_holds_against_pipelined_writes_and_after_a_restart() {
    let home = Home::new("enforceQuota=true");
    let server = home.serve();
    let mut client = Client::new(&server);
    set_quota(&mut client, "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=10");

    let children = (0..100).map(|n| create(&format!("/app/{n}"), "ab", 0));
    assert_eq!(client.count(0, [create("/app", "", 0)].into_iter().chain(children)), 10);
    assert_eq!(client.call(get(STATS)).first(), b"count=10,bytes=18");
    client.must(create("/apple", "", 0));
    drop(server);

    let server = home.serve();
    let mut client = Client::new(&server);
    assert_eq!(client.call(create("/app/late", "", 0)).error, QUOTA_EXCEEDED);
    client.must(delete("/app/0"));
    client.must(create("/app/late", "", 0));
}

#[test]
fn a_multi_that_fails_and_a_session_that_ends_give_their_share_back() {
    let home = Home::new("enforceQuota=true");
    let server = home.serve();
    let (mut client, mut visitor) = (Client::new(&server), Client::new(&server));
    client.must(create("/app", "", 0));
    set_quota(&mut client, "count=-1,bytes=-1=;byteHardLimit=10");

    client.must(multi([create("/app/a", "123456", 0), create("/app/b", "123456", 0)]));
    assert_eq!(client.call(get("/app/a")).error, NO_NODE);
    visitor.must(create("/app/lock", "1234567890", EPHEMERAL));
    assert_eq!(client.call(set("/app", "1")).error, QUOTA_EXCEEDED);
    visitor.must(Request::new(-11));
    client.must(set("/app", "1234567890"));
}

#[test]
fn a_subtree_that_is_over_its_limit_may_shrink_and_a_soft_limit_only_warns() {
    let home = Home::new("enforceQuota=true");
    let server = home.serve();
    let mut client = Client::new(&server);
    client.must(create("/app", "123456", 0));
    set_quota(&mut client, "count=1,bytes=-1=;byteHardLimit=2");

    client.must(set("/app", "1234"));
    client.must(create("/app/a", "", 0));
    client.must(create("/app/b", "", 0));
    assert_eq!(server.messages().matches("/app is over its quota: count=").count(), 1);
}

#[test]
fn by_default_a_quota_only_reports_and_only_on_what_the_reader_may_see() {
    let home = Home::new("");
    let server = home.serve();
    let (mut owner, mut stranger) = (Client::new(&server), Client::new(&server));
    set_quota(&mut stranger, "count=-1,bytes=-1=;countHardLimit=1");
    owner.must(log_in("owner:secret"));
    owner.must(create("/app", "", 0));
    owner.must(create_private("/app/diary", "dear"));

    assert_eq!(owner.call(get(STATS)).first(), b"count=2,bytes=4");
    assert_eq!(stranger.call(get(STATS)).first(), b"count=1,bytes=0");
}
