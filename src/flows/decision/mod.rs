//! A flow's decision table: the first row whose `if` cells all hold sets its `then` fields.

mod result;

use std::path::Path;

use regex::Regex;
use serde_json::Value;

use self::result::{Holds, Then};
use super::row::{Fate, Item, Sight, bad_value, loosely, no_field, rejected, without_match};
use crate::{
    config::IfNone,
    files::{ColumnType, FileError, Row, Table, Written, excerpt, fold},
    model::{FileFormat, thousands},
    rules::{Condition, Expression, Fact},
};

const MAX_RULES: usize = 100_000;
const NOTES: [&str; 9] = ["note", "notes", "comment", "comments", "remark", "remarks", "description", "rule", "#"];
/// What a spreadsheet saves for a cell that it took for a formula.
const FORMULA_ERRORS: [&str; 6] = ["#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"];

pub struct DecisionTable {
    pub tested: Vec<String>,
    pub given: Vec<String>,
    /// For each of `tested`, whether a row may lack it: some cell of its column asks whether it is empty.
    optional: Vec<bool>,
    /// The same, for whether some cell is a range of numbers.
    numeric: Vec<bool>,
    rules: Vec<Rule>,
}

struct Rule {
    line: u64,
    tests: Vec<Condition>,
    results: Vec<Then>,
}

/// A column's header, and the field that it names.
type Heading = (String, String);

impl DecisionTable {
    /// `known` are the fields that the flow names, whose spelling a heading then takes.
    pub fn read(file: &Path, format: &FileFormat, known: &[String]) -> Result<Self, FileError> {
        let refuse = |why: String| FileError::new(&file.display().to_string(), None, why);
        let is_heading = |cell: &str| {
            let (word, _) = cell.split_once([' ', '_', '-', ':', '\u{a0}']).unwrap_or_default();
            word.eq_ignore_ascii_case("if") || word.eq_ignore_ascii_case("then")
        };
        let open = || Table::headed(file, format, is_heading);
        let read = |table: Table| table.take(MAX_RULES + 1).collect::<Result<Vec<Row>, _>>();
        let table = open()?;
        let nameless = table.nameless();
        let rows = read(table)?;
        if !(1..=MAX_RULES).contains(&rows.len()) {
            return Err(refuse(format!("it needs from 1 to {} rows under its header", thousands(MAX_RULES as i64))));
        }
        let (tested, given) = headings(&rows, &nameless, known).map_err(refuse)?;
        let holds = |(header, _): &Heading| {
            let mut all = rows.iter().filter_map(|row| Holds::of(cell(row, header)));
            all.next().filter(|first| all.all(|other| other == *first)).unwrap_or(Holds::Text)
        };
        let holds: Vec<_> = given.iter().map(holds).collect();
        // Now that the columns' types are known, each can be judged whole.
        let types =
            given.iter().zip(&holds).filter_map(|((header, _), holds)| Some((header.clone(), holds.column_type()?)));
        let types = Vec::from_iter(types);
        let rows = if types.is_empty() { rows } else { read(open()?.typed(types).settled()?)? };
        let rule = |row: &Row| {
            let blame = |header: &str, why| row.error(format!("{header} `{}` {why}", excerpt(cell(row, header).text)));
            let is_broken = |(header, _): &&Heading| FORMULA_ERRORS.contains(&cell(row, header).text);
            if let Some((header, _)) = tested.iter().chain(&given).find(is_broken) {
                return Err(blame(header, "is a spreadsheet's error; type the cell again, as text".into()));
            }
            let tests =
                tested.iter().map(|(header, _)| Condition::read(cell(row, header)).map_err(|why| blame(header, why)));
            let mut rule = Rule { line: row.line(), tests: tests.collect::<Result<_, _>>()?, results: Vec::new() };
            let found = rule.pattern().map(|(_, pattern)| pattern.captures_len() - 1);
            for ((header, _), holds) in given.iter().zip(&holds) {
                rule.results.push(Then::read(cell(row, header), *holds, found).map_err(|why| blame(header, why))?);
            }
            Ok(rule)
        };
        let rules: Vec<Rule> = rows.iter().map(rule).collect::<Result<_, FileError>>()?;
        let fields = |headings: Vec<Heading>| headings.into_iter().map(|(_, field)| field).collect();
        let is_optional = |column: usize| rules.iter().any(|rule| rule.tests[column].tests_for_empty());
        let optional = (0..tested.len()).map(is_optional).collect();
        let is_numeric =
            |column: usize| rules.iter().any(|rule| rule.tests[column].column_type() == Some(ColumnType::Decimal));
        let numeric = (0..tested.len()).map(is_numeric).collect();
        Ok(Self { tested: fields(tested), given: fields(given), optional, numeric, rules })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.rules.iter().flat_map(|rule| &rule.results).flat_map(Then::expressions)
    }

    /// The line of a row that matches everything, if others stand below it.
    pub fn shadow(&self) -> Option<u64> {
        let above = self.rules.split_last()?.1;
        above.iter().find(|rule| rule.tests.iter().all(Condition::is_any)).map(|rule| rule.line)
    }

    pub fn decide(&self, sight: Sight, item: &Item, if_none: IfNone) -> Fate {
        let values = Vec::from_iter(self.tested.iter().map(|name| loosely(&item.fields, name).map(|(_, value)| value)));
        let value = |column: usize| values[column].unwrap_or(&Value::Null);
        let fact = |column: usize| {
            let fact = Fact::of(value(column), sight.spelling(item, value(column)));
            if self.numeric[column] { fact.among_numbers() } else { fact }
        };
        let facts = Vec::from_iter((0..values.len()).map(fact));
        'rules: for rule in &self.rules {
            for (column, test) in rule.tests.iter().enumerate().filter(|(_, test)| !test.is_any()) {
                let name = &self.tested[column];
                if values[column].is_none() && !self.optional[column] {
                    return Err(rejected(format!(
                        "{}, which the table's line {} tests; \
                         if it may be absent, give its column a cell `empty`",
                        no_field(&item.fields, name),
                        rule.line
                    )));
                }
                let blame =
                    |why| bad_value(name, value(column), format_args!("{why} (the table's line {})", rule.line));
                if !test.holds(&facts[column]).map_err(blame)? {
                    continue 'rules;
                }
            }
            let found = rule.pattern().and_then(|(column, pattern)| pattern.captures(facts[column].as_str()));
            let set = |(name, then): (&String, &Then)| Ok((name.clone(), then.value(sight, item, found.as_ref())?));
            return self.given.iter().zip(&rule.results).map(set).collect::<Result<_, _>>().map(Some);
        }
        without_match(if_none, "no row of the decision table matches")
    }
}

impl Rule {
    /// The one with the most groups, and its column.
    fn pattern(&self) -> Option<(usize, &Regex)> {
        let patterns = self.tests.iter().enumerate().rev().filter_map(|(column, test)| Some((column, test.pattern()?)));
        patterns.max_by_key(|(_, pattern)| pattern.captures_len())
    }
}

fn cell<'a>(row: &'a Row, header: &str) -> Written<'a> {
    Written { text: row.get(header).unwrap_or_default(), spelling: row.spelling() }
}

/// Those that test, and those that set.
fn headings(rows: &[Row], nameless: &[String], known: &[String]) -> Result<(Vec<Heading>, Vec<Heading>), String> {
    let (mut tested, mut given) = (Vec::<Heading>::new(), Vec::new());
    let headers: serde_json::Map<_, _> = rows.iter().flat_map(Row::to_object).collect();
    let is_unused = |header: &String| nameless.contains(header) && rows.iter().all(|row| row.get(header).is_none());
    for header in headers.keys().filter(|header| !NOTES.contains(&fold(header).as_str()) && !is_unused(header)) {
        let (word, field) = header.split_once([' ', '_', '-', ':', '\u{a0}']).unwrap_or_default();
        let side = match word.to_lowercase().as_str() {
            "if" if !field.trim().is_empty() => &mut tested,
            "then" if !field.trim().is_empty() => &mut given,
            _ => {
                return Err(format!("the column `{}` is none of `if FIELD`, `then FIELD` and `note`", excerpt(header)));
            }
        };
        // A capital that only starts a heading, or fills it, is a spreadsheet's habit and no part of the name.
        let is_styled = word.starts_with(char::is_uppercase);
        let own = if is_styled { field.trim().to_lowercase() } else { field.trim().into() }.replace(' ', "_");
        side.push((header.clone(), known.iter().find(|name| fold(name) == fold(field)).cloned().unwrap_or(own)));
    }
    match given.iter().enumerate().find(|(at, (_, field))| given[..*at].iter().any(|(_, other)| other == field)) {
        Some((_, (_, field))) => Err(format!("two columns set {field}; remove one")),
        None if given.is_empty() => Err("it has no column `then FIELD`, so it would set nothing".into()),
        None => Ok((tested, given)),
    }
}
