//! When one client sends its requests, and from when their latency counts.

use std::time::{Duration, Instant};

use super::{Args, Load};

/// The most that is outstanding while the nodes are made and removed.
const CHORE_DEPTH: usize = 1000;
const CHORE_BYTES: usize = 8 << 20;
/// The timer may be this late, which is not the server's fault.
const TIMER_SLACK: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Schedule {
    /// Whether its requests are the load, and not a chore.
    pub is_timed: bool,
    depth: usize,
    /// Nothing falls due after this.
    end: Option<Instant>,
    /// What is overdue is no longer sent after this.
    cut_off: Option<Instant>,
    /// At a fixed rate: when the next request is due, and the interval.
    pace: Option<(Instant, Duration)>,
    /// Whether the last wait was for a reply to make room.
    was_held_up: bool,
}

impl Schedule {
    pub fn for_chores(args: &Args) -> Self {
        let depth = (CHORE_BYTES / args.bytes.max(1) as usize).clamp(1, CHORE_DEPTH);
        Self { depth, ..Self::default() }
    }

    /// At a fixed rate, the clients take turns.
    pub fn for_client(args: &Args, client: usize, began: Instant) -> Self {
        let pace = args.rate.map(|rate| {
            let gaps = |count| Duration::from_secs_f64(count as f64 / rate.get() as f64);
            (began + gaps(client), gaps(args.clients.get()))
        });
        let end = (args.load != Load::Create).then(|| began + args.time);
        let cut_off = end.map(|end| if pace.is_some() { end + args.time } else { end });
        Self { is_timed: true, depth: args.depth.get(), end, cut_off, pace, was_held_up: false }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.cut_off.is_some_and(|cut_off| cut_off <= now)
            || self.pace.zip(self.end).is_some_and(|((next, _), end)| end <= next)
    }

    /// If a request is to be sent now, says from when its latency counts. So a server that holds a
    /// client up is charged for the requests that could not be sent.
    #[inline]
    pub fn take(&mut self, outstanding: usize, now: Instant) -> Option<Instant> {
        if outstanding == self.depth || self.is_over(now) {
            return None;
        }
        let Some((next, interval)) = &mut self.pace else { return Some(now) };
        let due = Some(*next).filter(|&due| due <= now)?;
        *next += *interval;
        Some(if self.was_held_up { due } else { now.min(due + TIMER_SLACK) })
    }

    /// Begins a wait for replies, and says when it has to end for the next request.
    pub fn wait(&mut self, outstanding: usize) -> Option<Instant> {
        self.was_held_up = outstanding == self.depth;
        self.pace.filter(|_| !self.was_held_up).map(|(next, _)| next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_charged_for_every_request_that_it_kept_back() {
        let (began, millis) = (Instant::now(), Duration::from_millis);
        let pace = Some((began, millis(10)));
        let mut schedule = Schedule { depth: 1, pace, ..Schedule::default() };
        assert_eq!(schedule.take(0, began), Some(began));
        assert_eq!((schedule.take(1, began + millis(10)), schedule.wait(1)), (None, None));

        let answered = began + millis(25);
        let sent = [(); 3].map(|()| schedule.take(0, answered));
        assert_eq!(sent, [Some(began + millis(10)), Some(began + millis(20)), None]);
        assert_eq!(schedule.wait(0), Some(began + millis(30)));
    }
}
