//! The ingestion tests.
