//! `schedule` by the sun, beside a twin that looks at the sun every minute.

use super::{Event, at, harness, operator, refusal, stamps};
use dsm_runtime::sun::Location;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;

#[test]
fn agrees_with_its_twin_through_summer_time_and_polar_days() {
    let places = [
        ("Europe/Brussels", 50.85, 4.35, "2027-03-20T12:00Z", 15),
        ("Europe/Oslo", 69.65, 18.96, "2027-05-05T12:00Z", 95),
        ("Europe/Oslo", 69.65, 18.96, "2027-11-20T12:00Z", 65),
        ("Pacific/Kiritimati", 1.87, -157.4, "2027-03-20T12:00Z", 5),
    ];
    let patterns = [("sunrise", true, 0), ("sunset - 30min", false, -30), (" sunset+5h + 1min", false, 301)];
    for (zone, latitude, longitude, start, days) in places {
        let location = Location::new(latitude, longitude).unwrap();
        let from = at(start);
        let to = from + days * DAY;
        let is_up = |ms| location.elevation(ms) > -0.833;
        for (pattern, rises, minutes) in patterns {
            let crosses =
                |ms: &i64| is_up(ms - minutes * MINUTE) != rises && is_up(ms - (minutes - 1) * MINUTE) == rises;
            let expected: Vec<i64> = (from..to).step_by(MINUTE as usize).filter(crosses).collect();
            let events = [from, to].map(|ts| Event { ts, k: None, n: 0, x: None, wait: 0 });
            let harness = harness(operator("schedule", &[("cron", pattern)]), &events).zone(zone).location(location);
            let found = stamps(&harness.check(0..1).rows("op"));
            assert_eq!(found.len(), expected.len(), "{pattern} in {zone} from {start}");
            assert!(days < 30 || found.len() < 30, "most of these days have no crossing");
            for (found, minute) in found.iter().zip(expected) {
                assert!((-1000..=MINUTE + 1000).contains(&(found - minute)), "{pattern} in {zone} at {found}");
            }
        }
    }
}

#[test]
fn it_needs_a_location_and_an_offset_of_less_than_a_day() {
    let error = |pattern| refusal(operator("schedule", &[("cron", pattern)]));
    assert!(error("sunset").contains("depends on where you are"));
    for pattern in ["sunset 30min", "sunset - 30", "sunrise + 1d", "sunsets", "sunset -"] {
        assert!(error(pattern).contains("is no offset of less than a day"), "{pattern}");
    }
}
