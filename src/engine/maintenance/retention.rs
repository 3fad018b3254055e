//! How long finished work is kept: by the installation's retention, or by that of its type of case.
//!
//! The types' are stored, so that removing a type from the configuration does not end the keeping of its cases.

use std::time::Duration;

use crate::{
    model::Time,
    store::{Db, Result, Tx, sql},
};

/// Each configured type, with its own retention if it has one.
pub type TypeRetentions = Vec<(String, Option<Duration>)>;

pub(super) async fn store(db: &Db, types: &TypeRetentions) -> Result<()> {
    let stored: Vec<(String, i64)> = db.read().await?.all(sql!("SELECT name, millis FROM bq_retentions")).await?;
    for (name, retention) in types {
        let millis = retention.map(|retention| (Time(0) + retention).0);
        if stored.iter().find(|(own, _)| own == name).map(|(_, millis)| *millis) == millis {
            continue;
        }
        let upsert = "INSERT INTO bq_retentions VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET millis = $2";
        let delete = || sql!("DELETE FROM bq_retentions WHERE name = $1", name);
        db.execute(millis.map_or_else(delete, |millis| sql!(upsert, name, millis))).await?;
    }
    Ok(())
}

/// The times before which finished work may go. Its conditions take `now` as `$1` and `usual` as `$2`.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Cutoffs {
    pub now: Time,
    pub usual: Time,
    /// The latest of all.
    pub latest: Time,
    pub has_own: bool,
}

/// The case `k`, if it is of a user's type that has the retention `y`.
const WITH_OWN: &str = "bq_cases k CROSS JOIN bq_retentions y WHERE y.name = k.name AND k.kind || '' = 'user'";

impl Cutoffs {
    pub async fn read(tx: &mut Tx, now: Time, retention: Duration) -> Result<Self> {
        let shortest: Option<i64> = tx.one(sql!("SELECT min(millis) FROM bq_retentions")).await?;
        let usual = now - retention;
        let latest = shortest.map_or(usual, |millis| usual.max(Time(now.0.saturating_sub(millis))));
        Ok(Self { now, usual, latest, has_own: shortest.is_some() })
    }

    /// The cut-off for the case with this id, and for its records.
    pub(super) fn of_case(self, id: &str) -> String {
        match self.has_own {
            true => format!("coalesce((SELECT $1 - y.millis FROM {WITH_OWN} AND k.id = {id}), $2)"),
            false => "$2".into(),
        }
    }

    /// The record `r` has not opened, been taken by or followed from a case that its own retention still keeps.
    pub(super) fn is_no_evidence(self) -> String {
        let is_kept = "(k.resolved_at + 0 IS NULL OR k.resolved_at + 0 >= $1 - y.millis)";
        let links = ["k.id = r.kept_by", "k.came_from = 'record/' || r.id"].into_iter().filter(|_| self.has_own);
        let tests =
            links.map(|link| format!(" AND (SELECT 1 FROM {WITH_OWN} AND {link} AND {is_kept} LIMIT 1) IS NULL"));
        format!("true{}", String::from_iter(tests))
    }
}
