//! Finding, among a long column of conditions, the few that may hold for a value.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    mem::discriminant,
};

use chrono::NaiveDate;
use rust_decimal::Decimal;

use super::{
    comparison::Comparison,
    condition::Condition,
    fact::{Fact, FactKind},
};
use crate::files::WrittenValue;

/// What a value and a comparison that holds for it have in common. Only its hash is kept.
#[derive(Hash)]
enum IndexKey<'a> {
    Text(&'a str),
    Start(&'a str),
    Number(Decimal),
    Date(NaiveDate),
    Truth(bool),
    /// For a condition that cannot be looked up.
    Any,
}

impl IndexKey<'_> {
    fn hashed(self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

#[derive(Default)]
pub struct ConditionIndex {
    /// Each key with a row that has it, in order.
    entries: Vec<(u64, usize)>,
    start_lengths: BTreeSet<usize>,
    has_dates: bool,
    /// One of each kind of comparison. A value that these can all compare, every other can.
    samples: Vec<Comparison>,
}

/// Lists of rows, each in order.
pub struct Candidates<'a>(Vec<&'a [(u64, usize)]>);

impl ConditionIndex {
    pub fn new<'a>(column: impl Iterator<Item = &'a Condition>) -> Self {
        let mut index = Self::default();
        for (row, condition) in column.enumerate() {
            condition.comparisons.iter().for_each(|comparison| index.note(comparison));
            let all = condition.comparisons.iter().map(keys).collect::<Option<Vec<_>>>();
            let all = all.filter(|_| !condition.excludes);
            let all = all.unwrap_or_else(|| vec![vec![IndexKey::Any]]);
            index.entries.extend(all.into_iter().flatten().map(|key| (key.hashed(), row)));
        }
        index.entries.sort_unstable();
        index.entries.shrink_to_fit();
        index
    }

    fn note(&mut self, comparison: &Comparison) {
        let kind = |comparison: &Comparison| match comparison {
            Comparison::Equals { text, number, .. } => {
                (discriminant(comparison), number.is_some(), text.contains(|c: char| c.is_ascii_digit()))
            }
            other => (discriminant(other), false, false),
        };
        let own = kind(comparison);
        if self.samples.iter().all(|sample| kind(sample) != own) {
            self.samples.push(comparison.clone());
        }
        self.has_dates |= matches!(comparison, Comparison::Equals { date: Some(_), .. });
        if let Comparison::StartsWith(start) = comparison {
            self.start_lengths.insert(start.len());
        }
    }

    /// Every row whose condition holds is among them. `None` if a condition may refuse the value.
    pub fn candidates(&self, fact: &Fact) -> Option<Candidates<'_>> {
        if self.samples.iter().any(|sample| sample.holds(fact).is_err()) {
            return None;
        }
        let text = fact.normalized();
        let is_number = matches!(fact.kind, FactKind::Number | FactKind::Numeric);
        let keys = [
            Some(IndexKey::Any),
            Some(IndexKey::Text(text)),
            is_number.then(|| fact.number().ok()).flatten().map(IndexKey::Number),
            self.has_dates.then(|| fact.date()).flatten().map(IndexKey::Date),
            fact.written.boolean().ok().map(IndexKey::Truth),
        ];
        let starts = self.start_lengths.iter().filter_map(|length| text.get(..*length)).map(IndexKey::Start);
        let rows = |key: IndexKey| {
            let hash = key.hashed();
            let rest = &self.entries[self.entries.partition_point(|(other, _)| *other < hash)..];
            &rest[..rest.partition_point(|(other, _)| *other == hash)]
        };
        Some(Candidates(keys.into_iter().flatten().chain(starts).map(rows).filter(|rows| !rows.is_empty()).collect()))
    }
}

/// `None` for one that cannot be looked up.
fn keys(comparison: &Comparison) -> Option<Vec<IndexKey<'_>>> {
    match comparison {
        Comparison::Empty => Some(vec![IndexKey::Text("")]),
        Comparison::StartsWith(start) => Some(vec![IndexKey::Start(start)]),
        Comparison::Equals { text, number, date } => {
            let truth = WrittenValue::number(text).boolean().ok();
            let all = [
                Some(IndexKey::Text(text)),
                number.map(IndexKey::Number),
                date.map(IndexKey::Date),
                truth.map(IndexKey::Truth),
            ];
            Some(all.into_iter().flatten().collect())
        }
        Comparison::Contains(_) | Comparison::Matches(_) | Comparison::Numbers(_) | Comparison::Dates(_) => None,
    }
}

impl Candidates<'_> {
    fn first_from(&self, from: usize) -> Option<usize> {
        let first = |rows: &&[(u64, usize)]| Some(rows.get(rows.partition_point(|(_, row)| *row < from))?.1);
        self.0.iter().filter_map(first).min()
    }

    /// The first row from this one on that is among the candidates of every column.
    pub fn first_of_all(columns: &[Self], mut from: usize) -> Option<usize> {
        loop {
            let reached = columns.iter().try_fold(from, |row, column| column.first_from(row))?;
            if reached == from {
                return Some(from);
            }
            from = reached;
        }
    }
}
