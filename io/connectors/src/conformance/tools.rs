//! The scenarios for `dsm test` and `dsm infer`, and the search for secrets.

use super::proxy::Proxy;
use super::site::Site;
use super::{Flow, finite, live};
use crate::support::Running;
use serde_json::Value;
use std::fs::File;
use std::path::{Path, PathBuf};

/// A test must pass without the peer, and leave no trace.
pub fn stand_in(site: &mut Site) {
    site.begin("dsm test");
    assert!(site.case.test.contains("expect"), "the case's `test` must expect something");
    let network = if site.case.flow == Flow::Finite { finite::network(site, "") } else { live::network(site, "") };
    site.folder.write("n.mdsl", &format!("{network}test \"it\" {{ {} }}\n", site.fill(site.case.test)));
    let entries = |site: &Site| site.folder.path("").read_dir().unwrap().count();
    let before = entries(site);
    let ran = site.folder.dsm("test n.mdsl");
    assert!(ran.status == 0 && ran.stdout.contains("1 passed"), "{}{}", ran.stdout, ran.stderr);
    assert!(!site.proxy.as_ref().is_some_and(Proxy::was_reached), "`dsm test` went to the peer");
    assert_eq!(entries(site), before, "`dsm test` made a file");
}

/// What `dsm infer` prints must run, and give a number that the peer has.
pub fn infer(site: &mut Site) {
    site.begin("dsm infer");
    if site.case.infer.is_empty() {
        return;
    }
    let arguments: Vec<String> = site.case.infer.iter().map(|argument| site.fill(argument)).collect();
    let first = site.offer(1).start;
    let mut last = first;
    let is_live = site.case.flow != Flow::Finite;

    let network = File::create(site.folder.path("n.mdsl")).unwrap();
    let mut inferring = Running(site.command("infer").args(arguments).stdout(network).spawn().unwrap());
    site.wait("`dsm infer` to end", |site| {
        if is_live {
            last = site.offer(1).start;
        }
        inferring.0.try_wait().unwrap().is_some()
    });
    assert_eq!(inferring.exit_status(), Some(0));

    let printed = File::create(site.folder.path("inferred.jsonl")).unwrap();
    let _running = Running(site.command("run n.mdsl").stdout(printed).spawn().unwrap());
    site.wait("the inferred network to print a number", |site| {
        if is_live {
            last = site.offer(1).start;
        }
        let is_offered = |value: &Value| value.as_f64().is_some_and(|n| (first..=last).contains(&(n as u64)));
        let printed = site.folder.read("inferred.jsonl");
        let mut rows = printed.lines().filter_map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).ok());
        rows.any(|row| row.values().any(is_offered))
    });
}

pub fn secrets(site: &mut Site) {
    site.begin("no secret is in the log, the rejects or the state");
    let secret = site.secret.as_bytes();
    for file in ["dsm.log", "rejects.jsonl", "state"].into_iter().flat_map(|name| files(&site.folder.path(name))) {
        let bytes = std::fs::read(&file).unwrap_or_default();
        assert!(!bytes.windows(secret.len()).any(|part| part == secret), "{} holds the secret", file.display());
    }
    assert!(!site.folder.read("dsm.log").contains("panicked"));
}

fn files(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}
