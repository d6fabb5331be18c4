//! Which networks may run in a group.

use crate::support::{Folder, root};
use dsm_cluster::Group;
use dsm_runtime::state::Table;
use dsm_runtime::tuple::Tuple;
use dsm_runtime::{Declaration, Operator, Output, Plan, Result, Timing};

const SOURCES: &str = r#"stream reading { time ts; string meter from $key; string region; int watts; }
    stream tariff { string region; float price; }
    reading all = in("kafka://127.0.0.1/a"); reading other = in("kafka://127.0.0.1/b");"#;
const TARIFFS: &str = r#"tariff tariffs = in("t.csv", per_partition: true);"#;

/// The reasons for which a network is refused. It is only checked, so no broker is asked.
fn refusals(text: &str) -> Vec<String> {
    let folder = Folder::with(&[("n.mdsl", text), ("f.lua", "function on_tuple(t) end")]);
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    let lua = folder.dsm("compile n.mdsl").ok();
    let described = dsm_scripts::describe_within(lua.as_bytes(), &folder.path("n.mdsl"), &catalogue, None).unwrap();
    let problems = Group::new("g", &described.network, &catalogue).err().unwrap_or_default();
    problems.iter().map(ToString::to_string).collect()
}

#[test]
fn state_that_follows_the_key_is_accepted() {
    for statements in [
        "it = all |> filter(watts > 0) |> map(kw = watts / 1000) |> hold(kw > 1, for: 1s, by: [region, meter]);",
        "it = all |> select(id = meter, watts) |> map(rise = watts - prev.watts, by: id) |> changed(rise, by: id);",
        "it = all |> aggregate(n = count(), by: meter, window: batch(1h)) |> throttle(every: 1d, by: meter);",
        "high, low = split(watts > 5, all); it = silent(for: 1h, by: meter, join(low, other));",
        "it = seq({ a in all; b in other; }, by: meter, within: 1h, all, other);",
        "it = ejoin(all, select(meter, before = watts, other), by: meter);",
        &format!("{TARIFFS} it = ejoin(all, tariffs, by: region) |> changed(price, by: meter);"),
        "it = aggregate(n = count(), by: region, window: batch(1h), per_partition: true, all);",
        r#"it = lua("f.lua", by: meter, per_partition: true, all); print(per_partition: true, it);"#,
    ] {
        let text = format!(r#"{SOURCES} {statements} out("kafka://127.0.0.1/c", it);"#);
        assert_eq!(refusals(&text), [""; 0], "{statements}");
    }
}

#[test]
fn what_would_change_its_meaning_is_refused_once() {
    const UNKEYED: &str = "its state is not keyed by the key of the Kafka record";
    for (statements, reason) in [
        ("it = aggregate(n = count(), window: batch(1h), all); changed(n, it);", "put `meter` in `by:`"),
        ("it = hold(watts > 1, for: 1s, by: region, all);", UNKEYED),
        ("it = hold(watts > 1, for: 1s, per_partition: false, all);", UNKEYED),
        ("it = map(rise = watts - prev.watts, all);", UNKEYED),
        ("it = all |> map(meter = region) |> changed(watts, by: meter);", UNKEYED),
        ("it = all |> select(meter = lower(meter), watts) |> changed(watts, by: meter);", UNKEYED),
        ("it = changed(watts, by: meter, join(all, select(meter = region, watts, other)));", UNKEYED),
        ("it = ejoin(all, select(region, before = watts, other), by: region);", UNKEYED),
        (
            "sums = aggregate(meter = first(region), by: region, window: batch(1h), per_partition: true, all);
             it = changed(region, by: meter, sums);",
            UNKEYED,
        ),
        (r#"it = silent(for: 1h, by: meter, expect: ["a"], all);"#, "the expected keys of all the others"),
        (r#"it = schedule("0 * * * *", all);"#, "once in each partition"),
        (r#"it = lua("f.lua", by: meter, all);"#, "a script can share state"),
        (r#"tariff it = in("t.csv");"#, "a local source"),
        ("it = print(all);", "a local sink"),
        (r#"it = archive("kept", per_partition: true, all);"#, "the same file"),
        (&format!("{TARIFFS} it = join(all, tariffs);"), "would be repeated"),
        (r#"reading it = in("kafka://127.0.0.1/c", follow: false);"#, "runs until it is stopped"),
        (r#"reading it = in("kafka://127.0.0.1:9093/c");"#, "one transaction cannot span"),
        #[cfg(feature = "knowledge")]
        ("it = assert({ INSERT { [] <urn:saw> $meter } WHERE {} }, all);", "a store of its own"),
    ] {
        let found = refusals(&format!("{SOURCES} {statements}"));
        assert!(
            matches!(&found[..], [one] if one.starts_with("`it`") && one.contains(reason)),
            "{statements}: {found:?}"
        );
    }
}

/// An operator whose plan says nothing about partitions.
struct Novel;

impl Operator for Novel {
    type State = ();

    fn timing(&self) -> Timing {
        Timing::Ignores
    }

    fn tuple(&mut self, _: usize, tuple: Tuple<'_>, _: &mut Table<()>, out: &mut Output) -> Result<()> {
        out.pass(0, tuple);
        Ok(())
    }
}

#[test]
fn a_kind_that_is_not_known_to_be_safe_is_refused() {
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(Declaration::new("novel", "", |args| Ok(Plan::operator(Novel, [args.input().clone()]))));
    let spec = dsm_runtime::OperatorSpec::new;
    let source = spec("in", "all").param("location", "kafka://127.0.0.1/a").declare(&["time ts"]);
    let novel = spec("novel", "it").input("all");
    let group = |it| {
        Group::new("g", &dsm_runtime::Network { operators: vec![source.clone(), it], ..Default::default() }, &catalogue)
    };
    assert!(group(novel.clone()).is_err_and(|problems| problems[0].message.contains("does not know it")));
    assert!(group(novel.param("per_partition", true)).is_ok());
}

#[test]
fn a_refusal_shows_the_line() {
    let folder = Folder::with(&[("n.mdsl", &format!("{SOURCES}\nout(\"all.csv\", all);"))]);
    folder.dsm("run n.mdsl --group g").says(2, &["n.mdsl:4:1", "this `out` cannot run in a group"]);
    folder.dsm("run n.mdsl --group a/b").says(2, &["the name of a group"]);
    folder.dsm("run n.mdsl --group g --state st").says(2, &["cannot be used with"]);
}

#[test]
fn the_examples_may_run_in_a_group() {
    let page = std::fs::read_to_string(root().join("docs/kafka.md")).unwrap();
    let examples = page.split("```mdsl").skip(1).filter_map(|rest| rest.split("```").next());
    assert_eq!(refusals(&examples.collect::<String>()), [""; 0]);
    for file in ["examples/fleet/fleet.mdsl", "examples/fleet/regions.mdsl", "bench/kafka/failover.mdsl"] {
        assert_eq!(refusals(&std::fs::read_to_string(root().join(file)).unwrap()), [""; 0], "{file}");
    }
}
