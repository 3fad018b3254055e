//! Sending each attention item, once, to a user's queue.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::Service;
use crate::{
    engine::{Destination, Duty, NewRecord, Progress, Txn},
    model::{Attention, QueueName},
    store::{Lock, Tx, rows, sql},
};

pub(super) struct Alerts {
    pub service: Arc<Service>,
    pub queue: QueueName,
}

/// An item is news if it has grown worse, or its subject has gained a part, such as another cause.
fn marks(item: &Attention) -> impl Iterator<Item = String> {
    item.subject.split(',').map(|part| format!("{} {} {part}", item.severity, item.rule))
}

async fn sent(tx: &mut Tx) -> Result<BTreeSet<String>> {
    Ok(tx.all::<String>(sql!("SELECT item FROM bq_alerts")).await?.into_iter().collect())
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
    async fn run(&self) -> Result<Progress> {
        let db = &self.service.db;
        let before = sent(&mut db.read().await?).await?;
        let items = self.service.health().await?.attention;
        let current: BTreeSet<String> = items.iter().flat_map(marks).collect();
        if before == current {
            return Ok(Progress::Idle);
        }
        let mut tx = Txn::begin(db).await?;
        tx.lock("alerts", Lock::Exclusive).await?;
        // Otherwise another node has been here meanwhile, and its view may be the newer.
        if sent(&mut tx).await? == before {
            let (mut told, mut news) = (before, Vec::new());
            for item in &items {
                if marks(item).filter(|mark| told.insert(mark.clone())).count() > 0 {
                    news.push(NewRecord::new(None, serde_json::to_string(item)?));
                }
            }
            tx.enqueue(&Destination::messages(self.queue.clone(), "attention"), news).await?;
            tx.execute(sql!("DELETE FROM bq_alerts")).await?;
            tx.execute(rows!(&current, |item| { item: item }).insert_into("bq_alerts")).await?;
            tx.commit().await?;
        }
        Ok(Progress::Busy)
    }
}
