//! Sending each attention item, once, to a user's queue.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::Service;
use crate::{
    engine::{Destination, Duty, DutyState, NewRecord, Txn, nodes},
    model::{Attention, QueueName, Rule},
    store::{Lock, Tx, rows, sql},
};

pub(super) struct Alerts {
    pub service: Arc<Service>,
    pub queue: QueueName,
}

/// A place, and an item.
type Mark = (String, String);

impl Alerts {
    /// Where this node's certificates and tables are. Other nodes cannot see their faults, and must not forget them.
    fn here(&self) -> String {
        format!("{}:{}", nodes::host(), self.service.config.folder.display())
    }

    /// An item is news if it has grown worse, or its subject has gained a part, such as another cause.
    fn marks(&self, item: &Attention) -> impl Iterator<Item = Mark> {
        let is_local = matches!(item.rule, Rule::CertificateExpiry | Rule::DecisionTable);
        let place = if is_local { self.here() } else { String::new() };
        item.subject.split(',').map(move |part| (place.clone(), format!("{} {} {part}", item.severity, item.rule)))
    }

    async fn sent(&self, tx: &mut Tx) -> Result<BTreeSet<Mark>> {
        let select = sql!("SELECT place, item FROM bq_alerts WHERE place IN ('', $1)", self.here());
        Ok(tx.all(select).await?.into_iter().collect())
    }
}

#[async_trait]
impl Duty for Alerts {
    fn name(&self) -> String {
        "alerts".into()
    }

    fn pause(&self) -> Duration {
        Duration::from_secs(5)
    }

    /// An item that has cleared is forgotten, so it is sent again if it comes back.
    async fn run(&self) -> Result<DutyState> {
        let db = &self.service.db;
        let before = self.sent(&mut db.read().await?).await?;
        let items = self.service.health().await?.attention;
        let current: BTreeSet<Mark> = items.iter().flat_map(|item| self.marks(item)).collect();
        if before == current {
            return Ok(DutyState::Idle);
        }
        let mut tx = Txn::begin(db).await?;
        tx.lock("alerts", Lock::Exclusive).await?;
        // Otherwise another node has been here meanwhile, and its view may be the newer.
        if self.sent(&mut tx).await? == before {
            let (mut told, mut news) = (before, Vec::new());
            for item in &items {
                if self.marks(item).filter(|mark| told.insert(mark.clone())).count() > 0 {
                    news.push(NewRecord::new(None, serde_json::to_string(item)?));
                }
            }
            tx.enqueue(&Destination::messages(self.queue.clone(), "attention"), news).await?;
            tx.execute(sql!("DELETE FROM bq_alerts WHERE place IN ('', $1)", self.here())).await?;
            tx.execute(rows!(&current, |(place, item)| { place: place, item: item }).insert_into("bq_alerts")).await?;
            tx.commit().await?;
        }
        Ok(DutyState::Busy)
    }
}
