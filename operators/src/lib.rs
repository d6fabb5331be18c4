//! The built-in operators, one folder a family.
