use super::{assert_lines, decode, decode_with, reading};
use crate::Reading;
use dsm_runtime::time;

/// What a cell gives, or "bad" if it is reported.
#[track_caller]
fn assert_cells(ty: &str, cases: &[(&str, &str)]) {
    for (cell, expected) in cases {
        let lines = decode(&format!("{ty} v"), format!("k,v\n1,\"{cell}\"\n"));
        assert_eq!(if lines.len() == 2 && lines[1] == "null" { "bad" } else { &lines[0] }, *expected, "{cell}");
    }
}

#[test]
fn numbers() {
    let good = [
        ("+5", "5.0"),
        (".5", "0.5"),
        ("6.00E-05", "0.00006"),
        ("1.234", "1.234"),
        ("1,234.5", "1234.5"),
        ("1'234'567", "1234567.0"),
        ("0,125", "0.125"),
        ("1,5e2", "150.0"),
    ];
    assert_cells("float", &good);
    assert_cells(
        "float",
        &["1,234", "1.2.3", "12,34,5", "1 2", "inf", "1e999", "5 kW", "-", "(5)", "0x10", "--1", "."]
            .map(|cell| (cell, "bad")),
    );
    assert_cells(
        "float",
        &["", " ", "NA", "n/a", "NaN", "NULL", "none", "Unknown", "unavailable"].map(|cell| (cell, "null")),
    );
    let least = i64::MIN.to_string();
    let most = i64::MAX.to_string();
    assert_cells(
        "int",
        &[
            ("0042", "42"),
            ("7.0", "7"),
            ("1e3", "1000"),
            ("7.5", "bad"),
            (&least, &least),
            (&most, &most),
            ("9223372036854775808", "bad"),
        ],
    );
}

#[test]
fn plain_floats_agree_with_the_standard_library() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let whole = random.usize(1..12);
        let fraction = random.usize(1..12);
        let mut digits = |count| (0..count).map(|_| random.digit(10)).collect::<String>();
        let text = format!("-{}.{}", digits(whole), digits(fraction));
        assert_eq!(decode("float v", format!("v\n{text}"))[0].parse::<f64>(), text.parse());
    }
}

#[test]
fn a_doubtful_mark_goes_by_the_other_numbers() {
    assert_lines(decode("float v", "k;v\n1;2,5\n1;1.234\n1;1,234\n"), &["2.5", "1234.0", "1.234"]);
    assert_lines(decode("float v", "k;v\n1;2.5\n1;1.234\n1;1,234\n"), &["2.5", "1.234", "1234.0"]);
    assert_lines(decode("float v", "k;v\n1;1,234\n"), &["1.234"]);
}

#[test]
fn words_and_durations() {
    assert_cells(
        "bool",
        &[("ON", "true"), ("No", "false"), ("1", "true"), ("FALSE", "false"), ("2", "bad"), ("unknown", "null")],
    );
    assert_cells("string", &[("0042", "0042"), ("NA", "NA"), ("'=1", "=1"), ("'tis", "'tis")]);
    assert_cells(
        "duration",
        &[
            ("90", "90s"),
            ("0.0015", "2ms"),
            ("-1.5", "-1500ms"),
            ("5min", "5min"),
            ("1:30:00", "90min"),
            ("soon", "bad"),
        ],
    );
}

#[test]
fn times() {
    let spellings = [
        "2027-03-14T19:05:00Z",
        "2027-03-14 19:05",
        "2027/3/14 19:05:00",
        "14.03.2027, 19:05",
        "14/03/2027 19:05",
        "3/14/2027 7:05 PM",
        "14-Mar-2027 19:05",
        "March 14, 2027 7:05 p.m.",
        "Sun, 14 Mar 2027 19:05:00 GMT",
        "2027-03-15T00:35:00+0530",
        "2027-03-14 14:05:00 -05:00",
        "20270314T190500Z",
        "2027-03-14T20:05:00+01:00[Europe/Oslo]",
        "1805051100",
        "1805051100000",
        "1805051100000000",
        "1805051100000000999",
        "1.8050511e9",
    ];
    assert_cells("time", &spellings.map(|cell| (cell, "2027-03-14T19:05:00")));
    assert_cells(
        "time",
        &[
            ("1805051100.007", "2027-03-14T19:05:00.007Z"),
            ("2027-03-14 12:00:00.1239 am", "2027-03-14T00:00:00.123Z"),
            ("02.03.2027", "2027-03-02T00:00:00"),
        ],
    );
    assert_cells(
        "time",
        &["2027-02-29", "2027-03-14 25:00", "3/14/27", "19:05", "2027-03-14 13:00 PM", "2027-03-14 19:05 EST", "1e30"]
            .map(|cell| (cell, "bad")),
    );
    assert_lines(
        decode("time ts", "ts\n46460.5\n"),
        &["warning in: the time 46460.5 counts from 1970…", "1970-01-01T12:54:20.500Z"],
    );
}

#[test]
fn the_calendar_agrees_with_jiff() {
    let mut random = fastrand::Rng::with_seed(3);
    for ms in [time::MIN, time::MAX].into_iter().chain((0..2000).map(|_| random.i64(time::MIN..time::MAX))) {
        let text = time::to_iso(ms);
        assert_eq!(decode("time ts", format!("ts\n{text}")), [text.replace(".000Z", "")]);
    }
}

#[test]
fn a_later_date_or_a_pattern_tells_day_from_month() {
    let lines = decode("time ts", "ts\n04/05/2027\n13/05/2027\n05/14/2027\n");
    assert_lines(
        lines,
        &[
            "2027-05-04T00:00:00",
            "2027-05-13T00:00:00",
            "4: `ts`: \"05/14/2027\" is not read as a time: the other dates have the day first",
        ],
    );
    assert_lines(
        decode("time ts", "ts\n04/04/2027\n04/05/2027\n"),
        &["2027-04-04T00:00:00", "failed in:3: day and month cannot be told apart…"],
    );
    let patterned = Reading { time_format: Some("%m/%d/%y".into()), ..reading("time ts") };
    assert_lines(decode_with(&patterned, "ts\n04/05/27\n"), &["2027-04-05T00:00:00"]);
}

#[test]
fn row_order_decides_in_a_repeated_hour() {
    let reading = Reading { zone: time::zone("America/New_York").unwrap(), ..reading("time ts") };
    for (local, utc) in [
        ("00:40 01:10 01:50 01:10 01:50 02:10", "04:40 05:10 05:50 06:10 06:50 07:10"),
        ("00:00 01:00 01:00 02:00", "04:00 05:00 06:00 07:00"),
        ("00:00 00:00 01:00 01:00 01:00 01:00 02:00", "04:00 04:00 05:00 05:00 06:00 06:00 07:00"),
        ("01:10 01:10 01:09 01:20", "05:10 05:10 05:09 05:20"),
        ("02:30 02:00 01:30 01:00 01:30 01:00 00:30", "07:30 07:00 06:30 06:00 05:30 05:00 04:30"),
    ] {
        let rows: Vec<_> = local.split(' ').map(|clock| format!("2027-11-07 {clock}")).collect();
        let lines = decode_with(&reading, format!("ts\n{}", rows.join("\n")));
        assert_eq!(lines.iter().map(|line| &line[11..16]).collect::<Vec<_>>().join(" "), utc);
    }
}
