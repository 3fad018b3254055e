//! Cases that cannot go on, are late, have failed, or are due and not being moved; and what waits for them in vain.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;

use super::{
    context::UserCases,
    cycles, needs,
    retry::{self, Retry},
    stored::{Obstacle, StoredCase},
};
use crate::{
    engine::cases::{
        self, early,
        places::{self, Concern},
        signals,
    },
    model::*,
    store::{StoreError, Tx, audit},
};

/// Counting stops here, so that looking stays free.
const MAX: usize = 1000;
/// The same, where each takes a query.
const MAX_EXAMINED: usize = 200;
const OVERDUE: Duration = Duration::from_secs(60);

pub async fn look(tx: &mut Tx, context: &UserCases, nodes: &[Node]) -> Result<Vec<Attention>> {
    let now = tx.now();
    let mut items = Vec::new();
    for concern in [Concern::Stuck, Concern::Deadline, Concern::Goal] {
        for alike in places::of_concern(tx, concern, MAX).await?.chunk_by(|a, b| a.1 == b.1) {
            let (id, name, step, error) = &alike[0];
            let others = and_others(alike.len()) + if alike.len() == MAX { " or more" } else { "" };
            let item = match error {
                Some(error) => {
                    let message = format!("{id} ({name}) cannot go on from {step}{others}: {error}");
                    failed_step(tx, context, *id, message).await?
                }
                None => {
                    let message = format!("{id} ({name}) is at {step} past the service level's {concern}{others}");
                    let remedy = format!("batchq case act {id} ACTION");
                    let item =
                        Rule::ServiceLevel.warning(format!("{name} {concern}"), message, remedy, Target::Case(*id));
                    item.critical_if(concern == Concern::Deadline).in_console("A on the case takes an action")
                }
            };
            let subject = item.subject.clone();
            let is_urgent = concern == Concern::Deadline;
            let parts = alike.iter().filter(|_| is_urgent).map(|case| case.0.to_string());
            items.push(item.of_size(alike.len() as i64).about(subject, parts));
        }
    }
    let failed = CaseFilter { kind: Some(CaseKind::User), status: Some(CaseStatus::Failed), ..CaseFilter::default() };
    let mut failed: Vec<StoredCase> = tx.all(cases::page(&failed, Paging::first(100, Direction::Descending))).await?;
    // A parent speaks for its subcase, unless it may have ended first.
    failed.retain(|StoredCase { resolved_at, progress, .. }| {
        *resolved_at > Some(now - DAY) && (progress.parent.is_none() || progress.is_ending || progress.outlives_parent)
    });
    items.extend(failed.first().map(|StoredCase { id, name, error, .. }| {
        let why = error.as_deref().unwrap_or("its steps say so");
        let message = format!("{id} ({name}) has resolved as failed{}: {why}", and_others(failed.len()));
        Rule::CaseFailed.warning("resolved as failed", message, format!("batchq case show {id}"), Target::Case(*id))
    }));

    let woken = signals::oldest(tx).await?.filter(|(id, _)| id.kind == CaseKind::User);
    let first = places::timed(tx, Time(i64::MAX), 1).await?.into_iter().chain(woken).min_by_key(|(_, at)| *at);
    items.extend(match first {
        Some((id, _)) if !nodes.iter().any(|node| node.alive) => {
            let message = format!("no node is running, so nothing moves {id} on");
            Some(Rule::NoNode.warning("cases", message, "start a node: batchq serve", Target::Case(id)))
        }
        Some((id, at)) if now.since(at) > OVERDUE => {
            let late = span(now.since(at));
            let message = format!("{id} has been due to move on for {late}: the nodes are behind, or in trouble");
            Some(Rule::BacklogAge.warning("cases", message, "batchq nodes", Target::Case(id)))
        }
        _ => None,
    });
    items.extend(stuck_events(tx).await?);
    items.extend(deadlocks(tx, context).await?);
    items.extend(late_effects(tx).await?);
    items.extend(needs::attention(tx, context, nodes).await?);
    Ok(items)
}

/// Its remedy is what a retry would do, or else why there can be none.
async fn failed_step(tx: &mut Tx, context: &UserCases, id: CaseId, message: String) -> Result<Attention> {
    let case = context.read(tx, id).await?;
    let item = |remedy: String| Rule::CaseFailed.warning(&case.row.name, message, remedy, Target::Case(id));
    let retry = Intent::Case(id, CaseAction::Retry);
    Ok(match retry::plan(tx, context, &case, false).await {
        Err(error) if error.is::<StoreError>() => return Err(error),
        Err(refusal) => item(refusal.to_string()),
        Ok(Retry::GoOn) => item(format!("to go on without the result: batchq case retry {id}"))
            .in_console("R goes on without the result")
            .offering(retry),
        Ok(Retry::Redo(_)) => item(format!(
            "mend the cause, then: batchq case retry {id}; add --anyway to go on without the step. If a skip is expected, give the step an on_skipped, and migrate"
        ))
        .in_console("mend the cause, then R retries")
        .offering(retry),
        Ok(Retry::Resend(_)) => item(format!(
            "a retry makes the call again, with the same id. If its receiver allows that, mend the condition and reload, then: batchq case retry {id}"
        )),
        Ok(_) if matches!(case.row.progress.obstacle, Some(Obstacle::Passing(_))) => {
            item("put it back in the configuration, then: batchq reload".into())
        }
        Ok(_) if case.row.progress.obstacle == Some(Obstacle::Expression) => item(format!(
            "mend its data with `batchq case edit {id} JSON`; or mend the step, reload, and run `batchq case migrate {id}`"
        ))
        .in_console("E edits its data; after a reload, B migrates it"),
        Ok(_) => item(format!("mend the cause, then: batchq case retry {id}"))
            .in_console("mend the cause, then R retries")
            .offering(retry),
    })
}

async fn stuck_events(tx: &mut Tx) -> Result<Vec<Attention>> {
    let mut stuck = early::stuck(tx, MAX).await?;
    stuck.sort();
    let item = |alike: &[(String, RecordId, CaseId, Option<String>)]| {
        let (name, record, case, note) = &alike[0];
        let message =
            format!("record {record}{} waits {}", and_others(alike.len()), note.as_deref().unwrap_or_default());
        let remedy = format!("see whether it matters to {case}, then: batchq record cancel {record}");
        let item = Rule::CaseStuck.warning(format!("events for {name}"), message, remedy, Target::Case(*case));
        item.of_size(alike.len() as i64).offering(Intent::CancelRecords(vec![*record]))
    };
    Ok(stuck.chunk_by(|a, b| a.0 == b.0).map(item).collect())
}

async fn deadlocks(tx: &mut Tx, context: &UserCases) -> Result<Vec<Attention>> {
    // By the member to cancel: a subcase, since its parent then gets to deal with that.
    let mut found = BTreeMap::new();
    for (id, ..) in places::of_concern(tx, Concern::Cycle, MAX_EXAMINED).await? {
        let case = StoredCase::read(tx, id).await?;
        let mut members = cycles::through(tx, context, &case, &BTreeMap::new()).await?;
        let deepest = (0..members.len()).max_by_key(|at| (members[*at].progress.depth, members[*at].id));
        members.rotate_left(deepest.unwrap_or(0));
        if let Some(first) = members.first() {
            let ids = members.iter().chain([first]).map(|member| member.id.to_string());
            found.insert((first.name.clone(), first.id), Vec::from_iter(ids).join(", which waits for "));
        }
    }
    let item = |alike: &[((String, CaseId), String)]| {
        let ((name, id), cycle) = &alike[0];
        let message = format!("cases wait for each other{}: {cycle}", and_others(alike.len()));
        let remedy = format!("end one of them: batchq case cancel {id}");
        let item = Rule::CaseStuck.warning(format!("cycle of {name}"), message, remedy, Target::Case(*id));
        item.of_size(alike.len() as i64).offering(Intent::Case(*id, CaseAction::Cancel))
    };
    Ok(Vec::from_iter(found).chunk_by(|a, b| a.0.0 == b.0.0).map(item).collect())
}

/// Of Batch Jobs too. A note on the case says that someone has seen to it.
async fn late_effects(tx: &mut Tx) -> Result<Vec<Attention>> {
    let mut unseen = Vec::new();
    for (id, name, error, at) in places::late(tx, MAX_EXAMINED).await? {
        if !audit::notes(tx, Subject::Case(id)).await?.iter().any(|note| note.at >= at) {
            unseen.push((name, id, error.unwrap_or_default()));
        }
    }
    unseen.sort();
    let item = |alike: &[(String, CaseId, String)]| {
        let (name, id, what) = &alike[0];
        let message = format!("{id} ({name}){}: {what}", and_others(alike.len()));
        let remedy = format!("undo or finish its work by hand, then say so: batchq note {id} TEXT");
        let subject = format!("late effect of {name}");
        let item = Rule::CaseFailed.warning(&subject, message, remedy, Target::Case(*id));
        item.of_size(alike.len() as i64).about(subject, alike.iter().map(|case| case.1.to_string()))
    };
    Ok(unseen.chunk_by(|a, b| a.0 == b.0).map(item).collect())
}
