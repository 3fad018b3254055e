//! What the `case` handler's records do.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{
    context::CaseContext,
    data::{Merge, within_limits},
    events::{Delivered, its_own},
    session::CaseSession,
};
use crate::engine::{CaseApi, Claimed, EngineTx, Failure, NewCase, Outcome};

#[async_trait]
impl CaseApi for CaseContext {
    fn admit(&self, name: &str, data: &Value) -> Result<(), Failure> {
        self.key_of(self.definition(name)?, data).and_then(|_| within_limits(data))
    }

    fn prepare(&self, name: &str, by: String, data: Value) -> NewCase {
        self.new_case(name, by, data)
    }

    async fn open(&self, tx: &mut EngineTx, name: &str, all: Vec<NewCase>) -> Result<Vec<Delivered>> {
        let mut session = CaseSession::begin(tx, self).await?;
        let delivered = session.open_for(name, all).await?;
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

impl CaseSession<'_> {
    async fn open_for(&mut self, name: &str, all: Vec<NewCase>) -> Result<Vec<Delivered>> {
        let mut delivered = Vec::new();
        let keys = Vec::from_iter(all.iter().filter_map(|new| new.key.as_ref().ok()?.as_deref()));
        self.look_up(name, keys.into_iter()).await?;
        self.limit_time();
        for new in all {
            let opened = async {
                match self.open(name, new, None).await? {
                    (id, true) => self.advance_by_id(id).await.map(|()| (Outcome::COMPLETED, Some(id))),
                    (id, false) => Ok((Outcome::Completed { note: Some(format!("{id} was already open")) }, Some(id))),
                }
            };
            delivered.push(its_own(opened.await)?);
        }
        Ok(delivered)
    }
}
