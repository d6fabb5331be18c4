//! `schedule`, beside a twin that looks at every minute.

use super::{Event, at, harness, operator, refusal, stamps};
use jiff::civil::DateTime;
use jiff::{Timestamp, ToSpan, tz::TimeZone};

const MINUTE: i64 = 60_000;

/// A minute fires if the local clock has just reached, or jumped over, a matching time that it had never reached. A pattern
/// that has every hour also fires whenever the clock shows a match.
fn twin(zone: &str, from: i64, to: i64, matches: fn(DateTime) -> bool) -> Vec<i64> {
    let zone = TimeZone::get(zone).unwrap();
    let local = |minute: i64| zone.to_datetime(Timestamp::from_millisecond(minute * MINUTE).unwrap());
    let minutes = from / MINUTE - 200..=to / MINUTE;
    let mut reached = local(*minutes.start());
    let has_every_hour = |time: DateTime| (0..24).all(|hour| matches(time.with().hour(hour).build().unwrap()));
    let mut fires = |minute: &i64| {
        let passed = reached.series(1.minute()).skip(1).take_while(|time| *time <= local(*minute)).any(matches);
        reached = reached.max(local(*minute));
        passed || has_every_hour(local(*minute))
    };
    minutes.filter(&mut fires).map(|minute| minute * MINUTE).filter(|ts| *ts >= from).collect()
}

#[test]
fn agrees_with_its_twin_around_changes_of_the_clocks() {
    type Matches = fn(DateTime) -> bool;
    let patterns: [(&str, Matches); 6] = [
        ("45 * * * *", |time| time.minute() == 45),
        ("30 2 * * *", |time| (time.hour(), time.minute()) == (2, 30)),
        ("0 2,3 * * *", |time| matches!((time.hour(), time.minute()), (2 | 3, 0))),
        ("*/20 * * * *", |time| time.minute() % 20 == 0),
        ("15 0-2 * * SUN", |time| {
            time.minute() == 15 && time.hour() <= 2 && time.weekday().to_sunday_zero_offset() == 0
        }),
        // With both days given, either will do.
        ("0 0 28 * 1", |time| {
            (time.hour(), time.minute()) == (0, 0) && (time.day() == 28 || time.weekday().to_monday_one_offset() == 1)
        }),
    ];
    let changes = [
        ("Europe/Brussels", "2027-03-28T01:00:00Z"),
        ("Europe/Brussels", "2027-10-31T01:00:00Z"),
        ("America/Havana", "2027-03-14T05:00:00Z"),
        ("Australia/Lord_Howe", "2027-04-03T15:00:00Z"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (zone, change) in changes {
        for (cron, matches) in patterns {
            for before in [0, 20 * MINUTE, -10 * MINUTE, random.i64(..) % (60 * MINUTE), 1500 * MINUTE] {
                let (from, to) = (at(change) - before, at(change) + 1500 * MINUTE);
                let events = [from, to].map(|ts| Event { ts, k: None, n: 0, x: None, wait: 0 });
                let found = harness(operator("schedule", &[("cron", cron)]), &events).zone(zone).run().rows("op");
                assert_eq!(stamps(&found), twin(zone, from, to, matches), "{cron} in {zone} from {from}");
            }
        }
    }
}

#[test]
fn a_bad_pattern_is_refused() {
    for (cron, cause) in
        [("0 25 * * *", "bad schedule"), ("daily", "bad schedule"), ("", "bad schedule"), ("0 0 30 2 *", "no date")]
    {
        let message = refusal(operator("schedule", &[("cron", cron)]));
        assert!(message.contains(cause), "{message}");
    }
}
