//! End-to-end tests. They are one binary, which keeps the build quick.

mod commands;
mod docs;
mod lua_operator;
mod random_networks;
mod running;
mod support;
