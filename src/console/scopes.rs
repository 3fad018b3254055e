//! The parts of a list that `f` offers.

use strum::IntoEnumIterator;

use crate::model::*;

/// The named parts of a list.
pub fn scopes(listing: &Listing) -> Vec<(String, Listing)> {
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
        _ => Vec::new(),
    }
}
