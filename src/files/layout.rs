//! Finding the header among a file's first rows.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    grid::Line,
    header::{Expected, fold},
    written::Written,
};

/// How far down the header may be.
pub(super) const SAMPLE_ROWS: usize = 50;

/// Why no row can be taken for the header.
pub(super) enum Doubt {
    /// This row is data.
    NoHeader(usize),
    Either(usize, usize),
}

/// How well a way of splitting explains a file. The fields are in the order of their weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Evidence {
    /// How many of the columns that the caller knows are there.
    pub named: usize,
    pub has_columns: bool,
    rows: usize,
    width: usize,
}

/// The rows that `skip_first` leaves out, and the rest. Empty rows count, unless they come first.
pub(super) fn without_first(mut rows: Vec<Line>, count: Option<u8>) -> (Vec<Line>, Vec<Line>) {
    let start = rows.first().map_or(0, |first| first.number) + u64::from(count.unwrap_or(0));
    let rest = rows.split_off(rows.partition_point(|row| row.number < start));
    (rows, rest)
}

/// Also gives the row that it is measured against.
pub(super) fn evidence<'a>(rows: &'a [Line], expected: &Expected) -> (Evidence, Option<&'a Line>) {
    let (rows, given) = (&rows[..rows.len().min(SAMPLE_ROWS)], expected.format.header.len());
    let at = match given {
        0 => header(rows, expected).ok().or_else(|| rows.iter().position(|row| row.width() == usual_width(rows))),
        _ => rows.iter().position(|row| row.cells.len() >= given && row.width() <= given),
    };
    let Some((header, rest)) = at.and_then(|at| rows[at..].split_first()) else { return (Evidence::default(), None) };
    let named = if given == 0 { known(header, expected) } else { given };
    let leads = rest.first().is_none_or(|next| fits(header, next));
    let rows = rest.iter().filter(|row| fits(header, row)).count() + usize::from(leads);
    (Evidence { named, has_columns: header.cells.len() > 1, rows, width: header.width() }, Some(header))
}

/// The row that names the most known columns or, if none does, the widest row of names that the rows below it fit.
pub(super) fn header(rows: &[Line], expected: &Expected) -> Result<usize, Doubt> {
    let rows = &rows[..rows.len().min(SAMPLE_ROWS)];
    let most_known = rows.iter().map(|row| known(row, expected)).max().unwrap_or(0);
    let naming =
        Vec::from_iter((0..rows.len()).filter(|at| most_known > 0 && known(&rows[*at], expected) == most_known));
    match naming[..] {
        [0, ..] | [] if expected.format.skip_first.is_some() => return Ok(0),
        [first, ..] => return past_labels(rows, first, &naming),
        [] => {}
    }
    let (filled, names) =
        (|at: usize| rows[at].values().count(), Vec::from_iter((0..rows.len()).filter(|at| has_names(rows, *at))));
    let follows_a_gap = |at: usize| at > 0 && rows[at].follows_a_gap;
    let heads = |at: &usize| match &rows[at + 1..] {
        [] => (0..*at).all(|above| filled(above) == 1) && (follows_a_gap(*at) || rows[0].first().contains(' ')),
        rest => 2 * rest.iter().filter(|row| fits(&rows[*at], row)).count() >= rest.len(),
    };
    let widest = names.iter().copied().filter(heads).max_by_key(|at| (filled(*at), Reverse(*at)));
    let at = widest.or(names.first().copied()).ok_or(Doubt::NoHeader(0))?;
    let is_data = |above: &usize| {
        let row = &rows[*above];
        let starts_with_a_value = row.cells.len() >= rows[at].width() && filled(*above) > 1 && is_value(row.first());
        !is_label(row) && (filled(*above) >= filled(at) || starts_with_a_value)
    };
    let stands_out = follows_a_gap(at) || !names.contains(&(at + 1));
    let is_rival = |&above: &usize| {
        above < at && filled(above) > 1 && (!stands_out || (above + 1 < at && fits(&rows[above], &rows[above + 1])))
    };
    match ((0..at).find(is_data), names.iter().copied().find(is_rival)) {
        (_, Some(rival)) => Err(Doubt::Either(rival, at)),
        (Some(data), _) => Err(Doubt::NoHeader(data)),
        (None, None) if names.contains(&(at + 1)) && heads_values(&rows[at + 1..]) => Err(Doubt::Either(at, at + 1)),
        (None, None) => Ok(at),
    }
}

/// A label such as `Account,12345678` may have a column's name too. `naming` are the rows with the most known names.
fn past_labels(rows: &[Line], first: usize, naming: &[usize]) -> Result<usize, Doubt> {
    let filled = |at: usize| rows[at].values().count();
    let is_repeat = |at: usize| rows[at].values().map(fold).eq(rows[first].values().map(fold));
    // A label has one value at most, and a header would start a table: it is wider, or comes after a gap.
    let is_rival = |at: &usize| {
        let starts_a_table = filled(*at) > filled(first) || (rows[*at].follows_a_gap && filled(*at) == filled(first));
        filled(first) <= 2 && filled(*at) > 1 && starts_a_table && has_names(rows, *at) && !is_repeat(*at)
    };
    let is_plainly_a_label = filled(first) == 1 || !has_names(rows, first);
    let mut rivals = (first + 1..rows.len()).filter(is_rival);
    match (rivals.clone().find(|at| naming.contains(at)), rivals.next()) {
        (Some(at), _) if is_plainly_a_label => Ok(at),
        (Some(at), _) => Err(Doubt::Either(first, at)),
        (None, Some(at)) if !has_names(rows, first) => Err(Doubt::Either(first, at)),
        (None, _) => Ok(first),
    }
}

/// A mark that is no usual delimiter, and that a row of names and most of the rows under it have equally often.
pub(super) fn unknown_delimiter(rows: &[Line]) -> Option<char> {
    (0..rows.len().min(SAMPLE_ROWS)).filter(|at| has_names(rows, *at)).find_map(|at| {
        let marks =
            BTreeSet::from_iter(rows[at].first().chars().filter(|c| !c.is_alphanumeric() && !"_-.'/()".contains(*c)));
        marks.into_iter().find(|&mark| {
            let count = |row: &Line| row.first().matches(mark).count();
            let (own, rest) = (count(&rows[at]), &rows[at + 1..]);
            own > usize::from(mark == ' ') && 3 * rest.iter().filter(|row| count(row) == own).count() > 2 * rest.len()
        })
    })
}

/// Whether the first row has a word in a column where all the others have a number or a date.
fn heads_values(rows: &[Line]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let is_word = |cell: &str| {
        cell.trim().len() > 1
            && cell.chars().all(|c| c.is_alphabetic() || "_ ".contains(c))
            && !matches!(cell.trim(), "NULL" | "NA")
    };
    let is_typed =
        |at: usize| rest.iter().all(|row| row.cells.get(at).is_some_and(|cell| Written::looks_typed(cell.trim())));
    !rest.is_empty()
        && first.cells.len() > 1
        && first.cells.iter().enumerate().any(|(at, cell)| is_word(cell) && is_typed(at))
}

pub(super) fn usual_width(rows: &[Line]) -> usize {
    let widths = || rows.iter().take(SAMPLE_ROWS).map(Line::width);
    widths().max_by_key(|&width| (widths().filter(|&other| other == width).count(), Reverse(width))).unwrap_or(0)
}

pub(super) fn known(row: &Line, expected: &Expected) -> usize {
    row.values().filter(|cell| expected.find(cell).is_some() || (expected.is_heading)(cell)).count()
}

fn fits(header: &Line, row: &Line) -> bool {
    row.cells.len() >= header.width() && row.width() <= header.cells.len()
}

/// Such as `Account:,12345`.
fn is_label(row: &Line) -> bool {
    row.first().ends_with(':')
}

fn is_value(cell: &str) -> bool {
    let longest_number = cell.split(|c: char| !c.is_ascii_digit()).map(str::len).max();
    Written::looks_typed(cell) || longest_number >= Some(6) || cell.find('@') > Some(0)
}

fn has_names(rows: &[Line], at: usize) -> bool {
    let (row, digits_at) = (&rows[at], |cell: &str| cell.find(|c: char| c.is_ascii_digit()));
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
