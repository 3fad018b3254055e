//! Records that wait for a case.
