//! Retrying, holding, dismissing and hurrying records: fixing the set, trying it dry, and ordering it done.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::{
    action::{self, Deed, Proposal},
    choice::{Chosen, PAGE, describe, edited},
};
use crate::{
    engine::{
        BATCH, Ticket,
        cases::AnyCase,
        failures,
        orders::{self, Action},
        records,
    },
    jobs,
    model::*,
    service::{Service, records::shown_key},
    visa,
};

pub struct Order {
    pub action: Action,
    pub choice: RecordChoice,
    pub release: Release,
    /// The case that is retried in this way.
    pub case: Option<CaseId>,
}

impl Order {
    pub fn new(action: Action, choice: RecordChoice) -> Self {
        Self { action, choice, release: Release::default(), case: None }
    }

    pub fn of_case(case: CaseId) -> Self {
        let own = RecordFilter { case: Some(case), ..RecordFilter::default() };
        Self { case: Some(case), ..Self::new(Action::Retry, RecordChoice::Filters(vec![own])) }
    }

    fn not_before(&self, service: &Service, now: Time) -> Result<Option<Time>> {
        let at = self.release.at.as_deref();
        Ok(at.map(|text| Time::typed(text, now, service.config.timezone)).transpose()?)
    }
}

impl action::Action for Order {
    type Output = Done;

    async fn plan(&self, service: &Service) -> Result<Proposal> {
        let &Self { action, ref choice, ref release, case } = self;
        if let Some(case) = case {
            AnyCase::read(&mut service.db.read().await?, case).await?.allowing(CaseAction::Retry)?;
        }
        ensure!(
            release.rate.is_none_or(|rate| rate > 0.0 && rate.is_finite()),
            "the rate must be above 0 records a second"
        );
        let not_before = self.not_before(service, service.db.now())?;
        let Chosen { records, left_out, has_barred, doubts, .. } =
            Chosen::from(&service.db, action, choice, release).await?;
        let left_out: Vec<_> = left_out.iter().map(|(why, count)| format!("{} {why}", thousands(*count))).collect();
        let wanted = match action {
            Action::Retry => "has failed for good, or is held, dismissed or to be investigated",
            Action::Hold | Action::Dismiss => "waits for its turn or has failed",
            Action::RunNow => "waits for a time, as in a retry delay",
        };
        if records.is_empty() && !matches!(choice, RecordChoice::Filters(_)) {
            ensure!(!has_barred, "nothing to {action}: {}", left_out.join(", "));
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
            Action::RunNow => ("Hurry", "Each runs as soon as it is its key's turn. Stops and off hours still hold."),
        };
        let mut details = vec![detail.to_owned()];
        details.extend(
            (records.len() < matched)
                .then(|| format!("A trial: the oldest of the {} that match.", thousands(matched as i64))),
        );
        details.extend(release.rate.map(|rate| format!("Released at {rate} a second.")));
        details.extend(
            not_before.map(|time| format!("Not before {}.", time.brief(service.db.now(), service.config.timezone))),
        );
        let mut warnings =
            Vec::from_iter((!left_out.is_empty()).then(|| format!("Left as they are: {}.", left_out.join(", "))));
        if action == Action::Retry {
            warnings.extend(doubts.into_iter().map(|doubt| format!("This includes a record {doubt}.")));
            warnings.extend(since_failing(service, &records).await?);
            warnings.extend(edited(&records));
            details.extend(release.out_of_order.then(|| "Each runs even if a later record of its key has.".into()));
        }
        if action == Action::Dismiss {
            let ids = Vec::from_iter(records.iter().map(|seen| seen.0));
            warnings.extend(service.case_types.describe_giving_up(&mut service.db.read().await?, &ids).await?);
        }
        if let RecordChoice::Filters(filters) = choice
            && filters.contains(&RecordFilter { failed: true, ..RecordFilter::default() })
        {
            let causes = failures::groups(&mut service.db.read().await?).await?.len();
            warnings
                .extend((causes > 1).then(|| format!("This is every failed record, of {causes} different causes.")));
        }
        let asks = case.is_none() && matches!(choice, RecordChoice::Filters(_));
        Ok(Proposal {
            title: format!("{verb} {count}{}", describe(choice)),
            details,
            warnings,
            records,
            asks,
            ..Proposal::default()
        })
    }

    async fn dry_run(&self, service: &Service) -> Result<DryRun> {
        let plan = self.plan(service).await?;
        let (mut tx, mut moved, mut forecasts) = (service.db.read().await?, HashMap::new(), Vec::new());
        for chunk in plan.records.chunks(BATCH) {
            let mut found: Vec<Ticket> = tx.all(Ticket::by_ids(chunk.iter().map(|seen| seen.0))).await?;
            found.sort_by_key(Ticket::order);
            let (items, others): (Vec<_>, Vec<_>) =
                found.into_iter().partition(|ticket| ticket.kind == RecordKind::Visa);
            let mut items = records::with_payloads(&mut tx, Vec::from_iter(items.iter().map(|item| item.id))).await?;
            items.sort_by_key(|(ticket, _)| ticket.order());
            if !items.is_empty() {
                forecasts.extend(visa::forecast(&mut tx, &service.tables, &service.config, &items, &mut moved).await?);
            }
            forecasts.extend(others.iter().map(|ticket| Forecast {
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

    async fn perform(&self, service: &Service, deed: &Deed<'_>) -> Result<Done> {
        let (&Self { action, ref choice, ref release, case }, plan, reason) = (self, deed.proposal, deed.reason);
        ensure!(action != Action::Dismiss || reason.is_some(), "dismissing needs a reason; give one, as with --reason");
        if plan.records.is_empty() {
            return Ok(Done {
                message: format!("No record to {action}; `batchq record list` shows what a filter matches"),
                changed: Some(0),
                skipped: Some(0),
                ..Done::default()
            });
        }
        let note = reason.filter(|_| matches!(action, Action::Hold | Action::Dismiss)).map(storable);
        let not_before = self.not_before(service, plan.basis.made_at)?;
        let order = orders::Order { action, note, not_before, rate: release.rate, out_of_order: release.out_of_order };
        // Once it is stored a node would carry it out, so a lack of the key must show before that.
        if !service.db.has_key().await? {
            for some in plan.records.chunks(PAGE) {
                service.db.read().await?.all::<Ticket>(Ticket::by_ids(some.iter().map(|seen| seen.0))).await?;
            }
        }
        let mut tx = deed.begin(service).await?;
        let (command, target) = match (case, choice) {
            (Some(case), _) => ("case", case.to_string()),
            (_, RecordChoice::Ids(_) | RecordChoice::Seen(_)) => {
                ("record", plan.records.iter().map(|seen| seen.0.to_string()).collect::<Vec<_>>().join(", "))
            }
            _ => ("record", format!("records{}", describe(choice))),
        };
        let entry = deed.log(&mut tx, &format!("{command} {action}"), &target, &plan.title).await?;
        let id = order.place(&mut tx, &storable(&plan.title), deed.by, entry, &plan.records).await?;
        tx.commit().await?;

        let (mut done, stored) = (0, "it has been stored, and a node will finish it");
        while let size @ 1.. = orders::carry_on(&service.db, id).await.context(stored)? {
            done += size as u64;
            (deed.progress)(done);
        }
        if action == Action::Retry {
            jobs::admit_retried(&service.db).await.context(stored)?;
        }
        let (changed, skipped) = orders::result(&mut service.db.read().await?, id).await?;
        let verb = match action {
            Action::Retry => "Requeued",
            Action::Hold => "Held",
            Action::Dismiss => "Dismissed",
            Action::RunNow => "Hurried",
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
            ..Done::default()
        })
    }
}

/// The warnings about what has happened because these failed, or in spite of it.
async fn since_failing(service: &Service, chosen: &[Seen]) -> Result<Vec<String>> {
    let (mut tx, mut overtaken, mut passed_on) = (service.db.read().await?, 0, 0);
    for chunk in chosen.chunks(PAGE) {
        overtaken += records::overtaken(&mut tx, chunk.iter().map(|seen| seen.0)).await?;
        passed_on += records::followed(&mut tx, chunk.iter().map(|seen| seen.0)).await?.len() as i64;
    }
    let warnings = [
        (overtaken, "a later record of the dispute has already completed, so it would apply out of order"),
        (passed_on, "on_failed has already queued a record, and a retry does not undo what that did"),
    ];
    let warnings = warnings.into_iter().filter(|(count, _)| *count > 0);
    Ok(warnings.map(|(count, what)| format!("For {}, {what}.", counted(count, "record"))).collect())
}
