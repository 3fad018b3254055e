//! What waits for a person.

use serde::Serialize;

use super::{Intent, Misspelt, RecordChoice, Release, Time, Topic};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WorkItem {
    #[serde(flatten)]
    pub topic: Topic,
    pub why: String,
    pub due: Option<Time>,
    pub owner: Option<String>,
    pub since: Time,
    pub amount: Option<String>,
    pub currency: Option<String>,
    /// What a person can do about it.
    pub actions: Vec<String>,
}

impl WorkItem {
    pub fn new(topic: Topic, why: String, since: Time, due: Option<Time>, actions: Vec<String>) -> Self {
        Self { topic, why, due, owner: None, since, amount: None, currency: None, actions }
    }
}

impl Intent {
    /// One of a work item's actions.
    pub fn on(topic: Topic, action: &str) -> Result<Self, Misspelt> {
        let record = |id| RecordChoice::Ids(vec![id]);
        Ok(match (topic, action) {
            (Topic::Dispute(dispute), _) => Self::Act { dispute, action: action.into() },
            (Topic::Case(case), _) => Self::TakeAction { case, action: action.into(), data: None },
            (Topic::Record(id), "retry") => Self::Retry(record(id), Release::default()),
            (Topic::Record(id), "dismiss") => Self::Dismiss(record(id)),
            (Topic::Record(_), _) => return Err(Misspelt::new(action, "an action on a record: retry or dismiss")),
            (Topic::Approval(id), "approve") => Self::Approve(id),
            (Topic::Approval(id), "reject") => Self::Reject(id),
            (Topic::Approval(_), _) => {
                return Err(Misspelt::new(action, "an action on an approval: approve or reject"));
            }
        })
    }

    pub fn on_each(topics: &[Topic], action: &str) -> Result<Self, Misspelt> {
        let ids = topics.iter().map(|topic| if let Topic::Record(id) = topic { Some(*id) } else { None });
        let mut intents = topics.iter().map(|topic| Self::on(*topic, action)).collect::<Result<Vec<_>, _>>()?;
        Ok(match (ids.collect(), intents.as_slice()) {
            (Some(ids), [Self::Retry(..), ..]) => Self::Retry(RecordChoice::Ids(ids), Release::default()),
            (Some(ids), [Self::Dismiss(_), ..]) => Self::Dismiss(RecordChoice::Ids(ids)),
            (_, [_]) => intents.remove(0),
            _ => Self::Each(intents),
        })
    }
}
