//! Heartbeats, and taking back the work of a node whose heartbeats have ended.

use std::{
    collections::BTreeSet,
    fmt::Display,
    ops::RangeInclusive,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use tokio::sync::watch;

use super::{troubles::Troubles, tunings::Tunings};
use crate::{
    engine::{
        counters::{tallies, times::UnsavedTimes},
        records::locate,
        workers::{
            memory::Reservation,
            settle::{Claims, hand_back},
        },
    },
    model::{CLOCK_SLACK, Node, NodeConfig, NodeId, QueueName, RecordId, State, Time, locked},
    sandbox,
    store::{self, Db, DbRow, FromRow, Json, Tx, rows, sql},
};

/// A node beats this often in a `node_timeout`.
pub(super) const BEATS: u32 = 6;

/// What a node's threads and periodic tasks share.
pub(in crate::engine) struct Identity {
    pub db: Db,
    pub id: NodeId,
    pub name: String,
    host: String,
    pub types: Vec<String>,
    offer: Mutex<NodeOffer>,
    pub started_at: Time,
    pub timeout: Duration,
    claims: AtomicU32,
    /// The claims that a worker has in hand.
    held: Mutex<BTreeSet<i64>>,
    /// How many records it is working on.
    pub in_flight: watch::Sender<usize>,
    pub troubles: Troubles,
    pub times: UnsavedTimes,
    /// As it last read them.
    pub tunings: watch::Sender<Tunings>,
    /// Held while a record runs that is close to being set aside, so that no other can be blamed with it.
    pub suspect: tokio::sync::Mutex<()>,
}

/// What a node runs.
#[derive(Clone, Default)]
pub(in crate::engine) struct NodeOffer {
    pub queues: Vec<QueueName>,
    pub tasks: Vec<String>,
    pub config: NodeConfig,
}

pub(in crate::engine) struct HeldClaim {
    node: Arc<Identity>,
    pub number: i64,
    /// For its records.
    pub memory: Reservation,
}

impl Drop for HeldClaim {
    fn drop(&mut self) {
        locked(&self.node.held).remove(&self.number);
    }
}

/// A claim's number begins with its node's id.
fn claims_of(node: NodeId) -> RangeInclusive<i64> {
    node.0 << 32..=node.0 << 32 | i64::from(u32::MAX)
}

pub fn holder_of(claim: i64) -> NodeId {
    NodeId(claim >> 32)
}

pub fn host() -> String {
    if sandbox::is_on() {
        return sandbox::NAME.into();
    }
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// That of a node in this process.
pub fn own_name() -> String {
    format!("{}:{}", host(), if sandbox::is_on() { 1 } else { std::process::id() })
}

impl Identity {
    pub async fn register(db: &Db, types: Vec<String>, offer: NodeOffer, timeout: Duration) -> store::Result<Self> {
        let mut tx = db.write().await?;
        let node = Self {
            db: db.clone(),
            id: NodeId(tx.count_on("node", 1).await?),
            name: own_name(),
            host: host(),
            types,
            offer: offer.into(),
            started_at: tx.now(),
            timeout,
            claims: AtomicU32::new(1),
            held: Mutex::default(),
            in_flight: watch::Sender::new(0),
            troubles: Troubles::default(),
            times: UnsavedTimes::default(),
            tunings: watch::Sender::new(Tunings::read(&mut tx).await?),
            suspect: ().into(),
        };
        node.beat_in(tx).await?;
        Ok(node)
    }

    pub fn hold_claim(self: &Arc<Self>) -> HeldClaim {
        let number = self.id.0 << 32 | i64::from(self.claims.fetch_add(1, Ordering::Relaxed));
        locked(&self.held).insert(number);
        HeldClaim { node: self.clone(), number, memory: Reservation::default() }
    }

    pub fn note_trouble(&self, what: &str, record: Option<RecordId>, error: &dyn Display, lasts: Duration) {
        self.troubles.note(what, record, &format!("{error:#}"), self.db.now(), lasts);
    }

    pub fn offer(&self) -> MutexGuard<'_, NodeOffer> {
        locked(&self.offer)
    }

    pub async fn beat(&self, db: &Db) -> store::Result<Time> {
        self.beat_in(db.write().await?).await
    }

    /// It expires one beat early, so that its work is back within the time-out.
    async fn beat_in(&self, mut tx: Tx) -> store::Result<Time> {
        let now = tx.read_clock().await?;
        let expires = now + (self.timeout - self.timeout / BEATS);
        let NodeOffer { queues, tasks, config } = &self.offer().clone();
        let mut beat = rows!([self], |node| {
            id: node.id, host: node.host, name: node.name, types: Json(&node.types), queues: Json(queues),
            tasks: Json(tasks), config: Json(config), troubles: Json(node.troubles.list(now)),
            version: env!("CARGO_PKG_VERSION"), started_at: node.started_at, heartbeat_at: now, expires_at: expires,
        })
        .insert_into("bq_nodes");
        let changing = ["queues", "tasks", "config", "troubles", "heartbeat_at", "expires_at"];
        let changing = changing.map(|column| format!("{column} = excluded.{column}")).join(", ");
        beat.push(&format!(" ON CONFLICT (id) DO UPDATE SET {changing}"));
        tx.execute(beat).await?;
        tx.commit().await.map(|()| now)
    }

    /// Takes back the work of the nodes that had expired at our last beat, and were silent for their whole time-out
    /// while we were beating without a gap. Also our own claims that no worker has: a fail-over can lose a settling.
    pub async fn judge(&self, steady_since: Time, last_beat: Time) -> Result<()> {
        let steady = last_beat.since(steady_since);
        if steady < self.timeout {
            return Ok(());
        }
        // SQLite's lock is not fair, so a node may still wait for it after we have had it again.
        let waiting_since = self.db.held_since().map(|(_, since)| since);
        let mut tx = self.db.read().await?;
        let select = "SELECT id, name, expires_at, expires_at - heartbeat_at FROM bq_nodes";
        let nodes: Vec<(NodeId, String, Time, i64)> = tx.all(sql!(select)).await?;
        let is_dead = |(_, _, expires_at, timeout_millis): &(_, _, Time, i64)| {
            *expires_at <= last_beat
                && i128::from(*timeout_millis) <= steady.as_millis() as i128
                && waiting_since.is_none_or(|since| since > *expires_at)
        };
        let mut orphans = Vec::new();
        let tallies = tallies::in_state(&mut tx, State::Running).await?;
        for running in locate::running(&mut tx, &tallies).await?.chunk_by(|a, b| a.queue == b.queue) {
            let queue = &running[0].queue;
            let mut holders = BTreeSet::new();
            for claim in BTreeSet::from_iter(running.iter().filter_map(|ticket| ticket.claim)) {
                let holder = holder_of(claim);
                let node = nodes.iter().find(|node| node.0 == holder);
                if holder == self.id && !locked(&self.held).contains(&claim) {
                    orphans.push((queue.clone(), Claims::one(claim)));
                } else if holders.insert(holder) && node.is_none_or(is_dead) {
                    let name = node.map_or_else(|| format!("node {holder}"), |node| node.1.clone());
                    orphans.push((queue.clone(), Claims { crashed: Some(name), ..Claims::of(claims_of(holder)) }));
                }
            }
        }
        drop(tx);
        for (queue, claims) in orphans {
            if let Some(node) = &claims.crashed {
                tracing::warn!("taking back the work in {queue} of the dead node {node}");
            }
            hand_back(&self.db, &queue, &claims).await?;
        }
        Ok(())
    }

    /// Hands back whatever is still in flight, and leaves no trace.
    pub async fn leave(&self) -> Result<()> {
        let queues = running_queues(&mut self.db.read().await?).await?;
        for queue in queues {
            hand_back(&self.db, &queue, &Claims::of(claims_of(self.id))).await?;
        }
        let mut tx = self.db.write().await?;
        // The nodes that this one replaced on its host go with it.
        let leave = "DELETE FROM bq_nodes WHERE id = $1 OR (host = $2 AND heartbeat_at < $3 AND expires_at < $4)";
        tx.execute(sql!(leave, self.id, self.host, self.started_at, tx.now())).await?;
        Ok(tx.commit().await?)
    }
}

async fn running_queues(tx: &mut Tx) -> store::Result<Vec<QueueName>> {
    let mut queues: Vec<_> =
        tallies::in_state(tx, State::Running).await?.into_iter().map(|tally| tally.queue).collect();
    queues.dedup();
    Ok(queues)
}

/// The live nodes, and the dead ones that no later start on the same host has replaced.
pub async fn list(tx: &mut Tx) -> store::Result<Vec<Node>> {
    let now = tx.db().held_since().map_or(tx.now(), |(_, since)| since);
    let select = "SELECT id, name, types, queues, tasks, config, troubles, host, version, started_at, heartbeat_at,
                      CAST(expires_at > $1 AND heartbeat_at < $2 AS INTEGER) FROM bq_nodes n
                  WHERE expires_at > $1 OR NOT EXISTS (SELECT 1 FROM bq_nodes WHERE host = n.host AND started_at > n.heartbeat_at)
                  ORDER BY id";
    tx.all(sql!(select, now, tx.now() + CLOCK_SLACK)).await
}

impl FromRow for Node {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (id, name, Json(types), Json(queues), Json(tasks), Json(config)) = FromRow::from_row(row)?;
        let (Json(troubles), host, version, started_at, heartbeat_at, alive) = FromRow::from_row(row)?;
        Ok(Self { id, name, types, queues, tasks, config, troubles, host, version, started_at, heartbeat_at, alive })
    }
}

/// The run of a node's heartbeats that has no gap in it. After an outage every node's starts anew.
#[derive(Default)]
pub(in crate::engine) struct Streak(Option<(Time, Time)>);

impl Streak {
    /// Gives the time since which the beats have been steady.
    pub fn beat(&mut self, now: Time, timeout: Duration) -> Time {
        let since = self.0.filter(|(_, last)| now.since(*last) <= timeout / 2).map_or(now, |(since, _)| since);
        self.0.insert((since, now)).0
    }
}
