//! `dtree`: a decision tree that predicts each tuple's label, and then learns from it.

mod column;
mod dictionary;
mod file;
mod label;
mod model;
mod operator;
mod plan;
mod rules;
mod saver;
mod score;
mod settings;
mod task;
#[cfg(test)]
mod tests;
mod tree;

pub use plan::declare;
