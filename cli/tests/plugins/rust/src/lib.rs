//! A plugin that uses what the examples do not, and fails when it is told to.

use dsm_plugin::{Call, Error, Node, Parameter, Result, Role, Takes, Tuple, Type, Value};
use std::time::Duration;

/// Passes tuples on. Its second output counts a key's tuples, once they pause for 10 ms or end.
struct Burst(String);

impl Burst {
    fn at(&self, place: &str) -> Result {
        assert!(self.0 != format!("panic in {place}"), "as told");
        if self.0 == format!("error in {place}") { Err(Error::at("fault", "as told")) } else { Ok(()) }
    }
}

fn count(call: &Call) -> i64 {
    call.state().try_into().map_or(0, i64::from_le_bytes)
}

impl Node for Burst {
    const NAME: &str = "burst";
    const SUMMARY: &str = "Counts bursts.";
    const ROLE: Role = Role::Operator { inputs: (1, 2), keyed: true };
    const PARAMETERS: &[Parameter] = &[Parameter::option("fault", Takes::Value(Type::String), "", "How to fail.")];

    fn create(call: &Call) -> Result<Self> {
        let node = Self(call.argument("fault").text().unwrap_or_default().into());
        call.add_output(&call.inputs()?[0]);
        call.add_output(&[("ts", Type::Time), ("n", Type::Int)]);
        node.at("create").map(|()| node)
    }

    fn open(&mut self, _: &Call) -> Result {
        self.at("open")
    }

    fn tuple(&mut self, call: &Call, _: usize, tuple: Tuple<'_>) -> Result {
        self.at("tuple")?;
        call.save(&(count(call) + 1).to_le_bytes());
        call.set_timer(Some(call.now() + 10));
        call.emit(0, &tuple.values().collect::<Vec<_>>())
    }

    fn timer(&mut self, call: &Call) -> Result {
        self.at("timer")?;
        call.save(&[]);
        call.emit(1, &[Value::Time(call.now()), Value::Int(count(call))])
    }

    fn finish(&mut self, call: &Call) -> Result {
        self.at("finish")?;
        call.emit(1, &[Value::Time(call.now()), Value::Int(-count(call))])
    }
}

/// Beats every ten minutes, from its first tuple on.
struct Metronome;

impl Node for Metronome {
    const NAME: &str = "metronome";
    const SUMMARY: &str = "Beats.";
    const ROLE: Role = Role::Operator { inputs: (1, 1), keyed: false };

    fn create(call: &Call) -> Result<Self> {
        call.add_output(&[("ts", Type::Time), ("n", Type::Int)]);
        Ok(Self)
    }

    fn tuple(&mut self, call: &Call, _: usize, _: Tuple<'_>) -> Result {
        call.set_timer(Some(call.now() + 600_000));
        Ok(())
    }

    fn timer(&mut self, call: &Call) -> Result {
        call.set_timer(Some(call.now() + 600_000));
        call.emit(0, &[Value::Time(call.now()), Value::Int(1)])
    }
}

/// Gives one good tuple, and then a bad one.
struct Ticks;

impl Node for Ticks {
    const NAME: &str = "ticks";
    const SUMMARY: &str = "Ticks once.";
    const ROLE: Role = Role::Source { stamped: true };

    fn create(call: &Call) -> Result<Self> {
        call.add_output(&[("ts", Type::Time), ("n", Type::Int)]);
        Ok(Self)
    }

    fn poll(&mut self, call: &Call) -> Result<Option<Duration>> {
        let n = if call.state().is_empty() { Value::Int(1) } else { Value::Text("two") };
        call.save(b"ticked");
        call.emit(0, &[Value::Time(1000), n]).map(|()| Some(Duration::ZERO))
    }
}

dsm_plugin::export!(Burst, Metronome, Ticks);
