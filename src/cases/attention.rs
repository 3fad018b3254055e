//! Cases that cannot go on, are late, have failed, or are due and not being moved.

use std::time::Duration;

use anyhow::Result;

use crate::{
    engine::{
        cases::{self, AnyCase},
        places::{self, Concern},
        wakings,
    },
    model::*,
    store::Tx,
};

/// Counting stops here, so that looking stays free.
const MOST: usize = 1000;
const OVERDUE: Duration = Duration::from_secs(60);

pub async fn look(tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>> {
    let (now, mut items) = (tx.now(), Vec::new());
    for concern in [Concern::Stuck, Concern::Deadline, Concern::Goal] {
        for alike in places::of_concern(tx, concern, MOST).await?.chunk_by(|a, b| a.1 == b.1) {
            let ((id, name, step, error), others) =
                (&alike[0], and_others(alike.len()) + if alike.len() == MOST { " or more" } else { "" });
            let item = match error {
                Some(error) => {
                    let message = format!("{id} ({name}) cannot go on from {step}{others}: {error}");
                    let item = Rule::CaseFailed.warning(
                        name,
                        message,
                        format!("mend the cause, then: batchq case retry {id}"),
                        Target::Case(*id),
                    );
                    item.in_console("mend the cause, then R retries").offering(Intent::Case(*id, CaseAction::Retry))
                }
                None => {
                    let message = format!("{id} ({name}) is at {step} past the service level's {concern}{others}");
                    let item = Rule::ServiceLevel.warning(
                        format!("{name} {concern}"),
                        message,
                        format!("batchq case act {id} ACTION"),
                        Target::Case(*id),
                    );
                    item.critical_if(concern == Concern::Deadline).in_console("A on the case takes an action")
                }
            };
            let (subject, is_urgent) = (item.subject.clone(), concern == Concern::Deadline);
            let parts = alike.iter().filter(|_| is_urgent).map(|case| case.0.to_string());
            items.push(item.of_size(alike.len() as i64).about(subject, parts));
        }
    }
    let failed = CaseFilter { kind: Some(CaseKind::User), status: Some(CaseStatus::Failed), ..CaseFilter::default() };
    let mut failed: Vec<AnyCase> = tx.all(cases::page(&failed, Paging::first(100, Direction::Descending))).await?;
    failed.retain(|case| case.resolved_at > Some(now - DAY) && case.progress["parent"].is_null());
    items.extend(failed.first().map(|AnyCase { id, name, error, .. }| {
        let message = format!(
            "{id} ({name}) has resolved as failed{}: {}",
            and_others(failed.len()),
            error.as_deref().unwrap_or("its steps say so")
        );
        Rule::CaseFailed.warning("resolved as failed", message, format!("batchq case show {id}"), Target::Case(*id))
    }));

    let woken = wakings::oldest(tx).await?.filter(|(id, _)| id.kind == CaseKind::User);
    let first = places::timed(tx, Time(i64::MAX), 1).await?.into_iter().chain(woken).min_by_key(|(_, at)| *at);
    items.extend(match first {
        Some((id, _)) if !nodes.iter().any(|node| node.alive) => Some(Rule::NoNode.warning(
            "cases",
            format!("no node is running, so nothing moves {id} on"),
            "start a node: batchq serve",
            Target::Case(id),
        )),
        Some((id, at)) if now.since(at) > OVERDUE => {
            let message = format!(
                "{id} has been due to move on for {}: the nodes are behind, or in trouble",
                span(now.since(at))
            );
            Some(Rule::BacklogAge.warning("cases", message, "batchq nodes", Target::Case(id)))
        }
        _ => None,
    });
    Ok(items)
}
