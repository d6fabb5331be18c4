//! An example plugin with a source and a sink. `cargo build --release` makes `target/release/libsensors.so`.

mod gauges;
mod sensor;

dsm_plugin::export!(sensor::Sensor, gauges::Gauges);
