//! `modbus://`: polls the registers and coils of a device, and writes to them, over TCP or a serial line.

mod blocks;
mod link;
mod options;
mod point;
mod poller;
mod register;
#[cfg(test)]
mod tests;
mod writer;

use super::serial::LineSettings;
use crate::connector::{Connector, Description};
use crate::delivery::Expiry;
use crate::device::{self, DeviceFields};
use crate::guarantee::{Delivery, Guarantee, Recovery};
use crate::live::Every;
use crate::location::{Location, Scheme};
use crate::registry::Registration;
use dsm_runtime::simulation::StandIn;
use dsm_runtime::{Args, Kind, Parameter, Plan, Problem};
use link::Unit;
use options::DeviceOptions;
use point::{ModbusPoint, ModbusSyntax};
use poller::ModbusPoller;
use register::{RegisterType, WordOrder};

const PLAIN: Scheme = Scheme::Plain("modbus");
/// RTU frames in a TCP connection, which is what a plain serial server passes on.
const RTU_OVER_TCP: Scheme = Scheme::Plain("modbus+rtu");

struct Modbus;

inventory::submit!(Registration(&Modbus));

impl Connector for Modbus {
    fn name(&self) -> &'static str {
        "Modbus"
    }

    fn help(&self) -> &'static str {
        dsm_runtime::long_help(include_str!("help.md"))
    }

    fn schemes(&self) -> &'static [Scheme] {
        &[PLAIN, RTU_OVER_TCP]
    }

    fn input(&self) -> Option<Description> {
        let note = "A poll that had not yet been admitted is lost, and the next follows at the start.";
        Some(Description {
            help: "`modbus://host/1` polls unit 1 over TCP, and `modbus:///dev/ttyUSB0/1` over RTU. A field reads \
                   `holding(83, i16)`, `input(…)`, `coil(…)` or `discrete(…)`.",
            options: [vec![Every::parameter("Polls the device this often.")], shared_parameters()].concat(),
            guarantees: vec![Guarantee {
                case: "Modbus",
                delivery: Delivery::AtMostOnce,
                recovery: Recovery::Journal,
                note,
            }],
        })
    }

    fn output(&self) -> Option<Description> {
        let ty = "What the register holds. By default it is `u16`.";
        let own = vec![
            Parameter::new("register_type", Kind::Word(&RegisterType::NAMES), ty),
            Parameter::new("registers", Kind::Int, "How many registers a `text` fills."),
            Expiry::parameter(),
        ];
        let note = "A write that waits is left out if a later one to the same register follows.";
        Some(Description {
            help: "`modbus://host/1/holding/300` writes each `payload` to that register, and `…/coil/5` to that coil.",
            options: [own, shared_parameters()].concat(),
            guarantees: vec![Guarantee { note, ..Guarantee::confirmed_sink("Modbus") }],
        })
    }

    /// While the location waits for `env()`, the fields tell that it is one of these.
    fn implied_location(&self, args: &Args<'_>) -> Result<Option<String>, Problem> {
        let is_implied = args.text("location").is_none() && point::reads_registers(args);
        let host = if LineSettings::is_given(args) { "/dev/ttyS0" } else { "localhost" };
        Ok(is_implied.then(|| format!("modbus://{host}/1")))
    }

    fn source(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let options = DeviceOptions::from_args(args, location, &location.rest)?;
        let missing = || Problem::new("a Modbus device must be polled").hint("add `every: 5s`");
        let every = Every::from_args(args)?.ok_or_else(missing)?;
        let name = options.name.clone();
        let start = move |points: &[ModbusPoint]| Ok(ModbusPoller::new(Unit::join(&options)?, points));
        device::polling_source(args, name, every, fields(args)?, start)
    }

    fn sink(&self, args: &Args<'_>, location: &Location) -> Result<Plan, Problem> {
        let (options, encoder) = writer::plan(args, location)?;
        device::command_sink(args, writer::destination(options), encoder)
    }

    fn source_stand_in(&self, args: &Args<'_>, _: &Location) -> Result<StandIn, Problem> {
        Ok(device::source_stand_in(fields(args)?))
    }

    fn sink_stand_in(&self, args: &Args<'_>, location: &Location) -> Result<StandIn, Problem> {
        Ok(device::sink_stand_in(args, writer::plan(args, location)?.1))
    }
}

fn fields(args: &Args<'_>) -> Result<DeviceFields<ModbusPoint>, Problem> {
    DeviceFields::from_args(args, &ModbusSyntax { word_order: WordOrder::from_args(args) })
}

fn shared_parameters() -> Vec<Parameter> {
    let order = "Which register of a longer number comes first. By default it is the high one.";
    let pause = "Leaves the device alone for this long after connecting, and between requests.";
    let own = [
        Parameter::new("word_order", Kind::Word(&WordOrder::NAMES), order),
        device::timeout_parameter("3 s, or 1 s on a serial line"),
        Parameter::new("pause", Kind::Duration, pause),
    ];
    own.into_iter().chain(LineSettings::parameters()).collect()
}
