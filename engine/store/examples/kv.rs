//! A durable map from names to counters, with snapshots and purging. Run it twice.

use std::collections::BTreeMap;

use treering_store::{Contents, Malformed, Scope, StateMachine, Store};

#[derive(Default)]
struct Counters(BTreeMap<Vec<u8>, u64>);

/// A transaction is one pair, to be added. A slice is many, each with its total.
fn put_pair(key: &[u8], count: u64, out: &mut Vec<u8>) {
    out.extend([count.to_le_bytes(), (key.len() as u64).to_le_bytes()].as_flattened());
    out.extend(key);
}

fn take_pair(bytes: &mut &[u8]) -> Option<(Vec<u8>, u64)> {
    let mut number = || Some(u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?));
    let (count, len) = (number()?, number()?);
    Some((bytes.split_off(..len as usize)?.to_vec(), count))
}

impl StateMachine for Counters {
    const CONTENTS: Contents = Contents::new("counters", 1);
    type Output = u64;
    type Slice = Vec<(Vec<u8>, u64)>;

    fn apply(&mut self, mut txn: &[u8], scope: Scope<'_>) -> Result<u64, Malformed> {
        let (key, count) = take_pair(&mut txn).ok_or(Malformed::Truncated)?;
        if !scope.covers(&key) {
            return Ok(0); // The snapshot that is being loaded has counted this already.
        }
        let total = self.0.entry(key).or_default();
        *total = total.wrapping_add(count);
        Ok(*total)
    }

    fn capture(&self, from: &[u8], budget: usize, out: &mut Vec<u8>) -> Option<Vec<u8>> {
        for (key, &total) in self.0.range(from.to_vec()..) {
            if out.len() >= budget {
                return Some(key.clone());
            }
            put_pair(key, total, out);
        }
        None
    }

    fn decode(mut slice: &[u8]) -> Result<Self::Slice, Malformed> {
        let pairs = std::iter::from_fn(|| (!slice.is_empty()).then(|| take_pair(&mut slice)));
        pairs.collect::<Option<_>>().ok_or(Malformed::Truncated)
    }

    fn restore(&mut self, slice: Self::Slice) -> Result<(), Malformed> {
        self.0.extend(slice);
        Ok(())
    }
}

fn add(store: &Store<Counters>, key: &str, count: u64) -> treering_store::Pending<u64> {
    store.decide(|_, txn| put_pair(key.as_bytes(), count, txn))
}

fn main() -> treering_store::Result<()> {
    let store = Store::<Counters>::open("counters")?;
    println!("run number {}", add(&store, "runs", 1).wait()?);
    println!("there are {} counters", store.read(|counters| counters.0.len()));
    store.close()
}

/// Adding is not idempotent, so a replay that was merely "at least once" would count too high.
#[test]
fn additions_during_snapshots_are_counted_exactly_once() -> treering_store::Result<()> {
    let dir = tempfile::tempdir().expect("there is a temporary directory");
    let options = treering_store::Options { slice_bytes: 1, ..Default::default() };
    let store = Store::<Counters>::open_with(&dir, options)?;
    let add_one_to_each = || {
        let round: Vec<_> = (0..200).map(|key| add(&store, &key.to_string(), 1)).collect();
        round.into_iter().try_for_each(|added| added.wait().map(drop))
    };
    let mut rounds = 1;
    add_one_to_each()?;
    std::thread::scope(|scope| {
        let snapshot = scope.spawn(|| store.snapshot());
        while !snapshot.is_finished() {
            add_one_to_each()?;
            rounds += 1;
        }
        snapshot.join().expect("it does not panic")
    })?;
    store.close()?;

    let totals = Store::<Counters>::open(&dir)?
        .read(|counters| Vec::from_iter(counters.0.values().copied()));
    assert_eq!(totals, [rounds; 200]);
    Ok(())
}
