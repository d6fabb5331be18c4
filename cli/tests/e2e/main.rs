//! End-to-end tests. They are one binary, which keeps the build quick.

mod archive;
mod commands;
mod console;
mod control;
mod controlled;
mod cookbook;
#[cfg(feature = "dashboard")]
mod dashboard;
mod diagnostics;
mod docs;
mod durability;
#[cfg(feature = "knowledge")]
mod endpoint;
mod field_faults;
mod forwarding;
mod fuzz;
mod graph;
mod infer;
mod journal;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "knowledge")]
mod knowledge;
mod learning;
mod limits;
mod live_clock;
#[cfg(feature = "knowledge")]
mod logic;
mod lua_operator;
mod mqtt;
mod mqtt_recovery;
mod patterns;
mod plugin_abi;
mod plugins;
#[cfg(feature = "knowledge")]
mod queries;
mod random_networks;
mod reload;
mod restarts;
mod rewiring;
mod rules;
mod running;
mod sockets;
mod state_versions;
mod support;
mod user_tests;
