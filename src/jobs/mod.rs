//! Batch Job cases and their trackers.
