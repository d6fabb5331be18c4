//! Which entities a source reads.

use dsm_runtime::Problem;

/// Entity ids, in which `*` is any text and `?` any character.
#[derive(Clone)]
pub(super) struct Patterns(Vec<String>);

impl Patterns {
    /// They are separated by commas.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let patterns: Vec<String> = text.split(',').map(|pattern| pattern.trim().into()).collect();
        let is_sound = |pattern: &&String| {
            let as_id = pattern.replace(['*', '?'], "x");
            is_dotted_name(&as_id) || (pattern.contains('*') && as_id.bytes().all(is_name_byte))
        };
        match patterns.iter().find(|pattern| !is_sound(pattern)) {
            Some(pattern) => Err(Problem::new(format!("{pattern:?} is no entity id"))
                .hint("write ids in lower case, with commas between them: \"light.hall, sensor.hall_*\"")),
            None => Ok(Self(patterns)),
        }
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }

    pub fn matches(&self, entity_id: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, entity_id))
    }

    /// Those that match none of these entities.
    pub fn unmatched<'a>(&self, entity_ids: impl Iterator<Item = &'a String> + Clone) -> Vec<&str> {
        let patterns = self.0.iter().map(String::as_str);
        patterns.filter(|pattern| !entity_ids.clone().any(|id| matches(pattern, id))).collect()
    }
}

fn matches(pattern: &str, entity_id: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(entity_id))
}

/// Whether this has the form of an entity's id or a service's name, as `light.hall` does.
pub(super) fn is_dotted_name(text: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(is_name_byte);
    text.split_once('.').is_some_and(|(domain, name)| is_name(domain) && is_name(name))
}

fn is_name_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')
}
