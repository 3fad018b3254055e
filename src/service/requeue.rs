//! Retrying, holding and dismissing records: fixing the set, trying it dry, and ordering it done.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};

use super::{OnProgress, Service, records::shown_key, search};
use crate::{
    engine::{
        BATCH, Ticket, Txn,
        cases::AnyCase,
        orders::{self, Action, Order},
    },
    model::*,
    store::{Tx, rows, sql},
    visa,
};

const PAGE: usize = 2000;

/// The records that an action applies to, each key's oldest first.
#[derive(Default)]
struct Chosen {
    records: Vec<(i64, Seen)>,
    /// Why the others were left out, and how many.
    left_out: BTreeMap<String, i64>,
    /// Whether each job's case is resolved.
    resolved: HashMap<i64, bool>,
    /// How the operator last saw them, where that is known.
    seen: HashMap<RecordId, Seen>,
}

impl Chosen {
    async fn consider(&mut self, tx: &mut Tx, action: Action, ids: &[RecordId]) -> Result<usize> {
        let tickets: Vec<Ticket> = tx.all(Ticket::by_ids(ids.iter().copied())).await?;
        for ticket in &tickets {
            let case = CaseId { kind: CaseKind::Job, number: ticket.lane };
            let needs_case = action == Action::Retry && ticket.kind == RecordKind::Tracker;
            if needs_case && !self.resolved.contains_key(&ticket.lane) {
                self.resolved.insert(ticket.lane, AnyCase::read(tx, case).await?.status.is_resolved());
            }
            let why = match ticket.state.status(ticket.kind, ticket.cause.is_some()) {
                status if self.seen.get(&ticket.id).is_some_and(|seen| !ticket.is_as(*seen)) => {
                    format!("changed meanwhile, and now {status}")
                }
                _ if !action.applies(ticket) && ticket.state == State::Parked => "waiting for a mark or a case".into(),
                status if !action.applies(ticket) => status.to_string(),
                _ if needs_case && self.resolved[&ticket.lane] => format!("in {case}, which is resolved"),
                _ => {
                    self.records.push((ticket.order(), Seen(ticket.id, ticket.state, ticket.attempts)));
                    continue;
                }
            };
            *self.left_out.entry(why).or_default() += 1;
        }
        Ok(tickets.len())
    }
}

impl Service {
    async fn choose(&self, action: Action, choice: &RecordChoice) -> Result<Chosen> {
        let (mut tx, mut chosen) = (self.db.read().await?, Chosen::default());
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
                    let failed = filter.failed || (action == Action::Retry && filter.status.is_none());
                    let (filter, mut paging) =
                        (RecordFilter { failed, ..filter.clone() }, Paging::first(PAGE, Direction::Ascending));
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

    pub(super) async fn plan_order(&self, intent: Intent) -> Result<Plan> {
        let (action, choice, release) = order_of(&intent)?;
        ensure!(
            release.rate.is_none_or(|rate| rate > 0.0 && rate.is_finite()),
            "the rate must be above 0 records a second"
        );
        let not_before = self.not_before(&release)?;
        let Chosen { records, left_out, .. } = self.choose(action, &choice).await?;
        let left_out: Vec<_> = left_out.iter().map(|(why, count)| format!("{} {why}", thousands(*count))).collect();
        let wanted = match action {
            Action::Retry => "has failed for good, or is held, dismissed or to be investigated",
            Action::Hold | Action::Dismiss => "waits for its turn or has failed",
        };
        if records.is_empty() && !matches!(choice, RecordChoice::Filters(_)) {
            bail!("nothing to {action} ({}); {action} needs a record that {wanted}", left_out.join(", "));
        }
        let matched = records.len();
        let records: Vec<Seen> =
            records.into_iter().take(release.limit.unwrap_or(matched)).map(|(_, seen)| seen).collect();
        let count = counted(records.len() as i64, "record");
        let (verb, detail) = match action {
            Action::Retry => ("Requeue", "Each gets a fresh retry budget and keeps its old attempts."),
            Action::Hold => {
                ("Hold", "Nothing is deleted. A held record that was waiting keeps its key's later records waiting.")
            }
            Action::Dismiss => ("Dismiss", "Nothing is deleted, and a dismissed record can still be retried."),
        };
        let mut details = vec![detail.to_owned()];
        details.extend(
            (records.len() < matched)
                .then(|| format!("A trial: the oldest of the {} that match.", thousands(matched as i64))),
        );
        details.extend(release.rate.map(|rate| format!("Released at {rate} a second.")));
        details
            .extend(not_before.map(|time| format!("Not before {}.", time.brief(self.db.now(), self.config.timezone))));
        let mut warnings =
            Vec::from_iter((!left_out.is_empty()).then(|| format!("Left as they are: {}.", left_out.join(", "))));
        if action == Action::Retry {
            warnings.extend(self.overtaken(&records).await?);
        }
        Ok(Plan { title: format!("{verb} {count}{}", describe(&choice)), details, warnings, records, intent })
    }

    fn not_before(&self, release: &Release) -> Result<Option<Time>> {
        Ok(release.at.as_deref().map(|text| Time::typed(text, self.db.now(), self.config.timezone)).transpose()?)
    }

    async fn overtaken(&self, records: &[Seen]) -> Result<Option<String>> {
        let select = "SELECT count(*) FROM @rows CROSS JOIN bq_tickets t WHERE t.id = v.id AND t.kind = 'visa' AND EXISTS (
                          SELECT 1 FROM bq_records r WHERE r.key = t.key AND (SELECT 1 FROM bq_tickets later WHERE later.id = r.id
                          AND later.queue || '' = t.queue AND later.state || '' = 'completed' AND later.rank > t.rank) = 1)";
        let (mut tx, mut count) = (self.db.read().await?, 0);
        for records in records.chunks(PAGE) {
            count += tx.one::<i64>(sql!(select).with(rows!(records, |seen| { id: seen.0 }))).await?;
        }
        let warning = format!(
            "For {}, a later record of the dispute has already completed, so it would apply out of order.",
            counted(count, "record")
        );
        Ok((count > 0).then_some(warning))
    }

    pub(super) async fn forecast(&self, intent: Intent) -> Result<DryRun> {
        let plan = self.plan_order(intent).await?;
        let (mut tx, mut moved, mut forecasts) = (self.db.read().await?, HashMap::new(), Vec::new());
        let select = format!(
            "SELECT {}, r.payload FROM @rows CROSS JOIN bq_tickets t CROSS JOIN bq_records r WHERE t.id = v.id AND r.id = v.id",
            Ticket::COLUMNS
        );
        for records in plan.records.chunks(BATCH) {
            let mut found: Vec<(Ticket, String)> =
                tx.all(sql!(select.clone()).with(rows!(records, |seen| { id: seen.0 }))).await?;
            found.sort_by_key(|(ticket, _)| ticket.order());
            let (items, others): (Vec<_>, Vec<_>) =
                found.into_iter().partition(|(ticket, _)| ticket.kind == RecordKind::Visa);
            let items: Vec<_> = items.into_iter().map(|(ticket, payload)| (ticket.id, ticket.key, payload)).collect();
            if !items.is_empty() {
                forecasts.extend(visa::forecast(&mut tx, &self.tables, &items, &mut moved).await?);
            }
            forecasts.extend(others.iter().map(|(ticket, _)| Forecast {
                id: Some(ticket.id),
                key: shown_key(ticket),
                succeeds: None,
                outcome: "its handler would run again".into(),
            }));
        }
        let totals = [
            (Some(true), "would now succeed"),
            (Some(false), "would fail again"),
            (None, "would run a handler, whose answer cannot be foreseen"),
        ];
        let totals = totals.map(|(succeeds, words)| {
            (forecasts.iter().filter(|forecast| forecast.succeeds == succeeds).count(), words)
        });
        let totals = totals
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, words)| format!("{} {words}.", counted(*count as i64, "record")));
        Ok(DryRun { count: forecasts.len() as i64, summary: totals.chain(plan.warnings).collect(), records: forecasts })
    }

    pub(super) async fn order(&self, plan: &Plan, reason: Option<&str>, progress: OnProgress<'_>) -> Result<Done> {
        let (action, choice, release) = order_of(&plan.intent)?;
        ensure!(action != Action::Dismiss || reason.is_some(), "dismissing needs a reason; give one, as with --reason");
        if plan.records.is_empty() {
            return Ok(Done {
                message: format!("No record to {action}; `batchq record list` shows what a filter matches"),
                changed: Some(0),
                skipped: Some(0),
                ..Done::default()
            });
        }
        let note = reason.filter(|_| action != Action::Retry).map(storable);
        let order = Order { action, note, not_before: self.not_before(&release)?, rate: release.rate };
        let mut tx = Txn::begin(&self.db).await?;
        let id = order.place(&mut tx, &storable(&plan.title), &self.session.user, &plan.records).await?;
        let (command, target) = match (&plan.intent, &choice) {
            (Intent::Case(case, _), _) => ("case", case.to_string()),
            (_, RecordChoice::Ids(_) | RecordChoice::Seen(_)) => {
                ("record", plan.records.iter().map(|seen| seen.0.to_string()).collect::<Vec<_>>().join(", "))
            }
            _ => ("record", format!("records{}", describe(&choice))),
        };
        self.commit_audited(tx, &format!("{command} {action}"), &target, reason, &plan.title).await?;

        let mut done = 0;
        while let size @ 1.. = orders::carry_on(&self.db, id).await? {
            done += size as u64;
            progress(done);
        }
        let (changed, skipped) = orders::result(&mut self.db.read().await?, id).await?;
        let verb = match action {
            Action::Retry => "Requeued",
            Action::Hold => "Held",
            Action::Dismiss => "Dismissed",
        };
        let others = if skipped > 0 {
            format!("; skipped {} that had changed meanwhile", thousands(skipped))
        } else {
            String::new()
        };
        let message = format!("{verb} {}{others}", counted(changed, "record"));
        Ok(Done {
            message,
            changed: Some(changed),
            skipped: Some(skipped),
            requeue: (action == Action::Retry).then_some(id),
            case: None,
        })
    }
}

fn order_of(intent: &Intent) -> Result<(Action, RecordChoice, Release)> {
    Ok(match intent.clone() {
        Intent::Retry(choice, release) => (Action::Retry, choice, release),
        Intent::Hold(choice) => (Action::Hold, choice, Release::default()),
        Intent::Dismiss(choice) => (Action::Dismiss, choice, Release::default()),
        Intent::Case(case, CaseAction::Retry) => (
            Action::Retry,
            RecordChoice::Filters(vec![RecordFilter { case: Some(case), ..RecordFilter::default() }]),
            Release::default(),
        ),
        _ => bail!("only a retry or a new job has a dry run"),
    })
}

/// Completes "Requeue 900 records".
fn describe(choice: &RecordChoice) -> String {
    let one = |filter: &RecordFilter| {
        let parts = [
            filter.case.map(|case| format!(" of {case}")),
            filter.queue.as_ref().map(|queue| format!(" in {queue}")),
            filter.key.as_ref().map(|key| format!(" with key {}", mask_cards(key))),
            filter.status.map(|status| format!(" with status {status}")),
            filter.cause.as_ref().map(|cause| format!(" with cause {cause}")),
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
