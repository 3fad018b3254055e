//! Finding the header among a file's first rows.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    grid::GridLine,
    header::{Expected, fold},
    written::WrittenValue,
};

/// How far down the header may be.
pub(super) const SAMPLE_ROWS: usize = 50;

/// How well a way of splitting explains a file. The fields are in the order of their weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LayoutScore {
    /// How many of the columns that the caller knows are there.
    pub named: usize,
    pub has_columns: bool,
    rows: usize,
    width: usize,
}

/// The rows that `skip_first` leaves out, and the rest. Empty rows count, unless they come first.
pub(super) fn without_first(mut rows: Vec<GridLine>, count: Option<u8>) -> (Vec<GridLine>, Vec<GridLine>) {
    let start = rows.first().map_or(0, |first| first.number) + u64::from(count.unwrap_or(0));
    let rest = rows.split_off(rows.partition_point(|row| row.number < start));
    (rows, rest)
}

/// Also gives the row that it is measured against.
pub(super) fn evidence<'a>(rows: &'a [GridLine], expected: &Expected) -> (LayoutScore, Option<&'a GridLine>) {
    let rows = &rows[..rows.len().min(SAMPLE_ROWS)];
    let given = expected.format.header.len();
    let at = match given {
        0 => header(rows, expected).ok().or_else(|| rows.iter().position(|row| row.width() == usual_width(rows))),
        _ => rows.iter().position(|row| row.cells.len() >= given && row.width() <= given),
    };
    let Some((header, rest)) = at.and_then(|at| rows[at..].split_first()) else {
        return (LayoutScore::default(), None);
    };
    let named = if given == 0 { known(header, expected) } else { given };
    let leads = rest.first().is_none_or(|next| fits(header, next));
    let rows = rest.iter().filter(|row| fits(header, row)).count() + usize::from(leads);
    (LayoutScore { named, has_columns: header.cells.len() > 1, rows, width: header.width() }, Some(header))
}

/// The row with the most known names or else the widest row of names, provided that only titles stand above it and
/// no other row could be meant. The error is the row that leaves it in doubt.
pub(super) fn header(rows: &[GridLine], expected: &Expected) -> Result<usize, usize> {
    let rows = &rows[..rows.len().min(SAMPLE_ROWS)];
    let named = Vec::from_iter(rows.iter().map(|row| known(row, expected)));
    let filled = Vec::from_iter(rows.iter().map(|row| row.values().count()));
    let is_names = Vec::from_iter((0..rows.len()).map(|at| has_names(rows, at)));
    let heads = |at: usize| match &rows[at + 1..] {
        [] => filled[..at].iter().all(|count| *count == 1) && (rows[at].follows_a_gap || rows[0].first().contains(' ')),
        rest => 2 * rest.iter().filter(|row| fits(&rows[at], row)).count() >= rest.len(),
    };
    let rank = |at: usize| (named[at], is_names[at]);
    let at = (0..rows.len()).max_by_key(|&at| (rank(at), heads(at), filled[at], Reverse(at))).ok_or(0_usize)?;
    if expected.format.skip_first.is_some() && named[0] == named[at] {
        return Ok(0);
    }
    let stands_out = rows[at].follows_a_gap || is_names.get(at + 1) != Some(&true);
    let is_title = |&above: &usize| {
        let starts_a_table = is_names[above] && above + 1 < at && fits(&rows[above], &rows[above + 1]);
        let is_aside = filled[above] <= 1 || (stands_out && !starts_a_table && !is_value(rows[above].first()));
        (named[at] > 0 && rank(above) < rank(at)) || is_label(&rows[above]) || (filled[above] < filled[at] && is_aside)
    };
    let is_rival = |below: usize| {
        let is_set_off = rows[below].follows_a_gap && rows.get(below + 1).is_some_and(|next| !next.follows_a_gap);
        let starts_a_table = filled[below] > filled[at] || (filled[below] == filled[at] && is_set_off);
        let is_repeat = || rows[below].values().map(fold).eq(rows[at].values().map(fold));
        is_names[below]
            && match named[at] {
                0 => below == at + 1 && (starts_a_table || heads_values(&rows[below..])),
                _ => starts_a_table && (!is_names[at] || (named[below] == named[at] && !is_repeat())),
            }
    };
    let is_data = rank(at) == (0, false);
    let doubt = (0..at).find(|above| !is_title(above));
    doubt.or((is_data || (at + 1..rows.len()).any(is_rival)).then_some(at)).map_or(Ok(at), Err)
}

/// A mark that is no usual delimiter, and that a row of names and most of the rows under it have equally often.
pub(super) fn unknown_delimiter(rows: &[GridLine]) -> Option<char> {
    (0..rows.len().min(SAMPLE_ROWS)).filter(|at| has_names(rows, *at)).find_map(|at| {
        let marks =
            BTreeSet::from_iter(rows[at].first().chars().filter(|c| !c.is_alphanumeric() && !"_-.'/()".contains(*c)));
        marks.into_iter().find(|&mark| {
            let count = |row: &GridLine| row.first().matches(mark).count();
            let own = count(&rows[at]);
            let rest = &rows[at + 1..];
            own > usize::from(mark == ' ') && 3 * rest.iter().filter(|row| count(row) == own).count() > 2 * rest.len()
        })
    })
}

/// Whether the first row has a word in a column where all the others have a number or a date.
fn heads_values(rows: &[GridLine]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let is_word = |cell: &str| {
        cell.trim().len() > 1
            && cell.chars().all(|c| c.is_alphabetic() || "_ ".contains(c))
            && !matches!(cell.trim(), "NULL" | "NA")
    };
    let is_typed =
        |at: usize| rest.iter().all(|row| row.cells.get(at).is_some_and(|cell| WrittenValue::looks_typed(cell.trim())));
    !rest.is_empty()
        && first.cells.len() > 1
        && first.cells.iter().enumerate().any(|(at, cell)| is_word(cell) && is_typed(at))
}

pub(super) fn usual_width(rows: &[GridLine]) -> usize {
    let widths = || rows.iter().take(SAMPLE_ROWS).map(GridLine::width);
    widths().max_by_key(|&width| (widths().filter(|&other| other == width).count(), Reverse(width))).unwrap_or(0)
}

pub(super) fn known(row: &GridLine, expected: &Expected) -> usize {
    row.values().filter(|cell| expected.find(cell).is_some() || (expected.is_heading)(cell)).count()
}

/// Whether no row has a name that the caller knows.
pub(super) fn names_nothing(rows: &[GridLine], expected: &Expected) -> bool {
    rows.iter().all(|row| known(row, expected) == 0)
}

/// The same, and it has one column.
pub(super) fn is_bare(rows: &[GridLine], expected: &Expected) -> bool {
    usual_width(rows) == 1 && names_nothing(rows, expected)
}

fn fits(header: &GridLine, row: &GridLine) -> bool {
    row.cells.len() >= header.width() && row.width() <= header.cells.len()
}

/// Such as `Account:,12345`.
fn is_label(row: &GridLine) -> bool {
    row.first().ends_with(':')
}

fn is_value(cell: &str) -> bool {
    let longest_number = cell.split(|c: char| !c.is_ascii_digit()).map(str::len).max();
    WrittenValue::looks_typed(cell) || longest_number >= Some(6) || cell.find('@') > Some(0)
}

fn has_names(rows: &[GridLine], at: usize) -> bool {
    let row = &rows[at];
    let digits_at = |cell: &str| cell.find(|c: char| c.is_ascii_digit());
    let is_like_the_next = |(column, cell): (usize, &str)| {
        let below = rows.get(at + 1).and_then(|next| next.cells.get(column));
        cell.bytes().filter(u8::is_ascii_digit).count() > 2
            && below.is_some_and(|below| digits_at(below) == digits_at(cell))
    };
    let is_in_columns = row.width() == 1 && row.first().contains("  ");
    !(is_label(row)
        || is_in_columns
        || row.values().any(is_value)
        || row.cells.iter().enumerate().any(is_like_the_next))
}
