//! P1 telegrams, laid out as each version of the standard has them.

use super::super::{Format, Reading, Sample, Settings, infer};
use super::{assert_lines, decode_with, reading};

const DSMR_3: &str = "/ABC5 meter\r\n\r\n0-0:96.1.1(4D3031)\r\n1-0:1.8.1(00100.100*kWh)\r\n1-0:1.8.2(00200.200*kWh)\r\n\
    1-0:1.7.0(0001.25*kW)\r\n1-0:2.7.0(0000.00*kW)\r\n0-1:24.1.0(3)\r\n\
    0-1:24.3.0(270704120000)(00)(60)(1)(0-1:24.2.1)(m3)\r\n(00042.125)\r\n!\r\n";

fn decode(fields: &str, text: &str) -> Vec<String> {
    decode_with(&Reading { format: Some(Format::P1), ..reading(fields) }, text)
}

/// A telegram of these lines, with a checksum that is worked out bit by bit.
fn signed(lines: &[&str]) -> String {
    let text = format!("/ABC5\\2meter\r\n\r\n{}\r\n!", lines.join("\r\n"));
    let shift = |sum: u16, _| if sum & 1 == 1 { sum >> 1 ^ 0xA001 } else { sum >> 1 };
    let checksum = text.bytes().fold(0, |sum, byte| (0..8).fold(sum ^ u16::from(byte), shift));
    format!("{text}{checksum:04X}\r\n")
}

fn dsmr_5(stamp: &str, kilowatts: &str) -> String {
    signed(&["1-3:0.2.8(50)", &format!("0-0:1.0.0({stamp})"), &format!("1-0:1.7.0({kilowatts}*kW)")])
}

#[test]
fn the_flag_tells_the_two_autumn_hours_apart() {
    let text = dsmr_5("271031023000S", "01.193") + &dsmr_5("271031023000W", "00.000");
    let lines = decode("time ts; float import_kw; string version", &text);
    assert_lines(lines, &["2027-10-31T00:30:00|1.193|50", "2027-10-31T01:30:00|0.0|50"]);
}

#[test]
fn an_old_telegram_has_no_checksum_and_its_gas_on_a_second_line() {
    let lines = decode("string meter_id; float import_kwh; float net_kw; float gas_m3; time gas_time", DSMR_3);
    assert_lines(lines, &["M01|300.3|1.25|42.125|2027-07-04T10:00:00"]);
    let garbled = DSMR_3.replace("1-0:1.7.0(", "1-0:1.7\u{1}0(");
    assert_lines(decode("float import_kw", &(garbled + DSMR_3)), &["1: the telegram has a garbled line…", "1.25"]);
}

#[test]
fn a_belgian_telegram_has_its_peak_and_finds_gas_and_water_on_any_channel() {
    let text = signed(&[
        "0-0:96.1.4(50217)",
        "0-0:1.0.0(270115101500W)",
        "1-0:1.4.0(02.351*kW)",
        "1-0:1.6.0(270109184500W)(04.589*kW)",
        "0-0:98.1.0(1)(1-0:1.6.0)(1-0:1.6.0)(270101000000W)(261223190000W)(03.695*kW)",
        "0-1:24.1.0(007)",
        "0-1:24.2.1(270115101000W)(00872.234*m3)",
        "0-2:24.1.0(003)",
        "0-2:24.2.3(260101000000W)(09000.000*m3)",
        "0-3:24.1.0(003)",
        "0-3:24.2.3(270115100500W)(00112.384*m3)",
    ]);
    let named = "float demand_kw; float peak_kw; time peak_time; float gas_m3; time gas_time; float water_m3";
    assert_lines(decode(named, &text), &["2.351|4.589|2027-01-09T17:45:00|112.384|2027-01-15T09:05:00|872.234"]);
    let coded = r#"float last from "0-0:98.1.0"; time at from "0-0:98.1.0[5]"; int kind from "0-1:24.1.0";
        float absent from "1-0:32.7.0""#;
    assert_lines(decode(coded, &text), &["3.695|2026-12-23T18:00:00|7|null"]);
}

#[test]
fn a_gas_meter_that_has_not_reported_is_unknown_and_not_zero() {
    for stamp in ["632525252525W", "700101010000W", "000000000000W"] {
        let text = signed(&["0-1:24.1.0(003)", &format!("0-1:24.2.1({stamp})(00000.000*m3)")]);
        assert_lines(decode(r#"float gas_m3; time gas_time; float raw from "0-1:24.2.1""#, &text), &["null|null|null"]);
    }
}

#[test]
fn watts_become_kilowatts() {
    let text = signed(&["1-0:1.8.0(006545766*Wh)", "1-0:1.7.0(000000286*W)", "1-0:2.7.0(000001000*W)"]);
    assert_lines(decode("float import_kwh; float net_kw", &text), &["6545.766|-0.714"]);
}

#[test]
fn a_damaged_telegram_costs_no_other() {
    let good = dsmr_5("270115101500W", "01.193");
    let unsigned = format!("{}!\r\n", good.split_once('!').unwrap().0);
    let parts = [&good[30..], &good, &good.replace("1.193", "9.193"), &good[..40], &good, &unsigned, &good[..20]];
    let expected = [
        "1.193",
        "11: the telegram's checksum is…",
        "17: the telegram breaks off…",
        "1.193",
        "26: the telegram has no checksum…",
        "32: the telegram breaks off…",
    ];
    assert_lines(decode("float import_kw", &parts.concat()), &expected);
    let endless = format!("/{}\r\n{good}", "x".repeat(40_000));
    assert_lines(decode("float import_kw", &endless), &["1: the telegram is longer…", "1.193"]);
    assert!(decode("float import_kw", "a,b\n1,2\n")[0].contains("this is no P1 telegram"));
}

#[test]
fn a_log_that_lost_its_carriage_returns_reads_the_same() {
    assert_lines(decode("float import_kw", &dsmr_5("270115101500W", "01.193").replace('\r', "")), &["1.193"]);
}

#[test]
fn no_damage_gives_another_value_or_a_panic() {
    let good = dsmr_5("270115101500W", "01.193");
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let mut bytes = good.repeat(2).into_bytes();
        let at = random.usize(5..bytes.len());
        bytes[at] = random.choice(*b"/!()*\r\n09W\0\xFF").unwrap();
        let lines = decode_with(&Reading { format: Some(Format::P1), ..reading("float import_kw") }, &bytes);
        assert!(lines.contains(&"1.193".into()), "{lines:?}");
        assert!(lines.iter().all(|line| line == "1.193" || line.contains("telegram")), "{lines:?}");
    }
}

#[test]
fn a_sample_is_inferred_with_the_plain_names_that_it_has() {
    let text = dsmr_5("270115101500W", "01.193");
    let bytes = text.as_bytes();
    let sample = Sample {
        name: "meter.log",
        bytes,
        is_whole: true,
        is_all: true,
        is_live: false,
        settings: Settings::default(),
    };
    let inferred = infer(sample).unwrap();
    let names: Vec<&str> = inferred.fields.iter().map(|(field, _)| field.name.as_str()).collect();
    assert_eq!(names, ["ts", "version", "import_kw", "net_kw"]);
    assert_eq!(inferred.options, ["format: p1"]);
}
