//! The steps that cases were opened with. They are stored, so any node can move any case on, whatever its file says.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result};
use tokio::sync::Mutex;

use crate::{
    config::CaseConfig,
    engine::{
        TaskState,
        cases::{self, places},
        maintenance::verify::Invariant,
    },
    model::Fingerprint,
    store::{self, Db, Tx, sql},
};

#[derive(Clone, Default)]
pub struct Definitions(Arc<Mutex<HashMap<Fingerprint, Arc<CaseConfig>>>>);

impl Definitions {
    pub async fn get(&self, tx: &mut Tx, fingerprint: &Fingerprint) -> Result<Arc<CaseConfig>> {
        if let Some(known) = self.0.lock().await.get(fingerprint) {
            return Ok(known.clone());
        }
        let text: String = tx
            .one(sql!("SELECT definition FROM bq_case_definitions WHERE fingerprint = $1", fingerprint.as_str()))
            .await?;
        let definition: Arc<CaseConfig> =
            serde_json::from_str(&text).with_context(|| format!("the stored steps {fingerprint} cannot be read"))?;
        self.0.lock().await.insert(fingerprint.clone(), definition.clone());
        Ok(definition)
    }
}

pub async fn store(tx: &mut Tx, definition: &CaseConfig) -> store::Result<()> {
    let (text, fingerprint) = &definition.written;
    let insert = "INSERT INTO bq_case_definitions (fingerprint, definition) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    tx.execute(sql!(insert, fingerprint.as_str(), text)).await.map(drop)
}

/// Deletes those that no case has any more. A case that is opened stores its own again.
pub async fn prune_unused(db: Db) -> Result<TaskState> {
    let all: Vec<String> = db.read().await?.all(sql!("SELECT fingerprint FROM bq_case_definitions")).await?;
    for fingerprint in all {
        if places::has_definition(&mut db.read().await?, &fingerprint).await? {
            continue;
        }
        let mut tx = places::begin(&db).await?;
        if !places::has_definition(&mut tx, &fingerprint).await? {
            tx.execute(sql!("DELETE FROM bq_case_definitions WHERE fingerprint = $1", fingerprint)).await?;
            places::forget_definition(&mut tx, &fingerprint).await?;
        }
        tx.commit().await?;
    }
    Ok(TaskState::Idle)
}

pub fn books() -> Invariant {
    let select = format!(
        "SELECT 'the steps of ' || c.id || ' are not stored' FROM {} c WHERE c.definition IS NOT NULL
         AND NOT EXISTS (SELECT 1 FROM bq_case_definitions d WHERE d.fingerprint = c.definition)",
        cases::VIEW
    );
    Invariant::Report("cases", select)
}
