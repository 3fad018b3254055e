//! `[access]` and `[attention]`: who may act, and who is told.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Address, period::PeriodSetting};
use crate::model::{AlertEvent, DAY, Guarded, HOUR, QueueName};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Access {
    /// The users and groups who may act. Without the key, everyone may.
    pub operators: Option<Vec<String>>,
    pub approve: Option<ApprovalConfig>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ApprovalConfig {
    pub actions: Vec<Guarded>,
    /// An action on so many records or fewer needs nobody else.
    pub over: usize,
    #[serde(with = "PeriodSetting")]
    pub expires: Duration,
}

impl Default for ApprovalConfig {
    fn default() -> Self {
        Self {
            actions: vec![Guarded::Retry, Guarded::Replay, Guarded::Goto, Guarded::Hold, Guarded::Dismiss],
            over: 0,
            expires: DAY,
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AttentionConfig {
    /// The user's queue that receives the notices.
    pub queue: Option<QueueName>,
    pub email: Vec<Address>,
    events: Option<Vec<AlertEvent>>,
    #[serde(with = "PeriodSetting")]
    pub(super) remind_every: Option<Duration>,
    /// How long an item must be away before it has cleared.
    #[serde(with = "PeriodSetting")]
    pub clear_after: Duration,
    #[serde(with = "PeriodSetting")]
    pub visa_unread: Duration,
    #[serde(with = "PeriodSetting")]
    pub deadline_within: Duration,
    #[serde(with = "PeriodSetting")]
    pub backlog_age: Duration,
    /// How long anything may keep PostgreSQL from removing dead rows.
    #[serde(with = "PeriodSetting")]
    pub snapshot_age: Duration,
}

impl Default for AttentionConfig {
    fn default() -> Self {
        Self {
            queue: None,
            email: Vec::new(),
            events: None,
            remind_every: None,
            clear_after: Duration::from_secs(60),
            visa_unread: DAY * 2,
            deadline_within: DAY * 3,
            backlog_age: HOUR,
            snapshot_age: HOUR,
        }
    }
}

impl AttentionConfig {
    pub fn has_listeners(&self) -> bool {
        self.queue.is_some() || !self.email.is_empty()
    }

    pub fn sends(&self, event: AlertEvent) -> bool {
        match (&self.events, event) {
            (Some(events), _) => events.contains(&event),
            (None, AlertEvent::Reminder) => self.remind_every.is_some(),
            (None, _) => event != AlertEvent::Cleared,
        }
    }

    pub fn remind_every(&self) -> Option<Duration> {
        self.sends(AlertEvent::Reminder).then(|| self.remind_every.unwrap_or(HOUR))
    }
}
