//! The CPU time of polling 100 Modbus devices, with 50 values each, every second.

use crate::report::{figure, goal};
use crate::subject::Subject;
use crate::{Result, Setup};
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

const DEVICES: usize = 100;
const VALUES: u16 = 50;

pub fn run(setup: &Setup) -> Result<()> {
    let span = Duration::from_secs(setup.size(5) as u64);
    let mut network = declaration();
    for device in 0..DEVICES {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        network += &format!("meter m{device} = in(\"modbus://{}/1\", every: 1s);\n", listener.local_addr()?);
        std::thread::spawn(move || serve(&listener));
    }
    let streams: Vec<String> = (0..DEVICES).map(|device| format!("m{device}")).collect();
    network += &format!("out(\"-\", join({}));\n", streams.join(", "));
    let program = setup.scratch.path().join("modbus.mdsl");
    let output = setup.scratch.path().join("modbus.jsonl");
    std::fs::write(&program, network)?;
    let dsm = Subject::start(Command::new(&setup.dsm).arg("run").arg(program).stdout(File::create(&output)?))?;
    let rows = || Ok::<_, io::Error>(std::fs::read_to_string(&output)?.matches('\n').count());

    let start = Instant::now();
    while rows()? < DEVICES {
        if start.elapsed() > Duration::from_secs(60) {
            return Err("the devices were not all polled".into());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    let mut shares = Vec::new();
    let mut rates = Vec::new();
    for _ in 0..setup.rounds() {
        let rows_before = rows()?;
        let cpu_before = dsm.cpu()?;
        let start = Instant::now();
        std::thread::sleep(span);
        let seconds = start.elapsed().as_secs_f64();
        shares.push(100.0 * (dsm.cpu()? - cpu_before).as_secs_f64() / seconds);
        rates.push((rows()? - rows_before) as f64 / seconds);
    }
    let expected = format!(",{}}}", (0..VALUES).map(expected_member).collect::<Vec<_>>().join(","));
    let written = std::fs::read_to_string(&output)?;
    if let Some(row) =
        written.split_inclusive('\n').filter_map(|row| row.strip_suffix('\n')).find(|row| !row.ends_with(&expected))
    {
        return Err(format!("a poll gave {row}").into());
    }
    figure("polls", "a second", rates);
    figure("threads", "", [std::fs::read_dir(format!("/proc/{}/task", dsm.0.id()))?.count() as f64]);
    figure("peak memory", "MiB", [dsm.mib("VmHWM:")?]);
    goal("that share", figure("CPU", "% of a core", shares), ..5.0);
    Ok(())
}

/// Every other value is a scaled `u32`, and the rest are `i16`.
fn declaration() -> String {
    let field = |value: u16| match 2 * value {
        address if value.is_multiple_of(2) => format!("float v{value} from holding({address}, u32) * 0.5;\n"),
        address => format!("int v{value} from holding({address}, i16);\n"),
    };
    format!("stream meter {{\n{}}}\n", (0..VALUES).map(field).collect::<String>())
}

fn expected_member(value: u16) -> String {
    let address = u32::from(2 * value);
    if value.is_multiple_of(2) {
        format!("\"v{value}\":{:?}", f64::from(address << 16 | (address + 1)) * 0.5)
    } else {
        format!("\"v{value}\":{address}")
    }
}

/// Answers the reads of one connection. Each register holds its own address.
fn serve(listener: &TcpListener) -> io::Result<()> {
    let (mut stream, _) = listener.accept()?;
    let mut request = [0; 12];
    loop {
        stream.read_exact(&mut request)?;
        let first = u16::from_be_bytes([request[8], request[9]]);
        let count = request[11];
        let mut answer = [&request[..5], &[3 + 2 * count], &request[6..8], &[2 * count]].concat();
        answer.extend((first..first + u16::from(count)).flat_map(u16::to_be_bytes));
        stream.write_all(&answer)?;
    }
}
