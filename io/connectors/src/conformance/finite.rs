//! The scenarios for a connector in a run that ends by itself.

use super::site::Site;
use super::{Fault, lines};
use crate::support::Running;
use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

const ROWS: u64 = 30_000;
const RUN: &str = "run n.mdsl --rejects rejects.jsonl";

pub fn run(site: &mut Site) {
    site.begin("kill -9 in a run that ends");
    if site.is_source() {
        site.offer(ROWS);
    } else {
        let numbers = site.new_numbers(ROWS);
        site.folder.write("numbers.jsonl", &lines(numbers.clone()));
        site.promise(numbers);
    }
    site.folder.write("n.mdsl", &network(site, r#"out("-", s);"#));
    crash(site);
    if site.is_source() {
        [Fault::Down, Fault::Nonsense].into_iter().for_each(|fault| unreadable(site, fault));
    }
}

pub fn network(site: &Site, more: &str) -> String {
    let tried = site.fill(site.case.network);
    if site.is_source() {
        format!("{tried}\nout(\"read.jsonl\", s);\n{more}\n")
    } else {
        format!("stream suite_record {{ int n; }}\nsuite_record s = in(\"numbers.jsonl\");\n{tried}\n{more}\n")
    }
}

/// The run also prints the numbers, into a pipe that is read slowly and only in part. So it cannot end before it is killed.
fn crash(site: &mut Site) {
    let arguments = format!("{RUN} --state state --checkpoint-every 10ms");
    let mut dsm = Running(site.command(&arguments).stdout(Stdio::piped()).spawn().unwrap());
    let mut printed = dsm.0.stdout.take().unwrap();
    for _ in 0..8 {
        printed.read_exact(&mut [0; 16 << 10]).unwrap();
        std::thread::sleep(Duration::from_millis(15));
    }
    drop(dsm);
    let mut dsm = Running(site.command(&arguments).stdout(Stdio::null()).spawn().unwrap());
    assert_eq!(dsm.exit_status(), Some(0));
    site.demand(site.delivery);
}

/// The run must end, say why, and invent nothing.
fn unreadable(site: &mut Site, fault: Fault) {
    site.begin("the input is missing, or nonsense");
    if !site.fail(fault) {
        return;
    }
    site.folder.write("n.mdsl", &network(site, ""));
    let logged = site.folder.read("dsm.log").len();
    let status = Running(site.command(&format!("{RUN} --strict")).spawn().unwrap()).exit_status();
    assert!(matches!(status, Some(1..=3)), "{fault:?} gave {status:?}");
    assert!(site.folder.read("dsm.log").len() > logged, "{fault:?} gave no message");
    site.demand(site.delivery);
    site.mend(fault);
}
