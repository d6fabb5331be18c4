//! An operator's text, written from its description. So it is the same for mDSL, Lua and a console's edits, and a password
//! can be left out for certain.

use dsm_runtime::{Declaration, Kind, OperatorSpec, Param, Parameter, Role};

const HIDDEN: &str = "•••";
/// A parameter with one of these in its name may hold a secret. Plugins' parameters are covered too.
const SECRET_NAMES: [&str; 10] =
    ["password", "passwd", "passphrase", "secret", "token", "credential", "header", "settings", "api_key", "apikey"];

/// Its parameters as a call would give them, in the declaration's order.
pub fn arguments(spec: &OperatorSpec, declaration: Option<&Declaration>) -> Vec<String> {
    let declared = declaration.iter().flat_map(|declaration| &declaration.parameters);
    let given = declared.filter(|parameter| parameter.role != Role::InputNames);
    given.filter_map(|parameter| Some(argument(parameter, spec.params.get(&parameter.name)?))).flatten().collect()
}

fn argument(parameter: &Parameter, param: &Param) -> Vec<String> {
    let name = parameter.name.to_ascii_lowercase();
    let is_secret = parameter.kind != Kind::Bool && SECRET_NAMES.iter().any(|secret| name.contains(secret));
    let is_bare = parameter.positional || parameter.kind == Kind::Definitions;
    let text = match param {
        Param::Expr(text) if is_env_call(text) => text.clone(),
        _ if is_secret => HIDDEN.into(),
        Param::List(items) if is_bare && parameter.kind.is_list() => {
            return items.iter().map(|item| value(item, parameter.kind)).collect();
        }
        _ => value(param, parameter.kind),
    };
    vec![if is_bare { text } else { format!("{}: {text}", parameter.name) }]
}

fn is_env_call(text: &str) -> bool {
    text.strip_prefix("env(\"").and_then(|rest| rest.strip_suffix("\")")).is_some_and(|name| !name.contains('"'))
}

fn value(param: &Param, kind: Kind) -> String {
    let text = match (param, kind) {
        (Param::Bool(value), _) => value.to_string(),
        (Param::Int(value), _) => value.to_string(),
        (Param::Float(value), _) => value.to_string(),
        (Param::Text(text), Kind::Body) => format!("{{{text}}}"),
        (Param::Text(text), Kind::Text | Kind::Path | Kind::Time) => serde_json::Value::from(&**text).to_string(),
        (Param::Text(text) | Param::Expr(text), _) => text.clone(),
        (Param::List(items), _) => {
            let items: Vec<_> = items.iter().map(|item| value(item, kind)).collect();
            if let [only] = &items[..] { only.clone() } else { format!("[{}]", items.join(", ")) }
        }
    };
    if matches!(kind, Kind::Path | Kind::Text) { without_logins(&text) } else { text }
}

/// Hides the query and the login of each URL in a text.
pub fn without_logins(text: &str) -> String {
    let hide = |word: &str| {
        let end = word.trim_end_matches(|c: char| c == '"' || c.is_whitespace()).len();
        let mut word = word.to_string();
        if let Some(query) = word.find(['?', '&']).filter(|at| word[*at..].contains('=')) {
            word.replace_range(query + 1..end, HIDDEN);
        }
        if let Some(start) = word.find("://").map(|at| at + 3)
            && let Some(length) = word[start..].split('/').next().and_then(|authority| authority.rfind('@'))
        {
            word.replace_range(start..start + length, HIDDEN);
        }
        word
    };
    text.split_inclusive(|c: char| c == '"' || c.is_whitespace()).map(hide).collect()
}

/// The statement that would make it.
#[cfg(feature = "server")]
pub fn statement(spec: &OperatorSpec, declaration: Option<&Declaration>) -> String {
    /// An argument that would pass this column starts a new line.
    const WIDTH: usize = 56;
    let input = |input: &dsm_runtime::Input| match input.output {
        0 => input.from.clone(),
        output => format!("{} /* output {} */", input.from, output + 1),
    };
    let arguments: Vec<String> =
        arguments(spec, declaration).into_iter().chain(spec.inputs.iter().map(input)).collect();
    let mut text = format!("{} = {}(", spec.name, spec.kind);
    for (index, argument) in arguments.iter().enumerate() {
        let width = |line: Option<&str>| line.map_or(0, |line| line.chars().count());
        let fits = width(text.lines().next_back()) + width(argument.lines().next()) <= WIDTH;
        text += match index {
            0 => "",
            _ if fits => ", ",
            _ => ",\n    ",
        };
        text += &unindented(argument);
    }
    text + ");"
}

/// Takes away the indentation that all lines but the first have in common.
#[cfg(feature = "server")]
fn unindented(text: &str) -> String {
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = text.lines().skip(1).filter(|line| !line.trim().is_empty()).map(depth).min().unwrap_or(0);
    let margin = if text.ends_with('}') { "" } else { "    " };
    let lines = text.lines().map(|line| &line[depth(line).min(least)..]);
    lines.collect::<Vec<_>>().join(&format!("\n{margin}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn hides_the_queries_and_logins_of_urls_and_nothing_else() {
        for (text, shown) in [
            (r#""https://hub/w?db=a&key=k""#, r#""https://hub/w?•••""#),
            (r#"base + "&key=k" + more"#, r#"base + "&•••" + more"#),
            ("cannot reach x://me:p@ss@hub/a@b now", "cannot reach x://•••@hub/a@b now"),
            (r#""logs/day-?.csv""#, r#""logs/day-?.csv""#),
        ] {
            assert_eq!(super::without_logins(text), shown);
        }
    }
}
