//! The rows of data in a grid: what lies between its titles and header, and its trailer.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::Arc,
};

use super::{
    FileError, Others, excerpt,
    grid::{Grid, Line},
    header::{Expected, Header, fold},
    layout::{self, Doubt, SAMPLE_ROWS},
    numbers,
    row::Row,
    trailer::{Starts, Totals},
    written::{Spelling, Written},
};
use crate::model::{FileFormat, counted};

/// For a file that may be a bare list: how many of its first rows are not values, if it is one.
pub(super) type ListTest = fn(&[Line], &Expected) -> Result<Option<usize>, String>;

pub(super) struct Frame {
    grid: Box<dyn Grid>,
    /// The rows that have been read and not handed out, since they may be the last.
    ahead: VecDeque<Line>,
    /// Set once the grid has no more.
    end: Option<Result<(), FileError>>,
    /// The titles and the header.
    top: Vec<Line>,
    header: Arc<Header>,
    /// As they are written.
    names: Vec<String>,
    /// The cells that a row must have: up to the last column with a name.
    width: usize,
    /// For each column, the kinds of decimal mark that it has had.
    marks: Vec<u8>,
    starts: Starts,
    totals: Option<Totals>,
    /// What its trailer has confirmed.
    pub confirmed: Option<String>,
}

impl Frame {
    /// `names` are given for a file that has no header.
    pub fn open(
        mut grid: Box<dyn Grid>,
        expected: Arc<Expected>,
        mut names: Vec<String>,
        list: ListTest,
    ) -> Result<Self, FileError> {
        let (format, mut rows, mut end) = (&expected.format, Vec::new(), None);
        while end.is_none() && rows.len() < SAMPLE_ROWS + usize::from(format.skip_first.unwrap_or(0)) {
            match grid.next() {
                Ok(Some(line)) => rows.push(line),
                other => end = Some(other.map(drop)),
            }
        }
        let (mut top, mut rows) = layout::without_first(rows, format.skip_first);
        let refuse = |line: Option<&Line>, reason: String| match &end {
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
            let above = match list(&rows, &expected).map_err(|reason| refuse(None, reason))? {
                Some(above) => {
                    names.clone_from(&expected.known);
                    above
                }
                None if rows.is_empty() => {
                    return Err(refuse(None, "the file is empty; it needs at least a header".into()));
                }
                None => {
                    let at = find_header(&rows, &expected).map_err(|(at, reason)| refuse(rows.get(at), reason))?;
                    (names, has_header) = (rows[at].cells.iter().map(|name| name.trim().into()).collect(), true);
                    at + 1
                }
            };
            top.extend(rows.drain(..above));
        }
        let refuse = |reason| refuse(top.last().filter(|_| has_header), reason);
        let spelling = Spelling { has_semicolons: grid.has_semicolons(), is_delimited: true, ..Spelling::of(format) };
        let header = Header::new(&expected, names.iter().map(String::as_str), spelling);
        header.check_complete().and_then(|()| header.check_names()).map_err(refuse)?;
        let totals =
            format.trailer.as_ref().map(|trailer| Totals::new(trailer, format, &names)).transpose().map_err(refuse)?;
        if let Some(first) =
            rows.first_mut().filter(|first| !has_header && format.skip_first.is_none() && is_opening(first))
        {
            first.fault = Some("this looks like a header record; set `skip_first` to 1, or to 0 if it is data".into());
        }
        let mut frame = Self {
            width: names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            marks: vec![0; if format.decimal_mark.is_none() { names.len() } else { 0 }],
            header: Arc::new(header),
            ahead: VecDeque::new(),
            starts: Starts::default(),
            confirmed: None,
            grid,
            end,
            top,
            names,
            totals,
        };
        rows.into_iter().for_each(|line| frame.take_in(line));
        Ok(frame)
    }

    pub fn format(&self) -> &FileFormat {
        &self.header.expected.format
    }

    fn take_in(&mut self, mut line: Line) {
        // Files that were joined end to end repeat their header.
        let is_name = |(cell, name): (&str, &String)| cell.trim().eq_ignore_ascii_case(name);
        if line.cells.iter().zip(&self.names).all(is_name)
            && line.width() == self.width
            && (self.width > 1 || self.has_names_twice(&line))
        {
            return self.ahead.back_mut().map_or((), |last| last.ends_a_part = true);
        }
        if self.grid.is_ragged() {
            (line.cells.len()..self.names.len()).for_each(|_| line.cells.push_field(""));
        }
        for (seen, cell) in self.marks.iter_mut().zip(&line.cells) {
            *seen |= numbers::marks(cell);
            if *seen == numbers::BOTH_MARKS && !self.header.spelling.has_both_marks {
                Arc::make_mut(&mut self.header).spelling.has_both_marks = true;
            }
        }
        self.ahead.push_back(line);
    }

    /// In a single column, a value may happen to be the column's name.
    fn has_names_twice(&self, line: &Line) -> bool {
        let is_first = self.ahead.is_empty() && self.top.is_empty() && self.starts.is_empty();
        line.has_mark || (is_first && !self.format().header.is_empty())
    }

    /// The next row above the trailer and the rows that `skip_last` leaves out. Those are then all that is `ahead`.
    fn next_line(&mut self) -> Result<Option<Line>, FileError> {
        let skipped = usize::from(self.format().skip_last.unwrap_or(0));
        while self.end.is_none() && self.ahead.len() < skipped + 2 {
            match self.grid.next() {
                Ok(Some(line)) => self.take_in(line),
                other => self.end = Some(other.map(drop)),
            }
        }
        let is_trailer = |line: &Line| self.totals.as_ref().is_some_and(|totals| totals.is_trailer(line));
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

    pub fn next(&mut self) -> Result<Option<Row>, FileError> {
        let Some(line) = self.next_line()? else { return self.check_totals().map(|()| None) };
        let Header { expected, spelling, .. } = &*self.header;
        let reject = |reason: &str| Err(FileError::of_row(&expected.file, line.number, reason, &line.text()));
        let is_footer = |next: &Line| {
            self.width > 1 && next.raw.is_none() && next.values().count() == 1 && !Written::looks_typed(next.first())
        };
        let is_last = line.ends_a_part || self.ahead.front().map_or(matches!(self.end, Some(Ok(()))), is_footer);
        if is_last && expected.format.skip_last.is_none() && self.starts.is_total(&line) {
            return reject(
                "the last row looks like a total or a trailer; set `trailer` to check it, or `skip_last` to 1 to pass over it, or to 0 if it is data",
            );
        }
        self.starts.note(&line);
        self.totals.iter_mut().for_each(|totals| totals.add(&line, spelling, &expected.format.nulls));
        match &line.fault {
            Some(fault) => reject(fault),
            None if !self.has_room_for(&line) => reject(&format!(
                "the row has {}, and the header names {}; give each column a name and a value, and quote a value that \
                 holds the separator",
                counted(line.cells.len() as i64, "value"),
                counted(self.names.iter().filter(|name| !name.is_empty()).count() as i64, "column")
            )),
            None => Ok(Some(Row::of_cells(self.header.clone(), line.number, line.cells))),
        }
    }

    /// A value under no name may have been pushed there by a separator. A first column without one numbers the rows.
    fn has_room_for(&self, line: &Line) -> bool {
        let (header, count) = (&self.header, line.cells.len());
        let is_lost = |at: usize| {
            let is_refused =
                header.expected.others == Others::Refuse && at > 0 && header.names.get(at).is_some_and(Option::is_none);
            (is_refused || count != self.names.len()) && line.cells.get(at).is_some_and(|cell| !cell.trim().is_empty())
        };
        count >= self.width
            && !header.nameless.iter().copied().filter(|at| *at > 0).chain(self.names.len()..count).any(is_lost)
    }

    fn check_totals(&mut self) -> Result<(), FileError> {
        let (Some(totals), Header { expected, spelling, .. }) = (&self.totals, &*self.header) else { return Ok(()) };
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
        let is_header = |line: &&Line| line.cells.iter().map(str::trim).eq(&self.names);
        let header = self.top.last().filter(is_header).map_or("none".into(), |line| format!("on line {}", line.number));
        vec![("format", self.grid.describe()), ("header", header), ("columns", self.header.written.join(", "))]
    }

    /// Writes the file with only some of its rows, and gives their number.
    pub fn write(mut self, is_wanted: impl Fn(u64) -> bool, out: &mut impl Write) -> io::Result<i64> {
        // `skip_first` counts empty rows too.
        let (first, mut count) = (self.top.first().map_or(0, |line| line.number), 0);
        let last = (first + u64::from(self.format().skip_first.unwrap_or(0)))
            .max(self.top.last().map_or(0, |line| line.number + 1));
        for number in (first..last).take(1000).filter(|_| !self.top.is_empty()) {
            let line = self.top.iter().find(|line| line.number == number);
            writeln!(out, "{}", line.map(|line| self.grid.write(line)).unwrap_or_default())?;
        }
        while let Some(line) = self.next_line().map_err(io::Error::other)? {
            if is_wanted(line.number) {
                writeln!(out, "{}", self.grid.write(&line))?;
                count += 1;
            }
        }
        self.ahead.iter().try_for_each(|line| writeln!(out, "{}", self.grid.write(line))).map(|()| count)
    }
}

/// The error has the row that it is about.
fn find_header(rows: &[Line], expected: &Expected) -> Result<usize, (usize, String)> {
    let shown = |at: usize| excerpt(&rows[at].text());
    match layout::header(rows, expected) {
        Ok(at) => rows[at].fault.clone().map_or(Ok(at), |fault| Err((at, fault))),
        Err(Doubt::NoHeader(at)) => {
            let missing = expected
                .known
                .first()
                .filter(|_| expected.required > 0)
                .map(|name| format!("missing column `{name}`: "));
            let reason = format!(
                "{}`{}` looks like data, and no header is above it; name the columns with `header` or `fixed_width`, or \
                 set `skip_first` to the number of rows above the header",
                missing.unwrap_or_default(),
                shown(at)
            );
            Err((at, reason))
        }
        Err(Doubt::Either(one, other)) => Err((
            one,
            format!(
                "it is ambiguous whether the header is `{}` or `{}`; set `skip_first` to the number of rows above it",
                shown(one),
                shown(other)
            ),
        )),
    }
}

fn is_opening(line: &Line) -> bool {
    let start = fold(line.raw.as_deref().unwrap_or(line.first()));
    start.starts_with("hdr") || start.starts_with("header")
}
