//! The log alone, standalone or replicated, with a tailer in another process.

use std::time::Duration;

use treering_log::{
    Error, LogId, LogState, Options, Position, Reader, Record, Recovery, Result, Scanner, Tailer,
    Vote, Writer,
};

use crate::CRASHES_PER_SEED;
use crate::machine::{Files, Machine};

const DIR: &str = "/srv/log";

/// The log after some number of records. Entries are numbers in `Run::payloads`.
#[derive(Clone, Default)]
struct Model {
    state: LogState,
    /// Those after `state.purged`, each with its term.
    entries: Vec<(u64, usize)>,
}

impl Model {
    fn entry(&self, index: u64) -> Option<(u64, usize)> {
        self.entries.get(index.checked_sub(self.state.purged.index + 1)? as usize).copied()
    }

    fn id(&self, index: u64) -> LogId {
        self.entry(index).map_or(self.state.purged, |(term, _)| LogId { term, index })
    }
}

enum Ending {
    Abrupt,
    /// Everything is durable and vouched for, so any damage must be noticed.
    Drained,
}

struct Run {
    machine: Machine,
    replicated: bool,
    payloads: Vec<Vec<u8>>,
    /// The first is as far as was acknowledged. Each later one has one more record.
    models: Vec<Model>,
    term: u64,
    tailer: Option<Tailer>,
    tailed: Option<Position>,
}

pub fn run(seed: u64) -> Files {
    let (machine, models) = (Machine::new(seed), vec![Model::default()]);
    let mut run = Run {
        machine,
        replicated: seed % 2 == 1,
        payloads: Vec::new(),
        models,
        term: 0,
        tailer: None,
        tailed: None,
    };
    for _ in 0..CRASHES_PER_SEED {
        run.machine.plan_faults();
        let mut writer = None;
        let lived = run.live(&mut writer);
        if let Err(error) = &lived {
            let is_ours = matches!(error, Error::Io { .. } | Error::Full(_));
            assert!(run.machine.is_faulty && is_ours, "rule 3: {error}");
        }
        if run.machine.crash(writer) {
            run.tailer = None;
        }
        run.tail();
        run.check_chain_is_whole();
        if matches!(lived, Ok(Ending::Drained)) {
            run.check_damage_is_noticed();
        }
    }
    run.machine.disk.files()
}

fn open(machine: &mut Machine, replicated: bool) -> Result<Writer> {
    let recovery = Recovery::begin(DIR, Options { replicated, ..machine.log_options() })?;
    recovery.verify()?;
    recovery.finish()
}

impl Run {
    fn live(&mut self, writer: &mut Option<Writer>) -> Result<Ending> {
        let writer = writer.insert(open(&mut self.machine, self.replicated)?);
        self.check_recovered(writer);
        for _ in 0..self.machine.random.usize(..40) {
            for _ in 0..self.machine.random.usize(..4) {
                self.push(writer);
            }
            let now = self.machine.stepper.now();
            let stepped = match self.machine.random.u8(..8) {
                0 => writer.flush_and_wait(now),
                1..4 => writer.flush(now),
                _ => writer.reap(now).and_then(|()| writer.flush(now)),
            };
            self.acknowledge(writer);
            stepped.inspect_err(|_| {
                assert!(writer.flush(now).is_err(), "a failed log stays closed")
            })?;
            self.machine.idle();
            if self.machine.one_in(4) {
                self.tail();
            }
        }
        if self.machine.one_in(4) {
            writer.drain(self.machine.stepper.now())?;
            self.acknowledge(writer);
            assert_eq!(self.models.len(), 1, "a drained log has nothing outstanding");
            return Ok(Ending::Drained);
        }
        Ok(Ending::Abrupt)
    }

    fn push(&mut self, writer: &mut Writer) {
        let mut model = self.models.last().expect("there is always one").clone();
        let LogState { last, purged, committed, .. } = model.state;
        let random = &mut self.machine.random;
        let purgeable =
            if self.replicated { committed.index.max(purged.index) } else { last.index };
        let record = match (random.u8(..40), self.replicated) {
            (0..2, _) => Record::Purge(model.id(random.u64(purged.index..=purgeable))),
            (2..8, true) => Record::Commit(model.id(random.u64(purged.index..=last.index))),
            (8, true) => Record::Vote(Vote {
                term: self.term,
                candidate: random.u128(..),
                granted: random.bool(),
            }),
            (9, true) => Record::TruncateAfter(model.id(random.u64(purgeable..=last.index))),
            (10, true) if random.u8(..4) == 0 => {
                Record::Purge(LogId { term: self.term, index: last.index + random.u64(1..5) })
            }
            _ => {
                self.payloads.push(self.machine.data());
                model.entries.push((self.term, self.payloads.len() - 1));
                Record::Entry {
                    term: self.term,
                    kind: 0,
                    data: self.payloads.last().expect("it was just pushed"),
                }
            }
        };
        match record {
            Record::Purge(id) => {
                _ = model
                    .entries
                    .drain(..model.entries.len().min((id.index - purged.index) as usize))
            }
            Record::TruncateAfter(id) => {
                model.entries.truncate((id.index - purged.index) as usize);
                self.term += 1;
            }
            _ => {}
        }
        model.state = *writer.push(&record).expect("the record is allowed");
        assert_eq!(model.state.last.index, model.state.purged.index + model.entries.len() as u64);
        self.models.push(model);
    }

    fn acknowledge(&mut self, writer: &Writer) {
        self.models.drain(..(writer.durable().records - self.models[0].state.records) as usize);
        assert_eq!(*writer.durable(), self.models[0].state);
    }

    fn check_recovered(&mut self, writer: &Writer) {
        let (recovered, acknowledged) = (writer.durable().records, self.models[0].state.records);
        assert!(
            recovered >= acknowledged,
            "rule 1: {acknowledged} records were acknowledged, and {recovered} are left"
        );
        assert!(
            recovered - acknowledged < self.models.len() as u64,
            "rule 1: there are records that nobody wrote"
        );
        // What recovery has served counts as acknowledged.
        self.acknowledge(writer);
        self.models.truncate(1);
        self.check_entries(&self.machine);
    }

    /// Reads the whole log, and then from somewhere in the middle.
    fn check_entries(&self, machine: &Machine) {
        let LogState { last, purged, .. } = self.models[0].state;
        let dir = machine.observe(DIR);
        for first in
            [purged.index + 1, machine.random.clone().u64(purged.index + 1..=last.index + 1)]
        {
            let mut reader = Reader::open(&dir, first).expect("the log can be read");
            for index in first..=last.index {
                let entry = reader
                    .next_entry()
                    .expect("the log can be read")
                    .expect("rule 1: an entry is missing");
                let (term, payload) = self.models[0].entry(index).expect("the model has it");
                assert!(
                    (entry.id, entry.data) == (LogId { term, index }, &self.payloads[payload]),
                    "rule 1: entry {index} differs"
                );
            }
            assert!(
                reader.next_entry().expect("the log can be read").is_none(),
                "rule 1: there is an entry too many"
            );
        }
    }

    /// As `treering verify` does, this reads the segments that recovery has no need of too.
    fn check_chain_is_whole(&self) {
        let dir = self.machine.observe(DIR);
        let scanned = Scanner::open(&dir).and_then(|mut scanner| {
            while scanner.next_record()?.is_some() {}
            scanner.check_reaches_back()
        });
        assert!(matches!(scanned, Ok(()) | Err(Error::NoLog(_))), "rule 3: {scanned:?}");
    }

    /// Follows the log as far as it goes. All that the tailer returns must be acknowledged already.
    fn tail(&mut self) {
        let dir = self.machine.observe(DIR);
        let mut tailer =
            match self.tailer.take().map_or_else(|| Tailer::open(&dir, self.tailed), Ok) {
                Ok(tailer) => tailer,
                Err(Error::NoLog(_)) => return,
                // A log that was never synced may have been lost, and made anew.
                Err(Error::OtherHistory { .. }) if self.tailed.is_some_and(|at| at.index == 1) => {
                    return self.tailed = None;
                }
                Err(error) => return self.skip_purged(&error),
            };
        loop {
            self.tailed = Some(tailer.position());
            match tailer.next_entry(Duration::ZERO) {
                Ok(None) => return self.tailer = Some(tailer),
                Ok(Some(entry)) => self.check_tailed(entry.id, &entry.data),
                Err(error) => return self.skip_purged(&error),
            }
        }
    }

    fn check_tailed(&mut self, id: LogId, data: &[u8]) {
        assert_eq!(
            Some(id.index),
            self.tailed.map(|at| at.index),
            "the tailer skips and repeats nothing"
        );
        let is_committed = |model: &Model| match self.replicated {
            true => id.index <= model.state.committed.index,
            false => id.index <= model.state.last.index,
        };
        let place = self
            .models
            .iter()
            .position(is_committed)
            .expect("the tailer returns only what is committed");
        if let Some((term, payload)) = self.models[place].entry(id.index) {
            assert!(
                (id.term, data) == (term, &self.payloads[payload]),
                "the tailer's entry {} differs",
                id.index
            );
        }
        // A standalone log must keep whatever a tailer has seen.
        self.models.drain(..if self.replicated { 0 } else { place });
    }

    fn skip_purged(&mut self, error: &Error) {
        let Error::Purged { wanted, first } = *error else { panic!("the tailer failed: {error}") };
        let purged = self.models.last().expect("there is always one").state.purged.index;
        assert!(wanted < first && first <= purged + 1, "{error}, but only {purged} were purged");
        self.tailed = self.tailed.map(|at| Position { index: first, ..at });
    }

    fn check_damage_is_noticed(&mut self) {
        let (mut damaged, file) = self.machine.with_damage();
        let before = damaged.disk.files();
        match open(&mut damaged, self.replicated) {
            Ok(writer) => {
                assert_eq!(
                    *writer.durable(),
                    self.models[0].state,
                    "rule 3: damage to {file} was passed off"
                );
                self.check_entries(&damaged);
            }
            Err(error) => {
                let stem = file.trim_end_matches('z');
                assert!(
                    matches!(error, Error::Damaged(_)) && error.to_string().contains(stem),
                    "rule 4: {file}: {error}"
                );
                assert!(damaged.disk.files() == before, "rule 4: a refusal changed the files");
            }
        }
        damaged.crash(());
    }
}
