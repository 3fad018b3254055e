//! Requeues, and what has become of their records.

use super::*;
use crate::engine::records::requeues;

const MAX_LISTED: usize = 50_000;

/// Newest first.
#[derive(Debug, PartialEq)]
pub struct Requeues;

impl Query for Requeues {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Latest(50), ..QueryInfo::new("receipts") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            items(requeues::receipts(&mut service.db.read().await?, paging.limit.min(MAX_LISTED)).await?, Item::Receipt)
        })
    }
}

impl RowKind for RequeueReceipt {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn title(&self) -> String {
        format!("Requeue {}", self.id)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Id").text(self.id).print_only(),
            time("When", self.at, clock),
            column("By").text(&self.by).spare(2),
            column("Total").count(self.total),
            column("Pending").count(self.pending),
            column("Completed").count(self.completed),
            column("Failed again").trouble(self.failed_again),
            column("Skipped").count(self.skipped),
            time("Starts", self.not_before.filter(|start| *start > clock.now && self.pending > 0), clock),
            column("What").text(&self.what).clips_to(14).spare(1),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        let tone = match (self.pending, self.failed_again) {
            (1.., _) => Tone::Busy,
            (_, 1..) => Tone::Warning,
            _ => Tone::Good,
        };
        sheet
            .text(plain(&self.what))
            .progress(self.total - self.pending, self.total, tone)
            .gap()
            .table([vec![
                column("Pending").count(self.pending),
                column("Completed").count(self.completed),
                column("Failed again").trouble(self.failed_again),
                column("Skipped").count(self.skipped),
            ]])
            .gap()
            .field("Requeued", format_args!("{} by {}", clock.exact(self.at), self.by))
            .maybe("Not before", self.not_before.map(|at| clock.full(at)))
            .maybe("Pace", self.rate.map(|rate| format!("{rate} a second")));
    }
}
