//! `queue try`: what a queue's handler would make of a payload. Nothing is sent, run or stored.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::Service;
use crate::{
    engine::{Failure, NewRecord},
    handlers::{Input, UsersHandler},
    model::{QueueName, RecordId},
};

impl Service {
    pub fn try_payload(&self, name: &QueueName, key: Option<String>, payload: &str) -> Result<Value> {
        let queue = self.config.queue(name);
        let handler = queue.handler.with_context(|| format!("there is no [queues.{name}] with a handler"))?;
        let payload: Value =
            serde_json::from_str(payload).map_err(|error| anyhow!("the payload is not JSON: {error}"))?;
        let mut record = NewRecord::new(key, payload.to_string());
        if queue.mask {
            record.mask()?;
        }
        let input =
            Input { id: RecordId(0), key: record.key.as_deref(), attempt: 1, payload: &record.payload, has_row: false };
        let handler = UsersHandler::new(&self.groups, &handler).in_group(queue.access_group.as_deref());
        handler.show(input).map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => anyhow!("the record would fail with {}: {failure}", failure.cause),
            Err(other) => other,
        })
    }
}
