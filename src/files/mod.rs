//! Reads the tables that users save.
