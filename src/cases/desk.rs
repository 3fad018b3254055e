//! What the `case` handler's records do.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{
    case::within_limits,
    early,
    session::{Office, Session},
};
use crate::{
    engine::{CaseDesk, Claimed, Failure, Outcome, Txn},
    model::{CaseId, DAY, Time, span},
};

/// A record that waits for an open case is woken by it, and looks by itself only this often.
const LONG: Duration = DAY.saturating_mul(30);

type Delivered = (Outcome, Option<CaseId>);

#[async_trait]
impl CaseDesk for Office {
    fn admit(&self, name: &str, data: &Value) -> Result<(), Failure> {
        self.key_of(self.definition(name)?, data).and_then(|_| within_limits(data))
    }

    async fn open(&self, tx: &mut Txn, name: &str, all: Vec<(String, Value)>) -> Result<Vec<Delivered>> {
        let mut session = Session::begin(tx, self).await?;
        let delivered = session.open_for(name, all).await?;
        session.finish().await.map(|()| delivered)
    }

    async fn act(
        &self,
        tx: &mut Txn,
        name: &str,
        action: &str,
        records: Vec<(&Claimed, Value)>,
    ) -> Result<Vec<Delivered>> {
        let mut session = Session::begin(tx, self).await?;
        let delivered = session.act_for(name, action, records).await?;
        session.finish().await.map(|()| delivered)
    }
}

/// One record's failure is its own.
fn its_own(result: Result<Delivered>) -> Result<Delivered> {
    result.or_else(|error| Ok((Outcome::Failed(error.downcast()?), None)))
}

impl Session<'_> {
    async fn open_for(&mut self, name: &str, records: Vec<(String, Value)>) -> Result<Vec<Delivered>> {
        let (definition, mut delivered) = (self.office.definition(name)?, Vec::new());
        let keys: Vec<_> = records.iter().filter_map(|(_, data)| self.office.key_of(definition, data).ok()?).collect();
        self.look_up(name, keys.iter().map(String::as_str)).await?;
        for (by, data) in records {
            let opened = async {
                match self.open(name, data, &by, None).await? {
                    (id, true) => self.advance_by_id(id).await.map(|()| (Outcome::COMPLETED, Some(id))),
                    (id, false) => Ok((Outcome::Completed { note: Some(format!("{id} was already open")) }, Some(id))),
                }
            };
            delivered.push(its_own(opened.await)?);
        }
        Ok(delivered)
    }

    async fn act_for(&mut self, name: &str, action: &str, records: Vec<(&Claimed, Value)>) -> Result<Vec<Delivered>> {
        let keyed: Vec<_> =
            records.iter().filter_map(|(record, _)| Some((record.ticket.key.as_deref()?, record.ticket.id))).collect();
        self.look_up(name, keyed.iter().map(|(key, _)| *key)).await?;
        self.load(Vec::from_iter(
            keyed.iter().filter_map(|(key, _)| Some(self.with_key(name, key).filter(|(_, is_open)| *is_open)?.0)),
        ))
        .await?;
        let waited: HashMap<_, _> = early::take(self.tx, name, keyed.into_iter()).await?.into_iter().collect();
        let (mut delivered, mut waiting) = (Vec::new(), Vec::new());
        for (record, data) in records {
            let (since, ended) = waited.get(&record.ticket.id).copied().unwrap_or((self.now, None));
            let done = its_own(self.act_or_wait(name, action, record, data, since, ended).await)?;
            if let (Outcome::Waits(..), Some(key)) = (&done.0, &record.ticket.key) {
                waiting.push((key.as_str(), record.ticket.id, since));
            }
            delivered.push(done);
        }
        early::add(self.tx, name, &waiting).await?;
        Ok(delivered)
    }

    async fn act_or_wait(
        &mut self,
        name: &str,
        action: &str,
        record: &Claimed,
        data: Value,
        since: Time,
        ended: Option<CaseId>,
    ) -> Result<Delivered> {
        let refused = |cause, why: String| Err(Failure::new(cause, why).for_good().into());
        let Some(key) = &record.ticket.key else {
            return refused("case-not-found", "the record has no key to find its case by".into());
        };
        let config = &self.office.config;
        let patience = config.queue(&record.ticket.queue).backlog_age.unwrap_or(config.attention.backlog_age);
        let id = match (ended, self.with_key(name, key)) {
            (Some(id), _) | (_, Some((id, false))) => {
                return refused("case-ended", format!("{id} has ended, and did not take {action}"));
            }
            (_, Some((id, true))) => id,
            _ if self.now < since + patience => {
                return Ok((Outcome::Waits(since + patience, format!("for a case of {name} with its key")), None));
            }
            _ => {
                return refused(
                    "case-not-found",
                    format!("no case of {name} with its key was opened in {}", span(patience)),
                );
            }
        };
        let mut case = self.take(id).await?;
        let is_there = case.assignment().is_some_and(|assign| assign.actions.contains_key(action));
        let taken = if is_there { self.take_action(&mut case, action, Some(data), &record.title()) } else { Ok(()) };
        self.put(case);
        taken?;
        match is_there {
            true => self.advance_by_id(id).await.map(|()| (Outcome::COMPLETED, Some(id))),
            false => Ok((
                Outcome::Waits(self.now + LONG, format!("for {id} to reach an assignment with the action {action}")),
                None,
            )),
        }
    }
}
