//! Lengths of time, and deadlines on a calendar.
