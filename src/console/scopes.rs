//! The parts of a list, and the periods of a page, that `f` offers.

use chrono::{Datelike, Months};
use strum::IntoEnumIterator;

use super::widgets::clock::Clock;
use crate::model::*;

/// The named parts of a list.
pub fn scopes(listing: &Listing, clock: Clock, user: &str) -> Vec<(String, Listing)> {
    match listing {
        Listing::Cases(all) => {
            let part = |name: &dyn ToString, filter| (name.to_string(), Listing::Cases(filter));
            let kinds = CaseKind::iter().filter(|_| all.kind.is_none()).map(|kind| (kind.facts().title, kind));
            let statuses = CaseStatus::iter().filter(|status| !(all.open && status.is_resolved()));
            std::iter::once(part(&"Not resolved", CaseFilter { open: true, ..all.clone() }))
                .chain(kinds.map(|(name, kind)| part(&name, CaseFilter { kind: Some(kind), ..all.clone() })))
                .chain(statuses.map(|status| part(&status, CaseFilter { status: Some(status), ..all.clone() })))
                .collect()
        }
        Listing::Records(all) if !all.failed => {
            let tracker = all.case.is_some_and(|case| case.tracker().is_some()) || all.queue == Some(QueueName::jobs());
            let applies = |status: &Status| match status {
                Status::Queued | Status::Failed => tracker,
                Status::InProgress | Status::Error | Status::RetryLimitExceeded => !tracker,
                _ => true,
            };
            let part = |status: Status| Listing::Records(RecordFilter { status: Some(status), ..all.clone() });
            Status::iter().filter(applies).map(|status| (status.to_string(), part(status))).collect()
        }
        Listing::Disputes(all) => [
            ("Nearest deadline first", DisputeFilter { due: true, ..all.clone() }),
            ("Flagged", DisputeFilter { flagged: true, ..all.clone() }),
            ("Issuer", DisputeFilter { role: Some(Role::Issuer), ..all.clone() }),
            ("Acquirer", DisputeFilter { role: Some(Role::Acquirer), ..all.clone() }),
        ]
        .map(|(name, filter)| (name.to_owned(), Listing::Disputes(filter)))
        .into(),
        Listing::Audit(all) => {
            let periods =
                periods(clock).into_iter().map(|(name, period)| (name, AuditFilter { period, ..all.clone() }));
            let own = (format!("By {user}"), AuditFilter { user: Some(user.into()), ..all.clone() });
            periods.chain([own]).map(|(name, filter)| (name, Listing::Audit(filter))).collect()
        }
        _ => Vec::new(),
    }
}

/// What else a page can show.
pub fn pages(request: &Request, clock: Clock) -> Vec<(String, Request)> {
    match request {
        Request::Report(_) => {
            periods(clock).into_iter().map(|(name, period)| (name, Request::Report(period))).collect()
        }
        Request::Graphs(_, queue) => {
            Reach::iter().map(|reach| (format!("The last {reach}"), Request::Graphs(reach, queue.clone()))).collect()
        }
        _ => Vec::new(),
    }
}

fn periods(clock: Clock) -> Vec<(String, Period)> {
    let month = clock.now.local(clock.zone).date_naive().with_day(1);
    let [month, last_month] = [month, month.and_then(|month| month.checked_sub_months(Months::new(1)))]
        .map(|day| day.map(|day| day.to_string()));
    let word = |word: &str| Some(word.to_owned());
    let periods = [
        ("The last 8 hours", word("8h"), None),
        ("The last 12 hours", word("12h"), None),
        ("The last 24 hours", word("24h"), None),
        ("Today", word("today"), None),
        ("Yesterday", word("yesterday"), word("today")),
        ("This month", month.clone(), None),
        ("Last month", last_month, month),
    ];
    periods.map(|(name, since, until)| (name.into(), Period { since, until })).into()
}
