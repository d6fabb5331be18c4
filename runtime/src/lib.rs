//! The core of dsm.
