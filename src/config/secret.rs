//! Where a secret is kept. It is read at each use, so a new one needs no reload.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use regex::Regex;

use crate::model::mask_cards;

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

pub(super) const HIDDEN: &str = "****";
/// In a name, any of these says that its value is a secret.
const SECRET_WORDS: &str =
    "pass(?:word|wd|phrase)?|pwd|secret|token|api[-_]?key|access[-_]?key|credential|authorization";

/// By its name, or by a password within it.
pub(super) fn is_secret_variable(name: &str, value: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(&format!("(?i){SECRET_WORDS}|key")).ok());
    NAME.iter().any(|words| words.is_match(name)) || IN_TEXT.iter().any(|secret| secret.is_match(value))
}

/// Each finds a secret after its first group.
pub(super) static IN_TEXT: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let value = r#"(?:'[^']*'|"[^"]*"|[^\s'"&;{][^\s'"&;]*)"#;
    let patterns = [
        r"(://[^/\s:@]*:)[^/\s]*(?<end>@)".into(),
        r"([?&][\w.-]+=)[^\s&#{'\x22]+".into(),
        format!(r#"((?:{SECRET_WORDS})["']?\s*[=:]\s*(?:bearer\s+|basic\s+)?){value}"#),
        format!(r"((?:\bbearer|(?:^|\s)--?[\w-]*(?:{SECRET_WORDS})|identified by|password)\s+){value}"),
        r"((?:^|\s)(?:-u|--user)[ =]\S*?:)\S+".into(),
    ];
    patterns.iter().filter_map(|pattern| Regex::new(&format!("(?i){pattern}")).ok()).collect()
});

/// Hides card numbers, a URL's password and query values, and whatever follows a word such as `password`.
pub(super) fn without_secrets(text: &str) -> String {
    let hide = |text: String, secret: &Regex| secret.replace_all(&text, format!("${{1}}{HIDDEN}${{end}}")).into_owned();
    mask_cards(&IN_TEXT.iter().fold(text.into(), hide)).into()
}
