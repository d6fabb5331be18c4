//! `dsm why`, `dsm try`, and what a state folder keeps for them.

mod caveats;
mod cookbook;
mod files;
mod house;
mod live;
mod retention;

/// Demands these words in an answer, in this order.
#[track_caller]
fn tells(answer: &str, words: &[&str]) {
    let mut rest = answer;
    for word in words {
        rest = rest.split_once(word).unwrap_or_else(|| panic!("no {word:?} at its place in:\n{answer}")).1;
    }
}
