//! The threads and rates that operators have set for a while. They are stored, so they hold on every node and across
//! restarts and reloads. Each ends at its time, whether or not a node is there to delete it.

use crate::{
    model::{QueueName, Time, Tunable, Tuning},
    store::{self, Db, DbRow, FromRow, Signal, Tx, sql},
};

const COLUMNS: &str = "queue, lane, threads, rate, tuned_at, ends_at, tuned_by, reason, max_running";

impl FromRow for Tuning {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (queue, lane, threads, rate) = FromRow::from_row(row)?;
        let (since, until, by, reason, max_running) = FromRow::from_row(row)?;
        Ok(Self { of: Tunable::of_lane(queue, lane), threads, rate, max_running, since, until, by, reason })
    }
}

/// Those in force.
#[derive(Clone, Default, PartialEq)]
pub struct Tunings(pub Vec<Tuning>);

impl Tunings {
    pub async fn read(tx: &mut Tx) -> store::Result<Self> {
        Ok(Self(stored(tx).await?).after(tx.now()))
    }

    /// Those that last beyond this time.
    pub fn after(&self, time: Time) -> Self {
        Self(self.0.iter().filter(|tuning| tuning.until > time).cloned().collect())
    }

    /// Lane 0 is the whole queue.
    pub fn of(&self, queue: &QueueName, lane: i64) -> Option<&Tuning> {
        self.0.iter().find(|tuning| tuning.of.lane() == (queue.clone(), lane))
    }

    pub fn of_group(&self, name: &str) -> Option<&Tuning> {
        self.0.iter().find(|tuning| matches!(&tuning.of, Tunable::Group(own) if own == name))
    }

    /// The most threads that one of the queue's own lanes has been given.
    pub(in crate::engine) fn most_threads(&self, queue: &QueueName) -> usize {
        let own = self.0.iter().filter(|tuning| matches!(tuning.of.lane(), (of, 1..) if of == *queue));
        own.filter_map(|tuning| tuning.threads).max().unwrap_or(0)
    }
}

async fn stored(tx: &mut Tx) -> store::Result<Vec<Tuning>> {
    tx.all(sql!(format!("SELECT {COLUMNS} FROM bq_tunings ORDER BY queue, lane"))).await
}

pub async fn set(tx: &mut Tx, tuning: &Tuning) -> store::Result<()> {
    let Tuning { of, threads, rate, max_running, since, until, by, reason } = tuning;
    let (queue, lane) = of.lane();
    let upsert = format!(
        "INSERT INTO bq_tunings ({COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
         ON CONFLICT (queue, lane) DO UPDATE
         SET threads = $3, rate = $4, tuned_at = $5, ends_at = $6, tuned_by = $7, reason = $8, max_running = $9"
    );
    tx.execute(sql!(upsert, queue, lane, threads, rate, since, until, by, reason, max_running)).await.map(drop)
}

pub async fn reset(tx: &mut Tx, of: &Tunable) -> store::Result<()> {
    let (queue, lane) = of.lane();
    tx.execute(sql!("DELETE FROM bq_tunings WHERE queue = $1 AND lane = $2", queue, lane)).await.map(drop)
}

/// Deletes those whose time is up, each with an audit line, and gives the rest.
pub(super) async fn expire(db: &Db) -> store::Result<Tunings> {
    let now = db.now();
    let (current, ended): (Vec<_>, Vec<_>) =
        stored(&mut db.read().await?).await?.into_iter().partition(|one| one.until > now);
    let delete = async {
        let mut tx = db.write_within(crate::engine::counters::times::MAX_WAIT).await?;
        let delete = format!("DELETE FROM bq_tunings WHERE ends_at <= $1 RETURNING {COLUMNS}");
        for tuning in tx.all::<Tuning>(sql!(delete, now)).await? {
            let (command, target) = tuning.of.command();
            let result = format!("Put {} back: the time of {} ({}) is up", tuning.of, tuning.in_words(), tuning.by);
            tx.audit("batchq", command, &target, None, &result).await?;
        }
        tx.signal(Signal::Changed);
        tx.commit().await
    };
    if !ended.is_empty() {
        // They have ended all the same, and the next look deletes them.
        delete.await.ok();
    }
    Ok(Tunings(current))
}
