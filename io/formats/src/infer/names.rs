//! Names for fields, from the headings and keys of a sample.

use dsm_runtime::expr::quote_name;
use std::collections::HashSet;

/// The names that have been given out.
#[derive(Default)]
pub struct FieldNames(HashSet<String>);

impl FieldNames {
    /// A name that needs no quotes and has not been given out. `CO2 (ppm)` becomes `co2_ppm`.
    pub fn take(&mut self, label: &str) -> String {
        let is_plain = |name: &str| quote_name(name) == name && !name.contains(['$', '`']);
        let words = label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let base = match words.collect::<Vec<_>>().join("_").to_ascii_lowercase() {
            _ if is_plain(label) => label.into(),
            joined if is_plain(&joined) => joined,
            joined => format!("field_{joined}").trim_end_matches('_').into(),
        };
        let candidates = std::iter::once(base.clone()).chain((2..).map(|number| format!("{base}_{number}")));
        candidates.filter(|name| name != "ts").find(|name| self.0.insert(name.clone())).unwrap_or(base)
    }
}
