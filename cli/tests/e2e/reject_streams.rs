//! `rejects(source)`, on real files and in `dsm test`.

use crate::support::Folder;

#[test]
fn a_rejects_stream_has_each_bad_line_with_its_place_and_the_stamp_before_it() {
    let network = r#"stream reading { time ts; float co2; } reading air = in("air.csv");
                     out("bad.csv", select(place, record, rejects(air)));"#;
    let air = "ts,co2\nsoon,1\n2027-02-03T08:00Z,2\n2027-02-03T09:00Z,3\n2027-02-03T10:00Z,high\n2027-02-03T11:00Z,5\n";
    let folder = Folder::with(&[("n.mdsl", network), ("air.csv", air)]);
    folder.dsm("run n.mdsl").says(0, &["air.csv:2", "air.csv:5"]);
    assert_eq!(
        folder.read("bad.csv"),
        "ts,place,record\n\
         2027-02-03T08:00:00.000Z,air.csv:2,\"soon,1\"\n\
         2027-02-03T09:00:00.000Z,air.csv:5,\"2027-02-03T10:00Z,high\"\n"
    );
}

#[test]
fn a_rejects_stream_carries_the_bad_messages_of_a_test() {
    let network = r#"stream reading { time ts; float co2; } reading air = in("mqtt://hub/air/+", format: json);
        unread = rejects(air);
        test "a broken message" {
          publish "air/hall" {"co2": 900};
          expect no unread;
          publish "air/loft" "{broken";
          expect unread {place: "air/loft", record: "{broken"};
        }"#;
    let printed = Folder::with(&[("n.mdsl", network)]).dsm("test n.mdsl").ok();
    assert!(printed.contains("1 passed, 0 failed"), "{printed}");
}
