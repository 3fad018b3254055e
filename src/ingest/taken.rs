//! Noticing a file that changes after it was taken, as when an upload that had paused goes on.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use async_trait::async_trait;

use super::{blocking, listener::FileListener};
use crate::{
    config::Disposal,
    engine::{PeriodicTask, TaskMemory, TaskState, cluster::stops::Stops},
    listeners::{activity, identity::Sources},
    model::{Activity, Attention, CaseId, DAY, Rule, SourceId, Target, counted, mask_cards},
    outside::folder::{FileName, Version},
    store::{self, Db, Json, Tx, rows, sql},
};

const WATCHED_FOR: Duration = DAY;
/// A file that was taken longer ago than this is looked at only this often.
const RECENT: Duration = Duration::from_secs(600);
const MAX_WATCHED: usize = 1000;
const CHANGE_SHOWN: Duration = DAY.saturating_mul(3);

/// With the versions that the files have in their case's archive folder.
pub async fn watch(tx: &mut Tx, case: CaseId, source: &SourceId, files: &[(FileName, Version)]) -> store::Result<()> {
    let now = tx.now();
    let rows = rows!(files, |(name, version)| {
        file: name.as_str(), version: Json(version), case_id: case, source: source, at: now,
    });
    tx.execute(rows.insert_new_into("bq_taken_files")).await.map(drop)
}

pub fn growth(from: u64, to: u64) -> String {
    format!("it had {}, and now has {}", counted(from as i64, "byte"), counted(to as i64, "byte"))
}

pub async fn note_change(
    tx: &mut Tx,
    case: CaseId,
    source: &SourceId,
    file: &FileName,
    version: Version,
    difference: &str,
) -> store::Result<()> {
    let upsert =
        "INSERT INTO bq_taken_files (case_id, file, source, version, at, difference) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (case_id, file) DO UPDATE SET at = $5, difference = $6";
    tx.execute(sql!(upsert, case, file.as_str(), source, Json(version), tx.now(), difference)).await.map(drop)
}

pub async fn attention(tx: &mut Tx) -> store::Result<Vec<Attention>> {
    let select =
        "SELECT case_id, file, difference FROM bq_taken_files WHERE difference IS NOT NULL AND at > $1 ORDER BY at";
    let changes: Vec<(CaseId, String, String)> = tx.all(sql!(select, tx.now() - CHANGE_SHOWN)).await?;
    let item = |(case, file, difference): (CaseId, String, String)| {
        let file = mask_cards(&file);
        let message = format!("{file} changed after {case} took it: {difference}");
        let remedy = format!(
            "compare the file with what {case} took, whose last row may be cut; correct that row, and send only the missing ones"
        );
        Rule::FileChanged.warning(format!("{case} {file}"), message, remedy, Target::Case(case)).critical_if(true)
    };
    Ok(changes.into_iter().map(item).collect())
}

/// Looks at the files that a listener has archived lately. A writer that has one open follows it there.
pub struct ArchiveWatch {
    pub db: Db,
    pub listener: Arc<FileListener>,
}

#[async_trait]
impl PeriodicTask for ArchiveWatch {
    fn name(&self) -> String {
        format!("the files that listener {} has taken", self.listener.name)
    }

    fn node_types(&self) -> &[String] {
        &self.listener.common.node_types
    }

    fn pause(&self) -> Duration {
        self.listener.common.poll().max(Duration::from_secs(1))
    }

    /// It keeps the time at which it last looked at all of them.
    async fn run(&self, kept: &mut TaskMemory) -> Result<TaskState> {
        let last = kept.as_ref().and_then(|kept| kept.downcast_ref::<Instant>());
        if last.is_some_and(|last| last.elapsed() < RECENT) {
            self.look(RECENT).await?;
        } else {
            self.look(WATCHED_FOR).await?;
            self.forget_old().await?;
            *kept = Some(Box::new(Instant::now()));
        }
        Ok(TaskState::Idle)
    }
}

impl ArchiveWatch {
    async fn look(&self, max_age: Duration) -> Result<()> {
        let FileListener { name, common, config, settings, .. } = &*self.listener;
        let mut tx = self.db.read().await?;
        let (status, _) = activity(name, common, &Stops::read(&mut tx).await?, tx.now(), config.timezone);
        if status != Activity::Active || settings.on_success != Disposal::Move {
            return Ok(());
        }
        let source = Sources::read(&mut tx, config).await?.of(name)?;
        let select = "SELECT case_id, file, version FROM bq_taken_files
            WHERE source = $1 AND at > $2 AND difference IS NULL ORDER BY at DESC LIMIT $3";
        let files: Vec<(CaseId, String, Json<Version>)> =
            tx.all(sql!(select, source, tx.now() - max_age, MAX_WATCHED)).await?;
        drop(tx);
        let listener = self.listener.clone();
        let compare = move || {
            let mut changed = Vec::new();
            for (case, name, Json(taken)) in files {
                let name = FileName::listed(name);
                match listener.destination(case, true).map(|archive| archive.inspect(&name)) {
                    Some(Ok(Some(now))) if now != taken => changed.push((case, name, taken, now)),
                    // The listener itself reports a server that is away.
                    Some(Err(_)) if listener.folder.is_remote() => break,
                    _ => {}
                }
            }
            changed
        };
        for (case, name, taken, now) in blocking(compare).await? {
            let difference =
                if now.size == taken.size { "it was written to".into() } else { growth(taken.size, now.size) };
            let mut tx = self.db.write().await?;
            note_change(&mut tx, case, &source, &name, now, &difference).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    async fn forget_old(&self) -> Result<()> {
        let mut tx = self.db.read().await?;
        let source = Sources::read(&mut tx, &self.listener.config).await?.of(&self.listener.name)?;
        let old = "FROM bq_taken_files WHERE source = $1 AND at < $2";
        let cutoff = tx.now() - CHANGE_SHOWN;
        let has_old = tx.exists(sql!(format!("SELECT at {old} LIMIT 1"), source, cutoff)).await?;
        drop(tx);
        if has_old {
            self.db.execute(sql!(format!("DELETE {old}"), source, cutoff)).await?;
        }
        Ok(())
    }
}
