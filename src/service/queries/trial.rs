//! What a queue's handler would make of a payload, a flow of its rows, and a listener of a file. Nothing is sent or stored.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use crate::{
    engine::{Failure, NewRecord, Policy, PriorityRule, Work},
    files::{Columns, FileTable, Input},
    flows::read_through,
    handlers::{HandlerInput, UsersHandler},
    ingest::{FileListener, try_rows},
    model::{FileFormat, FileTrial, FlowTrial, QueueName, RecordId, StubName},
    service::Service,
    store::acting,
};

impl Service {
    /// For a handler's work that no record has asked for.
    pub(in crate::service) fn own_work(&self) -> Work {
        let mut work = Work::new(&self.db, Policy::USERS.timeout, &[]);
        work.apis = Some(self.apis.clone());
        work
    }

    /// On this row, or else on the first of its select.
    pub async fn try_flow(&self, name: &str, set: &[String], row: Option<&str>) -> Result<FlowTrial> {
        acting(self.flows.dry_run(&mut self.own_work(), name, set, row)).await
    }

    /// The settings that are `given` come before those of the listener and the flow.
    pub async fn try_file(
        &self,
        file: &Path,
        listener: Option<&str>,
        flow: Option<&str>,
        given: &FileFormat,
    ) -> Result<FileTrial> {
        let listener = listener.map(|name| FileListener::named(&self.config, name)).transpose()?;
        let mut input = Input::at(file);
        if let Some(listener) = &listener {
            input = listener.opened([Ok(input)].into_iter(), self.db.now())?.remove(0);
        }
        let listeners = listener.as_ref().map(|listener| listener.settings.format.clone()).unwrap_or_default();
        let format = given.or(&listeners);
        Ok(match (flow.or(listener.as_ref().and_then(|listener| listener.settings.flow.as_deref())), &listener) {
            (Some(flow), _) => self.flows.try_file(&mut self.own_work(), flow, &input, [given, &listeners]).await?,
            (None, Some(listener)) => try_rows(listener, &input, &format),
            (None, None) => {
                read_through(FileTable::of(&input, &format, &Columns::ANY), |row| Ok(Some(row.to_object().into())))
            }
        })
    }

    pub fn try_payload(&self, name: &QueueName, key: Option<String>, payload: &str) -> Result<Value> {
        let queue = self.config.queue(name);
        let handler = queue.handler.with_context(|| format!("there is no [queues.{name}] with a handler"))?;
        let payload: Value =
            serde_json::from_str(payload).map_err(|error| anyhow!("the payload is not JSON: {error}"))?;
        let mut record = NewRecord::new(key, payload.to_string());
        record.check().context("the payload is refused")?;
        if queue.mask {
            record.mask();
        }
        let input = HandlerInput { key: record.key.as_deref(), ..HandlerInput::new(RecordId(0), &record.payload) };
        let handler = UsersHandler::new(&self.groups, &handler, StubName::of("queues", name))
            .in_group(queue.access_group.as_deref());
        let mut shown = handler.show(input).map_err(|error| match error.downcast::<Failure>() {
            Ok(failure) => anyhow!("the record would fail with {}: {failure}", failure.cause),
            Err(other) => other,
        })?;
        if let (Some(rule), Some(fields)) = (PriorityRule::of(&self.config, name), shown.as_object_mut()) {
            let priority =
                rule.apply(input.key, input.payload, self.db.now()).context("its priority cannot be worked out")?;
            fields.insert("priority".into(), priority.0.into());
        }
        Ok(shown)
    }
}
