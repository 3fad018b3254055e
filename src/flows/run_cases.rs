//! A batch run opens one case for a key, however soon that ends: by a destination, a call or a flow that it calls.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{identity::digest, spill::Spill};
use crate::{
    config::CaseHandler,
    engine::{CaseApi, Claimed, EngineTx, Failure, NewCase, Outcome},
    model::CaseId,
    store::{Lock, rows, sql},
};

type CaseOutcome = (Outcome, Option<CaseId>);

pub struct RunCases {
    pub api: Arc<dyn CaseApi>,
    pub spill: Spill,
}

#[async_trait]
impl CaseApi for RunCases {
    fn admit(&self, name: &str, data: &Value) -> Result<(), Failure> {
        self.api.admit(name, data)
    }

    fn prepare(&self, name: &str, by: String, data: Value) -> NewCase {
        self.api.prepare(name, by, data)
    }

    async fn open(&self, tx: &mut EngineTx, name: &str, all: Vec<NewCase>) -> Result<Vec<CaseOutcome>> {
        let key_of = |new: &NewCase| Some(digest(&format!("{name} {}", new.key.as_ref().ok()?.as_ref()?), 26));
        let keys = Vec::from_iter(all.iter().map(key_of));
        tx.lock(&format!("cases of spill {}", self.spill.0), Lock::Exclusive).await?;
        let select =
            "SELECT c.key, c.case_id FROM @rows CROSS JOIN bq_run_cases c WHERE c.spill = $1 AND c.key = v.key";
        let select = sql!(select, self.spill.0).with(rows!(keys.iter().flatten(), |key| { key: key }));
        let earlier = tx.all::<(String, CaseId)>(select).await?.into_iter();
        let mut known: HashMap<_, _> = earlier.map(|(key, case)| (key, (Outcome::COMPLETED, Some(case)))).collect();

        let mut seen: HashSet<_> = known.keys().cloned().collect();
        let is_first = Vec::from_iter(keys.iter().map(|key| key.clone().is_none_or(|key| seen.insert(key))));
        let firsts = all.into_iter().zip(&is_first).filter(|(_, is_first)| **is_first).map(|(row, _)| row).collect();
        let mut opened = self.api.open(tx, name, firsts).await?.into_iter();

        let mut delivered = Vec::new();
        let mut new = Vec::new();
        for (key, is_first) in keys.into_iter().zip(is_first) {
            let own = if is_first { opened.next() } else { key.as_ref().and_then(|key| known.get(key)).cloned() };
            if let Some((key, own)) = key.zip(own.clone()).filter(|_| is_first) {
                new.extend(own.1.map(|case| (key.clone(), case)));
                known.insert(key, own);
            }
            delivered.extend(own);
        }
        let rows = rows!(&new, |(key, case)| { key: key, case_id: case, spill: self.spill.0 });
        tx.execute(rows.insert_into("bq_run_cases")).await?;
        Ok(delivered)
    }

    async fn act(
        &self,
        tx: &mut EngineTx,
        handler: &CaseHandler,
        records: Vec<(&Claimed, Value)>,
    ) -> Result<Vec<CaseOutcome>> {
        self.api.act(tx, handler, records).await
    }
}
