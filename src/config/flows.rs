//! A `[flows.NAME]` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use toml::de::{DeTable, DeValue};

use super::{
    CallStep, Config, DatabaseUrl, FilePattern, FlowStep, OperationColumn, QueueConfig, TableOperation, TableTarget,
    TargetConfig, TargetKind, Tolerance, format,
    lists::{Texts, one_or_more},
};
use crate::{
    files::fold,
    model::{FileFormat, QueueName},
};

/// In `ignore`: every column that nothing reads or loads.
const IGNORE_REST: &str = "*";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FlowConfig {
    pub access_group: Option<String>,
    #[serde(default)]
    pub tolerance: Tolerance,
    #[serde(default = "super::yes")]
    pub staging: bool,
    /// The flows that this one runs, in place of a table of its own.
    #[serde(default)]
    pub flows: Vec<String>,

    #[serde(default)]
    pub table: String,
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub key: Vec<String>,
    #[serde(default)]
    pub operation: TableOperation,
    pub operation_column: Option<OperationColumn>,
    /// How many of its table's rows `replace` may delete; half of them unless it is set.
    pub may_delete: Option<Tolerance>,
    /// Which of a manifest's files are this flow's.
    pub files: Option<FilePattern>,
    /// From a file's column to the table's, where their names differ.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    /// The source's columns that are not loaded. `*` stands for all that nothing reads or loads.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub ignore: Vec<String>,
    /// Only the rows with one of these values in each of these columns are loaded.
    #[serde(default)]
    pub filter: BTreeMap<String, Values>,
    /// The rows with one of these values in any of these columns are not.
    #[serde(default)]
    pub exclude: BTreeMap<String, Values>,
    #[serde(skip)]
    pub format: FileFormat,
    /// The source of a run that no manifest starts.
    pub select: Option<String>,
    /// The names of the select's `$1`, `$2` and so on.
    #[serde(default)]
    pub parameters: Vec<String>,
    #[serde(default)]
    pub node_types: Vec<String>,
    #[serde(default)]
    pub types: BTreeMap<String, ValueType>,
    #[serde(default)]
    pub steps: Vec<FlowStep>,
    #[serde(default)]
    pub to: Vec<TargetConfig>,
    /// The queue that is told when a run has completed, and its records are done.
    pub on_completed: Option<QueueName>,
    /// The queue that is told when a run has failed.
    pub on_failed: Option<QueueName>,
}

pub(super) fn take_formats(document: &mut DeTable) -> Result<Vec<(String, FileFormat)>, toml::de::Error> {
    let Some(DeValue::Table(flows)) = document.get_mut("flows").map(|flows| flows.get_mut()) else {
        return Ok(Vec::new());
    };
    let formats = flows.iter_mut().filter_map(|(name, section)| match section.get_mut() {
        DeValue::Table(section) => Some(format::take(section).map(|format| (name.to_string(), format))),
        _ => None,
    });
    formats.collect()
}

impl FlowConfig {
    /// What `columns` makes of a source's column.
    pub fn renamed(&self, column: &str) -> Option<&str> {
        self.columns.iter().find(|(from, _)| fold(from) == fold(column)).map(|(_, to)| to.as_str())
    }

    /// The columns that `ignore` names.
    pub fn ignored(&self) -> impl Iterator<Item = &String> {
        self.ignore.iter().filter(|name| *name != IGNORE_REST)
    }

    pub fn ignores(&self, column: &str) -> bool {
        self.ignored().any(|name| fold(name) == fold(column))
    }

    pub fn ignores_rest(&self) -> bool {
        self.ignore.iter().any(|name| name == IGNORE_REST)
    }

    /// Whether it passes its rows on to that flow, or shares its files with it.
    pub fn feeds(&self, flow: &str) -> bool {
        self.flows.iter().chain(self.next_flows()).any(|fed| fed == flow)
    }

    /// The names of the flows among its destinations.
    pub fn next_flows(&self) -> impl Iterator<Item = &String> {
        self.to.iter().filter_map(|to| if let TargetKind::Flow(name) = &to.kind { Some(name) } else { None })
    }

    pub fn calls(&self) -> impl Iterator<Item = &CallStep> {
        self.steps.iter().filter_map(FlowStep::call)
    }

    /// The names of the flows that its steps call.
    pub fn called_flows(&self) -> impl Iterator<Item = &str> {
        self.calls().filter_map(|call| call.handler.kind.flow())
    }

    /// Its `table`, then each of `to`.
    pub fn targets(&self) -> Vec<TargetConfig> {
        let own = TableTarget {
            table: self.table.clone(),
            key: self.key.clone(),
            operation: self.operation,
            operation_column: self.operation_column.clone(),
            may_delete: self.may_delete,
            access_group: None,
        };
        let own = (!self.table.is_empty()).then_some(TargetConfig { when: None, kind: TargetKind::Table(own) });
        own.into_iter().chain(self.to.iter().cloned()).collect()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Decimal,
    Integer,
    Date,
    Timestamp,
    Boolean,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Values(
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub Vec<String>,
);

impl Config {
    /// The flows that a process type runs, in their order.
    pub fn flows_of<'a>(&'a self, flow: &'a FlowConfig) -> Vec<&'a FlowConfig> {
        if flow.flows.is_empty() {
            vec![flow]
        } else {
            flow.flows.iter().filter_map(|name| self.flows.get(name)).collect()
        }
    }

    /// Which of them takes a file.
    pub fn flow_for(&self, flow: &FlowConfig, file: &str) -> Result<usize, String> {
        let base = file.rsplit('/').next().unwrap_or_default();
        let takes =
            |flow: &&FlowConfig| flow.files.as_ref().is_none_or(|files| files.matches(file) || files.matches(base));
        self.flows_of(flow)
            .iter()
            .position(takes)
            .ok_or_else(|| format!("no flow takes {file}; check the flows' `files`"))
    }

    /// A flow and those that its rows go on to, each with the access group that it works in.
    pub fn flows_from<'a>(
        &'a self,
        flow: &'a FlowConfig,
        group: Option<&'a str>,
    ) -> Vec<(&'a FlowConfig, Option<&'a str>)> {
        let mut all = vec![(flow, flow.access_group.as_deref().or(group))];
        let mut next = 0;
        while let Some(&(flow, group)) = all.get(next) {
            for further in flow.next_flows().filter_map(|name| self.flows.get(name)) {
                let group = further.access_group.as_deref().or(group);
                if !all.iter().any(|old| std::ptr::eq(old.0, further) && old.1 == group) {
                    all.push((further, group));
                }
            }
            next += 1;
        }
        all
    }

    /// The queues whose handler is this flow.
    pub fn queues_running(&self, flow: &str) -> impl Iterator<Item = (&QueueName, &QueueConfig)> {
        self.queues.iter().filter(move |(_, queue)| queue.handler.as_ref().and_then(|it| it.kind.flow()) == Some(flow))
    }

    /// The access group of a process type: its own, or else that of the flows that it runs.
    pub fn group_of<'a>(&'a self, flow: &'a FlowConfig) -> Option<&'a str> {
        [flow].into_iter().chain(self.flows_of(flow)).find_map(|flow| flow.access_group.as_deref())
    }

    pub fn database_of(&self, flow: &FlowConfig) -> &DatabaseUrl {
        self.database_in(self.group_of(flow))
    }

    pub fn database_in(&self, group: Option<&str>) -> &DatabaseUrl {
        group.and_then(|name| self.access_groups.get(name)?.database.as_ref()).unwrap_or(&self.database)
    }
}
