//! Matching a file's column names to the ones that a caller knows.

use std::{collections::HashSet, sync::Arc};

use super::{error::excerpt, written::Spelling};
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
#[derive(Clone)]
pub(super) struct Header {
    pub expected: Arc<Expected>,
    pub spelling: Spelling,
    /// By position: the file's name for the column. One that has none is called `column_3` or the like.
    pub written: Vec<String>,
    pub nameless: Vec<usize>,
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
}

impl Header {
    pub fn new<'a>(expected: &Arc<Expected>, written: impl Iterator<Item = &'a str>, spelling: Spelling) -> Self {
        let (mut names, mut positions, mut nameless) = (Vec::new(), vec![None; expected.known.len()], Vec::new());
        let named = |(position, name): (usize, &str)| {
            nameless.extend(name.is_empty().then_some(position));
            let name = if name.is_empty() { format!("column_{}", position + 1) } else { name.into() };
            let known = expected.find(&name).inspect(|index| positions[*index] = Some(position));
            let kept = (expected.others == Others::Keep).then_some(&name);
            names.push(known.map(|index| &expected.known[index]).or(kept).cloned());
            name
        };
        let written = written.map(str::trim).enumerate().map(named).collect();
        Self { expected: expected.clone(), spelling, written, nameless, names, positions }
    }

    /// The columns that have a name, and are not read.
    pub fn passed_over(&self) -> impl Iterator<Item = &String> {
        let is_unread = |at: &usize| self.names[*at].is_none() && !self.nameless.contains(at);
        (0..self.names.len()).filter(is_unread).map(|at| &self.written[at])
    }

    /// Refuses a header that lacks a required column.
    pub fn check_complete(&self) -> Result<(), String> {
        let required = self.expected.known.iter().zip(&self.positions).take(self.expected.required);
        let missing: Vec<&str> = required.filter(|(_, at)| at.is_none()).map(|(name, _)| name.as_str()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        Err(format!(
            "missing column `{}`; add it, or rename the one that is meant, or set `header` if the file has none (found: {})",
            missing.join("`, `"),
            excerpt(&self.written.join(", "))
        ))
    }

    /// Refuses a column that is there twice, or unknown where that matters.
    pub fn check_names(&self) -> Result<(), String> {
        let (Expected { known, others, format, .. }, mut seen) = (&*self.expected, HashSet::new());
        let is_ignored = |name: &str| format.ignored.iter().any(|ignored| fold(ignored) == fold(name));
        if let Some(name) = self.names.iter().flatten().find(|name| !seen.insert(*name) && !is_ignored(name)) {
            return Err(format!("the column `{}` is there twice; remove one", excerpt(name)));
        }
        self.passed_over().next().filter(|_| *others == Others::Refuse).map_or(Ok(()), |name| {
            Err(format!("unknown column `{}`; remove it, or rename it to one of: {}", excerpt(name), known.join(", ")))
        })
    }
}
