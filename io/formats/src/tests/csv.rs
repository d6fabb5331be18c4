use super::{assert_lines, decode, decode_with, reading_with};
use crate::MAX_RECORD;

const FIELDS: &str = r#"time ts from "When"; string place; float level"#;

#[test]
fn a_file_as_people_save_it_gives_the_clean_tuples() {
    let clean = "When,Place,Level\n2027-03-14 07:00:00,Écurie,3.5\n2027-03-14 19:30:00,Loft,-1200.25\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let texts = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.trim_end().into(),
        format!("{clean}\0\0"),
        format!("{}\0", clean.trim_end()),
        clean.replace("3.5\n", "3.5\n\0\0\0"),
        clean.replace("5\n", "5 m\n"),
        clean.replace("3.5\n", "3.5\n\u{feff}When,Place,Level\n"),
        clean.replace(',', " ,  "),
        clean.replace(',', "\t").replace('.', ","),
        clean.replace(',', ";").replace("3.5", "3,5").replace("-1200.25", "-1.200,25"),
        clean.replace("3.5", " \"3,5\" ").replace("-1200.25", "\"−1 200,25\""),
        format!("sep=!\n{}", clean.replace(',', "!")),
        format!("Tank log, 5\" gauge\n\"Site\";North\nPlace,Yard\n,,\n\n{}", clean.replace('\n', "\n,,\n  \n\n")),
        clean.replace('\n', ",\n"),
        clean.replace("5\n", "5,\n"),
        clean.replace("\n2", "\n\"7\",2"),
        clean.replace("When,Place,Level", "\"WHEN\",\"place \",LEVEL"),
        clean
            .replace("2027-03-14 07:00:00", "3/14/2027 7:00 AM")
            .replace("2027-03-14 19:30:00", "3/14/2027 7:30:00 pm"),
    ];
    let encoded =
        [utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes), utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes)];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let expected = ["2027-03-14T07:00:00|Écurie|3.5", "2027-03-14T19:30:00|Loft|-1200.25"];
        assert_eq!(decode(FIELDS, &bytes), expected, "{}", bytes.escape_ascii());
    }
}

#[test]
fn quotes_keep_separators_line_ends_and_padding() {
    let lines = decode("string a; string b", "a,b\n\" x,\r\ny \",\"say \"\"hi\"\"\"\n5\" pipe,\"\"\nlone\n");
    assert_lines(lines, &[" x,\r\ny |say \"hi\"", "5\" pipe|null", "5: the row has 1 cell, where 2 are expected"]);
}

#[test]
fn a_bad_row_costs_only_itself() {
    let lines = decode("int n; string s", "n,s\n0,a,extra\n1,\"open\n2,b\n3,\"c\"\n4,\"d\"e\n5,\"never closed\n6,f");
    assert_lines(lines, &["2: the row has 3 cells…", "3: a quote…", "2|b", "3|c", "6: a quote…", "7: a quote…", "6|f"]);
}

#[test]
fn unquoted_decimal_commas_do_not_pass_for_row_names() {
    let lines = decode(FIELDS, "Place,When,Level\nLoft,2027-03-14,3,5\nLoft,2027-03-15,4,5\n");
    assert_lines(
        lines,
        &["2: the row has 4 cells…", "3: the row has 4 cells…", "failed in: no record can be read; line 2…"],
    );
}

#[test]
fn long_rows_and_unclosed_quotes_are_refused_at_a_limit() {
    let long = "x".repeat(MAX_RECORD);
    assert_lines(
        decode("string s", format!("s\n{long}{long}\na\n\"{long}\nb")),
        &["2: the record is longer…", "a", "4: the record is longer…", "b"],
    );
    assert_lines(decode("string s", format!("s\n\"open\n{}a\"", "\n".repeat(2000))), &["2: a quote…", "a\""]);
}

#[test]
fn a_missing_column_is_named_beside_those_there_are() {
    let lines = decode(FIELDS, "Export\nWhen;Place;Levels\n2027-03-14;Loft;1\n");
    assert_lines(
        lines,
        &["failed in: there is no column `level`; the columns are `When`, `Place`, `Levels`; did you mean `Levels`?"],
    );
    assert!(decode(FIELDS, "2027-03-14,Loft,1\n")[0].ends_with("say `header: false`"));
    assert_lines(decode(FIELDS, "\n\n"), &[]);
    assert_lines(decode(FIELDS, "When,Place,Level"), &[]);
}

#[test]
fn columns_go_by_exact_name_then_any_case_or_by_number() {
    assert_lines(decode("int t; int u; int v from 1", "T,t,U\n1,2,3\n"), &["2|3|1"]);
    assert_lines(decode("int t", "t,t\n1,2\n"), &["warning in: several columns are named `t`…", "1"]);
    let joined = r#"time ts from "d" "t"; string both from "d" "t"; string file from $file"#;
    let lines = decode(joined, "d,t\n2027/03/14,07:00\n2027/03/15,\n");
    assert_lines(lines, &["2027-03-14T07:00:00|2027/03/14 07:00|in", "3: `ts`: a value with an empty part…"]);
}

#[test]
fn without_a_header_no_row_is_lost() {
    let expected = ["2027-01-15T08:00:00|2.5", "2027-01-15T08:00:01|3.0"];
    for fields in ["time ts; float x", "time ts from 1; float x from 2"] {
        assert_lines(decode_with(&reading_with(fields, false), "1800000000\t2,5\n1800000001\t3\n"), &expected);
    }
    assert_lines(decode("time ts from 1; float x from 2", "1800000000,2.5\n1800000001,3\n"), &expected);
    assert_lines(decode("time ts from 1; float x from 2", "Log\na,b\n1800000000,2.5\n1800000001,3\n"), &expected);
}

#[test]
fn each_header_applies_to_the_rows_below_it() {
    let text = "When,Place,Level\n2027-03-14,Loft,1\n\nlevel,Extra,when,place\n2,x,2027-03-15,Yard\nWhen,Level\n2027-03-16,3\n";
    let expected = [
        "2027-03-14T00:00:00|Loft|1.0",
        "2027-03-15T00:00:00|Yard|2.0",
        "warning in: the table at line 6 has no column `place`, so that is null",
        "2027-03-16T00:00:00|null|3.0",
    ];
    assert_lines(decode(FIELDS, text), &expected);
    assert_lines(decode("string a; string b", "a,b\n1,2\na,b\n3,4\n"), &["1|2", "3|4"]);
    assert_lines(decode("string name", "name\nname\n"), &["name"]);
}

#[test]
fn a_template_ends_with_its_table() {
    let rows = |start: i64| (start..start + 40).map(|ts| format!("{ts},1,2\n")).collect::<String>();
    let text = format!("ts,a,b\n{}ts,b,a\n{}", rows(100), rows(140));
    let reading = std::sync::Arc::new(super::reading("time ts; int a; int b"));
    let ((batch, _), repeated) = super::templates::decode(&reading, text.as_bytes(), true);
    let values: Vec<_> = batch.iter().map(|tuple| tuple.to_json(&reading.schema)["a"].as_i64().unwrap()).collect();
    assert_eq!(values, [[1; 40], [2; 40]].concat());
    assert!(repeated > 60, "{repeated}");
}

#[test]
fn the_tables_of_influxdb_may_each_have_other_tags() {
    let text = "#group,false,false,false,false\n#datatype,string,long,dateTime:RFC3339,double\n#default,_result,,,\n\
        ,result,table,_time,_value\n,,0,2027-03-14T07:00:00Z,1.5\n\n#group,false,false,false,true,false\n\
        ,result,table,_time,tank,_value\n,,1,2027-03-14T08:00:00Z,west,2\n";
    let lines = decode(r#"time ts from "_time"; string tank; float level from "_value""#, text);
    assert_lines(lines, &["2027-03-14T07:00:00|null|1.5", "2027-03-14T08:00:00|west|2.0"]);
}
