//! The commands, one a file.

pub mod check;
pub mod help;
pub mod run;
