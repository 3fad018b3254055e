//! What the `case` handler's records do.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{
    context::UserCases,
    data::within_limits,
    events::{Delivered, its_own},
    session::{CaseSession, Opened},
};
use crate::{
    config::CaseHandler,
    engine::{CaseApi, Claimed, EngineTx, Failure, NewCase, Outcome},
};

#[async_trait]
impl CaseApi for UserCases {
    fn admit(&self, name: &str, data: &Value) -> Result<(), Failure> {
        self.key_of(self.definition(name)?, data).and_then(|_| within_limits(data))
    }

    fn prepare(&self, name: &str, by: String, data: Value) -> NewCase {
        NewCase {
            key: self.definition(name).and_then(|definition| self.key_of(definition, &data)),
            by,
            data,
            provenance: None,
        }
    }

    async fn open(&self, tx: &mut EngineTx, name: &str, all: Vec<NewCase>) -> Result<Vec<Delivered>> {
        let mut session = CaseSession::begin(tx, self).await?;
        let keys = Vec::from_iter(all.iter().filter_map(|new| new.key.as_ref().ok()?.as_deref()));
        session.look_up(name, &keys).await?;
        session.limit_time();
        let mut delivered = Vec::new();
        let mut repeats = Vec::new();
        for new in all {
            let by = new.by.clone();
            let opened = session.open_and_advance(name, new, false).await.map(|(id, opened)| {
                let outcome = match opened {
                    Opened::New => Outcome::COMPLETED,
                    Opened::Already => Outcome::Completed { note: Some(format!("{id} was already open")) },
                    Opened::Before => {
                        repeats.push((id, by));
                        Outcome::Skipped {
                            note: Some(format!("not opened again: {id} has had this key, and has ended")),
                        }
                    }
                };
                (outcome, Some(id))
            });
            delivered.push(its_own(opened)?);
        }
        // A flow's row has no record of its own to say so.
        let (ids, senders): (Vec<_>, Vec<_>) = repeats.into_iter().unzip();
        let mut done = 0;
        while done < ids.len() {
            session.flush().await?;
            let count = session.load_some(&ids[done..]).await?;
            for (id, by) in ids.iter().zip(&senders).skip(done).take(count) {
                let now = session.now;
                session
                    .cases
                    .entry(*id)
                    .and_modify(|case| case.note(now, "came again, and was not opened twice", Some(by)));
            }
            done += count;
        }
        session.finish().await.map(|()| delivered)
    }

    async fn act(
        &self,
        tx: &mut EngineTx,
        handler: &CaseHandler,
        records: Vec<(&Claimed, Value)>,
    ) -> Result<Vec<Delivered>> {
        let mut session = CaseSession::begin(tx, self).await?;
        let delivered = session.act_for(handler, records).await?;
        session.finish().await.map(|()| delivered)
    }
}
