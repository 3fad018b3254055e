//! An access group's limits, for calls that no claim has counted: a flow's, and those of a record that names its group.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::Mutex, time::timeout};

use super::{GroupLimits, NamedLimits, Permit, Permits};
use crate::{
    engine::cluster::tunings::Tunings,
    model::{Limits, Time},
    sandbox,
    store::{self, Db, Signal},
};

/// Their name among those who wait for a group. No queue can have it.
const ASKER: &str = "(calls)";
const TUNINGS_LAST: Duration = Duration::from_secs(1);
/// Then its caller looks whether the call is still wanted.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// SQLite carries no signal of a permit to other processes.
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub struct CallGate {
    db: Db,
    group: GroupLimits,
    permits: Arc<Permits>,
    /// As they were tuned at that time.
    limits: Mutex<Option<(NamedLimits, Instant)>>,
    /// Only the first in the process asks the database.
    turn: Mutex<()>,
}

pub enum GateAnswer {
    /// A permit for each of the calls that may start, and for at least one.
    Open(Vec<Permit>),
    /// Ask again at this time. The words complete "waiting".
    Shut(Time, String),
}

impl CallGate {
    pub fn new(db: &Db, group: GroupLimits, node_timeout: Duration) -> Self {
        let permits = Permits::new(db, ASKER, node_timeout);
        Self { db: db.clone(), group, permits, limits: Mutex::default(), turn: Mutex::default() }
    }

    /// Call it with no transaction open.
    pub async fn enter(&self, wanted: usize) -> store::Result<GateAnswer> {
        let deadline = Instant::now() + MAX_WAIT;
        let of = self.limits().await?;
        // A scenario's clock stands still during a call.
        if of.limits == Limits::NONE || sandbox::is_on() {
            return Ok(GateAnswer::Open(self.permits.count(&[of], wanted)));
        }
        let Ok(_turn) = timeout(MAX_WAIT, self.turn.lock()).await else {
            return Ok(GateAnswer::Shut(self.db.now(), format!("for its turn under the limits of {}", of.name)));
        };
        loop {
            let given_back = self.permits.given_back();
            let mut signals = self.db.signals();
            let (kind, until) = match self.permits.try_take(&of, wanted).await? {
                Ok(permits) => return Ok(GateAnswer::Open(permits)),
                Err(refusal) => refusal,
            };
            if Instant::now() > deadline {
                return Ok(GateAnswer::Shut(until, of.waited_for(kind).unwrap_or_default()));
            }
            let woken =
                async { while signals.recv().await.is_ok_and(|signal| signal != Signal::Ready(ASKER.into())) {} };
            tokio::select! {
                () = given_back => {}
                _ = timeout(until.since(self.db.now()).min(LOOK_EVERY), woken) => {}
            }
        }
    }

    async fn limits(&self) -> store::Result<NamedLimits> {
        let mut known = self.limits.lock().await;
        if let Some((limits, _)) = known.as_ref().filter(|(_, at)| at.elapsed() < TUNINGS_LAST) {
            return Ok(limits.clone());
        }
        let tunings = Tunings::read(&mut self.db.read().await?).await?;
        let limits = self.group.under(tunings.of_group(&self.group.name));
        Ok(known.insert((limits, Instant::now())).0.clone())
    }
}
