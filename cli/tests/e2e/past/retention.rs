//! How long the past is kept, in how much room, and for whose eyes.

use super::house::{HOUR, House, MINUTE};
use super::live::Site;
use super::tells;
use crate::support::{Folder, root};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

const RULES: &str = "stuffy = hold(co2 > 1000, for: 10min, by: room, air);";

/// Fills more than a segment of the journal, and lets the checkpoints pass it.
fn flood(site: &Site, house: &House<'_>) {
    let line = format!(r#"{{"ts":{},"room":"{}","co2":1}}"#, house.now(), "x".repeat(4000));
    site.send(house, &vec![line; 300].join("\n"));
    for _ in 0..5 {
        site.report(house, "hall", 500);
        house.wait(MINUTE);
    }
}

fn past_files(site: &Site) -> Vec<std::fs::Metadata> {
    site.folder.path("state/past").read_dir().unwrap().map(|entry| entry.unwrap().metadata().unwrap()).collect()
}

#[test]
fn what_recovery_has_let_go_is_still_replayed_and_is_private() {
    let site = Site::new(RULES);
    let mut house = site.house();
    house.start();
    site.report(&house, "study", 1200);
    house.wait(MINUTE);
    site.report(&house, "study", 900);
    (0..3).for_each(|_| flood(&site, &house));
    house.stop();
    house.start();
    flood(&site, &house);
    assert!(!site.folder.path("state/journal/0000000001-0.log").exists());
    tells(&site.why("stuffy --key study"), &["02:00:00", "the wait of 10min began", "02:01:00", "so the wait ended"]);
    let folder = site.folder.path("state/past").metadata().unwrap();
    assert!(past_files(&site).iter().chain([&folder]).all(|file| file.permissions().mode() & 0o077 == 0));
}

#[test]
fn the_limit_on_size_drops_the_oldest_and_the_range_says_so() {
    let site = Site::new(RULES);
    let mut house = site.house();
    house.retention.bytes = 2 << 20;
    house.start();
    (0..6).for_each(|_| flood(&site, &house));
    house.stop();
    assert!(past_files(&site).iter().map(std::fs::Metadata::len).sum::<u64>() <= 2 << 20);
    site.folder
        .dsm("why stuffy --at 02:01 --state state")
        .says(1, &["is outside what state keeps", "to 2027-02-03 02:30:00"]);
    tells(&site.why("stuffy --key hall"), &["\"co2 > 1000\" was false"]);
}

#[test]
fn a_time_before_the_one_that_is_kept_is_refused_with_the_range() {
    let site = Site::new(RULES);
    let mut house = site.house();
    house.retention.time = Duration::from_secs(3600);
    house.start();
    for _ in 0..3 {
        site.report(&house, "hall", 500);
        house.wait(HOUR);
    }
    house.stop();
    site.folder
        .dsm("why stuffy --at 03:30 --state state")
        .says(1, &["from 2027-02-03 04:00:00 to 2027-02-03 05:00:00"]);
    tells(&site.why("stuffy --at 04:30"), &["did not fire", "04:00:00"]);
}

#[test]
fn the_past_that_version_1_kept_is_still_explained() {
    let fixture = root().join("cli/tests/fixtures/past-1");
    let answer =
        Folder::with(&[]).dsm(&format!("why stuffy --key study --at 02:59 --state {}", fixture.display())).ok();
    tells(&answer, &["02:51:07", "the wait of 10min began", "02:58:41", "so the wait ended", "rejected at stdin:2"]);
}
