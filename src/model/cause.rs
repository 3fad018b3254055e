//! The causes of failure that more than one part of the program knows.

use super::Cause;

/// An expression failed before anything was done.
pub const EXPRESSION_ERROR: &str = "expression-error";
/// A call was answered, and its conditions could not judge the answer.
pub const CONDITION_ERROR: &str = "condition-error";
/// A call was answered, and the answer could not be read.
pub const ANSWER_UNREADABLE: &str = "answer-unreadable";
/// The work was done, and its result could not be passed on.
pub const RESULT_TOO_LONG: &str = "result-too-long";
/// A record's node died while it ran.
pub const CRASHED: &str = "node-crashed";
/// A record names an access group that the configuration lacks.
pub const GROUP_UNKNOWN: &str = "access-group-unknown";
/// An event's case ended without taking it.
pub const CASE_ENDED: &str = "case-ended";

impl Cause {
    /// Only the answer was refused, so the work may be done.
    pub fn is_of_the_answer(&self) -> bool {
        [CONDITION_ERROR, ANSWER_UNREADABLE, RESULT_TOO_LONG].contains(&self.as_str())
    }
}
