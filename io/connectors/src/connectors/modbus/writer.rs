//! Writes to a register or a coil.

use super::link::{Failure, Unit};
use super::options::DeviceOptions;
use super::point::{ModbusPoint, Table};
use super::register::{RegisterType, WordOrder};
use crate::delivery::{Destination, QueuedMessage, SendError, Transport};
use crate::device::{Command, CommandEncoder, device_thread};
use crate::location::Location;
use dsm_runtime::{Args, Problem, Result, Type};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_modbus::{ExceptionCode, Request, Response};

#[derive(Serialize, Deserialize)]
pub(super) struct Write {
    value: serde_json::Value,
    table: Table,
    address: u16,
    words: Vec<u16>,
}

impl Command for Write {
    fn shown(&self) -> String {
        self.value.as_str().map_or_else(|| self.value.to_string(), String::from)
    }
}

pub(super) fn plan(args: &Args<'_>, location: &Location) -> Result<(DeviceOptions, CommandEncoder<Write>), Problem> {
    let (device, point) = point_of(args, &location.rest)?;
    let options = DeviceOptions::from_args(args, location, device)?;
    let missing = || Problem::new("a write needs its value").hint("add an option such as `payload: amps`");
    let snippet = args.snippet("payload").ok_or_else(missing)?;
    let payload = args.compile(snippet, None, &mut args.input())?;
    let fits = |ty: Type| match point.ty {
        _ if point.table.holds_bits() => matches!(ty, Type::Bool | Type::Int),
        RegisterType::Text(_) => ty.is_text(),
        RegisterType::Float(_) => ty.is_number(),
        RegisterType::Unsigned(_) | RegisterType::Signed(_) => ty.is_number() || ty == Type::Bool,
    };
    if let Some(ty) = payload.ty().filter(|ty| !fits(*ty)) {
        return Err(snippet.blame(Problem::new(format!("{point} cannot hold {}", ty.with_article()))));
    }
    let encoder = CommandEncoder::new(args, point.to_string(), move |row| {
        let value = payload.eval(row);
        if value.is_null() {
            return Ok(None);
        }
        let words = point.encode(&value)?;
        Ok(Some(Write { value: value.to_json(), table: point.table, address: point.address, words }))
    })?;
    Ok((options, encoder))
}

/// Cuts a location's text into that of its device, and its point.
fn point_of<'a>(args: &Args<'_>, text: &'a str) -> Result<(&'a str, ModbusPoint), Problem> {
    let refuse = |cause: &str| {
        Problem::new(cause).hint("write `modbus://host/1/holding/300`, or `…/coil/5`").in_parameter("location")
    };
    let parts = text.rsplit_once('/').and_then(|(rest, address)| {
        let (device, table) = rest.rsplit_once('/')?;
        Some((device, Table::named(table)?, address.parse::<i64>().ok()?))
    });
    let (device, table, address) = parts.ok_or_else(|| refuse("the location needs a table and an address"))?;
    if !matches!(table, Table::Holding | Table::Coil) {
        return Err(refuse("only holding registers and coils can be written"));
    }
    let of_registers = ["register_type", "registers", "word_order"].into_iter().find(|name| args.is_given(name));
    if let Some(name) = of_registers.filter(|_| table.holds_bits()) {
        return Err(Problem::new(format!("`{name}` does not apply to a coil")).in_parameter(name));
    }
    let ty = RegisterType::named(args.text("register_type").unwrap_or("u16"), args.int("registers"));
    let ty = ty.map_err(|problem| problem.hint("write `register_type: text, registers: 8`"))?;
    let point = ModbusPoint::new(table, address, ty, WordOrder::from_args(args));
    Ok((device, point.map_err(|problem| problem.in_parameter("location"))?))
}

pub(super) fn destination(options: DeviceOptions) -> Destination {
    let identity = format!("{:?} {:?} {:?}", options.route, options.timeout, options.pause);
    Destination { identity, ..Destination::new(options.name.clone(), move || transport(&options)) }
}

fn transport(options: &DeviceOptions) -> Result<Transport> {
    let thread = device_thread()?;
    let unit = Unit::join(options)?;
    Ok(Box::new(move |message: &QueuedMessage| {
        let write: Write = serde_json::from_slice(&message.payload)
            .map_err(|error| SendError::Permanent(format!("not written: it is no Modbus write: {error}")))?;
        let written = thread.block_on(send(&unit, &write, message.deadline().map(Instant::from_std)));
        written.map_err(|failure| {
            let cause = format!("{}: {failure}", unit.options.name);
            match failure {
                _ if failure.is_refusal() => SendError::Permanent(format!("not written: {failure}")),
                Failure::Garbled(_) => SendError::Refused { cause, blames_target: true },
                _ => SendError::Transient(cause),
            }
        })
    }))
}

async fn send(unit: &Unit, write: &Write, deadline: Option<Instant>) -> Result<(), Failure> {
    let several = Request::WriteMultipleRegisters(write.address, write.words.clone().into());
    let answer = match (write.table, &write.words[..]) {
        (Table::Coil, &[bit]) => unit.call(Request::WriteSingleCoil(write.address, bit != 0), deadline).await,
        (_, &[word]) => match unit.call(Request::WriteSingleRegister(write.address, word), deadline).await {
            // Many meters and inverters have only function 16.
            Err(Failure::Exception(ExceptionCode::IllegalFunction)) => unit.call(several, deadline).await,
            other => other,
        },
        _ => unit.call(several, deadline).await,
    };
    match answer? {
        Response::WriteSingleCoil(address, _)
        | Response::WriteSingleRegister(address, _)
        | Response::WriteMultipleRegisters(address, _)
            if address == write.address =>
        {
            Ok(())
        }
        _ => Err(Failure::Garbled("it confirms another address".into())),
    }
}
