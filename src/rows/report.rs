//! What happened in a period.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::{engine::counters::figures, store::audit, visa};

/// Without a start, it is the day before its end.
#[derive(Debug, PartialEq)]
pub struct ReportOn(pub Period);

impl Query for ReportOn {
    fn info(&self) -> QueryInfo {
        QueryInfo { title: Some("Report".into()), is_heavy: true, ..QueryInfo::new("report") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move { Ok(vec![Item::Report(report(service, &self.0).await?)]) })
    }

    fn scopes(&self, clock: ScreenClock, _: &str) -> Vec<(String, Listing)> {
        periods(clock).into_iter().map(|(name, period)| (name, Self(period).into())).collect()
    }
}

async fn report(service: &Service, period: &Period) -> Result<Report> {
    let mut tx = service.db.read().await?;
    let now = tx.now();
    let zone = service.config.timezone;
    let [since, until] = period.bounds(now, zone)?;
    let until = until.unwrap_or(now.max(since.unwrap_or(now)));
    let [since, until] = figures::whole_minutes(since.unwrap_or(until - DAY), until, now);
    tx.limit_statements(Duration::from_secs(600)).await?;
    let queues = figures::by_queue(&mut tx, since, until).await?;
    let mut totals = Figures::default();
    queues.iter().for_each(|queue| totals += queue.figures);
    let from_visa = queues
        .iter()
        .filter(|one| one.queue.as_str().starts_with("visa-") && !service.config.is_users_queue(&one.queue));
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

impl RowKind for Report {
    fn name(&self) -> String {
        "Report".into()
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let queue = |name: &str, figures: Figures| {
            vec![
                column("Queue").text(name).clips_to(13),
                column("Queued").count(figures.queued),
                column("Processed").count(figures.processed),
                column("Skipped").count(figures.skipped).spare(1),
                column("Failed").trouble(figures.failed),
                column("Requeued").count(figures.requeued),
            ]
        };
        let disputes = |one: &DisputeFigures| {
            let unpriced = (one.without_amount > 0).then(|| thousands(one.without_amount));
            vec![
                column("Disputes").text(one.title()),
                column("Count").count(one.count),
                column("Amount").text(&one.amount).right(),
                column("Currency").maybe(one.currency.as_ref()),
                column("No amount").maybe(unpriced).right(),
            ]
        };
        let level = |one: &LevelFigures| {
            vec![
                column("Service level").text(&one.assignment),
                column("Met").count(one.met),
                column("Missed").trouble(one.missed),
            ]
        };
        let operator = |one: &OperatorFigures| {
            vec![
                column("Who").text(&one.user),
                column("Did").text(&one.action),
                column("Times").count(one.times),
                column("Records").count(one.records),
            ]
        };
        let [since, until] = [self.since, self.until].map(|at| at.local(clock.zone).format("%-d %b %Y %H:%M"));
        let queues = self.queues.iter().map(|one| queue(one.queue.as_str(), one.figures));
        sheet
            .text(vec![
                strong(format_args!("{since} to {until}")),
                plain(format_args!(": {} read from Visa", counted(self.read, "item"))),
            ])
            .remark(Tone::Warning, self.warning.as_ref())
            .gap()
            .table(queues.chain([queue("All", self.totals)]))
            .gap()
            .table(self.disputes.iter().map(disputes))
            .gap()
            .table(self.service_levels.iter().map(level))
            .gap()
            .table(self.operators.iter().map(operator));
    }

    fn exported(&self) -> Option<Vec<Value>> {
        Some(self.lines().iter().map(|line| json!(line)).collect())
    }
}
