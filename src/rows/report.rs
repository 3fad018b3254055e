//! What happened in a period.

use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::{
    engine::counters::{figures, times::Times},
    store::audit,
    visa,
};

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

    fn scopes(&self, clock: ScreenClock, _: &Session) -> Vec<(String, Listing)> {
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
    let times = Times::between(&mut tx, since, until).await?;
    let with_times = |(queue, figures)| {
        let [waiting_time, running_time] =
            [Measure::Waiting, Measure::Running].map(|measure| times.of(&queue, measure).and_then(Histogram::summary));
        QueueFigures { queue, figures, waiting_time, running_time }
    };
    let queues = Vec::from_iter(figures::by_queue(&mut tx, since, until).await?.into_iter().map(with_times));
    let runs = times.0.iter().filter(|((_, measure), _)| *measure == Measure::Run);
    let runs = runs.filter_map(|((queue, _), times)| {
        Some(RunFigures { schedule: queue.schedule()?.into(), times: times.summary()? })
    });
    let mut totals = Figures::default();
    queues.iter().for_each(|queue| totals += queue.figures);
    let from_visa = queues
        .iter()
        .filter(|one| one.queue.as_str().starts_with("visa-") && !service.config.is_users_queue(&one.queue));
    let unknown = figures::kept_since(&mut tx).await?.filter(|kept| *kept >= since).map(|kept| kept.brief(now, zone));
    Ok(Report {
        warning: unknown.map(|time| {
            format!("Records and service levels up to {time} are not counted: that was before the upgrade.")
        }),
        read: from_visa.map(|one| one.figures.queued).sum(),
        runs: runs.collect(),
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
        let times = |one: &QueueFigures| {
            let (waiting, running) = one.waiting_time.zip(one.running_time)?;
            Some(vec![
                column("Times of").text(&one.queue).clips_to(13),
                took("Wait median", Some(waiting.median())),
                took("Wait p95", Some(waiting.p95())),
                took("Run median", Some(running.median())),
                took("Run p95", Some(running.p95())),
            ])
        };
        let runs = |RunFigures { schedule, times }: &RunFigures| {
            vec![
                column("Runs of").text(schedule).clips_to(13),
                column("Runs").count(times.count),
                took("Median", Some(times.median())),
                took("p95", Some(times.p95())),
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
        let [since, until] = [self.since, self.until].map(|at| at.dated(clock.zone));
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
            .table(self.queues.iter().filter_map(times))
            .gap()
            .table(self.runs.iter().map(runs))
            .gap()
            .table(self.disputes.iter().map(disputes))
            .gap()
            .table(self.service_levels.iter().map(level))
            .gap()
            .table(self.operators.iter().map(operator));
    }

    /// A line for each figure, for a spreadsheet.
    fn exported(&self) -> Option<Vec<Value>> {
        let mut lines = Vec::new();
        let mut add = |section: &str, name: &str, measure: &str, currency: &Option<String>, value: &dyn ToString| {
            let value = value.to_string();
            lines.push(
                json!({"section": section, "name": name, "measure": measure, "currency": currency, "value": value}),
            );
        };
        add("period", "", "since", &None, &self.since);
        add("period", "", "until", &None, &self.until);
        self.warning.iter().for_each(|warning| add("period", "", "warning", &None, warning));
        add("total", "", "read", &None, &self.read);
        let queues = self.queues.iter().map(|one| ("queue", one.queue.as_str(), one.figures));
        for (section, name, figures) in [("total", "", self.totals)].into_iter().chain(queues) {
            let Figures { queued, processed, skipped, failed, requeued, .. } = figures;
            let measures = ["queued", "processed", "skipped", "failed", "requeued"];
            for (measure, count) in measures.into_iter().zip([queued, processed, skipped, failed, requeued]) {
                add(section, name, measure, &None, &count);
            }
        }
        let of_queues = self.queues.iter().flat_map(|one| {
            [("waiting", one.waiting_time), ("running", one.running_time)]
                .map(|(what, times)| ("queue", one.queue.as_str(), what, times))
        });
        let of_runs = self.runs.iter().map(|one| ("schedule", one.schedule.as_str(), "run", Some(one.times)));
        for (section, name, what, times) in of_queues.chain(of_runs) {
            let Some(times) = times else { continue };
            add(section, name, &format!("{what} median seconds"), &None, &times.median_seconds);
            add(section, name, &format!("{what} p95 seconds"), &None, &times.p95_seconds);
        }
        for one in &self.disputes {
            add("disputes", &one.title(), "count", &one.currency, &one.count);
            add("disputes", &one.title(), "amount", &one.currency, &one.amount);
            add("disputes", &one.title(), "without amount", &one.currency, &one.without_amount);
        }
        for one in &self.service_levels {
            add("service level", &one.assignment, "met", &None, &one.met);
            add("service level", &one.assignment, "missed", &None, &one.missed);
        }
        self.operators.iter().for_each(|one| add("operator", &one.user, &one.action, &None, &one.times));
        Some(lines)
    }
}
