//! The formats. Each registers itself, so a new one needs only its line here.

pub mod bson;
pub mod csv;
pub mod influx;
pub mod json;
pub mod p1;
mod parquet;
pub mod senml;
pub mod text;
