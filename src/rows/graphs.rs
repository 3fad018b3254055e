//! Throughput, backlog and failures over time.

use std::collections::BTreeSet;

use anyhow::ensure;
use strum::IntoEnumIterator;

use super::*;
use crate::{
    engine::counters::{figures, tallies},
    widgets::charts,
};

/// Of one queue, or of all.
#[derive(Debug, PartialEq)]
pub struct GraphsOf(pub Reach, pub Option<QueueName>);

impl Query for GraphsOf {
    fn info(&self) -> QueryInfo {
        let of = self.1.as_ref().map_or("all queues".into(), QueueName::to_string);
        QueryInfo { title: Some(format!("The last {} of {of}", self.0)), is_heavy: true, ..QueryInfo::new("graphs") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let Self(reach, queue) = self;
            let mut tx = service.db.read().await?;
            let mut tallies = tallies::all(&mut tx).await?;
            tallies.retain(|tally| tally.kind != RecordKind::Step);
            if let Some(queue) = queue {
                tallies.retain(|tally| tally.queue == *queue);
                let exists = !tallies.is_empty() || service.runs_queue(queue);
                ensure!(exists, "there is no queue {queue}; `batchq queue list` shows the queues");
            }
            let backlog = tallies.iter().filter(|tally| tally.state.is_unfinished()).map(|tally| tally.present).sum();
            Ok(vec![Item::Graphs(figures::graphs(&mut tx, *reach, queue.clone(), backlog).await?)])
        })
    }

    fn scopes(&self, _: ScreenClock, session: &Session) -> Vec<(String, Listing)> {
        let periods = Reach::iter().map(|reach| (format!("The last {reach}"), Self(reach, self.1.clone()).into()));
        let queue = |part: &PartName| match part.kind {
            PartKind::Queue => Some(part.name.as_str().into()),
            PartKind::Job => Some(QueueName::jobs()),
            _ => None,
        };
        let queues = BTreeSet::from_iter(session.parts.iter().filter_map(queue));
        let queues = queues.into_iter().map(|name| (format!("Queue {name}"), Self(self.0, Some(name)).into()));
        periods.chain([("All queues".into(), Self(self.0, None).into())]).chain(queues).collect()
    }
}

impl RowKind for Graphs {
    fn name(&self) -> String {
        format!("The last {}", self.reach)
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        if !sheet.is_printed {
            return draw(sheet, self, clock);
        }
        sheet.maybe("Queue", self.queue.as_ref()).table(self.points.iter().map(|point| {
            vec![
                time("At", point.at, clock),
                column("Processed").count(point.processed),
                column("Backlog").count(point.backlog),
                column("Failed").count(point.failed),
            ]
        }));
    }
}

fn draw(sheet: &mut DetailSheet, graphs: &Graphs, clock: ScreenClock) {
    let points = &graphs.points;
    let length = span(graphs.reach.points().0).replace("60s", "minute");
    let format = if graphs.reach == Reach::Week { "%a %H:%M" } else { "%H:%M" };
    let time = |at: usize| {
        points.get(at).map(|point| point.at.local(clock.zone).format(format).to_string()).unwrap_or_default()
    };
    let series = |count: fn(&Point) -> i64| Vec::from_iter(points.iter().map(count));
    let all = [
        ("Throughput", Tone::Busy, series(|point| point.processed)),
        ("Backlog", Tone::Warning, series(|point| point.backlog)),
        ("Failures", Tone::Bad, series(|point| point.failed)),
    ];
    for (at, (title, tone, counts)) in all.into_iter().enumerate() {
        // Each has a line for its title, and they share what is left over.
        let height = ((sheet.height + 2 - at) / 3).max(4) - 1;
        let [max, last, sum] = [counts.iter().copied().max(), counts.last().copied(), Some(counts.iter().sum())]
            .map(|count| thousands(count.unwrap_or(0)));
        let figures = if tone == Tone::Warning {
            format!("{last} now, at most {max}")
        } else {
            format!("{sum} in all, at most {max} per {length}")
        };
        let plot = charts::plot(&counts, tone, time, sheet.width, height);
        sheet.lines([join([strong(title).into(), spaces(2).into(), muted(figures).into()])]).lines(plot);
    }
}
