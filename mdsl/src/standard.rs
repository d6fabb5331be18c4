//! The definitions that ship inside the compiler, for `import "std/NAME";`.

use dsm_runtime::Problem;

/// How the import of one starts.
pub const PREFIX: &str = "std/";

/// Each file of the folder `std`, by the name that imports it.
pub const FILES: &[(&str, &str)] = &[
    ("std/alarm", include_str!("../std/alarm.mdsl")),
    ("std/buttons", include_str!("../std/buttons.mdsl")),
    ("std/energy", include_str!("../std/energy.mdsl")),
    ("std/g36", include_str!("../std/g36.mdsl")),
    ("std/lights", include_str!("../std/lights.mdsl")),
];

pub fn find(name: &str) -> Result<&'static str, Problem> {
    let found = FILES.iter().find(|(known, _)| *known == name).map(|&(_, text)| text);
    found.ok_or_else(|| Problem::unknown("library", name, FILES.iter().map(|(known, _)| known)))
}
