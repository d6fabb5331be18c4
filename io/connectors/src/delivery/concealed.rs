//! Bytes as they go to disk: each value from `env()` is replaced by the name of its variable.

use memchr::memmem;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
enum Piece {
    Bytes(Vec<u8>),
    Variable(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Concealed(Vec<Piece>);

impl Concealed {
    /// `secrets` has the name and the value of each variable. No value is empty.
    pub fn new(mut bytes: &[u8], secrets: &[(String, String)]) -> Self {
        let mut pieces = Vec::new();
        while let Some((at, name, value)) = first_secret(bytes, secrets) {
            pieces.extend([Piece::Bytes(bytes[..at].into()), Piece::Variable(name.into())]);
            bytes = &bytes[at + value.len()..];
        }
        pieces.push(Piece::Bytes(bytes.into()));
        Self(pieces)
    }

    /// The bytes with today's values. A variable that is no longer set is written as its call, and put in `unset`.
    pub fn reveal(&self, unset: &mut Option<String>) -> Vec<u8> {
        let mut revealed = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Bytes(bytes) => revealed.extend(bytes),
                Piece::Variable(name) => match std::env::var(name) {
                    Ok(value) => revealed.extend(value.as_bytes()),
                    Err(_) => {
                        revealed.extend(format!("env(\"{name}\")").as_bytes());
                        *unset = Some(name.clone());
                    }
                },
            }
        }
        revealed
    }
}

/// The offset, name and value of the secret that starts first. Of two that start together, it is the longer.
pub(super) fn first_secret<'a>(bytes: &[u8], secrets: &'a [(String, String)]) -> Option<(usize, &'a str, &'a str)> {
    let found =
        secrets.iter().filter_map(|(name, value)| Some((memmem::find(bytes, value.as_bytes())?, &**name, &**value)));
    found.min_by_key(|(at, _, value)| (*at, std::cmp::Reverse(value.len())))
}
