//! Actions that wait for a second operator.

use super::*;
use crate::service::approvals;

/// Newest first.
#[derive(Debug, PartialEq)]
pub struct Approvals;

impl Query for Approvals {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Capped, ..QueryInfo::new("approvals") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(
            async move { items(approvals::latest(&mut service.db.read().await?, paging.limit).await?, Item::Approval) },
        )
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        counted_by(service, approvals::count())
    }
}

impl RowKind for Approval {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn title(&self) -> String {
        format!("Approval {}", self.id)
    }

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Approval(self.id))
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Id").text(self.id).right(),
            column("Status").text(self.status),
            column("By").text(&self.proposed_by).clips_to(10),
            time("When", self.proposed_at, clock).spare(1),
            time("Expires", self.expires_at, clock).print_only(),
            column("Answered by").maybe(self.decided_by.as_ref()).spare(2),
            column("What").text(&self.what).clips_to(24).explains(),
            column("Reason").maybe(self.reason.as_ref()).print_only(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        sheet.text(strong(&self.what));
        for line in self.plan.iter().flatten() {
            sheet.text(plain(line));
        }
        let answer =
            self.decided_by.as_ref().zip(self.decided_at).map(|(by, at)| format!("{} by {by}", clock.exact(at)));
        sheet
            .field("Status", self.status)
            .field("Proposed", format_args!("{} by {}", clock.exact(self.proposed_at), self.proposed_by))
            .maybe("Reason", self.reason.as_ref())
            .maybe("Expires", answer.is_none().then(|| clock.full(self.expires_at)))
            .maybe("Answered", answer);
    }

    fn parts(&self) -> Vec<Item> {
        vec![Item::Approval(self.clone())]
    }
}
