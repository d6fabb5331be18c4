mod numbers;

use super::dictionary::Dictionary;
use super::tree::{Body, ClassLeaf, Extent, Leaf, LeafKind, MISSING, Sample, Scratch, Settings};
use dsm_harness::{Harness, Outcome};
use dsm_runtime::{OperatorSpec, Param};
use serde_json::{Value as Json, json};

type Tree = super::tree::Tree<ClassLeaf>;

const FIELDS: [&str; 5] = ["time ts", "string room", "float lux", "float noise", "string y"];

fn dtree(options: &[(&str, &str)]) -> OperatorSpec {
    let spec =
        OperatorSpec::new("dtree", "t").param("label", "y").param("features", ["room", "lux", "noise"]).input("s");
    options.iter().fold(spec, |spec, (name, text)| spec.param(name, Param::Expr((*text).into())))
}

fn harness(spec: OperatorSpec, rows: &[Json]) -> Harness {
    crate::harness().feed("s", &FIELDS, rows).with(spec).collect("t")
}

/// Tuples whose label is `concept(position, room, lux)`.
fn rows(count: usize, concept: impl Fn(usize, usize, f64) -> bool) -> Vec<Json> {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |n| {
        let (room, lux) = (random.usize(..3), random.f64() * 1000.0);
        let y = if concept(n, room, lux) { "down" } else { "up" };
        json!({ "ts": n, "room": format!("r{room}"), "lux": lux, "noise": random.f64(), "y": y })
    };
    (0..count).map(row).collect()
}

fn accuracy(rows: &[Json]) -> f64 {
    rows.iter().filter(|row| row["prediction"] == row["y"]).count() as f64 / rows.len() as f64
}

fn measure(outcome: &Outcome, name: &str) -> f64 {
    outcome.operators.iter().find(|info| info.name == "t").unwrap().stats.measures[name]
}

fn settings(drift: bool, memory: u64) -> Settings {
    Settings { delta: 0.01, tie: 0.2, grace: 20, purity: 1.0, leaf: LeafKind::Adaptive, drift, memory }
}

#[test]
fn every_kind_of_leaf_learns_what_naive_bayes_alone_cannot() {
    let rows = rows(3000, |_, room, lux| (room == 0) != (lux > 640.0));
    for leaf in ["majority", "bayes", "adaptive"] {
        let found = harness(dtree(&[("leaf", leaf), ("grace", "50"), ("tie", "0.1")]), &rows).run().rows("t");
        assert_eq!((&found[0]["prediction"], &found[0]["confidence"]), (&Json::Null, &Json::Null));
        assert!(found[1..].iter().all(|row| (0.5..=1.0).contains(&row["confidence"].as_f64().unwrap())));
        assert!(accuracy(&found[2500..]) > 0.95, "{leaf}: {}", accuracy(&found[2500..]));
    }
    let stump = harness(dtree(&[("purity", "0.1")]), &rows).run().rows("t");
    assert!(accuracy(&stump[2500..]) < 0.85);
}

#[test]
fn a_missing_feature_and_a_new_room_get_a_prediction_and_learning_goes_on() {
    let mut rows = rows(600, |_, _, lux| lux > 730.0);
    rows.extend((600..900).map(|n| json!({ "ts": n, "room": "attic", "noise": 0.5, "y": "tilted" })));
    rows.push(json!({ "ts": 900, "room": "r1", "lux": 990.0, "noise": 0.2 }));
    let found = harness(dtree(&[]), &rows).run().rows("t");
    assert_eq!([600, 899, 900].map(|n| found[n]["prediction"].as_str().unwrap()), ["up", "tilted", "down"]);
}

#[test]
fn drift_follows_a_concept_that_turns_round() {
    let rows = rows(4000, |n, _, lux| (lux > 450.0) == (n < 3000));
    let late = |drift| accuracy(&harness(dtree(&[("drift", drift)]), &rows).run().rows("t")[3500..]);
    assert!(late("true") > 0.95 && late("false") < 0.7, "{} and {}", late("true"), late("false"));
}

#[test]
fn trees_by_key_survive_changes_and_crashes_and_equal_trees_on_their_own() {
    let rows = rows(900, |n, room, lux| (lux > 300.0 * room as f64 + 200.0) == (n < 500));
    let options = [("drift", "true"), ("grace", "20"), ("by", "room")];
    let found = harness(dtree(&options), &rows).check(0..3).rows("t");
    let of_room = |rows: &[Json]| rows.iter().filter(|row| row["room"] == "r1").cloned().collect::<Vec<_>>();
    assert_eq!(of_room(&found), harness(dtree(&options[..2]), &of_room(&rows)).run().rows("t"));
}

#[test]
fn accuracy_and_kappa_are_those_of_the_output() {
    let outcome = harness(dtree(&[]), &rows(500, |n, _, lux| (lux > 700.0) != (n % 7 == 0))).run();
    let found = &outcome.rows("t")[1..];
    let share = |field: &str, class: &str| found.iter().filter(|row| row[field] == class).count() as f64 / 499.0;
    let chance: f64 = ["up", "down"].map(|class| share("y", class) * share("prediction", class)).iter().sum();
    assert_eq!(measure(&outcome, "accuracy"), accuracy(found));
    assert!((measure(&outcome, "kappa") - (accuracy(found) - chance) / (1.0 - chance)).abs() < 1e-9);
}

#[test]
fn classes_and_values_past_their_limits_are_counted() {
    let row = |n| json!({ "ts": n, "room": format!("r{n}"), "y": if n < 1100 { "a".into() } else { format!("c{n}") } });
    let mut rows: Vec<Json> = (0..1400).map(row).collect();
    rows[0]["y"] = "long".repeat(300).into();
    let outcome = harness(dtree(&[("leaf", "majority")]), &rows).run();
    assert_eq!((outcome.count("t", "unlearned"), outcome.count("t", "ignored")), (1 + 45, 1099 + 255 - 1024));
    assert_eq!(outcome.rows("t")[1399]["prediction"], "a");
    assert_eq!(measure(&outcome, "accuracy"), accuracy(&outcome.rows("t")[2..]));
}

#[test]
fn a_tree_that_cannot_grow_says_so() {
    let rows = rows(12_000, |_, _, lux| lux as u32 % 8 < 4);
    let mut by_room = rows.clone();
    by_room.iter_mut().for_each(|row| row["room"] = (row["lux"].as_f64().unwrap() as u32 / 4).to_string().into());
    let outcome = harness(dtree(&[("memory", "100000")]), &by_room).run();
    assert!(outcome.count("t", "stunted") > 0 || outcome.count("t", "squeezed") > 0);

    // Each split can only part the newest values from all before them.
    let rising = (0..3000).map(|n| json!({ "ts": n, "lux": n, "y": (n / 10 % 2).to_string() })).collect::<Vec<_>>();
    let outcome = harness(dtree(&[("grace", "20"), ("tie", "1")]), &rising).run();
    assert!(outcome.count("t", "stunted") > 0);
    assert_eq!(harness(dtree(&[]), &rows[..2000]).run().count("t", "stunted"), 0);
}

#[test]
fn one_wild_reading_does_not_keep_a_leaf_from_splitting() {
    for at in [3, 150] {
        let mut rows = rows(4000, |_, _, lux| lux > 640.0);
        rows[at]["lux"] = 4.0e9.into();
        let found = harness(dtree(&[]), &rows).run().rows("t");
        assert!(accuracy(&found[3000..]) > 0.97, "{}", accuracy(&found[3000..]));
    }
}

/// The one odd label makes a class that naive Bayes has never been right about.
#[test]
fn naive_bayes_votes_only_once_it_has_done_better_than_the_majority() {
    let row = |n: usize| json!({ "ts": n, "lux": if n == 50 { 300 } else { n % 7 }, "y": if n == 50 { "down" } else { "up" } });
    let rows: Vec<Json> = (0..100).map(row).chain([json!({ "ts": 100, "lux": 290 })]).collect();
    let answer = |leaf| harness(dtree(&[("leaf", leaf)]), &rows).run().rows("t")[100]["prediction"].clone();
    assert_eq!([answer("bayes"), answer("adaptive")], ["down", "up"]);
}

#[test]
fn extreme_numbers_leave_the_confidence_a_share() {
    let values = [f64::MAX, f64::MIN, 5e-324, 0.0, 1e-160, -1e-99, 1.0];
    let row =
        |n: usize| json!({ "ts": n, "lux": values[n % 7], "noise": values[2 + n % 4], "y": (n % 7 % 3).to_string() });
    let found = harness(dtree(&[("grace", "5"), ("tie", "1")]), &(0..300).map(row).collect::<Vec<_>>()).run().rows("t");
    assert!(found[1..].iter().all(|row| (0.3..=1.0).contains(&row["confidence"].as_f64().unwrap())));
}

#[test]
fn bad_arguments_are_named() {
    for (name, text, message) in [
        ("label", "ts", "cannot be a time"),
        ("leaf", "linear", "this label is a class"),
        ("label", "room", "cannot be a feature too"),
        ("features", "ts", "cannot be a time"),
        ("delta", "1", "`delta` must be above 0 and below 1"),
        ("grace", "0", "`grace` must be a whole number"),
        ("memory", "10", "`memory` must be from"),
        ("attributes", "y", "no place for this argument"),
    ] {
        let error = harness(dtree(&[(name, text)]), &[]).try_run().unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

/// One tree is asked first without the label, and is saved and restored now and then; its twin only learns.
#[test]
fn a_vote_never_depends_on_the_label_or_on_a_restore_and_the_budget_holds() {
    for (drift, memory) in [(false, 16_384), (true, 40_000), (true, 1 << 24)] {
        let (settings, mut scratch) = (settings(drift, memory), Scratch::default());
        let (mut tree, mut twin, mut random) = (Tree::default(), Tree::default(), fastrand::Rng::with_seed(2));
        for tree in [&mut tree, &mut twin] {
            tree.extend(Extent { classes: 3, numeric: 2, nominal: 1, values: 8, names: 0 }, &settings);
        }
        for n in 0..8000 {
            let (mut numeric, mut nominal) = ([random.f64(), random.f64()], [random.u16(..=n / 1000)]);
            let class = (usize::from(numeric[0] > numeric[1]) + usize::from(nominal[0] % 2 + n / 4000)) % 3;
            match random.u8(..20) {
                0 => numeric[0] = f64::NAN,
                1 => nominal[0] = MISSING,
                _ => {}
            }
            let sample = Sample { numeric: &numeric, nominal: &nominal };
            let blind = tree.visit(sample, None, &settings, &mut scratch);
            assert_eq!(blind, tree.visit(sample, Some(class), &settings, &mut scratch));
            assert_eq!(blind, twin.visit(sample, Some(class), &settings, &mut scratch));
            assert!(tree.bytes() <= memory);
            if n % 500 == 0 {
                tree = postcard::from_bytes(&postcard::to_stdvec(&tree).unwrap()).unwrap();
            }
        }
        assert!(postcard::to_stdvec(&tree).unwrap() == postcard::to_stdvec(&twin).unwrap());
        let (mut nodes, mut active) = (0, 0);
        tree.root.each(&mut |node| {
            nodes += 1;
            active += u64::from(matches!(&node.body, Body::Leaf(leaf) if leaf.is_active()));
        });
        assert_eq!((nodes, active), (tree.node_counts.nodes, tree.node_counts.active));
        assert_eq!(tree.squeezed, memory < 1 << 24);
        assert!(nodes > 10 && (tree.node_counts.replaced > 0) == drift, "{:?}", tree.node_counts);
    }
}

/// The first leaf must split when the bound, worked out by hand, first allows it.
#[test]
fn a_leaf_splits_when_the_hoeffding_bound_allows() {
    // Two equal features tie until sqrt(ln(100) / 2n) < 0.2, at n = 58. Beside a constant, one wins at the first try.
    for (copy, expected) in [(1, 60), (0, 20)] {
        let (settings, mut tree, mut scratch) = (settings(false, 1 << 20), Tree::default(), Scratch::default());
        tree.extend(Extent { classes: 2, numeric: 0, nominal: 2, values: 4, names: 0 }, &settings);
        let split_at = (1..200).find(|n| {
            let sample = Sample { numeric: &[], nominal: &[n % 2, n % 2 * copy] };
            tree.visit(sample, Some(usize::from(n % 2)), &settings, &mut scratch);
            tree.node_counts.nodes > 1
        });
        assert_eq!(split_at, Some(expected));
    }
}

#[test]
fn a_dictionary_agrees_with_a_list() {
    let (mut dictionary, mut list, mut random) = (Dictionary::default(), Vec::new(), fastrand::Rng::with_seed(3));
    for _ in 0..2000 {
        let mut name: Vec<u8> = (0..random.usize(..5)).map(|_| random.u8(..2)).collect();
        name.extend(&b"-the-same-end"[..13 * random.usize(..2)]);
        assert_eq!(dictionary.find(&name).map(usize::from), list.iter().position(|known| *known == name));
        if !list.contains(&name) {
            dictionary.add(&name);
            list.push(name);
        }
    }
}

/// The sum was recorded on x86-64. If it differs on another machine, learning is not portable; if it differs after an edit,
/// checkpoints may no longer be read as they were written.
#[test]
fn a_saved_tree_is_the_same_bytes_everywhere() {
    let (settings, mut tree, mut scratch) = (settings(true, 1 << 20), Tree::default(), Scratch::default());
    tree.extend(Extent { classes: 2, numeric: 2, nominal: 1, values: 3, names: 0 }, &settings);
    let mut sum = flate2::Crc::new();
    for n in 0..3000u32 {
        let (x, y, value) = (f64::from(n * 37 % 101), f64::from(n * 53 % 89) / 7.0, (n % 3) as u16);
        let class = usize::from((x > y * f64::from(4 + value * 3)) == (n < 1500));
        let vote = tree.visit(Sample { numeric: &[x, y], nominal: &[value] }, Some(class), &settings, &mut scratch);
        sum.update(&vote.map_or(0.0, |vote| vote.confidence).to_le_bytes());
    }
    sum.update(&postcard::to_stdvec(&tree).unwrap());
    assert_eq!(sum.sum(), 3743648881);
}
