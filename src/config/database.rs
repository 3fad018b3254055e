//! Which database a URL names.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::PostgresUrl;

/// sqlite://FILE or postgres://…. It is shown without its password.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum DatabaseUrl {
    Sqlite(PathBuf),
    Postgres(PostgresUrl),
}

impl DatabaseUrl {
    /// One file can have several paths.
    pub fn is(&self, other: &Self) -> bool {
        self == other
            || matches!((self, other), (Self::Sqlite(one), Self::Sqlite(other))
                if one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other)))
    }

    /// The same for every path to one file.
    pub fn address(&self) -> String {
        match self {
            Self::Sqlite(path) => path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string(),
            _ => self.to_string(),
        }
    }

    /// Where it is a file.
    pub(super) fn file(&self) -> Option<&Path> {
        if let Self::Sqlite(path) = self { Some(path) } else { None }
    }

    pub(super) fn anchor(&mut self, folder: &Path) {
        match self {
            Self::Sqlite(path) => *path = folder.join(&*path),
            Self::Postgres(url) => url.anchor(folder),
        }
    }
}

impl FromStr for DatabaseUrl {
    type Err = String;

    // The errors never quote the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(path) = text.strip_prefix("sqlite://").or_else(|| text.strip_prefix("sqlite:")) {
            let (path, options) = path.split_once('?').unwrap_or((path, ""));
            if let Some(option) = options.split('&').find(|option| !matches!(*option, "" | "mode=rw" | "mode=rwc")) {
                return Err(format!("batchq cannot follow the database URL's option {option}; take it out"));
            }
            return match path {
                "" | ":memory:" => Err("a SQLite database needs a file, as in sqlite://batchq.db".into()),
                path => Ok(Self::Sqlite(path.into())),
            };
        }
        if text.starts_with("postgres://") || text.starts_with("postgresql://") {
            return text.parse().map(Self::Postgres);
        }
        Err("a database URL starts with sqlite:// or postgres://".into())
    }
}

impl TryFrom<String> for DatabaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres(url) => url.fmt(f),
        }
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
