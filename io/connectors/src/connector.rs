//! What a connector must provide, and the shared parts that it can build on.
//!
//! | For | Use |
//! |---|---|
//! | a host, a port and a path | `Location::url`. A device or a database file reads `Location::rest` itself |
//! | a sink with a backlog, retries and `expire:` | `ForwardingSink`, or a `PeerSink` with a `Backlog` of its own if several messages are on their way at once |
//! | a sink whose connection must answer pings between messages | `task_transport`, as the transport of a `ForwardingSink` |
//! | a task that connects again and again | `live::Outages`, for its warnings, its health and its pauses |
//! | a slow peer, with a `Backlog` of its own | `Backlog::holds_back` in `ready`, and `Backlog::deadline` in `close` |
//! | a peer that is down, and lost messages, in `/healthz` | `Backlog::peer_failed` or `live::PeerHealth`, and `Health::note_loss`. `ForwardingSink` does both |
//! | `expire:`, and whether the output is a command | `Expiry`, with the `Purpose` of the protocol's messages |
//! | a record that cannot be read | `Intake::reject`, which also feeds `rejects(source)`. `MessageDecoder` and `Decoder::report` call it |
//! | telling senders' clocks apart | `Intake::sent_by`. `MessageDecoder` calls it for a message that has a topic |
//! | a peer that keeps input while dsm is down | `Source::peer_keeps_input`, `Intake::were_kept` for each message, and `Intake::caught_up` after every connection |
//! | a peer that holds current values | `Source::has_current_values`, `repeat_current_values` and `Intake::are_repeats`. `Intake::were_kept_since` gives such a value its age |
//! | a source whose thread waits on a socket | `dsm_net::Worker` and an `Inbox`. `live::shared` keeps the socket open across a reload |
//! | the options `clock:`, `lateness:`, `idle:` and `sort:` | `live::admission`. A source that follows its data by default also overrides `Connector::pace` |
//! | a source that polls | `live::Every` for the option `every:`, and `live::PollSchedule` on its thread or task |
//! | a device with typed points | `device`: `DeviceFields` for the declaration, `polling_source`, `command_sink`, and their stand-ins. One thread waits for all devices |
//! | `dsm infer` | `Connector::probe`, which gives the fields and options of each stream. Mark an option as `secret`, and it is printed as `env()` |
//! | another SQL database | `sql::Database`, as `sqlite` and `postgres` implement it |
//! | rows whose values have types already | `RowLayout` and `Decoder::convert_row`, and `RowSample` for `dsm infer` |
//! | whole messages, or a stream of bytes | `MessageDecoder`, or `dsm_formats::Decoder` |
//! | `dsm test` | the default stand-ins. A protocol with topics or addresses, or whose peer keeps input, overrides them |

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

    /// Its part of the reference, in Markdown: what it is for, an example, and then any sections under `## ` headings. The
    /// tables of its options and its guarantees are added to that.
    fn help(&self) -> &'static str;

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
