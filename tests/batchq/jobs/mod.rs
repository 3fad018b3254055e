//! The jobs tests.
