//! What every transaction on users' cases works with.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{
    case::{LoadedCase, bad_data},
    definitions::Definitions,
    stored::{CaseBody, StoredCase},
};
use crate::{
    config::{CaseConfig, Config, HandlerKind},
    engine::{CaseTypes, Failure, Ticket, cases::places},
    model::{CaseId, MAX_KEY_BYTES, State, check_key, key_text, mask_cards},
    rules::Scope,
    store::{Db, Json, Tx, without_nul},
};

#[derive(Clone)]
pub struct UserCases {
    pub db: Db,
    pub config: Arc<Config>,
    pub definitions: Definitions,
    /// The version of its calendars.
    pub calendars: i64,
    /// The other types, whose cases can be subcases.
    pub others: CaseTypes,
}

impl UserCases {
    pub fn definition(&self, name: &str) -> Result<&Arc<CaseConfig>, Failure> {
        self.config.cases.get(name).ok_or_else(|| {
            Failure::new("case-type-unknown", format!("there is no [cases.{name}] in the configuration"))
        })
    }

    pub fn key_of(&self, definition: &CaseConfig, data: &Value) -> Result<Option<String>, Failure> {
        let Some(expression) = &definition.key else { return Ok(None) };
        let value = expression.value(&Scope::of(data, self.config.timezone, &self.config.calendars));
        let value = value.map_err(|error| bad_data(format!("the data has no key: {error}")))?;
        let key = key_text(&value).map(|key| without_nul(key.trim()));
        let Some(key) = key.filter(|key| check_key(Some(key)).is_ok()) else {
            return Err(bad_data(format!(
                "the data has no key: `{expression}` must be a number, or text of up to {MAX_KEY_BYTES} bytes"
            )));
        };
        match definition.mask && mask_cards(&key) != key {
            true => Err(bad_data("the key is a card number, and masked it could not be told from another")),
            false => Ok(Some(key)),
        }
    }

    /// For a record that has not completed. A failed statement is rolled back, but a failed call may have been acted on.
    pub fn may_have_had_effect(&self, ticket: &Ticket) -> bool {
        let handler = self.config.queues.get(&ticket.queue).and_then(|queue| queue.handler.as_ref());
        let is_undone =
            handler.is_some_and(|handler| matches!(handler.kind, HandlerKind::Sql(_) | HandlerKind::Case(_)));
        ticket.may_have_worked() || ticket.state == State::Investigate || (ticket.has_been_tried() && !is_undone)
    }

    /// Those of these cases that exist.
    pub async fn load(&self, tx: &mut Tx, ids: Vec<CaseId>) -> Result<Vec<LoadedCase>> {
        let found: Vec<(StoredCase, Json<CaseBody>)> = places::load(tx, ids).await?;
        let mut cases = Vec::new();
        for (row, Json(body)) in found {
            let definition = self.definitions.get(tx, &row.progress.definition).await?;
            cases.push(LoadedCase::stored(row, body, definition));
        }
        Ok(cases)
    }

    pub async fn read(&self, tx: &mut Tx, id: CaseId) -> Result<LoadedCase> {
        self.load(tx, vec![id]).await?.pop().with_context(|| format!("there is no case {id}"))
    }
}
