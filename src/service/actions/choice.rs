//! Fixing the set of records that an order applies to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, ensure};

use crate::{
    engine::{
        Ticket,
        records::{
            bulk::{self, BulkAction},
            search,
        },
    },
    model::*,
    service::{Service, shown_key},
    store::{Db, Tx},
};

pub const PAGE: usize = 2000;

/// The records that an action applies to, each key's oldest first.
#[derive(Default)]
pub struct Chosen {
    pub records: Vec<(i64, Seen)>,
    /// Why the others were left out, and how many.
    pub left_out: BTreeMap<String, i64>,
    /// Some have the right status, and were left out all the same.
    pub has_barred: bool,
    /// Why a retry of some of the chosen could be wrong.
    pub doubts: BTreeSet<&'static str>,
    /// How many of the chosen have been requeued, and not tried since.
    pub in_requeue: usize,
    out_of_order: bool,
    /// A filter must not sweep up records that are in doubt.
    spares_doubtful: bool,
    /// How the operator last saw them, where that is known.
    seen: HashMap<RecordId, Seen>,
}

impl Chosen {
    pub async fn from(db: &Db, action: BulkAction, choice: &RecordChoice, release: &Release) -> Result<Chosen> {
        let mut tx = db.read().await?;
        let spares_doubtful =
            action == BulkAction::Retry && matches!(choice, RecordChoice::Filters(_)) && !release.anyway;
        let mut chosen = Chosen { out_of_order: release.out_of_order, spares_doubtful, ..Chosen::default() };
        match choice {
            RecordChoice::Ids(ids) => {
                for id in ids {
                    ensure!(chosen.consider(&mut tx, action, &[*id]).await? == 1, "there is no record {id}");
                }
            }
            RecordChoice::Seen(records) => {
                chosen.seen = records.iter().map(|seen| (seen.0, *seen)).collect();
                chosen.consider(&mut tx, action, &Vec::from_iter(records.iter().map(|seen| seen.0))).await?;
            }
            RecordChoice::Filters(filters) => {
                for filter in filters {
                    // What is held, dismissed or to be investigated is retried only when it is asked for by status.
                    let failed = filter.failed || (action == BulkAction::Retry && filter.status.is_none());
                    let filter = RecordFilter { failed, ..filter.clone() };
                    let mut paging = Paging::first(PAGE, Direction::Ascending);
                    loop {
                        let ids = search::ids(&mut tx, &filter, paging).await?;
                        chosen.consider(&mut tx, action, &ids).await?;
                        paging.after = ids.last().copied();
                        if ids.len() < PAGE {
                            break;
                        }
                    }
                }
            }
        }
        chosen.records.sort_by_key(|(order, seen)| (*order, seen.0));
        chosen.records.dedup();
        Ok(chosen)
    }

    async fn consider(&mut self, tx: &mut Tx, action: BulkAction, ids: &[RecordId]) -> Result<usize> {
        let tickets: Vec<Ticket> = tx.all(Ticket::by_ids(ids.iter().copied())).await?;
        let barred = match action {
            BulkAction::Retry => bulk::barred(tx, &tickets, self.out_of_order).await?,
            _ => HashMap::new(),
        };
        self.has_barred |= tickets.iter().any(|ticket| action.applies(ticket) && barred.contains_key(&ticket.id));
        for ticket in &tickets {
            let why = match ticket.status() {
                status if self.seen.get(&ticket.id).is_some_and(|seen| !ticket.is_as(*seen)) => {
                    format!("changed meanwhile, and now {status}")
                }
                _ if !action.applies(ticket) && ticket.state == State::Parked => match ticket.requeue {
                    Some(id) => format!("waiting for a turn in requeue {id}"),
                    None => "waiting for a mark or a case".into(),
                },
                status if !action.applies(ticket) => status.to_string(),
                _ if let Some(bar) = barred.get(&ticket.id) => bar.to_string(),
                _ if let Some(doubt) = ticket.doubt().filter(|_| self.spares_doubtful) => {
                    format!("{doubt}, so look first, and then dismiss that or add --anyway")
                }
                _ => {
                    self.doubts.extend(ticket.doubt());
                    self.in_requeue += usize::from(ticket.requeue.is_some() && ticket.cause.is_none());
                    self.records.push((ticket.order(), ticket.seen()));
                    continue;
                }
            };
            *self.left_out.entry(why).or_default() += 1;
        }
        Ok(tickets.len())
    }
}

/// Those of the plan's records that are still as they were shown, and that `action` would take. They keep their order.
pub async fn unchanged(tx: &mut Tx, plan: &Plan, action: Option<BulkAction>) -> Result<Vec<Seen>> {
    let out_of_order = plan.intent.release().out_of_order;
    let mut unchanged = Vec::new();
    for shown in plan.records.chunks(PAGE) {
        let mut tickets: Vec<Ticket> = tx.all(Ticket::by_ids(shown.iter().map(|seen| seen.0))).await?;
        if action == Some(BulkAction::Retry) {
            let barred = bulk::barred(tx, &tickets, out_of_order).await?;
            tickets.retain(|ticket| !barred.contains_key(&ticket.id));
        }
        tickets.retain(|ticket| action.is_none_or(|action| action.applies(ticket)));
        let now = HashMap::<_, _>::from_iter(tickets.iter().map(|ticket| (ticket.id, ticket.seen())));
        let is_unchanged = |seen: &Seen| now.get(&seen.0).is_some_and(|now| plan.intent.would_take(*now, *seen));
        unchanged.extend(shown.iter().copied().filter(is_unchanged));
    }
    Ok(unchanged)
}

/// Completes "Requeue 900 records".
pub fn describe(choice: &RecordChoice) -> String {
    let one = |filter: &RecordFilter| {
        let parts = [
            filter.case.map(|case| format!(" of {case}")),
            filter.queue.as_ref().map(|queue| format!(" in {queue}")),
            filter.key.as_ref().map(|key| format!(" with key {}", mask_cards(key))),
            filter.status.map(|status| format!(" with status {status}")),
            filter.cause.as_ref().map(|cause| format!(" with cause {cause}")),
            filter.error.as_ref().map(|error| format!(" and error '{}'", mask_cards(error))),
            filter.search.as_ref().map(|text| format!(" matching '{}'", mask_cards(text))),
        ];
        parts.into_iter().flatten().collect::<String>()
    };
    match choice {
        RecordChoice::Ids(ids) if ids.len() == 1 => format!(" (id {})", ids[0]),
        RecordChoice::Seen(records) if records.len() == 1 => format!(" (id {})", records[0].0),
        RecordChoice::Ids(_) | RecordChoice::Seen(_) => String::new(),
        RecordChoice::Filters(filters) => filters.iter().map(one).collect::<Vec<_>>().join(" or"),
    }
}

/// Whoever confirms or approves a retry must know that it is not of what first came in.
pub fn edited(records: &[Seen]) -> Option<String> {
    let edited = Vec::from_iter(records.iter().filter(|Seen(.., edits)| *edits > 0));
    let Seen(first, ..) = edited.first()?;
    let others = and_others(edited.len());
    Some(format!("The payload of record {first} has been edited{others}; `batchq record show {first}` has both."))
}

/// The first few by their ids, keys and queues.
pub async fn named(service: &Service, records: &[Seen]) -> Result<Option<String>> {
    const NAMED: usize = 20;
    let first = Ticket::by_ids(records.iter().take(NAMED).map(|seen| seen.0));
    let mut tickets: Vec<Ticket> = service.db.read().await?.all(first).await?;
    tickets.sort_by_key(|ticket| ticket.id);
    let name = |ticket: &Ticket| match shown_key(ticket) {
        Some(key) => format!("{} (key {key})", ticket.id),
        None => ticket.id.to_string(),
    };
    let names = Vec::from_iter(tickets.iter().map(name)).join(", ");
    Ok(match &tickets[..] {
        [] => None,
        [only] => Some(format!("Record {names} of {}.", only.queue)),
        _ => Some(format!("Records {names}{}", if records.len() > NAMED { ", …" } else { "." })),
    })
}
