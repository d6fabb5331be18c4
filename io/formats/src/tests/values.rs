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
        &["1,234", "1.2.3", "12,34,5", "1 2", "inf", "1e999", "1.2k", "3 of 5", "kW", "-", "(5)", "0x10", "--1", "."]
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
}

#[test]
fn a_fields_first_number_settles_its_unit() {
    let cells =
        [("12.5 °C", "12.5"), ("45%", "45.0"), ("1,234.5 kWh", "1234.5"), ("3e2\u{a0}m3/h", "300.0"), ("2 eV", "2.0")];
    assert_cells("float", &cells);
    assert_lines(
        decode("int v", "v\nNA\n950 W\n0\n2 kW\n7W\n"),
        &["null", "950", "0", "5: `v`: \"2 kW\" has another unit than the first value, which is in W", "null", "7"],
    );
    assert_lines(
        decode("float v", "v\n950\n2 kW\n"),
        &["950.0", "3: `v`: \"2 kW\" is not a float: the first…", "null"],
    );
}

#[test]
fn an_int_has_no_decimals_so_its_mark_groups_thousands() {
    assert_cells("int", &[("1,250", "1250"), ("12,000", "12000"), ("12.000", "12"), ("1.250", "bad")]);
    assert_lines(decode("int v", "k;v\n1;1.250\n1;1.000\n"), &["1250", "3: `v`: \"1.000\" is not read…", "null"]);
    assert_lines(decode("float x; int v", "x;v\n2,5;1,250\n"), &["2: `v`: \"1,250\" is not an int", "2.5|null"]);
}

fn read_time(pattern: Option<&str>, zone: &str, cell: &str) -> String {
    let zone = time::zone(zone).unwrap();
    let reading = Reading { time_format: pattern.map(String::from), zone, ..reading("time ts") };
    decode_with(&reading, format!("k,ts\n1,\"{cell}\"\n")).remove(0)
}

#[test]
fn a_date_that_is_written_as_a_number_names_the_format_that_reads_it() {
    for (cell, pattern, expected) in [
        ("46421.25", "spreadsheet", "2027-02-03T06:00:00"),
        ("46460,2916666667", "spreadsheet", "2027-03-14T07:00:00"),
        ("20270203", "%Y%m%d", "2027-02-03T00:00:00"),
        ("2027020322", "%Y%m%d%H", "2027-02-03T22:00:00"),
        ("2027020324", "%Y%m%d%H", "2027-02-04T00:00:00"),
        ("202702032215", "%Y%m%d%H%M", "2027-02-03T22:15:00"),
        ("20270203221530", "%Y%m%d%H%M%S", "2027-02-03T22:15:30"),
    ] {
        let report = read_time(None, "UTC", cell);
        assert!(report.contains(&format!("`time_format: \"{pattern}\"`")), "{report}");
        assert_eq!(read_time(Some(pattern), "UTC", cell), expected);
    }
    assert_eq!(read_time(Some("%s"), "UTC", "2027020322"), "2034-03-26T21:12:02");
    assert_eq!(decode("time ts", "ts\n2027020299\n2027020322\n")[1], "2034-03-26T21:12:02");
    assert!(decode("time ts; time due", "ts,due\n1800000000,20270203\n")[0].contains("time_format"));
}

#[test]
fn patterns_read_the_end_of_a_day_and_refuse_a_short_year() {
    assert_eq!(read_time(Some("%Y/%m/%d %H:%M"), "Europe/Madrid", "2024/12/24 24:00"), "2024-12-24T23:00:00");
    assert_eq!(read_time(Some("%Y/%m/%d %H:%M"), "-08:00", "2027/12/31 24:00"), "2028-01-01T08:00:00");
    assert!(read_time(Some("%Y/%m/%d %H:%M"), "UTC", "2027/12/31 24:30").contains("is not a time"));
    assert!(read_time(Some("%d.%m.%Y"), "UTC", "03.02.27").contains("`%y` one of two"));
    assert_eq!(read_time(Some("spreadsheet"), "+05:30", "46421.25"), "2027-02-03T00:30:00");
}

#[test]
fn an_abbreviation_must_be_one_of_the_zones_own() {
    for (pattern, cell, expected) in [
        (None, "2027-11-07 01:30 EDT", "2027-11-07T05:30:00"),
        (None, "2027-11-07 01:30 EST", "2027-11-07T06:30:00"),
        (None, "2027-07-01 12:00 EST", "2027-07-01T17:00:00"),
        (Some("%a %b %d %T %Z %Y"), "Sun Nov 07 01:30:00 EST 2027", "2027-11-07T06:30:00"),
        (Some("%d-%b-%y %I:%M %p %Z"), "07-Nov-27 01:30 AM UTC", "2027-11-07T01:30:00"),
    ] {
        assert_eq!(read_time(pattern, "America/New_York", cell), expected);
    }
    assert!(read_time(None, "America/New_York", "2027-11-07 01:30 CST").contains("not one of the zone's own"));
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
