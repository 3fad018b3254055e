//! Outages of our own database.
