//! Tables. Each cell names its column, so a row's type is described in one place; a table that is too wide gives up
//! its least needed columns first.

use std::{borrow::Cow, cmp::Ordering, fmt::Display, sync::Arc};

use unicode_width::UnicodeWidthStr;

use super::text::{Line, apart, join, muted, pad, plain, spaces, strong, styled, unstyled};
use super::theme::{self, Tone};
use crate::model::{printable, thousands};

#[derive(Clone, Default)]
pub struct GridCell {
    pub title: Cow<'static, str>,
    line: Line,
    /// What it sorts by, if not by its text.
    number: Option<i64>,
    right: bool,
    /// Columns are given up from the highest of these down. Zero is never given up.
    spare: u8,
    /// The width to which it may be clipped before any column is given up.
    min: Option<usize>,
    /// It says why, and so is the first to be given more room.
    explains: bool,
    /// What the command line prints, if not its text.
    printed: Option<String>,
    /// The console leaves it to the details.
    pub is_print_only: bool,
    /// It is an error, of which the start may be the same in every row.
    is_an_error: bool,
    chart: Option<Chart>,
}

/// Draws a column's heading and one of its cells at a width.
type Chart = Arc<dyn Fn(usize) -> [Line; 2] + Send + Sync>;

/// A count from here on stands out.
const LARGE: i64 = 1000;
/// A shorter start that errors share is left as it is.
const MIN_SHARED: usize = 12;

pub fn column(title: impl Into<Cow<'static, str>>) -> GridCell {
    GridCell { title: title.into(), ..GridCell::default() }
}

/// Cuts the words that all of a column's errors start with, so that each starts with the part that differs.
pub fn cut_shared_starts(rows: &mut [Vec<GridCell>]) {
    for at in 0..rows.first().map_or(0, Vec::len) {
        let cells = rows.iter_mut().filter_map(|row| row.get_mut(at));
        let errors = Vec::from_iter(cells.filter(|cell| cell.is_an_error && cell.line.width() > 0));
        let texts = Vec::from_iter(errors.iter().map(|cell| cell.line.to_string()));
        let Some((first, last)) = texts.iter().min().zip(texts.iter().max()).filter(|(first, last)| first != last)
        else {
            continue;
        };
        let shared = first.bytes().zip(last.bytes()).take_while(|(one, other)| one == other).count();
        let words = first.as_bytes()[..shared].iter().rposition(|byte| *byte == b' ').map_or(0, |space| space + 1);
        for (cell, text) in errors.into_iter().zip(&texts).filter(|_| words >= MIN_SHARED) {
            cell.line = vec![muted("…"), plain(&text[words..])].into();
            cell.printed = Some(text.clone());
        }
    }
}

impl GridCell {
    pub fn line(self, line: impl Into<Line>) -> Self {
        Self { line: line.into(), ..self }
    }

    pub fn text(self, text: impl Display) -> Self {
        self.line(plain(text))
    }

    pub fn maybe(self, text: Option<impl Display>) -> Self {
        self.line(text.map(plain).unwrap_or_default())
    }

    pub fn count(self, count: i64) -> Self {
        let style = match count {
            0 => theme::MUTED,
            LARGE.. => theme::STRONG,
            _ => theme::PLAIN,
        };
        self.line(styled(thousands(count), style)).printed(count).by(count).right()
    }

    /// A count that is bad news unless it is zero.
    pub fn trouble(self, count: i64) -> Self {
        match count {
            0 => self.count(0),
            _ => self.count(count).line(styled(thousands(count), Tone::Bad.style().bold())),
        }
    }

    pub fn by(self, number: impl Into<Option<i64>>) -> Self {
        Self { number: number.into(), ..self }
    }

    pub fn right(self) -> Self {
        Self { right: true, ..self }
    }

    pub fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }

    pub fn clips_to(self, min: usize) -> Self {
        Self { min: Some(min), ..self }
    }

    pub fn explains(self) -> Self {
        Self { explains: true, ..self }
    }

    pub fn error(self, text: Option<impl Display>) -> Self {
        Self { is_an_error: true, ..self.maybe(text) }
    }

    /// It takes all the room that the other columns leave, and at least `min`.
    pub fn chart(self, min: usize, draw: impl Fn(usize) -> [Line; 2] + Send + Sync + 'static) -> Self {
        Self { chart: Some(Arc::new(draw)), ..self.line(spaces(min)).clips_to(min) }
    }

    pub fn printed(self, text: impl Display) -> Self {
        Self { printed: Some(printable(&text.to_string()).into()), ..self }
    }

    pub fn print_only(self) -> Self {
        Self { is_print_only: true, ..self }
    }

    /// An error is whole.
    pub fn shown(&self) -> String {
        self.printed.clone().filter(|_| self.is_an_error).unwrap_or_else(|| self.line.to_string())
    }

    /// Numbers come before text, and empty cells last.
    pub fn compare(&self, other: &Self) -> Ordering {
        let key = |cell: &Self| (cell.number.is_none(), cell.number, cell.line.width() == 0, cell.shown());
        key(self).cmp(&key(other))
    }
}

/// The columns that a table shows at one width.
pub struct TableLayout<'a> {
    slots: Vec<ColumnSlot<'a>>,
    gap: usize,
}

struct ColumnSlot<'a> {
    index: usize,
    /// Of the first row.
    cell: &'a GridCell,
    title: String,
    spare: u8,
    width: usize,
    wanted: usize,
}

impl<'a> TableLayout<'a> {
    /// `sorted` is a column's title and the arrow to put after it. A column with nothing in it is left out.
    pub fn fit(rows: &[&'a [GridCell]], width: usize, sorted: Option<(&str, char)>) -> Self {
        let slot = |(index, cell): (usize, &'a GridCell)| {
            let widest = rows.iter().filter_map(|row| row.get(index)).map(|cell| cell.line.width()).max()?;
            let arrow = sorted.filter(|(title, _)| *title == cell.title).map(|(_, arrow)| arrow);
            let title: String = cell.title.chars().chain(arrow).collect();
            let wanted = if cell.chart.is_some() { width.max(widest) } else { widest.max(title.chars().count()) };
            let width = cell.min.map_or(wanted, |min| min.min(wanted));
            let spare = if arrow.is_some() { 0 } else { cell.spare };
            (widest > 0).then_some(ColumnSlot { index, cell, title, spare, width, wanted })
        };
        let slots = rows.first().into_iter().flat_map(|row| row.iter().enumerate()).filter_map(slot).collect();
        let mut grid = Self { slots, gap: if width < 44 { 1 } else { 2 } };
        grid.shrink(width);
        grid.grow(width);
        grid
    }

    fn width(&self) -> usize {
        self.slots.iter().map(|slot| slot.width + self.gap).sum::<usize>().saturating_sub(self.gap)
    }

    fn shrink(&mut self, width: usize) {
        while let excess @ 1.. = self.width().saturating_sub(width) {
            let sparest = self.slots.iter().enumerate().filter(|(_, slot)| slot.spare > 0);
            if let Some((at, _)) = sparest.max_by_key(|(_, slot)| slot.spare) {
                self.slots.remove(at);
            } else if let Some(widest) = self.slots.iter_mut().filter(|slot| slot.width > 1).max_by_key(|s| s.width) {
                widest.width -= excess.div_ceil(4).min(widest.width - 1);
            } else {
                return;
            }
        }
    }

    fn grow(&mut self, width: usize) {
        let mut room = width.saturating_sub(self.width());
        let (reasons, others): (Vec<_>, Vec<_>) = self.slots.iter_mut().partition(|slot| slot.cell.explains);
        for slot in reasons.into_iter().chain(others) {
            let more = (slot.wanted - slot.width).min(room);
            (slot.width, room) = (slot.width + more, room - more);
        }
        self.gap = (self.gap + room / self.slots.len().max(1)).min(4);
    }

    pub fn header(&self) -> Line {
        self.lay_out(|slot| match &slot.cell.chart {
            Some(draw) => draw(slot.width)[0].clone(),
            None => strong(&slot.title).into(),
        })
    }

    pub fn row(&self, cells: &[GridCell]) -> Line {
        self.lay_out(|slot| match cells.get(slot.index) {
            Some(GridCell { chart: Some(draw), .. }) => draw(slot.width)[1].clone(),
            cell => cell.map(|cell| cell.line.clone()).unwrap_or_default(),
        })
    }

    fn lay_out(&self, content: impl Fn(&ColumnSlot) -> Line) -> Line {
        join(self.slots.iter().enumerate().flat_map(|(at, slot)| {
            let line = content(slot);
            let fitted = if slot.cell.right { apart(Line::default(), line, slot.width) } else { pad(line, slot.width) };
            [spaces(if at == 0 { 0 } else { self.gap }).into(), fitted]
        }))
    }
}

/// A table for the command line, with every column whole. Columns widen as rows come, and never narrow, so a list of
/// any length can stream through.
#[derive(Default)]
pub struct PlainTable {
    widths: Vec<usize>,
}

impl PlainTable {
    /// The first rows come with the header.
    pub fn lines(&mut self, rows: &[Vec<GridCell>]) -> Vec<String> {
        let text = |cell: &GridCell| match cell.printed.clone().unwrap_or_else(|| unstyled(&cell.line)) {
            text if text.is_empty() => "-".into(),
            text => text,
        };
        let first = rows.first().filter(|_| self.widths.is_empty());
        let header = first.map(|row| row.iter().map(|cell| cell.title.to_uppercase()).collect());
        let rows: Vec<Vec<String>> =
            header.into_iter().chain(rows.iter().map(|row| row.iter().map(text).collect())).collect();
        for row in &rows {
            self.widths.resize(row.len(), 0);
            self.widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.width().max(*width));
        }
        let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width + 2 - cell.width()));
        rows.iter().map(|row| row.iter().zip(&self.widths).map(pad).collect::<String>().trim_end().into()).collect()
    }
}
