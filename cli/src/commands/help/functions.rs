//! `dsm help FUNCTION`, and the reference of all functions.

use dsm_runtime::expr::{Example, Function, families};

/// The help of the functions of this name, for a terminal.
pub fn page(name: &str) -> Option<String> {
    let entry = |function: &Function| {
        let example = |Example { expression, value }: &Example| format!("  {expression}  gives  {value}\n");
        format!(
            "{}\n\n{}\n\n{}",
            function.signature,
            function.help,
            function.examples.iter().map(example).collect::<String>()
        )
    };
    let all = families().iter().flat_map(|family| &family.functions);
    let entries: Vec<String> = all.filter(|function| function.name() == name).map(entry).collect();
    (!entries.is_empty()).then(|| entries.join("\n"))
}

/// All the functions, as Markdown.
pub fn reference() -> String {
    let mut text = String::from(
        "# Functions\n\nAny expression can call these functions. `dsm help --reference` writes this page, and `dsm help FUNCTION` shows \
         one\nentry. The functions that sum up many tuples belong to [`aggregate`](operators.md#aggregate-functions).\n\nA null \
         argument gives null, unless the entry says otherwise. Arguments in square brackets can be left out. The examples\nare in \
         the zone Europe/Brussels, at `location 50.85, 4.35`, and show their values as JSON.\n",
    );
    for family in families() {
        text += &format!("\n## {}\n\n", family.name);
        if !family.details.is_empty() {
            text += &format!("{}\n\n", family.details);
        }
        text += "| Function | Gives | Example |\n|---|---|---|\n";
        for function in &family.functions {
            let example = |Example { expression, value }: &Example| format!("`{expression}` is `{value}`");
            let examples: Vec<String> = function.examples.iter().map(example).collect();
            text += &format!("| `{}` | {} | {} |\n", function.signature, function.help, examples.join("<br>"));
        }
    }
    text
}
