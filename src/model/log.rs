//! The lines of a node's log.

use serde::Serialize;

use super::{Time, error_shape};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LogLevel {
    Info,
    #[value(alias = "warning")]
    Warn,
    Error,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogLine {
    #[serde(skip)]
    pub id: i64,
    pub at: Time,
    pub level: LogLevel,
    /// How many lines it stands for. It is the last of them.
    pub times: i64,
    pub message: String,
}

/// Folds neighbours that differ only in their numbers. The lines are oldest first.
pub fn fold_repeats(lines: Vec<LogLine>) -> Vec<LogLine> {
    let mut folded: Vec<LogLine> = Vec::new();
    for line in lines {
        let is_alike =
            |last: &mut LogLine| last.level == line.level && error_shape(&last.message) == error_shape(&line.message);
        let before = folded.pop_if(is_alike).map_or(0, |last| last.times);
        folded.push(LogLine { times: line.times + before, ..line });
    }
    folded
}
