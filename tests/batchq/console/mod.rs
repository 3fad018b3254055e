//! The real console, on a pseudo-terminal.

mod acting;
mod picture;
pub mod pty;
mod shift;
mod slips;
mod terminal;
