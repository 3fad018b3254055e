//! Cases that wait for each other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    case::LoadedCase,
    context::UserCases,
    stored::{Obstacle, StoredCase, Waiting},
};
use crate::{
    config::{Awaited, Does},
    model::{CaseId, CaseKind},
    store::Tx,
};

/// The cases of the cycle that `start` is in, each waiting for the next; or none. `in_hand` is newer than the database.
pub async fn through(
    tx: &mut Tx,
    context: &UserCases,
    start: &StoredCase,
    in_hand: &BTreeMap<CaseId, LoadedCase>,
) -> Result<Vec<StoredCase>> {
    let mut members = Vec::new();
    let mut seen = BTreeSet::new();
    let mut case = start.clone();
    while let Waiting::Case(id) = case.progress.waiting
        && id.kind == CaseKind::User
        && case.progress.obstacle != Some(Obstacle::Result)
        && seen.insert(id)
    {
        let awaited = match in_hand.get(&id) {
            _ if id == start.id => Some(start.clone()),
            Some(awaited) => Some(awaited.row.clone()),
            None => StoredCase::peek(tx, id).await?,
        };
        let Some(awaited) = awaited else { break };
        let definition = context.definitions.get(tx, &case.progress.definition).await?;
        let does = definition.steps.named(&case.progress.step).map(|step| &step.does);
        // That wait is over, though the case has yet to notice.
        if matches!(does, Some(Does::WaitFor(Awaited { step: Some(step), .. })) if awaited.progress.reached.contains(step))
        {
            break;
        }
        members.push(std::mem::replace(&mut case, awaited));
        if id == start.id {
            return Ok(members);
        }
    }
    Ok(Vec::new())
}
