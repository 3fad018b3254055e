//! What tells one receipt from another.

use crate::model::{CaseId, RecordId, RowName, RowSource};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReceiptId {
    /// It follows the installation's id in the column `source`. Many receipts share one.
    pub(super) scope: String,
    /// The column `record`: a record's id or, for a case, the number of a row or a load.
    pub(super) number: i64,
}

/// Whose end makes a receipt needless.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReceiptOwner {
    /// A record, whose handler is the statement.
    Statement,
    /// A record that goes through a flow.
    Flow,
    Case(CaseId),
}

impl ReceiptId {
    /// `investigations` is how often the record has been retried after it was Investigate, which runs it anew.
    pub fn of_record(id: RecordId, edits: i64, investigations: i64) -> Self {
        let is_first = edits == 0 && investigations == 0;
        let scope = if is_first { String::new() } else { format!(" record {edits} {investigations}") };
        Self { scope, number: id.0 }
    }

    /// For a flow's row or call of this name. A single row has none, since it never comes again.
    pub fn of_row(name: &str, effect: &str) -> Option<Self> {
        let RowName { source, call, .. } = RowName::of(name);
        match source {
            RowSource::Record(id) => Some(Self { scope: format!(" flow {call} {effect}"), number: id.0 }),
            RowSource::Run { case, spill, number } => {
                Some(Self::of_case(case, &format!("{spill}{call} {effect}"), number))
            }
            RowSource::Single => None,
        }
    }

    pub fn of_case(case: CaseId, effect: &str, number: i64) -> Self {
        Self { scope: format!(" case {case} {effect}"), number }
    }
}

impl ReceiptOwner {
    pub(super) fn of(scope: &str) -> Option<Self> {
        let mut words = scope.split(' ');
        match (words.next()?, words.next()) {
            ("", None | Some("record")) => Some(Self::Statement),
            ("", Some("flow")) => Some(Self::Flow),
            ("", Some("case")) => words.next()?.parse().ok().map(Self::Case),
            _ => None,
        }
    }
}
