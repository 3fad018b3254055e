//! Rule 7: each limit at its edge, the node's memory there, and whatever kills a node.

mod answers;
mod cases;
mod crashes;
mod payloads;
mod rows;

use crate::support::{Process, Site, wait_until};

const MIB: usize = 1 << 20;
const MAX_MEMORY_MIB: u64 = 300;
/// A payload that takes about 50 times its length once it is parsed.
const ZEROS: &str = "0,";
const SINK: &str = "handler = { sql = 'SELECT 1 AS one' }";

/// An object of exactly this length, whose `list` has the `item` over and over.
fn payload(id: usize, item: &str, length: usize) -> String {
    let start = format!(r#"{{"id":{id},"list":["#);
    let room = length - start.len() - r#"""]}"#.len();
    format!(r#"{start}{}"{}"]}}"#, item.repeat(room / item.len()), "x".repeat(room % item.len()))
}

/// An object of so many levels.
fn nested(depth: usize) -> String {
    format!(r#"{{"id":1,"list":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1))
}

#[track_caller]
fn stays_small(node: Process) {
    if let Some(peak) = node.peak_memory_mib() {
        eprintln!("the node's peak was {peak} MiB");
        assert!(peak < MAX_MEMORY_MIB, "the node took {peak} MiB");
    }
    assert_eq!(node.stop().code, Some(0));
}

impl Site {
    #[track_caller]
    fn add_all(&self, options: &str, payloads: impl IntoIterator<Item = String>) {
        let added = self.add_lines(options, Vec::from_iter(payloads).join("\n")).wait();
        assert_eq!(added.code, Some(0), "{}", added.stderr);
    }

    /// Waits until so many rows meet the condition, as in `bq_tickets WHERE state = 'failed'`.
    #[track_caller]
    fn comes_to(&self, count: usize, rows: &str) {
        let mut session = self.database.connect();
        let select = format!("SELECT count(*) FROM {rows}");
        wait_until(&format!("{count} of {rows}"), || session.sql(&select)[0][0] == count.to_string());
    }

    /// Each record's cause if it has one, and otherwise its state.
    fn ends_in(&self, queue: &str) -> Vec<String> {
        self.database
            .column(&format!("SELECT coalesce(cause, state) FROM bq_tickets WHERE queue = '{queue}' ORDER BY id"))
    }
}
