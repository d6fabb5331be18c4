//! A seeded mutator for functions of bytes. It sees no coverage: it builds on the inputs that the function accepts.

use fastrand::Rng;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

const MAX_INPUT: usize = 16 << 10;
/// How many accepted inputs are kept to build on.
const MAX_KEPT: usize = 300;
/// In a timed run, an input that takes longer is a finding.
const SLOW: Duration = Duration::from_secs(5);
/// Values at the edges of the types, and characters that parsers trip on.
const EDGES: &str = "0 -1 1 255 65536 4294967296 9223372036854775807 -9223372036854775808 18446744073709551616 1e308 \
    1e-320 1e99999 0.0 .5 007 9999-12-31T23:59:59 0001-01-01 é 😀 İ \u{feff} \u{a0} \u{2028} \0 \r \n \t \\ \" ' ` ( ) [ ] { }";

/// The seeds and the dictionary of one target.
pub struct Fuzzer {
    name: &'static str,
    seeds: Vec<Vec<u8>>,
    words: Vec<Vec<u8>>,
    is_text: bool,
}

impl Fuzzer {
    /// For text. The dictionary is the seeds' own words, and those given, which stand between spaces.
    pub fn text(name: &'static str, seeds: impl IntoIterator<Item = impl Into<Vec<u8>>>, words: &str) -> Self {
        let words = words.split(' ').chain(EDGES.split(' ')).filter(|word| !word.is_empty()).map(Vec::from).collect();
        Self { name, seeds: seeds.into_iter().map(Into::into).collect(), words, is_text: true }
    }

    /// For a format that counts its bytes, so that most edits keep the length.
    pub fn binary(name: &'static str, seeds: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let varints = [1, 4, 8, 9].map(|size| [vec![0xFF; size], vec![1]].concat());
        let numbers = [i64::MIN, i64::MAX, -1, 0, f64::NAN.to_bits() as i64].map(|word| word.to_le_bytes().to_vec());
        let words = varints.into_iter().chain(numbers).collect();
        Self { name, seeds: seeds.into_iter().collect(), words, is_text: false }
    }

    /// Gives `target` so many inputs, the same on every run. It says whether it accepts one, and must not panic.
    ///
    /// With `DSM_FUZZ_SECONDS` it gives new inputs for that long, and keeps the one in hand in a file, where it outlives a
    /// stack overflow. With `DSM_FUZZ_INPUT` it gives only that file.
    pub fn run(&self, rounds: usize, mut target: impl FnMut(&[u8]) -> bool) {
        if let Some(path) = std::env::var_os("DSM_FUZZ_INPUT") {
            return println!("accepted: {}", target(&std::fs::read(path).expect("the file in DSM_FUZZ_INPUT")));
        }
        let seconds = std::env::var("DSM_FUZZ_SECONDS").ok().map(|text| text.parse().expect("a number of seconds"));
        let (span, start) = (seconds.map(Duration::from_secs), Instant::now());
        let mut random = if span.is_some() { Rng::new() } else { Rng::with_seed(1) };
        let folder = tempfile::Builder::new().prefix(&format!("dsm-fuzz-{}-", self.name)).tempdir().expect("a folder");
        let (mut kept, mut findings, mut tried, mut accepted) = (Vec::new(), BTreeMap::new(), 0, 0);
        while span.map_or(tried < rounds, |span| start.elapsed() < span) {
            let from = if kept.is_empty() || random.bool() { &self.seeds } else { &kept };
            // A timed run starts with the seeds as they are, to learn which are accepted.
            let input = span.and(self.seeds.get(tried)).cloned().unwrap_or_else(|| self.mutant(from, &mut random));
            span.inspect(|_| save(&folder.path().join("in-hand"), &input));
            let began = Instant::now();
            let finding = match catch_unwind(AssertUnwindSafe(|| target(&input))) {
                Err(panic) => {
                    let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref().map(String::as_str));
                    Some(text.unwrap_or_default().chars().filter(|c| !c.is_ascii_digit()).take(60).collect())
                }
                Ok(_) if span.is_some() && began.elapsed() > SLOW => Some(format!("it took {:?}", began.elapsed())),
                Ok(is_accepted) => {
                    accepted += usize::from(is_accepted);
                    kept.extend(is_accepted.then(|| input.clone()));
                    if kept.len() > MAX_KEPT {
                        kept.swap_remove(random.usize(..MAX_KEPT));
                    }
                    None
                }
            };
            tried += 1;
            if let Some(finding) = finding.filter(|finding| !findings.contains_key(finding)) {
                save(&folder.path().join(tried.to_string()), &input);
                findings.insert(finding, tried);
            }
        }
        println!("{}: {tried} inputs, of which {accepted} were accepted", self.name);
        assert!(findings.is_empty(), "the inputs are in {}: {findings:#?}", folder.keep().display());
        assert!(accepted > 0, "no input was accepted, so the seeds are out of date");
    }

    fn mutant(&self, from: &[Vec<u8>], random: &mut Rng) -> Vec<u8> {
        let mut input = pick(from, random).clone();
        (0..*pick(&[1, 1, 1, 2, 3, 6], random)).for_each(|_| self.mutate(&mut input, random));
        input.truncate(MAX_INPUT);
        input
    }

    fn mutate(&self, input: &mut Vec<u8>, random: &mut Rng) {
        let (other, word) = (pick(&self.seeds, random), pick(&self.words, random));
        let (span, borrowed) = (self.span(input, random), &other[self.span(other, random)]);
        let (at, kind) = (span.start, random.u8(..16));
        let over = |size: usize| at..(at + size).min(input.len());
        let (span, new) = match kind {
            0 => (span, Vec::new()),
            1 => (at..at, input[span].repeat(*pick(&[1, 1, 2, 40, 600], random))),
            2 => (over(1), vec![random.u8(..)]),
            3 if random.u8(..4) == 0 => (at..input.len(), Vec::new()),
            3 | 4 => (at..at, word.clone()),
            5 => (at..at, borrowed.into()),
            6..=10 if self.is_text => (span, word.clone()),
            _ if self.is_text => (span, borrowed.into()),
            6..=8 => (over(word.len()), word.clone()),
            9..=11 => (over(1), vec![*pick(&[0, 1, 2, 0x7F, 0x80, 0xFF], random)]),
            _ => (over(1), input[over(1)].iter().map(|byte| byte ^ (1 << random.u8(..8))).collect()),
        };
        input.splice(span, new);
    }

    /// A few bytes, which in text start and end with a word.
    fn span(&self, bytes: &[u8], random: &mut Rng) -> std::ops::Range<usize> {
        let is_word = |at: usize| bytes.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
        let is_inside = |at: usize| self.is_text && at > 0 && is_word(at - 1) && is_word(at);
        let mut start = random.usize(..bytes.len().max(1));
        let mut end = bytes.len().min(start + pick(&[1, 1, 1, 3, 8, 40], random));
        while is_inside(start) {
            start -= 1;
        }
        while is_inside(end) {
            end += 1;
        }
        start..end
    }
}

fn pick<'a, T>(items: &'a [T], random: &mut Rng) -> &'a T {
    &items[random.usize(..items.len())]
}

fn save(path: &Path, input: &[u8]) {
    std::fs::write(path, input).expect("room for an input");
}

/// The string literals in a file of tests, as seeds.
pub fn literals(rust: &str) -> Vec<String> {
    let pattern = regex_lite::Regex::new(r##"(?s)'\\?"'|r#"(.*?)"#|("(?:[^"\\]|\\.)*")"##).expect("a sound pattern");
    let text = |found: regex_lite::Captures<'_>| match found.get(1) {
        Some(raw) => Some(raw.as_str().to_string()),
        None => serde_json::from_str(&found.get(2)?.as_str().replace('\n', "\\n")).ok(),
    };
    pattern.captures_iter(rust).filter_map(text).collect()
}
