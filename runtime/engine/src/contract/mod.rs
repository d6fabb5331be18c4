//! What operators, sources, sinks and shared resources must do, and what the engine offers them.

pub(crate) mod connector;
pub(crate) mod context;
pub(crate) mod explain;
pub(crate) mod operator;
pub(crate) mod output;
pub(crate) mod plan;
pub(crate) mod properties;
pub(crate) mod resource;
