//! What a flow must keep to: every name known, and no row that can come back to it.

use std::collections::BTreeSet;

use super::{
    Config, FlowConfig, FlowStep, HandlerKind, Problem, StepKind, TableOperation, TargetConfig, TargetKind, format,
    require, section,
    validate::{MAX_THREADS, cycle, validate_period},
};
use crate::model::QueueName;
use crate::model::sql_text::highest_parameter;

/// Each takes room on the stack.
const MAX_CALLS_DEEP: usize = 5;

/// Somewhere that a row can be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum RowLocation<'a> {
    #[strum(to_string = "{0}")]
    Flow(&'a str),
    #[strum(to_string = "queue {0}")]
    Queue(&'a QueueName),
}

impl Config {
    pub(super) fn validate_flows(&self) -> Result<(), Problem> {
        self.flows.iter().try_for_each(|(name, flow)| self.validate_flow(name, flow))?;
        self.flows.keys().try_for_each(|name| self.refuse_flow_cycle(name))?;
        self.flows.keys().try_for_each(|name| self.refuse_deep_calls(name))
    }

    /// One that can be given a row.
    pub(super) fn require_flow(&self, name: &str, keys: &[&str]) -> Result<&FlowConfig, Problem> {
        let flow = section(&self.flows, "flows", name, keys)?;
        if !flow.flows.is_empty() {
            return Err(Problem::at(keys, format!("[flows.{name}] only shares a manifest's files among other flows")));
        }
        Ok(flow)
    }

    /// One that takes a row at a time.
    pub(super) fn require_live_flow(&self, name: &str, keys: &[&str]) -> Result<(), Problem> {
        let replaces = self.replaces_rows(self.require_flow(name, keys)?);
        require(!replaces, keys, format!("[flows.{name}] replaces a table's rows, so it needs all of them at once"))
    }

    fn replaces_rows(&self, flow: &FlowConfig) -> bool {
        let mut targets = self.flows_from(flow, None).into_iter().flat_map(|(flow, _)| flow.targets());
        targets.any(|to| matches!(to.kind, TargetKind::Table(table) if table.operation == TableOperation::Replace))
    }

    fn validate_data_flow(&self, name: &str, flow: &FlowConfig) -> Result<(), Problem> {
        let at = |key| ["flows", name, key];
        require(flow.select.is_none() || flow.flows.is_empty(), &at("select"), "is not for a flow that has `flows`")?;
        let has_values = flow.select.as_deref().map_or(0, highest_parameter) <= flow.parameters.len();
        require(has_values, &at("parameters"), "the select has more parameters than these")?;
        for (number, step) in (1..).zip(&flow.steps) {
            let named = |problem: Problem| Problem::at(&at("steps"), format!("step {number}: {}", problem.message));
            self.validate_flow_step(step).map_err(named)?;
        }
        flow.to.iter().try_for_each(|TargetConfig { kind, .. }| match kind {
            TargetKind::Table(table) => self.require_group(table.access_group.as_ref(), &at("to")),
            TargetKind::Queue { name, .. } => self.require_queue(Some(name), &at("to")),
            TargetKind::Case(name) => self.require_case(name, &at("to")).map(drop),
            TargetKind::Flow(name) => self.require_flow(name, &at("to")).map(drop),
            TargetKind::File(file) => {
                self.require_repository(file.repository.as_ref(), &at("to"))?;
                let is_known = |name: &&String| {
                    ["run", "record", "parameters"].contains(&name.as_str()) || flow.parameters.contains(name)
                };
                let unknown = file.name.expressions().flat_map(|part| part.names()).find(|name| !is_known(name));
                let Some(name) = unknown else { return Ok(()) };
                let why = format!("a file's name can use run, record and the flow's parameters, and not {name}");
                Err(Problem::at(&at("to"), why))
            }
        })
    }

    fn validate_flow_step(&self, step: &FlowStep) -> Result<(), Problem> {
        match &step.kind {
            StepKind::Lookup(lookup) => {
                let has_values = highest_parameter(&lookup.select) <= lookup.params.len();
                require(has_values, &[], "the lookup has more parameters than params gives")?;
                self.require_group(lookup.access_group.as_ref(), &[])
            }
            StepKind::Window(window) => {
                require(!window.by.is_empty(), &[], "the window needs a key in `by`")?;
                require(window.count.is_some() || !window.sum.is_empty(), &[], "the window needs count or sum")?;
                validate_period(Some(window.last), &[])
            }
            StepKind::Call(call) => {
                let is_in_range = (1..=MAX_THREADS).contains(&call.at_once);
                require(is_in_range, &[], format!("at_once must be from 1 to {MAX_THREADS}"))?;
                if matches!(&call.handler.kind, HandlerKind::Case(case) if case.act.is_some()) {
                    let why = "an action may have to wait for its case, so send the row to a queue that takes it";
                    return Err(Problem::at(&[], why));
                }
                validate_period(call.timeout, &[])?;
                self.require_group(call.access_group.as_ref(), &[])?;
                self.validate_handler_kind(&call.handler.kind, &[])
            }
            _ => Ok(()),
        }
    }

    fn refuse_flow_cycle(&self, name: &str) -> Result<(), Problem> {
        let start = RowLocation::Flow(name);
        let path = cycle(start, self.places_after(start), |place| self.places_after(place));
        path.map_or(Ok(()), |path| Err(Problem::at(&["flows", name], format!("the flows form a cycle: {path}"))))
    }

    fn refuse_deep_calls(&self, name: &str) -> Result<(), Problem> {
        let mut level = BTreeSet::from([name]);
        for _ in 0..=MAX_CALLS_DEEP {
            let flows = level.iter().filter_map(|name| self.flows.get(*name));
            let reached = flows.flat_map(|flow| self.flows_from(flow, None));
            level = reached.flat_map(|(flow, _)| flow.called_flows()).collect();
        }
        require(level.is_empty(), &["flows", name], format!("flows may call each other {MAX_CALLS_DEEP} deep"))
    }

    fn places_after<'a>(&'a self, place: RowLocation<'a>) -> Vec<RowLocation<'a>> {
        let target = |target: &'a TargetConfig| match &target.kind {
            TargetKind::Flow(name) => Some(RowLocation::Flow(name)),
            TargetKind::Queue { name, .. } => Some(RowLocation::Queue(name)),
            _ => None,
        };
        match place {
            RowLocation::Flow(name) if let Some(flow) = self.flows.get(name) => {
                flow.called_flows().map(RowLocation::Flow).chain(flow.to.iter().filter_map(target)).collect()
            }
            RowLocation::Queue(name) if let Some(queue) = self.queues.get(name) => {
                let chained = queue.on_completed.iter().chain(&queue.on_failed).map(RowLocation::Queue);
                queue
                    .handler
                    .iter()
                    .filter_map(|handler| handler.kind.flow())
                    .map(RowLocation::Flow)
                    .chain(chained)
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn validate_flow(&self, name: &str, flow: &FlowConfig) -> Result<(), Problem> {
        let at = |key| ["flows", name, key];
        self.require_group(flow.access_group.as_ref(), &at("access_group"))?;
        format::validate(&flow.format, ["flows", name])?;
        self.require_queue(flow.on_completed.as_ref(), &at("on_completed"))?;
        self.require_queue(flow.on_failed.as_ref(), &at("on_failed"))?;
        let has_work = !flow.targets().is_empty() || !flow.steps.is_empty() || !flow.types.is_empty();
        require(has_work == flow.flows.is_empty(), &at("table"), "set one of table and flows, or else steps and to")?;
        self.validate_data_flow(name, flow)?;
        let is_key_optional =
            matches!(flow.operation, TableOperation::Insert | TableOperation::Replace) && flow.key.is_empty();
        let is_keyed = flow.table.is_empty() == flow.key.is_empty() || is_key_optional;
        require(
            is_keyed,
            &at("key"),
            "a table needs a key unless its operation is insert or replace, and a key needs a table",
        )?;
        require(flow.operation_column.is_none() || !flow.table.is_empty(), &at("operation_column"), "needs a table")?;
        let may_limit =
            flow.may_delete.is_none() || (flow.operation == TableOperation::Replace && !flow.table.is_empty());
        require(may_limit, &at("may_delete"), "is for a table with operation = \"replace\"")?;
        if let Some(TargetConfig { kind: TargetKind::Table(table), .. }) = flow.targets().first() {
            table.validate().map_err(|why| Problem::at(&at("operation_column"), why))?;
        }
        let replaces = self.flows_of(flow).iter().any(|part| self.replaces_rows(part));
        require(flow.staging || !replaces, &at("staging"), "replacing a table's rows needs staging")?;
        let targets: BTreeSet<_> = flow.columns.values().collect();
        require(targets.len() == flow.columns.len(), &at("columns"), "maps two columns to one")?;
        self.validate_shared_files(flow, &at("flows"))
    }

    /// For the flows among which this one shares a manifest's files.
    fn validate_shared_files(&self, flow: &FlowConfig, at: &[&str]) -> Result<(), Problem> {
        let files = |name: &String| self.flows.get(name)?.files.as_ref();
        for (position, name) in flow.flows.iter().enumerate() {
            let covers =
                |earlier: &&String| files(earlier).zip(files(name)).is_some_and(|(first, then)| first.covers(then));
            if let Some(earlier) = flow.flows[..position].iter().find(covers) {
                let why = format!("no file can reach {name}, because {earlier} comes first and takes all of its files");
                return Err(Problem::at(at, format!("{why}; change their order or their `files`")));
            }
            let part = self.flows.get(name).filter(|part| part.flows.is_empty());
            let part = part.ok_or_else(|| Problem::at(at, format!("there is no [flows.{name}] with a table")))?;
            require(part.files.is_some(), at, format!("[flows.{name}] needs `files`"))?;
            let together = part.access_group.is_none() || self.database_of(part) == self.database_of(flow);
            require(together, at, "these flows load in one transaction, so they need one database")?;
        }
        Ok(())
    }
}
