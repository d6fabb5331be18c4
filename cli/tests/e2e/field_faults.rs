//! Downtime, power cuts and full disks, on a faulty disk and under a clock that the test moves.

use crate::durability::{HEADER, STREAM, readings};
use crate::support::{Folder, eventually};
use dsm_harness::{Fault, FaultyDisk, Live};
use dsm_runtime::state::DiskStore;
use dsm_runtime::{Network, OperatorSpec, Options, Status};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const MINUTE: i64 = 60_000;
const SIX_PM: i64 = 1_801_677_600_000;

/// Starts a network that takes a checkpoint each minute.
fn start(folder: &Folder, disk: &FaultyDisk, network: &Network, now: i64) -> Result<Live, Box<dyn std::error::Error>> {
    let store = DiskStore::open(Arc::new(disk.clone()), &folder.path("st"), &|_| {})?.compacting_from(0);
    let options = Options { disk: Arc::new(disk.clone()), state: Some(store.folder()), ..Options::default() };
    let mut live = Live::new(dsm_catalogue::catalogue(), options, now);
    live.manager.start_kept(network, Box::new(store), Duration::from_secs(60))?;
    Ok(live)
}

fn pass_a_minute(live: &mut Live) {
    live.advance(MINUTE);
    live.manager.poll();
}

/// A door that has been open for twenty minutes.
fn door(more: &[OperatorSpec]) -> Network {
    let operators = [
        OperatorSpec::new("push", "door").declare(&["bool open"]),
        OperatorSpec::new("hold", "long").param("where", "open").param("for", "20min").input("door"),
        OperatorSpec::new("collect", "alarms").input("long"),
    ];
    Network { operators: [&operators, more].concat(), ..Network::default() }
}

fn stamps(live: &Live) -> Vec<i64> {
    live.rows("alarms").iter().map(|row| row["ts"].as_i64().unwrap() - SIX_PM).collect()
}

/// Opens the door at 18:00, and cuts the power at 18:15.
fn open_until_a_power_cut() -> (Folder, FaultyDisk) {
    let (folder, disk) = (Folder::with(&[]), FaultyDisk::default());
    let mut live = start(&folder, &disk, &door(&[]), SIX_PM).unwrap();
    live.push("door", &[json!({ "open": true })]);
    pass_a_minute(&mut live);
    let steps = disk.steps();
    (1..15).for_each(|_| pass_a_minute(&mut live));
    assert_eq!(disk.steps(), steps + 14, "an idle network writes only its heartbeat, once a minute");
    disk.power_cut();
    (folder, disk)
}

#[test]
fn a_timer_that_fell_due_in_downtime_fires_once_with_its_own_stamp() {
    let (folder, disk) = open_until_a_power_cut();
    for (minutes, expected) in [(30, &[20 * MINUTE][..]), (40, &[])] {
        let mut live = start(&folder, &disk, &door(&[]), SIX_PM + minutes * MINUTE).unwrap();
        live.advance(0);
        assert_eq!(stamps(&live), expected);
        live.manager.finish().unwrap();
    }
}

#[test]
fn a_gateway_that_boots_into_the_past_keeps_its_timers() {
    let (folder, disk) = open_until_a_power_cut();
    let mut live = start(&folder, &disk, &door(&[]), 0).unwrap();
    live.manager.poll();
    live.step(SIX_PM + 30 * MINUTE);
    (0..21).for_each(|_| pass_a_minute(&mut live));
    // The power cut took the heartbeats, which were not yet synced, so the wait has all its twenty minutes left.
    assert_eq!(stamps(&live), [50 * MINUTE]);
}

#[test]
fn a_freeze_is_downtime() {
    let network = door(&[
        OperatorSpec::new("silent", "quiet").param("for", "25min").input("door"),
        OperatorSpec::new("collect", "silences").input("quiet"),
    ]);
    for (waiting, alarms) in [(&[json!({ "open": false })][..], &[][..]), (&[], &[20 * MINUTE])] {
        let (folder, disk) = (Folder::with(&[]), FaultyDisk::default());
        let mut live = start(&folder, &disk, &network, SIX_PM).unwrap();
        live.push("door", &[json!({ "open": true })]);
        // As with a socket, nothing marks the end of what has waited.
        live.cut_off("door", true);
        live.advance(MINUTE);
        live.manager.hold();
        live.manager.handle().keep_watch(Duration::from_secs(1), || live.time.advance(60 * MINUTE));
        live.manager.release();
        live.advance(0);
        live.push("door", waiting);
        live.advance(1000);
        assert_eq!(stamps(&live), alarms);
        assert!(live.rows("silences").is_empty());
        assert_eq!(live.log(), ["warning: dsm was kept from running for 1 hour, and catches up"]);

        disk.die();
        drop(live);
        disk.mend();
        let mut live = start(&folder, &disk, &network, SIX_PM + 62 * MINUTE).unwrap();
        live.advance(20 * MINUTE);
        assert_eq!(stamps(&live), alarms, "the journal gives the same");
        assert!(live.rows("silences").is_empty());
        live.advance(10 * MINUTE);
        assert_eq!(live.rows("silences").len(), 1);
    }
}

#[test]
fn an_edit_waits_for_room_in_which_to_save_it() {
    let (folder, disk) = (Folder::with(&[]), FaultyDisk::default());
    let edited = door(&[OperatorSpec::new("collect", "more").input("door")]);
    let mut live = start(&folder, &disk, &door(&[]), SIX_PM).unwrap();
    live.push("door", &[json!({ "open": true })]);
    disk.report_room(4096);
    assert!(live.manager.apply(&edited).unwrap_err().is_for_lack_of_room());
    live.manager.apply(&door(&[])).unwrap();
    disk.die();
    drop(live);
    disk.mend();
    let mut live = start(&folder, &disk, &edited, SIX_PM + MINUTE).unwrap();
    assert_eq!(*live.manager.network(), door(&[]));
    assert!(live.log().iter().any(|line| line.contains("the saved network runs meanwhile")));
    disk.report_room(1 << 20);
    assert_eq!(live.manager.apply(&edited).unwrap().added, ["more"]);
    live.advance(20 * MINUTE);
    assert_eq!(stamps(&live), [20 * MINUTE]);
}

#[test]
fn on_a_full_disk_rules_run_on_and_saving_resumes() {
    let (folder, disk) = (Folder::with(&[]), FaultyDisk::default());
    let log =
        OperatorSpec::new("out", "log").param("location", folder.path("door.csv").to_str().unwrap()).input("door");
    for (network, parts) in
        [(door(&[]), &["checkpoints", "the journal"][..]), (door(&[log]), &["checkpoints", "log", "the journal"])]
    {
        let _ = std::fs::remove_dir_all(folder.path("st"));
        let mut live = start(&folder, &disk, &network, SIX_PM).unwrap();
        let (handle, saved) = (live.manager.handle(), std::fs::read(folder.path("st/checkpoint.b")).unwrap());
        disk.fail_at(disk.steps(), Fault::Full);
        live.push("door", &[json!({ "open": true })]);
        (0..21).for_each(|_| pass_a_minute(&mut live));
        assert_eq!(stamps(&live), [20 * MINUTE]);
        assert!(handle.health().degraded().keys().eq(parts));
        assert_eq!(std::fs::read(folder.path("st/checkpoint.b")).unwrap(), saved);
        assert_eq!(live.log().iter().filter(|line| line.contains("no checkpoint can be saved")).count(), 1);

        disk.mend();
        eventually("health", || {
            pass_a_minute(&mut live);
            handle.health().degraded().is_empty()
        });
        disk.power_cut();
        drop(live);
        let mut live = start(&folder, &disk, &network, SIX_PM + 600 * MINUTE).unwrap();
        live.push("door", &[json!({ "open": true })]);
        live.advance(30 * MINUTE);
        assert_eq!(stamps(&live), [0; 0], "it remembers that it has fired");
    }
    let lines = ["ts,open", "2027-02-03T18:00:00.000Z,true", "2027-02-04T04:00:00.000Z,true"];
    assert!(folder.read("door.csv").lines().eq(lines));
}

#[test]
fn each_step_of_a_run_fails_in_turn_and_the_files_come_out_the_same() {
    let text = format!(
        r#"{STREAM} reading air = in("air.csv", follow: true);
        sums = aggregate(total = sum(co2), by: room, window: sliding(5), air);
        out("sums.csv", sums); out("sums.jsonl.gz", sums);"#
    );
    let project = Folder::with(&[("n.mdsl", &text), ("air.csv", &(HEADER.to_string() + &readings(0..40)))]);
    project.dsm_until("run n.mdsl", "sums.csv", 41).ok();
    let (expected, lua) =
        ((project.read("sums.csv"), project.gunzip("sums.jsonl.gz")), project.dsm("compile n.mdsl").ok());
    let mut network =
        dsm_scripts::describe(lua.as_bytes(), &project.path("n.lua"), &dsm_catalogue::catalogue()).unwrap().network;
    for fault in Fault::ALL {
        for step in 0.. {
            let (folder, disk) =
                (Folder::with(&[("air.csv", &(HEADER.to_string() + &readings(0..5)))]), FaultyDisk::default());
            network.packages.get_mut("").unwrap().directory = folder.path("");
            disk.fail_at(step, fault);
            let mut live = start(&folder, &disk, &network, 0);
            for rows in [5..10, 10..20, 20..30] {
                folder.append("air.csv", &readings(rows.clone()));
                let Ok(live) = &mut live else { continue };
                while live.manager.operators()[0].stats.received < rows.end && live.manager.poll() == Status::Running {
                    live.manager.handle().wake();
                    std::thread::sleep(Duration::from_micros(200));
                }
                pass_a_minute(live);
            }
            drop(live);
            let was_reached = disk.steps() > step;
            disk.power_cut_seeded(step);

            folder.append("air.csv", &readings(30..40));
            let live = start(&folder, &disk, &network, 0).unwrap();
            eventually("the last row", || folder.read("sums.csv").len() >= expected.0.len());
            assert_eq!(live.log(), [""; 0], "{fault:?} at {step}");
            live.manager.finish().unwrap();
            assert_eq!((folder.read("sums.csv"), folder.gunzip("sums.jsonl.gz")), expected, "{fault:?} at {step}");
            if !was_reached {
                break;
            }
        }
    }
}
