//! The kinds of case, their ids and statuses, and what an operator may do to each.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::{Misspelt, serde_as_text};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    Display,
    EnumString,
    EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CaseKind {
    Visa,
    Job,
    Ingest,
    Flow,
    /// Of a type that the configuration defines.
    User,
}

pub struct KindFacts {
    /// Empty where each type has its own.
    pub prefix: &'static str,
    pub title: &'static str,
    /// Each action that it has, with the statuses that allow it.
    pub actions: &'static [(CaseAction, &'static [CaseStatus])],
    /// What `case retry --anyway` overrides, if anything.
    pub anyway: Option<&'static str>,
}

impl CaseKind {
    /// The kind of which each case has a lane of its own.
    pub const WITH_LANE: Self = Self::Job;

    pub fn has_lane(self) -> bool {
        self == Self::WITH_LANE
    }

    pub fn facts(self) -> KindFacts {
        use {CaseAction::*, CaseStatus::*};
        const RUN: &[(CaseAction, &[CaseStatus])] =
            &[(Stop, &[Active]), (Reactivate, &[Stopped]), (Retry, &[Failed]), (Cancel, &[Active, Stopped])];
        const JOB: &[(CaseAction, &[CaseStatus])] = &[
            (Activate, &[Draft, PendingActivation]),
            (Stop, &[Active]),
            (Change, &[Draft, Stopped]),
            (Reactivate, &[Stopped]),
            (Retry, &[Active, Stopped, PendingCompletion]),
            (Cancel, &[Draft, PendingActivation, Active, Stopped, PendingCompletion]),
            (Finalise, &[Stopped, PendingCompletion]),
        ];
        const USERS: &[(CaseAction, &[CaseStatus])] = &[
            (Stop, &[Active, PendingWait, PendingAssignment]),
            (Reactivate, &[Stopped]),
            (Retry, &[Active]),
            (RunNow, &[PendingWait]),
            (Cancel, &[Active, PendingWait, PendingAssignment, Stopped]),
        ];
        let (prefix, title, actions, anyway) = match self {
            Self::Visa => ("BQ", "BatchQ", RUN, None),
            Self::Job => ("BJ", "Batch Job", JOB, None),
            Self::Ingest => ("IN", "Ingestion", RUN, Some("though a duplicate, or older than the rows")),
            Self::Flow => ("DF", "Data flow", RUN, Some("though overtaken, or its parent has gone on")),
            Self::User => ("", "User-defined", USERS, Some("open a cancelled subcase anew")),
        };
        KindFacts { prefix, title, actions, anyway }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CaseId {
    pub kind: CaseKind,
    pub prefix: Prefix,
    pub number: i64,
}

/// The capital letters with which a case's id starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Prefix([u8; 8]);

impl Prefix {
    pub fn kind(self) -> CaseKind {
        CaseKind::iter().find(|kind| kind.facts().prefix == self.as_str()).unwrap_or(CaseKind::User)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl FromStr for Prefix {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let mut letters = [0; 8];
        let is_word = !text.is_empty() && text.bytes().all(|letter| letter.is_ascii_alphabetic());
        let place = letters
            .get_mut(..text.len())
            .filter(|_| is_word)
            .ok_or_else(|| Misspelt::new(text, "one to eight letters"))?;
        place.copy_from_slice(text.as_bytes());
        Ok(Self(letters.map(|letter| letter.to_ascii_uppercase())))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

serde_as_text!(Prefix);

impl CaseId {
    /// For one of batchq's own kinds.
    pub fn new(kind: CaseKind, number: i64) -> Self {
        Self { kind, prefix: kind.facts().prefix.parse().unwrap_or_default(), number }
    }

    /// The case whose tracker is this lane of the jobs queue.
    pub fn of_tracker(lane: i64) -> Self {
        Self::new(CaseKind::WITH_LANE, lane)
    }

    /// The lane of its tracker, if it has one. To retry such a case is to requeue its records.
    pub fn tracker(self) -> Option<i64> {
        self.kind.has_lane().then_some(self.number)
    }
}

impl fmt::Display for CaseId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.prefix, self.number)
    }
}

impl FromStr for CaseId {
    type Err = Misspelt;

    fn from_str(text: &str) -> Result<Self, Misspelt> {
        let parse = || {
            let (prefix, number) = text.trim().split_once('-')?;
            let prefix: Prefix = prefix.parse().ok()?;
            Some(Self { kind: prefix.kind(), prefix, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| Misspelt::new(text, "a case id such as BQ-12, BJ-3 or IN-7"))
    }
}

serde_as_text!(CaseId);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, strum::IntoStaticStr)]
pub enum CaseStatus {
    #[strum(to_string = "Open-Initialise")]
    Draft,
    #[strum(to_string = "Pending-Activation")]
    PendingActivation,
    #[strum(to_string = "Open-Active")]
    Active,
    #[strum(to_string = "Pending-Wait")]
    PendingWait,
    #[strum(to_string = "Pending-Assignment")]
    PendingAssignment,
    #[strum(to_string = "Open-Stopped")]
    Stopped,
    #[strum(to_string = "Pending-Completion")]
    PendingCompletion,
    #[strum(to_string = "Resolved-Completed")]
    Completed,
    #[strum(to_string = "Resolved-Failed")]
    Failed,
    #[strum(to_string = "Resolved-Cancelled")]
    Cancelled,
}

serde_as_text!(CaseStatus);

impl FromStr for CaseStatus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::iter().find(|status| <&str>::from(status).eq_ignore_ascii_case(text)).ok_or_else(|| {
            format!("a case's status is one of {}", Vec::from_iter(Self::iter().map(<&str>::from)).join(", "))
        })
    }
}

impl CaseStatus {
    pub fn is_resolved(self) -> bool {
        self >= Self::Completed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum CaseAction {
    Activate,
    Stop,
    Change,
    Reactivate,
    Retry,
    Cancel,
    Finalise,
    #[strum(to_string = "run-now")]
    RunNow,
}

impl CaseAction {
    /// The status that it gives a read, an ingestion or a flow's run.
    pub fn leads_to(self) -> CaseStatus {
        match self {
            Self::Stop => CaseStatus::Stopped,
            Self::Cancel => CaseStatus::Cancelled,
            _ => CaseStatus::Active,
        }
    }

    /// Why the action is refused, if it is.
    pub fn refusal(self, case: CaseId, status: CaseStatus) -> Option<String> {
        let needs = |kind: CaseKind| Some(kind.facts().actions.iter().find(|(action, _)| *action == self)?.1);
        let Some(allowed) = needs(case.kind) else {
            let kinds: Vec<_> =
                CaseKind::iter().filter(|kind| needs(*kind).is_some()).map(|kind| kind.facts().title).collect();
            return Some(format!("{self} is for {} cases, and {case} is not one", kinds.join(" and ")));
        };
        let names: Vec<String> = allowed.iter().map(ToString::to_string).collect();
        (!allowed.contains(&status)).then(|| format!("{case} is {status}; {self} needs {}", names.join(" or ")))
    }
}
