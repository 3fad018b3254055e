//! Time zones, by the system's own data.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Mutex};

use jiff::tz::{self, TimeZone};

use super::{Misspelt, locked, serde_as_text};

/// Only the name is kept, so a process that runs for months follows an update of the system's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone(&'static str);

impl Default for Zone {
    fn default() -> Self {
        Self::UTC
    }
}

impl Zone {
    pub const UTC: Self = Self("UTC");

    pub fn of_system() -> Self {
        iana_time_zone::get_timezone().ok().and_then(|name| name.parse().ok()).unwrap_or(Self::UTC)
    }

    pub fn name(self) -> &'static str {
        self.0
    }

    /// Such as BST.
    pub fn abbreviation(self, at: jiff::Timestamp) -> String {
        self.rules().to_offset_info(at).abbreviation().to_owned()
    }

    pub fn rules(self) -> TimeZone {
        if self == Self::UTC { TimeZone::UTC } else { rules(self.0).unwrap_or(TimeZone::UTC) }
    }
}

/// Debian keeps old names, such as US/Eastern, in a package that is often not installed.
fn rules(name: &str) -> Option<TimeZone> {
    tz::db().get(name).or_else(|_| tz::TimeZoneDatabase::bundled().get(name)).ok()
}

impl FromStr for Zone {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let name = rules(text).and_then(|rules| Some(rules.iana_name()?.to_owned()));
        let name = name.ok_or_else(|| Misspelt::new(text, "a time zone such as Europe/London"))?;
        // A file may name one in every row, so each is kept only once.
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = locked(&NAMES);
        let kept = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
        names.insert(kept);
        Ok(Self(kept))
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

serde_as_text!(Zone);
