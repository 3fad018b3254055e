//! Converting what release 0.1 left in the journal, where answers and keys went by a step's position.
//!
//! Only the configuration can tell which step that is, so no migration can do this. It is done before the journal is
//! first used, while the steps are likeliest to be as they were.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::Value;

use super::{
    case::FlowCase,
    identity::{Listed, outline},
    journal::{self, Effect, JournalEntry, step_name},
    library::Library,
    owners,
    row::AddedFields,
    source::Chunk,
    spill::Spill,
};
use crate::{
    config::{Config, StepKind},
    engine::BATCH,
    model::{FlowStage, RowName},
    store::{Db, Json, Lock, Tx, rows, sql},
};

/// A row in one flow: the one that it entered, or one that is called from there.
struct OldRow {
    root: String,
    flow: String,
    /// Where its answers are stored.
    spill: Spill,
    name: String,
    /// The new name of the call that it is nested in.
    outer: String,
}

/// It begins transactions of its own, so the caller must have none that writes.
pub async fn ensure(library: &Library) -> Result<()> {
    library.upgraded.get_or_try_init(|| convert_all(library.groups.own(), library.config())).await.copied()
}

async fn convert_all(db: &Db, config: &Config) -> Result<()> {
    let mut after = String::new();
    loop {
        let next =
            "SELECT row_name, spill FROM bq_journal WHERE step = '' AND row_name > $1 ORDER BY row_name LIMIT $2";
        let next = sql!(next, after, BATCH);
        if db.read().await?.all::<(String, i64)>(next.clone()).await?.is_empty() {
            return Ok(());
        }
        let mut tx = db.write().await?;
        tx.lock("converting the journal", Lock::Exclusive).await?;
        let marks: Vec<(String, i64)> = tx.all(next).await?;
        convert(&mut tx, config, &marks).await?;
        tx.commit_and_give_way().await?;
        after = marks.last().map_or(after, |(name, _)| name.clone());
    }
}

/// Each mark is a record's id, or a batch run's with its spill. One whose flow is not known yet stays.
async fn convert(tx: &mut Tx, config: &Config, marks: &[(String, i64)]) -> Result<()> {
    let names = Vec::from_iter(marks.iter().map(|(name, _)| name.as_str()));
    let flows = owners::flows_of(tx, config, &names).await?;
    let mut rows = Vec::new();
    let mut done = Vec::new();
    for mark @ (name, spill) in marks {
        let spill = Spill(*spill);
        let (flow, roots) = match flows.get(name) {
            _ if spill != Spill::LIVE => rows_in_hand(tx, name, spill).await?,
            Some(flow) => (flow.clone(), vec![name.clone()]),
            None => continue,
        };
        if flow.as_ref().is_none_or(|flow| config.flows.contains_key(flow)) {
            let row = |root: String| {
                Some(OldRow { name: root.clone(), root, flow: flow.clone()?, spill, outer: String::new() })
            };
            rows.extend(roots.into_iter().filter_map(row));
            done.push(mark);
        }
    }
    let delete = "DELETE FROM bq_journal WHERE step = '' AND row_name IN (SELECT name FROM @rows)";
    tx.execute(sql!(delete).with(rows!(done, |(name, _)| { name: name }))).await?;
    while !rows.is_empty() {
        rows = convert_rows(tx, config, rows).await?;
    }
    Ok(())
}

/// A run's flow, and the rows of the chunk that it was working on.
async fn rows_in_hand(tx: &mut Tx, case: &str, spill: Spill) -> Result<(Option<String>, Vec<String>)> {
    let case = FlowCase::peek(tx, case.parse()?).await?.filter(|case| case.progress.stage == FlowStage::Steps);
    let chunk = spill.source().next::<Chunk>(&tx.db().clone(), None).await?;
    let Some((case, (before, chunk))) = case.zip(chunk) else { return Ok((None, Vec::new())) };
    let names = (before + 1..).take(chunk.rows.len()).map(|number| RowName::in_run(case.id, spill.0, number));
    Ok((Some(case.name.clone()), names.collect()))
}

/// Gives the rows of the flows that these had called and got no answer from.
async fn convert_rows(tx: &mut Tx, config: &Config, rows: Vec<OldRow>) -> Result<Vec<OldRow>> {
    let delete = "DELETE FROM bq_journal WHERE (spill, row_name) IN (SELECT spill, name FROM @rows)
                  AND substr(step, 1, 1) <> '_' RETURNING row_name, step, given";
    let delete = sql!(delete).with(rows!(&rows, |row| { name: row.name, spill: row.spill.0 }));
    let mut answers = HashMap::<String, Vec<_>>::new();
    for (name, step, Json(added)) in tx.all::<(String, String, Json<AddedFields>)>(delete).await? {
        let Some((Ok(number), title)) = step.split_once(' ').map(|(number, title)| (number.parse(), title)) else {
            continue;
        };
        answers.entry(name).or_default().push((number, title.to_owned(), added));
    }
    let mut outlines = HashMap::new();
    let mut entries = Vec::new();
    let mut inner = Vec::new();
    for row in rows {
        let steps = outlines.entry(row.flow.clone()).or_insert_with(|| outline(config, &row.flow));
        let mut placed = place(steps, answers.remove(&row.name).unwrap_or_default());
        // Only the calls after the last answer can have been attempted. They have moved as far as that has.
        let last = placed.iter().map(|(at, (number, _))| (at + 1, *number)).max().unwrap_or_default();
        for (at, listed) in steps.iter().enumerate() {
            let Some(id) = &listed.id else { continue };
            let entry = JournalEntry::of_step(&row.root, step_name(&row.outer, id, &[]), id);
            if let Some((_, added)) = placed.remove(&at) {
                entries.push(JournalEntry { effect: effect(listed, added), ..entry });
            } else if let Some(call) = listed.step.call().filter(|_| at >= last.0) {
                let name = format!("{}.{}", row.name, at + 1 - last.0 + last.1);
                if let Some(flow) = call.handler.kind.flow() {
                    inner.push(OldRow {
                        root: entry.row,
                        flow: flow.into(),
                        spill: Spill::LIVE,
                        name,
                        outer: entry.step,
                    });
                } else if call.handler.kind.calls_out() {
                    entries.push(JournalEntry { legacy_key: Some(name), ..entry });
                }
            }
        }
    }
    journal::keep(tx, &entries).await?;
    Ok(inner)
}

/// Finds each answer's step by its number and its title, or else by its title, or else by its number.
fn place(steps: &[Listed], mut answers: Vec<(usize, String, AddedFields)>) -> HashMap<usize, (usize, AddedFields)> {
    answers.sort_by_key(|(number, ..)| *number);
    let mut placed = HashMap::new();
    for (by_number, by_title) in [(true, true), (false, true), (true, false)] {
        answers.retain(|(number, title, added)| {
            let fits = |at: &usize| {
                let is_free = steps[*at].id.is_some() && !placed.contains_key(at);
                is_free && (!by_number || at + 1 == *number) && (!by_title || steps[*at].step.to_string() == *title)
            };
            let found = (0..steps.len()).find(fits);
            placed.extend(found.map(|at| (at, (*number, added.clone()))));
            found.is_none()
        });
    }
    placed
}

fn effect(listed: &Listed, mut added: AddedFields) -> Effect {
    match &listed.step.kind {
        StepKind::Call(call) if call.field.is_some() && added.len() == 1 => Effect::Answered(added.remove(0).1),
        StepKind::Call(_) => Effect::Answered(Value::Object(added.into_iter().collect())),
        _ => Effect::Counted(added, None),
    }
}
