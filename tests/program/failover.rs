//! The failover controller. Every story also ends with the check that no two actives acknowledged.

use std::thread;

use rustix::process::Signal;

use crate::coordinator::Coordinator;
use crate::failover_rig::{LONG, SHORT, Stage};
use crate::harness::{Home, eventually, run, treering};
use crate::proxy::Fault;

type Story = fn(&Coordinator);

/// Makes each story a test of its own against treering.
macro_rules! quick_stories {
    ($($story:ident,)*) => {
        const QUICK: &[Story] = &[$($story),*];

        mod through_treering {
            $(#[test] fn $story() { super::$story(&super::Coordinator::treering()) })*
        }
    };
}

quick_stories! {
    a_clean_exit_leaves_nothing_to_fence,
    a_hand_over_goes_to_the_one_named_and_fences_nobody,
    a_hand_over_that_cannot_succeed_leaves_a_service_active,
    a_killed_service_is_fenced_and_rejoins_once_restarted,
    a_service_that_forgets_its_role_is_noticed,
    a_failed_monitor_is_fatal,
    nobody_is_activated_until_a_fence_succeeds,
    an_activation_that_hangs_is_killed_and_fenced,
    a_backup_only_controller_waits_for_an_active,
    a_controller_that_leaves_its_service_undemoted_does_not_exit_cleanly,
    a_restarted_controller_clears_its_stale_lock_at_once,
    commands_die_with_their_controller,
    lost_replies_change_nothing,
    a_breadcrumb_that_arrives_after_the_lock_is_lost_is_refused,
    names_and_addresses_are_never_read_as_shell,
}

/// These mostly wait for a timeout, so they are played side by side.
const SLOW: &[Story] = &[
    a_paused_service_is_fenced,
    a_killed_or_paused_controllers_service_is_fenced,
    a_controller_that_is_cut_off_demotes_before_another_wins,
    a_controller_that_is_cut_off_and_cannot_demote_fences_its_own_service,
    a_demotion_that_fails_soon_after_being_cut_off_is_followed_by_a_fence,
    a_hung_activation_does_not_put_off_the_demotion,
    a_controller_that_sleeps_between_winning_and_activating_does_not_activate,
    a_second_controller_with_the_same_name_disturbs_nothing_and_exits,
];

fn play(stories: &[Story], coordinator: &Coordinator) {
    thread::scope(|scope| stories.iter().for_each(|story| _ = scope.spawn(|| story(coordinator))));
}

#[test]
fn the_slow_stories_hold_through_treering() {
    play(SLOW, &Coordinator::treering());
}

#[test]
fn an_outage_of_the_coordinator_leaves_nobody_active_until_it_is_over() {
    outages(&mut Coordinator::treering());
}

#[test]
#[ignore = "needs ZooKeeper"]
fn every_story_holds_through_zookeeper() {
    let mut zookeeper = Coordinator::zookeeper();
    QUICK.chunks(7).chain([SLOW]).for_each(|stories| play(stories, &zookeeper));
    outages(&mut zookeeper);
}

fn a_clean_exit_leaves_nothing_to_fence(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let (mut a, mut b) = stage.pair();
    let status = stage.run("status", &[]);
    let table = "name  address  role     state\na     a:1      active   ready\nb     b:1      backup   ready\n";
    assert!(status.code == Some(0) && status.out.starts_with(table), "{status:?}");

    a.controller.signal(Signal::TERM);
    assert_eq!(a.controller.exit_code(), Some(0));
    stage.await_active("b");
    assert_eq!(stage.runs_of("b fence"), 0);

    stage.make("b.become-standby.fails");
    b.controller.signal(Signal::INT);
    assert_eq!(b.controller.exit_code(), Some(1));
    let status = stage.run("status", &[]);
    assert!(status.code == Some(1) && status.out.contains("breadcrumb names b"), "{status:?}");
}

fn a_hand_over_goes_to_the_one_named_and_fences_nobody(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let _copies = (stage.pair(), stage.backup("c"));
    for name in ["c", "b", "b", "a", "c", "a"] {
        let run = stage.run("hand-over", &["--to", name]);
        assert_eq!((run.code, &stage.status()["active"]), (Some(0), &name.into()), "{run:?}");
    }
    assert_eq!(stage.reigns(), ["a", "c", "b", "a", "c", "a"]);
    assert!(!stage.read("commands").contains("fence"));
}

fn a_hand_over_that_cannot_succeed_leaves_a_service_active(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let (_a, b) = stage.pair();
    let is_refused = |options: &[&str], why: &str| {
        let run = stage.run("hand-over", options);
        assert!(run.code == Some(1) && run.err.contains(why), "{run:?}");
    };
    is_refused(&["--to", "z"], "not in the group");

    b.controller.signal(Signal::STOP);
    is_refused(&["--to", "b", "--timeout", "200ms"], "withdrawn");
    b.controller.signal(Signal::CONT);

    stage.make("b.health.fails");
    stage.await_state("b", "unhealthy");
    is_refused(&["--to", "b"], "unhealthy");
    assert_eq!(stage.runs_of("a become-standby"), 1, "only when it started");

    stage.cure("b.health.fails");
    stage.await_state("b", "ready");
    stage.make("b.become-active.fails");
    is_refused(&["--to", "b"], "cannot take over");
    stage.await_active("a");
    assert_eq!(stage.reigns(), ["a", "a"]);
}

fn a_killed_service_is_fenced_and_rejoins_once_restarted(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let (mut a, mut b) = stage.pair();
    a.service.kill();
    stage.await_active("b");
    stage.await_state("a", "unhealthy");
    assert_eq!(stage.runs_of("b fence a at a:1"), 1);

    a.service = stage.service("a");
    stage.await_state("a", "ready");
    b.service.kill();
    stage.await_active("a");
}

fn a_paused_service_is_fenced(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, SHORT);
    let (mut a, _b) = stage.pair();
    a.service.signal(Signal::STOP);
    stage.await_active("b");
    stage.await_message("the service is not responding");
    assert_eq!(a.service.exit_code(), None, "it was killed");
}

fn a_service_that_forgets_its_role_is_noticed(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let _a = stage.copy("a", &[]);
    stage.await_active("a");
    // As if it had been restarted between two checks.
    std::fs::write(stage.file("new"), "standby\n").unwrap();
    std::fs::rename(stage.file("new"), stage.file("a.want")).unwrap();
    eventually("it is activated again", || stage.reigns() == ["a", "a"]);
    assert_eq!(stage.runs_of("a fence"), 0, "the breadcrumb was its own");
}

fn a_failed_monitor_is_fatal(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let (mut a, _b) = stage.pair();
    stage.make("a.health.vanishes");
    assert_eq!(a.controller.exit_code(), Some(2));
    stage.await_active("b");
    assert_eq!((stage.runs_of("a become-standby"), stage.runs_of("b fence a")), (2, 1));
}

fn nobody_is_activated_until_a_fence_succeeds(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let _copies = stage.pair();
    for quirk in ["b.fence.fails", "a.become-standby.fails", "a.health.fails"] {
        stage.make(quirk);
    }
    eventually("b has tried twice", || stage.runs_of("b fence a") == 2);
    stage.await_state("b", "backing-off");
    assert_eq!(stage.runs_of("b become-active"), 0);
    assert_eq!(stage.status()["breadcrumb"], "a");

    stage.cure("b.fence.fails");
    stage.await_active("b");
}

fn an_activation_that_hangs_is_killed_and_fenced(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    stage.make("a.become-active.hangs");
    let _a = stage.copy("a", &["--command-timeout", "1s"]);
    eventually("a is being activated", || stage.is_running("a.become-active"));
    let _b = stage.copy("b", &[]);
    stage.await_active("b");
    eventually("the command is gone", || !stage.is_running("a.become-active"));
    assert_eq!(stage.runs_of("b fence a"), 1);
}

fn a_backup_only_controller_waits_for_an_active(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let mut b = stage.copy("b", &["--backup-only"]);
    stage.await_state("b", "waiting");
    let a = stage.copy("a", &[]);
    stage.await_active("a");
    stage.await_state("b", "ready");
    a.controller.signal(Signal::TERM);
    stage.await_active("b");

    b.controller.signal(Signal::TERM);
    assert_eq!(b.controller.exit_code(), Some(0));
    let _latecomer = stage.copy("c", &["--backup-only"]);
    stage.await_active("c");
    assert_eq!(stage.reigns(), ["a", "b", "c"]);
}

fn a_controller_that_leaves_its_service_undemoted_does_not_exit_cleanly(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let mut a = stage.copy("a", &[]);
    stage.await_active("a");
    stage.make("a.become-standby.fails");
    stage.make("a.health.fails");
    stage.await_state("a", "unhealthy");

    a.controller.signal(Signal::TERM);
    assert_eq!(a.controller.exit_code(), Some(1));
}

fn a_demotion_that_fails_soon_after_being_cut_off_is_followed_by_a_fence(
    coordinator: &Coordinator,
) {
    let stage = Stage::new(coordinator, "4s");
    let (a, _b) = stage.pair();
    stage.make("b.fence.idles");
    stage.make("a.become-standby.fails");
    a.network.set(Fault::Cut);
    stage.make("a.health.fails");
    stage.await_active("b");
    assert_eq!(stage.runs_of("a fence a at a:1"), 1);
}

fn a_restarted_controller_clears_its_stale_lock_at_once(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let mut a = stage.copy("a", &[]);
    stage.await_active("a");
    a.controller.kill();
    a.controller = stage.controller(&a.name, &a.network, &[]);
    eventually("it is active long before the session expires", || stage.reigns() == ["a", "a"]);
}

fn commands_die_with_their_controller(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    stage.make("a.become-active.hangs");
    let mut a = stage.copy("a", &[]);
    eventually("a is being activated", || stage.is_running("a.become-active"));
    a.controller.kill();
    eventually("the command is gone", || !stage.is_running("a.become-active"));
}

fn a_killed_or_paused_controllers_service_is_fenced(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, SHORT);
    let (mut a, mut b) = stage.pair();
    a.controller.signal(Signal::STOP);
    stage.await_active("b");
    assert_eq!(a.service.exit_code(), None, "it was killed");

    a.controller.signal(Signal::CONT);
    stage.await_state("a", "unhealthy");
    a.service = stage.service("a");
    b.controller.kill();
    stage.await_active("a");
    assert_eq!(b.service.exit_code(), None, "it was killed");
}

fn a_controller_that_is_cut_off_demotes_before_another_wins(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, SHORT);
    let (a, _b) = stage.pair();
    stage.make("b.fence.idles");
    stage.make("a.fence.idles");
    a.network.set(Fault::Cut);
    stage.await_active("b");
    let commands = stage.read("commands");
    assert!(commands.rfind("a become-standby") < commands.rfind("b fence"), "{commands}");

    a.network.set(Fault::None);
    stage.await_state("a", "ready");
}

fn a_controller_that_is_cut_off_and_cannot_demote_fences_its_own_service(
    coordinator: &Coordinator,
) {
    let stage = Stage::new(coordinator, "4s");
    let (a, _b) = stage.pair();
    stage.make("b.fence.idles");
    stage.make("a.become-standby.hangs");
    a.network.set(Fault::Cut);
    stage.await_active("b");
    assert_eq!(stage.runs_of("a fence a at a:1"), 1);
}

fn a_hung_activation_does_not_put_off_the_demotion(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, SHORT);
    stage.make("a.become-active.hangs");
    let a = stage.copy("a", &[]);
    eventually("a is being activated", || stage.is_running("a.become-active"));
    a.network.set(Fault::Cut);
    eventually("a is demoted", || stage.runs_of("a become-standby") == 2);
    eventually("the command is gone", || !stage.is_running("a.become-active"));
}

fn a_controller_that_sleeps_between_winning_and_activating_does_not_activate(
    coordinator: &Coordinator,
) {
    let stage = Stage::new(coordinator, SHORT);
    stage.make("b.fence.idles");
    let a = stage.copy_behind(Fault::Delays("token"), "a", &[]);
    eventually("a has won, and sends its breadcrumb", || a.network.writes_harmed() == 1);
    a.controller.signal(Signal::STOP);
    a.network.set(Fault::None);
    let _b = stage.copy("b", &[]);
    stage.await_active("b");

    // The answer that it wakes to says that the lock is its own.
    a.controller.signal(Signal::CONT);
    stage.await_state("a", "ready");
    assert_eq!(stage.runs_of("a become-active"), 0);
}

fn lost_replies_change_nothing(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let [a, b] = ["a", "b"].map(|name| {
        let copy = stage.copy_behind(Fault::LosesReplies, name, &[]);
        stage.await_active("a");
        copy
    });
    stage.await_state("b", "ready");
    assert_eq!(stage.run("hand-over", &["--to", "b"]).code, Some(0));
    assert_eq!(stage.reigns(), ["a", "b"]);
    assert!(!stage.read("commands").contains("fence"));
    // At the least it registered, bid, confirmed, left its breadcrumb and announced itself.
    assert!(a.network.writes_harmed() >= 5 && b.network.writes_harmed() >= 5);
}

fn a_breadcrumb_that_arrives_after_the_lock_is_lost_is_refused(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, LONG);
    let mut c = stage.copy("c", &[]);
    stage.await_active("c");
    let a = stage.copy_behind(Fault::Delays("token"), "a", &[]);
    c.service.kill();
    eventually("a has won, and sends its breadcrumb", || a.network.writes_harmed() == 1);

    let lock = format!("{}/lock", stage.group);
    coordinator.must(&["rm", "-r", &lock]);
    let _b = stage.copy("b", &[]);
    stage.await_active("b");

    a.network.set(Fault::None);
    stage.await_message("the lock is lost");
    assert_eq!(stage.status()["breadcrumb"], "b");
    assert_eq!(stage.runs_of("a become-active"), 0);
}

fn a_second_controller_with_the_same_name_disturbs_nothing_and_exits(coordinator: &Coordinator) {
    let stage = Stage::new(coordinator, SHORT);
    let a = stage.copy("a", &[]);
    stage.await_active("a");
    let mut twin = stage.controller("a", &a.network, &[]);
    assert_eq!(twin.exit_code(), Some(2));
    stage.await_message("goes on using the name a");
    assert_eq!((stage.reigns().len(), stage.runs_of("a become-standby")), (1, 1));
}

fn names_and_addresses_are_never_read_as_shell(coordinator: &Coordinator) {
    let (stage, name) = (Stage::new(coordinator, LONG), "$(touch x); `touch x` '\" é");
    let mut odd = stage.copy(name, &[]);
    stage.await_active(name);
    let _b = stage.backup("b");
    odd.service.kill();
    stage.await_active("b");
    assert_eq!(stage.runs_of(&format!("b fence {name} at {name}:1")), 1);
    assert!(!stage.file("x").exists());
}

fn outages(coordinator: &mut Coordinator) {
    let stage = Stage::new(coordinator, SHORT);
    stage.make("a.fence.idles");
    stage.make("b.fence.idles");
    let _copies = stage.pair();
    let is_any_active = || (stage.read("a.want") + &stage.read("b.want")).contains("active");

    coordinator.process.signal(Signal::STOP);
    eventually("the active is demoted", || !is_any_active());
    coordinator.process.signal(Signal::CONT);
    eventually("there is a second reign", || stage.reigns().len() >= 2 && is_any_active());

    coordinator.process.kill();
    eventually("the active is demoted", || !is_any_active());
    coordinator.restart();
    eventually("there is a third reign", || stage.reigns().len() >= 3 && is_any_active());
}

#[test]
fn a_group_that_was_made_with_credentials_is_closed_to_others() {
    let coordinator = Coordinator::treering();
    let stage = Stage::new(&coordinator, LONG);
    std::fs::write(stage.file("secret"), "\u{feff}alice:sesame\r\n").unwrap();
    let _a = stage.copy("a", &["--auth-file", "secret"]);
    stage.await_active("a");

    let mut stranger = stage.copy("b", &[]);
    assert_eq!(stranger.controller.exit_code(), Some(2));
    stage.await_message("permission denied");
}

#[test]
fn a_breadcrumb_that_cannot_be_read_stops_every_activation() {
    let coordinator = Coordinator::treering();
    let stage = Stage::new(&coordinator, LONG);
    let breadcrumb = format!("{}/breadcrumb", stage.group);
    coordinator.must(&["create", "-p", &breadcrumb, r#"{"format": 2}"#]);
    let _a = stage.copy("a", &[]);
    stage.await_message("does not say whom to fence");
    assert_eq!(stage.runs_of("a become-active"), 0);

    coordinator.must(&["rm", &breadcrumb]);
    stage.await_active("a");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let home = Home::new("");
    let server = home.serve();
    let good = [
        ("--name", "a"),
        ("--address", "a:1"),
        ("--health", "true"),
        ("--become-active", "true"),
        ("--become-standby", "true"),
        ("--fence", "true"),
        ("--server", &server.address),
    ];
    for (option, value, why) in [
        ("--name", "a/b", "no /"),
        ("--address", "-oProxyCommand", "starts with -"),
        ("--fence", " ", "give a command"),
        ("--backoff", "5", "its unit"),
        ("--auth-file", "no-such-file", "cannot read no-such-file"),
        ("--server", &format!("{}/nowhere", server.address), "does not exist"),
        ("--health", "no-such-program", "the health monitor failed"),
    ] {
        let settings = good.into_iter().filter(|good| good.0 != option).chain([(option, value)]);
        let settings = settings.map(|(option, value)| format!("{option}={value}"));
        let run = run(treering().args(["failover", "run", "/group"]).args(settings), b"");
        assert!(run.code == Some(2) && run.err.contains(why), "{run:?}");
    }
}
