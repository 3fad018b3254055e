//! The things that a person can find, take on and write notes about.

use std::{fmt, ops::Range, sync::LazyLock};

use regex::{Captures, Regex};
use serde::Serialize;

use super::{ApprovalId, CaseId, CaseKind, DisputeKey, Prefix, RecordId, Role, RowName, RowSource, VisaCaseNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Subject {
    Dispute(DisputeKey),
    Case(CaseId),
    Record(RecordId),
    Approval(ApprovalId),
}

impl Subject {
    pub fn kind(self) -> &'static str {
        self.into()
    }

    /// As its own commands take it. An approval's number alone would pass for a record's.
    pub fn id(self) -> String {
        match self {
            Self::Dispute(key) => key.visa_case_number.to_string(),
            Self::Record(id) => id.to_string(),
            Self::Case(_) | Self::Approval(_) => self.to_string(),
        }
    }

    /// `record 7`, `case RF-1` or `approval 3`.
    pub fn in_words(self) -> String {
        let id = if let Self::Approval(id) = self { id.to_string() } else { self.id() };
        format!("{} {id}", self.kind())
    }

    /// The record or the case that a case's `created_by` names.
    pub fn opener(by: &str) -> Option<Self> {
        if let Some(row) = by.strip_prefix("call ") {
            return match RowName::of(row).source {
                RowSource::Record(id) => Some(Self::Record(id)),
                RowSource::Run { case, .. } => Some(Self::Case(case)),
                RowSource::Single => None,
            };
        }
        match by.strip_prefix("record ") {
            Some(rest) => rest.split_once(" of ")?.0.parse().ok().map(Self::Record),
            // An operator's name may look like the id of a user's case.
            None => by.parse().ok().filter(|id: &CaseId| id.kind != CaseKind::User).map(Self::Case),
        }
    }

    /// The records, approvals and cases that a text names, each with its place. `prefixes` are those of users' cases.
    pub fn mentioned(text: &str, prefixes: &[Prefix]) -> Vec<(Range<usize>, Self)> {
        static ID: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"(?-u:\b)(?:([Rr]ecord|[Aa]pproval)[ /]([0-9]+)|[A-Z]{1,8}-[0-9]+)(?-u:\b)").ok()
        });
        let read = |found: Captures| {
            let subject = match found.get(1) {
                Some(kind) => Self::readings(&format!("{}/{}", kind.as_str(), &found[2])).pop()?,
                None => {
                    let is_known = |id: &CaseId| id.kind != CaseKind::User || prefixes.contains(&id.prefix);
                    Self::Case(found[0].parse().ok().filter(is_known)?)
                }
            };
            Some((found.get(0)?.range(), subject))
        };
        ID.iter().flat_map(|id| id.captures_iter(text)).filter_map(read).collect()
    }

    /// All that the text could name.
    pub fn readings(text: &str) -> Vec<Self> {
        let (kind, id) = text.trim().split_once('/').unwrap_or(("", text));
        let Ok(RecordId(number)) = id.parse() else { return Vec::from_iter(text.parse().map(Self::Case)) };
        let dispute = |role| Self::Dispute(DisputeKey { visa_case_number: VisaCaseNumber(number), role });
        match kind.to_lowercase().as_str() {
            "" => vec![dispute(Role::Issuer), dispute(Role::Acquirer), Self::Record(RecordId(number))],
            "dispute" => vec![dispute(Role::Issuer), dispute(Role::Acquirer)],
            "record" => vec![Self::Record(RecordId(number))],
            "approval" => vec![Self::Approval(ApprovalId(number))],
            role => Vec::from_iter(role.parse().map(dispute)),
        }
    }
}

/// It has one reading.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Dispute(key) => write!(f, "{}/{}", key.role, key.visa_case_number),
            Self::Case(id) => id.fmt(f),
            Self::Record(id) => write!(f, "record/{id}"),
            Self::Approval(id) => write!(f, "approval/{id}"),
        }
    }
}

impl Serialize for Subject {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let role = if let Self::Dispute(key) = self { Some(key.role) } else { None };
        serde_json::json!({ "id": self.id(), "kind": self.kind(), "role": role }).serialize(serializer)
    }
}

/// Something that a search has found.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hit {
    #[serde(flatten)]
    pub subject: Subject,
    /// What of it fits the text.
    pub matched: String,
    pub status: String,
    pub summary: String,
    /// The number that tells its whole story, where it is a part of one.
    #[serde(skip)]
    pub story: Option<String>,
}
