//! A flow's steps, made ready to run. Those that reach beyond the row have a file each.

mod call;
mod lookup;
mod untyped;
mod window;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use anyhow::{Context, Result};

pub use self::call::is_unsettled;
use self::{call::CallRunner, lookup::Lookup, untyped::Untyped, window::Window};
use super::{
    decision::FlowDecision,
    identity::{Listed, takes_row},
    journal::Journal,
    library::{Library, StepTable},
    row::{AddedFields, Fate, FlowRow, Sight, rejected},
};
use crate::{
    config::{HandlerKind, IfNone, StepKind, ValueType},
    engine::{Failure, Work},
    files::{ColumnType, fold},
    model::StubName,
    rules::Expression,
    sandbox::{self, Point},
};

pub struct CompiledStep {
    pub title: String,
    pub when: Option<Expression>,
    pub kind: StepOperation,
    pub reads: Vec<FieldName>,
    /// A row that it has nothing for gets these as null.
    pub gives: Vec<String>,
    pub has_loop: bool,
    pub untyped: Vec<Untyped>,
}

pub enum StepOperation {
    Filter(Expression),
    RejectIf(Expression, String),
    Set(BTreeMap<String, Expression>),
    Lookup(Lookup),
    Decide { table: Arc<FlowDecision>, file: Arc<StepTable>, if_none: IfNone },
    Window(Window),
    Call(CallRunner),
}

/// A field that something reads.
#[derive(Clone)]
pub struct FieldName {
    pub text: String,
    /// As a column's, it may differ in letter case, spaces and underscores.
    pub is_loose: bool,
    /// It is read only before a `??`.
    pub is_optional: bool,
}

impl FieldName {
    pub fn loose(text: &str) -> Self {
        Self { text: text.into(), is_loose: true, is_optional: false }
    }

    pub fn all_in<'a>(expressions: impl IntoIterator<Item = &'a Expression>) -> impl Iterator<Item = Self> {
        expressions.into_iter().flat_map(|expression| {
            expression.names().iter().map(move |text| Self {
                text: text.clone(),
                is_loose: false,
                is_optional: !expression.required_names().iter().any(|name| name == text),
            })
        })
    }

    pub fn is(&self, field: &str) -> bool {
        self.text == field || (self.is_loose && fold(&self.text) == fold(field))
    }
}

impl CompiledStep {
    pub async fn new(
        library: &Library,
        flow: &str,
        group: Option<&str>,
        listed: &Listed<'_>,
        stub: StubName,
    ) -> Result<Self> {
        let config = listed.step;
        let id = listed.id.clone().unwrap_or_default();
        let mut reads: Vec<_> = FieldName::all_in(config.expressions()).collect();
        let mut has_loop = config.expressions().into_iter().any(Expression::has_loop);
        let (kind, gives) = match config.kind.clone() {
            StepKind::Filter(test) => (StepOperation::Filter(test), Vec::new()),
            StepKind::RejectIf { test, reason } => {
                let reason = reason.unwrap_or_else(|| format!("reject_if holds: {test}"));
                (StepOperation::RejectIf(test, reason), Vec::new())
            }
            StepKind::Set(values) => (StepOperation::Set(values.clone()), values.into_keys().collect()),
            StepKind::Lookup(config) => {
                let lookup = Lookup::new(library, group, config, &stub).await?;
                let columns = lookup.described.columns.clone();
                (StepOperation::Lookup(lookup), columns)
            }
            StepKind::Decide { file, format, if_none } => {
                let file = library.table(flow, &file, &format)?;
                let table = file.watched.get()?;
                reads.extend(table.tested.iter().map(|name| FieldName::loose(name)));
                reads.extend(FieldName::all_in(table.expressions()));
                has_loop |= table.expressions().any(Expression::has_loop);
                (StepOperation::Decide { table: table.clone(), file, if_none }, table.given.clone())
            }
            StepKind::Window(config) => {
                let gives = config.count.iter().chain(config.sum.keys()).cloned().collect();
                (StepOperation::Window(Window::new(flow, config, id)), gives)
            }
            StepKind::Call(config) => {
                let gives = Vec::from_iter(config.field.clone());
                (StepOperation::Call(CallRunner::new(&library.groups, group, config, id, stub)), gives)
            }
        };
        Ok(Self {
            title: listed.title.clone(),
            when: config.when.clone(),
            kind,
            reads,
            gives,
            has_loop,
            untyped: Vec::new(),
        })
    }

    /// For a part's steps. `types` are its flow's, and `loaded_as` tells what a table makes of a field.
    pub fn learn_types(
        steps: &mut [Self],
        types: &BTreeMap<String, ValueType>,
        loaded_as: impl Fn(&str) -> Option<ColumnType>,
    ) -> Result<()> {
        let mut times = HashSet::<_>::from_iter(
            types.iter().filter(|(_, wanted)| matches!(wanted, ValueType::Timestamp)).map(|(name, _)| fold(name)),
        );
        for step in steps {
            let params = match &step.kind {
                StepOperation::Set(values) => {
                    for (name, value) in values {
                        let is_time = value.gives_date() || value.as_name().is_some_and(|it| times.contains(&fold(it)));
                        times.remove(&fold(name));
                        times.extend(is_time.then(|| fold(name)));
                    }
                    continue;
                }
                StepOperation::Lookup(lookup) => {
                    lookup.check_times(|name| times.contains(&fold(name))).with_context(|| step.title.clone())?;
                    &lookup.config.params[..]
                }
                StepOperation::Call(call) if let HandlerKind::Sql(sql) = call.kind() => {
                    sql.params.as_deref().unwrap_or_default()
                }
                _ => continue,
            };
            let is_untyped = |name: &&String| !types.keys().any(|own| fold(own) == fold(name));
            let names = params.iter().filter_map(Expression::as_name).filter(is_untyped);
            step.untyped = names.map(|name| Untyped { name: name.clone(), loaded_as: loaded_as(name) }).collect();
        }
        Ok(())
    }

    /// Refuses a row whose text its SQL would misread.
    pub fn admit(&self, sight: Sight, item: &FlowRow) -> Result<(), Failure> {
        self.untyped.iter().try_for_each(|field| field.check(sight, item))
    }

    pub fn call(&self) -> Option<&CallRunner> {
        if let StepOperation::Call(call) = &self.kind { Some(call) } else { None }
    }

    /// What it adds cannot be known before it runs.
    pub fn is_open(&self) -> bool {
        matches!(self.kind, StepOperation::Call(_) | StepOperation::Lookup(_)) && self.gives.is_empty()
    }

    /// Whether it passes every field of a row on to a handler.
    pub fn takes_row(&self) -> bool {
        self.call().is_some_and(|call| takes_row(call.kind()))
    }

    /// Doing it twice for one row would show.
    pub fn has_effect(&self) -> bool {
        matches!(self.kind, StepOperation::Window(_) | StepOperation::Call(_))
    }

    /// One fate for each item. An error is no one row's.
    pub async fn run(
        &self,
        work: &mut Work,
        sight: Sight<'_>,
        journal: &mut Journal,
        items: &[&FlowRow],
    ) -> Result<Vec<Fate>> {
        let each = |fate: &(dyn Fn(&FlowRow) -> Fate + Sync)| {
            items.iter().map(|item| sight.context.grow(fate(item))).collect::<Result<Vec<_>, _>>()
        };
        Ok(match &self.kind {
            StepOperation::Filter(test) => each(&|item| Ok(sight.holds(test, item)?.then(AddedFields::new)))?,
            StepOperation::RejectIf(test, reason) => each(&|item| {
                if sight.holds(test, item)? { Err(rejected(reason)) } else { Ok(Some(AddedFields::new())) }
            })?,
            StepOperation::Set(values) => each(&|item| {
                let set = values.iter().map(|(name, value)| Ok((name.clone(), sight.value(value, item)?)));
                set.collect::<Result<_, _>>().map(Some)
            })?,
            StepOperation::Decide { table, file, if_none } => each(&|item| {
                table.decide(sight, item, *if_none, |line| sandbox::reach(|| Point::Rule { table: file.title(), line }))
            })?,
            StepOperation::Lookup(lookup) => {
                // In another database, on SQLite, even a select waits for a writer.
                if !lookup.database.is_own {
                    journal.commit(work).await?;
                }
                lookup.run(sight, items, work.timeout()).await?
            }
            StepOperation::Window(window) => window.run(work, sight, journal, items).await?,
            StepOperation::Call(call) => call.run(work, sight.context, journal, items).await?,
        })
    }
}
