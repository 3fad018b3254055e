//! Matching a file's column names to the ones that a caller knows.

use std::collections::HashSet;

use super::error::excerpt;
use crate::model::FileFormat;

#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub required: &'a [&'a str],
    pub optional: &'a [&'a str],
    pub others: Others,
}

/// What to do with a column that is neither required nor optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Refuse,
    Ignore,
    Keep,
}

/// A name without its case, padding, spaces, hyphens and underscores.
pub fn fold(name: &str) -> String {
    let kept = name.chars().filter(|&c| !c.is_whitespace() && !matches!(c, '_' | '-' | '\u{feff}'));
    kept.flat_map(char::to_lowercase).collect()
}

/// What a caller expects of one file.
pub(super) struct Expected {
    pub file: String,
    pub format: FileFormat,
    /// The required columns, then the optional ones.
    pub known: Vec<String>,
    pub required: usize,
    pub others: Others,
    folded: Vec<String>,
}

/// Where the columns are in a file, or in one JSON object.
pub(super) struct Header {
    /// By position: the caller's name for the column, or the file's if it is kept; `None` if it is not read.
    pub names: Vec<Option<String>>,
    /// The position of each known column.
    pub positions: Vec<Option<usize>>,
}

impl Expected {
    pub fn new(file: &str, format: &FileFormat, columns: &Columns) -> Self {
        let known: Vec<String> = columns.required.iter().chain(columns.optional).map(|&name| name.into()).collect();
        Self {
            file: file.to_owned(),
            format: format.clone(),
            folded: known.iter().map(|name| fold(name)).collect(),
            known,
            required: columns.required.len(),
            others: columns.others,
        }
    }

    pub fn find(&self, written: &str) -> Option<usize> {
        self.known.iter().position(|name| name == written.trim()).or_else(|| {
            let folded = fold(written);
            self.folded.iter().position(|name| *name == folded)
        })
    }

    pub fn header<'a>(&self, written: impl Iterator<Item = &'a str>) -> Header {
        let mut header = Header { names: Vec::new(), positions: vec![None; self.known.len()] };
        for (position, name) in written.map(str::trim).enumerate() {
            header.names.push(match self.find(name) {
                Some(index) => {
                    header.positions[index] = Some(position);
                    Some(self.known[index].clone())
                }
                None => (self.others == Others::Keep && !name.is_empty()).then(|| name.to_owned()),
            });
        }
        header
    }

    /// Refuses a header that lacks a required column.
    pub fn check_complete<'a>(&self, header: &Header, written: impl Iterator<Item = &'a str>) -> Result<(), String> {
        let required = self.known.iter().zip(&header.positions).take(self.required);
        let missing: Vec<&str> = required.filter(|(_, at)| at.is_none()).map(|(name, _)| name.as_str()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let found = excerpt(&written.map(str::trim).collect::<Vec<_>>().join(", "));
        Err(format!(
            "missing column `{}`; add it, or rename the one that is meant (found: {found})",
            missing.join("`, `")
        ))
    }

    /// Refuses a column that is there twice, or unknown where that matters.
    pub fn check_names<'a>(&self, header: &Header, written: impl Iterator<Item = &'a str>) -> Result<(), String> {
        let mut seen = HashSet::new();
        for (name, written) in header.names.iter().zip(written.map(str::trim)) {
            match name {
                Some(name) if !seen.insert(name) => {
                    return Err(format!("the column `{}` is there twice; remove one", excerpt(name)));
                }
                None if self.others == Others::Refuse && !written.is_empty() => {
                    let known = self.known.join(", ");
                    return Err(format!(
                        "unknown column `{}`; remove it, or rename it to one of: {known}",
                        excerpt(written)
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }
}
