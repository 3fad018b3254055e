//! A flow's `filter` and `exclude`. They compare as a decision table does.

use std::convert::Infallible;

use anyhow::anyhow;
use serde_json::Value;

use super::row::{Row, bad_value, loosely, no_field, rejected};
use crate::{
    config::{FlowConfig, Values},
    engine::Failure,
    files::{self, ColumnType, Spelling},
    rules::{Condition, Fact},
};

#[derive(Clone)]
pub struct Filter(Vec<Test>);

#[derive(Clone)]
struct Test {
    column: String,
    condition: Condition,
    /// False for one of `exclude`.
    must_hold: bool,
}

impl Filter {
    pub fn of(flow: &FlowConfig) -> anyhow::Result<Self> {
        let spelling = Spelling::of(&flow.format);
        let mut tests = Vec::new();
        for (name, setting, must_hold) in [("filter", &flow.filter, true), ("exclude", &flow.exclude, false)] {
            for (column, Values(values)) in setting {
                let condition =
                    Condition::one_of(values, &spelling).map_err(|why| anyhow!("{name}.{column}: {why}"))?;
                tests.push(Test { column: column.clone(), condition, must_hold });
            }
        }
        Ok(Self(tests))
    }

    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|test| &test.column)
    }

    /// Those of its columns that it reads as numbers or dates.
    pub fn column_types(&self) -> impl Iterator<Item = (String, ColumnType)> {
        self.0.iter().filter_map(|test| Some((test.column.clone(), test.condition.column_type()?)))
    }

    /// `fact` gives the value of one of its columns. The error has that column's place among them.
    fn keeps<'a>(&self, fact: impl Fn(usize) -> Fact<'a>) -> Result<bool, (usize, String)> {
        for (at, test) in self.0.iter().enumerate() {
            if test.condition.holds(&fact(at)).map_err(|why| (at, why))? != test.must_hold {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn keeps_fields(&self, row: &Row, spelling: &Spelling) -> Result<bool, Failure> {
        let absent = |column| rejected(format!("{}, which `filter` or `exclude` reads", no_field(row, column)));
        let value = |column| loosely(row, column).map(|(_, value)| value).ok_or_else(|| absent(column));
        let values: Vec<&Value> = self.columns().map(String::as_str).map(value).collect::<Result<_, _>>()?;
        self.keeps(|at| Fact::of(values[at], spelling))
            .map_err(|(at, why)| bad_value(&self.0[at].column, values[at], why))
    }

    /// `places` are those of its columns among the row's. `None` if a value cannot be compared.
    pub fn keeps_cells(&self, row: &files::FileRow, places: &[usize]) -> Option<bool> {
        let written = |at: usize| row.cell(places[at])?.read(Ok::<_, Infallible>).ok();
        self.keeps(|at| written(at).map_or(Fact::name(""), Fact::text)).ok()
    }
}
