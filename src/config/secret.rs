//! Where a secret is kept. It is read at each use, so a new one needs no reload.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Secret {
    Variable(String),
    File(PathBuf),
}

impl Secret {
    /// From the keys `NAME_env` and `NAME_file`.
    pub fn either(name: &str, variable: Option<String>, file: Option<PathBuf>) -> Result<Option<Self>, String> {
        match (variable, file) {
            (Some(_), Some(_)) => Err(format!("set {name}_env or {name}_file, not both")),
            (variable, file) => Ok(variable.map(Self::Variable).or(file.map(Self::File))),
        }
    }

    pub fn read(&self, folder: &Path) -> Result<String> {
        match self {
            Self::Variable(name) => std::env::var(name).ok().with_context(|| format!("the variable {name} is not set")),
            Self::File(file) => {
                let file = folder.join(file);
                let text = std::fs::read_to_string(&file);
                let text = text.with_context(|| format!("cannot read the file {}", file.display()))?;
                Ok(text.trim_end_matches(['\r', '\n']).to_owned())
            }
        }
    }
}
