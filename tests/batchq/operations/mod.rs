//! The operations tests.
