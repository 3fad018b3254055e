//! The real console, on a pseudo-terminal.

mod acting;
mod picture;
pub mod pty;
mod repairs;
mod shift;
mod slips;
mod terminal;
