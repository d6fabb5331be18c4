//! Admits stored tuples of a live stream at the places that they had in it.

use crate::Intake;
use crate::clock::timeline::RECENT;
use crate::tuple::{Freshness, Late, Origin, Tuple};
use std::sync::Arc;

impl Intake {
    /// Takes a tuple that had this place in a live stream. The clock follows the places, whatever the stamps are.
    /// `origin` is asked only if there may be something to report.
    pub fn admit_stored(
        &mut self,
        tuple: Tuple<'_>,
        place: i64,
        freshness: Freshness,
        origin: impl FnOnce() -> Origin,
    ) {
        self.count(tuple);
        let place = place.max(self.order.clock);
        let is_buffered = place - tuple.ts() > RECENT;
        if is_buffered {
            self.reporter.count("late", 1);
        }
        let mark = Late { clock: place, origin: is_buffered.then(|| Arc::new(origin())), freshness };
        self.place(tuple, tuple.ts(), mark);
    }
}
