//! What a flow writes to, under names that are the same whichever flow or listener leads there.

use crate::config::{Config, FileTarget, FlowConfig, IfExists, TableOperation, TableTarget, TargetKind};

/// What a row does to those that are there.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteKind {
    Appends,
    /// It joins its key's line, so an older one undoes a newer, and a second is done again.
    Queues,
    /// It takes the place of another.
    Overwrites,
    /// All the others go.
    Replaces,
}

pub struct Write {
    pub target: String,
    /// Of its destination in the flow. `None` in a flow that a step calls.
    title: Option<String>,
    pub kind: WriteKind,
}

impl Write {
    pub fn to_keyed_queue(name: impl std::fmt::Display) -> Self {
        Self { target: format!("the queue {name}"), title: None, kind: WriteKind::Queues }
    }

    /// Whether older rows can undo newer ones.
    pub fn needs_order(&self) -> bool {
        self.kind != WriteKind::Appends
    }

    /// Whether its destination is among these. `None` for a called flow's, which a run does not count.
    pub fn is_among(&self, titles: &[impl AsRef<str>]) -> Option<bool> {
        self.title.as_ref().map(|own| titles.iter().any(|title| title.as_ref().ends_with(own)))
    }

    pub fn all_of(config: &Config, flow: &FlowConfig) -> Vec<Self> {
        let of_part = |part| Self::all_in(config, part, config.group_of(flow));
        config.flows_of(flow).into_iter().flat_map(of_part).collect()
    }

    fn all_in(config: &Config, flow: &FlowConfig, group: Option<&str>) -> Vec<Self> {
        let mut writes = Vec::new();
        for (part, group) in config.flows_from(flow, group) {
            for to in part.targets() {
                let title = Some(to.to_string());
                writes.extend(Self::of(config, &to.kind, group).map(|write| Self { title, ..write }));
            }
            for call in part.calls() {
                let Some(called) = call.handler.kind.flow().and_then(|name| config.flows.get(name)) else { continue };
                let further = Self::all_in(config, called, call.access_group.as_deref().or(group));
                writes.extend(further.into_iter().map(|write| Self { title: None, ..write }));
            }
        }
        writes
    }

    fn of(config: &Config, to: &TargetKind, group: Option<&str>) -> Option<Self> {
        let (target, kind) = match to {
            TargetKind::Table(table) => (name_of_table(config, table, group), kind_of_table(table)),
            TargetKind::Queue { name, key } => return key.as_ref().map(|_| Self::to_keyed_queue(name)),
            TargetKind::File(file) => (format!("the file {}", file.name), kind_of_file(file)),
            TargetKind::Case(_) | TargetKind::Flow(_) => return None,
        };
        Some(Self { target, title: None, kind })
    }
}

/// Our own database goes unnamed, so that the names still hold when it is restored or reached somewhere else.
fn name_of_table(config: &Config, target: &TableTarget, group: Option<&str>) -> String {
    let database = config.database_in(target.access_group.as_deref().or(group));
    let place = if *database == config.database { String::new() } else { format!(" in {database}") };
    format!("{}{place}", target.table.to_lowercase().trim_start_matches("public."))
}

fn kind_of_table(target: &TableTarget) -> WriteKind {
    match target.operation {
        TableOperation::Replace => WriteKind::Replaces,
        TableOperation::Upsert | TableOperation::Delete if !target.key.is_empty() => WriteKind::Overwrites,
        _ => WriteKind::Appends,
    }
}

/// A name that varies may be another for each run, and a file is replaced only where that is allowed.
fn kind_of_file(FileTarget { name, if_exists, .. }: &FileTarget) -> WriteKind {
    let is_shared = match if_exists {
        IfExists::Number => false,
        IfExists::Fail => name.expressions().next().is_none(),
        IfExists::Replace => !name.expressions().any(|part| part.to_string().contains("run.id")),
    };
    if is_shared { WriteKind::Overwrites } else { WriteKind::Appends }
}
