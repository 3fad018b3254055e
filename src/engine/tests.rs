//! The guarantees, on both databases.
