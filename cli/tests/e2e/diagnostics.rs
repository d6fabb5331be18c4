//! Snapshots of what `dsm check` says about mistakes, in `cli/tests/diagnostics`, with one file for each language.
//!
//! A line of `===` parts the cases. A case is some files, each under a line `--- NAME`, and then `--- stderr` and what is said
//! of the first file. With `DSM_NEW_SNAPSHOTS=1`, the tests write what is said now, for you to review.

use crate::support::{Folder, root};

const NEXT_CASE: &str = "===\n";
const STDERR: &str = "--- stderr\n";
/// What the word `AIR` in a case stands for.
const AIR: &str = r#"stream reading { time ts; string room; float co2; } reading air = in("air.csv");"#;

/// What `dsm check` says of the first of a case's files.
fn check(files: &str) -> String {
    let files = files.replace("AIR", AIR);
    let files: Vec<(&str, &str)> = files.split("--- ").skip(1).map(|file| file.split_once('\n').unwrap()).collect();
    let ran = Folder::with(&files).dsm(&format!("check {}", files[0].0));
    assert_eq!(ran.status, if ran.stderr.contains("error:") { 2 } else { 0 }, "{ran:?}");
    assert_ne!(ran.stderr, "", "{files:?}");
    ran.stderr
}

fn compare(language: &str) {
    let path = root().join(format!("cli/tests/diagnostics/{language}.txt"));
    let is_rewriting = std::env::var_os("DSM_NEW_SNAPSHOTS").is_some();
    let mut cases = Vec::new();
    for case in std::fs::read_to_string(&path).unwrap().split(NEXT_CASE) {
        let (files, expected) = case.split_once(STDERR).unwrap();
        let said = check(files);
        assert!(is_rewriting || said == expected, "{files}--- was told\n{said}--- and not\n{expected}");
        cases.push(format!("{files}{STDERR}{said}"));
    }
    if is_rewriting {
        std::fs::write(path, cases.join(NEXT_CASE)).unwrap();
    }
}

#[test]
fn mdsl() {
    compare("mdsl");
}

#[test]
fn lua() {
    compare("lua");
}

#[test]
#[cfg(feature = "rules")]
fn dura() {
    compare("dura");
}

#[test]
#[cfg(feature = "knowledge")]
fn scep() {
    compare("scep");
}

#[test]
#[cfg(feature = "knowledge")]
fn swrl() {
    compare("swrl");
}

#[test]
#[cfg(feature = "knowledge")]
fn ocl() {
    compare("ocl");
}

#[test]
#[cfg(feature = "knowledge")]
fn rdf() {
    compare("rdf");
}
