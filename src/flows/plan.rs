//! A flow made ready to run, together with the flows that its rows go on to.

use std::{ops::Range, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::BoxFuture;
use serde_json::json;

use super::{
    filter::Filter,
    identity::{Listed, MAX_PARTS, outline},
    library::Library,
    load::TableDestination,
    row::{Row, RowContext, Sight},
    steps::{CompiledStep, StepOperation},
    stubs,
    to::Outlet,
};
use crate::{
    config::{Config, FlowConfig, TargetConfig, TargetKind},
    engine::Destination,
    files::Spelling,
    model::{DestinationTally, StepTally, StubName, Time, Zone},
    rules::{Calendars, Expression},
    sandbox::Stub,
};

pub struct FlowPlan {
    pub config: Arc<Config>,
    /// The flow itself is the first, and each comes after the one that feeds it.
    pub parts: Vec<FlowPart>,
    /// The parts that get the source's rows: the first, or those of its `flows`.
    pub entries: Vec<usize>,
    pub steps: Vec<CompiledStep>,
    /// Each with its title.
    pub outlets: Vec<(String, Outlet)>,
    /// The flows that are called, by their steps.
    pub called: Vec<(usize, FlowPlan)>,
}

crate::model::proved_once!(FlowPlan: Send + Sync { config, parts, entries, steps, outlets, called });

pub struct FlowPart {
    pub name: String,
    pub config: FlowConfig,
    /// The part at which its rows entered.
    pub entry: usize,
    pub zone: Zone,
    calendars: Arc<Calendars>,
    pub filter: Filter,
    pub steps: Range<usize>,
    pub to: Vec<(Option<Expression>, Next)>,
    /// Fitting a row to its destinations may take long.
    pub has_loop: bool,
}

impl FlowPart {
    pub fn sight<'a>(&'a self, context: &'a RowContext) -> Sight<'a> {
        Sight { context, zone: self.zone, calendars: &self.calendars }
    }
}

#[derive(Clone, Copy)]
pub enum Next {
    Part(usize),
    Outlet(usize),
}

impl FlowPlan {
    /// `group` serves a flow that has none of its own.
    pub async fn new(library: &Library, name: &str, group: Option<&str>) -> Result<Self> {
        let config = library.config();
        let mut plan = Self {
            config: config.clone(),
            parts: Vec::new(),
            entries: Vec::new(),
            steps: Vec::new(),
            outlets: Vec::new(),
            called: Vec::new(),
        };
        let mut wanted = vec![(name.to_owned(), group.map(String::from), 0)];
        let mut all_steps = outline(config, name).into_iter();
        while let Some((name, group, entry)) = wanted.get(plan.parts.len()).cloned() {
            ensure!(wanted.len() <= MAX_PARTS, "its rows would go through over {MAX_PARTS} flows");
            let flow = library.process_type(&name)?;
            let first = plan.steps.len();
            let is_entry = entry == plan.parts.len();
            // The flows of one manifest share its access group, so that they load in one transaction.
            let group = if is_entry && entry > 0 { group } else { config.group_of(flow).map(String::from).or(group) };
            if is_entry && flow.flows.is_empty() {
                plan.entries.push(entry);
            }
            for next in &flow.flows {
                wanted.push((next.clone(), group.clone(), wanted.len()));
            }
            for (listed, stub) in all_steps.by_ref().take(flow.steps.len()).zip(stubs::of_steps(&name, flow)) {
                plan.add_step(library, &name, group.as_deref(), &listed, stub).await.context(listed.title)?;
            }
            let place = if plan.parts.is_empty() { String::new() } else { format!("{name}: ") };
            let mut to = Vec::new();
            for (target, stub) in flow.targets().into_iter().zip(stubs::of_targets(&name, flow)) {
                let outlet = match target.kind.clone() {
                    TargetKind::Flow(next) => {
                        to.push((target.when, Next::Part(wanted.len())));
                        wanted.push((next, group.clone(), entry));
                        continue;
                    }
                    TargetKind::Table(table) => {
                        let own_group = table.access_group.as_deref().or(group.as_deref());
                        match Stub::new(&stub).filter(|stub| !stub.clone().in_group(own_group).has_scratch) {
                            Some(stub) => Outlet::StubbedTable(table, stub),
                            None => Outlet::Table(
                                TableDestination::new(library, flow, group.as_deref(), &table).await?.into(),
                            ),
                        }
                    }
                    TargetKind::Queue { name, key } => {
                        Outlet::Queue { to: Destination::messages(config, name, ""), key }
                    }
                    TargetKind::Case(name) => Outlet::Case(name),
                    TargetKind::File(file) => Outlet::File(file, stub),
                };
                let clash = |at: usize| outlet.clash(&plan.outlets[at].1);
                if let Some(why) = plan.outlets_of(entry).chain(outlets_in(&to)).find_map(clash) {
                    bail!("{place}{target}: {why}");
                }
                to.push((target.when.clone(), Next::Outlet(plan.outlets.len())));
                plan.outlets.push((format!("{place}{target}"), outlet));
            }
            let loaded_as = |field: &str| {
                let mut tables = outlets_in(&to).filter_map(|at| plan.outlets[at].1.table());
                tables.find_map(|table| table.schema.columns[table.column_of(field)?].column_type())
            };
            CompiledStep::learn_types(&mut plan.steps[first..], &flow.types, loaded_as)?;
            let zone = config.zone_of(group.as_deref());
            let filter = Filter::of(flow).with_context(|| format!("flow {name}"))?;
            let case_keys = flow.to.iter().filter_map(|target| match &target.kind {
                TargetKind::Case(name) => config.cases.get(name)?.key.as_ref(),
                _ => None,
            });
            let has_loop =
                flow.to.iter().flat_map(TargetConfig::expressions).chain(case_keys).any(Expression::has_loop);
            plan.parts.push(FlowPart {
                name,
                config: flow.clone(),
                entry,
                zone,
                calendars: config.calendars.clone(),
                filter,
                steps: first..plan.steps.len(),
                to,
                has_loop,
            });
        }
        Ok(plan)
    }

    async fn add_step(
        &mut self,
        library: &Library,
        flow: &str,
        group: Option<&str>,
        listed: &Listed<'_>,
        stub: StubName,
    ) -> Result<()> {
        let step = CompiledStep::new(library, flow, group, listed, stub).await?;
        if let Some((call, flow)) = listed.step.call().and_then(|call| Some((call, call.handler.kind.flow()?))) {
            let called = Self::of_called(library, flow, call.access_group.as_deref().or(group)).await?;
            self.called.push((self.steps.len(), called));
        }
        self.steps.push(step);
        Ok(())
    }

    fn of_called<'a>(library: &'a Library, name: &'a str, group: Option<&'a str>) -> BoxFuture<'a, Result<Self>> {
        Box::pin(Self::new(library, name, group))
    }

    /// The parts that the rows of an entry can reach, each with its place.
    pub fn parts_of(&self, entry: usize) -> impl Iterator<Item = (usize, &FlowPart)> {
        self.parts.iter().enumerate().filter(move |(_, part)| part.entry == entry)
    }

    /// The same for destinations.
    pub fn outlets_of(&self, entry: usize) -> impl Iterator<Item = usize> {
        self.parts_of(entry).flat_map(|(_, part)| outlets_in(&part.to))
    }

    /// Whether no row of this destination can go to another too.
    pub fn is_only_outlet(&self, outlet: usize) -> bool {
        self.entries.iter().any(|entry| self.outlets_of(*entry).eq([outlet]))
    }

    /// The tables that a part delivers to itself.
    pub fn tables_of<'a>(&'a self, part: &'a FlowPart) -> impl Iterator<Item = &'a TableDestination> {
        outlets_in(&part.to).filter_map(|at| self.outlets[at].1.table())
    }

    pub fn root(&self) -> &FlowPart {
        &self.parts[0]
    }

    /// The part at which a file's rows enter.
    pub fn entry_for(&self, file: &str) -> Result<usize> {
        Ok(self.entries[self.config.flow_for(&self.root().config, file).map_err(anyhow::Error::msg)?])
    }

    /// For rows that come from no file, and are in no batch run.
    pub fn context(&self, now: Time, parameters: Row) -> RowContext {
        let run = json!({ "id": null, "date": now.local(self.root().zone).date_naive() });
        RowContext { parameters, run, spelling: Spelling::of(&self.root().config.format), ..RowContext::default() }
    }

    /// False once one of its decision tables has been edited.
    pub fn is_current(&self) -> bool {
        self.steps.iter().all(|step| match &step.kind {
            StepOperation::Decide { table, file, .. } => file.watched.get().is_ok_and(|now| Arc::ptr_eq(table, &now)),
            _ => true,
        })
    }

    pub fn has_calls(&self) -> bool {
        self.steps.iter().any(|step| step.call().is_some())
    }

    /// Whether a step that has no effect can make a row many times as large.
    pub fn may_grow(&self) -> bool {
        self.steps.iter().any(|step| step.has_loop || matches!(step.kind, StepOperation::Lookup(_)))
    }

    pub fn has_effects(&self) -> bool {
        self.steps.iter().any(CompiledStep::has_effect)
    }

    /// Each with its place among the outlets.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &TableDestination)> {
        self.outlets.iter().enumerate().filter_map(|(at, (_, outlet))| Some((at, outlet.table()?)))
    }

    /// Makes sure of the receipts that its tables need, before any work that would only have to wait for them.
    pub async fn require_receipts(&self) -> Result<()> {
        for (_, table) in Vec::from_iter(self.tables()) {
            if !table.database.is_own {
                table.database.book().await?;
            }
        }
        Ok(())
    }

    pub fn step_tallies(&self) -> Vec<StepTally> {
        self.steps.iter().map(|step| StepTally { step: step.title.clone(), ..StepTally::default() }).collect()
    }

    pub fn outlet_tallies(&self) -> Vec<DestinationTally> {
        let titles = self.outlets.iter().map(|(title, _)| title.clone());
        titles.map(|to| DestinationTally { to, ..DestinationTally::default() }).collect()
    }
}

fn outlets_in(to: &[(Option<Expression>, Next)]) -> impl Iterator<Item = usize> {
    to.iter().filter_map(|(_, next)| if let Next::Outlet(at) = next { Some(*at) } else { None })
}
