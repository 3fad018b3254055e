//! What the `case` handler's records do.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{
    context::UserCases,
    data::{Merge, within_limits},
    events::{Delivered, its_own},
    session::CaseSession,
};
use crate::engine::{CaseApi, Claimed, EngineTx, Failure, NewCase, Outcome};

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
        for new in all {
            let opened = session.open_and_advance(name, new).await.map(|(id, is_new)| {
                let note = (!is_new).then(|| format!("{id} was already open"));
                (Outcome::Completed { note }, Some(id))
            });
            delivered.push(its_own(opened)?);
        }
        session.finish().await.map(|()| delivered)
    }

    async fn act(
        &self,
        tx: &mut EngineTx,
        name: &str,
        action: &str,
        replaces: bool,
        records: Vec<(&Claimed, Value)>,
    ) -> Result<Vec<Delivered>> {
        let mut session = CaseSession::begin(tx, self).await?;
        let merge = if replaces { Merge::Replace } else { Merge::Add };
        let delivered = session.act_for(name, action, merge, records).await?;
        session.finish().await.map(|()| delivered)
    }
}
