//! Bytes as they go to disk: each value from `env()` or `secret()` is replaced by where it came from.

use dsm_runtime::Secret;
use memchr::memmem;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Piece {
    Bytes(Vec<u8>),
    Variable(String),
    File(String),
    VariableInJson(String),
    FileInJson(String),
}

/// Each way in which a message can hold a secret, with the piece that stands for it. None is empty.
pub(super) struct Spellings(Vec<(String, Piece)>);

impl Spellings {
    pub fn of(secrets: Vec<(Secret, String)>) -> Self {
        let mut spellings = Vec::new();
        for (secret, value) in secrets {
            let (plain, in_json) = match secret {
                Secret::Variable(name) => (Piece::Variable(name.clone()), Piece::VariableInJson(name)),
                Secret::File(path) => (Piece::File(path.clone()), Piece::FileInJson(path)),
            };
            let escaped = Secret::in_json(&value);
            spellings.extend((escaped != value).then_some((escaped, in_json)));
            spellings.push((value, plain));
        }
        Self(spellings)
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.first_in(bytes).is_some()
    }

    /// The offset, length and piece of the one that starts first. Of two that start together, it is the longer.
    fn first_in(&self, bytes: &[u8]) -> Option<(usize, usize, &Piece)> {
        let found =
            self.0.iter().filter_map(|(text, piece)| Some((memmem::find(bytes, text.as_bytes())?, text.len(), piece)));
        found.min_by_key(|(at, length, _)| (*at, std::cmp::Reverse(*length)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Concealed(Vec<Piece>);

impl Concealed {
    pub fn new(mut bytes: &[u8], secrets: &Spellings) -> Self {
        let mut pieces = Vec::new();
        while let Some((at, length, piece)) = secrets.first_in(bytes) {
            pieces.extend([Piece::Bytes(bytes[..at].into()), piece.clone()]);
            bytes = &bytes[at + length..];
        }
        pieces.push(Piece::Bytes(bytes.into()));
        Self(pieces)
    }

    /// The bytes with today's values. A secret that can no longer be read is written as its call, and the reason is put in `unreadable`.
    pub fn reveal(&self, unreadable: &mut Option<String>) -> Vec<u8> {
        let mut revealed = Vec::new();
        for piece in &self.0 {
            let secret = match piece {
                Piece::Bytes(bytes) => {
                    revealed.extend(bytes);
                    continue;
                }
                Piece::Variable(name) | Piece::VariableInJson(name) => Secret::Variable(name.clone()),
                Piece::File(path) | Piece::FileInJson(path) => Secret::File(path.clone()),
            };
            let value = secret.read().unwrap_or_else(|reason| {
                *unreadable = Some(reason);
                secret.to_string()
            });
            let is_in_json = matches!(piece, Piece::VariableInJson(_) | Piece::FileInJson(_));
            revealed.extend(if is_in_json { Secret::in_json(&value) } else { value }.as_bytes());
        }
        revealed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_json_has_escaped_stays_off_the_disk_and_comes_back() {
        let value = r#"pass"word\1"#;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), value).unwrap();
        let secrets = Spellings::of(vec![(Secret::File(file.path().display().to_string()), value.into())]);
        let payload = format!("{value} {}", serde_json::json!({ "key": value }));
        let concealed = Concealed::new(payload.as_bytes(), &secrets);
        assert!(memmem::find(&postcard::to_stdvec(&concealed).unwrap(), b"word").is_none());
        assert_eq!(concealed.reveal(&mut None), payload.as_bytes());
    }
}
