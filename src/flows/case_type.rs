//! Flows as the rest of batchq sees them: a type of case, an API for handlers, and single rows.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use serde_json::{Map, Value};

use super::{
    case::{self, FlowCase, RunProgress},
    changes, check, ending,
    identity::digest,
    journal,
    library::Library,
    live::LiveFlows,
    overtaking,
    source::Files,
    spill,
    stages::{self, RunOutcome},
    sweeper, table_watch, upgrade,
};
use crate::{
    config::{Config, Does},
    engine::{
        CaseRequest, CaseType, Claimed, EngineTx, FlowApi, Handler, Outcome, QueueSpec, RecordEdit, Work, Workloads,
        cases::{AnyCase, places},
        maintenance::verify::Invariant,
    },
    model::*,
    outside::AccessGroups,
    store::Tx,
};

/// A failed run that nobody retries needs attention for this long, unless it has rows that it owes.
const FAILURE_SHOWN: Duration = DAY.saturating_mul(3);

/// Every look for trouble reads the progress of all runs that wait.
const MAX_ROW_IN_PROGRESS: usize = 2 << 10;

pub struct Flows {
    pub library: Arc<Library>,
}

impl Flows {
    pub fn new(groups: &Arc<AccessGroups>) -> Self {
        Self { library: Library::new(groups).into() }
    }

    pub fn api(&self) -> Arc<dyn FlowApi> {
        Arc::new(LiveFlows::new(&self.library))
    }

    /// For an ingestion case, whose step does the work of its run.
    pub async fn run_on_files(&self, work: &mut Work, run: CaseId, files: Files) -> Result<RunOutcome> {
        stages::advance(&self.library, work, run, Some(files)).await
    }

    /// It refuses a retry that has no `anyway`. A reactivation never has, and fails the run so that it can be retried.
    async fn overtaken(&self, tx: &mut Tx, case: &FlowCase, request: &CaseRequest<'_>) -> Result<Option<String>> {
        if !matches!(request.action, CaseAction::Retry | CaseAction::Reactivate) {
            return Ok(None);
        }
        match overtaking::of(tx, self.library.config(), case).await? {
            Some(overtaken) if request.action == CaseAction::Retry && !request.anyway => {
                bail!(overtaking::refusal(case.id, &overtaken))
            }
            other => Ok(other),
        }
    }
}

#[async_trait]
impl CaseType for Flows {
    fn kind(&self) -> CaseKind {
        CaseKind::Flow
    }

    fn points(&self) -> Vec<crate::sandbox::CoveragePoint> {
        super::stubs::points(&self.library)
    }

    fn workloads(&self) -> Workloads {
        let config = self.library.config();
        let is_subcase = |flow: &String| {
            let mut steps = config.cases.values().flat_map(|case| &case.steps.0);
            steps.any(|step| matches!(&step.does, Does::Open { kind: CaseKind::Flow, name, .. } if name == flow))
        };
        let queues =
            config.flows.iter().filter(|(name, flow)| flow.select.is_some() || is_subcase(name)).map(|(name, flow)| {
                QueueSpec::of_steps(case::steps(name), 1, Arc::new(RunHandler(self.library.clone())))
                    .on(&flow.node_types)
            });
        let mut tasks = Vec::from_iter(table_watch::tasks(&self.library));
        tasks.push(sweeper::task(self.library.clone()));
        Workloads { queues: queues.collect(), tasks, ..Workloads::default() }
    }

    /// The data's `parameters` may have more than the flow's, and a `date`. Without a select, they are its one row.
    async fn open(&self, tx: &mut EngineTx, name: &str, mut data: Value, by: &str) -> Result<CaseId> {
        let flow = self.library.flow(name)?;
        let given = data.get_mut("parameters").and_then(Value::as_object_mut).map(std::mem::take).unwrap_or_default();
        self.library.require_parameters(name, &given)?;
        let today = tx.now().local(self.library.config().zone_of(flow.access_group.as_deref())).date_naive();
        let row = flow.select.is_none().then(|| serde_json::to_string(&given)).transpose()?;
        let body = row.filter(|row| row.len() > MAX_ROW_IN_PROGRESS);
        let stand_in = body.as_ref().map(|row| Map::from_iter([("digest".into(), digest(row, 26).into())]));
        let progress = RunProgress {
            date: given.get("date").and_then(|date| date.as_str()?.parse().ok()).unwrap_or(today).to_string(),
            parameters: given
                .iter()
                .filter(|(name, _)| flow.parameters.contains(name))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            row: stand_in.or_else(|| flow.select.is_none().then_some(given)),
            ..RunProgress::default()
        };
        let id = FlowCase::open(tx, CaseKind::Flow, name, CaseStatus::Active, by, progress).await?.id;
        if let Some(body) = body {
            places::set_body(tx, id, &body).await?;
        }
        // With the name as the key, a flow's runs keep their order.
        tx.enqueue_step(case::steps(name), name, id).await.map(|()| id)
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>> {
        let mut views = Vec::new();
        for case in cases {
            views.push(case::view(tx, case.typed()?, whole).await?);
        }
        Ok(views)
    }

    fn owner(&self, case: AnyCase) -> Result<CaseId> {
        case.typed::<RunProgress>().map(|case| case.progress.ingestion.unwrap_or(case.id))
    }

    async fn has_begun(&self, _: &mut EngineTx, case: AnyCase) -> Result<bool> {
        Ok(case.typed::<RunProgress>()?.progress.is_under_way())
    }

    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        let case = FlowCase::read(tx, request.case).await?;
        let words = vec![case::consequence(&case, request.action)];
        let is_loss = request.action == CaseAction::Cancel && case.progress.is_under_way();
        let goes_on = matches!(request.action, CaseAction::Retry | CaseAction::Reactivate);
        let repeated =
            if goes_on { changes::repeated_calls(tx, self.library.config(), &case).await? } else { Vec::new() };
        match self.overtaken(tx, &case, request).await? {
            Some(overtaken) if request.anyway => Ok((words, [vec![overtaken], repeated].concat())),
            Some(overtaken) => Ok((Vec::new(), vec![format!("It fails instead, because {overtaken}.")])),
            None if is_loss => Ok((Vec::new(), words)),
            None if !repeated.is_empty() => Ok((Vec::new(), repeated)),
            None => Ok((words, Vec::new())),
        }
    }

    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String> {
        let mut case = case::act(tx, request.case, request.action).await?;
        if let Some(overtaken) = self.overtaken(tx, &case, request).await?.filter(|_| !request.anyway) {
            ending::abandon(tx, self.library.config(), case.id, Some(overtaken.clone())).await?;
            return Ok(format!("{} has failed: {}", case.id, overtaking::refusal(case.id, &overtaken)));
        }
        if request.action == CaseAction::Retry {
            case.progress.note_retry(request.anyway);
            case.save(tx).await?;
        }
        let FlowCase { id, name, status, .. } = case;
        if status == CaseStatus::Active {
            tx.enqueue_step(case::steps(&name), &name, id).await?;
        }
        Ok(format!("{id} is now {status}"))
    }

    async fn attention(&self, tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>> {
        let recently = Some(tx.now() - FAILURE_SHOWN);
        let mut items = Vec::new();
        for case in FlowCase::failed_since(tx, CaseKind::Flow, Time(0)).await? {
            let is_recent = case.resolved_at > recently;
            // An ingestion case speaks for its run while it is recent.
            let is_shown = if is_recent { case.progress.ingestion.is_none() } else { case.progress.is_under_way() };
            if !is_shown {
                continue;
            }
            let item = case.failure(case.id, 1);
            items.push(match overtaking::of(tx, self.library.config(), &case).await? {
                Some(overtaken) => {
                    let refusal = overtaking::refusal(case.id, &overtaken);
                    let remedy =
                        format!("{refusal}. If none of its rows is still wanted: batchq alert ack {}", item.id);
                    Attention { remedy, keys: None, offer: None, ..item }
                }
                None if case.progress.calls().is_some() => case::remedy_after_calls(item, case.id),
                None => item,
            });
        }
        items.extend(
            FlowCase::with_status(tx, CaseKind::Flow, CaseStatus::Active).await?.iter().filter_map(FlowCase::trouble),
        );
        items.extend(table_watch::attention(&self.library, nodes));
        Ok(items)
    }

    async fn describe_edit(&self, _: &mut Tx, edit: &RecordEdit) -> Result<Vec<String>> {
        // The caller's view is from before any conversion.
        upgrade::ensure(&self.library).await?;
        let mut tx = self.library.groups.own().read().await?;
        Ok(changes::of_edit(&mut tx, self.library.config(), edit).await?.warnings)
    }

    async fn apply_edit(&self, tx: &mut EngineTx, edit: &RecordEdit, _: &str) -> Result<()> {
        let plan = changes::of_edit(tx, self.library.config(), edit).await?;
        Ok(journal::keep(tx, &plan.entries).await?)
    }

    async fn describe_giving_up(&self, tx: &mut Tx, records: &[RecordId]) -> Result<Vec<String>> {
        Ok(Vec::from_iter(changes::of_giving_up(tx, records).await?))
    }

    async fn describe_reload(&self, tx: &mut Tx, new: &Config) -> Result<Vec<String>> {
        changes::of_reload(tx, new).await
    }

    async fn check(&self) -> Vec<(String, Result<String>)> {
        check::all(&self.library).await
    }

    fn books(&self) -> Vec<Invariant> {
        spill::books()
    }
}

struct RunHandler(Arc<Library>);

#[async_trait]
impl Handler for RunHandler {
    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let id = records.first().and_then(|step| step.case).context("a step has no case")?;
        Ok(vec![match stages::advance(&self.0, work, id, None).await? {
            RunOutcome::Waits(until) => Outcome::Later(until),
            _ => Outcome::COMPLETED,
        }])
    }

    /// A step that fails, as by crashing its nodes, fails its run.
    async fn settled(&self, tx: &mut EngineTx, steps: &[Claimed]) -> Result<()> {
        for step in steps.iter().filter(|step| step.ticket.state == State::Failed) {
            ending::abandon(tx, self.0.config(), step.case.context("a step has no case")?, step.ticket.error.clone())
                .await?;
        }
        Ok(())
    }
}
