//! The timers of scripts and plugins, after downtime.

use crate::plugins::built;
use crate::support::Folder;
use dsm_harness::{Ending, Live};
use dsm_runtime::{OperatorSpec, Options};
use serde_json::json;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;

/// The operator gets a tuple at 0, is down for a day from a minute later, and then runs for half an hour. Gives the minute
/// and the `n` of all that this output emits.
fn across_a_day(folder: &Folder, operator: OperatorSpec, output: usize) -> Vec<(i64, i64)> {
    let mut catalogue = dsm_catalogue::catalogue();
    catalogue.add(dsm_scripts::operator::declare());
    catalogue.load_plugin(&built("libfaulty.so")).unwrap();
    let sink = OperatorSpec::new("collect", "rows").input_from(&operator.name, output);
    let network = [OperatorSpec::new("push", "s").declare(&["int n"]), operator.input("s"), sink];
    let mut live = Live::new(catalogue, Options::default(), 0);
    live.start_in(&folder.path("state"), &network);
    live.push("s", &[json!({"n": 0})]);
    live.advance(MINUTE);
    live.end(Ending::Stop);
    live.time.advance(DAY);
    live.start_in(&folder.path("state"), &network);
    live.advance(30 * MINUTE);
    live.rows("rows").iter().map(|row| (row["ts"].as_i64().unwrap() / MINUTE, row["n"].as_i64().unwrap())).collect()
}

/// The timer `a` is first due after ten minutes.
fn lua(on_timer: &str) -> Vec<(i64, i64)> {
    let script = format!("function on_tuple() set_timer('a', 600) end function on_timer(name, state) {on_timer} end");
    let folder = Folder::with(&[("f.lua", &script)]);
    across_a_day(&folder, OperatorSpec::new("lua", "it").param("script", folder.path("f.lua").to_str().unwrap()), 0)
}

#[test]
fn a_timer_that_sets_itself_again_fires_once_for_the_gap() {
    assert_eq!(lua("emit { n = 1 } set_timer('a', 600)"), [(10, 1), (1450, 1), (1460, 1), (1470, 1)]);
}

#[test]
fn a_finite_chain_of_timers_completes_under_its_own_stamps() {
    let chain = "emit { n = name == 'a' and 1 or 0 } if name == 'a' then set_timer('b', 300) end";
    assert_eq!(lua(chain), [(10, 1), (15, 0)]);
}

#[test]
fn timers_that_set_each_other_go_round_once_for_the_gap() {
    let round = "if name == 'a' then emit { n = 1 } set_timer('b', 300) else emit { n = 0 } set_timer('a', 900) end";
    assert_eq!(lua(round), [(10, 1), (15, 0), (1450, 1), (1455, 0), (1470, 1)]);
}

#[test]
fn an_endless_chain_of_new_names_is_cut_short() {
    let rows = lua("state.n = (state.n or 0) + 1 emit { n = state.n } set_timer('t' .. state.n, 600)");
    assert_eq!(rows[63..], [(640, 64), (1450, 65), (1460, 66), (1470, 67)]);
}

#[test]
fn a_plugins_timer_that_sets_itself_again_fires_once_for_the_gap() {
    let rows = across_a_day(&Folder::with(&[]), OperatorSpec::new("metronome", "it"), 0);
    assert_eq!(rows, [(10, 1), (1450, 1), (1460, 1), (1470, 1)]);
}
