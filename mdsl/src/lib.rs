//! The mDSL compiler.
