//! A network with two heavy parts on two cores, beside the same on one.

use super::contest::{Contest, Round};
use super::memory::SENSORS;
use super::results::Target;
use crate::{Result, Setup, measure, workloads};
use std::cell::OnceCell;
use std::process::Command;

/// Two branches of about equal weight, each far heavier than the reading of the file.
const NETWORK: &str = r#"
    stream reading { time ts; string sensorID; float flowrate; }
    reading air = in("in.csv");
    air |> aggregate(q = quantile(flowrate, 0.5), spread = stddev(flowrate), by: sensorID, window: sliding(5min))
        |> aggregate(n = count(), q = avg(q), spread = avg(spread), window: batch(1min)) |> out("short.csv");
    air |> aggregate(q = quantile(flowrate, 0.9), spread = stddev(flowrate), by: sensorID, window: sliding(6min))
        |> aggregate(n = count(), q = avg(q), spread = avg(spread), window: batch(1min)) |> out("long.csv");
"#;

/// The first two cores that this process may use.
fn two_cores() -> Result<Option<[usize; 2]>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).ok_or("no list of cores")?;
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse::<usize>()?..=last.parse()?);
    }
    Ok(cores.first_chunk().copied())
}

pub fn run(setup: &Setup) -> Result<()> {
    let Some([first, second]) = two_cores()? else {
        println!("  skipped, since there is only one core");
        return Ok(());
    };
    let (folder, count, outputs) = (setup.scratch.path(), setup.size(1_000_000), &OnceCell::new());
    std::fs::write(folder.join("cores.mdsl"), NETWORK)?;
    workloads::write_csv(folder, count, SENSORS)?;
    let mut contest = Contest::new(setup, count);
    for (name, cores) in [("two cores", format!("{first},{second}")), ("one core", first.to_string())] {
        contest.add(name, None, move |_| {
            let mut command = Command::new("taskset");
            command.args(["-c", &cores]).arg(&setup.dsm).args(["run", "cores.mdsl"]).current_dir(folder);
            let seconds = measure::process(&mut command)?.seconds;
            let read = |name| std::fs::read_to_string(folder.join(name));
            let written = [read("short.csv")?, read("long.csv")?];
            let counted = |text: &String| -> usize {
                text.lines().filter_map(|line| line.rsplit(',').nth(2)?.parse::<usize>().ok()).sum()
            };
            if written.iter().any(|text| counted(text) != count) {
                return Err("a branch did not count every reading".into());
            }
            if *outputs.get_or_init(|| written.clone()) != written {
                return Err("the outputs differ from those of the first round".into());
            }
            Ok(Round { seconds, ..Round::default() })
        });
    }
    contest.run(None)?;
    let rate = contest.rate().aiming(Target::TimesAtLeast(1.6));
    contest.record("cores", "Two heavy parts", vec![rate])
}
