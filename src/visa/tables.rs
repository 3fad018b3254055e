//! Loading the decision tables, and loading them again when their files change.

use std::{
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Result, anyhow};

use super::rules::{AcceptRule, OwnerRule, ResumeRule, Rule, Rules};
use crate::{
    config::Config,
    files::{FileError, Table},
    model::FileFormat,
};

/// By file name, for a bank to start its own from.
pub const BUILT_IN_TABLES: [(&str, &str); 3] = [AcceptRule::BUILT_IN, OwnerRule::BUILT_IN, ResumeRule::BUILT_IN];

pub struct Tables {
    /// Accept, owner and resume; `None` for a built-in one.
    files: [Option<PathBuf>; 3],
    format: FileFormat,
    loaded: Mutex<Option<Loaded>>,
}

/// Inode, size and time of change.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Clone)]
struct Loaded {
    stamps: [Stamp; 3],
    /// The last tables that were sound. A bad edit changes nothing.
    rules: Option<Arc<Rules>>,
    problem: Option<String>,
}

impl Tables {
    pub fn new(config: &Config) -> Self {
        let tables = &config.decision_tables;
        let files =
            [&tables.accept, &tables.owner, &tables.resume].map(|file| file.as_ref().map(|file| config.path(file)));
        Self {
            files,
            format: FileFormat { encoding: tables.encoding.clone(), ..FileFormat::default() },
            loaded: Mutex::default(),
        }
    }

    pub(super) fn rules(&self) -> Result<Arc<Rules>> {
        let loaded = self.refresh();
        loaded.rules.ok_or_else(|| anyhow!(loaded.problem.unwrap_or_default()))
    }

    /// What is wrong with the files as they stand.
    pub fn problem(&self) -> Option<String> {
        self.refresh().problem
    }

    fn refresh(&self) -> Loaded {
        let stamps = self.files.each_ref().map(|file| {
            let facts = file.as_ref()?.metadata().ok()?;
            Some((facts.ino(), facts.size(), facts.ctime(), facts.ctime_nsec()))
        });
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        match loaded.take() {
            Some(current) if current.stamps == stamps => loaded.insert(current).clone(),
            last => {
                let (rules, problem) = match self.load() {
                    Ok(rules) => (Some(Arc::new(rules)), None),
                    Err(error) => (last.and_then(|last| last.rules), Some(error.to_string())),
                };
                problem.iter().for_each(|problem| tracing::warn!("a decision table is refused: {problem}"));
                loaded.insert(Loaded { stamps, rules, problem }).clone()
            }
        }
    }

    fn load(&self) -> Result<Rules, FileError> {
        let [accept, owner, resume] = &self.files;
        Ok(Rules { accept: self.read(accept)?, owner: self.read(owner)?, resume: self.read(resume)? })
    }

    fn read<R: Rule>(&self, file: &Option<PathBuf>) -> Result<Vec<R>, FileError> {
        let table = match file {
            Some(file) => Table::open(file, &self.format, &R::COLUMNS)?,
            None => Table::embedded(R::BUILT_IN.0, R::BUILT_IN.1, &R::COLUMNS)?,
        };
        table.map(|row| R::read(&row?)).collect()
    }
}
