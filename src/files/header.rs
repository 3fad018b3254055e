//! Matching a file's column names to the ones that a caller knows.

use std::{collections::HashSet, sync::Arc};

use super::{
    error::{excerpt, row_excerpt},
    grid::{GridKind, GridLine},
    written::Spelling,
};
use crate::model::FileFormat;

#[derive(Clone, Copy)]
pub struct Columns<'a> {
    pub required: &'a [&'a str],
    pub optional: &'a [&'a str],
    pub others: Others,
}

impl Columns<'_> {
    /// Whichever the file has.
    pub const ANY: Self = Self { required: &[], optional: &[], others: Others::Keep };
}

/// What to do with a column that is neither required nor optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Refuse,
    /// The same, where the setting `ignore` can list it.
    RefuseUnlessIgnored,
    Ignore,
    Keep,
}

impl Others {
    pub(super) fn are_refused(self) -> bool {
        matches!(self, Self::Refuse | Self::RefuseUnlessIgnored)
    }
}

/// A name without its case, padding, spaces, hyphens and underscores.
pub fn fold(name: &str) -> String {
    folded(name).collect()
}

/// Whether they differ only in what [`fold`] leaves out.
pub fn same_name(one: &str, other: &str) -> bool {
    folded(one).eq(folded(other))
}

fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|&c| !c.is_whitespace() && !matches!(c, '_' | '-' | '\u{feff}')).flat_map(char::to_lowercase)
}

/// Finds the values in a file that may be a list without a header.
pub(super) type ListTest = fn(&[GridLine], &Expected) -> Result<Option<ListShape>, String>;

pub(super) struct ListShape {
    /// How many of its first rows are not values.
    pub above: usize,
    pub names: Vec<String>,
}

/// What a caller expects of one file.
pub(super) struct Expected {
    pub file: String,
    pub format: FileFormat,
    /// The required columns, then the optional ones.
    pub known: Vec<String>,
    pub required: usize,
    pub others: Others,
    /// Knows the names of columns that the caller cannot list.
    pub is_heading: fn(&str) -> bool,
    pub as_list: ListTest,
    folded: Vec<String>,
}

/// Where the columns are in a file, or in one JSON object.
#[derive(Clone)]
pub(super) struct Header {
    pub expected: Arc<Expected>,
    pub spelling: Spelling,
    /// Where nothing says otherwise, 1.234 is no thousand: it is JSON, or has commas between its columns.
    pub assumes_point: bool,
    pub is_workbook: bool,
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
            is_heading: |_| false,
            as_list: |_, _| Ok(None),
        }
    }

    pub fn is_ignored(&self, name: &str) -> bool {
        self.format.ignored.iter().any(|ignored| same_name(ignored, name))
    }

    pub fn find(&self, written: &str) -> Option<usize> {
        self.known.iter().position(|name| name == written.trim()).or_else(|| {
            let folded = fold(written);
            self.folded.iter().position(|name| *name == folded)
        })
    }
}

impl Header {
    /// JSON has no `kind`.
    pub fn new<'a>(expected: &Arc<Expected>, written: impl Iterator<Item = &'a str>, kind: Option<GridKind>) -> Self {
        let mut names = Vec::new();
        let mut positions = vec![None; expected.known.len()];
        let mut nameless = Vec::new();
        let named = |(position, name): (usize, &str)| {
            nameless.extend(name.is_empty().then_some(position));
            let name = if name.is_empty() { format!("column_{}", position + 1) } else { name.into() };
            let known = expected.find(&name).inspect(|index| positions[*index] = Some(position));
            let kept = (expected.others == Others::Keep).then_some(&name);
            names.push(known.map(|index| &expected.known[index]).or(kept).cloned());
            name
        };
        let written: Vec<_> = written.map(str::trim).enumerate().map(named).collect();
        let spelling = Spelling {
            has_semicolons: kind == Some(GridKind::Semicolons),
            points_may_group: kind == Some(GridKind::OtherDelimiter),
            is_delimited: kind.is_some(),
            ..Spelling::of(&expected.format)
        };
        Self {
            expected: expected.clone(),
            assumes_point: kind.is_none_or(|kind| kind == GridKind::Commas && written.len() > 1),
            is_workbook: kind == Some(GridKind::Sheet),
            spelling,
            written,
            nameless,
            names,
            positions,
        }
    }

    /// Of a column that is read, by a name that may differ as [`fold`] allows.
    pub fn position(&self, name: &str) -> Option<usize> {
        let find = |is_it: &dyn Fn(&str) -> bool| self.names.iter().position(|own| own.as_deref().is_some_and(is_it));
        find(&|own| own == name).or_else(|| find(&|own| same_name(own, name)))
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
            row_excerpt(&self.written.join(", "))
        ))
    }

    /// Refuses a column that is there twice, or unknown where that matters. `renaming` is a way to give other names.
    pub fn check_names(&self, renaming: &str) -> Result<(), String> {
        let Expected { known, others, .. } = &*self.expected;
        let mut seen = HashSet::new();
        if let Some(name) =
            self.names.iter().flatten().find(|name| !seen.insert(*name) && !self.expected.is_ignored(name))
        {
            return Err(format!("the column `{}` is there twice; remove one{renaming}", excerpt(name)));
        }
        let ignoring = if *others == Others::RefuseUnlessIgnored { "list it in `ignore`, " } else { "" };
        let Some(unknown) = self.passed_over().next().filter(|_| others.are_refused()) else { return Ok(()) };
        let name = excerpt(unknown);
        Err(format!("unknown column `{name}`; remove it, {ignoring}or rename it to one of: {}", known.join(", ")))
    }
}
