//! Retrying, holding, dismissing and hurrying records: fixing the set, trying it dry, and ordering it done.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::{
    choice::{Chosen, PAGE, describe, edited, named, unchanged},
    command::ActionCommand,
    context::ActionContext,
    version,
};
use crate::{
    engine::{
        BATCH, Ticket,
        cases::AnyCase,
        records::{
            self,
            bulk::{self, BulkAction},
            failures,
        },
    },
    jobs,
    model::*,
    service::{Service, shown_key},
    visa,
};

#[derive(clap::Args)]
struct RecordsArgs {
    /// Record ids, in place of a filter
    #[arg(value_name = "ID", conflicts_with = "RecordFilter", required_unless_present = "RecordFilter")]
    ids: Vec<RecordId>,
    #[command(flatten)]
    filter: RecordFilter,
}

impl RecordsArgs {
    fn choice(self) -> RecordChoice {
        if self.ids.is_empty() { RecordChoice::Filters(vec![self.filter]) } else { RecordChoice::Ids(self.ids) }
    }
}

#[derive(clap::Args)]
struct RetryArgs {
    #[command(flatten)]
    records: RecordsArgs,
    #[command(flatten)]
    release: Release,
}

pub fn commands() -> Vec<ActionCommand> {
    let retries = ["--cause no-resume-rule --dry-run", "--cause dispute-not-found --rate 50"];
    vec![
        ActionCommand::new("record", "retry", |RetryArgs { records, release }| {
            Intent::Retry(records.choice(), release)
        })
        .help("Requeue failed records; with --status, those that are Held, Dismissed or Investigate", &retries)
        .dry_run("Say what would happen, and change nothing"),
        ActionCommand::new("record", "hold", |records: RecordsArgs| Intent::Hold(records.choice()))
            .help("Hold records until someone retries them; --reason is the note", &["1042 --reason INC-2291"]),
        ActionCommand::new("record", "dismiss", |records: RecordsArgs| Intent::Dismiss(records.choice())).help(
            "Give records up, deleting nothing; it needs --reason",
            &["--cause malformed-item --reason INC-2291"],
        ),
        ActionCommand::new("record", "run-now", |records: RecordsArgs| Intent::RunNow(records.choice()))
            .help("Run records now that wait for a time, as in a retry delay", &["1042"]),
    ]
}

/// Retrying a Batch Job requeues its failed records.
pub async fn plan_job(service: &Service, empty: Plan, job: CaseId) -> Result<Plan> {
    AnyCase::read(&mut service.db.read().await?, job).await?.allowing(CaseAction::Retry)?;
    let own = RecordChoice::Filters(vec![RecordFilter { case: Some(job), ..RecordFilter::default() }]);
    Ok(Plan { asks: false, ..plan(service, empty, BulkAction::Retry, own).await? })
}

pub async fn plan(service: &Service, mut plan: Plan, action: BulkAction, choice: RecordChoice) -> Result<Plan> {
    let release = plan.intent.release();
    let pace = pace_in_words(service, &release, plan.basis.made_at)?;
    let is_by_filter = matches!(choice, RecordChoice::Filters(_));
    let chosen = Chosen::from(&service.db, action, &choice, &release).await?;
    let left_out = chosen.left_out.iter().map(|(why, count)| format!("{} {why}", thousands(*count)));
    let left_out = Vec::from_iter(left_out).join(", ");
    let wanted = match action {
        BulkAction::Retry => "has failed for good, or is held, dismissed or to be investigated",
        BulkAction::Hold | BulkAction::Dismiss => "waits for its turn or has failed",
        BulkAction::Replay => "has completed",
        BulkAction::RunNow => "waits for a time, as in a retry delay",
    };
    let matched = chosen.records.len();
    if matched == 0 && !is_by_filter {
        ensure!(!chosen.has_barred, "nothing to {}: {left_out}", in_words(action));
        bail!("nothing to {} ({left_out}); that needs a record that {wanted}", in_words(action));
    }
    plan.records = chosen.records.into_iter().take(release.limit.unwrap_or(matched)).map(|(_, seen)| seen).collect();
    plan.in_requeue = (action == BulkAction::RunNow).then_some(chosen.in_requeue);
    let (verb, detail) = match action {
        BulkAction::Retry | BulkAction::Replay => {
            ("Requeue", "Each gets a fresh retry budget and keeps its old attempts.")
        }
        BulkAction::Hold => {
            ("Hold", "Nothing is deleted. A held record that was waiting keeps its key's later records waiting.")
        }
        BulkAction::Dismiss => ("Dismiss", "Nothing is deleted, and a dismissed record can still be retried."),
        BulkAction::RunNow => ("Hurry", "Each runs as soon as it is its key's turn. Stops and off hours still hold."),
    };
    plan.title = format!("{verb} {}{}", counted(plan.records.len() as i64, "record"), describe(&choice));
    plan.details.push(detail.into());
    plan.details.extend(named(service, &plan.records).await?);
    if plan.records.len() < matched {
        plan.details.push(format!("A trial: the oldest of the {} that match.", thousands(matched as i64)));
    }
    plan.details.extend(pace);
    plan.warnings.extend((!left_out.is_empty()).then(|| format!("Left as they are: {left_out}.")));
    if action == BulkAction::Retry {
        plan.warnings.extend(chosen.doubts.iter().map(|doubt| format!("This includes a record {doubt}.")));
        plan.warnings.extend(since_failing(service, &plan.records).await?);
        plan.warnings.extend(edited(&plan.records));
        plan.details.extend(release.out_of_order.then(|| "Each runs even if a later record of its key has.".into()));
        version::pin_definitions(service, &mut plan, None).await?;
    }
    if action == BulkAction::Dismiss {
        let ids = plan.record_ids();
        plan.warnings.extend(service.case_types.describe_giving_up(&mut service.db.read().await?, &ids).await?);
    }
    if let RecordChoice::Filters(filters) = choice
        && filters.contains(&RecordFilter { failed: true, ..RecordFilter::default() })
    {
        let causes = failures::groups(&mut service.db.read().await?).await?.len();
        plan.warnings
            .extend((causes > 1).then(|| format!("This is every failed record, of {causes} different causes.")));
    }
    Ok(Plan { asks: is_by_filter, ..plan })
}

pub async fn dry_run(service: &Service, retry: Intent) -> Result<DryRun> {
    let plan = super::plan(service, retry).await?;
    let mut tx = service.db.read().await?;
    let mut moved = HashMap::new();
    let mut forecasts = Vec::new();
    for chunk in plan.records.chunks(BATCH) {
        let mut found: Vec<Ticket> = tx.all(Ticket::by_ids(chunk.iter().map(|seen| seen.0))).await?;
        found.sort_by_key(Ticket::order);
        let (items, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|ticket| ticket.kind == RecordKind::Visa);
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
    let mut summary = Vec::new();
    for (succeeds, words) in [
        (Some(true), "would now succeed"),
        (Some(false), "would fail again"),
        (None, "would run a handler, whose answer cannot be foreseen"),
    ] {
        let count = forecasts.iter().filter(|forecast| forecast.succeeds == succeeds).count() as i64;
        summary.extend((count > 0).then(|| format!("{} {words}.", counted(count, "record"))));
    }
    summary.extend(plan.warnings);
    Ok(DryRun { count: forecasts.len() as i64, summary, records: forecasts })
}

pub async fn perform(context: ActionContext<'_>, action: BulkAction) -> Result<Done> {
    let service = context.service;
    let plan = context.plan;
    if plan.records.is_empty() {
        let message = format!("No record to {}; `batchq record list` shows what a filter matches", in_words(action));
        return Ok(Done { changed: Some(0), skipped: Some(0), ..Done::saying(message) });
    }
    let release = plan.intent.release();
    let note = context.reason.filter(|_| matches!(action, BulkAction::Hold | BulkAction::Dismiss)).map(storable);
    let not_before = not_before(service, &release, plan.basis.made_at)?;
    let Release { rate, out_of_order, anyway, .. } = release;
    let same_key = matches!(&plan.intent, Intent::Replay(_, form, _) if form.same_key);
    let operation = bulk::BulkOperation { action, note, not_before, rate, out_of_order, same_key, anyway };
    // Once it is stored a node would carry it out, so a lack of the key must show before that. This read shows it.
    let taken = unchanged(&mut service.db.read().await?, plan, Some(action)).await?;
    let mut tx = context.begin().await?;
    let (noun, target) = match (&plan.intent, plan.intent.choice()) {
        (Intent::Case(case, _), _) => ("case", case.to_string()),
        (_, Some(filters @ RecordChoice::Filters(_))) => ("record", format!("records{}", describe(filters))),
        _ => ("record", Vec::from_iter(plan.records.iter().map(|seen| seen.0.to_string())).join(", ")),
    };
    let entry = context.log_taking(&mut tx, &format!("{noun} {action}"), &target, &taken).await?;
    let id = operation.place(&mut tx, &storable(&plan.title), context.by, entry, &taken).await?;
    bulk::pass_over(&mut tx, id, plan.records.len() - taken.len()).await?;
    tx.commit().await?;

    let stored = "it has been stored, and a node will finish it";
    let mut done = 0;
    while let size @ 1.. = bulk::carry_on(&service.db, id).await.context(stored)? {
        done += size as u64;
        (context.progress)(done);
    }
    if action == BulkAction::Retry {
        jobs::admit_retried(&service.db).await.context(stored)?;
    }
    let (changed, skipped) = bulk::result(&mut service.db.read().await?, id).await?;
    let verb = match action {
        BulkAction::Retry => "Requeued",
        BulkAction::Replay => "Queued replays of",
        BulkAction::Hold => "Held",
        BulkAction::Dismiss => "Dismissed",
        BulkAction::RunNow => "Hurried",
    };
    let mut message = format!("{verb} {}", counted(changed, "record"));
    if skipped > 0 {
        message += &format!("; skipped {} that had changed meanwhile", thousands(skipped));
    }
    let requeue = matches!(action, BulkAction::Retry | BulkAction::Replay).then_some(id);
    Ok(Done { changed: Some(changed), skipped: Some(skipped), requeue, ..Done::saying(message) })
}

/// Completes "nothing to".
fn in_words(action: BulkAction) -> String {
    action.to_string().replace('-', " ")
}

/// It refuses a rate or a time that will not do.
pub fn pace_in_words(service: &Service, release: &Release, now: Time) -> Result<Vec<String>> {
    let is_sound = release.rate.is_none_or(|rate| rate > 0.0 && rate.is_finite());
    ensure!(is_sound, "the rate must be above 0 records a second");
    let start = not_before(service, release, now)?
        .map(|time| format!("Not before {}.", time.brief(now, service.config.timezone)));
    Ok(release.rate.map(|rate| format!("Released at {rate} a second.")).into_iter().chain(start).collect())
}

fn not_before(service: &Service, release: &Release, now: Time) -> Result<Option<Time>> {
    Ok(release.at.as_deref().map(|text| Time::typed(text, now, service.config.timezone)).transpose()?)
}

/// The warnings about what has happened because these failed, or in spite of it.
async fn since_failing(service: &Service, chosen: &[Seen]) -> Result<Vec<String>> {
    let mut tx = service.db.read().await?;
    let mut overtaken = 0;
    let mut passed_on = 0;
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
