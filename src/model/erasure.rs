//! What erasing a customer does, or would do.

use serde::Serialize;

use super::{Subject, counted};

/// How many of a list are named in words.
const MAX_NAMED: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Erasure {
    pub records: usize,
    pub cases: usize,
    pub disputes: usize,
    /// Lines of the audit log, notes, reasons and rejected rows.
    pub history: usize,
    /// The customer's work that stays.
    pub left: Vec<Left>,
    /// Other work that has the value, but not as a key or a search field.
    pub mentions: Vec<Subject>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Left {
    #[serde(flatten)]
    pub subject: Subject,
    pub status: String,
    /// If it is finished, then work that is not still needs it.
    pub finished: bool,
}

impl Erasure {
    pub fn is_empty(&self) -> bool {
        self.records + self.cases + self.disputes + self.history == 0
    }

    /// `3 records, 1 case, 0 disputes`.
    pub fn work(&self) -> String {
        let kinds = [(self.records, "record"), (self.cases, "case"), (self.disputes, "dispute")];
        kinds.map(|(count, kind)| counted(count as i64, kind)).join(", ")
    }

    pub fn in_words(&self) -> String {
        format!("{} and {} of history", self.work(), counted(self.history as i64, "line"))
    }

    /// What stays, a sentence for each reason.
    pub fn warnings(&self) -> Vec<String> {
        let left = |finished: bool| {
            let left = self.left.iter().filter(|left| left.finished == finished);
            Vec::from_iter(left.map(|left| format!("{} ({})", left.subject.in_words(), left.status)))
        };
        let lists = [
            ("Left, as not finished", left(false)),
            ("Left, as other work still needs it or it has only just finished", left(true)),
            (
                "Left, as the value is in it but is no key or search field",
                self.mentions.iter().map(|subject| subject.in_words()).collect(),
            ),
        ];
        let sentence = |(why, names): (&str, Vec<String>)| {
            let more = names.len().checked_sub(MAX_NAMED + 1).map(|more| format!(", and {} more", more + 1));
            format!("{why}: {}{}.", names[..names.len().min(MAX_NAMED)].join(", "), more.unwrap_or_default())
        };
        lists.into_iter().filter(|(_, names)| !names.is_empty()).map(sentence).collect()
    }
}
