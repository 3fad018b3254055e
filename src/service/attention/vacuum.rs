//! Dead rows that PostgreSQL cannot remove, or does not.

use std::time::Duration;

use anyhow::Result;

use super::scene::Scene;
use crate::{
    model::*,
    store::{DeadRows, SnapshotHolder},
};

/// With so many dead rows in one table, a snapshot is old once so much has been written, for so long.
const MANY: i64 = 300_000;
const OLD: (i64, Duration) = (500, Duration::from_secs(30));
/// An autovacuum has had time for fewer than these, however sudden they were, once this long has passed.
const TOO_MANY: (i64, Duration) = (5_000_000, Duration::from_secs(15 * 60));

pub async fn look(scene: &mut Scene<'_>) -> Result<Vec<Attention>> {
    let Some(dead) = scene.tx.dead_rows().await? else { return Ok(Vec::new()) };
    let holders = scene.tx.snapshot_holders().await?;
    let held = holders.into_iter().find_map(|holder| old_snapshot(scene, holder, &dead));
    Ok(held.or_else(|| behind(&dead)).into_iter().collect())
}

fn old_snapshot(scene: &Scene, holder: SnapshotHolder, dead: &DeadRows) -> Option<Attention> {
    let SnapshotHolder { who, end, held_for, age } = holder;
    let is_old = held_for.is_some_and(|time| time >= scene.config.attention.snapshot_age);
    let is_costly = dead.count >= MANY && age >= OLD.0 && held_for.is_none_or(|time| time >= OLD.1);
    let how_long = held_for.map_or_else(|| counted(age, "transaction"), span);
    let message =
        format!("{who} has held a snapshot for {how_long}, so PostgreSQL removes no dead rows; {}", count(dead));
    let remedy = format!("let it finish, or end it with {end}; the tables grow meanwhile");
    (is_old || is_costly).then(|| Rule::OldSnapshot.warning("", message, remedy, Target::Nodes))
}

fn behind(dead: &DeadRows) -> Option<Attention> {
    let is_overdue = dead.count >= TOO_MANY.0 && dead.since_vacuum.is_none_or(|time| time >= TOO_MANY.1);
    let (why, remedy) = match dead {
        DeadRows { has_autovacuum: false, count: MANY.., .. } => ("autovacuum is off".into(), "turn autovacuum on"),
        _ if !is_overdue => return None,
        DeadRows { is_being_vacuumed: true, .. } => {
            ("its vacuum is still running".into(), "raise autovacuum_vacuum_cost_limit")
        }
        _ => {
            let last = dead.since_vacuum.map(|time| format!(" for {}", span(time))).unwrap_or_default();
            (format!("it has not been vacuumed{last}"), "see what the autovacuum workers are busy with")
        }
    };
    let remedy = format!("{remedy}, or run VACUUM {}", dead.table);
    Some(Rule::VacuumBehind.warning("", format!("{}, and {why}", count(dead)), remedy, Target::Nodes))
}

fn count(dead: &DeadRows) -> String {
    format!("{} has about {}", dead.table, counted(dead.count, "dead row"))
}
