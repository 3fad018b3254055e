//! The report and the graphs.

use crate::{
    console::{
        theme::Tone,
        widgets::{
            charts,
            clock::Clock,
            grid::column,
            sheet::Sheet,
            text::{apart, join, muted, plain, spaces, strong},
        },
    },
    model::{DisputeFigures, Figures, Graphs, LevelFigures, OperatorFigures, Point, Report, counted, span, thousands},
};

pub fn report(sheet: &mut Sheet, report: &Report, clock: Clock) {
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
    let [since, until] = [report.since, report.until].map(|at| at.local(clock.zone).format("%-d %b %Y %H:%M"));
    let queues = report.queues.iter().map(|one| queue(one.queue.as_str(), one.figures));
    sheet
        .text(vec![
            strong(format_args!("{since} to {until}")),
            plain(format_args!(": {} read from Visa", counted(report.read, "item"))),
        ])
        .remark(Tone::Warning, report.warning.as_ref())
        .gap()
        .table(queues.chain([queue("All", report.totals)]))
        .gap()
        .table(report.disputes.iter().map(disputes))
        .gap()
        .table(report.service_levels.iter().map(level))
        .gap()
        .table(report.operators.iter().map(operator));
}

pub fn graphs(sheet: &mut Sheet, graphs: &Graphs, clock: Clock) {
    let points = &graphs.points[graphs.points.len().saturating_sub(sheet.width)..];
    let (each, length) =
        ((sheet.width / points.len().max(1)).max(1), span(graphs.reach.points().0).replace("60s", "minute"));
    let (width, height) = (each * points.len(), if sheet.width > 110 { 9 } else { 4 });
    let series = |count: fn(&Point) -> i64| Vec::from_iter(points.iter().map(count));
    let all = [
        ("Throughput", Tone::Busy, series(|point| point.processed)),
        ("Backlog", Tone::Warning, series(|point| point.backlog)),
        ("Failures", Tone::Bad, series(|point| point.failed)),
    ];
    for (title, tone, counts) in all {
        let [most, last, sum] = [counts.iter().copied().max(), counts.last().copied(), Some(counts.iter().sum())]
            .map(|count| thousands(count.unwrap_or(0)));
        let figures = if tone == Tone::Warning {
            format!("{last} now, at most {most}")
        } else {
            format!("{sum} in all, at most {most} per {length}")
        };
        sheet
            .gap()
            .lines([join([strong(title).into(), spaces(2).into(), muted(figures).into()])])
            .lines(charts::columns(&counts, tone, each, height));
    }
    let start = points.first().map(|point| muted(clock.brief(point.at))).unwrap_or_default();
    sheet.lines([apart(start.into(), muted("now").into(), width)]);
}
