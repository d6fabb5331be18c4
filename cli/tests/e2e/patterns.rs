//! The ways in which mDSL hands streams to the pattern operators.

use crate::support::Folder;

const AIR: &str =
    "ts,room,co2\n2027-02-01T08:00:00,hall,400\n2027-02-01T08:05:00,hall,1500\n2027-02-01T09:00:00,hall,500\n";
const SOURCE: &str = r#"stream reading { time ts; string room; float co2; } reading air = in("air.csv");"#;

fn run(statements: &str) -> String {
    let files = [("air.csv", AIR), ("rooms.csv", "room\nhall\nloft\n"), ("n.mdsl", &format!("{SOURCE}\n{statements}"))];
    Folder::with(&files).dsm("run n.mdsl").ok()
}

#[test]
fn a_step_names_its_stream_as_the_call_does() {
    let output = run(r#"high, low = split(co2 > 1000, air); calm = low;
        seq({ a in high; b in calm; }, fall = a.co2 - b.co2, within: 1h, high, calm) |> select(fall) |> out("-");"#);
    assert_eq!(output, "{\"ts\":\"2027-02-01T09:00:00.000Z\",\"fall\":1000.0}\n");
}

#[test]
fn silent_expects_a_table_that_is_given_as_an_option() {
    let output = run(r#"stream place { string room; } place rooms = in("rooms.csv");
        air |> silent(for: 1h, by: room, expect: rooms) |> out("-");"#);
    assert_eq!(output, "{\"ts\":\"2027-02-01T09:00:00.000Z\",\"room\":\"loft\",\"last\":null}\n");
}
