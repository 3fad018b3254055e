//! What `file try` has made of a file.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Reject, counted, mask_cards, mask_json, thousands};

const SHOWN_ROWS: usize = 10;
const SHOWN_REJECTS: usize = 100;

#[derive(Debug, Default, Serialize)]
pub struct FileTrial {
    pub detected: Map<String, Value>,
    pub read: i64,
    /// By a flow's filters.
    pub left_out: i64,
    pub rejected: i64,
    /// The first ones, as they would be loaded.
    pub rows: Vec<Value>,
    pub rejects: Vec<Reject>,
    /// Why the whole file would be refused.
    pub error: Option<String>,
}

impl FileTrial {
    pub fn detect(&mut self, facts: Vec<(&str, String)>) {
        self.detected = facts.into_iter().map(|(name, fact)| (name.into(), mask_cards(&fact).into())).collect();
    }

    pub fn accept(&mut self, row: Option<Value>) {
        self.read += 1;
        self.left_out += i64::from(row.is_none());
        if let Some(mut row) = row.filter(|_| self.rows.len() < SHOWN_ROWS) {
            mask_json(&mut row);
            self.rows.push(row);
        }
    }

    pub fn reject(&mut self, reject: Reject) {
        self.read += 1;
        self.rejected += 1;
        self.rejects.extend((self.rejects.len() < SHOWN_REJECTS).then_some(reject));
    }

    pub fn lines(&self) -> Vec<String> {
        let facts = self.detected.iter().map(|(name, fact)| format!("{name:8} {}", fact.as_str().unwrap_or_default()));
        let left_out =
            if self.left_out > 0 { format!(", {} left out", thousands(self.left_out)) } else { String::new() };
        let read = counted(self.read, "row");
        let counts = format!("Read {read}: {} rejected{left_out}. Nothing was loaded.", thousands(self.rejected));
        let rows = self.rows.iter().map(|row| format!("  {row}"));
        let rejects = self.rejects.iter().map(|reject| format!("Rejected {reject}"));
        facts.chain(rows).chain(rejects).chain([counts]).collect()
    }
}
