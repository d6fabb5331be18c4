//! Bytes as they go to disk: each value from `env()` or `secret()` is replaced by where it came from.

use dsm_runtime::Secret;
use memchr::memmem;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
enum Piece {
    Bytes(Vec<u8>),
    Variable(String),
    File(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Concealed(Vec<Piece>);

impl Concealed {
    /// No value of a secret is empty.
    pub fn new(mut bytes: &[u8], secrets: &[(Secret, String)]) -> Self {
        let mut pieces = Vec::new();
        while let Some((at, secret, value)) = first_secret(bytes, secrets) {
            pieces.push(Piece::Bytes(bytes[..at].into()));
            pieces.push(match secret.clone() {
                Secret::Variable(name) => Piece::Variable(name),
                Secret::File(path) => Piece::File(path),
            });
            bytes = &bytes[at + value.len()..];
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
                Piece::Variable(name) => Secret::Variable(name.clone()),
                Piece::File(path) => Secret::File(path.clone()),
            };
            let value = secret.read().unwrap_or_else(|reason| {
                *unreadable = Some(reason);
                secret.to_string()
            });
            revealed.extend(value.as_bytes());
        }
        revealed
    }
}

/// The offset, origin and value of the secret that starts first. Of two that start together, it is the longer.
pub(super) fn first_secret<'a>(bytes: &[u8], secrets: &'a [(Secret, String)]) -> Option<(usize, &'a Secret, &'a str)> {
    let found =
        secrets.iter().filter_map(|(secret, value)| Some((memmem::find(bytes, value.as_bytes())?, secret, &**value)));
    found.min_by_key(|(at, _, value)| (*at, std::cmp::Reverse(value.len())))
}
