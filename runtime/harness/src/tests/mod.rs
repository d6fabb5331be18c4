//! The tests of the storage and the engine that need the harness.

mod disk;
mod engine;
mod state;
