//! Appending, reading, rolling and purging, on the real disk.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake};
use std::thread;
use std::time::Duration;

use tempfile::{TempDir, tempdir};
use treering_log::{
    Contents, Error, Log, LogId, MAX_ENTRY, Options, Pending, Platform, Record, Result, Scanner,
    Vote,
};

use crate::{eventually, every_io_path, read_all, ring};

fn scratch() -> TempDir {
    tempdir().expect("there is a temporary directory")
}

/// The first index of each segment.
fn segment_starts(dir: &TempDir) -> Vec<u64> {
    let dir = Platform::default().directory(dir);
    let start = |sequence| Some(Scanner::open_at(&dir, sequence).ok()?.header().first_index);
    Scanner::segments(&dir)
        .expect("the directory can be listed")
        .into_iter()
        .filter_map(start)
        .collect()
}

#[test]
fn many_threads_append_and_each_finds_its_entries_at_their_indexes() -> Result<()> {
    for options in every_io_path() {
        let dir = scratch();
        let log = Log::open_with(&dir, options.clone())?;
        let append_some = |thread: u64| {
            (0..50).map(|n| Ok((log.append(&ring(100 * thread + n))?, 100 * thread + n))).collect()
        };
        let appended: Result<Vec<Vec<(u64, u64)>>> = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..8).map(|thread| scope.spawn(move || append_some(thread))).collect();
            threads.into_iter().map(|thread| thread.join().expect("it does not panic")).collect()
        });
        log.close()?;

        let entries = read_all(&Log::open_with(&dir, options)?)?;
        assert_eq!(entries.len(), 400);
        assert!(
            appended?.concat().into_iter().all(|(index, n)| entries[index as usize - 1] == ring(n))
        );
    }
    Ok(())
}

#[test]
fn entries_that_are_appended_together_stay_together_across_batches_and_segments() -> Result<()> {
    for options in every_io_path() {
        let dir = scratch();
        let log = &Log::open_with(&dir, Options { segment_bytes: 64 << 10, ..options })?;
        let append_groups = move |thread: u8| {
            let entry = [thread; 1000];
            let group = [&entry[..]; 100];
            [log.append_all(&group), log.submit_all(&group).and_then(Pending::wait)]
        };
        let threads = thread::scope(|scope| {
            let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || append_groups(thread)));
            threads.map(|thread| thread.join().expect("it does not panic"))
        });

        let entries = read_all(log)?;
        assert_eq!(entries.len(), 800);
        for (thread, lasts) in (0..).zip(threads) {
            for last in lasts {
                let group = &entries[..last? as usize];
                assert!(group[group.len() - 100..].iter().all(|entry| *entry == [thread; 1000]));
            }
        }
    }
    Ok(())
}

#[test]
fn entries_that_are_too_large_together_are_all_refused() -> Result<()> {
    let dir = scratch();
    let log = Log::open(&dir)?;
    assert_eq!(log.append_all(&[b"spring", b"summer"])?, 2);

    let refused = log.append_all(&[b"autumn", &vec![0; MAX_ENTRY]]);
    assert!(matches!(refused, Err(Error::TooLarge(_))));
    assert_eq!(log.append_all(&[])?, 2);
    assert_eq!(read_all(&log)?, [b"spring", b"summer"]);
    Ok(())
}

#[test]
fn a_log_written_one_way_is_continued_by_the_others_and_each_says_which_it_is() -> Result<()> {
    let dir = scratch();
    let mut ways = Vec::new();
    for (n, options) in (1..).zip(every_io_path()) {
        let log = Log::open_with(&dir, options)?;
        assert_eq!(log.append(&ring(n))?, n);
        assert_eq!(read_all(&log)?, (1..=n).map(ring).collect::<Vec<_>>());
        ways.push(log.describe_io().to_owned());
    }
    let has_excuse = ways[0].contains("refuse") || ways[0].contains("only on Linux");
    assert!(ways[0] == "io_uring with O_DIRECT" || has_excuse, "{ways:?}");
    assert!(ways[1].starts_with("plain writes and fdatasync"), "{ways:?}");
    assert_eq!(ways[2], "plain writes and fdatasync (O_DIRECT is turned off)");
    Ok(())
}

#[test]
fn pipelined_entries_complete_in_order_under_a_bare_executor() -> Result<()> {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    for options in every_io_path() {
        let dir = scratch();
        let log = Log::open_with(&dir, options)?;
        let mut pending: Vec<Pending> =
            (1..=500).map(|n| log.submit(&ring(n))).collect::<Result<_>>()?;

        let (mut last, waker) =
            (pin!(pending.remove(499)), Arc::new(Unpark(thread::current())).into());
        let index = loop {
            match last.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(index) => break index?,
                Poll::Pending => thread::park(),
            }
        };
        assert_eq!(index, 500);
        assert!(pending.iter().all(Pending::is_durable));
    }
    Ok(())
}

#[test]
fn reading_starts_at_any_index_in_dense_and_in_compacted_segments() -> Result<()> {
    let dir = scratch();
    let log = Log::open_with(&dir, Options { segment_bytes: 1 << 20, ..Options::default() })?;
    let data = |n: u64| if n <= 400 { n.to_string().into_bytes() } else { ring(n) };
    (1..=400).try_for_each(|n| log.append(&data(n)).map(drop))?;
    (401..=1200).try_for_each(|n| log.submit(&data(n)).map(drop))?;
    eventually("the padded segment is compacted", || dir.path().join("000000000001.segz").exists());

    for index in (1..=1200).step_by(7) {
        assert_eq!(
            log.read_from(index)?.next_entry()?.map(|entry| entry.data),
            Some(&data(index)[..])
        );
    }
    assert!(log.read_from(1201)?.next_entry()?.is_none());
    Ok(())
}

#[test]
fn a_segment_rolls_at_exactly_its_count() -> Result<()> {
    let dir = scratch();
    let log = Log::open_with(
        &dir,
        Options { segment_entries: 10, segment_bytes: 1 << 20, ..Options::default() },
    )?;
    (1..=35).try_for_each(|_| log.submit(b"ring").map(drop))?;
    log.close()?;
    assert_eq!(segment_starts(&dir), [1, 11, 21, 31]);
    Ok(())
}

#[test]
fn a_segment_rolls_at_its_size_and_a_larger_entry_gets_a_larger_one() -> Result<()> {
    let dir = scratch();
    let log = Log::open_with(&dir, Options { segment_bytes: 64 << 10, ..Options::default() })?;
    let entries = [vec![1; 40_000], vec![2; 40_000], vec![3; 500_000], vec![4]];
    entries.iter().try_for_each(|entry| log.append(entry).map(drop))?;
    assert_eq!(read_all(&log)?, entries);
    log.close()?;
    assert_eq!(segment_starts(&dir), [1, 2, 3, 4]);
    Ok(())
}

#[test]
fn a_segment_rolls_at_its_age_and_an_empty_one_does_not() -> Result<()> {
    let dir = scratch();
    let segment_age = Duration::from_millis(10);
    let log = Log::open_with(
        &dir,
        Options { segment_age, segment_bytes: 64 << 10, ..Options::default() },
    )?;
    log.append(b"ring")?;
    eventually("it has rolled", || segment_starts(&dir) == [1, 2]);
    thread::sleep(10 * segment_age);
    assert_eq!(segment_starts(&dir), [1, 2]);
    Ok(())
}

#[test]
fn a_purge_removes_whole_segments_and_outlives_a_restart() -> Result<()> {
    let (dir, options) = (
        scratch(),
        Options { segment_entries: 10, segment_bytes: 128 << 10, ..Options::default() },
    );
    let log = Log::open_with(&dir, options.clone())?;
    (1..=35).try_for_each(|n| log.append(&ring(n)).map(drop))?;
    log.purge_through(25)?;
    log.close()?;
    assert_eq!(segment_starts(&dir), [21, 31]);

    let log = Log::open_with(&dir, options)?;
    assert!(matches!(log.read_from(25), Err(Error::Purged { wanted: 25, first: 26 })));
    assert_eq!(read_all(&log)?, (26..=35).map(ring).collect::<Vec<_>>());
    assert!(matches!(log.purge_through(36), Err(Error::Misuse(_))));
    Ok(())
}

#[test]
fn a_replicated_log_keeps_its_vote_and_forgets_what_was_truncated() -> Result<()> {
    let (dir, options) =
        (scratch(), Options { replicated: true, segment_bytes: 64 << 10, ..Options::default() });
    let log = Log::open_with(&dir, options.clone())?;
    let (vote, first) =
        (Vote { term: 2, candidate: 7, granted: false }, LogId { term: 1, index: 1 });
    for record in [
        Record::Entry { term: 1, kind: 0, data: b"kept" },
        Record::Entry { term: 1, kind: 0, data: b"overruled" },
        Record::Commit(first),
        Record::Vote(vote),
        Record::TruncateAfter(first),
        Record::Entry { term: 2, kind: 0, data: b"instead" },
    ] {
        log.submit_record(&record)?;
    }
    assert!(matches!(
        log.submit_record(&Record::TruncateAfter(LogId::default())),
        Err(Error::Misuse(_))
    ));
    log.close()?;

    let log = Log::open_with(&dir, options)?;
    assert_eq!(read_all(&log)?, [&b"kept"[..], b"instead"]);
    let state = log.state();
    assert_eq!(
        (state.vote, state.committed, state.last),
        (Some(vote), first, LogId { term: 2, index: 2 })
    );
    Ok(())
}

#[test]
fn an_entry_over_the_limit_is_refused_and_the_log_goes_on() -> Result<()> {
    let dir = scratch();
    let log = Log::open(&dir)?;
    assert!(matches!(log.append(&vec![0; MAX_ENTRY + 1]), Err(Error::TooLarge(_))));
    assert_eq!(log.append(&vec![7; MAX_ENTRY])?, 1);
    assert_eq!(log.append(b"")?, 2);
    log.close()?;
    assert_eq!(
        read_all(&Log::open(&dir)?)?.iter().map(Vec::len).collect::<Vec<_>>(),
        [MAX_ENTRY, 0]
    );
    Ok(())
}

#[test]
fn a_directory_has_one_writer_and_one_kind_of_contents() -> Result<()> {
    let dir = scratch();
    let log = Log::open(&dir)?;
    assert!(matches!(Log::open(&dir), Err(Error::Locked(path)) if path == dir.path()));
    log.close()?;

    let other = Options { contents: Contents::new("leaves", 2), ..Options::default() };
    let refusal = Log::open_with(&dir, other).err().expect("it is refused").to_string();
    assert!(refusal.ends_with("holds opaque version 1, not leaves version 2"), "{refusal}");
    Ok(())
}

#[test]
fn a_log_at_its_very_last_index_refuses_more_and_still_opens() -> Result<()> {
    let (dir, options) =
        (scratch(), Options { replicated: true, segment_bytes: 64 << 10, ..Options::default() });
    let (log, last) =
        (Log::open_with(&dir, options.clone())?, LogId { term: 1, index: i64::MAX as u64 });
    log.submit_record(&Record::Purge(last))?;
    assert!(matches!(log.append(b"one too many"), Err(Error::Misuse(_))));
    log.close()?;
    assert_eq!(Log::open_with(&dir, options)?.state().last, last);
    Ok(())
}
