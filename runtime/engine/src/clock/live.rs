//! Admits records on the arrival clock: gives each its time and its place in the stream, and catches up after downtime.
//!
//! A record's place is its arrival, so nothing waits and each sender's order is kept. While a source catches up, its clock
//! stands still and the records that a peer had kept take the places of their stamps.

use crate::clock::stamps::{OLDEST, SenderClocks, Stamped};
use crate::clock::timeline::{CLOCK_SKEW, RECENT};
use crate::tuple::{Freshness, Late, Origin, Tuple};
use crate::{Intake, Source, time};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

/// How many milliseconds a source that is catching up waits for a peer that sends nothing.
const PATIENCE: i64 = 30_000;
/// After a freeze, a source reads what has waited for this many milliseconds. It goes on while records come within `THAW_GAP`
/// of each other, for up to a tenth of the freeze.
const THAW: i64 = 500;
const THAW_GAP: i64 = 100;

/// Catching up after a freeze. Nothing marks the end of what has waited in a socket, so that goes by time.
#[derive(Clone, Copy)]
struct Thaw {
    frozen_since: i64,
    /// No record puts the end off beyond this arrival time.
    latest_end: i64,
    input_has_waited: bool,
    peer_keeps_input: bool,
}

/// The part of a live intake that a checkpoint holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct LiveState {
    /// The arrival time of the last poll.
    pub polled: Option<i64>,
    /// When the source stopped listening, until it has all that its peer kept since.
    deaf_since: Option<i64>,
    /// While it catches up: the arrival time at which it gives up on a silent peer.
    pub gives_up: Option<i64>,
    clocks: SenderClocks,
    /// That of the held tuples which are not new, by their number.
    pub freshness: BTreeMap<u64, Freshness>,
}

/// Where the records of this poll come from.
#[derive(Default)]
pub(crate) struct Delivery {
    sender: String,
    was_kept: bool,
    /// See [`Intake::were_kept_since`].
    kept_since: Option<i64>,
    /// See [`Intake::are_repeats`].
    pub repeat: Option<u32>,
    pub clock_is_unset: bool,
    /// While it catches up: the place of each sender's last record.
    places: HashMap<String, i64>,
    thaw: Option<Thaw>,
}

impl Delivery {
    pub fn begin_poll(&mut self) {
        self.sender.clear();
        self.was_kept = false;
        self.kept_since = None;
        self.repeat = None;
    }
}

impl Intake {
    /// Names the sender of the records that follow in this poll, such as a topic or a peer's address. A wrong clock is told
    /// by sender.
    pub fn sent_by(&mut self, sender: &str) {
        if self.admission.live {
            sender.clone_into(&mut self.delivery.sender);
        }
    }

    /// Says whether the records that follow in this poll were kept by a peer while the source was not listening.
    pub fn were_kept(&mut self, kept: bool) {
        self.delivery.was_kept = kept;
        self.delivery.kept_since = None;
    }

    /// Says that the records that follow in this poll were kept, and since when. One without a stamp is then that old to a
    /// command, and takes that place while the source catches up.
    pub fn were_kept_since(&mut self, time: i64) {
        self.delivery.was_kept = true;
        self.delivery.kept_since = Some(time);
    }

    /// Says whether the records that follow in this poll are [repeated](crate::Source::repeat_current_values). If so, `since` is
    /// the first edit that has asked for them since they were last delivered.
    pub fn are_repeats(&mut self, since: Option<u32>) {
        self.delivery.repeat = since;
    }

    /// Admits a repeated value. It has been judged before, so it tells nothing new about its sender's clock.
    #[cold]
    pub(crate) fn admit_repeat(&mut self, tuple: Tuple<'_>, since: u32) {
        let now = self.now();
        let is_live = self.admission.live;
        let plausible = now - OLDEST..=now + CLOCK_SKEW;
        let stamp = Some(tuple.ts()).filter(|ts| self.admission.stamped && (!is_live || plausible.contains(ts)));
        let place = if is_live { self.place_of(stamp) } else { self.order.clock.max(tuple.ts()) };
        let age = stamp.or(self.delivery.kept_since).filter(|_| is_live).map_or(0, |stamp| (now - stamp).max(0));
        let ts = stamp.unwrap_or(place);
        let mark = Late { freshness: Freshness::Repeat { age, since }, ..Late::at(place) };
        self.log.iter_mut().for_each(|log| log.placed(tuple, ts, &mark));
        self.place(tuple, ts, mark);
    }

    /// Says that all that the peer had kept has been handed over. A source whose [peer keeps its input](crate::Source::peer_keeps_input)
    /// says so after each connection, also if there was nothing.
    pub fn caught_up(&mut self) {
        if self.live.deaf_since.take().is_some() || self.is_catching_up() {
            self.log.iter_mut().for_each(|log| log.caught_up());
            self.end_catching_up();
        }
    }

    /// Whether the source was restarted or frozen, and has yet to say that it has [caught up](Self::caught_up).
    pub fn is_catching_up(&self) -> bool {
        self.live.gives_up.is_some()
    }

    /// The source has not been listening since `from`. If its peer has kept the input, the clock stays there.
    pub(crate) fn resume_after(&mut self, from: i64, now: i64, peer_keeps_input: bool) {
        self.delivery.thaw = None;
        self.live.gives_up = peer_keeps_input.then_some(now + PATIENCE);
        if peer_keeps_input {
            let deaf_since = *self.live.deaf_since.get_or_insert(from);
            if self.order.clock == time::MIN {
                self.tick(deaf_since - self.admission.lateness);
            }
        }
    }

    /// The process has stood still for this span. The clock stays until what has waited meanwhile has been read.
    pub(crate) fn thaw_after(&mut self, freeze: &Range<i64>, source: &dyn Source) {
        if self.is_catching_up() && self.delivery.thaw.is_none() {
            self.live.gives_up = Some(freeze.end + PATIENCE);
            return;
        }
        self.live.gives_up = Some(freeze.end + THAW);
        self.delivery.thaw = Some(Thaw {
            frozen_since: self.delivery.thaw.map_or(freeze.start, |thaw| thaw.frozen_since),
            latest_end: freeze.end + ((freeze.end - freeze.start) / 10).min(PATIENCE),
            input_has_waited: !source.asks_for_input(),
            peer_keeps_input: source.peer_keeps_input(),
        });
    }

    /// Lets the clock run although the peer has not answered. What it has kept will come behind the clock.
    pub(crate) fn give_up_if_due(&mut self) {
        if self.live.gives_up.is_some_and(|at| at <= self.now()) {
            self.log.iter_mut().for_each(|log| log.gave_up());
            let was_thaw = self.delivery.thaw.is_some();
            self.end_catching_up();
            if was_thaw {
                return;
            }
            self.reporter.warn("missed catch-ups", || {
                let waited = time::duration_text(PATIENCE);
                format!(
                    "its peer has sent nothing for {waited}, so overdue deadlines fire without what it may have kept"
                )
            });
        }
    }

    pub(crate) fn end_catching_up(&mut self) {
        self.live.gives_up = None;
        self.delivery.thaw = None;
        self.delivery.places = HashMap::new();
        if self.admission.live {
            self.tick(self.now() - self.admission.lateness);
        }
    }

    pub(crate) fn note_disconnection(&mut self) {
        let now = self.now();
        // A broker hangs up on a client that is frozen for long, and keeps the rest.
        if let Some(thaw) = self.delivery.thaw.filter(|thaw| thaw.peer_keeps_input) {
            self.resume_after(thaw.frozen_since, now, true);
        }
        self.live.deaf_since.get_or_insert(now);
    }

    #[inline(never)]
    pub(crate) fn admit_live(&mut self, tuple: Tuple<'_>, origin: impl FnOnce() -> Origin) {
        let now = self.now();
        if let Some(thaw) = self.delivery.thaw.filter(|thaw| thaw.input_has_waited) {
            self.live.gives_up.iter_mut().for_each(|at| *at = (now + THAW_GAP).min(thaw.latest_end).max(*at));
            self.were_kept_since(self.delivery.kept_since.or(self.live.deaf_since).unwrap_or(thaw.frozen_since));
        }
        let was_kept = self.delivery.was_kept;
        if !self.admission.stamped && !was_kept && !self.is_catching_up() {
            self.log.iter_mut().for_each(|log| log.tuple(tuple, now));
            let ts = now.max(self.order.clock);
            return self.place(tuple, ts, Late::at(ts));
        }
        if was_kept && self.delivery.thaw.is_none() {
            self.live.gives_up.iter_mut().for_each(|at| *at = now + PATIENCE);
        }
        let stamp = self.admission.stamped.then(|| self.believe(tuple.ts())).flatten();
        let place = self.place_of(stamp);
        let ts = stamp.unwrap_or(place);
        let freshness = match stamp.or(self.delivery.kept_since).or(self.live.deaf_since.filter(|_| was_kept)) {
            _ if was_kept && self.delivery.clock_is_unset => Freshness::UnknownAge,
            Some(sent) => Freshness::Age((now - sent).max(0)),
            None if was_kept => Freshness::UnknownAge,
            None => Freshness::NEW,
        };
        let is_buffered = place - ts > RECENT;
        if is_buffered {
            self.reporter.count("late", 1);
        }
        let mark = Late { clock: place, origin: is_buffered.then(|| Arc::new(origin())), freshness };
        self.log.iter_mut().for_each(|log| log.placed(tuple, ts, &mark));
        self.place(tuple, ts, mark);
    }

    fn believe(&mut self, stamp: i64) -> Option<i64> {
        let record = Stamped {
            stamp,
            sender: &self.delivery.sender,
            now: self.now(),
            was_kept: self.delivery.was_kept,
            lateness: self.admission.lateness,
            clock_is_unset: self.delivery.clock_is_unset,
        };
        self.live.clocks.judge(&record, &self.reporter)
    }

    /// The place in the stream of a record that has this time, if it has one.
    fn place_of(&mut self, stamp: Option<i64>) -> i64 {
        let now = self.now();
        let lateness = self.admission.lateness;
        let is_backlog = self.delivery.was_kept && self.is_catching_up();
        let place = match stamp {
            Some(stamp) if lateness > 0 => return stamp.min(now + lateness.max(CLOCK_SKEW)).max(self.order.clock),
            Some(stamp) if is_backlog => stamp.min(now),
            None if is_backlog => {
                self.delivery.kept_since.map(|at| at.min(now)).or(self.live.deaf_since).unwrap_or(now)
            }
            _ => now,
        };
        let place = place.max(self.order.clock);
        if !self.is_catching_up() {
            return place;
        }
        let last = self.delivery.places.entry(self.delivery.sender.clone()).or_insert(place);
        *last = place.max(*last);
        *last
    }

    /// Delivers a tuple under the stamp `ts`, or holds it until the clock reaches its place.
    pub(crate) fn place(&mut self, tuple: Tuple<'_>, ts: i64, mark: Late) {
        self.order.newest = self.order.newest.max(mark.clock);
        if self.is_catching_up() || (self.admission.lateness > 0 && mark.clock > self.order.clock) {
            self.hold(tuple, ts, &mark);
        } else {
            self.deliver_marked(tuple, ts, mark);
        }
    }
}

impl LiveState {
    /// The wall clock has stepped.
    pub fn step(&mut self, delta: i64) {
        [&mut self.polled, &mut self.gives_up].into_iter().flatten().for_each(|ms| *ms += delta);
        // A step forward may be downtime that has only now come to light.
        self.deaf_since.iter_mut().for_each(|ms| *ms += delta.min(0));
        self.clocks.step(delta);
    }
}
