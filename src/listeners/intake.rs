//! The one intake: fetch, leave out what has come before, commit, then acknowledge. Every node of a listener's types
//! looks, and the database lets one of them take each delivery.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;

use super::{
    arrivals::{self, Known},
    source::{Delivery, Fetched, Source},
};
use crate::{
    config::{Config, ListenerConfig},
    engine::{CaseTypes, Duty, DutyState, Txn, stops::Stops},
    model::{Activity, Listener, Stop, Switch, Time, Zone, storable},
    store::{self, Db, Tx, is_outage, sql},
};

/// How many deliveries one transaction takes.
const AT_ONCE: usize = 100;

pub struct Intake {
    pub name: String,
    pub source: Box<dyn Source>,
    pub(super) settings: ListenerConfig,
    pub(super) config: Arc<Config>,
    pub(super) db: Db,
    pub(super) case_types: CaseTypes,
}

/// Whether a listener is at work, and who has stopped it.
pub fn activity(
    name: &str,
    settings: &ListenerConfig,
    stops: &Stops,
    now: Time,
    zone: Zone,
) -> (Activity, Option<Stop>) {
    match (stops.of(&Switch::Listener(name.into())), settings.off_hours.and_then(|hours| hours.end(now, zone))) {
        (Some(stop), _) => (Activity::Stopped, Some(stop.clone())),
        (None, Some(_)) => (Activity::OffHours, None),
        (None, None) => (Activity::Active, None),
    }
}

#[async_trait]
impl Duty for Intake {
    fn name(&self) -> String {
        Switch::Listener(self.name.clone()).to_string()
    }

    fn node_types(&self) -> &[String] {
        &self.settings.node_types
    }

    fn pause(&self) -> Duration {
        self.source.pause()
    }

    async fn run(&self) -> Result<DutyState> {
        let mut tx = self.db.read().await?;
        let (stops, known) = (Stops::read(&mut tx).await?, Known::read(&mut tx, &self.name).await?);
        let listener = self.view(&mut tx, &stops).await?;
        drop(tx);
        if listener.status != Activity::Active {
            return Ok(DutyState::Idle);
        }
        let (busy, error) = match self.look(known).await {
            Err(error) if is_outage(&error) => return Err(error),
            Err(error) => (false, Some(format!("{error:#}"))),
            Ok(looked) => looked,
        };
        let error = error.as_deref().map(storable);
        if error != listener.error {
            self.note(error).await?;
        }
        Ok(DutyState::busy_if(busy))
    }
}

impl Intake {
    /// Whether there may be more, and what is wrong at the source.
    async fn look(&self, before: Known) -> Result<(bool, Option<String>)> {
        let Fetched { deliveries, fault } = self.source.fetch().await?;
        let (mut done, mut new): (Vec<_>, Vec<_>) =
            deliveries.into_iter().partition(|delivery| before.has(&delivery.identity, &delivery.version));
        new.truncate(AT_ONCE);
        let busy = !new.is_empty();
        if busy && self.commit(&new, &before).await? {
            done.append(&mut new);
        }
        self.source.acknowledge(&done).await?;
        Ok((busy, fault))
    }

    /// False if they must be fetched again first.
    async fn commit(&self, deliveries: &[Delivery], before: &Known) -> Result<bool> {
        let Some(first) = deliveries.first() else { return Ok(true) };
        let case_type = self.case_types.of(first.opens)?;
        let data =
            case_type.examine(&self.name, deliveries.iter().map(|delivery| delivery.data.clone()).collect()).await?;
        let mut tx = Txn::begin(&self.db).await?;
        arrivals::lock(&mut tx).await?;
        let known = Known::read(&mut tx, &self.name).await?;
        if known.released != before.released {
            return Ok(false);
        }
        for (Delivery { identity, version, .. }, data) in deliveries.iter().zip(data) {
            if !known.has(identity, version) {
                let case = case_type.open(&mut tx, &self.name, data, &Duty::name(self)).await?;
                arrivals::remember(&mut tx, &self.name, identity, case).await?;
            }
        }
        tx.commit().await?;
        Ok(true)
    }

    async fn note(&self, error: Option<String>) -> Result<()> {
        let mut tx = self.db.write().await?;
        arrivals::lock(&mut tx).await?;
        tx.execute(sql!("DELETE FROM bq_listener_errors WHERE listener = $1", self.name)).await?;
        if let Some(error) = error {
            tracing::warn!("{}: {error}", Duty::name(self));
            tx.execute(sql!("INSERT INTO bq_listener_errors (listener, error) VALUES ($1, $2)", self.name, error))
                .await?;
        }
        Ok(tx.commit().await?)
    }

    pub async fn view(&self, tx: &mut Tx, stops: &Stops) -> store::Result<Listener> {
        let (status, stopped) = activity(&self.name, &self.settings, stops, tx.now(), self.config.timezone);
        let error = tx.optional(sql!("SELECT error FROM bq_listener_errors WHERE listener = $1", self.name)).await?;
        let (kind, folder) = (self.settings.kind.to_string(), self.source.place());
        Ok(Listener { name: self.name.clone(), kind, folder, status, stopped, error })
    }
}
