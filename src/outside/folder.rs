//! The names and versions of files in a folder that someone else writes to.

use std::{fmt, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};

/// A relative path with no way up, written with single forward slashes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(String);

impl TryFrom<String> for FileName {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let name = written.trim().replace('\\', "/");
        let parts: Vec<&str> = name.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if name.starts_with('/') || name.get(1..3) == Some(":/") || parts.contains(&"..") {
            return Err(format!("the file name `{name}` leaves the folder; name files relative to it, without `..`"));
        }
        if parts.is_empty() || name.contains('\0') {
            return Err(format!("`{}` is not a file name", name.escape_debug()));
        }
        Ok(Self(parts.join("/")))
    }
}

impl FileName {
    /// A name from a folder's own listing.
    pub fn listed(name: String) -> Self {
        Self(name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For `a.csv.gz`: `a.csv.gz.tok`, `a.csv.tok` and `a.tok`.
    pub fn tokens(&self) -> Vec<FileName> {
        let path = Path::new(&self.0);
        let packed =
            path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz") || end.eq_ignore_ascii_case("zip"));
        let bare = packed.then(|| path.with_extension("").with_extension("tok"));
        let paths = [path.with_added_extension("tok"), path.with_extension("tok")].into_iter().chain(bare);
        let mut tokens: Vec<_> = paths.map(|path| Self(path.to_string_lossy().into_owned())).collect();
        tokens.dedup();
        tokens
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Tells a file from a later one of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    pub modified: SystemTime,
    pub size: u64,
    /// Where the time is too coarse, a number that changes with the content.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<u32>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> FileName {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_name_cannot_leave_the_folder() {
        for text in ["../a", "a/../../b", "/a", "..\\a", "C:\\a", "", "."] {
            assert!(FileName::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_token_is_appended_or_replaces_the_extension() {
        assert_eq!(name("eu/a.1.csv").tokens(), ["eu/a.1.csv.tok", "eu/a.1.tok"].map(name));
        assert_eq!(name("a.csv.gz").tokens(), ["a.csv.gz.tok", "a.csv.tok", "a.tok"].map(name));
    }
}
