//! Data flows: their steps, their destinations, and the three modes.

mod batch;
mod calls;
mod checks;
mod decisions;
mod destinations;
mod files;
mod journal;
mod kept;
mod modes;
mod pauses;
mod receipts;
mod windows;

use serde_json::Value;

use crate::support::{Backend, Site};

/// The start of a statement that can read the numbers 1 to `count` as `i` from `n`.
pub fn numbers(count: usize) -> String {
    format!("WITH RECURSIVE n (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

impl Site {
    /// Starts a batch run, lets a node do it, and gives its case in full.
    #[track_caller]
    pub(crate) fn batch(&self, arguments: &str) -> Value {
        let id = self.json(format!("flow run {arguments}"))["id"].as_str().unwrap().to_owned();
        self.drain();
        self.shown(&id)
    }

    #[track_caller]
    fn one(&self, flow: &str, row: impl ToString) -> Value {
        serde_json::from_str(&self.ok(["flow", "run", flow, "--one", &row.to_string()])).unwrap()
    }

    /// Each row as its values joined by spaces.
    #[track_caller]
    fn rows(&self, select: &str) -> Vec<String> {
        self.database.sql(select).iter().map(|row| row.join(" ")).collect()
    }
}

#[track_caller]
fn completed(case: Value) -> Value {
    assert_eq!((&case["status"], &case["error"]), (&"Resolved-Completed".into(), &Value::Null), "{case}");
    case
}

#[track_caller]
fn failed(case: Value, words: &[&str]) -> Value {
    assert_eq!(case["status"], "Resolved-Failed", "{case}");
    crate::support::assert_has(case["error"].as_str().unwrap(), words);
    case
}

/// Each step's rows in, out and rejected.
fn steps(case: &Value) -> Vec<[i64; 3]> {
    let counts = |step: &Value| ["in", "out", "rejected"].map(|count| step[count].as_i64().unwrap());
    case["steps"].as_array().unwrap().iter().map(counts).collect()
}

/// Makes batchq's own database refuse the statement that `event` names, until the result is called.
fn refuse<'a>(site: &'a Site, event: &str, table: &'a str, condition: &str) -> impl FnOnce() + use<'a> {
    let trigger = format!("CREATE TRIGGER refuse BEFORE {event} ON {table} FOR EACH ROW WHEN ({condition})");
    let is_sqlite = site.database.backend == Backend::Sqlite;
    site.database.sql(&match is_sqlite {
        true => format!("{trigger} BEGIN SELECT json('broken'); END"),
        false => format!(
            "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''broken''; END';
             {trigger} EXECUTE FUNCTION refuse()"
        ),
    });
    move || {
        drop(
            site.database
                .sql(&format!("DROP TRIGGER refuse{}", if is_sqlite { String::new() } else { format!(" ON {table}") })),
        )
    }
}
