//! A decision table: rows of conditions, each with a result. Its user says what the columns and the results are.

use std::{iter::successors, sync::Arc};

use super::{
    condition::Condition,
    fact::Fact,
    index::{Candidates, ConditionIndex},
};

pub struct DecisionTable<T> {
    rows: Vec<DecisionRow<T>>,
    /// One for each column, or none.
    indexes: Vec<ConditionIndex>,
}

#[derive(Clone)]
pub struct DecisionRow<T> {
    pub line: u64,
    /// One for each column.
    pub tests: Vec<Arc<Condition>>,
    pub then: T,
}

/// A cell that cannot tell whether it holds.
pub struct Untestable {
    pub line: u64,
    pub column: usize,
    /// It continues a sentence about the value. `None` if the value is absent.
    pub why: Option<String>,
}

impl<T> DecisionTable<T> {
    pub fn new(rows: Vec<DecisionRow<T>>) -> Self {
        Self { rows, indexes: Vec::new() }
    }

    /// For a long table. It gives the same answers.
    pub fn indexed(self) -> Self {
        let width = self.rows.first().map_or(0, |row| row.tests.len());
        let indexes = (0..width).map(|column| ConditionIndex::new(self.column(column))).collect();
        Self { indexes, ..self }
    }

    pub fn rows(&self) -> &[DecisionRow<T>] {
        &self.rows
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = &Condition> {
        self.rows.iter().map(move |row| &*row.tests[column])
    }

    /// In order, each row whose cells all hold, and each that cannot tell. There must be a fact for each column.
    pub fn matches<'a>(
        &'a self,
        facts: &[Option<Fact>],
    ) -> impl Iterator<Item = Result<&'a DecisionRow<T>, Untestable>> {
        self.candidates(facts).filter_map(move |row| row.holds(facts).map(|holds| holds.then_some(row)).transpose())
    }

    /// The rows in order, without some that would neither match nor fail. Cells are tried from the left, so only the
    /// columns before the first that could fail can rule any out.
    pub fn candidates<'a>(&'a self, facts: &[Option<Fact>]) -> impl Iterator<Item = &'a DecisionRow<T>> {
        let columns = self.indexes.iter().zip(facts).map_while(|(index, fact)| index.candidates(fact.as_ref()?));
        let columns = Vec::from_iter(columns);
        let first = Candidates::first_of_all(&columns, 0);
        let rows = successors(first, move |last| Candidates::first_of_all(&columns, last + 1));
        rows.map_while(move |row| self.rows.get(row))
    }
}

impl<T> DecisionRow<T> {
    fn holds(&self, facts: &[Option<Fact>]) -> Result<bool, Untestable> {
        for (column, test) in self.tests.iter().enumerate().filter(|(_, test)| !test.is_any()) {
            let untestable = |why| Untestable { line: self.line, column, why };
            let fact = facts[column].as_ref().ok_or_else(|| untestable(None))?;
            if !test.holds(fact).map_err(|why| untestable(Some(why)))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
