//! Values that a network reads from outside its program, and that stay out of logs and the state folder.

use std::env::VarError;
use std::fmt;
use std::io::Read;

const MAX_FILE: u64 = 1 << 16;

/// Where such a value comes from. It displays as the call that reads it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    /// The environment variable of this name.
    Variable(String),
    /// The file at this path.
    File(String),
}

impl Secret {
    /// A value as it stands within a JSON string.
    pub fn in_json(value: &str) -> String {
        let quoted = serde_json::Value::from(value).to_string();
        quoted[1..quoted.len() - 1].into()
    }

    /// Its value now, or why it has none.
    pub fn read(&self) -> Result<String, String> {
        match self {
            Self::Variable(name) => std::env::var(name).map_err(|error| {
                let cause = if error == VarError::NotPresent { "set" } else { "UTF-8" };
                format!("the environment variable `{name}` is not {cause}")
            }),
            Self::File(path) => read_file(path).map_err(|cause| format!("cannot read the secret in {path}: {cause}")),
        }
    }
}

fn read_file(path: &str) -> Result<String, Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    if std::fs::File::open(path)?.take(MAX_FILE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE {
        return Err("it is larger than 64 KiB".into());
    }
    let text = crate::text::decode(&bytes)?;
    Ok(text.strip_suffix('\n').unwrap_or(&text).into())
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(f, "env(\"{name}\")"),
            Self::File(path) => write!(f, "secret(\"{path}\")"),
        }
    }
}
