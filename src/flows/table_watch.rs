//! Telling of a decision table that is refused as it stands.
//!
//! Whoever only watches reads the small ones itself. The large ones are read by the nodes, which need them anyway.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};

use super::library::Library;
use crate::{
    engine::{PeriodicTask, TaskState, USUAL_PAUSE, task_fn},
    model::{Attention, Node, REFUSED_TABLE, Rule, Target},
};

const MAX_SMALL_BYTES: u64 = 32 << 10;

pub fn tasks(library: &Arc<Library>) -> impl Iterator<Item = Arc<dyn PeriodicTask>> {
    (0..library.tables.len()).map(|table| {
        let own = library.clone();
        task_fn(&task_name(library, table), USUAL_PAUSE, library.groups.own(), move |_| watch(own.clone(), table))
    })
}

/// What is wrong with the table, if it is of this size.
fn refusal(library: &Library, table: usize, is_large: bool) -> Option<String> {
    let table = &library.tables[table];
    let size = library.config().path(&table.file).metadata().map_or(0, |facts| facts.len());
    let problem = ((size > MAX_SMALL_BYTES) == is_large).then(|| table.watched.problem())??;
    Some(format!("{REFUSED_TABLE} {} is refused, so running nodes keep the last sound one: {problem}", table.flow))
}

pub fn attention(library: &Library, nodes: &[Node]) -> Vec<Attention> {
    let troubles = Vec::from_iter(nodes.iter().filter(|node| node.alive).flat_map(|node| &node.troubles));
    let mut seen = BTreeSet::new();
    let item = |table: usize| {
        let name = task_name(library, table);
        let reported = troubles.iter().find(|trouble| trouble.what == name && trouble.is_refused_table());
        let message = refusal(library, table, false).or(reported.map(|trouble| trouble.error.clone()))?;
        let table = &library.tables[table];
        let subject = format!("{} {}", table.flow, table.file.display());
        let is_new = seen.insert(subject.clone());
        is_new.then(|| {
            Rule::DecisionTable.warning(subject, message, "mend the file", Target::Elsewhere).critical_if(true)
        })
    };
    (0..library.tables.len()).filter_map(item).collect()
}

fn task_name(library: &Library, table: usize) -> String {
    let own = &library.tables[table];
    format!("reading {} for step {} of flow {}", own.file.display(), own.step + 1, own.flow)
}

/// What a node reports through its troubles, for one table.
async fn watch(library: Arc<Library>, table: usize) -> Result<TaskState> {
    match tokio::task::spawn_blocking(move || refusal(&library, table, true)).await? {
        Some(refusal) => bail!(refusal),
        None => Ok(TaskState::Idle),
    }
}
