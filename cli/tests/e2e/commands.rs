//! `check`, `compile` and `help`.

use crate::support::Folder;

const DATA: (&str, &str) =
    ("site/in.csv", "ts,room,co2\n2027-02-03T08:00:00Z,hall,900\n2027-02-03T08:01:00Z,loft,1200\n");
const NETWORK: &str = r#"
    stream reading { time ts; string room; float co2; }
    path input = "in.csv";
    float limit = 1000;
    reading air = in(input);
    air |> filter(co2 > limit) |> select(room) |> out("-");
"#;
const LOFT: &str = "{\"ts\":\"2027-02-03T08:01:00.000Z\",\"room\":\"loft\"}\n";

#[test]
fn compiled_lua_runs_alone_can_be_edited_and_takes_set() {
    let folder = Folder::with(&[DATA, ("site/n.mdsl", NETWORK)]);
    assert_eq!(folder.dsm("run site/n.mdsl").ok(), LOFT);
    let lua = folder.dsm("compile site/n.mdsl").ok();
    std::fs::remove_file(folder.path("site/n.mdsl")).unwrap();
    folder.write("n.lua", &lua);
    assert_eq!(folder.dsm("run n.lua").ok(), LOFT);
    assert_eq!(folder.dsm("run n.lua --set limit=0").ok().lines().count(), 2);
    folder.write("n.lua", &lua.replace("co2 > limit", "co2 < limit"));
    assert!(folder.dsm("run n.lua").ok().contains("hall"));
    folder.write("n.lua", &lua.replace("co2 > limit", "c02 > limit"));
    folder.dsm("check n.lua").says(2, &["n.lua:", "did you mean `co2`?"]);
}

#[test]
fn a_path_on_the_command_line_is_relative_to_the_working_directory() {
    let folder = Folder::with(&[("other.csv", DATA.1), ("site/n.mdsl", NETWORK)]);
    assert_eq!(folder.dsm("run site/n.mdsl --set input=other.csv").ok(), LOFT);
    folder.dsm("run site/n.mdsl").says(1, &["site/in.csv"]);
}

#[test]
fn bad_usage_exits_with_2() {
    let folder = Folder::with(&[DATA, ("site/n.mdsl", NETWORK)]);
    folder.dsm("run site/n.mdsl --set limt=1").says(2, &["did you mean `limit`?"]);
    folder.dsm("run site/n.mdsl --set limit=high").says(2, &["limit=high", "float", "`high`"]);
    folder.dsm("run site/n.mdsl --set limit").says(2, &["NAME=VALUE"]);
    folder.dsm("run site/n.mdsl --until noon").says(2, &["--until noon"]);
    folder.dsm("run gone.mdsl").says(2, &["gone.mdsl"]);
    folder.dsm("run gone.lua").says(2, &["gone.lua"]);
}

#[test]
fn check_shows_several_errors_and_opens_nothing() {
    let folder = Folder::with(&[
        ("n.mdsl", NETWORK),
        ("bad.mdsl", &NETWORK.replace("> limit", "> limt").replace("(room)", "(rom)")),
    ]);
    assert_eq!(folder.dsm("check n.mdsl").ok(), "");
    folder
        .dsm("check bad.mdsl")
        .says(2, &["bad.mdsl:6:25", "did you mean `limit`?", "did you mean `room`?", "air |> filter"]);
}

#[test]
fn help_explains_operators_and_commands() {
    let folder = Folder::with(&[]);
    let page = folder.dsm("help ejoin").ok();
    assert!(
        page.starts_with("ejoin([options], STREAM, STREAM, …)")
            && page.contains("within:")
            && page.contains("Example:"),
        "{page}"
    );
    assert!(folder.dsm("help").ok().contains("aggregate"));
    assert!(folder.dsm("help run").ok().contains("--rejects"));
    folder.dsm("help fitler").says(2, &["did you mean `filter`?"]);
}

#[test]
#[cfg(not(feature = "kafka"))]
fn a_build_without_kafka_says_how_to_get_it() {
    let text = r#"stream reading { time ts; string meter from $key; } reading all = in("kafka://127.0.0.1/readings");"#;
    Folder::with(&[("n.mdsl", text)]).dsm("check n.mdsl").says(2, &["`kafka://` needs", "--features kafka"]);
    Folder::with(&[("n.mdsl", "")]).dsm("run n.mdsl --group g").says(2, &["`--group` needs", "--features kafka"]);
}
