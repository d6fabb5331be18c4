//! Finds seeds in the repository's manual, examples and tests.

use std::path::{Path, PathBuf};

/// The inputs that a target starts from.
pub type Seeds = Vec<Vec<u8>>;

/// Adds the seeds to the folder in which `cargo fuzz run` keeps a target's inputs.
pub fn write_corpus(target: &str, seeds: &Seeds, take: fn(&[u8]) -> bool) {
    let folder = repository().join("fuzz/corpus").join(target);
    std::fs::create_dir_all(&folder).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
    }
    assert!(seeds.iter().any(|seed| take(seed)), "no seed is accepted, so the seeds are out of date");
}

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files at or below a path, in order.
pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        return vec![path.into()];
    }
    let entries = path.read_dir().unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    let mut found: Vec<_> = entries.flat_map(|entry| files(&entry.unwrap().path())).collect();
    found.sort();
    found
}

/// The texts of the files with this extension, at or below a path of the repository.
pub(crate) fn texts(path: &str, extension: &str) -> Vec<String> {
    let mut paths = files(&repository().join(path));
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// The string literals of the Rust files at or below a path of the repository.
pub(crate) fn literals(path: &str) -> Vec<String> {
    let pattern = regex_lite::Regex::new(r##"(?s)'\\?"'|r#"(.*?)"#|("(?:[^"\\]|\\.)*")"##).unwrap();
    let text = |found: regex_lite::Captures<'_>| match found.get(1) {
        Some(raw) => Some(raw.as_str().to_string()),
        None => serde_json::from_str(&found.get(2)?.as_str().replace('\n', "\\n")).ok(),
    };
    texts(path, "rs").iter().flat_map(|rust| pattern.captures_iter(rust).filter_map(text)).collect()
}

/// Those of the [`literals`] that hold this mark.
pub(crate) fn literals_with(path: &str, mark: &str) -> Vec<String> {
    literals(path).into_iter().filter(|text| text.contains(mark)).collect()
}

pub(crate) fn as_seeds(texts: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Seeds {
    texts.into_iter().map(Into::into).collect()
}
