//! Thirty operators between two TCP connections at 1,000 tuples a second, beside a process that only copies the bytes.

use crate::report::{figure, goal};
use crate::subject::Subject;
use crate::{Result, Setup};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(30);

/// The bare relay: reads from one port on this machine and writes to another, on one thread.
pub fn relay(from: u16, to: u16) -> Result<()> {
    let (mut from, mut to) = (TcpStream::connect(("127.0.0.1", from))?, TcpStream::connect(("127.0.0.1", to))?);
    to.set_nodelay(true)?;
    let mut buffer = [0; 4096];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            size => to.write_all(&buffer[..size])?,
        }
    }
}

/// A source, 28 operators that pass every tuple, of which four keep state for each sensor, and a sink.
fn network(from: u16, to: u16) -> String {
    let step = |n: usize| match n % 14 {
        3 => format!("map(rise = flowrate - prev.flowrate + {n}, by: sensorID)"),
        9 => format!("aggregate(mean{n} = avg(flowrate), by: sensorID, window: sliding(10))"),
        _ if n.is_multiple_of(2) => format!("filter(flowrate > -{n})"),
        _ => format!("map(flowrate = flowrate + {n})"),
    };
    let steps: Vec<String> = (0..28).map(step).collect();
    format!(
        "stream reading {{ int n; string sensorID; float flowrate; }}\n\
         reading air = in(\"tcp://127.0.0.1:{from}\", format: json);\n\
         air |> {} |> out(\"tcp://127.0.0.1:{to}\");\n",
        steps.join("\n |> ")
    )
}

fn accept(subject: &mut Subject, listener: &TcpListener) -> Result<TcpStream> {
    listener.set_nonblocking(true)?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE && subject.0.try_wait()?.is_none() {
        if let Ok((stream, _)) = listener.accept() {
            stream.set_nodelay(true)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            return Ok(stream);
        }
        std::thread::sleep(PERIOD);
    }
    Err("the process did not connect".into())
}

struct Sample {
    cpu_percent: f64,
    p99_us: f64,
    idle_percent: f64,
    peak_mib: f64,
    private_mib: f64,
}

/// Sends `count` tuples on the beat, and gives the microseconds that each took to come back.
fn exchange(mut to: &TcpStream, from: &mut BufReader<TcpStream>, count: usize) -> Result<Vec<f64>> {
    std::thread::scope(|scope| {
        let send = scope.spawn(move || {
            let start = Instant::now();
            let send_one = |(n, reading): (usize, super::Reading)| {
                let line = format!(
                    "{{\"n\":{n},\"sensorID\":\"s{}\",\"flowrate\":{:.1}}}\n",
                    reading.sensor, reading.flowrate
                );
                std::thread::sleep((PERIOD * n as u32).saturating_sub(start.elapsed()));
                let sent = Instant::now();
                to.write_all(line.as_bytes()).map(|()| sent)
            };
            super::readings(count, 40).enumerate().map(send_one).collect::<std::io::Result<Vec<Instant>>>()
        });
        let (mut line, mut arrivals) = (String::new(), Vec::new());
        for n in 0..count {
            line.clear();
            from.read_line(&mut line)?;
            arrivals.push(Instant::now());
            if !line.contains(&format!("\"n\":{n},")) {
                return Err(format!("tuple {n} came back as {line:?}").into());
            }
        }
        let sent = send.join().map_err(|_| "the sender panicked")??;
        Ok(arrivals.iter().zip(sent).map(|(arrived, sent)| arrived.duration_since(sent).as_secs_f64() * 1e6).collect())
    })
}

fn measure(count: usize, command: impl FnOnce(u16, u16) -> Result<Command>) -> Result<Sample> {
    let (feed, drain) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    let mut subject = Subject(command(feed.local_addr()?.port(), drain.local_addr()?.port())?.spawn()?);
    let (to, mut from) = (accept(&mut subject, &feed)?, BufReader::new(accept(&mut subject, &drain)?));
    exchange(&to, &mut from, count / 10)?;

    let (start, cpu) = (Instant::now(), subject.cpu()?);
    let percent = |since: Instant, cpu: Duration| -> Result<f64> {
        Ok(subject.cpu()?.saturating_sub(cpu).as_secs_f64() / since.elapsed().as_secs_f64() * 100.0)
    };
    let mut latencies = exchange(&to, &mut from, count)?;
    let cpu_percent = percent(start, cpu)?;
    latencies.sort_by(f64::total_cmp);

    let (start, cpu) = (Instant::now(), subject.cpu()?);
    std::thread::sleep(PERIOD * count as u32);
    let sample = Sample {
        cpu_percent,
        p99_us: latencies[count * 99 / 100],
        idle_percent: percent(start, cpu)?,
        peak_mib: subject.mib("VmHWM:")?,
        private_mib: subject.mib("RssAnon:")?,
    };
    drop(subject);
    Ok(sample)
}

pub fn run(setup: &Setup) -> Result<()> {
    let (count, file) = (setup.size(3000), setup.scratch.path().join("gateway.mdsl"));
    let dsm = |from, to| {
        std::fs::write(&file, network(from, to))?;
        let mut command = Command::new(&setup.dsm);
        command.arg("run").arg(&file);
        Ok(command)
    };
    let relay = |from: u16, to: u16| {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--relay", &from.to_string(), &to.to_string()]);
        Ok(command)
    };
    let (ours, bare): (Vec<Sample>, Vec<Sample>) =
        (0..setup.rounds()).map(|_| Ok((measure(count, dsm)?, measure(count, relay)?))).collect::<Result<_>>()?;
    let ratio = |what: &str, unit, part: fn(&Sample) -> f64| {
        figure(&format!("dsm, {what}"), unit, ours.iter().map(part))
            / figure(&format!("relay, {what}"), unit, bare.iter().map(part))
    };
    goal("CPU, dsm / relay", ratio("CPU", "% of a core", |sample| sample.cpu_percent), ..=1.5);
    goal("p99 latency, dsm / relay", ratio("p99 latency", "µs", |sample| sample.p99_us), ..=3.0);
    goal("peak memory, in MiB", figure("dsm, peak memory", "MiB", ours.iter().map(|sample| sample.peak_mib)), ..=12.0);
    figure("dsm, memory that is not program code", "MiB", ours.iter().map(|sample| sample.private_mib));
    goal(
        "idle CPU, in % of a core",
        figure("dsm, idle CPU", "% of a core", ours.iter().map(|sample| sample.idle_percent)),
        ..0.3,
    );
    Ok(())
}
