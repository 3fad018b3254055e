//! A flow made ready to run, together with the flows that its rows go on to.

use std::{ops::Range, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail, ensure};

use super::{
    identity::{MAX_PARTS, outline},
    library::Library,
    row::{self, Row, SURROUNDINGS, Sight, loosely},
    steps::{Kind, Name, Step},
    to::{Outlet, Table},
};
use crate::{
    config::{FlowConfig, StepKind, TargetKind},
    files::fold,
    model::{DestinationTally, FileFormat, StepTally, Zone},
    rules::{Calendars, Expression},
};

pub struct Plan {
    /// The flow itself is the first, and each comes after the one that feeds it.
    pub parts: Vec<Part>,
    pub steps: Vec<Step>,
    /// Each with its title.
    pub outlets: Vec<(String, Outlet)>,
    /// The step that has each decision table, and the table's flow, file and format.
    tables: Vec<(usize, String, PathBuf, Box<FileFormat>)>,
}

crate::model::proved_once!(Plan: Send + Sync { parts, steps, outlets, tables });

pub struct Part {
    pub name: String,
    pub config: FlowConfig,
    pub zone: Zone,
    calendars: Arc<Calendars>,
    pub steps: Range<usize>,
    pub to: Vec<(Option<Expression>, Next)>,
}

impl Part {
    pub fn sight<'a>(&'a self, context: &'a row::Context) -> Sight<'a> {
        Sight { context, zone: self.zone, calendars: &self.calendars }
    }
}

#[derive(Clone, Copy)]
pub enum Next {
    Part(usize),
    Outlet(usize),
}

/// A field that the source must have, and what reads it.
pub type Need = (Name, String);

impl Plan {
    /// `group` serves a flow that has none of its own.
    pub async fn new(library: &Library, name: &str, group: Option<&str>) -> Result<Self> {
        let mut plan = Self { parts: Vec::new(), steps: Vec::new(), outlets: Vec::new(), tables: Vec::new() };
        let mut wanted = vec![(name.to_owned(), group.map(String::from))];
        let mut ids = outline(library.config(), name).into_iter().map(|listed| listed.id.unwrap_or_default());
        while let Some((name, group)) = wanted.get(plan.parts.len()).cloned() {
            let (flow, first) = (library.flow(&name)?, plan.steps.len());
            let group = flow.access_group.clone().or(group);
            let place = if plan.parts.is_empty() { String::new() } else { format!("{name}: ") };
            for config in &flow.steps {
                let step = Step::new(library, &name, group.as_deref(), config, ids.next().unwrap_or_default()).await;
                let step = step.with_context(|| format!("{place}{config}"))?;
                if let StepKind::Decide { file, format, .. } = &config.kind {
                    plan.tables.push((plan.steps.len(), name.clone(), file.clone(), format.clone()));
                }
                plan.steps.push(Step { title: format!("{place}{}", step.title), ..step });
            }
            let mut to = Vec::new();
            for target in flow.targets() {
                let outlet = match target.kind.clone() {
                    TargetKind::Flow(next) => {
                        ensure!(wanted.len() < MAX_PARTS, "its rows would go through over {MAX_PARTS} flows");
                        to.push((target.when, Next::Part(wanted.len())));
                        wanted.push((next, group.clone()));
                        continue;
                    }
                    TargetKind::Table(table) => {
                        Outlet::Table(Table::new(library, group.as_deref(), &table).await?.into())
                    }
                    TargetKind::Queue { name, key } => {
                        Outlet::Queue { mask: library.config().queue(&name).mask, name, key }
                    }
                    TargetKind::Case(name) => Outlet::Case(name),
                    TargetKind::File(file) => Outlet::File(file),
                };
                if let Some(why) = plan.outlets.iter().find_map(|(_, other)| outlet.clash(other)) {
                    bail!("{place}{target}: {why}");
                }
                to.push((target.when.clone(), Next::Outlet(plan.outlets.len())));
                plan.outlets.push((format!("{place}{target}"), outlet));
            }
            let zone = library.config().zone_of(group.as_deref());
            plan.parts.push(Part {
                name,
                config: flow.clone(),
                zone,
                calendars: library.config().calendars.clone(),
                steps: first..plan.steps.len(),
                to,
            });
        }
        Ok(plan)
    }

    pub fn root(&self) -> &Part {
        &self.parts[0]
    }

    /// False once one of its decision tables has been edited.
    pub fn is_current(&self, library: &Library) -> bool {
        self.tables.iter().all(|(step, flow, file, format)| {
            match (&self.steps[*step].kind, library.table(flow, file, format)) {
                (Kind::Decide(own, _), Ok(now)) => Arc::ptr_eq(own, &now),
                _ => false,
            }
        })
    }

    pub fn has_calls(&self) -> bool {
        self.steps.iter().any(|step| step.call().is_some())
    }

    pub fn has_effects(&self) -> bool {
        self.steps.iter().any(Step::has_effect)
    }

    /// Each with its place among the outlets.
    pub fn tables(&self) -> impl Iterator<Item = (usize, &Table)> {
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
        self.outlets
            .iter()
            .map(|(title, _)| DestinationTally { to: title.clone(), ..DestinationTally::default() })
            .collect()
    }

    /// Refuses a source that has these columns, if it lacks one that is read.
    pub fn require(&self, source: &str, columns: &[String]) -> Result<()> {
        Self::require_of(&self.needs(), source, columns)
    }

    pub fn require_of(needs: &[Need], source: &str, columns: &[String]) -> Result<()> {
        let lacking = needs.iter().find(|(name, _)| !columns.iter().any(|column| name.is(column)));
        lacking.map_or(Ok(()), |(name, reader)| {
            bail!("{source} has no column `{}`, which `{reader}` reads; it has {}", name.text, columns.join(", "))
        })
    }

    /// What is read before any step can have given it.
    pub fn needs(&self) -> Vec<Need> {
        self.needs_of(self.root())
    }

    fn needs_of(&self, part: &Part) -> Vec<Need> {
        let (flow, steps) = (&part.config, &self.steps[part.steps.clone()]);
        let own = |names: Vec<Name>, by: &str| Vec::from_iter(names.into_iter().map(|name| (name, by.to_owned())));
        let mut needs = Vec::new();
        for (when, next) in &part.to {
            needs.extend(own(Name::all_in(when).collect(), "a destination's when"));
            needs.extend(match *next {
                Next::Part(next) => self.needs_of(&self.parts[next]),
                Next::Outlet(at) => own(self.outlets[at].1.needs(), &self.outlets[at].0),
            });
        }
        for step in steps.iter().rev() {
            needs.retain(|(name, _)| !step.is_open() && !step.gives.iter().any(|given| name.is(given)));
            needs.splice(..0, own(step.reads.clone(), &step.title));
        }
        needs
            .extend(own(flow.types.keys().map(|text| Name { text: text.clone(), is_loose: false }).collect(), "types"));
        let is_around =
            |name: &String| SURROUNDINGS.contains(&name.as_str()) || self.root().config.parameters.contains(name);
        needs.retain(|(name, _)| !is_around(&name.text) && !flow.columns.values().any(|renamed| name.is(renamed)));
        for (names, by) in [
            (Vec::from_iter(flow.columns.keys()), "columns"),
            (flow.filter.keys().chain(flow.exclude.keys()).collect(), "filter"),
        ] {
            needs.extend(own(names.into_iter().map(|name| Name::loose(name)).collect(), by));
        }
        needs
    }

    /// What any step or destination reads, wherever it comes from.
    pub fn reads(&self) -> impl Iterator<Item = Name> {
        let whens = self.parts.iter().flat_map(|part| &part.to).filter_map(|(when, _)| when.as_ref());
        (self.steps.iter().flat_map(|step| step.reads.clone()))
            .chain(Name::all_in(whens))
            .chain(self.outlets.iter().flat_map(|(_, outlet)| outlet.needs()))
    }

    /// The flow's parameters that a step or a destination reads.
    pub fn parameters_read(&self) -> impl Iterator<Item = &String> {
        self.root().config.parameters.iter().filter(|own| self.reads().any(|name| name.text == **own))
    }

    /// Gives the fields that it reads their names as the flow spells them, as a file's columns get.
    pub fn respell(&self, rows: &mut [Row]) {
        let names =
            Vec::from_iter(self.needs().into_iter().filter(|(name, _)| !name.is_loose).map(|(name, _)| name.text));
        for row in rows {
            for name in &names {
                if let Some(own) = loosely(row, name).map(|(own, _)| own).filter(|own| !names.contains(own)).cloned() {
                    let named = |(field, value)| (if field == own { name.clone() } else { field }, value);
                    *row = std::mem::take(row).into_iter().map(named).collect();
                }
            }
        }
    }

    /// Every field that it names, once, so that a file's columns can be spelt as the flow spells them.
    pub fn names(&self) -> Vec<String> {
        let (exact, loose): (Vec<_>, Vec<_>) =
            self.needs().into_iter().map(|(name, _)| name).partition(|name| !name.is_loose);
        let given = self.steps.iter().flat_map(|step| step.gives.iter().cloned());
        let columns =
            self.tables().flat_map(|(_, table)| table.schema.columns.iter().map(|column| column.name.clone()));
        let mut seen = std::collections::HashSet::new();
        let all = exact.into_iter().chain(loose).map(|name| name.text).chain(given).chain(columns);
        all.filter(|name| seen.insert(fold(name))).collect()
    }
}
