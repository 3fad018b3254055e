//! A cell's regular expression. Compiled, it takes some 15 KiB, so a long table's are compiled only for a value that
//! has their fixed text.

use std::{
    borrow::Cow,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use super::fact::Fact;

/// How many with a fixed text a process keeps compiled.
const MAX_KEPT: usize = 2000;
/// A shorter text would be in too many values.
const MIN_FIXED_TEXT: usize = 3;

static KEPT: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct Pattern {
    source: String,
    groups: usize,
    /// In lower case. Every match has it.
    fixed_text: Option<String>,
    compiled: OnceLock<Regex>,
}

impl Pattern {
    /// The error continues a sentence about the cell.
    pub(super) fn new(source: &str) -> Result<Self, String> {
        let refusal = |error: &dyn ToString| {
            format!("is not a pattern ({})", error.to_string().lines().last().unwrap_or_default())
        };
        let syntax = regex_syntax::parse(source).map_err(|error| refusal(&error))?;
        let pattern = Self {
            source: source.into(),
            groups: syntax.properties().explicit_captures_len(),
            fixed_text: fixed_text(&syntax).filter(|text| text.len() >= MIN_FIXED_TEXT),
            compiled: OnceLock::new(),
        };
        // The other half is left for those that values turn out to need.
        if pattern.fixed_text.is_none() || KEPT.load(Relaxed) < MAX_KEPT / 2 {
            pattern.regex().map_err(|error| refusal(&error))?;
        }
        Ok(pattern)
    }

    /// How many groups in brackets it has.
    pub fn groups(&self) -> usize {
        self.groups
    }

    /// Without one, it is always kept compiled.
    pub fn has_fixed_text(&self) -> bool {
        self.fixed_text.is_some()
    }

    pub fn regex(&self) -> Result<Cow<'_, Regex>, regex::Error> {
        if let Some(regex) = self.compiled.get() {
            return Ok(Cow::Borrowed(regex));
        }
        let regex = RegexBuilder::new(&self.source).case_insensitive(true).build()?;
        if self.has_fixed_text() && KEPT.load(Relaxed) >= MAX_KEPT {
            return Ok(Cow::Owned(regex));
        }
        Ok(Cow::Borrowed(self.compiled.get_or_init(|| {
            KEPT.fetch_add(self.has_fixed_text().into(), Relaxed);
            regex
        })))
    }

    /// The error continues a sentence about the value.
    pub(super) fn is_in(&self, fact: &Fact) -> Result<bool, String> {
        // A long s matches an s, and is its own lower case.
        let lacks = |text: &String| !fact.normalized().contains(text) && !fact.as_str().contains('ſ');
        if self.compiled.get().is_none() && self.fixed_text.as_ref().is_some_and(lacks) {
            return Ok(false);
        }
        Ok(self.regex().map_err(|error| format!("cannot be tested ({error})"))?.is_match(fact.as_str()))
    }
}

impl Drop for Pattern {
    fn drop(&mut self) {
        KEPT.fetch_sub((self.has_fixed_text() && self.compiled.get().is_some()).into(), Relaxed);
    }
}

/// The longest that every match has, of ASCII with single spaces within it.
fn fixed_text(syntax: &Hir) -> Option<String> {
    match syntax.kind() {
        HirKind::Literal(literal) => {
            let text = std::str::from_utf8(&literal.0).ok()?;
            let runs = text.split(|letter: char| !letter.is_ascii_graphic() && letter != ' ');
            runs.flat_map(|run| run.split("  ")).map(str::trim).max_by_key(|run| run.len()).map(str::to_lowercase)
        }
        HirKind::Capture(group) => fixed_text(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => fixed_text(&repeated.sub),
        HirKind::Concat(parts) => parts.iter().filter_map(fixed_text).max_by_key(String::len),
        _ => None,
    }
}
