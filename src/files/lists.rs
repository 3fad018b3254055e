//! Lists of keys and of dates: a table with such a column, or the values alone.

use std::path::Path;

use chrono::NaiveDate;

use super::{
    ColumnType, Columns, FileError, FileRow, FileTable, Input, Others,
    dates::is_date,
    error::row_excerpt,
    grid::GridLine,
    header::{Expected, ListShape, ListTest},
    layout::{self, is_bare},
};
use crate::model::FileFormat;

const KEY: &str = "key";
const DATE: &str = "date";
/// The last words of the usual names for a column of keys.
const NAMING_WORDS: [&str; 14] = [
    "id",
    "ids",
    "keys",
    "number",
    "no",
    "code",
    "ref",
    "reference",
    "name",
    "username",
    "email",
    "account",
    "customer",
    "case",
];

pub fn keys(
    path: &Path,
    format: &FileFormat,
) -> Result<impl Iterator<Item = Result<String, FileError>> + Send + use<>, FileError> {
    Ok(open(path, format, KEY, list_of_keys)?.map(|row| {
        let row = row?;
        row.id(KEY)?.map(str::to_owned).ok_or_else(|| row.error("the row has no key; give it one, or remove it"))
    }))
}

pub fn dates(path: &Path, format: &FileFormat) -> Result<Vec<NaiveDate>, FileError> {
    let date = |row: Result<FileRow, FileError>| {
        let row = row?;
        row.date(DATE)?.ok_or_else(|| row.error("the row has no date; give it one, or remove it"))
    };
    // A date need not have its name beside it.
    let format = FileFormat { short_rows: true, ..format.clone() };
    let table = open(path, &format, DATE, list_of_dates)?.typed(vec![(DATE.into(), ColumnType::Date)]);
    let dates: Vec<_> = table.map(date).collect::<Result<_, _>>()?;
    if dates.is_empty() { Err(FileError::new(&path.display().to_string(), None, "has no dates")) } else { Ok(dates) }
}

/// Only `column` is read.
fn open(path: &Path, format: &FileFormat, column: &str, as_list: ListTest) -> Result<FileTable, FileError> {
    let input = Input::at(path);
    let columns = Columns { required: &[column], optional: &[], others: Others::Ignore };
    let mut expected = Expected::new(&input.name, format, &columns);
    expected.as_list = as_list;
    FileTable::open_with(&input, expected)
}

/// Without a header, the one column that has dates is meant, from its first on.
fn list_of_dates(rows: &[GridLine], expected: &Expected) -> Result<Option<ListShape>, String> {
    let format = expected.format.date_format.as_ref();
    let has_date = |row: &GridLine, at: usize| row.cells.get(at).is_some_and(|cell| is_date(cell.trim(), format));
    let width = rows.iter().map(GridLine::width).max().unwrap_or(0);
    let dated = Vec::from_iter((0..width).filter(|at| rows.iter().any(|row| has_date(row, *at))));
    let column = match dated[..] {
        _ if !layout::names_nothing(rows, expected) => return Ok(None),
        [only] => only,
        // Its first value is then refused with the cause.
        [] if is_bare(rows, expected) => 0,
        _ => return Ok(None),
    };
    // A title has no number but perhaps a year, so a date that is mistyped is not taken for one.
    let is_title = |row: &&GridLine| {
        let mut numbers = row.cells.get(column).unwrap_or_default().split(|c: char| !c.is_ascii_digit());
        !dated.is_empty() && !has_date(row, column) && numbers.all(|number| matches!(number.len(), 0 | 4))
    };
    let above = rows.iter().take_while(is_title).count();
    let name = |at: usize| if at == column { DATE.into() } else { format!("column_{}", at + 1) };
    Ok(Some(ListShape { above, names: (0..width.max(1)).map(name).collect() }))
}

fn list_of_keys(rows: &[GridLine], expected: &Expected) -> Result<Option<ListShape>, String> {
    let list = |above| Some(ListShape { above, names: vec![KEY.into()] });
    let firsts = Vec::from_iter(rows.iter().map(GridLine::first));
    let remedy = "make the file's first line the header `key`, or give --header key if it has none";
    let titles = rows.iter().position(|row| layout::known(row, expected) > 0).unwrap_or(0);
    match firsts.split_first() {
        // Under lines that look like keys, `key` may be one of them.
        _ if layout::usual_width(rows) == 1 && firsts[..titles].iter().any(|line| !line.contains([' ', '='])) => {
            Err(format!("it is ambiguous whether the lines above `key` are a title or keys; {remedy}"))
        }
        Some(_) if expected.format.skip_first.is_some() && is_bare(rows, expected) => Ok(list(0)),
        Some((first, rest)) if is_bare(rows, expected) => is_header(first, rest)
            .map(|is_header| list(usize::from(is_header)))
            .ok_or_else(|| format!("it is ambiguous whether `{}` is a header or a key; {remedy}", row_excerpt(first))),
        _ => Ok(None),
    }
}

/// `None` where the first value could be either. It is a key only if it is plainly one, or is like one of the rest.
fn is_header(first: &str, rest: &[&str]) -> Option<bool> {
    let coded = |value: &str| value.contains(|c: char| c.is_ascii_digit() || c == '@');
    let kinds = |value: &str| {
        [char::is_numeric, char::is_lowercase, char::is_uppercase, char::is_whitespace].map(|kind| value.contains(kind))
    };
    let lower = first.to_lowercase();
    let last_word = lower.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or_default();
    if !coded(first) && (NAMING_WORDS.contains(&last_word) || first.ends_with("Id") || first.ends_with("ID")) {
        return rest.iter().all(|value| coded(value)).then_some(true);
    }
    let is_plainly_a_key = !first.contains(' ')
        && (first.contains('@') || !first.contains(char::is_alphabetic) || first.matches(char::is_numeric).count() > 2);
    let is_unnamed = lower.trim_end_matches(|c: char| !c.is_alphabetic()) == "column";
    let is_alike = rest.is_empty() || rest.iter().any(|value| kinds(value) == kinds(first));
    (!is_unnamed && (is_plainly_a_key || is_alike)).then_some(false)
}
