//! `each:`, which makes a tuple for every key or column that matches.

use dsm_runtime::Problem;
use glob::Pattern;

/// A pattern, in which `*` stands for any text and `?` for one character.
#[derive(Clone, Debug)]
pub(super) struct Each {
    /// All of it, for a column's name.
    pub whole: Pattern,
    /// The keys of a JSON pointer.
    pub levels: Vec<Pattern>,
    /// The level that gives `$key`: the last with a wildcard.
    pub key_level: usize,
}

impl Each {
    pub fn new(text: &str) -> Result<Self, Problem> {
        let pattern = |text: &str| {
            Pattern::new(&text.replace('[', "[[]")).map_err(|error| Problem::new(error.msg).in_parameter("each"))
        };
        let keys: Vec<String> = match text.strip_prefix('/') {
            Some(pointer) => pointer.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect(),
            None => vec![text.into()],
        };
        Ok(Self {
            whole: pattern(text)?,
            levels: keys.iter().map(|key| pattern(key)).collect::<Result<_, _>>()?,
            key_level: keys.iter().rposition(|key| key.contains(['*', '?'])).unwrap_or(keys.len() - 1),
        })
    }
}
