//! What an operator's questions and changes are made of, and their answers.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::*;

/// A refusal or failure in plain words, with its remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    pub field: Option<JobField>,
}

/// One page of a list: the rows that follow `after` in the list's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Paging<K> {
    pub after: Option<K>,
    pub order: Direction,
    pub limit: usize,
}

impl<K> Paging<K> {
    pub fn first(limit: usize, order: Direction) -> Self {
        Self { after: None, order, limit }
    }

    pub fn all() -> Self {
        Self::first(usize::MAX, Direction::Ascending)
    }

    /// The same page, by another type of key.
    pub fn keyed<L>(self, key: fn(K) -> Option<L>) -> Paging<L> {
        Paging { after: self.after.and_then(key), order: self.order, limit: self.limit }
    }
}

/// Records, cases and audit entries ascend with age of arrival; disputes by number, or by deadline when filtered on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    #[default]
    Ascending,
    Descending,
}

impl Direction {
    pub fn opposite(self) -> Self {
        if self == Self::Ascending { Self::Descending } else { Self::Ascending }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum ExportFormat {
    Csv,
    Json,
    /// As the command line prints a page.
    #[strum(to_string = "txt")]
    Text,
}

/// All that is known of one case, dispute or record.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Story {
    pub case: Option<Case>,
    pub disputes: Vec<DisputeDetail>,
    pub records: Vec<RecordDetail>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Done {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<RequeueId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<CaseId>,
    /// Nothing has been changed yet: it waits for a second operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalId>,
    /// For opening a case: its key had one already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub already_open: Option<bool>,
    /// Each node's answer to a reload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Vec<Reloaded>>,
    #[serde(flatten)]
    pub erasure: Option<Erasure>,
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn is_refused(&self) -> bool {
        self.nodes.iter().flatten().any(|node| node.refused.is_some())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DryRun {
    pub count: i64,
    /// The totals, a sentence each.
    pub summary: Vec<String>,
    pub records: Vec<Forecast>,
}

/// What would happen to one record.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub id: Option<RecordId>,
    pub key: Option<String>,
    /// `None` where only running the handler could tell.
    pub succeeds: Option<bool>,
    pub outcome: String,
}

/// What a console knows from its start.
#[derive(Clone, Debug, Default)]
pub struct Session {
    pub user: String,
    pub environment: Option<String>,
    pub zone: Zone,
    /// Why this session may not act, if it may not.
    pub read_only: Option<String>,
    /// What the configuration defines.
    pub parts: Vec<PartName>,
    /// Of the ids of its own types of case.
    pub prefixes: Vec<Prefix>,
    /// Each with the columns of its types.
    pub baskets: BTreeMap<String, BTreeSet<String>>,
}

impl Session {
    pub fn is_production(&self) -> bool {
        let name = self.environment.as_deref().unwrap_or_default().to_lowercase();
        ["prod", "prd", "live"].iter().any(|start| name.starts_with(start))
    }
}
