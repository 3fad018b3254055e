//! An access group's limits, for calls that no claim has counted: a flow's, and those of a record that names its group.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::time::timeout;

use super::{GroupLimits, NamedLimits, Permit, Permits};
use crate::{
    engine::cluster::tunings::Tunings,
    model::{LimitKind, Limits, locked},
    sandbox,
    store::{self, Db, Signal},
};

/// Their name among those who wait for a group. No queue can have it.
pub const CALLS: &str = "(calls)";
const TUNINGS_LAST: Duration = Duration::from_secs(1);
/// SQLite carries no signal of a permit to other processes.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// It outlasts a reload, so that work which goes on under the old configuration keeps to the new limits.
pub struct CallGate {
    db: Db,
    permits: Arc<Permits>,
    state: Mutex<GateState>,
    /// Calls are served in the order in which they came, and only the first asks the database.
    turn: tokio::sync::Mutex<()>,
}

struct GateState {
    configured: GroupLimits,
    /// With any tuning.
    in_force: NamedLimits,
    read_at: Option<Instant>,
    /// The limit that has last refused a call.
    refusing: Option<LimitKind>,
}

impl GateState {
    fn new(configured: GroupLimits) -> Self {
        Self { in_force: configured.under(None), configured, read_at: None, refusing: None }
    }
}

impl CallGate {
    pub fn new(db: &Db, group: GroupLimits, node_timeout: Duration) -> Self {
        let permits = Permits::new(db, CALLS, node_timeout);
        Self { db: db.clone(), permits, state: GateState::new(group).into(), turn: ().into() }
    }

    pub fn configure(&self, group: GroupLimits) {
        *locked(&self.state) = GateState::new(group);
    }

    /// The most calls that it lets start in about a second.
    pub fn burst(&self) -> usize {
        let Limits { rate, max_running } = locked(&self.state).in_force.limits;
        max_running.into_iter().chain(rate.map(|rate| rate.ceil() as usize)).min().unwrap_or(usize::MAX)
    }

    /// The words that complete "waiting", for a call that does.
    pub fn waited_for(&self) -> String {
        let GateState { in_force, refusing, .. } = &*locked(&self.state);
        refusing.and_then(|kind| in_force.waited_for(kind)).unwrap_or_else(|| format!("for {}", in_force.name))
    }

    /// Waits for a permit, and gives one for each of the calls that may start. Call it with no transaction open.
    pub async fn enter(&self, wanted: usize) -> store::Result<Vec<Permit>> {
        let mut _turn = None;
        loop {
            let of = self.limits().await?;
            // A scenario's clock stands still during a call.
            if of.limits == Limits::NONE || sandbox::is_on() {
                return Ok(self.permits.count(&[of], wanted));
            } else if _turn.is_none() {
                _turn = Some(self.turn.lock().await);
                continue;
            }
            let given_back = self.permits.given_back();
            let mut signals = self.db.signals();
            let (kind, until) = match self.permits.try_take(&of, wanted).await? {
                Ok(permits) => return Ok(permits),
                Err(refusal) => refusal,
            };
            locked(&self.state).refusing = Some(kind);
            let woken =
                async { while signals.recv().await.is_ok_and(|signal| signal != Signal::Ready(CALLS.into())) {} };
            tokio::select! {
                () = given_back => {}
                _ = timeout(until.since(self.db.now()).min(LOOK_EVERY), woken) => {}
            }
        }
    }

    async fn limits(&self) -> store::Result<NamedLimits> {
        if locked(&self.state).read_at.is_none_or(|at| at.elapsed() >= TUNINGS_LAST) {
            let tunings = Tunings::read(&mut self.db.read().await?).await?;
            let mut state = locked(&self.state);
            state.in_force = state.configured.under(tunings.of_group(&state.configured.name));
            state.read_at = Some(Instant::now());
        }
        Ok(locked(&self.state).in_force.clone())
    }
}
