//! Ten million different keys under a cap on memory: the result is exact, or the run fails and names the operator.

use crate::report::figure;
use crate::{Result, Setup};
use std::fs::File;
use std::process::Command;
use std::time::Instant;
use wait4::Wait4;

const NETWORK: &str = r#"
    stream reading { time ts; int k; }
    reading all = in("in.csv");
    totals = aggregate(n = count(), by: k, window: batch(1h), all);
    out("out.csv", aggregate(keys = count(), readings = sum(n), window: batch(1h), totals));
"#;

/// `script` starts dsm, which is its `$0`.
fn run_capped(setup: &Setup, count: usize, cap: &str, script: &str) -> Result<()> {
    let folder = setup.scratch.path();
    let mut command = Command::new("sh");
    command.args(["-c", script]).arg(&setup.dsm).current_dir(folder).stderr(File::create(folder.join("log"))?);
    let start = Instant::now();
    let used = command.spawn()?.wait4()?;
    let seconds = start.elapsed().as_secs_f64();
    let log = std::fs::read_to_string(folder.join("log"))?;
    let results = std::fs::read_to_string(folder.join("out.csv"))?;
    let outcome = match used.status.code() {
        Some(0) if results.trim_end().ends_with(&format!(",{count},{count}")) => "exact",
        Some(1) if log.contains("`totals`: out of memory") => "error",
        _ => return Err(format!("{cap}: neither the exact result nor the error ({}): {log}", used.status).into()),
    };
    figure(&format!("{cap}: {outcome} after"), "s", [seconds]);
    figure("peak memory", "MiB", [used.rusage.maxrss as f64 / f64::from(1 << 20)]);
    Ok(())
}

pub fn run(setup: &Setup) -> Result<()> {
    let folder = setup.scratch.path();
    let count = setup.size(10_000_000);
    let rows = (0..count).map(|key| format!("1801641600,{key}"));
    super::write_lines(&folder.join("in.csv"), ["ts,k".into()].into_iter().chain(rows))?;
    std::fs::write(folder.join("keys.mdsl"), NETWORK)?;
    let budget = format!("--memory {}MiB", setup.size(256));
    run_capped(setup, count, &budget, &format!(r#"exec "$0" run keys.mdsl {budget}"#))?;
    run_capped(setup, count, "ulimit -v of 1 GiB", r#"ulimit -v 1048576 && exec "$0" run keys.mdsl"#)?;
    run_capped(setup, count, "the default budget", r#"exec "$0" run keys.mdsl"#)
}
