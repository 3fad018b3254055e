//! Reading and writing the instants that a chunk of rows needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use rust_decimal::Decimal;

use super::series::{Ends, Instant, MAX_CHANGED, Series};
use crate::{
    flows::spill::Spill,
    model::{DAY, Time},
    store::{Json, Result, StoreError, Tx, rows, sql},
};

/// How far from its ends a key's rows are looked for, until all are found.
const REACHES: [usize; 4] = [32, 256, 2048, MAX_CHANGED];
const OWN: &str = "FROM bq_windows WHERE spill = $1 AND key = v.key";

/// The times of a chunk's rows, for each key.
pub type Times<'a> = BTreeMap<&'a str, BTreeSet<Time>>;

/// A key, an instant, its totals before and after, and its expiry.
type StoredTotals = (String, Time, Json<[Vec<String>; 2]>, Time);

pub struct Instants {
    pub spill: Spill,
    /// The window's length.
    pub last: Duration,
    /// The number of totals.
    pub width: usize,
}

impl Instants {
    /// Only for the keys that have a late row.
    async fn ends(&self, tx: &mut Tx, times: &Times<'_>) -> Result<HashMap<String, Ends>> {
        let from_end = |order| format!("(SELECT at {OWN} ORDER BY at {order} LIMIT 1 OFFSET $2)");
        let [head, tail] = ["ASC", "DESC"].map(from_end);
        let select = format!("SELECT v.key, {head}, {tail} FROM @rows WHERE v.earliest < {tail}");
        let mut all = HashMap::new();
        let mut open = Vec::from_iter(times.iter().filter_map(|(key, times)| Some((*key, *times.first()?))));
        for reach in REACHES {
            let keys = rows!(&open, |(key, earliest)| { key: key, earliest: earliest });
            for (key, _) in &open {
                all.remove(*key);
            }
            let found: Vec<(String, Time, Time)> = tx.all(sql!(select.clone(), self.spill.0, reach).with(keys)).await?;
            all.extend(found.into_iter().map(|(key, head, tail)| (key, Ends { head, tail })));
            open.retain(|(key, _)| all.get(*key).is_some_and(|ends| !times[key].iter().all(|at| ends.reach(*at))));
        }
        Ok(all)
    }

    pub async fn load(&self, tx: &mut Tx, times: Times<'_>) -> Result<HashMap<String, Series>> {
        let all_ends = self.ends(tx, &times).await?;
        let ends = |key: &str| all_ends.get(key).copied().unwrap_or(Ends::ALL_TAIL);
        let mut starts = Vec::new();
        let mut heads = Vec::new();
        let mut tails = Vec::new();
        for (key, times) in &times {
            starts.extend(times.iter().map(|at| (*key, *at - self.last)));
            let (head, tail) = ends(key).innermost(times.iter());
            heads.extend(head.map(|at| (*key, at)));
            tails.extend(tail.map(|at| (*key, at)));
        }
        let next = format!("(SELECT at {OWN} AND at > v.point ORDER BY at LIMIT 1)");
        let previous = format!("(SELECT at {OWN} AND at <= v.point ORDER BY at DESC LIMIT 1)");
        let mut stored = HashMap::<String, BTreeMap<Time, Instant>>::new();
        for (wanted, points) in [
            (format!("= {next}"), starts),
            (format!("<= {next}"), heads),
            (format!(">= coalesce({previous}, v.point)"), tails),
        ] {
            let select = format!(
                "SELECT w.key, w.at, w.totals, w.expires_at FROM @rows CROSS JOIN bq_windows w
                 WHERE w.spill = $1 AND w.key = v.key AND w.at {wanted}"
            );
            let select = sql!(select, self.spill.0).with(rows!(points, |(key, point)| { key: key, point: point }));
            for (key, at, Json([before, after]), expires_at) in tx.all::<StoredTotals>(select).await? {
                let instant = Instant { before: numbers(&before)?, after: numbers(&after)?, expires_at };
                stored.entry(key).or_default().insert(at, instant);
            }
        }
        let series = |(key, times): (&str, _)| {
            (key.to_owned(), Series::new(ends(key), stored.remove(key).unwrap_or_default(), times, self.width))
        };
        Ok(times.into_iter().map(series).collect())
    }

    /// An instant is kept for a day longer than its window, for the rows that come late.
    pub async fn save(&self, tx: &mut Tx, keys: &HashMap<String, Series>) -> Result<()> {
        let now = tx.now();
        let mut changed = Vec::new();
        for (key, series) in BTreeMap::from_iter(keys) {
            for (at, Instant { before, after, expires_at }) in series.changes(|at| now.max(at) + self.last + DAY) {
                let totals = [before, after].map(|totals| Vec::from_iter(totals.iter().map(ToString::to_string)));
                changed.push((key, at, totals, expires_at));
            }
        }
        let rows = rows!(&changed, |(key, at, totals, expires_at)| {
            key: key, at: at, totals: Json(totals), spill: self.spill.0, expires_at: expires_at,
        });
        let mut upsert = rows.insert_into("bq_windows");
        upsert.push(
            " ON CONFLICT (spill, key, at) DO UPDATE SET totals = excluded.totals, expires_at = excluded.expires_at",
        );
        tx.execute(upsert).await.map(drop)
    }
}

fn numbers(totals: &[String]) -> Result<Vec<Decimal>> {
    let number = |total: &String| Decimal::from_str_exact(total).ok();
    let numbers = totals.iter().map(number).collect::<Option<_>>();
    numbers.ok_or_else(|| StoreError::Unexpected("a window's total that is no number".into()))
}
