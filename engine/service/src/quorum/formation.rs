//! How a member comes by its cluster and its store.
//!
//! A cluster is founded only when every configured member is there to say that it has none. So two
//! emptied members cannot found a second one while the third is away.

use std::collections::BTreeMap;

use tokio::time::sleep;
use treering_format::quorum::{Charter, Hello, Roster};
use treering_store::log::{Identity, LogId, Platform};
use treering_store::tree::Keeper;

use super::home::Home;
use super::links::Links;
use crate::{Error, Result};

/// Waits for the other members as long as it has to. `damage` is what ended its last run, if anything.
pub(super) async fn join(
    home: &mut Home<'_>,
    links: &Links,
    platform: &Platform,
    mut damage: Option<Error>,
) -> Result<(Keeper, Charter)> {
    links.hello.borrow_mut().from = Some(home.file.id);
    let charter = match home.file.charter {
        Some(charter) => charter,
        None => find_or_found(home, links, platform).await?,
    };
    links.hello.borrow_mut().charter = Some(charter);
    loop {
        let was_made = home.file.has_store;
        let error = match damage.take().map_or_else(|| home.open_store(&charter), Err) {
            Err(error) if error.is_damage() && was_made => error,
            opened => return Ok((opened?, charter)),
        };
        // Its files may hold the only copy of a write unless a majority is there without it.
        tracing::error!(
            "{}. This member will be repaired once the others have a leader",
            error.brief()
        );
        let leads = |peer: &Hello| peer.is_leading && links.check_cluster(peer).is_ok();
        while !links.reach_others().await.iter().any(|link| leads(&link.peer)) {
            sleep(links.times.heartbeat).await;
        }
        home.start_over()?;
        links.hello.borrow_mut().from = Some(home.file.id);
    }
}

async fn find_or_found(home: &mut Home<'_>, links: &Links, platform: &Platform) -> Result<Charter> {
    let seed = home.seed()?;
    links.hello.borrow_mut().seed = seed;
    for round in 1_u64.. {
        let own = links.hello.borrow().clone();
        let others = links.reach_others().await.into_iter().map(|link| link.peer);
        let present =
            others.chain([own]).filter_map(|hello| Some((hello.from?.number, hello))).collect();
        match judge(&present, links.ensemble.my_id) {
            Verdict::Join(charter) if seed.is_some() && seed != charter.seed => {
                return Err(Error::OtherState);
            }
            Verdict::Join(charter) => {
                return home.update(|file| file.charter = Some(charter)).map(|()| charter);
            }
            Verdict::Found => return found(home, links, &present, platform),
            // Members are seldom started in the same instant, so nothing is said at first.
            Verdict::Wait(why) if round > 20 => {
                links.complain(format!("no cluster can be formed yet: {why}"))
            }
            Verdict::Wait(_) => {}
        }
        sleep(links.times.heartbeat).await;
    }
    unreachable!("there is no last round")
}

enum Verdict {
    Join(Charter),
    Found,
    Wait(String),
}

/// `present` has this member's own hello too.
fn judge(present: &BTreeMap<u64, Hello>, own: u64) -> Verdict {
    let mut charters = present.values().filter_map(|hello| hello.charter);
    if let Some(charter) = charters.next() {
        return match charters.all(|other| other == charter) {
            true => Verdict::Join(charter),
            false => Verdict::Wait("the other members belong to different clusters".into()),
        };
    }
    match founder(present, &present[&own].configured) {
        Ok(founder) if founder == own => Verdict::Found,
        Ok(founder) => Verdict::Wait(format!("member {founder} is to found it")),
        Err(why) => Verdict::Wait(why),
    }
}

/// The first voter that has the data, if any has, or else why there can be none yet.
fn founder(
    present: &BTreeMap<u64, Hello>,
    configured: &BTreeMap<u64, bool>,
) -> Result<u64, String> {
    if let Some(absent) = configured.keys().find(|number| !present.contains_key(number)) {
        return Err(format!(
            "member {absent} does not answer, and a new cluster needs all of its members"
        ));
    }
    if let Some((other, _)) = present.iter().find(|(_, hello)| hello.configured != *configured) {
        return Err(format!("member {other} has other server.N lines"));
    }
    let mut seeded = present.iter().filter_map(|(number, hello)| Some((number, hello.seed?)));
    let first_seeded = seeded.next();
    if let Some((first, ours)) = first_seeded
        && let Some((second, theirs)) = seeded.find(|(_, seed)| *seed != ours)
    {
        return Err(format!(
            "members {first} and {second} hold different data, at zxids {:#x} and {:#x}; \
             keep it on one, and empty the others",
            ours.zxid, theirs.zxid
        ));
    }
    let seed = first_seeded.map(|(_, seed)| seed);
    let mut voters = configured.iter().filter(|(_, is_observer)| !**is_observer);
    let founder =
        voters.find(|(number, _)| present[number].seed == seed).map(|(&number, _)| number);
    founder.ok_or_else(|| "only an observer holds the data; give it to a member that votes".into())
}

/// The others know of no roster until they have the founder's snapshot, so only it can be elected.
fn found(
    home: &mut Home<'_>,
    links: &Links,
    present: &BTreeMap<u64, Hello>,
    platform: &Platform,
) -> Result<Charter> {
    let store = home.standalone()?;
    let charter = Charter {
        cluster: platform.random_u128(),
        identity: Identity { replicated: true, ..store.identity },
        seed: store.seed,
        founded_at: store.last_index + 1,
    };
    let ids = present.values().filter_map(|hello| hello.from);
    let members: BTreeMap<_, _> = ids.zip(links.ensemble.members.values().cloned()).collect();
    let voters =
        members.iter().filter(|(_, member)| !member.is_observer).map(|(&id, _)| id).collect();
    let roster =
        Roster { at: LogId { term: 0, index: charter.founded_at }, voters: vec![voters], members };
    home.update(|file| {
        (file.charter, file.has_store, file.founding) = (Some(charter), true, Some(roster))
    })?;
    tracing::info!("founded a cluster of {} members", present.len());
    Ok(charter)
}
