//! The protocol as another project's client sees it: the `zookeeper-client` crate.

use std::time::Duration;

use zookeeper_client::{
    Acls, AddWatchMode, Client, CreateMode, CreateOptions, Error, EventType, LockPrefix,
    MultiReadResult, MultiWriteError,
};

use crate::harness::{Home, Server};

pub const OPEN: &CreateOptions<'_> = &CreateMode::Persistent.with_acls(Acls::anyone_all());

pub async fn connect(server: &Server) -> Client {
    Client::connect(&server.address).await.unwrap()
}

#[tokio::test]
async fn a_node_is_created_changed_listed_and_deleted() {
    let home = Home::new("");
    let server = home.serve();
    let client = connect(&server).await;

    let (created, _) = client.create("/oak", b"acorn", OPEN).await.unwrap();
    let numbered = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
    let (leaf, sequence) = client.create("/oak/leaf-", b"", &numbered).await.unwrap();
    assert_eq!((leaf.ephemeral_owner, sequence.into_i64()), (client.session_id().0, 0));
    assert_eq!(client.set_data("/oak", b"x", Some(7)).await, Err(Error::BadVersion));
    let changed = client.set_data("/oak", b"sapling", Some(0)).await.unwrap();
    assert_eq!((changed.czxid, changed.pzxid, changed.version), (created.czxid, leaf.czxid, 1));

    client.sync("/oak").await.unwrap();
    assert_eq!(client.get_data("/oak").await.unwrap(), (b"sapling".into(), changed));
    assert_eq!(client.list_children("/oak").await.unwrap(), ["leaf-0000000000"]);
    assert_eq!(client.list_ephemerals("/oak").await.unwrap(), ["/oak/leaf-0000000000"]);
    assert_eq!(client.count_descendants_number("/").await.unwrap(), 5);
    assert_eq!(client.delete("/oak", None).await, Err(Error::NotEmpty));
    client.delete("/oak/leaf-0000000000", None).await.unwrap();
    assert_eq!(client.check_stat("/oak/leaf-0000000000").await, Ok(None));
}

#[tokio::test]
async fn a_multi_is_all_or_nothing_and_a_multi_read_is_not() {
    let home = Home::new("");
    let server = home.serve();
    let client = connect(&server).await;

    let mut writer = client.new_multi_writer();
    writer.add_create("/ash", b"", OPEN).unwrap();
    writer.add_check_version("/ash", 1).unwrap();
    let failed = MultiWriteError::OperationFailed { index: 1, source: Error::BadVersion };
    assert_eq!(writer.commit().await.unwrap_err(), failed);

    let mut reader = client.new_multi_reader();
    reader.add_get_data("/ash").unwrap();
    reader.add_get_children("/").unwrap();
    assert!(matches!(
        &reader.commit().await.unwrap()[..],
        [MultiReadResult::Error { err: Error::NoNode }, MultiReadResult::Children { children }]
            if children == &["zookeeper"]
    ));
}

#[tokio::test]
async fn an_emptied_container_and_an_outlived_node_are_reaped() {
    let home = Home::new("extendedTypesEnabled=true\nznode.container.checkIntervalMs=20");
    let server = home.serve();
    let client = connect(&server).await;
    let mut watch = client.watch("/", AddWatchMode::PersistentRecursive).await.unwrap();

    client.create("/box", b"", &CreateMode::Container.with_acls(Acls::anyone_all())).await.unwrap();
    client
        .create("/box/note", b"", &OPEN.clone().with_ttl(Duration::from_millis(1)))
        .await
        .unwrap();

    use EventType::{NodeCreated, NodeDeleted};
    for expected in [
        (NodeCreated, "/box"),
        (NodeCreated, "/box/note"),
        (NodeDeleted, "/box/note"),
        (NodeDeleted, "/box"),
    ] {
        let event = watch.changed().await;
        assert_eq!((event.event_type, event.path.as_str()), expected);
    }
}

#[tokio::test]
async fn a_lock_passes_on_when_its_holder_leaves() {
    let home = Home::new("");
    let server = home.serve();
    let (holder, next) = (connect(&server).await, connect(&server).await);
    holder.create("/locks", b"", OPEN).await.unwrap();
    let prefix = || LockPrefix::new_curator("/locks", "lock-").unwrap();
    let held = holder.lock(prefix(), b"", Acls::anyone_all()).await.unwrap().into_owned();
    let (_, _, joined) = holder.get_and_watch_children("/locks").await.unwrap();

    let leave = async move {
        assert_eq!(joined.changed().await.event_type, EventType::NodeChildrenChanged);
        drop((held, holder));
    };
    let (taken, ()) = tokio::join!(next.lock(prefix(), b"", Acls::anyone_all()), leave);
    assert!(taken.unwrap().lock_path().ends_with("lock-0000000001"));
    assert_eq!(next.list_children("/locks").await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_session_and_its_watch_outlive_a_crash_of_the_server() {
    let home = Home::new("");
    let server = home.serve();
    let client = connect(&server).await;
    client
        .create("/mine", b"", &CreateMode::Ephemeral.with_acls(Acls::anyone_all()))
        .await
        .unwrap();
    let (_, _, watch) = client.get_and_watch_data("/mine").await.unwrap();

    let again = ["serve", "--config", "zoo.cfg", "--listen", &server.address.clone()];
    drop(server);
    let server = Server::start(crate::harness::treering().args(again), home.dir.path());
    connect(&server).await.set_data("/mine", b"still here", None).await.unwrap();

    assert_eq!(watch.changed().await.event_type, EventType::NodeDataChanged);
    assert_eq!(client.list_ephemerals("/").await.unwrap(), ["/mine"]);
}

#[tokio::test]
async fn a_standalone_server_has_an_empty_config_that_cannot_be_changed() {
    let home = Home::new("");
    let server = home.serve();
    let client = connect(&server).await;

    assert_eq!(client.get_config().await.unwrap().0, b"");
    let ensemble = ["server.1=127.0.0.1:1:2"].into_iter();
    let update = zookeeper_client::EnsembleUpdate::New { ensemble };
    assert_eq!(client.update_ensemble(update, None).await, Err(Error::ReconfigDisabled));
}
