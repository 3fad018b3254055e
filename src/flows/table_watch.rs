//! Telling of a decision table that is refused as it stands.
//!
//! Whoever only watches reads the small ones itself. The large ones are read by the nodes, which need them anyway.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};

use super::library::{Library, StepTable};
use crate::{
    config::Config,
    engine::{PeriodicTask, TaskState, USUAL_PAUSE, task_fn},
    model::{Attention, Node, REFUSED_TABLE, Rule, Target},
};

const MAX_SMALL_BYTES: u64 = 32 << 10;

pub fn tasks(library: &Library) -> impl Iterator<Item = Arc<dyn PeriodicTask>> {
    library.tables.iter().cloned().map(|table| {
        let config = library.config().clone();
        task_fn(&task_name(&table), USUAL_PAUSE, library.groups.own(), move |_| watch(config.clone(), table.clone()))
    })
}

/// What is wrong with the table, if it is of this size.
fn refusal(config: &Config, table: &StepTable, is_large: bool) -> Option<String> {
    let size = config.path(&table.file).metadata().map_or(0, |facts| facts.len());
    let problem = ((size > MAX_SMALL_BYTES) == is_large).then(|| table.watched.problem())??;
    Some(format!("{REFUSED_TABLE} {} is refused, so running nodes keep the last sound one: {problem}", table.flow))
}

pub fn attention(library: &Library, nodes: &[Node]) -> Vec<Attention> {
    let troubles = Vec::from_iter(nodes.iter().filter(|node| node.alive).flat_map(|node| &node.troubles));
    let mut seen = BTreeSet::new();
    let item = |table: &Arc<StepTable>| {
        let name = task_name(table);
        let reported = troubles.iter().find(|trouble| trouble.what == name && trouble.is_refused_table());
        let message = refusal(library.config(), table, false).or(reported.map(|trouble| trouble.error.clone()))?;
        let subject = format!("{} {}", table.flow, table.file.display());
        let item = Rule::DecisionTable.warning(&subject, message, "mend the file", Target::Elsewhere);
        seen.insert(subject).then(|| item.critical_if(true))
    };
    library.tables.iter().filter_map(item).collect()
}

fn task_name(table: &StepTable) -> String {
    format!("reading {} for step {} of flow {}", table.file.display(), table.step + 1, table.flow)
}

/// What a node reports through its troubles, for one table.
async fn watch(config: Arc<Config>, table: Arc<StepTable>) -> Result<TaskState> {
    match tokio::task::spawn_blocking(move || refusal(&config, &table, true)).await? {
        Some(refusal) => bail!(refusal),
        None => Ok(TaskState::Idle),
    }
}
