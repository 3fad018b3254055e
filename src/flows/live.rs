//! Real time and single case: a few rows go through a flow, and are delivered in their records' transaction.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    identity::digest,
    journal::{Effect, Journal, JournalEntry},
    library::Library,
    load::TableDestination,
    pass::{Passed, pass},
    plan::FlowPlan,
    row::{Row, RowContext, rejected},
    to::{
        Delivery, Draft, Out, Outlet, Staged, TableRow, cells,
        elsewhere::{self, DestinationRows},
    },
    upgrade,
};
use crate::{
    config::FileTarget,
    engine::{Failure, FlowApi, Origin, Outcome, Work},
    model::{RowName, StubName, Time, locked},
    store::DbCommand,
};

/// A table's new column is noticed this soon.
const PLAN_LASTS: Duration = Duration::from_secs(2);

/// A flow, and the access group of its caller.
type FlowKey = (String, Option<String>);

/// What goes to our own database, in the records' transaction.
enum OwnWrite<'a> {
    Table(&'a str, &'a TableDestination, Vec<TableRow>),
    Other(Delivery<'a>),
}

pub struct LiveFlows {
    library: Arc<Library>,
    plans: Mutex<HashMap<FlowKey, (Instant, Arc<FlowPlan>)>>,
}

/// No error of a user's file or database may pass for one of ours.
fn blamed(cause: &str, error: anyhow::Error) -> Failure {
    let own =
        error.downcast_ref::<Failure>().cloned().unwrap_or_else(|| Failure::on_the_way(cause, format!("{error:#}")));
    Failure { error: format!("{error:#}"), ..own }
}

#[async_trait]
impl FlowApi for LiveFlows {
    async fn run(
        &self,
        work: &mut Work,
        name: &str,
        group: Option<&str>,
        rows: Vec<(Origin, Value)>,
    ) -> Result<Vec<(Outcome, Value)>> {
        let plan =
            self.plan((name.into(), group.map(Into::into))).await.map_err(|error| blamed("flow-refused", error))?;
        let mut origins = Vec::new();
        let mut objects = Vec::new();
        for (origin, row) in rows {
            let Value::Object(row) = row else { return Err(rejected("a flow's row must be a JSON object").into()) };
            origins.push(origin);
            objects.push(row);
        }
        upgrade::ensure(&self.library).await?;
        let context = RowContext { origins, ..plan.context(work.db().now(), Row::new()) };
        // A batch that fails as a whole is tried again one by one.
        context.growth.set_limited(objects.len() > 1);
        let taken = LiveChunk { plan: &plan, context: &context }.take(work, objects).await;
        taken.or_else(|error| match error.downcast_ref::<Failure>() {
            // No row is to blame, so trying them one by one would only wait once for each.
            Some(failure) if failure.is_excused => {
                work.roll_back();
                Ok(vec![(Outcome::Failed(failure.clone()), Value::Null); context.origins.len()])
            }
            _ => Err(error),
        })
    }
}

impl LiveFlows {
    pub fn new(library: &Arc<Library>) -> Self {
        Self { library: library.clone(), plans: Mutex::default() }
    }

    async fn plan(&self, wanted: FlowKey) -> Result<Arc<FlowPlan>> {
        let plans = || locked(&self.plans);
        let kept = plans().get(&wanted).filter(|(made, _)| made.elapsed() < PLAN_LASTS).map(|(_, plan)| plan.clone());
        if let Some(plan) = kept.filter(|plan| plan.is_current()) {
            return Ok(plan);
        }
        let plan = Arc::new(FlowPlan::new(&self.library, &wanted.0, wanted.1.as_deref()).await?);
        plans().insert(wanted, (Instant::now(), plan.clone()));
        Ok(plan)
    }
}

/// A few rows on their way through a plan.
#[derive(Clone, Copy)]
pub struct LiveChunk<'a> {
    pub plan: &'a FlowPlan,
    pub context: &'a RowContext,
}

impl LiveChunk<'_> {
    /// Gives each row's outcome, and the row as it was after the steps.
    pub async fn take(self, work: &mut Work, rows: Vec<Row>) -> Result<Vec<(Outcome, Value)>> {
        let Self { plan, context } = self;
        let left_out = Outcome::Skipped { note: Some("the flow left it out".into()) };
        let mut ends = vec![(left_out, Value::Null); rows.len()];
        let Passed { ends: through, outs, rejects, mut journal, .. } = pass(plan, work, context, rows).await?;
        self.deliver(work, &mut journal, outs).await?;
        // A row that is through comes again only if the flow that has called this one fails.
        let is_nested = |at: usize| !RowName::of(&context.origins[at].name).call.is_empty();
        journal.unsaved.retain(|(at, _)| rejects.contains_key(at) || is_nested(*at));
        journal.save(work).await?;
        through.into_iter().for_each(|item| ends[item.at] = (Outcome::COMPLETED, item.fields.into()));
        rejects.into_iter().for_each(|(at, (failure, _))| ends[at] = (Outcome::Failed(failure), Value::Null));
        Ok(ends)
    }

    /// What cannot commit with the records is made ready first and made final last, so that a refusal leaves nothing.
    async fn deliver(self, work: &mut Work, journal: &mut Journal, outs: Vec<Vec<(usize, Out)>>) -> Result<()> {
        let Self { plan, context } = self;
        let mut files = Vec::new();
        let mut shares = Vec::new();
        let mut own = Vec::new();
        for (number, ((title, outlet), outs)) in plan.outlets.iter().zip(outs).enumerate() {
            match outlet {
                _ if outs.is_empty() => {}
                Outlet::File(target, stub) => {
                    files.extend(outs.into_iter().map(|(at, out)| ((target, stub), at, outlet.json(out))))
                }
                Outlet::Table(table) if !table.database.is_own => {
                    let repeat = plan.tables().filter(|(at, other)| *at < number && other.is_same_table(table)).count();
                    let origins = Vec::from_iter(outs.iter().map(|(at, _)| &context.origins[*at]));
                    let rows = origins.into_iter().zip(cells(outs)).collect();
                    shares.push(DestinationRows { title, table, repeat, rows });
                }
                Outlet::Table(table) => own.push(OwnWrite::Table(title, table, cells(outs))),
                Outlet::Queue { .. } | Outlet::Case(_) | Outlet::StubbedTable(..) => {
                    let rows = outs.into_iter().map(|(at, out)| (context.origins[at].record(), outlet.json(out)));
                    own.push(OwnWrite::Other(outlet.delivery(work, &plan.root().name, None, rows.collect())?));
                }
            }
        }
        let mut drafts = Vec::new();
        if !files.is_empty() || !shares.is_empty() {
            journal.commit(work).await?;
            for (target, at, row) in files {
                let staged = self.stage(journal, target, at, row, work.db().now()).await;
                drafts.push(staged.map_err(|error| blamed("file-error", error))?);
            }
            journal.commit(work).await?;
        }
        let others = elsewhere::write(work, shares).await?;
        let last_table = own.iter().rposition(|own| matches!(own, OwnWrite::Table(..)));
        for (number, own) in own.into_iter().enumerate() {
            match own {
                OwnWrite::Table(title, table, rows) => {
                    let limit = work.timeout();
                    let tx = work.tx().await?;
                    let mut written = table.write(tx, &rows, limit).await;
                    if written.is_ok() && last_table == Some(number) {
                        written = tx.perform(DbCommand::CheckDeferred).await;
                    }
                    written.map_err(|error| match error.is_the_statements() {
                        true => anyhow::Error::from(Failure::of_user_db(title, &error)),
                        false => error.into(),
                    })?;
                }
                OwnWrite::Other(delivery) => delivery.send(work).await?,
            }
        }
        for other in others {
            other.commit().await?;
        }
        for draft in drafts {
            draft.publish().await.map_err(|error| blamed("file-error", error))?;
        }
        Ok(())
    }

    /// Writes one row's file out of sight, and notes in the journal where it is to appear.
    async fn stage(
        self,
        journal: &mut Journal,
        (file, stub): (&FileTarget, &StubName),
        at: usize,
        row: Value,
        now: Time,
    ) -> Result<Staged> {
        let Self { plan, context } = self;
        let writer = &context.origins[at].name;
        let RowName { root, call, .. } = RowName::of(writer);
        let step = format!("{call}_{}", digest(&json!(["file", file.name, file.repository]).to_string(), 10));
        let earlier = journal.of(root).iter().find_map(|entry| match &entry.effect {
            Effect::File(reservation) if entry.step == step => Some(reservation.clone()),
            _ => None,
        });
        let path = Draft::path(file, plan.root().sight(context), Some(at))?;
        let columns = row.as_object().into_iter().flat_map(|row| row.keys().cloned()).collect();
        let mut draft = Draft::begin(&plan.config, file, stub, path, columns)?;
        draft.write(&[row])?;
        let staged = draft.stage(writer.clone(), earlier, now).await?;
        if let Some(reservation) = staged.reservation.clone() {
            let entry = JournalEntry::new(root, step, file.name.as_str());
            journal.unsaved.push((at, JournalEntry { effect: Effect::File(reservation), ..entry }));
        }
        Ok(staged)
    }
}
