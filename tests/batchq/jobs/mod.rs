//! Batch Job cases, handlers, and users' queues and schedules.

mod commands;
mod definitions;
mod disputes;
mod endpoints;
mod outcomes;
mod queues;
mod rows;
mod running;
mod schedules;
mod slots;
mod statements;
mod statuses;
mod times;
mod volume;

use serde_json::Value;

use crate::support::{Database, Site};

const TOUCH: &str = "UPDATE accounts SET touches = touches + 1 WHERE id = CAST($1 AS BIGINT)";
/// A handler that appends what it is given to `calls`.
const LOG: &str = "handler = { command = ['sh', '-c', 'cat >> calls'] }";

/// The table `accounts`, with ids from 1. A locked account refuses to be touched.
fn accounts(database: &Database, count: i64) {
    database.sql(&format!(
        "CREATE TABLE accounts (id BIGINT PRIMARY KEY, touches BIGINT DEFAULT 0, locked BIGINT DEFAULT 0,
                                CONSTRAINT untouchable CHECK (touches * locked = 0));
         WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {count})
         INSERT INTO accounts (id) SELECT id FROM n"
    ));
}

fn touched_once(database: &Database) -> i64 {
    database.number("SELECT count(*) FROM accounts WHERE touches = 1")
}

/// The job `fix`. Its select goes on giving the rows that are done, and its statement is not safe to repeat.
fn fix() -> String {
    format!("[jobs.fix]\nselect = 'SELECT id AS key FROM accounts ORDER BY id;'\nhandler = {{ sql = '{TOUCH}' }}\n")
}

/// `fix` on another database, with receipts.
fn fix_in(crm: &Database) -> String {
    format!("{}access_group = 'crm'\n[access_groups.crm]\ndatabase = '{}'\nreceipts = true\n", fix(), crm.url)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

fn fields(objects: &[Value], name: &str) -> Vec<String> {
    objects.iter().map(|object| text(&object[name])).collect()
}

#[track_caller]
fn assert_says(said: &str, expected: &str) {
    assert!(said.contains(expected), "expected '{expected}' in: {said}");
}

impl Site {
    #[track_caller]
    fn create_job(&self, options: &str) -> String {
        text(&self.json(format!("job create {options}"))["id"])
    }

    fn job(&self, case: &str) -> Value {
        self.json(format!("case show {case}"))
    }

    /// Queued, Completed, Skipped, Failed and Investigate.
    fn tracker(&self, case: &str) -> [i64; 5] {
        let tracker = &self.job(case)["tracker"];
        ["Queued", "Completed", "Skipped", "Failed", "Investigate"].map(|status| tracker[status].as_i64().unwrap())
    }

    /// What [`LOG`] has been given.
    fn handler_calls(&self) -> Vec<Value> {
        self.read("calls").lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    /// `queue add` of each line, from standard input.
    fn queue_lines(&self, queue: &str, lines: &str) -> Option<i32> {
        let input = std::fs::File::open(self.write("lines.jsonl", lines)).unwrap();
        self.command(format!("queue add {queue} -")).stdin(input).output().unwrap().status.code()
    }
}
