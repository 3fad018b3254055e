//! The audit log, and the records behind an entry.

use anyhow::ensure;

use super::*;
use crate::{engine::records, service::shown_key, store::audit};

impl Query for AuditFilter {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Paged, order: Direction::Descending, ..QueryInfo::new("audit") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, paging: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let paging = paging.keyed(|id| if let RowId::Number(id) = id { Some(AuditId(id)) } else { None });
            let bounds = self.period.bounds(service.db.now(), service.config.timezone)?;
            items(service.db.read().await?.all(audit::page(self, bounds, paging)).await?, Item::Audit)
        })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        Box::pin(async move {
            let bounds = self.period.bounds(service.db.now(), service.config.timezone)?;
            counted_by(service, audit::count(self, bounds)).await
        })
    }

    fn containing(&self, text: &str) -> Option<Listing> {
        Some(Self { search: Some(text.into()), ..self.clone() }.into())
    }

    fn scopes(&self, clock: ScreenClock, Session { user, .. }: &Session) -> Vec<(String, Listing)> {
        let periods = periods(clock).into_iter().map(|(name, period)| (name, Self { period, ..self.clone() }.into()));
        let own = Self { user: Some(user.into()), ..self.clone() };
        periods.chain([(format!("By {user}"), own.into())]).collect()
    }
}

impl RowKind for AuditEntry {
    fn name(&self) -> String {
        self.target.clone()
    }

    fn id(&self) -> RowId {
        RowId::Number(self.id.0)
    }

    fn title(&self) -> String {
        format!("Audit entry {}", self.id)
    }

    fn cells(&self, _: ListStyle, clock: ScreenClock) -> Vec<GridCell> {
        vec![
            column("When").text(clock.exact(self.at)),
            column("Who").text(&self.user).clips_to(10),
            column("Action").text(&self.action),
            column("Target").text(&self.target).clips_to(16),
            column("Reason").maybe(self.reason.as_ref()).clips_to(12),
            column("Result").text(&self.result).clips_to(24).spare(1),
            column("Id").text(self.id).print_only(),
            column("Records").maybe(self.records).print_only(),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, clock: ScreenClock) {
        sheet
            .field("When", clock.full(self.at))
            .field("Who", &self.user)
            .field("Action", &self.action)
            .field("Target", &self.target)
            .maybe("Reason", self.reason.as_ref())
            .field("Result", &self.result);
    }

    fn link(&self) -> Option<(&'static str, RowLink)> {
        let title = format!("Records of audit entry {}", self.id);
        self.records.map(|_| ("records", RowLink::list(title, TouchedBy(self.id), "No records.")))
    }
}

#[derive(Debug, PartialEq)]
pub struct TouchedBy(pub AuditId);

impl Query for TouchedBy {
    fn info(&self) -> QueryInfo {
        QueryInfo { length: ListLength::Capped, ..QueryInfo::new("records") }
    }

    fn fetch<'a>(&'a self, service: &'a Service, _: Paging<RowId>) -> Fetching<'a> {
        Box::pin(async move {
            let mut first = Vec::new();
            touched(service, self.0, FIRST_ROWS, &mut |rows| {
                first.extend_from_slice(rows);
                Ok(())
            })
            .await?;
            Ok(first)
        })
    }

    fn count<'a>(&'a self, service: &'a Service) -> Fetching<'a, i64> {
        counted_by(service, audit::count_records(self.0))
    }

    fn stream<'a>(
        &'a self,
        service: &'a Service,
        limit: usize,
        sink: &'a mut ItemSink<'_>,
    ) -> Option<Fetching<'a, ()>> {
        Some(Box::pin(touched(service, self.0, limit, sink)))
    }
}

/// Gives the sink the first `limit` records behind an entry, a part at a time.
async fn touched(service: &Service, entry: AuditId, limit: usize, sink: &mut ItemSink<'_>) -> Result<()> {
    let mut left = limit;
    for part in 0.. {
        let mut tx = service.db.read().await?;
        let Some(mut seen) = audit::records(&mut tx, entry, part).await? else {
            ensure!(part > 0, "the log lists no records for an entry {entry}");
            break;
        };
        seen.truncate(left);
        left -= seen.len();
        let now = records::by_ids(&mut tx, &Vec::from_iter(seen.iter().map(|seen| seen.0))).await?;
        drop(tx);
        let row = |Seen(id, was, ..)| {
            let ticket = now.binary_search_by_key(&id, |row| row.ticket.id).ok().map(|at| &now[at].ticket);
            let status = ticket.map(|ticket| ticket.status());
            let queue = ticket.map(|ticket| ticket.queue.clone());
            Item::Touched(Touched { id, was, status, queue, key: ticket.and_then(shown_key) })
        };
        sink(&Vec::from_iter(seen.into_iter().map(row)))?;
        if left == 0 {
            break;
        }
    }
    Ok(())
}

impl RowKind for Touched {
    fn name(&self) -> String {
        self.id.to_string()
    }

    fn subject(&self) -> Option<Subject> {
        self.status.map(|_| Subject::Record(self.id))
    }

    fn cells(&self, _: ListStyle, _: ScreenClock) -> Vec<GridCell> {
        vec![
            column("Record").text(self.id).by(self.id.0).right(),
            column("Key").maybe(self.key.as_ref()).clips_to(12),
            column("Queue").maybe(self.queue.as_ref()).spare(1),
            column("Status before").text(status_before(self.was)),
            column("Status now").line(self.status.map_or_else(|| muted("pruned").into(), status)),
        ]
    }

    fn describe(&self, sheet: &mut DetailSheet, _: ScreenClock) {
        sheet.field("Status before", status_before(self.was));
    }
}

/// The log keeps only the engine's state, which does not tell the statuses of a waiting record apart.
fn status_before(was: State) -> String {
    match was {
        _ if was.is_waiting() => "Waiting".into(),
        State::Failed => Status::Failed.to_string(),
        _ => was.status(RecordKind::Message, false).to_string(),
    }
}
