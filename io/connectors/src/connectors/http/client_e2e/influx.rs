//! `out` with `format: influx`.

use super::run;
use super::servers::Database;
use crate::support::{Folder, eventually};
use std::time::SystemTime;

const POINTS: u64 = 12_000;

/// The point with the number 7777 is of the measurement `odd`.
fn points_to(url: &str, options: &str) -> Folder {
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - POINTS;
    let row = |n| format!("{},{},\"a, b\",{n}\n", start + n, if n == 7777 { "odd" } else { "air" });
    let rows: String = (0..POINTS).map(row).collect();
    let network = format!(
        r#"stream r {{ time ts; string measurement; string room; int n; }} r s = in("in.csv");
           out("{url}", format: influx{options}, s);"#
    );
    Folder::with(&[("n.mdsl", &network), ("in.csv", &format!("ts,measurement,room,n\n{rows}"))])
}

#[test]
#[ignore = "needs InfluxDB"]
fn points_go_many_at_once_and_a_bad_one_takes_no_other_with_it() {
    let home = Folder::with(&[]);
    let influx = Database::influx(&home.path(""), "quince");
    let url = format!("http://127.0.0.1:{}/write?db=home", influx.port);
    let login = r#", user: "dsm", password: "quince""#;

    // A field keeps its type within a shard, so the text goes to the time of the odd point.
    let folder = points_to(&url, login);
    let network = folder.read("n.mdsl");
    let as_text = r#"tags: room, select(measurement, room, n = "text", filter(n == 7777, s)));"#;
    folder.write("n.mdsl", &network.replace(" s);", as_text));
    folder.dsm("run n.mdsl").ok();
    folder.write("n.mdsl", &network);
    run(&folder, "").exit_status();

    assert_eq!(
        influx.query("quince", "SELECT count(n) FROM air"),
        [(POINTS - 1).to_string()],
        "{}",
        folder.read("err")
    );
    assert_eq!(influx.query("quince", "SELECT sum(n) FROM air"), [(POINTS * (POINTS - 1) / 2 - 7777).to_string()]);
    let rejects = folder.read("rejects");
    assert!(rejects.lines().count() == 1 && rejects.contains("n=7777i") && rejects.contains("conflict"), "{rejects}");
    let requests = std::fs::read_to_string(home.path("influx/log")).unwrap().matches("POST /write").count();
    assert!((2..200).contains(&requests), "{requests} requests");
}

#[test]
#[ignore = "needs VictoriaMetrics"]
fn the_path_of_version_2_takes_them_gzipped() {
    let home = Folder::with(&[]);
    let victoria = Database::victoria_metrics(&home.path(""));
    let folder =
        points_to(&format!("http://127.0.0.1:{}/api/v2/write?org=o&bucket=b", victoria.port), r#", token: "t""#);
    folder.dsm("run n.mdsl").ok();
    let stored = || {
        victoria.ask("GET /internal/force_flush");
        victoria.ask("GET /api/v1/export/csv?format=room,__value__&match[]=air_n")
    };
    eventually("every point", || {
        stored().lines().filter(|row| row.starts_with("\"a, b\",")).count() as u64 == POINTS - 1
    });
    let metrics = victoria.ask("GET /metrics");
    let received = metrics.lines().find_map(|line| line.strip_prefix("vm_tcplistener_read_bytes_total"));
    let received: u64 = received.unwrap().rsplit(' ').next().unwrap().parse().unwrap();
    assert!(received < POINTS * 20, "{received} bytes");
}
