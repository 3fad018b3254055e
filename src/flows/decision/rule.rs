//! One row of a decision table.

use std::sync::Arc;

use super::result::Then;
use crate::rules::{Condition, Pattern};

pub struct Rule {
    pub line: u64,
    pub tests: Vec<Arc<Condition>>,
    pub results: Vec<Arc<Then>>,
}

impl Rule {
    /// The one with the most groups, and its column.
    pub fn pattern(&self) -> Option<(usize, &Pattern)> {
        let patterns = self.tests.iter().enumerate().rev().filter_map(|(column, test)| Some((column, test.pattern()?)));
        patterns.max_by_key(|(_, pattern)| pattern.groups())
    }
}
