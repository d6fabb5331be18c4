//! What a connector must provide.

use crate::guarantee::Guarantee;
use crate::infer::Probe;
use crate::live::{self, Pace};
use crate::location::{Location, Scheme};
use crate::stand_in;
use dsm_formats::Reading;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Parameter, Plan, Problem};
use std::sync::Arc;

/// One kind of location. It can be read if it has an [`input`](Self::input), and written if it has an
/// [`output`](Self::output).
///
/// Planning does no I/O. By then the options of other connectors have been refused.
#[allow(unused_variables)]
pub(crate) trait Connector: Sync {
    /// Its name in a sentence, such as "files" or "MQTT".
    fn name(&self) -> &'static str;

    /// How its locations begin.
    fn schemes(&self) -> &'static [Scheme];

    /// What it adds to `in`.
    fn input(&self) -> Option<Description> {
        None
    }

    /// What it adds to `out`.
    fn output(&self) -> Option<Description> {
        None
    }

    /// The `$` names that its records offer.
    fn dollar_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// How its records come, which decides whether one without a readable `ts` is a reject.
    fn pace(&self) -> Pace {
        Pace::Live
    }

    /// The location to read, if its own options name one. That is then taken in place of `location`.
    fn implied_location(&self, args: &Args<'_>) -> Result<Option<String>, Problem> {
        Ok(None)
    }

    /// Plans an `in`.
    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        Err(location.unreadable())
    }

    /// Plans an `out`.
    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        Err(location.unwritable())
    }

    /// What takes the source's place in `dsm test`. By default it decodes the messages that the test sends.
    fn source_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        Ok(stand_in::source(args, &self.reading(args)?, None, stand_in::Unheard::Lost))
    }

    /// What takes the sink's place in `dsm test`. By default each record is a message.
    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        stand_in::record_sink(args, None)
    }

    /// Plans what `dsm infer` does with a location. `args` has the user's options for `in`, and no declaration of use.
    /// Without a probe, a path is read as a file of text, and any other location is refused.
    fn probe(&self, args: &Args<'_>, location: &Location) -> Result<Option<Probe>, Problem> {
        Ok(None)
    }

    /// Reads the stream's declaration and the format's options, for a source that decodes bytes.
    fn reading(&self, args: &Args<'_>) -> Result<Arc<Reading>, Problem> {
        let mut reading = Reading::from_args(args, self.dollar_names())?;
        reading.is_live = live::is_on_arrival_clock(args, reading.is_stamped(), self.pace());
        Ok(Arc::new(reading))
    }
}

/// What a connector says about its source or its sink.
pub(crate) struct Description {
    /// How its location is written, and what it does.
    pub help: &'static str,
    /// Its options. Another connector may use the same name, for the same kind of value.
    ///
    /// A declared default is part of the fingerprint of every `in` or `out`, whatever its location. So a new option declares
    /// none: its help says the default, and the connector applies it.
    pub options: Vec<Parameter>,
    pub guarantees: Vec<Guarantee>,
}
