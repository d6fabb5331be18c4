//! Rows from a file into InfluxDB.

use super::write_csv;
use crate::measure::process;
use crate::report::{figure, goal};
use crate::subject::Subject;
use crate::{Result, Setup};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

/// An InfluxDB 1 on loopback, which reports to no one.
struct Influx {
    port: u16,
    _process: Subject,
}

impl Influx {
    fn start(folder: &Path) -> Result<Self> {
        let free_port = || TcpListener::bind("127.0.0.1:0")?.local_addr().map(|address| address.port());
        let port = free_port()?;
        let path = folder.display();
        let settings = format!(
            "reporting-enabled = false\nreporting-disabled = true\nbind-address = '127.0.0.1:{}'\n\
             [meta]\ndir = '{path}/meta'\n[data]\ndir = '{path}/data'\nwal-dir = '{path}/wal'\n\
             [monitor]\nstore-enabled = false\n[http]\nbind-address = '127.0.0.1:{port}'\n",
            free_port()?
        );
        let file = folder.join("influxdb.conf");
        std::fs::write(&file, settings)?;
        let mut command = Command::new("influxd");
        let mut process = Subject::start(command.arg("-config").arg(file).stdout(Stdio::null()).stderr(Stdio::null()))?;
        let start = Instant::now();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if start.elapsed() > PATIENCE || process.0.try_wait()?.is_some() {
                return Err("InfluxDB did not start".into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self { port, _process: process })
    }

    /// The last cell of the answer.
    fn query(&self, query: &str) -> Result<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        let query = query.replace(' ', "+");
        write!(stream, "POST /query?db=bench&q={query} HTTP/1.0\r\naccept: application/csv\r\n\r\n")?;
        Ok(std::io::read_to_string(stream)?.trim_end().rsplit(',').next().unwrap_or_default().into())
    }
}

pub fn run(setup: &Setup) -> Result<()> {
    let folder = setup.scratch.path();
    let count = setup.size(500_000);
    write_csv(folder, count, 1000)?;
    let influx = Influx::start(folder)?;
    let network = format!(
        r#"stream reading {{ time ts; string sensorID; float flowrate; }}
           reading readings = in("in.csv");
           out("http://127.0.0.1:{}/write?db=bench", format: influx, readings);"#,
        influx.port
    );
    std::fs::write(folder.join("influx.mdsl"), network)?;
    let mut rates = Vec::new();
    for (what, keeps_state) in [("without --state", false), ("with --state", true)] {
        let mut usages = Vec::new();
        for round in 0..setup.rounds() {
            influx.query("CREATE DATABASE bench")?;
            let mut command = Command::new(&setup.dsm);
            command.args(["run", "influx.mdsl"]).current_dir(folder);
            if keeps_state {
                command.args(["--state", &format!("state-{round}")]);
            }
            usages.push(process(&mut command)?);
            let stored = influx.query("SELECT count(flowrate) FROM dsm")?;
            if stored != count.to_string() {
                return Err(format!("InfluxDB holds {stored} of {count} points").into());
            }
            influx.query("DROP DATABASE bench")?;
        }
        let thousands = count as f64 / 1000.0;
        rates.push(figure(what, "thousand rows/s", usages.iter().map(|usage| thousands / usage.seconds)));
        figure(what, "thousand rows for a CPU second of dsm", usages.iter().map(|usage| thousands / usage.cpu_seconds));
    }
    goal("the lesser rate, in thousand rows/s", rates.into_iter().fold(f64::INFINITY, f64::min), 50.0..);
    Ok(())
}
