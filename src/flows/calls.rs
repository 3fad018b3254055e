//! The calls that a batch run has made, which stay made however it ends.

use std::{collections::HashMap, fmt};

use serde::{Deserialize, Serialize};

use super::journal::{Effect, JournalEntry};
use crate::model::{counted, thousands};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub made: i64,
    /// A chunk's calls are noted before any is sent, so some of these may never have been.
    pub in_doubt: i64,
}

impl Calls {
    /// The call of a flow counts only if that flow has made none of its own.
    pub fn among(by_row: &HashMap<String, Vec<JournalEntry>>) -> Self {
        let mut calls = Self::default();
        for entries in by_row.values() {
            let made = || entries.iter().filter(|entry| entry.was_made());
            let is_outer = |outer: &JournalEntry| {
                made().any(|inner| inner.step.strip_prefix(&outer.step).is_some_and(|rest| rest.starts_with('_')))
            };
            for entry in made().filter(|entry| !is_outer(entry)) {
                match entry.effect {
                    Effect::InDoubt => calls.in_doubt += 1,
                    _ => calls.made += 1,
                }
            }
        }
        calls
    }

    /// Adds them to the error of a case that has ended without completing.
    pub fn mention_in(self, error: &mut Option<String>) {
        let words = self.to_string();
        match error {
            Some(error) if error.contains(&words) => {}
            Some(error) => *error = format!("{error}; {words}"),
            None => *error = Some(words),
        }
    }
}

impl fmt::Display for Calls {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let made = format!("it has made {}, which cannot be taken back", counted(self.made, "call"));
        match (self.made, self.in_doubt) {
            (0, 0) => f.write_str("it may have made calls"),
            (0, doubtful) => write!(f, "up to {} may have taken effect", counted(doubtful, "call")),
            (_, 0) => f.write_str(&made),
            (_, doubtful) => write!(f, "{made}, and up to {} more may have taken effect", thousands(doubtful)),
        }
    }
}
