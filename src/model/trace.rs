//! Where work came from, and what followed from it.

use serde::{Deserialize, Serialize};

use super::{CaseStatus, Status, Subject, Time, mask_cards};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TraceKind {
    File,
    Mail,
    Request,
    Message,
    /// Of a table that a listener reads.
    Row,
    Listener,
    Schedule,
    /// An operator, or batchq itself.
    Sender,
    Flow,
    Record,
    Case,
    Dispute,
    /// Those that there is no room for.
    More,
}

/// What a record was made of. It is stored with the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub kind: TraceKind,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<i64>,
}

impl Provenance {
    const MAX_NAME: usize = 200;

    /// The name is masked, and cut to length.
    pub fn new(kind: TraceKind, name: &str) -> Self {
        let name = mask_cards(&name[..name.floor_char_boundary(8 * Self::MAX_NAME)]);
        Self { kind, name: name[..name.floor_char_boundary(Self::MAX_NAME)].into(), line: None }
    }

    pub fn at_line(&self, line: i64) -> Self {
        Self { line: Some(line), ..self.clone() }
    }
}

impl std::fmt::Display for Provenance {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.line {
            Some(line) => write!(f, "{} line {line}", self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum TraceStatus {
    Record(Status),
    Case(CaseStatus),
    Words(String),
}

/// One thing in a trace. Its parent comes before it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TraceNode {
    pub kind: TraceKind,
    pub id: String,
    /// Its parent's `id`.
    pub parent: Option<String>,
    pub status: TraceStatus,
    pub at: Time,
    pub ended_at: Option<Time>,
    /// Its queue, type or listener.
    pub name: String,
    /// Its key, line, outcome or error.
    pub detail: String,
    pub file: Option<String>,
    pub line: Option<i64>,
    /// 0 for an origin.
    pub depth: usize,
    #[serde(skip)]
    pub subject: Option<Subject>,
    /// It is the one that was asked about.
    #[serde(skip)]
    pub is_traced: bool,
}

impl TraceNode {
    pub fn new(kind: TraceKind, id: impl ToString, status: TraceStatus, at: Time) -> Self {
        Self {
            kind,
            id: id.to_string(),
            parent: None,
            status,
            at,
            ended_at: None,
            name: String::new(),
            detail: String::new(),
            file: None,
            line: None,
            depth: 0,
            subject: None,
            is_traced: false,
        }
    }
}
