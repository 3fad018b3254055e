//! A sheet of an .xlsx workbook. Each cell becomes the text that a CSV file would have for it.

mod markup;
mod shown;

use std::{
    collections::BTreeMap,
    io::{Read, Seek},
    sync::mpsc::{Receiver, SyncSender, sync_channel},
};

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use self::{
    markup::{CellPosition, Markup},
    shown::{ShownSign, Style},
};
use super::{
    FileError,
    grid::{CellNote, Grid, GridKind, GridLine, MAX_COLUMNS},
    header::{Expected, same_name},
    numbers::CurrencyMark,
    split::Splitter,
};
use crate::model::{DecimalMark, FileFormat, RowPolicy};

const MAX_ROW_BYTES: usize = 8 << 20;
const DAMAGED: &str = "the Excel workbook is damaged";

/// The library's cells borrow their workbook, so a thread holds both.
pub(super) struct Sheet {
    file: String,
    name: String,
    /// `None` follows the last one, so that a thread that has died does not pass for the end.
    lines: Receiver<Result<Option<GridLine>>>,
    splitter: Splitter,
}

impl Sheet {
    pub fn open(mut file: impl Read + Seek + Send + 'static, expected: &Expected) -> Result<Self> {
        let format = expected.format.clone();
        let mut workbook = Xlsx::new(&mut file).context(DAMAGED)?;
        let name = choose(&mut workbook, format.sheet.as_deref())?;
        let index = workbook.sheets_metadata().iter().position(|sheet| sheet.name == name).context(DAMAGED)?;
        drop(workbook);
        let markup = Markup::read(&mut file, index).context(DAMAGED)?;
        if let Some(row) = markup.hidden.first().filter(|_| format.hidden_rows.is_none()) {
            bail!(
                "row {} is hidden or filtered out; show all rows, or set `hidden_rows` (--hidden-rows) to skip or read",
                u64::from(row) + 1
            );
        }
        let (sender, lines) = sync_channel(64);
        let separator = format.delimiter.as_ref().map_or(",", |delimiter| &delimiter.0);
        let splitter = Splitter::new(separator, format.quoting.unwrap_or_default(), false);
        let own = name.clone();
        std::thread::Builder::new().spawn(move || {
            sender.send(read(file, &own, &markup, &format, &sender).map(|()| None)).ok();
        })?;
        Ok(Self { file: expected.file.clone(), name, lines, splitter })
    }
}

fn choose(workbook: &mut Xlsx<impl Read + Seek>, wanted: Option<&str>) -> Result<String> {
    let mut names = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec().into_iter().filter(|sheet| sheet.typ == SheetType::WorkSheet) {
        if wanted.is_some() || (sheet.visible == SheetVisible::Visible && has_values(workbook, &sheet.name)?) {
            names.push(sheet.name);
        }
    }
    let all = names.join("`, `");
    match (wanted, &names[..]) {
        (Some(wanted), _) => (names.iter().find(|name| *name == wanted))
            .or(names.iter().find(|name| same_name(name, wanted)))
            .cloned()
            .with_context(|| format!("the workbook has no sheet `{wanted}`; set `sheet` to one of `{all}`")),
        (None, [only]) => Ok(only.clone()),
        (None, []) => bail!("the workbook is empty; it needs at least a header"),
        (None, _) => bail!("the workbook has several sheets; set `sheet` to one of `{all}`"),
    }
}

fn has_values(workbook: &mut Xlsx<impl Read + Seek>, sheet: &str) -> Result<bool> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    while let Some(cell) = cells.next_cell()? {
        if *cell.get_value() != DataRef::Empty {
            return Ok(true);
        }
    }
    Ok(false)
}

fn read(
    file: impl Read + Seek,
    sheet: &str,
    markup: &Markup,
    format: &FileFormat,
    to: &SyncSender<Result<Option<GridLine>>>,
) -> Result<()> {
    let mut workbook = Xlsx::new(file).context(DAMAGED)?;
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    let codes = cells.styles().iter().map(|style| style.number_format.as_ref().map(|it| it.format_code.as_str()));
    let styles = Vec::from_iter(codes.map(|code| code.map(Style::of).unwrap_or_default()));
    let general = Style::default();
    let mut rows =
        RowBuilder { markup, format, row: 0, last: 0, cells: Vec::new(), bytes: 0, covered: BTreeMap::new() };
    let send = |line: Option<GridLine>| line.is_none_or(|line| to.send(Ok(Some(line))).is_ok());
    while let Some((cell, style)) = cells.next_cell_with_style_id().context(DAMAGED)? {
        let (row, column) = cell.get_position();
        if row != rows.row && !send(rows.end_row(row)) {
            return Ok(());
        }
        let style = styles.get(style).unwrap_or(&general);
        let currency = style.currency.filter(|_| matches!(cell.get_value(), DataRef::Float(_) | DataRef::Int(_)));
        let content = rows.content((row, column), cell.get_value(), style);
        rows.add(column, CellContent { currency, ..content })?;
    }
    send(rows.end_row(0));
    Ok(())
}

#[derive(Clone, Default)]
struct CellContent {
    text: String,
    note: Option<CellNote>,
    currency: Option<CurrencyMark>,
}

impl CellContent {
    fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.note.is_none()
    }
}

/// The cells of one column that a merge covers.
struct Covered {
    /// Where the value is.
    first: CellPosition,
    last_row: u32,
    content: CellContent,
}

/// Puts cells together.
struct RowBuilder<'a> {
    markup: &'a Markup,
    format: &'a FileFormat,
    row: u32,
    /// The number of the last row that had something in it.
    last: u64,
    cells: Vec<CellContent>,
    bytes: usize,
    /// By column.
    covered: BTreeMap<u32, Covered>,
}

impl RowBuilder<'_> {
    fn content(&self, at: CellPosition, value: &DataRef, style: &Style) -> CellContent {
        let is_placeholder = match value {
            DataRef::Empty => true,
            DataRef::Float(float) => self.markup.is_uncalculated && *float == 0.0,
            DataRef::DateTime(time) => self.markup.is_uncalculated && time.as_f64() == 0.0,
            DataRef::String(text) => self.markup.is_uncalculated && text.is_empty(),
            _ => false,
        };
        let (text, note) = match value {
            _ if is_placeholder && self.markup.has_formula(at) => (String::new(), Some(CellNote::Uncalculated)),
            DataRef::Empty => (String::new(), None),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => (text.clone(), None),
            DataRef::SharedString(text) => ((*text).into(), None),
            DataRef::Bool(truth) => (truth.to_string(), None),
            DataRef::Error(error) => (error.to_string(), Some(CellNote::Error)),
            DataRef::Int(whole) => (whole.to_string(), None),
            DataRef::Float(float) => {
                style.number.code(*float).map_or_else(|| self.number(*float, style), |code| (code, None))
            }
            DataRef::DateTime(time) => {
                shown::moment(time).map_or_else(|| self.number(time.as_f64(), style), |moment| (moment, None))
            }
        };
        CellContent { text, note, currency: None }
    }

    fn number(&self, float: f64, style: &Style) -> (String, Option<CellNote>) {
        let text = style.number.number(float);
        let note =
            if shown::is_exact(float) { text.contains('.').then_some(CellNote::Decimal) } else { Some(CellNote::Cut) };
        let text = if self.format.decimal_mark == Some(DecimalMark::Comma) { text.replace('.', ",") } else { text };
        match &style.signs {
            (_, Some(ShownSign::Word(word))) if let Some(digits) = text.strip_prefix('-') => {
                (format!("{digits} {word}"), note)
            }
            (Some(ShownSign::Word(word)), _) => (format!("{text} {word}"), note),
            (Some(ShownSign::Minus), _) if float > 0.0 => (text, Some(CellNote::ShownNegative)),
            _ => (text, note),
        }
    }

    fn add(&mut self, column: u32, content: CellContent) -> Result<()> {
        // A merge may leave old values under itself.
        if content.is_empty() || self.covered.get(&column).is_some_and(|covered| covered.last_row >= self.row) {
            return Ok(());
        }
        let first = (self.row, column);
        let number = u64::from(self.row) + 1;
        self.bytes += content.text.len();
        ensure!((column as usize) < MAX_COLUMNS, "row {number} is past the limit of {MAX_COLUMNS} columns");
        ensure!(self.bytes <= MAX_ROW_BYTES, "row {number} is past the limit of 8 MiB");
        ensure!(self.cells.len() <= column as usize, "{DAMAGED}: row {number} is out of order");
        if let Some(&(last_row, last_column)) = self.markup.merges.get(&first) {
            for own in (column..=last_column).take_while(|own| (*own as usize) < MAX_COLUMNS) {
                let content = if own == column { content.clone() } else { CellContent::default() };
                self.covered.insert(own, Covered { first, last_row, content });
            }
        }
        self.cells.resize_with(column as usize, CellContent::default);
        self.cells.push(content);
        Ok(())
    }

    /// Gives the row unless it is empty or skipped, and starts the `next`.
    fn end_row(&mut self, next: u32) -> Option<GridLine> {
        let row = std::mem::replace(&mut self.row, next);
        let mut cells = Some(std::mem::take(&mut self.cells)).filter(|cells| !cells.is_empty())?;
        let number = u64::from(row) + 1;
        let follows_a_gap = std::mem::replace(&mut self.last, number) + 1 < number;
        let mut line = GridLine { number, follows_a_gap, ..GridLine::default() };
        line.starts_formulas = (0..cells.len() as u32).any(|column| self.markup.is_first_formula((row, column)));
        self.bytes = 0;
        self.covered.retain(|_, covered| covered.last_row >= row);
        for (&column, covered) in self.covered.iter().filter(|(column, covered)| covered.first != (row, **column)) {
            if !self.format.fill_merged {
                line.notes.push((column as usize, CellNote::Merged));
            } else if covered.first.1 == column {
                cells.resize_with(cells.len().max(column as usize + 1), CellContent::default);
                cells[column as usize] = covered.content.clone();
            }
        }
        for (at, CellContent { text, note, currency }) in cells.into_iter().enumerate() {
            line.cells.push_field(&text);
            line.notes.extend(note.into_iter().chain(currency.map(CellNote::Money)).map(|note| (at, note)));
        }
        (self.format.hidden_rows != Some(RowPolicy::Skip) || !self.markup.hidden.contains(row)).then_some(line)
    }
}

impl Grid for Sheet {
    fn next(&mut self) -> Result<Option<GridLine>, FileError> {
        let next = self.lines.recv().context(DAMAGED).flatten();
        next.map_err(|error| FileError::new(&self.file, None, format!("{error:#}")))
    }

    fn write(&self, line: &GridLine) -> String {
        self.splitter.join(&line.cells)
    }

    fn describe(&self) -> String {
        format!("the sheet `{}` of a workbook", self.name)
    }

    fn kind(&self) -> GridKind {
        GridKind::Sheet
    }
}
