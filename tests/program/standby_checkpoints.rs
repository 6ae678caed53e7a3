//! Checkpoints are made away from the active, and handed back.

use crate::client::*;
use crate::harness::eventually;
use crate::standby_rig::*;

#[test]
fn the_standby_makes_the_checkpoints_until_it_is_gone() {
    for over in BOTH_WAYS {
        let (oak, ash) =
            (Site::new("snapCount=100\ntickTime=2000"), Site::new("snapCount=5000\ntickTime=600"));
        let (active, standby) = (oak.home.serve(), ash.follow(&oak, over));
        eventually("it is relied on", || active.figure("treering_standbys_checkpointing") == 1);

        fill(&active, "early", 1000);
        await_value(&standby, "/early-999", &"\x07".repeat(100));
        assert_eq!(oak.home.files("snapshots").len(), 1, "the active takes none of its own");

        fill(&active, "late", 4000);
        eventually("one is handed back", || oak.home.files("snapshots").len() == 2);
        assert!(oak.newest_snapshot() == ash.newest_snapshot());
        assert!(oak.home.files("log").len() > 1, "the log was rolled for it");
        oak.must(&["verify", "data"]);

        drop(standby);
        fill(&active, "alone", 200);
        eventually("the active takes over", || oak.home.files("snapshots").len() == 3);
    }
}

#[test]
fn a_round_that_fails_is_tried_again() {
    let (oak, ash) = (Site::new(""), Site::new("snapCount=100"));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    oak.home.shell("mv data/snapshots elsewhere");
    fill(&active, "node", 200);
    eventually("a round fails", || standby.messages().contains("a checkpoint failed"));

    oak.home.shell("mv elsewhere data/snapshots");
    eventually("a later one succeeds", || oak.home.files("snapshots").len() > 1);
}

#[test]
fn a_standby_that_cannot_write_snapshots_does_not_keep_rolling_the_actives_log() {
    let (oak, ash) = (Site::new(""), Site::new("snapCount=100"));
    let (active, standby) = (oak.home.serve(), ash.follow(&oak, Over::Directory));
    ash.home.shell("mv data/snapshots elsewhere && touch data/snapshots");
    fill(&active, "early", 200);
    eventually("its snapshot fails", || standby.messages().contains("a snapshot failed"));
    let segments = oak.home.files("log").len();

    for round in 0..10 {
        fill(&active, &format!("late-{round}"), 200);
        await_value(&standby, &format!("/late-{round}-199"), &"\x07".repeat(100));
    }
    assert_eq!(oak.home.files("log").len(), segments);
}

#[test]
fn the_active_adopts_no_checkpoint_that_is_damaged_foreign_or_ahead_of_it() {
    let (oak, elm, twin) = (Site::new(""), Site::new(""), Site::new("snapCount=10"));
    [&oak, &elm].iter().for_each(|site| site.home.serve().stop());
    twin.home.shell(&format!("cp -r {} data", oak.place(Over::Directory)));
    let (active, ahead) = (oak.home.serve(), twin.home.serve());
    fill(&ahead, "node", 100);
    eventually("its twin is ahead", || twin.home.files("snapshots").len() > 1);
    let mut damaged = oak.newest_snapshot();
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;

    for (number, offer) in [damaged, elm.newest_snapshot(), twin.newest_snapshot(), b"?".into()]
        .into_iter()
        .enumerate()
    {
        oak.home.write("offer", offer);
        oak.home.shell(&format!("mv offer data/snapshots/.{number}.offer"));
        eventually("it is refused", || {
            active.messages().matches("handed in is refused").count() > number
        });
    }
    oak.must(&["verify", "data"]);
}

#[test]
fn the_checkpoint_command_does_one_round_and_fetches_only_what_it_lacks() {
    for over in BOTH_WAYS {
        let (oak, tool) = (Site::new(""), Site::new(""));
        let (active, from) = (oak.home.serve(), oak.place(over));
        let round = || {
            tool.must(&[
                "checkpoint",
                "--from",
                &from,
                "--token-file",
                "token",
                "--data-dir",
                "data",
            ])
        };
        fill(&active, "early", 500);
        assert!(round().contains("has adopted a checkpoint of 504 nodes"));
        assert!(round().contains("already had"));
        assert_eq!(active.figure("treering_unmerged_log_bytes"), 0);

        let first_segment = tool.home.files("log").remove(0).with_extension("");
        fill(&active, "late", 500);
        assert!(round().contains("has adopted a checkpoint of 1004 nodes"));
        assert_eq!(tool.home.files("log")[0].with_extension(""), first_segment);

        drop(active);
        Client::new(&oak.home.serve()).must(get("/late-499"));
    }
}
