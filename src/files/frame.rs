//! The rows of data in a grid: what lies between its titles and header, and its trailer.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::Arc,
};

use super::{
    FileError,
    error::row_excerpt,
    grid::{CellNote, Grid, GridKind, GridLine},
    header::{Expected, Header, fold, same_name},
    layout::{self, SAMPLE_ROWS},
    numbers,
    row::FileRow,
    summary::Starts,
    sums::Sums,
    trailer::Totals,
    written::WrittenValue,
};
use crate::model::{FileFormat, RowPolicy, counted};

pub(super) struct Frame {
    grid: Box<dyn Grid>,
    /// The rows that have been read and not handed out, since they may be the last.
    ahead: VecDeque<GridLine>,
    /// Set once the grid has no more.
    end: Option<Result<(), FileError>>,
    /// The titles and the header.
    top: Vec<GridLine>,
    pub header: Arc<Header>,
    /// As they are written.
    names: Vec<String>,
    /// The cells that a row must have: up to the last column with a name.
    width: usize,
    /// No row of data has come yet.
    is_at_start: bool,
    starts: Starts,
    /// Kept only where totals are skipped.
    sums: Sums,
    totals: Option<Totals>,
    /// What its trailer has confirmed.
    confirmed: Option<String>,
}

impl Frame {
    /// `names` are given for a file that has no header.
    pub fn open(mut grid: Box<dyn Grid>, expected: Arc<Expected>, mut names: Vec<String>) -> Result<Self, FileError> {
        let format = &expected.format;
        let mut rows = Vec::new();
        let mut end = None;
        while end.is_none() && rows.len() < SAMPLE_ROWS + usize::from(format.skip_first.unwrap_or(0)) {
            match grid.next() {
                Ok(Some(line)) => rows.push(line),
                other => end = Some(other.map(drop)),
            }
        }
        let (mut top, mut rows) = layout::without_first(rows, format.skip_first);
        rows.retain(|line| !line.is_ruler());
        let refuse = |line: Option<&GridLine>, reason: String| match &end {
            Some(Err(error)) => error.clone(),
            _ => FileError::new(&expected.file, line.map(|line| line.number), reason),
        };
        if rows.first().is_some_and(|first| first.cells.as_slice().contains('\0')) {
            let reason =
                "this is not text, or is UTF-16 without a byte-order mark; save it as UTF-8 CSV, or set `encoding`";
            return Err(refuse(rows.first(), reason.into()));
        }
        let mut has_header = false;
        if names.is_empty() {
            let above = match (expected.as_list)(&rows, &expected).map_err(|reason| refuse(None, reason))? {
                Some(list) => {
                    names = list.names;
                    list.above
                }
                None if rows.is_empty() => {
                    return Err(refuse(None, "the file is empty; it needs at least a header".into()));
                }
                None => {
                    let at = find_header(&rows, &expected, grid.kind());
                    let at = at.map_err(|(at, reason)| refuse(rows.get(at), reason))?;
                    names = rows[at].cells.iter().map(|name| name.trim().into()).collect();
                    has_header = true;
                    at + 1
                }
            };
            top.extend(rows.drain(..above));
        }
        let refuse = |reason| refuse(top.last().filter(|_| has_header), reason);
        let header = Header::new(&expected, names.iter().map(String::as_str), Some(grid.kind()));
        let above = top.first().zip(top.last()).map_or(0, |(first, last)| last.number - first.number + 1);
        let renaming = format!(", or name each column in `header` and set `skip_first` to {above}");
        header.check_complete().and_then(|()| header.check_names(&renaming)).map_err(refuse)?;
        let totals =
            format.trailer.as_ref().map(|trailer| Totals::new(trailer, format, &names)).transpose().map_err(refuse)?;
        if let Some(first) =
            rows.first_mut().filter(|first| !has_header && format.skip_first.is_none() && is_opening(first))
        {
            first.fault = Some("this looks like a header record; set `skip_first` to 1, or to 0 if it is data".into());
        }
        let mut frame = Self {
            width: names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            is_at_start: true,
            header: Arc::new(header),
            ahead: VecDeque::new(),
            starts: Starts::of(&rows),
            sums: Sums::default(),
            confirmed: None,
            grid,
            end,
            top,
            names,
            totals,
        };
        for line in rows {
            frame.take_in(line)?;
        }
        Ok(frame)
    }

    pub fn format(&self) -> &FileFormat {
        &self.header.expected.format
    }

    fn take_in(&mut self, mut line: GridLine) -> Result<(), FileError> {
        // Files that were joined end to end repeat their header.
        if self.is_header(&line) {
            let is_same = |(cell, name): (&str, &String)| same_name(cell, name);
            if line.width() != self.width || !line.cells.iter().zip(&self.names).all(is_same) {
                let reason = format!(
                    "`{}` is a header with other columns than `{}`; give every part the same, or a file of its own",
                    row_excerpt(&line.text()),
                    row_excerpt(&self.names.join(", "))
                );
                return Err(FileError::new(&self.header.expected.file, Some(line.number), reason));
            }
            self.ahead.back_mut().into_iter().for_each(|last| last.ends_a_part = true);
        } else if !line.is_ruler() {
            if self.header.is_workbook || self.format().short_rows {
                (line.cells.len()..self.names.len()).for_each(|_| line.cells.push_field(""));
            }
            self.is_at_start = false;
            self.ahead.push_back(line);
        }
        Ok(())
    }

    /// Whether it starts with a column's name, and most of its values are such names.
    fn is_header(&self, line: &GridLine) -> bool {
        let is_name = |cell: &str| {
            let initial = cell.as_bytes().first().filter(|byte| byte.is_ascii()).map(u8::to_ascii_lowercase);
            let may_be =
                |name: &&String| initial.is_none() || initial == name.as_bytes().first().map(u8::to_ascii_lowercase);
            self.names.iter().filter(may_be).any(|name| same_name(cell, name))
        };
        if !is_name(line.first()) {
            return false;
        }
        let names = line.values().filter(|cell| is_name(cell)).count();
        let values = line.values().count();
        // In a single column, a value may happen to be the column's name.
        let is_announced =
            line.has_mark || (self.is_at_start && self.top.is_empty() && !self.format().header.is_empty());
        if self.width == 1 { is_announced } else { names > 1 && 2 * names > values }
    }

    /// The next row above the trailer and the rows that `skip_last` leaves out. Those are then all that is `ahead`.
    fn next_line(&mut self) -> Result<Option<GridLine>, FileError> {
        let skipped = usize::from(self.format().skip_last.unwrap_or(0));
        while self.end.is_none() && self.ahead.len() < skipped + 2 {
            match self.grid.next() {
                Ok(Some(line)) => self.end = self.take_in(line).err().map(Err),
                other => self.end = Some(other.map(drop)),
            }
        }
        let is_trailer = |line: &GridLine| self.totals.as_ref().is_some_and(|totals| totals.is_trailer(line));
        let is_skipped = || {
            self.ahead.iter().skip(1).any(is_trailer)
                && !self.format().trailer.as_ref().is_some_and(|it| it.starts.is_empty())
        };
        let has_ended =
            self.ahead.len() <= skipped || (self.ahead.len() == skipped + 1 && self.totals.is_some() && !is_skipped());
        match &self.end {
            Some(Err(error)) if self.ahead.len() < skipped + 2 && (has_ended || self.ahead.is_empty()) => {
                Err(error.clone())
            }
            _ if has_ended => Ok(None),
            _ => Ok(self.ahead.pop_front()),
        }
    }

    pub fn next(&mut self) -> Result<Option<FileRow>, FileError> {
        let line = loop {
            let Some(line) = self.next_line()? else { return self.check_totals().map(|()| None) };
            let skips = self.format().summary_rows == Some(RowPolicy::Skip);
            let why = match self.summary(&line) {
                None if skips => {
                    self.sums.add(&line);
                    break line;
                }
                None => break line,
                Some(why) if !skips => why,
                Some(_) if self.starts.may_be_data(&line) && !self.sums.adds_up(&line) => {
                    self.sums.add(&line);
                    "the row looks like a total, but is not the sum of the rows above it; if it is data, set \
                     `summary_rows` (--summary-rows) to read, and leave the totals out with `skip_last` or `exclude`"
                }
                Some(_) => {
                    self.sums.end_section();
                    continue;
                }
            };
            return Err(FileError::of_row(&self.header.expected.file, line.number, why, &line.text()));
        };
        let Header { expected, spelling, .. } = &*self.header;
        let reject = |reason: &str| Err(FileError::of_row(&expected.file, line.number, reason, &line.text()));
        self.totals.iter_mut().for_each(|totals| totals.add(&line, spelling, &expected.format.nulls));
        match &line.fault {
            Some(fault) => reject(fault),
            None if !self.has_room_for(&line) => reject(&format!(
                "the row has {}, and the header names {}; {}",
                counted(line.cells.len() as i64, "value"),
                counted(self.names.iter().filter(|name| !name.is_empty()).count() as i64, "column"),
                match line.cells.len() < self.width {
                    true => "give each column a value, or set `short_rows` (--short-rows) if the last ones are empty",
                    false => "give each column a name, and quote a value that holds the separator",
                }
            )),
            None => Ok(Some(FileRow::of_cells(self.header.clone(), line))),
        }
    }

    /// Why the row is not taken for data, if it is not.
    fn summary(&mut self, line: &GridLine) -> Option<&'static str> {
        let &FileFormat { skip_last, summary_rows, .. } = self.format();
        let is_footer = |next: &GridLine| {
            self.width > 1
                && !next.is_fixed()
                && next.values().nth(1).is_none()
                && !WrittenValue::looks_typed(next.first())
        };
        let is_end = self.ahead.is_empty() && matches!(self.end, Some(Ok(())));
        if summary_rows == Some(RowPolicy::Read) || (is_end && skip_last == Some(0)) {
            return None;
        }
        let is_last = skip_last.is_none() && (is_end || line.ends_a_part || self.ahead.front().is_some_and(is_footer));
        self.starts.is_summary(line, self.width, is_last).then_some(match is_end {
            true => {
                "the last row looks like a total or a trailer; set `trailer` to check it, or `skip_last` to the number of \
                 rows to pass over, or to 0 if it is data"
            }
            false => {
                "the row looks like a total, a balance, a heading or a footer; set `summary_rows` (--summary-rows) to \
                 skip, or to read if it is data"
            }
        })
    }

    /// A value under no name may have been pushed there by a separator. A first column without one numbers the rows.
    fn has_room_for(&self, line: &GridLine) -> bool {
        let header = &self.header;
        let count = line.cells.len();
        let is_lost = |at: usize| {
            let is_refused =
                header.expected.others.are_refused() && at > 0 && header.names.get(at).is_some_and(Option::is_none);
            (is_refused || count != self.names.len()) && line.cells.get(at).is_some_and(|cell| !cell.trim().is_empty())
        };
        count >= self.width
            && !header.nameless.iter().copied().filter(|at| *at > 0).chain(self.names.len()..count).any(is_lost)
    }

    fn check_totals(&mut self) -> Result<(), FileError> {
        let Some(totals) = &self.totals else { return Ok(()) };
        let Header { expected, spelling, .. } = &*self.header;
        let trailer = self.ahead.iter().find(|line| totals.is_trailer(line)).ok_or_else(|| {
            let reason = "its last row is not the `trailer`, so the file may be truncated; send it again";
            FileError::new(&expected.file, self.ahead.back().map(|line| line.number), reason)
        })?;
        let confirmed =
            totals.check(trailer, spelling).map_err(|why| FileError::new(&expected.file, Some(trailer.number), why))?;
        self.confirmed = Some(format!("on line {}; {confirmed}", trailer.number));
        Ok(())
    }

    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let is_header = |line: &&GridLine| line.cells.iter().map(str::trim).eq(&self.names);
        let header = self.top.last().filter(is_header).map_or("none".into(), |line| format!("on line {}", line.number));
        let facts = [("format", self.grid.describe()), ("header", header), ("columns", self.header.written.join(", "))];
        facts.into_iter().chain(self.confirmed.clone().map(|confirmed| ("trailer", confirmed))).collect()
    }

    /// Writes the file with only some of its rows, and gives their number.
    /// In the columns that are `grouped`, 1.250 is written 1250, which by itself it would not be read as.
    pub fn write(
        mut self,
        is_wanted: impl Fn(u64) -> bool,
        grouped: &[usize],
        out: &mut impl Write,
    ) -> io::Result<i64> {
        // `skip_first` counts empty rows too.
        let first = self.top.first().map_or(0, |line| line.number);
        let mut count = 0;
        let last = (first + u64::from(self.format().skip_first.unwrap_or(0)))
            .max(self.top.last().map_or(0, |line| line.number + 1));
        for number in (first..last).take(1000).filter(|_| !self.top.is_empty()) {
            let line = self.top.iter().find(|line| line.number == number);
            writeln!(out, "{}", line.map(|line| self.grid.write(line)).unwrap_or_default())?;
        }
        while let Some(mut line) = self.next_line().map_err(io::Error::other)? {
            if is_wanted(line.number) {
                let plain = |(at, cell): (usize, &str)| match numbers::marks(cell.trim(), self.format().credit).0 {
                    [true, true] if grouped.contains(&at) => cell.replace('.', ""),
                    _ => cell.to_owned(),
                };
                line.cells = line.cells.iter().enumerate().map(plain).collect();
                writeln!(out, "{}", self.grid.write(&line))?;
                count += 1;
            }
        }
        self.ahead.iter().try_for_each(|line| writeln!(out, "{}", self.grid.write(line))).map(|()| count)
    }
}

/// The error has the row that it is about.
fn find_header(rows: &[GridLine], expected: &Expected, kind: GridKind) -> Result<usize, (usize, String)> {
    let is_unsplit = expected.format.delimiter.is_none() && layout::is_bare(rows, expected);
    if is_unsplit && let Some(mark) = layout::unknown_delimiter(rows) {
        let remedy = if kind == GridKind::Sheet { "split it into columns" } else { "set `delimiter` to that" };
        let mark = mark.escape_debug();
        let reason =
            format!("it has one column, with `{mark}` in its rows; {remedy}, or set `delimiter` to `,` if it is one");
        return Err((0, reason));
    }
    match layout::header(rows, expected) {
        Ok(at) => {
            let objection = |&(column, note): &(usize, CellNote)| {
                let objection = note.objection(rows[at].cells.get(column)?).filter(|_| note != CellNote::Merged)?;
                Some(format!("column {} {objection}", column + 1))
            };
            let fault = rows[at].fault.clone().or_else(|| rows[at].notes.iter().find_map(objection));
            fault.map_or(Ok(at), |fault| Err((at, fault)))
        }
        Err(at) => {
            let is_missing = expected.required > 0 && layout::names_nothing(rows, expected);
            let missing =
                expected.known.first().filter(|_| is_missing).map(|name| format!("missing column `{name}`: "));
            let reason = format!(
                "{}it is ambiguous whether `{}` is a title, the header or data; set `skip_first` to the number of rows \
                 above the header or, if there is none, name the columns with `header` or `fixed_width`",
                missing.unwrap_or_default(),
                row_excerpt(&rows[at].text())
            );
            Err((at, reason))
        }
    }
}

fn is_opening(line: &GridLine) -> bool {
    let start = fold(line.raw.as_deref().unwrap_or(line.first()));
    start.starts_with("hdr") || start.starts_with("header")
}
