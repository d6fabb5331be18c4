//! When a polling source asks its peer: the option `every:`, and the pauses after failures.
//!
//! ```text
//! let mut schedule = PollSchedule::new(every, context.clock.clone());
//! while schedule.wait(&stopped) {    // in a task: loop { schedule.due().await; … }
//!     match ask() {
//!         Ok(reply) => schedule.answered(),
//!         Err(cause) => schedule.failed(),
//!     }
//! }
//! ```

use dsm_net::Backoff;
use dsm_runtime::cron::CronTimes;
use dsm_runtime::{Args, ArrivalClock, Kind, Parameter, Problem, Type, Value, time};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

/// In milliseconds, as are the spans below.
const SHORTEST_INTERVAL: i64 = 10;
/// However short its interval, a peer that keeps failing is left alone for this long.
const REST: i64 = 10_000;
/// A shorter step back of the wall clock corrects one that was about right, so the next cron time stays as it is.
const CORRECTION: i64 = 5 * 60_000;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);
/// How soon the wait for a cron time notices a step of the wall clock.
const LONGEST_CRON_SLEEP: Duration = Duration::from_secs(5);

/// The value of `every:`.
#[derive(Clone)]
pub(crate) enum Every {
    /// In milliseconds.
    Interval(i64),
    Cron(Arc<CronTimes>),
}

impl Every {
    /// `help` is the connector's own sentence, such as "Asks the device this often."
    pub fn parameter(help: &str) -> Parameter {
        let forms = "It is a duration, or a cron pattern in quotes, in the network's zone.";
        Parameter::new("every", Kind::Expr, &format!("{help} {forms}"))
    }

    /// None if `every:` is not given.
    pub fn from_args(args: &Args<'_>) -> Result<Option<Self>, Problem> {
        let Some(snippet) = args.snippet("every") else { return Ok(None) };
        let expr = args.compile(snippet, None, &mut ())?;
        let every = match (expr.ty(), expr.eval(&())) {
            // The network is only being checked, so any value will do.
            (_, Value::Null) if args.awaits_env() => Ok(Self::Interval(time::DAY)),
            (_, Value::Text(pattern)) => Self::cron(&pattern, args),
            (Some(Type::Duration), value) => Self::interval(value.as_int().unwrap_or(0)),
            _ => Err(Problem::new("`every` is a duration or a cron pattern")
                .hint("write `every: 5min`, or `every: \"15 13 * * *\"`")),
        };
        every.map(Some).map_err(|problem| snippet.blame(problem))
    }

    fn interval(span: i64) -> Result<Self, Problem> {
        if span < SHORTEST_INTERVAL {
            return Err(Problem::new(format!("`every` must be at least {}", time::duration_text(SHORTEST_INTERVAL))));
        }
        Ok(Self::Interval(span.min(time::MAX)))
    }

    fn cron(pattern: &str, args: &Args<'_>) -> Result<Self, Problem> {
        let hint = "give minute, hour, day, month and weekday, as in \"15 13 * * *\", or a duration without quotes";
        let times = CronTimes::parse(pattern, args.zone()).map_err(|problem| problem.hint(hint))?;
        times.next(0).ok_or_else(|| Problem::new("bad schedule: no date matches it"))?;
        Ok(Self::Cron(times.into()))
    }
}

/// A reading of the two clocks, in milliseconds.
#[derive(Clone, Copy)]
struct Moment {
    wall: i64,
    elapsed: i64,
}

/// Says when the next poll is due. The first is due at once, and each stays due until its outcome is told.
///
/// The next time is chosen when a poll has ended. So the times that a slow poll or a step of the clock passes over are
/// skipped, and never pile up.
pub(crate) struct PollSchedule {
    clock: Arc<ArrivalClock>,
    times: PollTimes,
}

#[allow(dead_code, reason = "which of these a build uses depends on its connectors")]
impl PollSchedule {
    pub fn new(every: Every, clock: Arc<ArrivalClock>) -> Self {
        let times = PollTimes::new(every, read(&clock));
        Self { clock, times }
    }

    /// How long to sleep before asking this again. It is zero when a poll is due.
    pub fn time_left(&mut self) -> Duration {
        self.times.time_left(read(&self.clock))
    }

    /// Blocks until a poll is due, and returns true. Returns false as soon as the sender of `stopped` sends or is dropped.
    pub fn wait(&mut self, stopped: &Receiver<()>) -> bool {
        loop {
            let left = self.time_left();
            if stopped.recv_timeout(left) != Err(RecvTimeoutError::Timeout) {
                return false;
            }
            if left.is_zero() {
                return true;
            }
        }
    }

    /// Waits until a poll is due. It can be cancelled, as in `select!`.
    pub async fn due(&mut self) {
        loop {
            match self.time_left() {
                Duration::ZERO => return,
                left => tokio::time::sleep(left).await,
            }
        }
    }

    /// The peer has answered, even if with something that is rejected. The next poll is at the next regular time.
    pub fn answered(&mut self) {
        self.times.answered(read(&self.clock));
    }

    /// The poll has failed. It is tried again after a pause that doubles from 1 s, but no later than the next regular time,
    /// or than 10 s from now if that is later.
    pub fn failed(&mut self) {
        self.failed_for(Duration::ZERO);
    }

    /// As [`failed`](Self::failed), where the peer has asked to be left alone for this long.
    pub fn failed_for(&mut self, span: Duration) {
        self.times.failed(read(&self.clock), span);
    }

    /// As [`failed`](Self::failed), where an attempt before the next regular time could do harm, as with a wrong password.
    pub fn refused(&mut self) {
        let now = read(&self.clock);
        let regular = self.times.regular(now).span_from(now);
        self.times.failed(now, Duration::from_millis(regular.unsigned_abs()));
    }
}

fn read(clock: &ArrivalClock) -> Moment {
    Moment { wall: clock.now(), elapsed: clock.elapsed() }
}

/// The arithmetic of a schedule, apart from any clock.
struct PollTimes {
    every: Every,
    /// The elapsed time from which intervals are counted.
    start: i64,
    next: Next,
    backoff: Backoff,
}

enum Next {
    /// At this elapsed time.
    Elapsed(i64),
    /// At this time of the wall clock.
    Wall { at: i64, chosen: Moment },
}

impl PollTimes {
    fn new(every: Every, now: Moment) -> Self {
        let backoff = Backoff::between(FIRST_RETRY, LONGEST_RETRY);
        Self { every, start: now.elapsed, next: Next::Elapsed(now.elapsed), backoff }
    }

    fn time_left(&mut self, now: Moment) -> Duration {
        if let Next::Wall { chosen, .. } = self.next
            && (now.elapsed - chosen.elapsed) - (now.wall - chosen.wall) >= CORRECTION
        {
            self.next = self.regular(now);
        }
        let left = Duration::from_millis(self.next.span_from(now).max(0).unsigned_abs());
        if matches!(self.next, Next::Wall { .. }) { left.min(LONGEST_CRON_SLEEP) } else { left }
    }

    fn answered(&mut self, now: Moment) {
        self.backoff.reset();
        self.next = self.regular(now);
    }

    fn failed(&mut self, now: Moment, asked_for: Duration) {
        let latest = self.regular(now).span_from(now).max(REST);
        let pause = milliseconds(self.backoff.pause()).min(latest).max(milliseconds(asked_for));
        self.next = Next::Elapsed(now.elapsed.saturating_add(pause));
    }

    /// The first regular time after now.
    fn regular(&self, now: Moment) -> Next {
        match &self.every {
            Every::Interval(span) => Next::Elapsed(now.elapsed + span - (now.elapsed - self.start) % span),
            Every::Cron(times) => Next::Wall { at: times.next(now.wall + 1).unwrap_or(time::MAX), chosen: now },
        }
    }
}

impl Next {
    fn span_from(&self, now: Moment) -> i64 {
        match self {
            Self::Elapsed(at) => at - now.elapsed,
            Self::Wall { at, .. } => at - now.wall,
        }
    }
}

fn milliseconds(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: i64 = 3_600_000;

    fn at(elapsed: i64) -> Moment {
        Moment { wall: elapsed, elapsed }
    }

    fn daily_at_one_in_oslo() -> Every {
        Every::Cron(CronTimes::parse("0 13 * * *", time::zone("Europe/Oslo").unwrap()).unwrap().into())
    }

    #[test]
    fn an_interval_starts_at_once_keeps_its_beat_and_skips_what_a_slow_poll_missed() {
        let mut times = PollTimes::new(Every::Interval(1000), at(50));
        assert!(times.time_left(at(50)).is_zero());
        times.answered(at(80));
        assert_eq!(times.time_left(at(80)).as_millis(), 970);
        assert_eq!(times.time_left(Moment { wall: HOUR, elapsed: 80 }).as_millis(), 970);
        times.answered(at(7250));
        assert_eq!(times.time_left(at(7250)).as_millis(), 800);
    }

    #[test]
    fn a_cron_time_is_local_and_follows_the_steps_of_the_clock() {
        let mut times = PollTimes::new(daily_at_one_in_oslo(), at(0));
        assert!(times.time_left(at(0)).is_zero());
        times.answered(at(0));
        assert_eq!(times.time_left(at(12 * HOUR - 1)).as_millis(), 1);

        let days_ahead = Moment { wall: 100 * time::DAY + 12 * HOUR, elapsed: 5 };
        assert!(times.time_left(days_ahead).is_zero());
        times.answered(days_ahead);
        let corrected = Moment { wall: days_ahead.wall - 2000, elapsed: 6 };
        assert_eq!(times.time_left(corrected), LONGEST_CRON_SLEEP);
        assert_eq!(times.time_left(Moment { wall: 12 * HOUR - 300, elapsed: 7 }).as_millis(), 300);
    }

    #[test]
    fn failures_are_retried_ever_later_up_to_the_interval() {
        for (interval, longest) in [(100, REST), (60_000, 60_000)] {
            let mut times = PollTimes::new(Every::Interval(interval), at(0));
            let mut pause = |asked_for| {
                times.failed(at(0), asked_for);
                milliseconds(times.time_left(at(0)))
            };
            assert!((500..=1000).contains(&pause(Duration::ZERO)));
            assert_eq!((0..20).map(|_| pause(Duration::ZERO)).last(), Some(longest));
            assert_eq!(pause(Duration::from_secs(900)), 900_000);
            times.answered(at(0));
            times.failed(at(0), Duration::ZERO);
            assert!(times.time_left(at(0)) <= FIRST_RETRY);
        }
    }
}
