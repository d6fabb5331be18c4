//! Queries that arrive while events flow, whether the archive's files are behind the stream or ahead of it.

use super::twin::{self, Event, Query};
use super::{FILES, PIPED, campus, folder, rows, submit};
use crate::controlled::Controlled;
use crate::support::eventually;
use dsm_archive::Folder;
use dsm_runtime::time::to_iso;
use std::time::Duration;

const QUERIES: usize = 6;
/// The events that flow while one query is submitted.
const STRETCH: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Gap {
    /// Events have passed that the files do not hold yet.
    Positive,
    /// The files of `a` hold events that a query on both streams has yet to see, since `b` lags.
    Negative,
    /// The files are written every few events.
    Shifting,
}

fn feed(net: &Controlled, events: &[Event], stream: usize) {
    let lines = twin::lines(events, stream);
    if stream == 0 { net.feed(&lines) } else { net.folder.append("b.jsonl", &lines) }
}

/// A query that ends at `end`, and has rows on both sides of the moment at which it is submitted.
fn straddling(random: &mut fastrand::Rng, events: &[Event], submitted: usize, end: i64, gap: Gap) -> Query {
    let [before, after] = [submitted - 100, submitted + STRETCH].map(|at| to_iso(events[at].ts));
    loop {
        let mut query = Query::random(random, &events[..submitted]);
        query.range[1] = Some(end);
        let rows = query.rows(events);
        let stamps = || rows.iter().map(|row| row["ts"].as_str().unwrap());
        if stamps().any(|ts| *ts < *before)
            && stamps().any(|ts| *ts > *after)
            && (query.reads_b() || gap != Gap::Negative)
        {
            return query;
        }
    }
}

fn nothing_is_missed_or_repeated(gap: Gap, flush: &str) {
    let mut random = fastrand::Rng::with_seed(gap as u64);
    let events = twin::events(&mut random, STRETCH * (QUERIES + 2));
    let end = events[events.len() - 50].ts;
    // An earlier run has stored the first stretch.
    let [a, b] = [0, 1].map(|stream| twin::lines(&events[..STRETCH], stream));
    let folder = folder(&campus(FILES, flush), [&a, &b]);
    folder.dsm("run net.mdsl").ok();
    folder.write("net.mdsl", &campus(PIPED, flush));
    folder.write("b.jsonl", "");
    let mut net = Controlled::start_in(folder, "net.mdsl");
    let on_disk = || Folder::new(&net.folder.path("a")).numbers().unwrap().end as usize;
    let of_a = |events: &[Event]| events.iter().filter(|event| event.stream == 0).count();

    let (mut clients, mut queries) = (Vec::new(), Vec::new());
    for number in 0..QUERIES {
        let start = STRETCH * (number + 1);
        let stretch = &events[start..start + STRETCH];
        let (query, name) = (straddling(&mut random, &events, start, end, gap), format!("rows{number}"));
        if gap == Gap::Negative {
            feed(&net, stretch, 0);
            eventually("the files to be ahead", || on_disk() == of_a(&events[..start + STRETCH]));
        }
        let moment = random.usize(..STRETCH / 10);
        for (at, some) in stretch.chunks(5).enumerate() {
            if at == moment {
                clients.push((submit(&net.folder, &name, &query.text()), name.clone()));
            }
            (usize::from(gap == Gap::Negative)..2).for_each(|stream| feed(&net, some, stream));
            std::thread::sleep(Duration::from_millis(2));
        }
        eventually(&query.text(), || !net.folder.read(&name).is_empty());
        assert!(gap != Gap::Positive || on_disk() == of_a(&events[..STRETCH]), "the files were not held behind");
        queries.push(query);
    }
    (0..2).for_each(|stream| feed(&net, &events[STRETCH * (QUERIES + 1)..], stream));
    for ((mut client, name), query) in clients.into_iter().zip(queries) {
        assert_eq!(client.exit_status(), Some(0), "{}", net.folder.read(&format!("{name}.err")));
        twin::check(&query, &events, &rows(&net.folder.read(&name)), &format!("{gap:?} gap"));
    }
    net.stop();
}

#[test]
fn with_the_archive_behind_the_stream() {
    nothing_is_missed_or_repeated(Gap::Positive, "1h");
}

#[test]
fn with_the_archive_ahead_of_the_stream() {
    nothing_is_missed_or_repeated(Gap::Negative, "0s");
}

#[test]
fn with_the_archive_catching_up_all_the_time() {
    nothing_is_missed_or_repeated(Gap::Shifting, "10ms");
}
