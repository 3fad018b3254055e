//! Changing a case's status. Its type does the work.

use anyhow::{Result, bail};

use super::{
    case_change::DRY_RUN,
    case_choice::{ChoiceArgs, CommonChoiceArgs},
    choice::edited,
    command::ActionCommand,
    context::ActionContext,
    version,
};
use crate::{
    engine::{
        CaseRequest, Ticket,
        cases::{AnyCase, places},
        records::{self, search},
    },
    model::*,
    service::Service,
    store::Tx,
};

#[derive(clap::Args)]
struct CaseArgs {
    id: CaseId,
}

#[derive(clap::Args)]
struct CaseRetryArgs {
    #[command(flatten)]
    cases: CommonChoiceArgs,
    /// Only those that stand at this step
    #[arg(long, conflicts_with = "id")]
    step: Option<String>,
    /// For a Batch Job: retry its records with this status, such as Investigate
    #[arg(long, conflicts_with = "name")]
    status: Option<Status>,
    /// Load a file or finish a run although it may repeat rows or overwrite newer ones; open a cancelled subcase anew
    #[arg(long, conflicts_with = "status")]
    anyway: bool,
}

#[derive(clap::Args)]
struct FinaliseArgs {
    id: CaseId,
    /// Delete the tracker rows with these statuses
    #[arg(long, value_name = "STATUS", value_delimiter = ',')]
    delete: Vec<Status>,
}

pub fn commands() -> Vec<ActionCommand> {
    let plain = |verb, action| {
        let intent = move |cases: ChoiceArgs| match cases.choice() {
            CaseChoice::Id(id) => Intent::Case(id, action),
            filter => Intent::ChangeCases(filter, CaseChange::Operate(action, false)),
        };
        ActionCommand::new("case", verb, intent).dry_run(DRY_RUN)
    };
    let retry = |CaseRetryArgs { cases, step, status, anyway }| match (cases.choice(step, None), status) {
        (CaseChoice::Id(id), Some(_)) => {
            Intent::requeue(RecordFilter { case: Some(id), status, ..RecordFilter::default() })
        }
        (CaseChoice::Id(id), None) if anyway => Intent::RetryAnyway(id),
        (CaseChoice::Id(id), None) => Intent::Case(id, CaseAction::Retry),
        (filter, _) => Intent::ChangeCases(filter, CaseChange::Operate(CaseAction::Retry, anyway)),
    };
    vec![
        plain("run-now", CaseAction::RunNow).help("End a case's timed wait at once", &["LN-7"]),
        ActionCommand::new("case", "activate", |CaseArgs { id }| Intent::Case(id, CaseAction::Activate))
            .help("Start a Batch Job case", &["BJ-3"]),
        plain("stop", CaseAction::Stop).help("Stop a case that is active or waiting", &["BJ-3", "--type claim"]),
        plain("reactivate", CaseAction::Reactivate).help("Let a stopped case go on", &["BJ-3", "--type claim"]),
        plain("cancel", CaseAction::Cancel)
            .help("Cancel a case that is not resolved", &["BJ-3", "--type claim --step outcome"]),
        ActionCommand::new("case", "retry", retry)
            .help("Retry a failed case, or a Batch Job's Failed records", &["BQ-12", "--type claim --step credit"])
            .dry_run(DRY_RUN),
        ActionCommand::new("case", "finalise", |FinaliseArgs { id, delete }| Intent::FinaliseJob { case: id, delete })
            .help(
                "Complete a Batch Job case that is stopped or pending completion",
                &["BJ-3 --delete completed,skipped"],
            )
            .alias("finalize"),
    ]
}

pub async fn plan(service: &Service, mut plan: Plan, named: CaseId, action: CaseAction) -> Result<Plan> {
    if action == CaseAction::Retry
        && plan.intent == Intent::Case(named, action)
        && let Some(failed) = failed_records(service, named).await?
    {
        return super::plan(service, Intent::requeue(failed)).await;
    }
    // Stopping and cancelling are right wherever the case has got to meanwhile.
    if !matches!(action, CaseAction::Stop | CaseAction::Cancel) {
        version::pin(service, &mut plan, vec![Dependency::Case(named)]).await?;
    }
    if let Intent::FinaliseJob { delete, .. } = &plan.intent {
        let deleted = Dependency::TrackerRows(named, delete.clone());
        version::pin(service, &mut plan, vec![deleted]).await?;
    }
    let mut tx = service.db.read().await?;
    let mut request = request(service, &mut tx, &plan.intent, named, action, &service.session.user).await?;
    let case = request.case;
    let name = AnyCase::read(&mut tx, case).await?.allowing(action)?.name;
    let case_type = service.case_types.of(case.kind)?;
    if action == CaseAction::Retry {
        request.others = case_type.taken_along(&mut tx, case).await?;
    }
    (plan.details, plan.warnings) = case_type.describe(&mut tx, &request).await?;
    plan.asks = !request.delete.is_empty();
    if action == CaseAction::Retry && case.kind == CaseKind::User {
        plan.records = failed_under(&mut tx, case).await?;
        plan.warnings.extend(edited(&plan.records));
    }
    if action == CaseAction::Cancel && case.kind != CaseKind::Flow {
        let unfinished = Vec::from_iter(failed_under(&mut tx, case).await?.iter().map(|seen| seen.0));
        plan.warnings.extend(service.case_types.describe_giving_up(&mut tx, &unfinished).await?);
    }
    drop(tx);
    if case.kind == CaseKind::User
        && let Some(detail) = service.case(case).await?.users()
    {
        let facts = detail.key.as_ref().map(|key| format!("key {key}")).into_iter().chain(detail.columns_in_words());
        plan.details
            .extend(facts.reduce(|key, columns| format!("{key}, {columns}")).map(|facts| format!("It has {facts}.")));
    }
    if action == CaseAction::Retry {
        let others = request.others.into_iter().map(Dependency::Case).collect();
        version::pin(service, &mut plan, others).await?;
        version::pin_definitions(service, &mut plan, Some(case)).await?;
    }
    let verb = action.to_string();
    Ok(Plan { title: format!("{}{} {case} ({name})", verb[..1].to_uppercase(), &verb[1..]), ..plan })
}

pub async fn perform(context: ActionContext<'_>, named: CaseId, action: CaseAction) -> Result<Done> {
    let mut tx = context.begin().await?;
    let mut request = request(context.service, &mut tx, &context.plan.intent, named, action, context.by).await?;
    request.reason = context.reason;
    request.others = pinned_cases(context.plan).filter(|id| *id != named).collect();
    let message = context.service.case_types.of(request.case.kind)?.act(&mut tx, &request).await?;
    let done = context.commit(tx, &format!("case {action}"), &request.case.to_string(), &message).await?;
    Ok(Done { case: Some(named), ..done })
}

fn pinned_cases(plan: &Plan) -> impl Iterator<Item = CaseId> {
    let pinned = plan.basis.versions.iter().map(|(dependency, _)| dependency);
    pinned.filter_map(|dependency| if let Dependency::Case(id) = dependency { Some(*id) } else { None })
}

/// The request goes to the case that owns the named one.
async fn request<'a>(
    service: &Service,
    tx: &mut Tx,
    intent: &'a Intent,
    named: CaseId,
    action: CaseAction,
    by: &'a str,
) -> Result<CaseRequest<'a>> {
    let case = service.case_types.of(named.kind)?.owner(AnyCase::read(tx, named).await?)?;
    if matches!(intent, Intent::Case(_, CaseAction::Retry))
        && case.kind == CaseKind::Flow
        && let Some(parent) = places::given_up_by(tx, case).await?
    {
        bail!("{parent} has gone on without {case}; see what it did, and add --anyway if the rest is still to do");
    }
    let delete = if let Intent::FinaliseJob { delete, .. } = intent { delete.as_slice() } else { &[] };
    Ok(CaseRequest { delete, anyway: matches!(intent, Intent::RetryAnyway(_)), ..CaseRequest::new(case, action, by) })
}

/// The records that a retry of a user's case would run again: its own, and those of the subcase that it waits for.
async fn failed_under(tx: &mut Tx, case: CaseId) -> Result<Vec<Seen>> {
    let mut tickets = Vec::new();
    for (waiter, task) in records::awaited_by(tx, case).await? {
        let mut ids = Vec::from_iter(task);
        if waiter.kind == CaseKind::Job {
            let failed = RecordFilter { case: Some(waiter), failed: true, ..RecordFilter::default() };
            ids = search::ids(tx, &failed, Paging::first(i32::MAX as usize, Direction::Ascending)).await?;
        }
        tickets.extend(tx.all::<Ticket>(Ticket::by_ids(ids)).await?);
    }
    Ok(tickets.iter().map(Ticket::seen).collect())
}

/// To retry a file or a flow's run that has completed is to retry the records that it queued and that have failed.
async fn failed_records(service: &Service, id: CaseId) -> Result<Option<RecordFilter>> {
    if !matches!(id.kind, CaseKind::Ingest | CaseKind::Flow) {
        return Ok(None);
    }
    let case = service.case(id).await?;
    let failed = RecordFilter { case: Some(case.queuer()), failed: true, ..RecordFilter::default() };
    let first = Paging::first(1, Direction::Ascending);
    let has_any = case.status == CaseStatus::Completed && !service.records(&failed, first).await?.is_empty();
    Ok(has_any.then_some(failed))
}
