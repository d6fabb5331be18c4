//! Limits how often a deadline repeats along a file's clock with no input, so that one wrong stamp causes no flood.

use dsm_runtime::{Args, Kind, Output, Parameter, Problem, time};

pub(super) struct FiringLimit(pub usize);

impl FiringLimit {
    pub fn parameter() -> Parameter {
        let help = "Along a file's clock, the most firings with no tuple between them. Past it, a warning is given.";
        Parameter::new("max_firings", Kind::Int, help).default("100000")
    }

    pub fn from_args(args: &Args<'_>) -> Result<Self, Problem> {
        Ok(Self(args.count("max_firings", 1..=i32::MAX as usize)?.unwrap_or(i32::MAX as usize)))
    }

    /// Whether another firing may follow so many. If not, that has been warned of.
    pub fn allows_more(&self, firings: i64, out: &Output) -> bool {
        let allows = out.timeline().is_live || firings < self.0 as i64;
        if !allows {
            out.reporter().warn("unfired", || {
                let (limit, now) = (self.0, time::to_iso(out.now()));
                format!(
                    "it fired {limit} times with no input, so from {now} it waits for the next tuple; check the stamps, or raise `max_firings`"
                )
            });
        }
        allows
    }
}
