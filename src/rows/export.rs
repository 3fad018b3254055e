//! Whole lists, streamed a page at a time: for the command line, and for the console's exports.

use std::{fmt::Write as _, io::Write, path::PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::*;

pub(super) const PAGE: usize = 1000;

/// Gives the sink a list's first `limit` rows.
pub async fn stream(
    service: &Service,
    listing: &Listing,
    order: Direction,
    limit: usize,
    sink: &mut ItemSink<'_>,
) -> Result<()> {
    if let Some(streaming) = listing.stream(service, limit, sink) {
        return streaming.await;
    }
    if listing.info().length != ListLength::Paged {
        return listing.rows(service, Paging::first(limit, order)).await?.chunks(PAGE).try_for_each(sink);
    }
    let mut left = limit;
    let mut after = None;
    loop {
        let rows = listing.rows(service, Paging { after, order, limit: left.min(PAGE) }).await?;
        sink(&rows)?;
        if rows.len() < PAGE {
            return Ok(());
        }
        left -= rows.len();
        after = rows.last().map(|row| row.id());
    }
}

/// A row's details, as plain lines.
pub fn printed(row: &dyn RowKind, clock: ScreenClock) -> Vec<String> {
    let mut sheet = DetailSheet::printed();
    row.describe(sheet.heading(row.title()), clock);
    let mut lines = Vec::from_iter(sheet.finish().iter().map(unstyled));
    lines.pop_if(|line| line.is_empty());
    lines
}

/// Writes rows as CSV, as a line of JSON each, or as their details.
pub struct RowWriter<'a> {
    service: &'a Service,
    listing: &'a Listing,
    format: ExportFormat,
    /// Of CSV, once its header is written.
    columns: Vec<String>,
    written: i64,
}

impl<'a> RowWriter<'a> {
    pub fn new(service: &'a Service, listing: &'a Listing, format: ExportFormat) -> Self {
        Self { service, listing, format, columns: Vec::new(), written: 0 }
    }

    pub fn write(&mut self, rows: &[Item], out: &mut dyn Write) -> Result<()> {
        if self.format == ExportFormat::Text {
            let clock =
                ScreenClock { now: self.service.db.now(), zone: self.service.config.timezone, is_printed: true };
            let lines = Vec::from_iter(rows.iter().flat_map(|row| printed(&**row, clock)));
            self.written += lines.len() as i64;
            return Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?);
        }
        let mut values = Vec::new();
        for row in rows {
            match row.exported() {
                Some(lines) => values.extend(lines),
                None => values.push(serde_json::to_value(row)?),
            }
        }
        self.written += values.len() as i64;
        if self.format == ExportFormat::Json {
            let lines = values.iter().map(|value| Ok(json_line(value)? + "\n"));
            return Ok(out.write_all(lines.collect::<Result<String>>()?.as_bytes())?);
        }
        let mut csv = csv::Writer::from_writer(out);
        for value in &values {
            if self.columns.is_empty() {
                let fields = value.as_object().into_iter().flat_map(|fields| fields.keys().cloned());
                self.columns = self.listing.csv_columns(fields.collect(), self.service);
                csv.write_record(&self.columns)?;
            }
            let field = |column: &String| cell(column.splitn(2, '.').fold(value, |value, name| &value[name]));
            csv.write_record(self.columns.iter().map(field))?;
        }
        Ok(csv.flush()?)
    }
}

/// Writes a new file in the current folder: of these rows, or else of the whole list.
pub async fn to_file(
    service: &Service,
    listing: &Listing,
    format: ExportFormat,
    rows: Option<Vec<Item>>,
) -> Result<Done> {
    let info = listing.info();
    let stamp = service.db.now().local(service.config.timezone).format("%Y%m%d-%H%M%S");
    let prefix = format!("batchq-{}-{stamp}-", info.noun.replace(' ', "-"));
    // The file is removed again unless it is written whole.
    let file = tempfile::Builder::new().prefix(&prefix).rand_bytes(3).suffix(&format!(".{format}")).tempfile_in(".");
    let mut file = file.context("cannot write to the current folder")?;
    let mut writer = RowWriter::new(service, listing, format);
    match rows {
        Some(rows) => writer.write(&rows, &mut file)?,
        None => stream(service, listing, info.order, usize::MAX, &mut |rows| writer.write(rows, &mut file)).await?,
    }
    let path: PathBuf = file.keep()?.1.components().collect();
    Ok(Done::saying(format!(
        "Exported {} to {}",
        counted(writer.written, if format == ExportFormat::Text { "line" } else { "row" }),
        path.display()
    )))
}

/// JSON in which nothing can steer a terminal: what serde leaves raw is escaped too.
pub fn json_line(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    if !json.contains(is_unprintable) {
        return Ok(json);
    }
    let mut escaped = String::new();
    for character in json.chars() {
        if is_unprintable(character) {
            write!(escaped, "\\u{:04x}", u32::from(character))?
        } else {
            escaped.push(character)
        }
    }
    Ok(escaped)
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => inert(&printable(text)),
        other => inert(&printable(&other.to_string())),
    }
}
