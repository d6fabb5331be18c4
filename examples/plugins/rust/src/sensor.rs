//! A source.

use dsm_plugin::{Call, Error, Node, Parameter, Result, Role, Takes, Type, Value};
use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

pub struct Sensor {
    file: String,
    every: Duration,
    divisor: f64,
    count: Option<i64>,
}

impl Sensor {
    fn read(&self) -> io::Result<String> {
        io::read_to_string(File::open(&self.file)?.take(4096))
    }
}

impl Node for Sensor {
    const NAME: &str = "sensor";
    const SUMMARY: &str = "Samples the first number in a file of /sys or /proc.";
    const DETAILS: &str = "It gives `float value`. A file that cannot be read is a warning, and is tried again.";
    const EXAMPLE: &str = r#"cpu = sensor("/sys/class/thermal/thermal_zone0/temp", every: 10s, divisor: 1000);"#;
    const ROLE: Role = Role::Source { stamped: false };
    const PARAMETERS: &[Parameter] = &[
        Parameter::positional("file", Takes::Path, "The file to read."),
        Parameter::option("every", Takes::Value(Type::Duration), "1s", "The pause between samples."),
        Parameter::option("divisor", Takes::Value(Type::Float), "1", "What to divide the number by."),
        Parameter::option("count", Takes::Value(Type::Int), "", "Ends after this many samples."),
    ];

    fn create(call: &Call) -> Result<Self> {
        // An argument that waits for `env()` is null while the network is only being checked.
        let every = call.argument("every").int().unwrap_or(1);
        if every <= 0 {
            return Err(Error::at("every", "the pause must be longer than zero"));
        }
        call.add_output(&[("ts", Type::Time), ("value", Type::Float)]);
        Ok(Self {
            file: call.argument("file").text().unwrap_or_default().into(),
            every: Duration::from_millis(every.unsigned_abs()),
            divisor: call.argument("divisor").number().unwrap_or(1.0),
            count: call.argument("count").int(),
        })
    }

    fn poll(&mut self, call: &Call) -> Result<Option<Duration>> {
        // Its position is the number of samples so far.
        let mut taken = call.state().try_into().map_or(0, i64::from_le_bytes);
        let is_done = |taken| self.count.is_some_and(|count| taken >= count);
        if is_done(taken) {
            return Ok(None);
        }
        match self.read() {
            Ok(text) => match text.split_whitespace().next().map(str::parse::<f64>) {
                Some(Ok(number)) => {
                    call.emit(0, &[Value::Time(call.now()), Value::Float(number / self.divisor)])?;
                    taken += 1;
                    call.save(&taken.to_le_bytes());
                }
                _ => call.reject(&text, "it does not start with a number"),
            },
            Err(error) => call.warn(&format!("cannot read {}: {error}", self.file)),
        }
        Ok((!is_done(taken)).then_some(self.every))
    }
}
