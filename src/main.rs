//! batchq: an operations console with a job scheduler and a queue processor inside it.

mod config;
mod console;
mod engine;
mod files;
mod handlers;
mod ingest;
mod jobs;
mod model;
mod simulator;
mod store;

fn main() {}
