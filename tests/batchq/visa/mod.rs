//! The visa tests.
