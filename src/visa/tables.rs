//! Loading the decision tables, and loading them again when their files change.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;

use super::rules::{AcceptRule, OwnerRule, ResumeRule, VisaRule, VisaRules};
use crate::{
    config::Config,
    files::{FileError, FileTable, Watched},
    model::{Assignment, FileFormat, RowPolicy},
    rules::{DecisionRow, DecisionTable},
};

/// By file name, for a bank to start its own from.
pub const BUILT_IN_TABLES: [(&str, &str); 3] = [AcceptRule::BUILT_IN, OwnerRule::BUILT_IN, ResumeRule::BUILT_IN];

pub struct VisaTables(Watched<VisaRules>);

impl VisaTables {
    pub fn new(config: &Config) -> Self {
        let tables = &config.decision_tables;
        let files =
            [&tables.accept, &tables.owner, &tables.resume].map(|file| file.as_ref().map(|file| config.path(file)));
        // Any row may be a rule, whatever it looks like.
        let format = tables.format.or(&FileFormat { summary_rows: Some(RowPolicy::Read), ..FileFormat::default() });
        let with_levels = Vec::from_iter(config.service_levels.keys().cloned());
        Self(Watched::new(files.iter().flatten().cloned().collect(), move || {
            let [accept, owner, resume] = &files;
            let mut resume = read(resume, &format)?;
            unify_spelling(&mut resume, &with_levels)?;
            let accept = DecisionTable::new(read(accept, &format)?);
            let owner = DecisionTable::new(read(owner, &format)?);
            Ok(VisaRules { accept, owner, resume: DecisionTable::new(resume) })
        }))
    }

    pub(super) fn rules(&self) -> Result<Arc<VisaRules>> {
        Ok(self.0.get()?)
    }

    /// What is wrong with the files as they stand.
    pub fn problem(&self) -> Option<String> {
        self.0.problem().map(|problem| problem.to_string())
    }
}

/// Gives each assignment one spelling, since the database compares them exactly: that of its service level, or of the
/// built-in table, or else its first.
fn unify_spelling(rules: &mut [DecisionRow<ResumeRule>], with_levels: &[Assignment]) -> Result<(), FileError> {
    let built_in = read::<ResumeRule>(&None, &FileFormat::default())?.into_iter().filter_map(|row| row.then.next);
    let mut known = Vec::from_iter(with_levels.iter().cloned().chain(built_in));
    for next in rules.iter_mut().filter_map(|row| row.then.next.as_mut()) {
        match known.iter().find(|known| known.is(next)) {
            Some(known) => *next = known.clone(),
            None => known.push(next.clone()),
        }
    }
    Ok(())
}

/// Without a file, the built-in table.
fn read<R: VisaRule>(file: &Option<PathBuf>, format: &FileFormat) -> Result<Vec<DecisionRow<R>>, FileError> {
    let table = match file {
        Some(file) => FileTable::open(file, format, &R::COLUMNS)?,
        None => FileTable::embedded(R::BUILT_IN.0, R::BUILT_IN.1, &R::COLUMNS)?,
    };
    table.map(|row| R::read(&row?)).collect()
}
