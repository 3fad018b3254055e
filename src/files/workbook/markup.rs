//! What a sheet says beside its values, which the library does not give: hidden rows, merges and formulas.

use std::{
    collections::HashMap,
    io::{BufReader, Read, Seek},
    ops::Range,
};

use anyhow::{Context, Result};
use quick_xml::{
    Reader,
    events::{BytesStart, Event},
};
use zip::ZipArchive;

/// A row and a column, from 0.
pub(super) type CellPosition = (u32, u32);

#[derive(Default)]
pub(super) struct Markup {
    /// The program that wrote it has not calculated its formulas.
    pub is_uncalculated: bool,
    /// Only those that have a value.
    pub hidden: RowRanges,
    /// The last cell of each merge, by its first.
    pub merges: HashMap<CellPosition, CellPosition>,
    /// By column.
    formulas: HashMap<u32, RowRanges>,
}

/// In order. A formula that is filled down a column is one range.
#[derive(Default)]
pub(super) struct RowRanges(Vec<Range<u32>>);

impl RowRanges {
    fn add(&mut self, row: u32) {
        match self.0.last_mut() {
            Some(last) if (last.start..=last.end).contains(&row) => last.end = row.saturating_add(1),
            _ => self.0.push(row..row.saturating_add(1)),
        }
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|range| range.start)
    }

    pub fn contains(&self, row: u32) -> bool {
        self.0.get(self.0.partition_point(|range| range.end <= row)).is_some_and(|range| range.contains(&row))
    }
}

impl Markup {
    /// Of the `index`th sheet.
    pub fn read(file: impl Read + Seek, index: usize) -> Result<Self> {
        let mut archive = ZipArchive::new(file)?;
        let mut markup = Self::default();
        let mut ids = Vec::new();
        visit(&mut archive, "xl/workbook.xml", |name, element| match name {
            "sheet" => ids.push(attribute(element, "id")),
            "calcPr" => {
                markup.is_uncalculated =
                    flag(element, "fullCalcOnLoad") == Some(true) || flag(element, "calcOnSave") == Some(false);
            }
            _ => {}
        })?;
        let mut target = None;
        visit(&mut archive, "xl/_rels/workbook.xml.rels", |_, element| {
            if ids.get(index) == Some(&attribute(element, "Id")) {
                target = attribute(element, "Target");
            }
        })?;
        let target = target.context("a sheet has no part")?;
        let path = match target.trim_start_matches('/') {
            whole if whole.starts_with("xl/") => whole.into(),
            own => format!("xl/{own}"),
        };
        // Rows and cells that do not give their place follow the last.
        let mut next: CellPosition = (0, 0);
        let mut at = next;
        let mut is_hidden = false;
        // Extensions have formulas too, which belong to no cell.
        let mut is_in_cell = false;
        visit(&mut archive, &path, |name, element| match name {
            "row" => {
                let number = attribute(element, "r").and_then(|number| number.parse::<u32>().ok()?.checked_sub(1));
                at.0 = number.unwrap_or(next.0);
                next = (at.0.saturating_add(1), 0);
                let height = attribute(element, "ht").and_then(|height| height.parse::<f64>().ok());
                is_hidden = flag(element, "hidden") == Some(true) || height == Some(0.0);
            }
            "c" => {
                at = attribute(element, "r").as_deref().and_then(position).unwrap_or((at.0, next.1));
                next.1 = at.1.saturating_add(1);
                is_in_cell = true;
            }
            "extLst" => is_in_cell = false,
            "f" if is_in_cell => markup.formulas.entry(at.1).or_default().add(at.0),
            "v" | "is" if is_hidden => markup.hidden.add(at.0),
            "mergeCell" => {
                let range = attribute(element, "ref").unwrap_or_default();
                let corners = range.split_once(':').and_then(|(first, last)| position(first).zip(position(last)));
                markup.merges.extend(corners);
            }
            _ => {}
        })?;
        Ok(markup)
    }

    pub fn is_first_formula(&self, (row, column): CellPosition) -> bool {
        self.formulas.get(&column).and_then(RowRanges::first) == Some(row)
    }

    pub fn has_formula(&self, (row, column): CellPosition) -> bool {
        self.formulas.get(&column).is_some_and(|rows| rows.contains(row))
    }
}

/// Shows each element of a part, with its local name.
fn visit(archive: &mut ZipArchive<impl Read + Seek>, part: &str, mut see: impl FnMut(&str, &BytesStart)) -> Result<()> {
    let index = archive.file_names_raw().position(|name| name.eq_ignore_ascii_case(part.as_bytes()));
    let part = archive.by_index(index.with_context(|| format!("it has no {part}"))?)?;
    let mut xml = Reader::from_reader(BufReader::new(part));
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer)? {
            Event::Start(element) | Event::Empty(element) => see(element.local_name().as_ref(), &element),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let mut attributes = element.attributes();
    let found = attributes.with_checks(false).flatten().find(|attribute| attribute.key.local_name().as_ref() == name);
    found.map(|attribute| attribute.value.into_owned())
}

fn flag(element: &BytesStart, name: &str) -> Option<bool> {
    attribute(element, name).map(|value| value == "1" || value == "true")
}

/// Of a reference such as `B7`.
fn position(reference: &str) -> Option<CellPosition> {
    let (letters, digits) = reference.split_at(reference.find(|c: char| c.is_ascii_digit())?);
    let add = |column: u32, letter: char| column.checked_mul(26)?.checked_add(letter.to_digit(36)?.checked_sub(9)?);
    let column = letters.chars().try_fold(0, add)?;
    Some((digits.parse::<u32>().ok()?.checked_sub(1)?, column.checked_sub(1)?))
}
