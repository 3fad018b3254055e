//! Many calls of a user's statements in one exchange with the database, where the driver would make one for each.
//!
//! It is only for statements that are quick, succeed and give at most a small row. At anything else it gives up and keeps nothing,
//! so that whoever calls them one by one finds out what happened, and to which.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::Described;

/// A script of [`MAX_STATEMENTS`] that each take this long still ends before we give its connection up.
pub(super) const QUICK: Duration = Duration::from_millis(100);
const MAX_STATEMENTS: usize = 64;
const FIRST_CALLS: usize = 8;

pub struct Pipeline<'a> {
    pub statements: &'a [(&'a str, Described)],
    /// Each one's values.
    pub calls: Vec<&'a [Value]>,
    /// The call before these gave a row.
    pub gives_rows: bool,
    /// No script starts after this.
    pub end: Instant,
}

impl Pipeline<'_> {
    /// For each parameter, whether any statement may use it.
    pub(super) fn used(&self) -> Vec<bool> {
        let is_used = |at| self.statements.iter().any(|(text, _)| may_use(text, at));
        (0..self.calls.first().map_or(0, |values| values.len())).map(is_used).collect()
    }

    /// The calls for the next script. Scripts grow, so that slow statements cannot take one far past the end.
    pub(super) fn after(&self, done: usize, max: usize) -> Option<&[&[Value]]> {
        let size = done.max(FIRST_CALLS).min(max).min(MAX_STATEMENTS / self.statements.len().max(1));
        self.calls[done..].chunks(size.max(1)).next().filter(|_| Instant::now() < self.end)
    }
}

/// Parameters count from 0. One that is missed would be NULL, so this does not rely on knowing every way to quote.
pub(super) fn may_use(statement: &str, parameter: usize) -> bool {
    statement.contains(&format!("${}", parameter + 1))
}
