//! One process that reads and writes topics.

use super::broker::{Broker, PASSWORD, Worker, record};
use crate::support::{Folder, Ran, eventually};
use rustix::process::Signal;
use std::collections::BTreeSet;

pub const TOPICS: &str = "mixed:4 mixed-out:4 mixed-bad:1 csv:1 json:1 bson:1 senml:1 influx:1 text:1 kept:2 power:2 \
    doors:2 secret:1 before:1 during:1 spooled:1";
pub const CASES: &[fn(&Broker)] = &[
    partitions_are_merged_and_rejects_set_aside,
    every_format_comes_back_as_from_a_file,
    a_restart_and_a_reload_go_on_from_the_last_record,
    empty_partitions_and_topics_hold_nothing_back,
    a_missing_topic_is_an_error,
    tls_and_a_login_work,
];

pub const STREAM: &str = "stream reading { time ts; string meter from $key; int watts; }";

pub fn reading(topic: &str, partition: impl Into<Option<u32>>, meter: &str, second: u64, watts: u64) -> String {
    record(topic, partition, meter, &format!(r#"{{"ts":{},"watts":{watts}}}"#, 1_801_641_600 + second))
}

fn column(text: &str, field: &str) -> Vec<u64> {
    let value = |line| serde_json::from_str::<serde_json::Value>(line).ok()?[field].as_u64();
    text.lines().filter_map(value).collect()
}

fn partitions_are_merged_and_rejects_set_aside(broker: &Broker) {
    // Each meter's readings come all at once, so only a merge by time keeps the others' from being late.
    let readings = (0..12).flat_map(|meter| (0..50).map(move |n| (meter, n * 12 + meter)));
    let mut readings: Vec<_> = readings.collect();
    readings.sort_by_key(|(meter, second)| (meter % 3, *second));
    let records = readings.iter().map(|&(meter, at)| reading("mixed", meter as u32 % 3, &format!("m{meter}"), at, at));
    broker.write([record("mixed", 1, "m1", "{broken"), record("mixed", 1, "m1", "")].into_iter().chain(records));
    let folder = broker.network(&format!(
        r#"{STREAM} reading all = in("KAFKA/mixed", follow: false, rejects: "mixed-bad");
           out("all.jsonl", all);
           all |> aggregate(n = count(), by: meter, window: batch(1h)) |> out("KAFKA/mixed-out", key: meter, payload: n);"#
    ));
    folder.dsm("run n.mdsl").says(0, &["mixed[1]:0: ", "1 reject in all"]);
    assert_eq!(column(&folder.read("all.jsonl"), "watts"), Vec::from_iter(0..600));

    // Java's partitioner puts each key where ours did.
    broker.write((0..12).map(|meter| record("mixed-out", None, &format!("m{meter}"), "50")));
    let counts = broker.read("mixed-out", 24);
    assert_eq!((counts.len(), BTreeSet::from_iter(&counts).len()), (24, 12), "{counts:?}");

    let [bad] = &broker.read("mixed-bad", 1)[..] else { panic!("one reject was expected") };
    let value: serde_json::Value = serde_json::from_str(&bad.value).unwrap();
    assert_eq!((&*bad.key, &value["source"], &value["raw"]), ("m1", &"mixed[1]".into(), &"{broken".into()));
}

fn every_format_comes_back_as_from_a_file(broker: &Broker) {
    let rows = "ts,n,v\n2027-02-03T08:00:00.000Z,a,1.5\n2027-02-03T08:00:01.000Z,b,-2.0\n";
    let stream = "stream row { time ts; string n; float v; }";
    let formats = ["csv", "json", "bson", "senml", "influx"];
    let outs = formats.map(|it| format!(r#"out("KAFKA/{it}", format: {it}, rows); out("sent.{it}", rows);"#)).concat();
    let folder = broker.network(&format!(
        r#"{stream} row rows = in("rows.csv"); {outs} out("KAFKA/text", format: text, select(n, rows));"#
    ));
    folder.write("rows.csv", rows);
    folder.dsm("run n.mdsl").ok();
    let ins = formats.map(|it| {
        format!(
            r#"row {it}s = in("KAFKA/{it}", format: {it}, follow: false); out("{it}.csv", {it}s);
               row filed_{it} = in("sent.{it}"); out("filed-{it}.csv", filed_{it});"#
        )
    });
    let text = r#"stream line { string n; } line lines = in("KAFKA/text", format: text, follow: false);
                  out("-", payload: n, lines);"#;
    folder.write("back.mdsl", &broker.locate(&format!("{stream} {} {text}", ins.concat())));
    assert_eq!(folder.dsm("run back.mdsl").ok(), "a\nb\n");
    for format in formats {
        let back = folder.read(&format!("{format}.csv"));
        assert!(back.contains("1.5") && back == folder.read(&format!("filed-{format}.csv")), "{format}: {back}");
    }
}

fn a_restart_and_a_reload_go_on_from_the_last_record(broker: &Broker) {
    let write =
        |seconds: std::ops::Range<u64>| broker.write(seconds.map(|at| reading("kept", at as u32 % 2, "m", at, at)));
    let text = format!(r#"{STREAM} reading all = in("KAFKA/kept", partition_idle: 2s); out("all.jsonl", all);"#);
    let folder = broker.network(&text);
    let has = |count| eventually("the readings", || folder.read("all.jsonl").lines().count() >= count);
    write(0..10);
    let first = Worker::start(&folder, "first", "run n.mdsl --state st --checkpoint-every 200ms");
    has(10);
    drop(first);
    write(10..20);
    let second = Worker::start(&folder, "second", "run n.mdsl --state st");
    has(20);
    folder.write("n.mdsl", &broker.locate(&text.replace("2s", "1s")));
    second.process.signal(Signal::HUP);
    second.wait_for("reset: all");
    write(20..30);
    has(30);
    second.stop();
    let sorted = |mut all: Vec<u64>| (all.sort(), all).1;
    assert_eq!(sorted(column(&folder.read("all.jsonl"), "watts")), Vec::from_iter(0..30));

    write(30..40);
    broker.client("trim kept 0 18", "");
    let third = Worker::start(&folder, "third", "run n.mdsl --state st");
    has(37);
    assert!(third.stop().contains("kept[0] has no offset 15"));
    assert_eq!(sorted(column(&folder.read("all.jsonl"), "watts"))[30..], [31, 33, 35, 36, 37, 38, 39]);

    let folder = broker.network(&text.replace("partition_idle: 2s", "start: latest, follow: false"));
    folder.dsm("run n.mdsl").ok();
    assert_eq!(folder.read("all.jsonl"), "");
}

fn empty_partitions_and_topics_hold_nothing_back(broker: &Broker) {
    broker.write((0..5).map(|at| reading("power", 1, "m", at, at)));
    let folder = broker.network(&format!(
        r#"{STREAM} stream door {{ time ts; string meter from $key; bool open; }}
           reading power = in("KAFKA/power", partition_idle: 300ms);
           door doors = in("KAFKA/doors", partition_idle: 300ms);
           out("all.jsonl", ejoin(power, doors, by: meter));"#
    ));
    let worker = Worker::start(&folder, "dsm", "run n.mdsl");
    eventually("every reading", || column(&folder.read("all.jsonl"), "watts") == [0, 1, 2, 3, 4]);
    assert_eq!(worker.stop(), "");
}

fn a_missing_topic_is_an_error(broker: &Broker) {
    for (from, to) in [("absent", "power"), ("power", "absent")] {
        let hasty = r#"settings: "topic.metadata.propagation.max.ms=500""#;
        let folder = broker.network(&format!(
            r#"{STREAM} reading all = in("KAFKA/{from}", {hasty}); out("KAFKA/{to}", {hasty}, all);"#
        ));
        folder.dsm("run n.mdsl").says(1, &["/absent: there is no such topic"]);
    }
}

fn tls_and_a_login_work(broker: &Broker) {
    let port = broker.secure_port;
    let authority = broker.folder.path("ours.pem");
    let place =
        format!(r#""kafka://127.0.0.1:{port}/secret", ca: {authority:?}, user: "meter", password: env("WORD")"#);
    let folder = Folder::with(&[
        ("in.csv", "watts\n7\n"),
        (
            "write.mdsl",
            &format!(
                r#"stream row {{ int watts; }} row rows = in("in.csv");
                   out({place}, key: "m", settings: "compression.type=zstd", rows);"#
            ),
        ),
        ("read.mdsl", &format!(r#"{STREAM} reading all = in({place}, follow: false); out("-", payload: watts, all);"#)),
    ]);
    let run = |file| Ran::from(folder.command(file).env("WORD", PASSWORD).output().unwrap()).ok();
    run("run write.mdsl");
    assert_eq!(run("run read.mdsl"), "7\n");
    for (from, to, words) in
        [("ours", "other", "certificate verify failed"), (PASSWORD, "wrong", "Authentication failed")]
    {
        let text = folder.read("read.mdsl").replace(r#"env("WORD")"#, &format!("{PASSWORD:?}"));
        folder.write("bad.mdsl", &text.replace(from, to));
        let worker = Worker::start(&folder, "bad", "run bad.mdsl");
        worker.wait_for(words);
        assert!(!worker.stop().contains(PASSWORD));
    }
}

/// A reader and two writers, across the death of the broker.
pub struct Outage {
    folder: Folder,
    workers: Vec<Worker>,
}

impl Outage {
    /// More than fits in a sink's memory.
    const ROWS: u64 = 100_000;

    pub fn begin(broker: &Broker) -> Self {
        broker.write([reading("before", 0, "m", 0, 0)]);
        let folder = broker.network(&format!(
            r#"{STREAM} reading all = in("KAFKA/before"); out("all.jsonl", all); out("up", payload: connected, status(all));"#
        ));
        let rows = r#"stream row { int n; } row rows = in("rows.csv");"#;
        folder.write("during.mdsl", &broker.locate(&format!(r#"{rows} out("KAFKA/during", payload: n, rows);"#)));
        folder.write("spooled.mdsl", &broker.locate(&format!(r#"{rows} out("KAFKA/spooled", payload: n, rows);"#)));
        folder.write("rows.csv", &(0..Self::ROWS).fold("n\n".to_string(), |text, n| text + &format!("{n}\n")));
        let reader = Worker::start(&folder, "reader", "run n.mdsl");
        eventually("the reading", || !folder.read("all.jsonl").is_empty());
        Self { folder, workers: vec![reader] }
    }

    pub fn meanwhile(mut self) -> Self {
        self.workers.push(Worker::start(&self.folder, "writer", "run during.mdsl"));
        self.folder.dsm("run spooled.mdsl --state st").says(0, &["trying again"]);
        self.workers.iter().for_each(|worker| worker.wait_for("trying again"));
        self
    }

    pub fn end(mut self, broker: &Broker) {
        broker.write([reading("before", 0, "m", 1, 1)]);
        eventually("the next reading", || column(&self.folder.read("all.jsonl"), "watts") == [0, 1]);
        eventually("the status", || self.folder.read("up").ends_with("true\nfalse\ntrue\n"));
        assert_eq!(self.workers[1].process.exit_status(), Some(0));
        self.folder.dsm("run spooled.mdsl --state st").ok();
        for topic in ["during", "spooled"] {
            let numbers = broker.read(topic, 0).into_iter().map(|record| record.value.parse::<u64>().unwrap());
            assert!(numbers.eq(0..Self::ROWS), "{topic}");
        }
    }
}
