//! Reading a decision table's file. Rows are read one at a time, and equal cells of a column share what they mean.

use std::{collections::HashMap, path::Path, sync::Arc};

use super::{
    FlowDecision,
    result::{DecisionRule, Holds, Then, pattern},
};
use crate::{
    files::{FileError, FileRow, FileTable, WrittenValue, excerpt, fold},
    model::{FileFormat, thousands},
    rules::Condition,
};

const MAX_RULES: usize = 100_000;
/// Patterns that have no fixed text, and so are all kept compiled.
const MAX_OPEN_PATTERNS: usize = 5000;
const NOTES: [&str; 9] = ["note", "notes", "comment", "comments", "remark", "remarks", "description", "rule", "#"];
/// What a spreadsheet saves for a cell that it took for a formula.
const FORMULA_ERRORS: [&str; 6] = ["#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#ERROR!"];
const AFTER_WORD: [char; 5] = [' ', '_', '-', ':', '\u{a0}'];

/// A column's header, and the field that it names.
type Heading = (String, String);

/// What a first reading has found in a column.
struct DecisionColumn {
    header: String,
    is_filled: bool,
    holds: Option<Holds>,
}

/// `known` are the fields that the flow names, whose spelling a heading then takes.
pub fn read(file: &Path, format: &FileFormat, known: &[String]) -> Result<FlowDecision, FileError> {
    let refuse = |why: String| FileError::new(&file.display().to_string(), None, why);
    let open = || open(file, format);
    let table = open()?;
    let nameless = table.nameless();
    let (mut columns, count) = survey(table)?;
    if !(1..=MAX_RULES).contains(&count) {
        return Err(refuse(format!("it needs from 1 to {} rows under its header", thousands(MAX_RULES as i64))));
    }
    columns.retain(|column| column.is_filled || !nameless.contains(&column.header));
    let (tested, given) = headings(&columns, known).map_err(refuse)?;
    let holds = |(header, _): &Heading| {
        columns.iter().find(|column| column.header == *header).and_then(|column| column.holds).unwrap_or(Holds::Text)
    };
    // Now that the columns' types are known, each can be judged whole.
    let types = given.iter().filter_map(|heading| Some((heading.0.clone(), holds(heading).column_type()?)));
    let rows = open()?.typed(types.collect()).settled()?;
    let mut reader = RuleReader {
        tests: tested.iter().map(|(header, _)| (header.as_str(), HashMap::new())).collect(),
        results: given.iter().map(|heading| (heading.0.as_str(), holds(heading), HashMap::new())).collect(),
        open_patterns: 0,
    };
    let rules = rows.take(MAX_RULES).map(|row| reader.rule(&row?)).collect::<Result<_, _>>()?;
    let fields = |headings: &[Heading]| headings.iter().map(|(_, field)| field.clone()).collect();
    Ok(FlowDecision::new(fields(&tested), fields(&given), rules))
}

pub fn open(file: &Path, format: &FileFormat) -> Result<FileTable, FileError> {
    let is_heading = |cell: &str| {
        let (word, _) = cell.split_once(AFTER_WORD).unwrap_or_default();
        word.eq_ignore_ascii_case("if") || word.eq_ignore_ascii_case("then")
    };
    FileTable::headed(file, format, is_heading)
}

/// Also counts the rows, as far as one too many.
fn survey(table: FileTable) -> Result<(Vec<DecisionColumn>, usize), FileError> {
    let mut columns = Vec::<DecisionColumn>::new();
    let mut count = 0;
    for row in table.take(MAX_RULES + 1) {
        let row = row?;
        count += 1;
        for (header, _) in row.to_object() {
            let at = columns.iter().position(|column| column.header == header).unwrap_or_else(|| {
                columns.push(DecisionColumn { header, is_filled: false, holds: None });
                columns.len() - 1
            });
            let column = &mut columns[at];
            let cell = cell(&row, &column.header);
            column.is_filled |= !cell.text.is_empty();
            if column.holds != Some(Holds::Text)
                && let Some(own) = Holds::of(cell)
            {
                column.holds = Some(if column.holds.is_none_or(|others| others == own) { own } else { Holds::Text });
            }
        }
    }
    Ok((columns, count))
}

type Interned<K, T> = HashMap<K, Arc<T>>;
/// Its text, and how many groups its row's pattern has.
type ResultCell = (String, Option<usize>);

/// For each column: its header, and its cells so far.
struct RuleReader<'a> {
    tests: Vec<(&'a str, Interned<String, Condition>)>,
    results: Vec<(&'a str, Holds, Interned<ResultCell, Then>)>,
    open_patterns: usize,
}

impl RuleReader<'_> {
    fn rule(&mut self, row: &FileRow) -> Result<DecisionRule, FileError> {
        let blame = |header: &str, why| row.error(format!("{header} `{}` {why}", excerpt(cell(row, header).text)));
        let mut headers = self.tests.iter().map(|test| test.0).chain(self.results.iter().map(|result| result.0));
        if let Some(header) = headers.find(|header| FORMULA_ERRORS.contains(&cell(row, header).text)) {
            return Err(blame(header, "is a spreadsheet's error; type the cell again, as text".into()));
        }
        let mut rule = DecisionRule {
            line: row.line(),
            tests: Vec::with_capacity(self.tests.len()),
            then: Vec::with_capacity(self.results.len()),
        };
        for (header, seen) in &mut self.tests {
            let cell = cell(row, header);
            let read = || {
                let test = Condition::read(cell)?;
                self.open_patterns += usize::from(test.has_open_pattern());
                if self.open_patterns > MAX_OPEN_PATTERNS {
                    return Err(format!(
                        "is past the limit of {} patterns that have no fixed text of three characters",
                        thousands(MAX_OPEN_PATTERNS as i64)
                    ));
                }
                Ok(test)
            };
            rule.tests.push(shared(seen, cell.text.to_owned(), read).map_err(|why| blame(header, why))?);
        }
        let found = pattern(&rule.tests).map(|(_, pattern)| pattern.groups());
        for (header, holds, seen) in &mut self.results {
            let cell = cell(row, header);
            let then = shared(seen, (cell.text.to_owned(), found), || Then::read(cell, *holds, found));
            rule.then.push(then.map_err(|why| blame(header, why))?);
        }
        Ok(rule)
    }
}

/// A column of cells that all differ would gain nothing from remembering them all.
fn shared<K: std::hash::Hash + Eq, T>(
    seen: &mut Interned<K, T>,
    key: K,
    read: impl FnOnce() -> Result<T, String>,
) -> Result<Arc<T>, String> {
    const MAX_SEEN: usize = 10_000;
    if let Some(known) = seen.get(&key) {
        return Ok(known.clone());
    }
    let new = Arc::new(read()?);
    if seen.len() < MAX_SEEN {
        seen.insert(key, new.clone());
    }
    Ok(new)
}

fn cell<'a>(row: &'a FileRow, header: &str) -> WrittenValue<'a> {
    WrittenValue { text: row.get(header).unwrap_or_default(), spelling: row.spelling() }
}

/// Those that test, and those that set.
fn headings(columns: &[DecisionColumn], known: &[String]) -> Result<(Vec<Heading>, Vec<Heading>), String> {
    let mut tested = Vec::<Heading>::new();
    let mut given = Vec::new();
    for header in columns.iter().map(|column| &column.header).filter(|header| !NOTES.contains(&fold(header).as_str())) {
        let (word, field) = header.split_once(AFTER_WORD).unwrap_or_default();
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
