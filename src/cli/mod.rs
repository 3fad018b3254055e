//! The command line: arguments in, tables or JSON out.

mod actions;
mod args;
pub mod check;
mod desk;
pub mod diff;
pub mod environment;
mod help;
mod options;
mod output;
mod present;
mod run;
mod session;
mod views;

pub use args::{Args, CliCommand, DisputeCommand, Operation, Options, QueueCommand, TestArgs};
pub use help::{command, parse, parse_from};
pub use output::{Printed, capture, progress, report, say};
pub use run::{init, run};
