//! What operators have stopped. It is stored, so it holds on every node and across restarts.

use std::collections::BTreeMap;

use crate::{
    model::{AllOf, CaseId, Stop, Switch},
    store::{self, Signal, Tx, from_row, rows, sql},
};

#[derive(Clone, Debug)]
pub struct StopTarget(pub(in crate::engine) String);

impl From<&Switch> for StopTarget {
    fn from(switch: &Switch) -> Self {
        Self(switch.to_string())
    }
}

impl From<CaseId> for StopTarget {
    fn from(case: CaseId) -> Self {
        Self(format!("case {case}"))
    }
}

from_row!(Stop { by, at, reason, with_all });

pub struct Stops(BTreeMap<String, Stop>);

impl Stops {
    pub async fn read(tx: &mut Tx) -> store::Result<Self> {
        let stops = tx.all(sql!("SELECT target, stopped_by, at, reason, with_all FROM bq_stops")).await?;
        Ok(Self(stops.into_iter().collect()))
    }

    /// Each as `queue pay` or `case BJ-3`.
    pub fn all(self) -> impl Iterator<Item = (String, Stop)> {
        self.0.into_iter()
    }

    pub fn of(&self, target: impl Into<StopTarget>) -> Option<&Stop> {
        self.0.get(&target.into().0)
    }
}

/// False if it was stopped already, unless only with all the others: it then stays stopped when they go on.
pub async fn stop(tx: &mut Tx, target: impl Into<StopTarget>, by: &str, reason: Option<&str>) -> store::Result<bool> {
    let insert = "INSERT INTO bq_stops (target, stopped_by, at, reason) VALUES ($1, $2, $3, $4)
        ON CONFLICT (target) DO UPDATE SET stopped_by = $2, reason = $4, with_all = 0 WHERE bq_stops.with_all = 1";
    Ok(tx.execute(sql!(insert, target.into().0, by, tx.now(), reason)).await? == 1)
}

/// Stops those that are not stopped, and gives how many they were.
pub async fn stop_all(tx: &mut Tx, all: &[Switch], by: &str, reason: Option<&str>) -> store::Result<usize> {
    let now = tx.now();
    let rows = rows!(all, |switch| { target: StopTarget::from(switch).0, stopped_by: by, at: now, reason: reason, with_all: true });
    tx.execute(rows.insert_new_into("bq_stops")).await
}

/// Undoes [`stop_all`], also for those that have since left the configuration.
pub async fn reactivate_all(tx: &mut Tx, all: AllOf) -> store::Result<usize> {
    tx.execute(sql!("DELETE FROM bq_stops WHERE with_all = 1 AND target LIKE $1", format!("{all} %"))).await
}

/// False if it was not stopped.
pub async fn reactivate(tx: &mut Tx, target: impl Into<StopTarget>) -> store::Result<bool> {
    tx.signal(Signal::Changed);
    Ok(tx.execute(sql!("DELETE FROM bq_stops WHERE target = $1", target.into().0)).await? == 1)
}
