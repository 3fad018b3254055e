//! Expressions in handlers, results and their conditions, chains, and credentials.

mod authorities;
mod chains;
mod checks;
mod commands;
mod credentials;
mod encodings;
mod once;
mod orphans;
mod paths;
mod requests;
pub mod service;
mod statements;

use serde_json::{Value, json};

use crate::support::{Site, assert_has};

const CARD: &str = "4111111111111111";
const REFERENCE: &str = "74537604221431003881865";

impl Site {
    /// Queues each payload, runs them all, and gives their records in full.
    #[track_caller]
    fn handled(&self, queue: &str, payloads: &[&str]) -> Vec<Value> {
        let ids: Vec<_> =
            payloads.iter().map(|payload| self.json(["queue", "add", queue, payload])["id"].clone()).collect();
        self.drain();
        ids.iter().map(|id| self.record(id)).collect()
    }

    #[track_caller]
    fn record(&self, id: &Value) -> Value {
        self.json(["record", "show", id.as_str().unwrap()])
    }
}

/// Each record's cause if it has failed for good, and otherwise its status.
fn ends(records: &[Value]) -> Vec<&str> {
    let field = |record: &Value| if record["status"] == "Error - Retry limit exceeded" { "cause" } else { "status" };
    records.iter().map(|record| record[field(record)].as_str().unwrap()).collect()
}
