//! The keys that say how to read a file, which every section that names one shares.

use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Spanned,
    de::{DeTable, DeValue, Error},
};

use super::{Problem, require};
use crate::{
    files::fold,
    model::{FileFormat, Position},
};

/// Takes them out of a section. Flattening would do, but could not refuse an unknown key or name its line.
pub(super) fn take(section: &mut DeTable) -> Result<FileFormat, Error> {
    FileFormat::deserialize(Spanned::new(0..0, remove(section)).into_deserializer())
}

fn remove<'a>(section: &mut DeTable<'a>) -> DeTable<'a> {
    FileFormat::KEYS.iter().filter_map(|key| section.remove_entry(*key)).collect()
}

/// In each calendar, `[decision_tables]` and `decide` step, moves them under the one key that its type reads.
pub(super) fn nest(document: &mut DeTable) {
    for (key, section) in document.iter_mut() {
        let sections = match key.get_ref().as_ref() {
            "decision_tables" => vec![section],
            "calendars" => children(section),
            "flows" => {
                let steps = children(section).into_iter().filter_map(|flow| table(flow)?.get_mut("steps"));
                steps.flat_map(children).filter(|step| step.get_ref().get("decide").is_some()).collect()
            }
            _ => continue,
        };
        for section in sections.into_iter().filter_map(table) {
            let own = Spanned::new(0..0, DeValue::Table(remove(section)));
            section.insert(Spanned::new(0..0, "a file's settings".into()), own);
        }
    }
}

fn table<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> Option<&'a mut DeTable<'i>> {
    if let DeValue::Table(table) = value.get_mut() { Some(table) } else { None }
}

fn children<'a, 'i>(value: &'a mut Spanned<DeValue<'i>>) -> Vec<&'a mut Spanned<DeValue<'i>>> {
    match value.get_mut() {
        DeValue::Table(table) => table.iter_mut().map(|(_, child)| child).collect(),
        DeValue::Array(array) => array.iter_mut().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn validate(format: &FileFormat, [kind, name]: [&str; 2]) -> Result<(), Problem> {
    let at = |key| [kind, name, key];
    let label = format.encoding.as_deref().unwrap_or("utf-8");
    let is_known = encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).is_some();
    require(is_known, &at("encoding"), format!("'{label}' is not an encoding such as windows-1252"))?;
    let mut places = Vec::from_iter(format.fixed_width.values().map(|field| field.at));
    places.sort_unstable();
    let has_characters = places.iter().all(|place| matches!(place, Position::Characters(..)));
    require(has_characters, &at("fixed_width"), "give each column its characters, such as \"9-20\"")?;
    let overlap = |pair: &[Position]| matches!(pair, [Position::Characters(_, last), Position::Characters(next, _)] if next <= last);
    require(!places.windows(2).any(overlap), &at("fixed_width"), "two of its columns overlap")?;
    let is_delimited = format.delimiter.is_some() || format.quoting.is_some() || !format.header.is_empty();
    require(places.is_empty() || !is_delimited, &at("fixed_width"), "cannot stand with delimiter, quoting or header")?;
    let Some(trailer) = &format.trailer else { return Ok(()) };
    let is_told = !trailer.starts.is_empty() || trailer.count.is_some() || !trailer.sum.is_empty();
    require(is_told, &at("trailer"), "needs starts, count or sum")?;
    let names = Vec::from_iter(format.header.iter().chain(format.fixed_width.keys()).map(|name| fold(name)));
    let unknown = trailer.sum.keys().find(|column| !names.is_empty() && !names.contains(&fold(column)));
    let Some(column) = unknown else { return Ok(()) };
    require(false, &at("trailer"), format!("adds up {column}, and there is no such column"))
}
