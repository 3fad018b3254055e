//! The running sums of a file's columns, which tell a total from data that looks like one.

use std::collections::{HashMap, HashSet};

use rust_decimal::Decimal;

use super::{grid::GridLine, numbers};
use crate::model::{DecimalMark, Sign};

/// A column, and which of the two decimal marks it is read with, since that is not known yet.
type ColumnReading = (usize, usize);

#[derive(Default)]
pub(super) struct Sums(HashMap<ColumnReading, Sum>);

#[derive(Default)]
struct Sum {
    so_far: Decimal,
    /// What it was at each total or heading above.
    at_breaks: HashSet<Decimal>,
}

impl Sums {
    pub fn add(&mut self, line: &GridLine) {
        for (reading, number) in numbers_of(line) {
            let sum = self.0.entry(reading).or_default();
            sum.so_far = sum.so_far.saturating_add(number);
        }
    }

    pub fn end_section(&mut self) {
        for sum in self.0.values_mut() {
            sum.at_breaks.insert(sum.so_far);
        }
    }

    /// Whether one of its numbers adds up its column, from the top or from the start of a section. A heading has none.
    pub fn adds_up(&self, line: &GridLine) -> bool {
        numbers_of(line).next().is_none()
            || numbers_of(line).any(|(reading, number)| {
                self.0.get(&reading).is_some_and(|sum| {
                    let before = sum.so_far.saturating_sub(number);
                    before.is_zero() || sum.at_breaks.contains(&before)
                })
            })
    }
}

/// Zeros are left out, since they add up in any row.
fn numbers_of(line: &GridLine) -> impl Iterator<Item = (ColumnReading, Decimal)> {
    line.cells.iter().enumerate().flat_map(|(column, cell)| {
        [DecimalMark::Point, DecimalMark::Comma].into_iter().enumerate().filter_map(move |(which, mark)| {
            let digits = numbers::parse(cell.trim(), Some(mark), false, Some(Sign::Positive)).ok()?;
            Some(((column, which), Decimal::from_str_exact(&digits).ok().filter(|number| !number.is_zero())?))
        })
    })
}
