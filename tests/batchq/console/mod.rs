//! The console tests.
