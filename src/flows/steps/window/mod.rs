//! The `window` step: a count and sums for each key over the last so long, by the rows' own times.

mod series;
mod store;

use std::collections::HashMap;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use rust_decimal::Decimal;
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::{
    series::Series,
    store::{Instants, Times},
};
use crate::{
    config::WindowStep,
    engine::{Failure, Work},
    flows::{
        identity::StepId,
        journal::{Effect, Journal, JournalEntry},
        row::{AddedFields, Fate, FlowRow, Sight, bad_value, rejected},
    },
    model::{RowName, Time, number_as_key},
    store::{Lock, SECRET},
};

pub struct Window {
    config: WindowStep,
    /// Another definition counts afresh.
    name: String,
    id: StepId,
}

struct WindowEvent {
    key: String,
    at: Time,
    /// One, then what it adds to each sum.
    adds: Vec<Decimal>,
}

impl WindowEvent {
    /// As the journal keeps it.
    fn stored(self) -> (String, Time, Vec<String>) {
        (self.key, self.at, self.adds.iter().map(ToString::to_string).collect())
    }

    /// The one that takes back what this entry has counted.
    fn undoing(entry: &JournalEntry) -> Option<Self> {
        let Effect::Counted(_, Some((key, at, adds))) = &entry.effect else { return None };
        let adds = adds.iter().map(|add| Decimal::from_str_exact(add).ok().map(|add| -add)).collect::<Option<_>>()?;
        Some(Self { key: key.clone(), at: *at, adds })
    }
}

/// A row that is to be counted.
struct WindowRow {
    /// Its place among the step's rows.
    position: usize,
    event: Result<WindowEvent, Failure>,
    /// For a row that was counted before its record was edited.
    undoing: Option<WindowEvent>,
    entry: Option<JournalEntry>,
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
        items: &[&FlowRow],
    ) -> Result<Vec<Fate>> {
        let mut fates = vec![Ok(None); items.len()];
        let mut arrivals = Vec::new();
        for (position, item) in items.iter().enumerate() {
            match sight.context.origins.get(item.at).map(|origin| self.entry(RowName::of(&origin.name), journal)) {
                Some(JournalEntry { is_binding: true, effect: Effect::Counted(added, _), .. }) => {
                    fates[position] = Ok(Some(added))
                }
                entry => {
                    let undoing = entry.as_ref().and_then(WindowEvent::undoing);
                    arrivals.push(WindowRow { position, event: self.event(sight, item), undoing, entry });
                }
            }
        }
        if arrivals.is_empty() {
            return Ok(fates);
        }
        let spill = sight.context.spill;
        let instants = Instants { spill, last: self.config.last, width: 1 + self.config.sum.len() };
        let mut times = Times::new();
        for event in arrivals.iter().flat_map(|arrival| arrival.event.iter().chain(&arrival.undoing)) {
            times.entry(&event.key).or_default().insert(event.at);
        }
        let mut keys = match sight.context.is_dry {
            true => instants.load(&mut work.db().read().await?, times).await?,
            false => {
                let tx = work.tx().await?;
                tx.lock(&format!("window {} {}", spill.0, self.name), Lock::Exclusive).await?;
                instants.load(tx, times).await?
            }
        };
        for WindowRow { position, event, undoing, entry } in arrivals {
            if let Some(undoing) = &undoing
                && keys.get(&undoing.key).is_some_and(|series| series.has(undoing.at))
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
                journal.unsaved.push((items[position].at, JournalEntry { effect, is_binding: true, ..entry }));
            }
        }
        if !sight.context.is_dry {
            instants.save(work.tx().await?, &keys).await?;
        }
        Ok(fates)
    }

    /// A row has one entry here, since an edit takes its earlier count back.
    fn entry(&self, name: RowName, journal: &Journal) -> JournalEntry {
        let (step, entries) = journal.find(name, &self.id);
        let earlier = entries.iter().find(|entry| entry.step == step).cloned();
        earlier.unwrap_or_else(|| JournalEntry::of_step(name.root, step, &self.id))
    }

    fn count(&self, keys: &mut HashMap<String, Series>, event: &WindowEvent) -> Result<AddedFields, Failure> {
        let series = keys.get_mut(&event.key).ok_or_else(|| rejected("its key's window was not read"))?;
        let totals = series.count(event.at, &event.adds, event.at - self.config.last)?;
        let names = [self.config.count.as_ref()].into_iter().chain(self.config.sum.keys().map(Some));
        let number = |total: Decimal| total.normalize().to_string().parse().map_or(Value::Null, Value::Number);
        Ok(names.zip(totals).filter_map(|(name, total)| Some((name?.clone(), number(total)))).collect())
    }

    fn event(&self, sight: Sight, item: &FlowRow) -> Result<WindowEvent, Failure> {
        let WindowStep { by, time, sum, .. } = &self.config;
        let mut key = Sha256::new_with_prefix(&self.name);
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
        Ok(WindowEvent { key: SECRET.to_owned() + &BASE64_STANDARD_NO_PAD.encode(&key.finalize()[..16]), at, adds })
    }
}
