//! The keys that change things. Each leads to a confirmation; the service has the last word.

use super::{Offered, choose, confirm, desk::on_work, for_selection, repairs};
use crate::{
    console::{app::App, command::Command, panes::list::Marks, views::View},
    model::*,
    rows::{Item, ListStyle, failed_alike, failed_with, remedy},
};

fn allow(case: &Case, action: CaseAction) -> Result<(), String> {
    action.refusal(case.id, case.status).map_or(Ok(()), Err)
}

fn on_case(case: &Case, action: CaseAction, verb: &'static str) -> Offered {
    allow(case, action)?;
    confirm(verb, Intent::Case(case.id, action))
}

/// The item as something to stop, and whether it is stopped.
fn switch(item: &Item) -> Option<(Switch, bool)> {
    Some(match item {
        Item::Queue(queue) => (Switch::Queue(queue.name.clone()), queue.stopped.is_some()),
        Item::Schedule(schedule) => (Switch::Schedule(schedule.name.clone()), schedule.stopped.is_some()),
        Item::Listener(listener) => (Switch::Listener(listener.name.clone()), listener.stopped.is_some()),
        Item::Part(branch) => {
            let name = branch.row.part.name.as_str();
            let switch = match branch.row.part.kind {
                PartKind::Queue => Switch::Queue(name.into()),
                PartKind::Schedule => Switch::Schedule(name.into()),
                PartKind::Listener => Switch::Listener(name.into()),
                _ => return None,
            };
            (switch, branch.row.status == Some(Activity::Stopped))
        }
        Item::Attention(Attention { offer: Some(Intent::Reactivate(switch)), .. }) => (switch.clone(), true),
        _ => return None,
    })
}

/// The Batch Job that a line of the map or the timeline stands for, and whether it is stopped.
fn job_of(item: &Item) -> Option<(CaseId, bool)> {
    match item {
        Item::Part(branch) => Some((branch.row.job?, branch.row.status == Some(Activity::Stopped))),
        Item::Outlook(Outlook { case: Some(case), halted, .. }) if case.kind == CaseKind::Job => {
            Some((*case, matches!(halted, Some((Halt::Stopped(Tunable::Job(_)), _)))))
        }
        _ => None,
    }
}

pub fn stop(app: &App) -> Offered {
    for_selection(app, |item| match (item, switch(item)) {
        (Item::Case(case), _) => on_case(case, CaseAction::Stop, "stop"),
        (Item::Step(step), _) => repairs::operate(step, "stop", CaseAction::Stop),
        _ if let Some((job, false)) = job_of(item) => confirm("stop", Intent::Case(job, CaseAction::Stop)),
        (_, Some((switch, false))) => confirm("stop", Intent::Stop(switch)),
        (_, Some((_, true))) => Err("It is already stopped. A reactivates it.".into()),
        (_, None) => Err("S stops a case, queue, schedule or listener. Select one first.".into()),
    })
}

pub fn all_at_once(app: &App) -> Offered {
    for_selection(app, |item| {
        let all = switch(item).and_then(|(switch, _)| switch.all());
        let all = all.ok_or("W stops all queues or all schedules. Select one first.")?;
        let options =
            [(format!("Stop all {all}s"), Intent::StopAll(all)), ("Undo that".into(), Intent::ReactivateAll(all))];
        choose("", "A maintenance window".into(), options)
    })
}

pub fn activate(app: &App) -> Offered {
    if let Some(offered) = on_work(app, "act", |_| true) {
        return offered;
    }
    for_selection(app, |item| match (item, switch(item)) {
        (Item::Case(case), _) if let Ok(offer) = on_case(case, CaseAction::Activate, "activate") => Ok(offer),
        (Item::Case(case), _) if let Some(detail) = case.users().filter(|detail| !detail.actions.is_empty()) => {
            let take = |action: &String| AssignmentAction { case: case.id, action: action.clone(), data: None };
            let options = detail.actions.iter().map(|action| (action.clone(), Intent::TakeAction(take(action))));
            choose("act", format!("Which action on {}?", case.id), options)
        }
        (Item::Case(case), _) => on_case(case, CaseAction::Reactivate, "reactivate"),
        (Item::Attention(Attention { offer: Some(intent), .. }), _)
            if matches!(intent, Intent::Case(_, CaseAction::Reactivate) | Intent::ReactivateAll(_)) =>
        {
            confirm("reactivate", intent.clone())
        }
        _ if let Some((job, true)) = job_of(item) => confirm("reactivate", Intent::Case(job, CaseAction::Reactivate)),
        (Item::Step(step), _) => repairs::act(step),
        (Item::Dispute(dispute), _) => act(app, dispute),
        (Item::Approval(Approval { id, status: ApprovalStatus::Pending, .. }), _) => {
            confirm("approve", Intent::Approve(*id))
        }
        (Item::Queue(Queue { status: Activity::Paused, .. }), Some((switch, _))) => {
            confirm("resume", Intent::Reactivate(switch))
        }
        (_, Some((switch, true))) => confirm("reactivate", Intent::Reactivate(switch)),
        (_, Some((_, false))) => Err(format!("{} is not stopped.", item.name())),
        (_, None) => Err("A activates a case, queue, schedule or listener, or acts on a dispute.".into()),
    })
}

fn act(app: &App, Dispute { key, assignment, .. }: &Dispute) -> Offered {
    let number = key.visa_case_number;
    let details = app.screen().detail.disputes();
    let detail = details.iter().find(|detail| detail.dispute.key == *key).ok_or("The dispute is still loading.")?;
    if detail.actions.is_empty() {
        return Err(format!("Dispute {number} is at {assignment}, where there is nothing for a person to do."));
    }
    let option = |action: &String| (action.clone(), Intent::Act { dispute: *key, action: action.clone() });
    choose("act", format!("What was done in VROL for {number}?"), detail.actions.iter().map(option))
}

/// The marked records or causes, if there are any.
fn marked(app: &App) -> Option<RecordChoice> {
    let list = app.screen().list().filter(|list| !list.marks.is_empty())?;
    let record = |item: &Item| if let Item::Record(record) = item { Some(record.seen()) } else { None };
    match (&list.marks, list.listing().get::<RecordFilter>()) {
        (Marks::All, Some(filter)) => Some(RecordChoice::Filters(vec![filter.clone()])),
        (Marks::These(ids), Some(_)) => Some(RecordChoice::Seen(ids.values().filter_map(record).collect())),
        (Marks::These(ids), _) => Some(RecordChoice::Filters(ids.values().filter_map(failed_like).collect())),
        (Marks::All, _) => None,
    }
}

/// The records of a cause, or of one of its errors.
fn failed_like(item: &Item) -> Option<RecordFilter> {
    match item {
        Item::Failure(group) => Some(failed_with(Some(group.cause.clone()))),
        Item::Error(group) => Some(failed_alike(group)),
        _ => None,
    }
}

fn requeue(choice: RecordChoice) -> Intent {
    Intent::Retry(choice, Release::default())
}

pub fn retry(app: &App) -> Offered {
    if let Some(offered) = on_work(app, "retry", |action| action == "retry") {
        return offered;
    } else if let Some(choice) = marked(app) {
        return confirm("retry marked", requeue(choice));
    }
    for_selection(app, |item| match item {
        Item::Record(record) => match record.state {
            _ if record.can_be_retried() => confirm("retry", requeue(RecordChoice::Seen(vec![record.seen()]))),
            State::Delayed => confirm("run now", Intent::RunNow(RecordChoice::Seen(vec![record.seen()]))),
            _ => Err(format!("Record {} is {}, so there is nothing to retry.", record.id, record.status)),
        },
        _ if let Some(filter) = failed_like(item) => confirm("retry", Intent::requeue(filter)),
        Item::Receipt(receipt) if receipt.pending > 0 && receipt.not_before > Some(app.clock().now) => {
            confirm("run now", Intent::HurryRequeue(receipt.id))
        }
        Item::Queue(queue) => {
            let all = RecordFilter { queue: Some(queue.name.clone()), ..RecordFilter::default() };
            retry_one_of(item, all, [(None, queue.failed), (Some(Status::Held), queue.held)])
        }
        Item::Step(step) => repairs::operate(step, "retry", CaseAction::Retry),
        Item::Flow(flow) if flow.is_runnable => {
            confirm("run", Intent::RunFlow { name: flow.name.clone(), set: Vec::new() })
        }
        Item::Flow(flow) => Err(format!("{} has no select, so it runs only when rows come to it.", flow.name)),
        Item::Schedule(schedule) => confirm("run now", Intent::RunSchedule(schedule.name.clone(), None)),
        Item::Case(case) if let Some(job) = case.job() => {
            allow(case, CaseAction::Retry)?;
            let all = RecordFilter { case: Some(case.id), ..RecordFilter::default() };
            retry_one_of(item, all, [(None, job.tracker.failed), (Some(Status::Investigate), job.tracker.investigate)])
        }
        Item::Case(case) if let Some(detail) = case.users().filter(|_| case.error.is_none()) => match detail.until {
            Some(_) => on_case(case, CaseAction::RunNow, "run now"),
            None => Err(format!("{} has not failed, and is not in a timed wait.", case.id)),
        },
        // The service takes this for the records that it has queued.
        Item::Case(case) if case.status == CaseStatus::Completed && has_failed_records(app, case) => {
            confirm("retry", Intent::Case(case.id, CaseAction::Retry))
        }
        Item::Case(case) => on_case(case, CaseAction::Retry, "retry"),
        Item::Outlook(Outlook { kind: PartKind::Schedule, is_going: false, name, .. }) => {
            confirm("run now", Intent::RunSchedule(name.as_str().into(), None))
        }
        Item::Part(branch) if branch.row.part.kind == PartKind::Queue => {
            let all = RecordFilter { queue: Some(branch.row.part.name.as_str().into()), ..RecordFilter::default() };
            retry_one_of(item, all, [(None, branch.row.failed), (Some(Status::Held), 0)])
        }
        Item::Attention(attention) => match attention.offer.clone() {
            Some(intent) if attention.rule == Rule::HeldRecords => confirm("release", intent),
            Some(intent @ (Intent::Retry(..) | Intent::Case(_, CaseAction::Retry))) => confirm("retry", intent),
            Some(intent @ Intent::RunSchedule(..)) => confirm("run now", intent),
            _ => Err(format!("A retry would not mend this. Remedy: {}", remedy(attention))),
        },
        _ => Err("R retries records, a cause or a case, or runs a schedule. Select one first.".into()),
    })
}

/// Only a file's details count them, and a run's do not.
fn has_failed_records(app: &App, case: &Case) -> bool {
    match (&case.detail, &app.screen().detail.page) {
        (CaseDetail::Ingest(_), Some(Item::Case(Case { id, detail: CaseDetail::Ingest(file), .. })))
            if *id == case.id =>
        {
            file.records.as_ref().is_some_and(|fates| fates.failed > 0 || fates.of_the_first.is_some())
        }
        (CaseDetail::Ingest(_), _) => true,
        (CaseDetail::Flow(run), _) => run.destinations.iter().any(DestinationTally::is_a_queue),
        _ => false,
    }
}

/// Retries the failed records (`None`) or those with another status, and asks which if there are both.
fn retry_one_of(item: &Item, all: RecordFilter, counts: [(Option<Status>, i64); 2]) -> Offered {
    let option = |(status, count): (Option<Status>, i64)| {
        let filter = RecordFilter { status, failed: status.is_none(), ..all.clone() };
        let name = format!("{} ({})", status.unwrap_or(Status::Failed), thousands(count));
        (name, Intent::requeue(filter))
    };
    let options: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 0).map(option).collect();
    match options.as_slice() {
        [] => Err(format!("{} has no failed records.", item.name())),
        [(_, only)] => confirm("retry", only.clone()),
        _ => choose("retry", format!("Retry which records of {}?", item.name()), options),
    }
}

/// Hold and dismiss work alike; `applies` says to which states.
fn set_aside(
    app: &App,
    verb: &'static str,
    fits: fn(&str) -> bool,
    intent: fn(RecordChoice) -> Intent,
    applies: fn(State) -> bool,
) -> Offered {
    if let Some(offered) = on_work(app, verb, fits) {
        return offered;
    } else if let Some(choice) = marked(app) {
        return confirm(verb, intent(choice));
    }
    for_selection(app, |item| match item {
        Item::Record(record) if applies(record.state) => confirm(verb, intent(RecordChoice::Seen(vec![record.seen()]))),
        Item::Record(record) => Err(format!("Cannot {verb} record {}: it is {}.", record.id, record.status)),
        _ if let Some(filter) = failed_like(item) => confirm(verb, intent(RecordChoice::Filters(vec![filter]))),
        Item::Attention(Attention { offer: Some(Intent::Dismiss(choice)), .. }) if fits("dismiss") => {
            confirm(verb, intent(choice.clone()))
        }
        Item::Case(case)
            if case.job().is_some_and(|job| job.tracker.failed > 0) && case.status.is_resolved() && fits("dismiss") =>
        {
            let failed = RecordFilter { case: Some(case.id), failed: true, ..RecordFilter::default() };
            confirm(verb, intent(RecordChoice::Filters(vec![failed])))
        }
        _ => Err(format!("Select records or a failure cause to {verb}.")),
    })
}

fn can_be_held(state: State) -> bool {
    state.is_waiting() || matches!(state, State::Failed | State::Investigate)
}

pub fn hold(app: &App) -> Offered {
    set_aside(app, "hold", |_| false, Intent::Hold, can_be_held)
}

pub fn dismiss(app: &App) -> Offered {
    let applies = |state| can_be_held(state) || matches!(state, State::Held | State::Shelved);
    set_aside(app, "dismiss", |action| action == "dismiss", Intent::Dismiss, applies)
}

fn for_case(app: &App, action: CaseAction, offer: impl Fn(&Case) -> (&'static str, Command)) -> Offered {
    for_selection(app, |item| match item {
        Item::Case(case) => allow(case, action).map(|()| offer(case)),
        _ => Err(format!("Select a case to {action}.")),
    })
}

pub fn cancel(app: &App) -> Offered {
    if let Some(RecordChoice::Seen(records)) = marked(app) {
        return confirm("", Intent::CancelRecords(records.iter().map(|seen| seen.0).collect()));
    }
    for_selection(app, |item| match item {
        Item::Case(case) => on_case(case, CaseAction::Cancel, "cancel"),
        Item::Step(step) => repairs::operate(step, "cancel", CaseAction::Cancel),
        Item::Record(record) if record.state.is_unfinished() && record.kind != RecordKind::Visa => {
            confirm("cancel", Intent::CancelRecords(vec![record.id]))
        }
        Item::Output(output) if output.running.as_ref().is_some_and(|running| !running.queue.is_steps()) => {
            confirm("cancel", Intent::CancelRecords(vec![output.id]))
        }
        Item::Receipt(receipt) if receipt.pending > 0 => confirm("cancel", Intent::CancelRequeue(receipt.id)),
        Item::Approval(Approval { id, status: ApprovalStatus::Pending, .. }) => confirm("reject", Intent::Reject(*id)),
        _ => Err("X cancels a case, a requeue, or a record that runs or waits; or rejects a proposal.".into()),
    })
}

pub fn finalise(app: &App) -> Offered {
    for_case(app, CaseAction::Finalise, |case| ("finalise", Command::Finalise(Box::new(case.clone()))))
}

/// A job that is not active has its whole form. A queue, and a job that is active, are tuned for a while.
pub fn change(app: &App) -> Offered {
    // What the form leaves empty stays as it is.
    let tune = |of| confirm("tune", Intent::Tune(of, TuneForm { period: Some("1h".into()), ..TuneForm::default() }));
    for_selection(app, |item| match (item, item.part()) {
        (Item::Case(case), _) if case.job().is_some() && case.status == CaseStatus::Active => {
            tune(Tunable::Job(case.id))
        }
        _ if let Some((job, false)) = job_of(item) => tune(Tunable::Job(job)),
        (Item::Case(case), _) => {
            allow(case, CaseAction::Change).map(|()| ("change", Command::EditJob(Some(Box::new(case.clone())))))
        }
        (Item::Attention(Attention { offer: Some(Intent::Tune(of, _)), .. }), _) => tune(of.clone()),
        (Item::InFlight(InFlight { case: Some(case), .. }), _) if case.kind == CaseKind::Job => {
            tune(Tunable::Job(*case))
        }
        (Item::Group(group), _) => tune(Tunable::Group(group.name.clone())),
        (Item::Queue(queue), _) if !queue.name.is_schedule() => tune(Tunable::Queue(queue.name.clone())),
        (
            Item::Attention(_) | Item::Outlook(_) | Item::InFlight(_) | Item::Part(_),
            Some(PartName { kind: PartKind::Queue, name }),
        ) => tune(Tunable::Queue(name.as_str().into())),
        _ => {
            Err("C tunes a queue, an access group or an active Batch Job, or changes a stopped one. Select one first."
                .into())
        }
    })
}

/// It works everywhere, and is in the footer where jobs are.
pub fn new_job(app: &App) -> Offered {
    let shows_trackers = app.screen().list().is_some_and(|list| list.shape == ListStyle::Trackers);
    let near_jobs = app.view == View::Jobs && app.trail.is_empty() || shows_trackers;
    Ok((if near_jobs { "new" } else { "" }, Command::EditJob(None)))
}
