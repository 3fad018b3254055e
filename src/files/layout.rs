//! Finding the separator and the header at the top of a delimited file.

use std::cmp::Reverse;

use csv::{ByteRecord, ReaderBuilder};

use super::header::Expected;

/// The later one wins a tie: a comma inside a value is likelier than a tab or a semicolon.
const SEPARATORS: [u8; 4] = *b"|,;\t";
/// How far down the header may be.
const SAMPLE_ROWS: usize = 50;

pub(super) struct Layout {
    pub separator: u8,
    /// The rows above the header that are not empty.
    pub titles: usize,
}

pub(super) fn reader(separator: u8) -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    builder
}

/// The first rows of `head` that are not empty, without their trailing empty cells.
pub(super) fn sample(head: &[u8], separator: u8) -> Vec<Vec<String>> {
    let cells = |record: ByteRecord| {
        let mut cells: Vec<_> = record.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        Some(cells)
    };
    reader(separator).from_reader(head).into_byte_records().flatten().filter_map(cells).take(SAMPLE_ROWS).collect()
}

impl Layout {
    /// The header is the row that names the most known columns or, if none does, the first as wide as the table.
    pub fn find(head: &[u8], expected: &Expected) -> Self {
        let candidates = SEPARATORS.into_iter().map(|separator| {
            let rows = sample(head, separator);
            let width = usual_width(&rows);
            let known = |row: &Vec<String>| row.iter().filter(|cell| expected.find(cell).is_some()).count();
            let (named, Reverse(titles)) = (rows.iter().map(known).zip((0..).map(Reverse)).max())
                .filter(|&(named, _)| named > 0)
                .unwrap_or_else(|| (0, Reverse(first_full_row(&rows, width))));
            let header_width = rows.get(titles).map_or(0, Vec::len);
            // A single column is read as comma-separated, the likeliest way for it to have been quoted.
            let rank = (named, width.min(header_width), header_width, header_width == 1 && separator == b',');
            (rank, Self { separator, titles })
        });
        candidates.max_by_key(|(rank, _)| *rank).map_or(Self { separator: b',', titles: 0 }, |(_, layout)| layout)
    }
}

pub(super) fn usual_width(rows: &[Vec<String>]) -> usize {
    let widths = || rows.iter().map(Vec::len);
    widths().max_by_key(|&width| (widths().filter(|&other| other == width).count(), Reverse(width))).unwrap_or(0)
}

fn first_full_row(rows: &[Vec<String>], width: usize) -> usize {
    let filled = |row: &Vec<String>| row.iter().filter(|cell| !cell.is_empty()).count();
    let least = if rows.iter().filter(|row| filled(row) > 1).count() > 1 { 2 } else { 1 };
    rows.iter().position(|row| row.len() >= width && filled(row) >= least).unwrap_or(0)
}
