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
    let encoded = [
        encoding_rs::WINDOWS_1252.encode(clean).0.to_vec(),
        utf16(&format!("\u{feff}{clean}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
    ];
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
fn other_encodings_are_named_and_not_misread() {
    assert_lines(
        decode("string s", b"s\n\xC3\xA9\n\xE9\n"),
        &["é", "3: `s`: \"é\" is not read as a string: it is not UTF-8…", "null"],
    );
    assert_lines(decode("string s", b"s\n\xE4\xEE\xEC\n"), &["warning in: \"äîì\" is read as Windows-1252…", "äîì"]);
    assert_lines(decode("string s", b"PK\x03\x04\x14\0"), &["failed in: this is a ZIP archive…"]);
}
