//! What waits for a person.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{AssignmentAction, Intent, Misspelt, Priority, RecordChoice, Release, Subject, Time};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkItem {
    #[serde(flatten)]
    pub subject: Subject,
    pub why: String,
    pub due: Option<Time>,
    pub priority: Priority,
    pub owner: Option<String>,
    pub since: Time,
    pub amount: Option<String>,
    pub currency: Option<String>,
    /// What a person can do about it.
    pub actions: Vec<String>,
    /// For a case: whose it is, and what its type's `columns` give.
    pub basket: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub columns: Map<String, Value>,
}

/// Which of the work is listed, and in what order.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct WorkFilter {
    /// Only the cases that are assigned to this basket
    #[arg(long)]
    pub basket: Option<String>,
    /// By this one of the case types' `columns`, least first, in place of the deadline
    #[arg(long, value_name = "COLUMN")]
    pub sort: Option<String>,
    /// Greatest first
    #[arg(long, requires = "sort")]
    pub reverse: bool,
}

impl WorkItem {
    pub fn new(subject: Subject, why: String, since: Time, due: Option<Time>, actions: Vec<String>) -> Self {
        Self {
            subject,
            why,
            due,
            priority: Priority::default(),
            owner: None,
            since,
            amount: None,
            currency: None,
            actions,
            basket: None,
            columns: Map::new(),
        }
    }
}

impl Intent {
    /// One of a work item's actions.
    pub fn on(subject: Subject, action: &str) -> Result<Self, Misspelt> {
        let record = |id| RecordChoice::Ids(vec![id]);
        Ok(match (subject, action) {
            (Subject::Dispute(dispute), _) => Self::Act { dispute, action: action.into() },
            (Subject::Case(case), _) => Self::TakeAction(AssignmentAction { case, action: action.into(), data: None }),
            (Subject::Record(id), "retry") => Self::Retry(record(id), Release::default()),
            (Subject::Record(id), "dismiss") => Self::Dismiss(record(id)),
            (Subject::Record(_), _) => return Err(Misspelt::new(action, "an action on a record: retry or dismiss")),
            (Subject::Approval(id), "approve") => Self::Approve(id),
            (Subject::Approval(id), "reject") => Self::Reject(id),
            (Subject::Approval(_), _) => {
                return Err(Misspelt::new(action, "an action on an approval: approve or reject"));
            }
        })
    }

    pub fn on_each(subjects: &[Subject], action: &str) -> Result<Self, Misspelt> {
        let ids = subjects.iter().map(|subject| if let Subject::Record(id) = subject { Some(*id) } else { None });
        let mut intents = subjects.iter().map(|subject| Self::on(*subject, action)).collect::<Result<Vec<_>, _>>()?;
        Ok(match (ids.collect(), intents.as_slice()) {
            (Some(ids), [Self::Retry(..), ..]) => Self::Retry(RecordChoice::Ids(ids), Release::default()),
            (Some(ids), [Self::Dismiss(_), ..]) => Self::Dismiss(RecordChoice::Ids(ids)),
            (_, [_]) => intents.remove(0),
            _ => Self::Each(intents),
        })
    }
}
