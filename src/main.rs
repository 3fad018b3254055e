//! batchq: an operations console with a job scheduler and a queue processor inside it.

mod console;
mod files;
mod model;
mod simulator;

fn main() {}
