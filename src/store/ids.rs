//! Record ids. They go to other systems as idempotency keys, so none may be given twice, even by a database that has
//! been restored or promoted and has forgotten its last hours.
//!
//! A database therefore keeps a birthmark that no copy shares. One that finds it gone moves its ids to a number that
//! is made from the time, and so lies past whatever the original, or an earlier copy, can have given.

use std::{
    fs,
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::PathBuf,
    time::UNIX_EPOCH,
};

use super::{Db, Lock, Result, Tx, sql};
use crate::model::Time;

/// No card number starts with 1, and every id stays exact in JavaScript.
const MOVED_IDS: i64 = 1_000_000_000_000_000;
const MOVED_IDS_EPOCH: Time = Time(1_767_225_600_000);
const IDS_A_MILLISECOND: i64 = 100;
/// For a clock that is behind.
const MIN_MOVE: i64 = 1_000_000_000;

/// The table is unlogged, so a replica, a base backup and a snapshot have it empty. A dump gives its row other numbers.
const POSTGRES_MARK: &str =
    "tableoid || '/' || xmin || '/' || (SELECT oid FROM pg_database WHERE datname = current_database())";

impl Tx {
    /// The next `count` record ids, rising.
    pub async fn next_record_ids(&mut self, count: usize) -> Result<Vec<i64>> {
        if self.is_sqlite() {
            let last = self.count_on("record", count).await?;
            self.last_id = Some(last);
            return Ok((last - count as i64 + 1..=last).collect());
        }
        let is_original = format!("SELECT 1 FROM bq_birthmark WHERE id = 1 AND mark = {POSTGRES_MARK}");
        let draw = format!(
            "SELECT nextval('bq_record_ids') FROM generate_series(1, $1) WHERE EXISTS ({is_original}) ORDER BY 1"
        );
        let ids = self.all(sql!(draw.clone(), count)).await?;
        if ids.len() == count {
            return Ok(ids);
        }
        self.lock("record ids", Lock::Exclusive).await?;
        if !self.exists(sql!(is_original)).await? {
            self.move_ids_on().await?;
        }
        self.all(sql!(draw, count)).await
    }

    async fn move_ids_on(&mut self) -> Result<()> {
        let now = self.read_clock().await?;
        let by_the_time = MOVED_IDS + (now.0 - MOVED_IDS_EPOCH.0).max(0) * IDS_A_MILLISECOND;
        let last = match self.is_sqlite() {
            true => self.count_on("record", 0).await?,
            false => self.one(sql!("SELECT nextval('bq_record_ids')")).await?,
        };
        let known = last.max(self.db().last_id_noted());
        let moved = if known < by_the_time { by_the_time } else { known + MIN_MOVE };
        let last: i64 = match self.is_sqlite() {
            true => self.count_on("record", (moved - last) as usize).await?,
            false => self.one(sql!("SELECT setval('bq_record_ids', $1)", moved)).await?,
        };
        tracing::warn!("the database was restored, promoted, copied or recovered, so its record ids go on from {last}");
        self.set_birthmark().await
    }

    pub(super) async fn set_birthmark(&mut self) -> Result<()> {
        self.execute(sql!("DELETE FROM bq_birthmark")).await?;
        self.execute(sql!("INSERT INTO bq_birthmark (id, mark) VALUES (1, $1)", self.db().file_mark()).raw()).await?;
        if self.is_sqlite() {
            self.last_id = Some(self.count_on("record", 0).await?);
        } else {
            self.execute(sql!(format!("UPDATE bq_birthmark SET mark = {POSTGRES_MARK}"))).await?;
        }
        Ok(())
    }
}

impl Db {
    /// A SQLite file is replaced only while nothing has it open, so it is examined as it is opened. A backup is not
    /// in WAL mode, a copy is another file, and an old copy that is written over this one is behind the note beside it.
    pub(super) async fn notice_restored_file(&self, is_backup: bool) -> Result<()> {
        let is_original = async |tx: &mut Tx, noted: i64| {
            let test = "SELECT 1 FROM bq_birthmark WHERE mark = $1
                        AND coalesce((SELECT value FROM bq_counters WHERE name = 'record'), 0) >= $2";
            Result::Ok(!is_backup && tx.exists(sql!(test, self.file_mark(), noted).raw()).await?)
        };
        let noted = self.last_id_noted();
        if is_original(&mut self.read().await?, noted).await? {
            return Ok(());
        }
        let mut tx = self.write().await?;
        if !is_original(&mut tx, noted).await? {
            tx.move_ids_on().await?;
        }
        tx.commit().await
    }

    fn file(&self) -> Option<PathBuf> {
        Some(self.sqlite()?.file())
    }

    fn file_mark(&self) -> String {
        let Some(facts) = self.file().and_then(|file| file.metadata().ok()) else { return String::new() };
        let born = facts.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        format!("{}/{}", facts.ino(), born.unwrap_or_default().as_nanos())
    }

    /// Called after the commit, so the note is never ahead of a database that has lost nothing.
    pub(super) fn note_last_id(&self, id: i64) {
        let Some(note) = self.file().map(|file| file.with_added_extension("ids")) else { return };
        // It is one sign of three, so the work goes on without it.
        if let Ok(file) = fs::File::options().write(true).create(true).truncate(false).open(note) {
            file.set_permissions(fs::Permissions::from_mode(0o660)).ok();
            file.write_all_at(format!("{id:020}").as_bytes(), 0).ok();
        }
    }

    fn last_id_noted(&self) -> i64 {
        let note = self.file().and_then(|file| fs::read_to_string(file.with_added_extension("ids")).ok());
        note.and_then(|text| text.parse().ok()).unwrap_or(0)
    }
}
