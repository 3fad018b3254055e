//! Decision tables and filters.
