//! The `window` step: a count and sums for each key over the last so long, by the rows' own times.
//!
//! Each instant of a key holds the key's running totals before and after it. A window is the difference of two of
//! them, so it costs the same however many rows are in it, and old instants can simply be deleted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    ops::Bound,
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use rust_decimal::Decimal;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    config::WindowStep,
    engine::{Failure, Work},
    flows::{
        identity::StepId,
        journal::{Effect, Entry, Journal},
        row::{Added, Fate, Item, Sight, bad_value, rejected},
        shelf::Shelf,
    },
    model::number_as_key,
    model::{DAY, RowName, Time, thousands},
    store::{self, Json, Lock, StoreError, Tx, rows, sql},
};

/// A late row changes every later instant of its key.
const MOST_LATER: usize = 10_000;

pub struct Window {
    config: WindowStep,
    /// Another definition counts afresh.
    name: String,
    id: StepId,
}

struct Event {
    key: String,
    at: Time,
    /// One, then what it adds to each sum.
    adds: Vec<Decimal>,
}

impl Event {
    /// As the journal keeps it.
    fn stored(self) -> (String, Time, Vec<String>) {
        (self.key, self.at, self.adds.iter().map(ToString::to_string).collect())
    }

    /// The one that takes back what this entry has counted.
    fn undoing(entry: &Entry) -> Option<Self> {
        let Effect::Counted(_, Some((key, at, adds))) = &entry.effect else { return None };
        let adds = adds.iter().map(|add| Decimal::from_str_exact(add).ok().map(|add| -add)).collect::<Option<_>>()?;
        Some(Self { key: key.clone(), at: *at, adds })
    }
}

/// A row that is to be counted.
struct Arrival {
    /// Its place among the step's rows.
    position: usize,
    event: Result<Event, Failure>,
    /// For a row that was counted before its record was edited.
    undoing: Option<Event>,
    entry: Option<Entry>,
}

struct Totals {
    before: Vec<Decimal>,
    after: Vec<Decimal>,
}

/// The instants of one key that a chunk's rows touch, and those of them that it has changed.
#[derive(Default)]
struct Series {
    instants: BTreeMap<Time, Totals>,
    changed: BTreeSet<Time>,
}

fn plus(totals: &[Decimal], adds: &[Decimal]) -> Result<Vec<Decimal>, Failure> {
    let sums = totals.iter().zip(adds).map(|(total, add)| total.checked_add(*add));
    sums.collect::<Option<_>>().ok_or_else(|| rejected("a window's sum would have over 28 digits"))
}

impl Series {
    /// Gives the totals of the rows after `since` and up to its own time, or else changes nothing.
    fn count(&mut self, Event { at, adds, .. }: &Event, since: Time) -> Result<Vec<Decimal>, Failure> {
        let later = || self.instants.range((Bound::Excluded(*at), Bound::Unbounded));
        if later().nth(MOST_LATER).is_some() {
            let most = thousands(MOST_LATER as i64);
            return Err(rejected(format!(
                "it is too late for its window: its key has had over {most} later times; sort the rows by time"
            )));
        }
        let so_far = match (self.instants.range(..=*at).next_back(), later().next()) {
            (Some((_, earlier)), _) => earlier.after.clone(),
            (None, Some((_, next))) => next.before.clone(),
            (None, None) => vec![Decimal::ZERO; adds.len()],
        };
        let before = self.instants.get(at).map_or(&so_far, |same| &same.before).clone();
        let after = plus(&so_far, adds)?;
        let first = self.instants.range((Bound::Excluded(since), Bound::Included(*at))).next();
        let outside: Vec<_> = first.map_or(&before, |(_, first)| &first.before).iter().map(|total| -total).collect();
        let (inside, mut changes) = (plus(&after, &outside)?, vec![(*at, Totals { before, after })]);
        for (time, totals) in later() {
            changes.push((*time, Totals { before: plus(&totals.before, adds)?, after: plus(&totals.after, adds)? }));
        }
        self.changed.extend(changes.iter().map(|(time, _)| *time));
        self.instants.extend(changes);
        Ok(inside)
    }
}

impl Window {
    pub fn new(flow: &str, config: WindowStep, id: StepId) -> Self {
        let WindowStep { by, last, time, count, sum } = &config;
        Self { name: serde_json::json!([flow, by, last.as_millis(), time, count, sum]).to_string(), config, id }
    }

    pub async fn run(
        &self,
        work: &mut Work,
        sight: Sight<'_>,
        journal: &mut Journal,
        items: &[&Item],
    ) -> Result<Vec<Fate>> {
        let (mut fates, mut arrivals) = (vec![Ok(None); items.len()], Vec::new());
        for (position, item) in items.iter().enumerate() {
            match sight.context.origins.get(item.at).map(|origin| self.entry(RowName::of(&origin.name), journal)) {
                Some(Entry { is_binding: true, effect: Effect::Counted(added, _), .. }) => {
                    fates[position] = Ok(Some(added))
                }
                entry => {
                    let undoing = entry.as_ref().and_then(Event::undoing);
                    arrivals.push(Arrival { position, event: self.event(sight, item), undoing, entry });
                }
            }
        }
        if arrivals.is_empty() {
            return Ok(fates);
        }
        let shelf = sight.context.shelf;
        let events = Vec::from_iter(arrivals.iter().flat_map(|arrival| arrival.event.iter().chain(&arrival.undoing)));
        let mut keys = match sight.context.is_dry {
            true => self.load(&mut work.db().read().await?, shelf, &events).await?,
            false => {
                let tx = work.tx().await?;
                tx.lock(&format!("window {} {}", shelf.0, self.name), Lock::Exclusive).await?;
                self.load(tx, shelf, &events).await?
            }
        };
        for Arrival { position, event, undoing, entry } in arrivals {
            if let Some(undoing) = &undoing
                && keys.get(&undoing.key).is_some_and(|series| series.instants.contains_key(&undoing.at))
                && let Err(failure) = self.count(&mut keys, undoing)
            {
                fates[position] = Err(failure);
                continue;
            }
            let counted = event.and_then(|event| Ok((self.count(&mut keys, &event)?, event)));
            fates[position] = counted.as_ref().map(|(added, _)| Some(added.clone())).map_err(Failure::clone);
            if let Some(entry) = entry.filter(|_| counted.is_ok() || undoing.is_some()) {
                let effect =
                    counted.map_or(Effect::None, |(added, event)| Effect::Counted(added, Some(event.stored())));
                journal.unsaved.push((items[position].at, Entry { effect, is_binding: true, ..entry }));
            }
        }
        if !sight.context.is_dry {
            self.save(work.tx().await?, shelf, &keys).await?;
        }
        Ok(fates)
    }

    /// A row has one entry here, since an edit takes its earlier count back.
    fn entry(&self, name: RowName, journal: &Journal) -> Entry {
        let (step, entries) = journal.find(name, &self.id);
        let earlier = entries.iter().find(|entry| entry.step == step).cloned();
        earlier.unwrap_or_else(|| Entry::of_step(name.root, step, &self.id))
    }

    fn count(&self, keys: &mut HashMap<String, Series>, event: &Event) -> Result<Added, Failure> {
        let totals = keys.entry(event.key.clone()).or_default().count(event, event.at - self.config.last)?;
        let names = [self.config.count.as_ref()].into_iter().chain(self.config.sum.keys().map(Some));
        let number = |total: Decimal| total.normalize().to_string().parse().map_or(Value::Null, Value::Number);
        Ok(names.zip(totals).filter_map(|(name, total)| Some((name?.clone(), number(total)))).collect())
    }

    fn event(&self, sight: Sight, item: &Item) -> Result<Event, Failure> {
        let (WindowStep { by, time, sum, .. }, mut key) = (&self.config, Sha256::new_with_prefix(&self.name));
        for part in by {
            let value = sight.value(part, item)?;
            let text = match &value {
                Value::String(text) => text.trim().into(),
                Value::Number(number) => number_as_key(number),
                other => other.to_string(),
            };
            if value.is_null() || text.is_empty() {
                return Err(rejected(format!("{part} has no value, and the window needs one")));
            }
            key.update(format!("{}:{text}", text.len()));
        }
        let value = sight.value(time, item)?;
        let at = sight.written(item, &value).ok_or("is not a time").and_then(|text| text.timestamp(sight.zone));
        let at = at.map_err(|why| bad_value(&time.to_string(), &value, why))?.to_utc().into();
        let mut adds = vec![Decimal::ONE];
        for part in sum.values() {
            let value = sight.value(part, item)?;
            let number = match sight.written(item, &value) {
                Some(text) if !text.text.trim().is_empty() => {
                    text.decimal().and_then(|digits| Decimal::from_str_exact(&digits).map_err(|_| "has over 28 digits"))
                }
                None if !value.is_null() => Err("is not a number"),
                _ => Ok(Decimal::ZERO),
            };
            adds.push(number.map_err(|why| bad_value(&part.to_string(), &value, why))?);
        }
        Ok(Event { key: BASE64_STANDARD_NO_PAD.encode(&key.finalize()[..16]), at, adds })
    }

    /// Each row's first instant in its window, and each key's instants from the last before its rows on.
    async fn load(&self, tx: &mut Tx, shelf: Shelf, events: &[&Event]) -> store::Result<HashMap<String, Series>> {
        let select = |wanted: &str| {
            let own = "FROM bq_windows WHERE shelf = $1 AND key = v.key";
            let found =
                "SELECT w.key, w.at, w.totals FROM @rows CROSS JOIN bq_windows w WHERE w.shelf = $1 AND w.key = v.key";
            sql!(format!("{found} AND w.at {}", wanted.replace("OWN", own)), shelf.0)
        };
        let mut earliest = BTreeMap::new();
        for event in events {
            earliest.entry(&event.key).and_modify(|at: &mut Time| *at = event.at.min(*at)).or_insert(event.at);
        }
        let firsts = select("= (SELECT at OWN AND at > v.since ORDER BY at LIMIT 1)")
            .with(rows!(events, |event| { key: event.key, since: event.at - self.config.last }));
        let lasts = select(">= coalesce((SELECT at OWN AND at <= v.earliest ORDER BY at DESC LIMIT 1), v.earliest)")
            .with(rows!(&earliest, |(key, at)| { key: key, earliest: at }));
        let mut keys = HashMap::<String, Series>::new();
        for select in [firsts, lasts] {
            for (key, at, Json(totals)) in tx.all::<(String, Time, Json<[Vec<String>; 2]>)>(select).await? {
                let [before, after] = totals.map(|totals| {
                    let numbers: Result<_, _> = totals.iter().map(|total| Decimal::from_str_exact(total)).collect();
                    numbers.map_err(|_| StoreError::Unexpected("a window's total that is no number".into()))
                });
                keys.entry(key).or_default().instants.insert(at, Totals { before: before?, after: after? });
            }
        }
        Ok(keys)
    }

    /// An instant is kept for a day longer than its window, for the rows that come late.
    async fn save(&self, tx: &mut Tx, shelf: Shelf, keys: &HashMap<String, Series>) -> store::Result<()> {
        let (now, mut changed) = (tx.now(), Vec::new());
        for (key, series) in keys {
            for (at, Totals { before, after }) in series.instants.iter().filter(|(at, _)| series.changed.contains(at)) {
                changed.push((
                    key,
                    *at,
                    [before, after].map(|totals| Vec::from_iter(totals.iter().map(ToString::to_string))),
                ));
            }
        }
        changed.sort_unstable();
        let rows = rows!(&changed, |(key, at, totals)| {
            key: key, at: at, totals: Json(totals), shelf: shelf.0, expires_at: now.max(*at) + self.config.last + DAY,
        });
        let mut upsert = rows.insert_into("bq_windows");
        upsert.push(
            " ON CONFLICT (shelf, key, at) DO UPDATE SET totals = excluded.totals, expires_at = excluded.expires_at",
        );
        tx.execute(upsert).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn totals_are_those_of_the_rows_so_far_in_any_order_of_arrival() {
        let (mut random, last) = (fastrand::Rng::with_seed(15), Duration::from_millis(20));
        for _ in 0..50 {
            let (mut series, mut seen) = (Series::default(), Vec::new());
            for _ in 0..60 {
                let (at, amount) = (Time(random.i64(100..200)), Decimal::new(random.i64(-500..5000), 2));
                seen.push((at, amount));
                let inside = seen.iter().filter(|(other, _)| *other > at - last && *other <= at);
                let wanted = vec![inside.clone().count().into(), inside.map(|(_, amount)| amount).sum()];
                let event = Event { key: String::new(), at, adds: vec![Decimal::ONE, amount] };
                assert_eq!(series.count(&event, at - last).unwrap(), wanted);
            }
        }
    }
}
