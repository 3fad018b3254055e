//! Rows that are not data.
