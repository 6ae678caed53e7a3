//! Reading what is there, on the real disk, while files come and go.

use std::fs;
use std::os::unix::fs::FileExt;

use treering_log::disk::{Access, Disk, OsDisk};
use treering_log::{Error, Log, LogId, Options, Record};

use crate::read_all;

fn replay(dir: &std::path::Path, options: Options) -> Result<Vec<(u64, Vec<u8>)>, Error> {
    let mut seen = Vec::new();
    let visit = |entry: treering_log::Entry<&[u8]>| {
        seen.push((entry.id.index, entry.data.to_vec()));
        Ok(())
    };
    Log::open_replaying::<Error>(dir, options, visit)?.close().map(|()| seen)
}

#[test]
fn a_long_log_with_batches_of_every_size_reads_back_whole_and_its_damage_is_found() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut noise = vec![0; 4 << 20];
    random.fill(&mut noise);
    let entry = |_| {
        let most = [100, 10_000, 300_000, 3 << 20]
            [random.usize(..40).saturating_sub(36).max(random.usize(..3))];
        noise[random.usize(..1 << 20)..][..random.usize(..most)].to_vec()
    };
    let entries: Vec<_> = (0..400).map(entry).collect();
    let log = Log::open(&dir).unwrap();
    entries.iter().for_each(|entry| _ = log.append(entry).unwrap());
    assert!(read_all(&log).unwrap() == entries);
    log.close().unwrap();
    let replayed = replay(dir.path(), Options::default()).unwrap();
    assert!(replayed.into_iter().eq((1..).zip(entries)));

    let second = fs::File::options().write(true).open(dir.path().join("000000000002.seg")).unwrap();
    second.write_all_at(&[0xa5; 8192], 9 << 20).unwrap();
    assert!(matches!(replay(dir.path(), Options::default()), Err(Error::Damaged(_))));
}

#[test]
fn a_replay_leaves_out_what_was_purged_or_withdrawn() {
    let (dir, options) =
        (tempfile::tempdir().unwrap(), Options { replicated: true, ..Options::default() });
    let log = Log::open_with(&dir, options.clone()).unwrap();
    let entry = |data: &'static str| Record::Entry { term: 1, kind: 0, data: data.as_bytes() };
    let id = |index| LogId { term: 1, index };
    for record in [
        entry("spring"),
        entry("summer"),
        entry("drought"),
        Record::TruncateAfter(id(2)),
        entry("autumn"),
        Record::Purge(id(1)),
    ] {
        log.submit_record(&record).unwrap();
    }
    log.close().unwrap();
    assert_eq!(
        replay(dir.path(), options).unwrap(),
        [(2, b"summer".into()), (3, b"autumn".into())]
    );
}

#[test]
fn removing_a_large_file_takes_nothing_from_those_who_still_have_it() {
    let (dir, disk, contents) = (tempfile::tempdir().unwrap(), OsDisk::default(), vec![7; 9 << 20]);
    let [open, mapped, linked, link] =
        ["open", "mapped", "linked", "link"].map(|name| dir.path().join(name));
    [&open, &mapped, &linked].into_iter().for_each(|path| fs::write(path, &contents).unwrap());
    let reader = fs::File::open(&open).unwrap();
    let mapper = disk.open(&mapped, Access::Read).unwrap();
    let mapping = mapper.map().unwrap();
    fs::hard_link(&linked, &link).unwrap();

    [&open, &mapped, &linked].into_iter().for_each(|path| disk.remove(path).unwrap());

    assert_eq!(reader.metadata().unwrap().len(), 9 << 20);
    assert!(mapping.fetch(0..9 << 20).unwrap() == contents);
    assert!(fs::read(&link).unwrap() == contents);
    disk.remove(&link).unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}
