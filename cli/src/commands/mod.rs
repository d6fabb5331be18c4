//! The commands, one a file.

pub mod check;
pub mod console;
pub mod help;
pub mod reload;
pub mod run;
pub mod test;
