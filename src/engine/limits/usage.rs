//! The stored use of one queue's or access group's limits, and the rule for who may have more.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{NamedLimits, pace::Pace};
use crate::{
    model::{LimitKind, Time},
    store::{self, DbRow, FromRow, Json, Lock, Tx, rows, sql},
};

/// Whoever waits for a permit is woken when one is free, and also asks this often.
pub(super) const ASK_EVERY: Duration = Duration::from_secs(1);
/// One who is this late in asking again has lost its place.
const LATE: Duration = Duration::from_millis(500);
/// A refusal is shown for this long after that.
const SHOWN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Holder {
    pub id: u32,
    /// A queue's name, or `(calls)`.
    pub asker: String,
    pub held: usize,
    /// It renews this while it holds any.
    pub lease: Time,
    /// When its lease was first seen to have ended. After an outage, it gets time to renew.
    doubted_at: Option<Time>,
    waiting_since: Option<Time>,
    /// By which limit it was last refused, and when it was to ask again.
    refused: Option<(LimitKind, Time)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// 0 until it is stored.
    version: i64,
    pace: Pace,
    holders: Vec<Holder>,
}

impl FromRow for Usage {
    fn from_row(row: &mut DbRow) -> store::Result<Self> {
        let (version, pace, Json(holders)) = FromRow::from_row(row)?;
        Ok(Self { version, pace, holders })
    }
}

impl Usage {
    /// Of each of these. The newest version is at the end of its index, where no dead one is in the way.
    pub async fn read(tx: &mut Tx, all: &[NamedLimits]) -> store::Result<Vec<Self>> {
        let select = "SELECT l.name, l.version, l.free_at_micros, l.holders FROM @rows CROSS JOIN bq_limits l
            WHERE l.name = v.name AND l.version = (SELECT max(version) FROM bq_limits WHERE name = v.name)";
        let found = tx.all::<(String, Self)>(sql!(select).with(rows!(all, |of| { name: of.name }))).await?;
        let mut found = HashMap::<_, _>::from_iter(found);
        Ok(all.iter().map(|of| found.remove(&of.name).unwrap_or_default()).collect())
    }

    pub(super) async fn lock(tx: &mut Tx, of: &NamedLimits) -> store::Result<Self> {
        tx.lock(&format!("limits of {}", of.name), Lock::Exclusive).await?;
        Ok(Self::read(tx, std::slice::from_ref(of)).await?.pop().unwrap_or_default())
    }

    pub(super) async fn save(&self, tx: &mut Tx, name: &str) -> store::Result<()> {
        let save = match self.version {
            0 => "INSERT INTO bq_limits VALUES ($1, $2 + 1, $3, $4)",
            _ => {
                "UPDATE bq_limits SET version = $2 + 1, free_at_micros = $3, holders = $4 WHERE name = $1 AND version = $2"
            }
        };
        tx.execute(sql!(save, name, self.version, self.pace.free_at_micros, Json(&self.holders))).await.map(drop)
    }

    pub fn held(&self) -> usize {
        self.holders.iter().map(|holder| holder.held).sum()
    }

    /// Those who have been refused lately, each with the limit.
    pub fn refusals(&self, now: Time) -> impl Iterator<Item = (&str, LimitKind)> {
        self.holders.iter().filter_map(move |holder| Some((holder.asker.as_str(), holder.refusal(now)?)))
    }

    /// Takes the permits of holders that have died. The lease and the time of doubt add up to `timeout`.
    pub(super) fn expire(&mut self, now: Time, timeout: Duration) {
        for holder in self.holders.iter_mut().filter(|holder| holder.held > 0) {
            // The clock may have gone back.
            if (holder.lease < now || holder.lease > now + timeout * 2)
                && holder.doubted_at.get_or_insert(now).distance(now) >= timeout / 3
            {
                holder.held = 0;
            }
        }
    }

    pub(super) fn report(&mut self, id: u32, asker: &str, held: usize, now: Time, timeout: Duration) {
        if self.holders.iter().all(|holder| holder.id != id) {
            self.holders.push(Holder { id, asker: asker.into(), ..Holder::default() });
        }
        let own = self.holder(id);
        let lease = now + timeout * 2 / 3;
        if held > 0 && (own.held != held || own.lease.distance(lease) >= timeout / 8) {
            (own.lease, own.doubted_at) = (lease, None);
        }
        own.held = held;
    }

    /// It has reported.
    fn holder(&mut self, id: u32) -> &mut Holder {
        let at = self.holders.iter().position(|holder| holder.id == id).unwrap_or_default();
        &mut self.holders[at]
    }

    /// Those who wait, in the order in which they are served: whoever holds least, and then whoever came first.
    fn waiting(&self, now: Time) -> Vec<&Holder> {
        let waits =
            |holder: &&Holder| holder.waiting_since.is_some() && holder.refused.is_some_and(|(_, at)| now <= at + LATE);
        let mut waiting = Vec::from_iter(self.holders.iter().filter(waits));
        waiting.sort_by_key(|holder| (holder.held, holder.waiting_since, &holder.asker, holder.id));
        waiting
    }

    /// How many this holder may take now; or the limit in its way, and when to ask again.
    pub(super) fn allowance(&mut self, id: u32, of: &NamedLimits, now: Time) -> Result<usize, (LimitKind, Time)> {
        let own_held = self.holder(id).held;
        let ahead = self.waiting(now).iter().take_while(|other| other.id != id && other.held <= own_held).count();
        let mut allowed = usize::MAX;
        if let Some(max) = of.limits.max_running {
            allowed = max.saturating_sub(self.held() + ahead);
            if allowed == 0 {
                return Err((LimitKind::MaxRunning, now + ASK_EVERY));
            }
        }
        let Some(rate) = of.limits.rate else { return Ok(allowed) };
        self.pace.follow(rate, now);
        let paced = self.pace.allowance(rate, now).map_err(|until| (LimitKind::Rate, until))?;
        // Whatever it took, it would spend the others' turn.
        if ahead > 0 { Err((LimitKind::Rate, now + Pace::TURN)) } else { Ok(allowed.min(paced)) }
    }

    pub(super) fn refuse(&mut self, id: u32, of: &NamedLimits, (kind, until): (LimitKind, Time), now: Time) {
        let own = self.holder(id);
        let has_place = own.refused.is_some_and(|(_, at)| now <= at + LATE);
        own.waiting_since = own.waiting_since.filter(|_| has_place).or(of.is_shared.then_some(now));
        // Not every refusal needs a write.
        if own.refused.is_none_or(|(known, at)| known != kind || at + LATE / 2 < until) {
            own.refused = Some((kind, until));
        }
    }

    /// It no longer waits, whether or not it has taken any.
    pub(super) fn take(&mut self, id: u32, of: &NamedLimits, count: usize, now: Time) {
        self.holder(id).waiting_since = None;
        if let Some(rate) = of.limits.rate.filter(|_| count > 0) {
            self.pace.spend(count, rate, now);
        }
    }

    /// The others who wait and would now get a permit, so far as `max` goes.
    pub(super) fn next_served(&self, id: u32, max: usize, now: Time) -> impl Iterator<Item = &str> {
        let served = self.waiting(now).into_iter().take(max.saturating_sub(self.held()));
        served.filter(move |holder| holder.id != id).map(|holder| holder.asker.as_str())
    }

    pub(super) fn tidy(&mut self, now: Time) {
        self.holders.retain(|holder| holder.held > 0 || holder.refusal(now).is_some());
    }
}

impl Holder {
    fn refusal(&self, now: Time) -> Option<LimitKind> {
        self.refused.filter(|(_, at)| now <= *at + SHOWN).map(|(kind, _)| kind)
    }
}

/// For limits that will not be used again.
pub async fn forget(tx: &mut Tx, of: &NamedLimits) -> store::Result<()> {
    tx.execute(sql!("DELETE FROM bq_limits WHERE name = $1", of.name)).await.map(drop)
}
