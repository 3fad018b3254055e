//! Working a record's priority out from its payload.

use std::{borrow::Cow, sync::Arc};

use serde_json::json;

use crate::{
    config::Config,
    model::{Priority, QueueName, Time, Zone},
    rules::{Calendars, Expression, ExpressionError, Scope},
};

/// A queue's `priority`.
#[derive(Debug)]
pub struct PriorityRule {
    expression: Expression,
    zone: Zone,
    calendars: Arc<Calendars>,
}

impl PriorityRule {
    pub fn of(config: &Config, queue: &QueueName) -> Option<Self> {
        let queue = config.queues.get(queue)?;
        let expression = queue.priority.clone()?;
        Some(Self {
            expression,
            zone: config.zone_of(queue.access_group.as_deref()),
            calendars: config.calendars.clone(),
        })
    }

    pub fn apply(&self, key: Option<&str>, payload: &str, now: Time) -> Result<Priority, ExpressionError> {
        let payload = serde_json::from_str(payload).map_err(|_| self.expression.error("the payload is not JSON"))?;
        let scope =
            Scope::owning(payload, self.zone, &self.calendars).with("record", Cow::Owned(json!({ "key": key })));
        self.expression.priority(&scope.at(now))
    }
}
