//! batchq: an operations console with a job scheduler and a queue processor inside it.
//!
//! `docs/architecture.md` describes the modules, and the one way in which their imports run.
// The size of a future is worked out through all that it awaits.
#![recursion_limit = "256"]

mod allocator;
mod app;
mod cases;
mod cli;
mod config;
mod console;
mod engine;
mod files;
mod flows;
mod handlers;
mod ingest;
mod jobs;
mod listeners;
mod model;
mod outside;
mod rows;
mod rules;
mod sandbox;
mod scenario;
mod service;
mod simulator;
mod store;
mod visa;
mod widgets;

fn main() -> std::process::ExitCode {
    allocator::tune();
    if handlers::watchdog::is_this_process() {
        handlers::watchdog::run();
        return std::process::ExitCode::SUCCESS;
    }
    app::main()
}
