//! The age of a tuple that an operator has kept back, and that a downtime or a late input may have made overdue.

use dsm_runtime::Output;
use dsm_runtime::tuple::Freshness;

/// The same freshness with another age, if it has one.
pub(crate) fn with_age(freshness: Freshness, change: impl FnOnce(i64) -> i64) -> Freshness {
    match freshness {
        Freshness::Age(age) => Freshness::Age(change(age)),
        Freshness::Repeat { age, since } => Freshness::Repeat { age: change(age), since },
        Freshness::UnknownAge | Freshness::CutShort => freshness,
    }
}

/// For a timer: what `emit` emits has this freshness, or is as old as the timer is overdue if that is more.
pub(crate) fn emit(freshness: Freshness, out: &mut Output, emit: impl FnOnce(&mut Output)) {
    let overdue = out.present() - out.now();
    out.set_freshness(with_age(freshness, |age| age.max(overdue)));
    emit(out);
    out.set_freshness(Freshness::NEW);
}
