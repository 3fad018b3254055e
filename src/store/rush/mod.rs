//! Many calls of a user's statements in one exchange with the database, where the driver would make one for each.
//!
//! It is only for statements that are quick, succeed and give no rows. At anything else it gives up and keeps nothing,
//! so that whoever calls them one by one finds out what happened, and to which.

mod postgres;
mod sqlite;

use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Described, Result, Tx};

/// A script of [`MOST_STATEMENTS`] that each take this long still ends before we give its connection up.
const QUICK: Duration = Duration::from_millis(100);
const MOST_STATEMENTS: usize = 64;
const FIRST_CALLS: usize = 8;

pub struct Rush<'a> {
    pub statements: &'a [(&'a str, Described)],
    /// Each one's values.
    pub calls: Vec<&'a [Value]>,
    /// No script starts after this.
    pub end: Instant,
    /// What [`Tx::limit_statements`] was given.
    pub limit: Duration,
}

impl Rush<'_> {
    /// Says of the first few calls whether each changed a row. After `None` the transaction must be rolled back.
    pub fn run<'a>(&'a self, tx: &'a mut Tx) -> BoxFuture<'a, Result<Option<Vec<bool>>>> {
        Box::pin(async move {
            if tx.is_sqlite() { sqlite::run(self, tx).await } else { postgres::run(self, tx).await.map(Some) }
        })
    }

    /// For each parameter, whether any statement may use it.
    fn used(&self) -> Vec<bool> {
        let is_used = |at| self.statements.iter().any(|(text, _)| may_use(text, at));
        (0..self.calls.first().map_or(0, |values| values.len())).map(is_used).collect()
    }

    /// The calls for the next script. Scripts grow, so that slow statements cannot take one far past the end.
    fn after(&self, done: usize, most: usize) -> Option<&[&[Value]]> {
        let size = done.max(FIRST_CALLS).min(most).min(MOST_STATEMENTS / self.statements.len().max(1));
        self.calls[done..].chunks(size.max(1)).next().filter(|_| Instant::now() < self.end)
    }
}

/// Parameters count from 0.
fn may_use(statement: &str, parameter: usize) -> bool {
    statement.contains(&format!("${}", parameter + 1))
}
