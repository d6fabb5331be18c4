//! `dsm infer`: what it prints must run, and read the sample rightly.

use crate::mqtt::Hub;
use crate::support::Folder;
use serde_json::{Value, json};

/// The rows of the network that is inferred from this file.
#[track_caller]
fn rows(name: &str, text: &str) -> Value {
    let folder = Folder::with(&[(name, text)]);
    folder.write("n.mdsl", &folder.dsm(&format!("infer {name}")).ok());
    folder.dsm("run n.mdsl --strict").ok().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
}

#[test]
fn a_loggers_csv_is_read_with_its_titles_commas_and_split_times() {
    let text = "Logger 7;;;;\r\nDate;Time;CO2 (ppm);Door;Serial\r\n13.02.2027;06:15;412,5;ON;007\r\n13.02.2027;06:16;NA;off;008\r\n";
    let expected = json!([
        {"ts": "2027-02-13T06:15:00.000Z", "co2_ppm": 412.5, "Door": true, "Serial": "007"},
        {"ts": "2027-02-13T06:16:00.000Z", "co2_ppm": null, "Door": false, "Serial": "008"},
    ]);
    assert_eq!(rows("log.csv", text), expected);
}

#[test]
fn a_file_without_a_header_is_read_by_numbers_and_sorted() {
    let expected =
        json!([{"ts": "2027-02-03T08:00:00.000Z", "value": 20}, {"ts": "2027-02-03T08:01:00.000Z", "value": 21}]);
    assert_eq!(rows("log.csv", "1801641660\t21\n1801641600\t20\n"), expected);
}

#[test]
fn nested_json_line_protocol_and_senml_are_recognised_by_their_content() {
    let ts = "2027-02-03T08:00:00.000Z";
    let nested = r#"[{"energy":1801641600,"at":{"time":"2027-02-03T08:00:00Z"},"m":[1.5]}]"#;
    assert_eq!(rows("a", nested), json!([{"ts": ts, "energy": 1_801_641_600, "m_0": 1.5}]));
    let point = json!([{"ts": ts, "measurement": "air", "room": "hall", "co2": 412.5}]);
    assert_eq!(rows("a", "air,room=hall co2=412.5 1801641600\n"), point);
    assert_eq!(
        rows("a", r#"[{"bn":"hall/","bt":1801641600,"n":"t","v":1.5}]"#),
        json!([{"ts": ts, "n": "hall/t", "v": 1.5}])
    );
}

#[test]
fn the_samples_text_stays_text() {
    let text = r#"{"t":1801641600,"a\"; }\n":"x\nout(\"y\", readings);","ts":"*/","and":1,"/":2,"é":3}"#;
    let expected = json!([{
        "ts": "2027-02-03T08:00:00.000Z", "a": "x\nout(\"y\", readings);", "ts_2": "*/", "field_and": 1, "field": 2, "é": 3,
    }]);
    assert_eq!(rows("a.json", text), expected);
}

#[test]
fn a_row_of_words_among_the_data_is_not_the_header() {
    let table = rows("a.csv", "name,state\na,on\nb,timeout\nc,5\n");
    assert_eq!((&table[0]["name"], &table[2]["state"]), (&json!("a"), &json!("5")));
    assert_eq!(
        rows("a.csv", "Device,Attic\ntime,v\n1801641600,2\n"),
        json!([{"ts": "2027-02-03T08:00:00.000Z", "v": 2}])
    );
}

#[test]
fn long_serial_numbers_and_names_in_backticks_are_kept() {
    let expected = json!([{"ts": "2027-02-03T08:00:00.000Z", "sim": "89470060210301234567", "ts_2": 1}]);
    assert_eq!(rows("a.csv", "time,sim,`ts`\n1801641600,89470060210301234567,1\n"), expected);
}

#[test]
fn a_total_or_a_comment_does_not_hide_the_time_and_surprises_are_told() {
    let folder = Folder::with(&[
        ("a.csv", "day,v\n2027-02-03,1\n2027-02-04,(2)\n2027-02-05,3\nTotal,2\n"),
        ("a.jsonl", "// exported\n{\"ts\":1801641600,\"v\":1}\n"),
    ]);
    let network = folder.dsm("infer a.csv").says(0, &["`v` is text, since only 3 of its 4", "line 5"]).stdout;
    assert!(network.contains("time ts from \"day\";"), "{network}");
    assert!(folder.dsm("infer a.jsonl").ok().contains("int v;"));
}

#[test]
fn exports_with_numeric_dates_units_groups_and_several_tables_are_read() {
    let ts = "2027-02-03T06:00:00.000Z";
    assert_eq!(rows("a.csv", "date,v\n46421.25,1\n"), json!([{"ts": ts, "v": 1}]));
    assert_eq!(rows("a.txt", "id;MESS_DATUM\n  7;2027020306\n"), json!([{"ts": ts, "id": 7}]));
    assert_eq!(
        rows("a.csv", "time,t,wh,flat\n2027-02-03 06:00,12.5 °C,\"1,250\",3B\n"),
        json!([{"ts": ts, "t": 12.5, "wh": 1250, "flat": "3B"}])
    );
    assert_eq!(
        rows("a.json", "{\"t\":1801634400,\"a\":nan,\"b\":\"nan\\\" inf\"}\0"),
        json!([{"ts": ts, "a": "nan", "b": "nan\" inf"}])
    );
    let tables = "#group,false,false,false,false\n,result,table,_time,_value\n,,0,2027-02-03T06:00:00Z,1.5\n\n\
                  #group,false,false,false,true,false\n,result,table,_time,tank,_value\n,,1,2027-02-03T07:00:00Z,west,2\n";
    let tables = rows("a.csv", tables);
    assert_eq!(
        [&tables[0]["_value"], &tables[1]["_value"], &tables[1]["tank"]],
        [&json!(1.5), &json!(2.0), &json!("west")]
    );
}

#[test]
fn a_row_of_units_does_not_turn_numbers_into_times() {
    let folder = Folder::with(&[("a.csv", "time,t\n,Celsius deg\n2027-02-03,21.5\n2027-02-04,3\n2027-02-05,4\n")]);
    assert!(folder.dsm("infer a.csv").says(0, &["line 2"]).stdout.contains("float t;"));
}

#[test]
fn the_encoding_and_the_zone_are_options_of_the_network() {
    let folder = Folder::with(&[]);
    std::fs::write(folder.path("a.csv"), b"time,room\n2027-02-03 06:00 EST,K\xFCche\n").unwrap();
    folder.dsm("infer a.csv").says(0, &["--encoding", "--zone"]);
    folder.write("n.mdsl", &folder.dsm("infer a.csv --encoding windows-1252 --zone America/New_York").ok());
    assert_eq!(folder.dsm("run n.mdsl --strict").ok(), "{\"ts\":\"2027-02-03T11:00:00.000Z\",\"room\":\"Küche\"}\n");
    folder.dsm("infer a.csv --encoding ansi").says(1, &["unknown encoding `ansi`"]);
}

#[test]
fn a_glob_gets_the_columns_of_all_its_files() {
    let folder = Folder::with(&[
        ("a.csv", "day,v,w\n2027-02-03,1,\n"),
        ("b.csv", "day,V,w,x\n2027-02-04,1.5,7,on\n"),
        ("c.csv", "day,v,w\n"),
    ]);
    folder.write("n.mdsl", &folder.dsm("infer *.csv").says(0, &["2 of 3 files"]).stdout);
    let expected = concat!(
        r#"{"ts":"2027-02-03T00:00:00.000Z","v":1.0,"w":null,"x":null,"file":"a.csv"}"#,
        "\n",
        r#"{"ts":"2027-02-04T00:00:00.000Z","v":1.5,"w":7,"x":true,"file":"b.csv"}"#,
        "\n",
    );
    assert_eq!(folder.dsm("run n.mdsl --strict").ok(), expected);
    folder.dsm("infer *.tsv").says(1, &["no file matches *.tsv"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn eighty_devices_of_four_shapes_below_one_topic_become_four_streams() {
    let hub = Hub::up();
    let shapes =
        [r#"{"t":20.5}"#, r#"{"t":20.5,"hpa":990}"#, r#"{"state":"ON","watts":5}"#, r#"{"state":"ajar","cell":80}"#];
    let publish: Vec<_> = (0..80).map(|n| format!("PUB -r -t radio/d{n} -m '{}'", shapes[n % 4])).collect();
    hub.sh(&publish.join("\n"));
    let network = hub.folder.dsm(&format!("infer mqtt://{}/# --seconds 2", hub.address())).ok();
    assert_eq!(network.matches("stream ").count(), 4, "{network}");
    let _running = hub.run("n", &network.replace("/+\");", "/+\", retained: true);"));
    for n in 0..80 {
        hub.wait("n.out", &format!("\"device\":\"d{n}\""));
    }
    let printed = hub.folder.read("n.out");
    assert!(printed.lines().count() == 80 && !printed.contains("null"), "{network}\n{printed}");
}

#[test]
fn a_doubtful_date_needs_a_pattern_and_an_empty_file_is_an_error() {
    let folder = Folder::with(&[("a.csv", "day,v\n04/05/2027,1\n"), ("b.csv", "day,v\n")]);
    folder.dsm("infer a.csv").says(1, &["a.csv:2", "--time-format"]);
    folder.write("n.mdsl", &folder.dsm("infer a.csv --time-format %d/%m/%Y").ok());
    assert_eq!(folder.dsm("run n.mdsl").ok(), "{\"ts\":\"2027-05-04T00:00:00.000Z\",\"v\":1}\n");
    folder.dsm("infer b.csv").says(1, &["b.csv", "no records"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_brokers_topics_become_a_stream_for_each_kind_of_message() {
    let hub = Hub::up();
    let publish = r#"PUB -r -t home/hall -m '{"temperature":20}'; PUB -r -t home/attic -m '{"temperature":7.5}'
                     PUB -r -t home/plug/POWER -m ON"#;
    hub.sh(publish);
    let network = hub.folder.dsm(&format!("infer mqtt://{}/# --seconds 2", hub.address())).ok();
    let _running =
        hub.run("n", &network.replace("\");\n", "\", retained: true);\n").replace("\"-\", retained: true", "\"-\""));
    for row in [r#""device":"hall","temperature":20.0}"#, r#""device":"attic","temperature":7.5}"#, r#""value":true}"#]
    {
        hub.wait("n.out", row);
    }
}

#[test]
#[ignore = "needs the public data corpus, in DSM_ONTOLOGIES"]
fn every_file_of_the_corpus_of_readings_is_read_whole() {
    let data = std::path::PathBuf::from(std::env::var("DSM_ONTOLOGIES").unwrap());
    let sets = ["occupancy", "room-occupancy", "electricity", "nab", "line-protocol", "hot-water-brick"];
    let mut files: Vec<_> = sets
        .iter()
        .flat_map(|set| std::fs::read_dir(data.join(set)).unwrap())
        .flatten()
        .map(|file| file.path())
        .collect();
    files.push(data.join("open-smart-home/Measurements/Kitchen_SetpointHistory.csv"));
    files.retain(|file| {
        matches!(file.extension().and_then(|it| it.to_str()), Some("csv" | "txt" | "lp"))
            && !file.ends_with("LICENSE.txt")
    });
    assert!(files.len() >= 11);
    for file in files {
        let (folder, text) = (Folder::with(&[]), std::fs::read_to_string(&file).unwrap());
        let network = folder.dsm(&format!("infer {}", file.display())).ok();
        folder.write("n.mdsl", &network);
        let rows = folder.dsm("run n.mdsl --strict").ok().lines().count();
        assert!(
            text.lines().count() - rows <= 1 && network.contains("time ts") != file.ends_with("electricity.csv"),
            "{network}"
        );
    }
}
