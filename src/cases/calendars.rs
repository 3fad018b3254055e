//! A wait that is counted on a calendar follows that calendar when it is edited.
//!
//! A case counts again whenever it is looked at. So that it is looked at, a counter holds the calendars by which all
//! waits were last counted, and a node that starts or reloads with others wakes those cases.

use anyhow::Result;

use super::context::UserCases;
use crate::{
    config::{CaseStep, Config},
    engine::{
        BATCH,
        cases::{places, signals},
    },
    model::Fingerprint,
    store::{self, Tx},
};

const COUNTED_BY: &str = "calendars";

/// Changes whenever a wait on a calendar may.
pub fn version(config: &Config) -> i64 {
    let calendars = config.calendars.iter();
    let parts = calendars.map(|(name, own)| (name, &own.days, own.hours.map(|hours| hours.bounds()), &own.holidays));
    let fingerprint = Fingerprint::of(&(config.timezone, Vec::from_iter(parts)));
    i64::from_str_radix(fingerprint.as_str(), 16).unwrap_or_default()
}

/// What the counter holds while the cases are being woken.
fn signal(context: &UserCases) -> i64 {
    !context.calendars
}

/// A node that has yet to reload may undo what another has counted, and must then wake the cases again when it does.
pub async fn note_use(tx: &mut Tx, context: &UserCases) -> store::Result<()> {
    match tx.counter::<i64>(COUNTED_BY).await? {
        Some(counted_by) if ![context.calendars, signal(context)].contains(&counted_by) => {
            tx.set_counter(COUNTED_BY, None::<i64>).await
        }
        _ => Ok(()),
    }
}

pub async fn wake_if_edited(context: &UserCases) -> Result<()> {
    let db = &context.db;
    if context.config.calendars.is_empty() || db.read().await?.counter(COUNTED_BY).await? == Some(context.calendars) {
        return Ok(());
    }
    let mut tx = places::begin(db).await?;
    let mut steps = Vec::new();
    for (name, step, definition, _) in places::counts_by_definition(&mut tx).await? {
        let definition = context.definitions.get(&mut tx, &definition.as_str().into()).await?;
        if definition.steps.named(&step).is_some_and(CaseStep::waits_on_calendar) {
            steps.push((name, step));
        }
    }
    steps.sort();
    steps.dedup();
    tx.set_counter(COUNTED_BY, Some(signal(context))).await?;
    for (name, step) in steps {
        let mut position = 0;
        while let Some(last) = signals::of_timers(&mut tx, &name, &step, position, BATCH).await? {
            position = last;
            tx.commit_and_give_way().await?;
            tx = places::begin(db).await?;
        }
    }
    if tx.counter(COUNTED_BY).await? == Some(signal(context)) {
        tx.set_counter(COUNTED_BY, Some(context.calendars)).await?;
    }
    Ok(tx.commit().await?)
}
