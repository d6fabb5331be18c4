//! Keeps stale tuples from a sink of commands.

use crate::tuple::{Freshness, Late, Origin, Tuple};
use crate::{Reporter, Result, Schema, time};

/// Whether a marked tuple may cause a command. If not, that has been reported. `limit` is the greatest age of its cause.
pub(crate) fn admits(tuple: Tuple<'_>, mark: &Late, limit: i64, schema: &Schema, reporter: &Reporter) -> Result<bool> {
    let cause = match mark.freshness {
        Freshness::Age(age) | Freshness::Repeat { age, .. } if age <= limit => return Ok(true),
        Freshness::UnknownAge if limit == i64::MAX => return Ok(true),
        Freshness::Age(age) | Freshness::Repeat { age, .. } => {
            // Rounded down, it could seem to be within the limit.
            let age = time::rough_text(age.saturating_add(999) / 1000 * 1000);
            let limit = time::duration_text(limit);
            format!("the input that caused it was {age} old when it was read, and the limit is {limit}")
        }
        Freshness::UnknownAge => "the input that caused it had waited for an unknown time".into(),
        Freshness::CutShort => {
            reporter.warn("withheld", || "not sent: a command from a window that the stop cut short".into());
            return Ok(false);
        }
    };
    reporter.count("stale", 1);
    let origin = Origin { source: reporter.name().into(), line: None, raw: tuple.to_json(schema).to_string() };
    reporter.reject(&origin, &format!("not sent: the command is stale, since {cause}; see `expire:`"))?;
    Ok(false)
}
