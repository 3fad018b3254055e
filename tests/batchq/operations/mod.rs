//! Operating batchq from the command line.

mod attention;
mod connections;
mod conventions;
mod database_tls;
mod databases;
mod diff;
mod environments;
mod includes;
mod manual;
mod migrate;
mod offline;
mod reload;
mod requeue;
mod restore;
mod service;
mod snapshot;
mod stuck;
pub mod upgrade;
mod upgrade_in_flight;
mod upgrade_of_progress;
mod upgrade_of_steps;
mod upgrade_to_rules;
mod walkthrough;

use std::io::Write;

use serde_json::Value;

use crate::support::{Process, Site};

/// A queue whose records fail until the table `done` exists.
const BROKEN_QUEUE: &str = "[queues.work]\nhandler = { sql = 'INSERT INTO done (id) VALUES ($3)' }\nmax_attempts = 1\n";
const MEND: &str = "CREATE TABLE done (id BIGINT)";

fn add_lines(site: &Site, options: &str, lines: &str) -> (Option<i32>, String) {
    let mut input = tempfile::NamedTempFile::new().unwrap();
    input.write_all(lines.as_bytes()).unwrap();
    let output = Process::spawn(site.command(format!("queue add {options} -")).stdin(input.reopen().unwrap())).wait();
    (output.code, output.stderr)
}

/// Leaves `count` records failed.
fn fail(site: &Site, count: usize) {
    site.configure(BROKEN_QUEUE);
    assert_eq!(add_lines(site, "work", &"{}\n".repeat(count)).0, Some(0));
    site.drain();
}

fn field(objects: &[Value], name: &str) -> Vec<String> {
    objects.iter().map(|object| object[name].as_str().map_or_else(|| object[name].to_string(), Into::into)).collect()
}
