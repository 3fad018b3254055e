//! A column has one decimal mark, one date order and one currency. This finds them, in the columns that are typed.

use std::{fmt::Display, sync::Arc};

use super::{
    FileError, FileRow, Spelling, dates, excerpt,
    header::{Header, same_name},
    numbers::{self, CurrencyMark},
    row::FileCell,
};
use crate::model::{DateOrder, DecimalMark};

/// What a column is read as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer,
    Decimal,
    /// With or without a time of day.
    Date,
}

const MARKS: Question<DecimalMark> = Question {
    what: "decimal mark",
    setting: "`decimal_mark` (--decimal-mark)",
    answers: [DecimalMark::Point, DecimalMark::Comma],
};
const ORDERS: Question<DateOrder> = Question {
    what: "date order",
    setting: "`date_order` (--date-order)",
    answers: [DateOrder::DayFirst, DateOrder::MonthFirst],
};

struct Question<T> {
    what: &'static str,
    setting: &'static str,
    answers: [T; 2],
}

/// A cell, as a message names it.
#[derive(Clone)]
struct Example {
    line: u64,
    text: String,
}

/// What one column has said to a question.
#[derive(Clone, Default)]
struct Evidence {
    /// For each answer, the first cell that allows no other.
    proofs: [Option<Example>; 2],
    /// The first cell that means something else under each answer.
    ambiguous: Option<Example>,
}

#[derive(Clone)]
struct SurveyedColumn {
    name: String,
    kind: ColumnType,
    /// In the header of the last row.
    position: Option<usize>,
    evidence: Evidence,
    /// Of a number: an ambiguous cell for which a point cannot be assumed.
    needs_proof: bool,
    currency: Option<(CurrencyMark, Example)>,
    /// Of a date: one that names its order, and would also be a date with its day and month swapped.
    swappable: Option<Example>,
    /// Of a date: one such as 24/03/2026, which a spreadsheet that expects the other order leaves as text.
    unswappable: Option<Example>,
}

#[derive(Clone, Default)]
pub(super) struct Survey {
    columns: Vec<SurveyedColumn>,
    header: Option<Arc<Header>>,
    /// The reader has itself written a number with a point, as it does for a workbook.
    has_own_points: bool,
}

impl Survey {
    pub fn of(types: Vec<(String, ColumnType)>) -> Self {
        let column = |(name, kind)| SurveyedColumn {
            name,
            kind,
            position: None,
            evidence: Evidence::default(),
            needs_proof: false,
            currency: None,
            swappable: None,
            unswappable: None,
        };
        Self { columns: types.into_iter().map(column).collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn numbers(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().filter(|column| column.kind != ColumnType::Date).map(|column| &column.name)
    }

    pub fn is_decimal(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.kind == ColumnType::Decimal && same_name(&column.name, name))
    }

    /// Whether a cell so far cannot be read without the rest of its column.
    pub fn has_ambiguity(&self) -> bool {
        self.columns.iter().any(|column| column.evidence.ambiguous.is_some())
    }

    pub fn add(&mut self, row: &FileRow) -> Result<(), FileError> {
        let header = &row.header;
        if !self.header.as_ref().is_some_and(|last| Arc::ptr_eq(last, header)) {
            self.columns.iter_mut().for_each(|column| column.position = header.position(&column.name));
            self.header = Some(header.clone());
        }
        self.has_own_points |= row.has_own_points();
        for column in &mut self.columns {
            let Some(cell) = column.position.and_then(|position| row.cell_at(position)) else { continue };
            let added = match column.kind {
                ColumnType::Integer | ColumnType::Decimal if let Some(unit) = cell.currency() => {
                    column.add_currency(unit, cell, header)
                }
                // The sender did not spell it.
                _ if cell.is_json_number() || cell.is_own_number() => Ok(()),
                ColumnType::Date => column.add_date(cell, header),
                _ => column.add_number(cell, header),
            };
            added.map_err(|why| column.refusal(header, row.line(), &why))?;
        }
        Ok(())
    }

    /// The settings, with what the columns agree on where those are silent. `None` if there were no rows.
    pub fn spelling(&self) -> Result<Option<Spelling>, FileError> {
        let Some(header) = &self.header else { return Ok(None) };
        let (dates, numbers): (Vec<_>, Vec<_>) = self.columns.iter().partition(|it| it.kind == ColumnType::Date);
        // The reader's own 1.234 must not become a thousand.
        let mark = MARKS.agreed(&numbers).filter(|mark| *mark == DecimalMark::Point || !self.has_own_points);
        let order = ORDERS.agreed(&dates);
        let has_commas = numbers.iter().any(|column| column.evidence.proofs[1].is_some());
        for column in numbers.iter().filter(|column| mark.is_none() && (column.needs_proof || has_commas)) {
            MARKS.require_no_ambiguity(column, header)?;
        }
        for column in dates.iter().filter(|_| order.is_none()) {
            ORDERS.require_no_ambiguity(column, header)?;
        }
        let given = &header.spelling;
        let decimal_mark = given.decimal_mark.or(mark);
        let date_order = given.date_order.or(order);
        Ok(Some(Spelling { decimal_mark, date_order, ..given.clone() }))
    }
}

impl SurveyedColumn {
    fn add_number(&mut self, cell: FileCell, header: &Header) -> Result<(), String> {
        let Spelling { decimal_mark, credit, .. } = header.spelling;
        let (marks, unit) = numbers::marks(cell.text.trim(), credit);
        if marks == [true; 2] {
            // Money hardly ever has three decimal places.
            let is_whole = self.kind == ColumnType::Integer || unit.is_some();
            self.needs_proof |= is_whole || !header.assumes_point || cell.text.contains(',');
        }
        MARKS.add(&mut self.evidence, marks, decimal_mark, cell)?;
        unit.map_or(Ok(()), |unit| self.add_currency(unit, cell, header))
    }

    fn add_currency(&mut self, unit: CurrencyMark, cell: FileCell, header: &Header) -> Result<(), String> {
        match &self.currency {
            _ if header.expected.format.mixed_currencies => {}
            Some((known, example)) if !known.may_be(unit) => {
                return Err(format!(
                    "{}, in {unit} and {known}, and a column has one currency; if another column says which, set `mixed_currencies` \
                     (--mixed-currencies)",
                    example.against(cell)
                ));
            }
            // A code says more than a symbol.
            Some((known, _)) if *known == unit || matches!(unit, CurrencyMark::Symbol(_)) => {}
            _ => self.currency = Some((unit, Example::of(cell))),
        }
        Ok(())
    }

    fn add_date(&mut self, cell: FileCell, header: &Header) -> Result<(), String> {
        let Spelling { date_order, date_format, .. } = &header.spelling;
        let text = cell.text.trim();
        let format = date_format.as_ref();
        let is_told = format.is_some_and(|format| dates::as_told(text, format).is_some());
        let orders = dates::orders(text);
        match (orders, format) {
            _ if is_told => {}
            (_, Some(format)) if date_order.is_none() && dates::is_told_swapped(text, format) => {
                return Err(format!(
                    "`{}` has its day and month the other way round than `date_format` (--date-format) says; mend the one \
                     that is wrong",
                    excerpt(text)
                ));
            }
            (Some(orders), _) if format.is_none() || date_order.is_some() => {
                ORDERS.add(&mut self.evidence, orders, *date_order, cell)?;
            }
            (None, _) if self.swappable.is_none() && dates::is_swappable(text) => {
                self.swappable = Some(Example::of(cell))
            }
            _ => {}
        }
        if orders.is_some_and(|[day_first, month_first]| day_first != month_first) {
            self.unswappable.get_or_insert_with(|| Example::of(cell));
        }
        // A spreadsheet that expects the other order turns what it can into wrong dates, and leaves the rest as text.
        let is_vouched_for = !header.is_workbook && (date_order.is_some() || format.is_some());
        match (&self.swappable, &self.unswappable) {
            (Some(turned), Some(left)) if !is_vouched_for => Err(format!(
                "has `{}` on line {} and `{}` on line {}, as when a spreadsheet turns only some into dates and swaps \
                 their day and month; write them all one way{}",
                turned.text,
                turned.line,
                left.text,
                left.line,
                if header.is_workbook { "" } else { ", or set `date_order` (--date-order) if they are right" }
            )),
            _ => Ok(()),
        }
    }

    fn refusal(&self, header: &Header, line: u64, predicate: &str) -> FileError {
        FileError::new(&header.expected.file, Some(line), format!("{} {predicate}", self.name))
    }
}

impl<T: Copy + PartialEq + Display> Question<T> {
    /// `fits` says under which answers the cell can be read. The error continues a sentence about the column.
    fn add(&self, evidence: &mut Evidence, fits: [bool; 2], given: Option<T>, cell: FileCell) -> Result<(), String> {
        let Self { what, setting, answers } = self;
        let (own, other) = match fits {
            [true, false] => (0, 1),
            [false, true] => (1, 0),
            [true, true] if given.is_none() => {
                evidence.ambiguous.get_or_insert_with(|| Example::of(cell));
                return Ok(());
            }
            _ => return Ok(()),
        };
        if given == Some(answers[other]) {
            let text = excerpt(cell.text.trim());
            let own = answers[own];
            let other = answers[other];
            return Err(format!(
                "`{text}` has the {what} {own}, and {setting} says {other}; mend the one that is wrong"
            ));
        }
        if let Some(example) = &evidence.proofs[other] {
            let cells = example.against(cell);
            return Err(format!("{cells}, and a column has one {what}; write them one way, which {setting} can name"));
        }
        evidence.proofs[own].get_or_insert_with(|| Example::of(cell));
        Ok(())
    }

    fn agreed(&self, columns: &[&SurveyedColumn]) -> Option<T> {
        match [0, 1].map(|answer| columns.iter().any(|column| column.evidence.proofs[answer].is_some())) {
            [true, false] => Some(self.answers[0]),
            [false, true] => Some(self.answers[1]),
            _ => None,
        }
    }

    fn require_no_ambiguity(&self, column: &SurveyedColumn, header: &Header) -> Result<(), FileError> {
        let Some(Example { line, text }) = &column.evidence.ambiguous else { return Ok(()) };
        let [one, other] = self.answers;
        Err(column.refusal(header, *line, &format!("`{text}` is ambiguous; set {} to {one} or {other}", self.setting)))
    }
}

impl Example {
    fn of(cell: FileCell) -> Self {
        Self { line: cell.row.line(), text: excerpt(cell.text.trim()) }
    }

    fn against(&self, cell: FileCell) -> String {
        format!("has `{}` here and `{}` on line {}", excerpt(cell.text.trim()), self.text, self.line)
    }
}
