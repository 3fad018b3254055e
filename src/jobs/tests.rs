//! The rules that depend on time.
