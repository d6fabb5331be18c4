//! The comparison with other products. Each workload holds a [`contest::Contest`], and records its outcome.

mod contest;
mod cores;
mod ekuiper;
mod files;
mod memory;
mod mqtt;
pub mod nexmark;
pub mod parquet;
mod peers;
mod results;
mod rules;
mod trees;

pub use peers::Peer;

pub const ALL: &[(&str, crate::workloads::Workload)] = &[
    ("threshold", memory::threshold),
    ("mean", memory::mean),
    ("sliding", memory::sliding),
    ("sequence", memory::sequence),
    ("json-filter", files::json_filter),
    ("csv-mean", files::csv_mean),
    ("mqtt", mqtt::fast),
    ("mqtt-paced", mqtt::paced),
    ("mqtt-rules", mqtt::many_rules),
    ("sea", trees::sea),
    ("agrawal", trees::agrawal),
    ("holds", rules::holds),
    ("filters", rules::filters),
    ("cores", cores::run),
];
