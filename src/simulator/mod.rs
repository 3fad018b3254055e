//! A stand-in for Visa.
