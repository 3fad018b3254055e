//! A page of labelled values, headings and small tables, laid out for one width.

use std::fmt::Display;

use super::charts::progress;
use super::grid::{GridCell, PlainTable, TableLayout};
use super::text::{Line, hang, join, muted, pad, plain, remark, spaces, styled, wrap};
use super::theme::{self, Tone};

const LABEL: usize = 14;
/// The narrowest column in which labelled values are set side by side.
const COLUMN: usize = 46;

pub struct DetailSheet {
    pub width: usize,
    /// The room that it is shown in, for what is to fill that. It may be longer.
    pub height: usize,
    /// It is for the command line: it has no charts, and nothing is wrapped, cut or set side by side.
    pub is_printed: bool,
    lines: Vec<Line>,
    /// How many columns of the last line hold a labelled value.
    columns_used: usize,
}

impl DetailSheet {
    pub fn new(width: usize) -> Self {
        Self { width, height: 0, is_printed: false, lines: Vec::new(), columns_used: 0 }
    }

    pub fn printed() -> Self {
        Self { is_printed: true, ..Self::new(usize::MAX) }
    }

    pub fn finish(self) -> Vec<Line> {
        self.lines
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = Line>) -> &mut Self {
        self.lines.extend(lines);
        self.columns_used = 0;
        self
    }

    pub fn text(&mut self, line: impl Into<Line>) -> &mut Self {
        self.lines(wrap(line.into(), self.width))
    }

    pub fn remark(&mut self, tone: Tone, text: Option<impl Display>) -> &mut Self {
        match tone {
            _ if !self.is_printed => self.lines(text.map(|text| remark(tone, text, self.width)).unwrap_or_default()),
            Tone::Bad => self.maybe("Error", text),
            Tone::Warning => self.maybe("Warning", text),
            _ => self.lines(text.map(|text| plain(text).into())),
        }
    }

    /// Nothing, while there is nothing to do.
    pub fn progress(&mut self, done: i64, total: i64, tone: Tone) -> &mut Self {
        match total {
            ..=0 => self,
            _ if self.is_printed => self.field("Progress", format_args!("{done} of {total}")),
            _ => self.lines([progress(done, total, tone, self.width)]),
        }
    }

    /// One empty line, unless the sheet is empty or has just had one.
    pub fn gap(&mut self) -> &mut Self {
        let needed = self.lines.last().is_some_and(|line| line.width() > 0);
        self.lines(needed.then(Line::default))
    }

    pub fn heading(&mut self, heading: impl Display) -> &mut Self {
        self.gap().text(styled(heading, theme::KEY))
    }

    pub fn field(&mut self, label: &str, value: impl Display) -> &mut Self {
        self.field_line(label, Some(plain(value).into()))
    }

    pub fn maybe(&mut self, label: &str, value: Option<impl Display>) -> &mut Self {
        self.field_line(label, value.map(|value| plain(value).into()))
    }

    /// Nothing, if there are no values.
    pub fn list(&mut self, label: &str, values: &[String]) -> &mut Self {
        self.maybe(label, (!values.is_empty()).then(|| values.join(", ")))
    }

    /// Short values share a line where there is room; a long one wraps on lines of its own.
    pub fn field_line(&mut self, label: &str, value: Option<Line>) -> &mut Self {
        let Some(value) = value else { return self };
        if self.is_printed {
            return self.lines([join([plain(format_args!("{label:LABEL$}  ")).into(), value])]);
        }
        let label = pad(muted(format_args!("{label} ")).into(), LABEL.max(label.len() + 1));
        let columns = (self.width / COLUMN).clamp(1, 3);
        let column = self.width / columns;
        if label.width() + value.width() + 2 > column {
            return self.lines(hang(label, value, self.width));
        }
        let used = self.columns_used % columns;
        let before = if used > 0 { self.lines.pop().unwrap_or_default() } else { Line::default() };
        let gap = spaces((used * column).saturating_sub(before.width()));
        self.lines.push(join([before, gap.into(), label, value]));
        self.columns_used = used + 1;
        self
    }

    pub fn table(&mut self, rows: impl IntoIterator<Item = Vec<GridCell>>) -> &mut Self {
        let mut rows: Vec<Vec<GridCell>> = rows.into_iter().collect();
        if self.is_printed {
            if !rows.is_empty() {
                self.gap();
            }
            return self.lines(PlainTable::default().lines(&rows).into_iter().map(Line::from));
        }
        rows.iter_mut().for_each(|row| row.retain(|cell| !cell.is_print_only));
        let grid = TableLayout::fit(&rows.iter().map(Vec::as_slice).collect::<Vec<_>>(), self.width, None);
        let header = rows.first().map(|_| grid.header());
        self.lines(header.into_iter().chain(rows.iter().map(|row| grid.row(row))))
    }
}
