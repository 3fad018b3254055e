//! Reports and graphs.

use std::time::Duration;

use anyhow::{Result, bail};

use super::Service;
use crate::{
    engine::{figures, tallies},
    model::{DAY, Figures, Graphs, Period, QueueName, Reach, RecordKind, Report},
    store::audit,
    visa,
};

impl Service {
    /// Without a start, for the day before its end.
    pub async fn report(&self, period: &Period) -> Result<Report> {
        let (mut tx, zone) = (self.db.read().await?, self.config.timezone);
        let (now, [since, until]) = (tx.now(), period.bounds(tx.now(), zone)?);
        let until = until.unwrap_or(now.max(since.unwrap_or(now)));
        let [since, until] = figures::whole_minutes(since.unwrap_or(until - DAY), until, now);
        tx.limit_statements(Duration::from_secs(600)).await?;
        let (queues, mut totals) = (figures::by_queue(&mut tx, since, until).await?, Figures::default());
        queues.iter().for_each(|queue| totals += queue.figures);
        let from_visa = queues
            .iter()
            .filter(|one| one.queue.as_str().starts_with("visa-") && !self.config.is_users_queue(&one.queue));
        let unknown = figures::kept_since(&mut tx).await?.filter(|kept| *kept >= since);
        Ok(Report {
            warning: unknown.map(|kept| {
                format!(
                    "Records and service levels up to {} are not counted: that was before the upgrade.",
                    kept.brief(now, zone)
                )
            }),
            read: from_visa.map(|one| one.figures.queued).sum(),
            disputes: visa::figures::of(&mut tx, since, until).await?,
            service_levels: figures::levels(&mut tx, since, until).await?,
            operators: audit::by_operator(&mut tx, since, until).await?,
            since,
            until,
            totals,
            queues,
        })
    }

    pub async fn graphs(&self, reach: Reach, queue: Option<QueueName>) -> Result<Graphs> {
        let mut tx = self.db.read().await?;
        let mut tallies = tallies::all(&mut tx).await?;
        tallies
            .retain(|tally| tally.kind != RecordKind::Step && queue.as_ref().is_none_or(|queue| *queue == tally.queue));
        if let Some(queue) = queue
            .as_ref()
            .filter(|queue| tallies.is_empty() && self.work.queues.iter().all(|spec| spec.name != **queue))
        {
            bail!("there is no queue {queue}; `batchq queue list` shows the queues");
        }
        let backlog = tallies.iter().filter(|tally| tally.state.is_unfinished()).map(|tally| tally.present).sum();
        Ok(figures::graphs(&mut tx, reach, queue, backlog).await?)
    }
}
