//! The built-in functions. Each is one declaration, with its types, its help and its examples.
//!
//! The examples are the function's tests, and with the help they are its entry in the manual.

mod bytes;
mod calendar;
mod call;
mod choice;
mod conversion;
mod declaration;
mod lists;
mod numbers;
mod places;
mod text;

pub(super) use call::{Callable, call};
pub use declaration::{Example, Function};

use std::sync::LazyLock;

/// Functions that the manual lists together.
pub struct Family {
    /// Its heading.
    pub name: &'static str,
    /// What holds for all of them.
    pub details: &'static str,
    /// Its functions. Several can share a name; a call is of the first that its arguments fit.
    pub functions: Vec<Function>,
}

static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    vec![
        choice::family(),
        conversion::family(),
        numbers::family(),
        text::family(),
        calendar::family(),
        places::family(),
        lists::family(),
        bytes::family(),
    ]
});

/// All the built-in functions.
pub fn families() -> &'static [Family] {
    &FAMILIES
}

fn all() -> impl Iterator<Item = &'static Function> {
    families().iter().flat_map(|family| &family.functions)
}

/// The names of the built-in functions, each once.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    all().map(Function::name).collect::<std::collections::BTreeSet<_>>().into_iter()
}
