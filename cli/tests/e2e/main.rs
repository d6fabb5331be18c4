//! End-to-end tests. They are one binary, which keeps the build quick.

mod archive;
mod commands;
mod console;
mod control;
mod controlled;
mod cookbook;
#[cfg(feature = "dashboard")]
mod dashboard;
mod definitions;
#[cfg(all(feature = "bacnet", feature = "modbus", feature = "parquet", feature = "postgres", feature = "sqlite"))]
mod device_examples;
#[cfg(any(feature = "bacnet", feature = "modbus"))]
mod devices;
mod diagnostics;
mod docs;
mod durability;
#[cfg(feature = "knowledge")]
mod endpoint;
#[cfg(feature = "knowledge")]
mod equipment;
mod field_faults;
mod file_order;
mod files_by_field;
mod formatting;
mod graph;
#[cfg(feature = "dashboard")]
mod guides;
mod infer;
mod journal;
#[cfg(feature = "knowledge")]
mod knowledge;
#[cfg(feature = "lsp")]
mod language_server;
mod learning;
mod lending;
mod limits;
mod live_clock;
#[cfg(feature = "knowledge")]
mod logic;
mod lua_operator;
mod memory;
mod nested_values;
mod new_folders;
#[cfg(feature = "knowledge")]
mod ontologies;
mod outputs;
mod overdue_timers;
mod past;
mod patterns;
mod plugin_abi;
mod plugins;
#[cfg(feature = "knowledge")]
mod queries;
mod random_networks;
mod reference;
mod reject_streams;
mod reload;
mod restarts;
mod rewiring;
mod rules;
mod running;
mod saved_trees;
mod service;
mod slow_scripts;
#[cfg(feature = "knowledge")]
mod stamped_streams;
mod state_versions;
mod support;
mod unknown;
mod user_tests;

// The tests of a connector lie in its folder.
#[cfg(feature = "bacnet")]
#[path = "../../../io/connectors/src/connectors/bacnet/e2e.rs"]
mod bacnet;
#[path = "../../../io/connectors/src/conformance/mod.rs"]
mod conformance;
#[path = "../../../io/connectors/src/e2e.rs"]
mod connectors;
#[path = "../../../io/connectors/src/connectors/file/e2e.rs"]
mod files;
#[path = "../../../io/connectors/src/delivery/e2e.rs"]
mod forwarding;
#[cfg(feature = "websocket")]
#[path = "../../../io/connectors/src/connectors/home_assistant/e2e/mod.rs"]
mod home_assistant;
#[path = "../../../io/connectors/src/connectors/http/e2e.rs"]
mod http;
#[path = "../../../io/connectors/src/connectors/http/client_e2e/mod.rs"]
mod http_clients;
#[cfg(feature = "kafka")]
#[path = "../../../io/connectors/src/connectors/kafka/e2e/mod.rs"]
mod kafka;
#[cfg(feature = "modbus")]
#[path = "../../../io/connectors/src/connectors/modbus/e2e.rs"]
mod modbus;
#[path = "../../../io/connectors/src/connectors/mqtt/e2e/mod.rs"]
mod mqtt;
#[cfg(feature = "parquet")]
#[path = "../../../io/connectors/src/connectors/file/parquet/e2e.rs"]
mod parquet;
#[cfg(feature = "postgres")]
#[path = "../../../io/connectors/src/connectors/postgres/e2e.rs"]
mod postgres;
#[path = "../../../io/connectors/src/connectors/serial/e2e.rs"]
mod serial;
#[cfg(feature = "sqlite")]
#[path = "../../../io/connectors/src/connectors/sqlite/e2e.rs"]
mod sqlite;
#[path = "../../../io/connectors/src/connectors/stdio/e2e.rs"]
mod stdio;
#[path = "../../../io/connectors/src/connectors/tcp/e2e.rs"]
mod tcp;
#[path = "../../../io/connectors/src/connectors/udp/e2e.rs"]
mod udp;
#[cfg(feature = "websocket")]
#[path = "../../../io/connectors/src/connectors/websocket/e2e.rs"]
mod websocket;
