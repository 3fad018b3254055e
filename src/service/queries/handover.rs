//! What the next shift inherits.

use anyhow::Result;

use crate::{
    engine::{
        cases::AnyCase,
        cluster::{stops::Stops, tunings::Tunings},
    },
    model::*,
    service::{Service, approvals},
    store::audit,
};

const MAX_ACTIONS: usize = 50;
const MAX_RUNNING: usize = 20;

impl Service {
    /// Without a time, it has the notes and the actions of the last day.
    pub async fn handover(&self, since: Option<&str>) -> Result<Handover> {
        let at = self.db.now();
        let since = since.map_or(Ok(at - DAY), |text| Time::typed_past(text, at, self.config.timezone))?;
        let alerts = self.health().await?.attention;
        let mut going = self.forecast().await?;
        going.retain(|one| one.is_going || one.is_late);
        let mut running = self.running().await?;
        running.retain(|one| one.seconds >= MINUTE.as_secs() as i64 || one.is_overdue());
        running.truncate(MAX_RUNNING);
        let work = self.work_count().await?;

        let mut tx = self.db.read().await?;
        let stopped = Stops::read(&mut tx).await?.all().map(|(what, stop)| StoppedThing { what, stop }).collect();
        let mut tuned = Vec::new();
        for tuning in Tunings::read(&mut tx).await?.0 {
            let has_ended = match tuning.of {
                Tunable::Job(id) => AnyCase::peek(&mut tx, id).await?.is_none_or(|job| job.status.is_resolved()),
                Tunable::Queue(_) | Tunable::Group(_) => false,
            };
            tuned.extend((!has_ended).then_some(tuning));
        }
        let filter = AuditFilter::default();
        let bounds = [Some(since), None];
        let newest = Paging::first(MAX_ACTIONS, Direction::Descending);
        let mut actions: Vec<AuditEntry> = tx.all(audit::page(&filter, bounds, newest)).await?;
        let more_actions = tx.one::<i64>(audit::count(&filter, bounds)).await? - actions.len() as i64;
        actions.retain(|entry| entry.target != audit::SHIFT);
        Ok(Handover {
            notes: audit::shift_notes(&mut tx, since).await?,
            proposed: approvals::waiting(&mut tx).await?,
            since,
            at,
            alerts,
            stopped,
            tuned,
            going,
            running,
            work,
            actions,
            more_actions,
        })
    }
}
