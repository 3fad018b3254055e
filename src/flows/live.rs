//! Real time and single case: a few rows go through a flow, and are delivered in their records' transaction.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{
    library::Library,
    memos,
    pass::{Passed, pass},
    plan::Plan,
    row::{Context, Row, rejected},
    shelf::Shelf,
    to::{Cells, Draft, Out, Outlet, Sender, Table},
};
use crate::{
    engine::{Failure, FlowDesk, Origin, Outcome, Work},
    files::Spelling,
    model::Time,
    store::{StoreError, Tx},
};

/// A table's new column is noticed this soon.
const PLAN_LASTS: Duration = Duration::from_secs(2);

/// A flow, and the access group of its caller.
type Use = (String, Option<String>);

pub struct Live {
    library: Arc<Library>,
    plans: Mutex<HashMap<Use, (Instant, Arc<Plan>)>>,
}

/// For rows that come from no file.
pub fn context(plan: &Plan, now: Time, parameters: Row, origins: Vec<Origin>) -> Context {
    let (flow, date) = (&plan.root().config, now.local(plan.root().zone).date_naive());
    let spelling = Spelling::of(&flow.format);
    Context {
        parameters,
        run: json!({ "id": null, "date": date }),
        spelling,
        origins,
        shelf: Shelf::LIVE,
        attempt: None,
        is_dry: false,
    }
}

/// No error of a user's file or database may pass for one of ours.
fn blamed(cause: &str, error: anyhow::Error) -> Failure {
    let own =
        error.downcast_ref::<Failure>().cloned().unwrap_or_else(|| Failure::on_the_way(cause, format!("{error:#}")));
    Failure { error: format!("{error:#}"), ..own }
}

#[async_trait]
impl FlowDesk for Live {
    async fn run(
        &self,
        work: &mut Work,
        name: &str,
        group: Option<&str>,
        rows: Vec<(Origin, Value)>,
    ) -> Result<Vec<(Outcome, Value)>> {
        let plan =
            self.plan((name.into(), group.map(Into::into))).await.map_err(|error| blamed("flow-refused", error))?;
        let (mut origins, mut objects) = (Vec::new(), Vec::new());
        for (origin, row) in rows {
            let Value::Object(row) = row else { return Err(rejected("a flow's row must be a JSON object").into()) };
            origins.push(origin);
            objects.push(row);
        }
        self.take(work, &plan, &context(&plan, work.db().now(), Row::new(), origins), objects).await
    }
}

impl Live {
    pub fn new(library: &Arc<Library>) -> Self {
        Self { library: library.clone(), plans: Mutex::default() }
    }

    async fn plan(&self, wanted: Use) -> Result<Arc<Plan>> {
        let plans = || self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = plans().get(&wanted).filter(|(made, _)| made.elapsed() < PLAN_LASTS).map(|(_, plan)| plan.clone());
        if let Some(plan) = kept.filter(|plan| plan.is_current(&self.library)) {
            return Ok(plan);
        }
        let plan = Arc::new(Plan::new(&self.library, &wanted.0, wanted.1.as_deref()).await?);
        plans().insert(wanted, (Instant::now(), plan.clone()));
        Ok(plan)
    }

    /// Gives each row's outcome, and the row as it was after the steps.
    pub async fn take(
        &self,
        work: &mut Work,
        plan: &Plan,
        context: &Context,
        rows: Vec<Row>,
    ) -> Result<Vec<(Outcome, Value)>> {
        let left_out = Outcome::Skipped { note: Some("the flow left it out".into()) };
        let mut ends = vec![(left_out, Value::Null); rows.len()];
        let Passed { ends: through, outs, rejects, mut unsaved, has_memos, .. } =
            pass(plan, work, context, rows).await?;
        // Only a row that has failed can come again.
        let failed: Vec<_> = rejects.keys().map(|at| &context.origins[*at].name).collect();
        unsaved.retain(|(row, ..)| failed.contains(&row));
        if has_memos || !unsaved.is_empty() {
            let done = context.origins.iter().filter(|origin| has_memos && !failed.contains(&&origin.name)).collect();
            memos::forget(work.tx().await?, Shelf::LIVE, done).await?;
            memos::keep(work.tx().await?, Shelf::LIVE, &unsaved).await?;
        }
        self.deliver(work, plan, context, outs).await?;
        through.into_iter().for_each(|item| ends[item.at] = (Outcome::COMPLETED, item.fields.into()));
        rejects.into_iter().for_each(|(at, (failure, _))| ends[at] = (Outcome::Failed(failure), Value::Null));
        Ok(ends)
    }

    /// What cannot commit with the records is made ready first and made final last, so that a refusal leaves nothing.
    async fn deliver(
        &self,
        work: &mut Work,
        plan: &Plan,
        context: &Context,
        outs: Vec<Vec<(usize, Out)>>,
    ) -> Result<()> {
        let (mut others, mut drafts) = (Vec::<(&Table, Tx)>::new(), Vec::new());
        let (limit, sight) = (work.timeout(), context.in_zone(plan.root().zone));
        for ((title, outlet), outs) in plan.outlets.iter().zip(outs).filter(|(_, outs)| !outs.is_empty()) {
            let theirs = |error: StoreError| anyhow::Error::from(Failure::of_theirs(title, &error));
            match outlet {
                Outlet::Table(table) if table.database.is_own => {
                    let written = table.write(work.tx().await?, &cells(outs), limit).await;
                    written.map_err(|error| if error.is_the_statements() { theirs(error) } else { error.into() })?;
                }
                Outlet::Table(table) => {
                    let mut tx = match others.iter().position(|(other, _)| other.url == table.url) {
                        Some(at) => others.remove(at).1,
                        // It stays open while the later destinations are written.
                        None => table.database.db.with_idle_limit(limit).write().await.map_err(theirs)?,
                    };
                    table.write(&mut tx, &cells(outs), limit).await.map_err(theirs)?;
                    others.push((table, tx));
                }
                Outlet::File(target) => {
                    for (at, out) in outs {
                        let (row, writer) = (outlet.json(out), &context.origins[at].name);
                        let columns = row.as_object().into_iter().flat_map(|row| row.keys().cloned()).collect();
                        let write = async {
                            let (path, mut draft) =
                                (Draft::path(target, sight, Some(at))?, Draft::begin(target, columns)?);
                            draft.write(&[row])?;
                            draft.stage(self.library.config(), path, writer, work.db().now()).await
                        };
                        drafts.push(write.await.map_err(|error| blamed("file-error", error))?);
                    }
                }
                _ => {
                    let rows =
                        outs.into_iter().map(|(at, out)| (context.origins[at].record(), outlet.json(out))).collect();
                    outlet.send(work, Sender { flow: &plan.root().name, run: None }, rows).await?;
                }
            }
        }
        for (table, tx) in others {
            tx.commit().await.map_err(|error| Failure::of_theirs(&format!("table {}", table.schema.table), &error))?;
        }
        for draft in drafts {
            draft.publish().await.map_err(|error| blamed("file-error", error))?;
        }
        Ok(())
    }
}

pub fn cells(outs: Vec<(usize, Out)>) -> Vec<Cells> {
    outs.into_iter().filter_map(|(_, out)| if let Out::Cells(cells) = out { Some(cells) } else { None }).collect()
}
