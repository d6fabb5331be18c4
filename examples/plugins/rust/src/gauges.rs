//! A sink.

use dsm_plugin::{Call, Error, Node, Parameter, Result, Role, Start, Takes, Tuple, Type};
use std::fs::{self, File};
use std::io::{self, Write};

pub struct Gauges {
    file: String,
    /// Each numeric field's index, metric and latest value.
    metrics: Vec<(usize, String, Option<f64>)>,
    changed: bool,
}

impl Gauges {
    /// A reader sees the old file or the new one, never a part.
    fn replace(&self, text: &str) -> io::Result<()> {
        let draft = format!("{}.new", self.file);
        File::create(&draft)?.write_all(text.as_bytes())?;
        fs::rename(draft, &self.file)
    }
}

impl Node for Gauges {
    const NAME: &str = "gauges";
    const SUMMARY: &str = "Keeps the latest value of each numeric field in a file for Prometheus.";
    const DETAILS: &str = "The file is in the text format that node_exporter's textfile collector reads.";
    const EXAMPLE: &str = r#"air |> gauges("air.prom", prefix: "air");"#;
    const ROLE: Role = Role::Sink;
    const PARAMETERS: &[Parameter] = &[
        Parameter::positional("file", Takes::Destination, "The file to keep up to date."),
        Parameter::option("prefix", Takes::Value(Type::String), "\"dsm\"", "The start of each metric's name."),
    ];

    fn create(call: &Call) -> Result<Self> {
        let prefix = call.argument("prefix").text().unwrap_or("dsm");
        let mut metrics = Vec::new();
        for (index, (name, ty)) in call.inputs()?[0].iter().enumerate() {
            if matches!(ty, Type::Int | Type::Float) {
                let metric = format!("{prefix}_{name}");
                if metric.starts_with(char::is_numeric)
                    || metric.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                {
                    return Err(Error::at("prefix", format!("`{metric}` cannot be the name of a metric")));
                }
                metrics.push((index, metric, None));
            }
        }
        if metrics.is_empty() {
            return Err(Error::new("the stream has no int or float field"));
        }
        Ok(Self { file: call.argument("file").text().unwrap_or_default().into(), metrics, changed: true })
    }

    fn start(&mut self, call: &Call, start: Start) -> Result {
        let text = match start {
            Start::Fresh => String::new(),
            Start::Continue => fs::read_to_string(&self.file).unwrap_or_default(),
            Start::Recover => String::from_utf8_lossy(call.state()).into(),
        };
        for (_, metric, value) in &mut self.metrics {
            *value = text.lines().find_map(|line| line.strip_prefix(&*metric)?.strip_prefix(' ')?.parse().ok());
        }
        self.flush(call, false)
    }

    fn tuple(&mut self, _: &Call, _: usize, tuple: Tuple<'_>) -> Result {
        for (index, _, value) in &mut self.metrics {
            *value = tuple.get(*index).number().or(*value);
        }
        self.changed = true;
        Ok(())
    }

    fn flush(&mut self, call: &Call, durable: bool) -> Result {
        let lines = |(_, metric, value): &(_, String, Option<f64>)| {
            Some(format!("# TYPE {metric} gauge\n{metric} {}\n", (*value)?))
        };
        let text: String = self.metrics.iter().filter_map(lines).collect();
        if std::mem::take(&mut self.changed) {
            self.replace(&text).map_err(|error| Error::new(format!("cannot write {}: {error}", self.file)))?;
        }
        // The position is the whole text, so the file itself need not survive a crash.
        if durable {
            call.save(text.as_bytes());
        }
        Ok(())
    }
}
