//! A statement's parameters.
