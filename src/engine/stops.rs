//! What operators have stopped. It is stored, so it holds on every node and across restarts.

use std::{collections::BTreeMap, convert::Infallible, fmt, str::FromStr};

use crate::{
    model::{CaseId, Stop, Switch},
    store::{self, Signal, Tx, from_row, sql, stored_as_text},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StopTarget(String);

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

impl fmt::Display for StopTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for StopTarget {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.into()))
    }
}

stored_as_text!(StopTarget);
from_row!(Stop { by, at, reason });

pub struct Stops(BTreeMap<StopTarget, Stop>);

impl Stops {
    pub async fn read(tx: &mut Tx) -> store::Result<Self> {
        let stops = tx.all::<(StopTarget, Stop)>(sql!("SELECT target, stopped_by, at, reason FROM bq_stops")).await?;
        Ok(Self(stops.into_iter().collect()))
    }

    pub fn of(&self, target: impl Into<StopTarget>) -> Option<&Stop> {
        self.0.get(&target.into())
    }
}

/// False if it was stopped already.
pub async fn stop(tx: &mut Tx, target: impl Into<StopTarget>, by: &str, reason: Option<&str>) -> store::Result<bool> {
    let insert = "INSERT INTO bq_stops (target, stopped_by, at, reason) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    Ok(tx.execute(sql!(insert, target.into(), by, tx.now(), reason)).await? == 1)
}

/// False if it was not stopped.
pub async fn reactivate(tx: &mut Tx, target: impl Into<StopTarget>) -> store::Result<bool> {
    tx.signal(Signal::Changed);
    Ok(tx.execute(sql!("DELETE FROM bq_stops WHERE target = $1", target.into())).await? == 1)
}
