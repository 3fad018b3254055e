//! A sheet of an .xlsx workbook. Each cell becomes the text that a CSV file would have for it.

use std::{
    io::{Read, Seek},
    sync::mpsc::{Receiver, SyncSender, sync_channel},
};

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use super::{
    FileError,
    grid::{Grid, Line},
    header::{Expected, fold},
    split::Splitter,
};
use crate::model::{DecimalMark, FileFormat};

const MOST_COLUMNS: u32 = 2000;
const MOST_ROW_BYTES: usize = 8 << 20;
/// Excel keeps this many digits of a number.
const DIGITS: usize = 15;

/// The library's cells borrow their workbook, so a thread holds both.
pub(super) struct Sheet {
    file: String,
    name: String,
    /// `None` follows the last one, so that a thread that has died does not pass for the end.
    lines: Receiver<Result<Option<Line>>>,
    splitter: Splitter,
}

impl Sheet {
    pub fn open(file: impl Read + Seek + Send + 'static, expected: &Expected) -> Result<Self> {
        let format = expected.format.clone();
        let mut workbook = Xlsx::new(file).context("the Excel workbook is damaged")?;
        let (name, (sender, lines)) = (choose(&mut workbook, format.sheet.as_deref())?, sync_channel(64));
        let separator = format.delimiter.as_ref().map_or(",", |delimiter| &delimiter.0);
        let (splitter, own) = (Splitter::new(separator, format.quoting.unwrap_or_default(), false), name.clone());
        std::thread::Builder::new().spawn(move || {
            sender.send(read(&mut workbook, &own, &format, &sender).map(|()| None)).ok();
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
            .or(names.iter().find(|name| fold(name) == fold(wanted)))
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
    workbook: &mut Xlsx<impl Read + Seek>,
    sheet: &str,
    format: &FileFormat,
    to: &SyncSender<Result<Option<Line>>>,
) -> Result<()> {
    let (mut cells, mut line) = (workbook.worksheet_cells_reader(sheet)?, Line::default());
    let send = |line: Line| (line.is_blank() && line.fault.is_none()) || to.send(Ok(Some(line))).is_ok();
    while let Some(cell) = cells.next_cell_with_formula_metadata().context("the Excel workbook is damaged")? {
        let ((row, column), value) = (cell.pos, text(&cell.value, format.decimal_mark));
        let number = u64::from(row) + 1;
        if number != line.number && !send(std::mem::replace(&mut line, Line { number, ..Line::default() })) {
            return Ok(());
        }
        let place = u64::from(column) + 1;
        match cell.value {
            DataRef::Empty if cell.formula.is_some() => {
                line.fault = Some(format!(
                    "the formula in column {place} has no saved value; open the workbook in Excel, and save it"
                ));
            }
            DataRef::Empty => continue,
            DataRef::Error(_) if !format.nulls.contains(&value) => {
                line.fault = Some(format!("column {place} holds the error {value}; mend it, or list it in `nulls`"));
            }
            _ => {}
        }
        ensure!(column < MOST_COLUMNS, "row {number} is past the limit of {MOST_COLUMNS} columns");
        ensure!(line.cells.as_slice().len() + value.len() <= MOST_ROW_BYTES, "row {number} is past the limit of 8 MiB");
        ensure!(line.cells.len() <= column as usize, "the Excel workbook is damaged: row {number} is out of order");
        (line.cells.len()..column as usize).for_each(|_| line.cells.push_field(""));
        line.cells.push_field(&value);
    }
    send(line);
    Ok(())
}

fn text(value: &DataRef, mark: Option<DecimalMark>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Int(whole) => whole.to_string(),
        DataRef::Float(float) if mark == Some(DecimalMark::Comma) => number(*float).replace('.', ","),
        DataRef::Float(float) => number(*float),
        DataRef::DateTime(time) => moment(time).unwrap_or_else(|| number(time.as_f64())),
    }
}

/// One that has lost digits is written as Excel writes it in CSV, and so is refused wherever that would be.
fn number(float: f64) -> String {
    let rounded = format!("{float:.*E}", DIGITS - 1);
    match float.abs() < 10_f64.powi(DIGITS as i32) {
        true => rounded.parse().unwrap_or(float).to_string(),
        false => rounded.replace('E', "E+"),
    }
}

fn moment(time: &ExcelDateTime) -> Option<String> {
    let days = Some(time.as_f64()).filter(|days| (0.0..3e6).contains(days))?;
    if time.is_duration() || days < 1.0 {
        let seconds = (days * 86_400.0).round() as u64;
        return Some(format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60));
    }
    Some(time.as_datetime()?.to_string().trim_end_matches(" 00:00:00").into())
}

impl Grid for Sheet {
    fn next(&mut self) -> Result<Option<Line>, FileError> {
        let next = self.lines.recv().context("the Excel workbook is damaged").flatten();
        next.map_err(|error| FileError::new(&self.file, None, format!("{error:#}")))
    }

    fn write(&self, line: &Line) -> String {
        self.splitter.join(&line.cells)
    }

    fn describe(&self) -> String {
        format!("the sheet `{}` of a workbook", self.name)
    }

    fn is_ragged(&self) -> bool {
        true
    }
}
