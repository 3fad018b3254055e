//! What a batch run remembers, and the changes of its status that others make.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{calls::Calls, journal, load::RowChanges, rejects, row::Row, spill::Spill, to::ReservedName};
use crate::{
    engine::{EngineTx, cases::CaseRow, maintenance::prune},
    model::*,
    store::{Db, Tx},
};

pub type FlowCase = CaseRow<RunProgress>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunProgress {
    pub parameters: Row,
    /// The day that it is for.
    pub date: String,
    /// The source of a subcase whose flow has no select. A long one is the case's body, and only its digest is here.
    pub row: Option<Row>,
    /// The case whose step runs it.
    pub ingestion: Option<CaseId>,
    pub stage: FlowStage,
    /// Goes up whenever a node takes it up, so that no earlier one can save it.
    pub attempt: i64,
    #[serde(rename = "shelf")]
    pub spill: Option<Spill>,
    /// Its source is in its spill, so it goes on from where it is and never starts again.
    #[serde(rename = "is_shelved")]
    pub is_spilled: bool,
    pub expected: Option<i64>,
    pub counts: RunCounts,
    /// Without the chunk that took it past its tolerance, which a retry does again.
    pub counts_before: Option<RunCounts>,
    pub changes: RowChanges,
    /// When its present stage was taken up, and how far that was then.
    pub pace: Option<(Time, i64)>,
    pub outage_since: Option<Time>,
    /// The tables and files that are done, by their places among the destinations. One may have had no rows.
    pub finished: BTreeSet<usize>,
    pub reservations: BTreeMap<usize, ReservedName>,
    /// When it began to wait for its tables, and to write to them.
    pub load_started: Option<Time>,
    pub committing: Option<Box<Committing>>,
    /// As they were when it last failed, or was cancelled. Release 0.1 did not count them.
    pub calls_at_end: Option<Calls>,
    /// Its last retry lets a row that a table refuses go on to the other destinations.
    pub anyway: bool,
}

/// A load into another database that may have committed. Its receipt tells.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Committing {
    pub access_group: Option<String>,
    /// The first of its destinations.
    pub outlet: usize,
    /// It wrote no receipt, and has a table without a key, so only an operator may have it repeated.
    pub may_double: bool,
    /// The run's progress if it has.
    pub then: RunProgress,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunCounts {
    pub read: i64,
    pub rejected: i64,
    /// Those of the rejected rows that a table refused.
    pub refused: i64,
    pub first_reject: Option<Reject>,
    /// Of the files that a manifest has counted, by their names.
    pub files: BTreeMap<String, FileCount>,
    /// Those of the chunks that are through the steps. The journal has the rest.
    pub calls: i64,
    pub steps: Vec<StepTally>,
    pub destinations: Vec<DestinationTally>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileCount {
    pub expected: i64,
    pub read: i64,
    pub rejected: i64,
    pub first_reject: Option<Reject>,
}

impl RunCounts {
    pub fn add_read(&mut self, file: &str, rows: usize) {
        self.read += rows as i64;
        if let Some(count) = self.files.get_mut(file) {
            count.read += rows as i64;
        }
    }

    /// Gives it with its position among the run's.
    pub fn add_reject(&mut self, file: &str, reject: Reject) -> (i64, Reject) {
        if let Some(count) = self.files.get_mut(file) {
            count.rejected += 1;
            count.first_reject.get_or_insert_with(|| reject.clone());
        }
        self.first_reject.get_or_insert_with(|| reject.clone());
        self.rejected += 1;
        (self.rejected - 1, reject)
    }
}

impl RunProgress {
    /// Nothing is left to do but to say so.
    pub fn has_delivered(&self) -> bool {
        let is_finished = || (0..self.counts.destinations.len()).all(|at| self.finished.contains(&at));
        self.stage == FlowStage::Done || (self.stage == FlowStage::Deliver && is_finished())
    }

    /// The destinations that have had rows.
    pub fn served(&self) -> impl Iterator<Item = &DestinationTally> {
        self.counts.destinations.iter().filter(|to| to.delivered > 0)
    }

    /// The titles of the destinations that have had rows, or are done.
    pub fn delivered(&self) -> Vec<&String> {
        let destinations = self.counts.destinations.iter().enumerate();
        destinations.filter(|(at, to)| to.delivered > 0 || self.finished.contains(at)).map(|(_, to)| &to.to).collect()
    }

    /// The titles of the destinations that it has, or may have, written to.
    pub fn written(&self) -> Vec<String> {
        match self.committing {
            Some(_) => self.counts.destinations.iter().map(|to| to.to.clone()).collect(),
            None => self.delivered().into_iter().cloned().collect(),
        }
    }

    pub fn has_steps_left(&self) -> bool {
        !matches!(self.stage, FlowStage::Deliver | FlowStage::Done)
    }

    /// Its rows are on their way into its first tables, or may be there.
    fn is_loading(&self) -> bool {
        self.committing.is_some() || (self.load_started.is_some() && self.stage == FlowStage::Steps)
    }

    /// For an operator's retry: they have been told that the rows may be there.
    pub fn note_retry(&mut self, anyway: bool) {
        self.anyway = anyway;
        self.committing.take_if(|committing| committing.may_double);
    }

    /// Something may have come of it that starting again would repeat.
    pub fn is_under_way(&self) -> bool {
        self.is_spilled || self.stage == FlowStage::Deliver || self.committing.is_some()
    }

    /// For a run that has failed or been cancelled. `None` if it has surely made none.
    pub fn calls(&self) -> Option<Calls> {
        match self.calls_at_end {
            Some(calls) => (calls != Calls::default()).then_some(calls),
            None => self.is_spilled.then(Calls::default),
        }
    }

    /// How many of its stage's rows are done, and how many there are.
    pub fn share(&self) -> (i64, i64) {
        let sum = |count: fn(&DestinationTally) -> i64| self.counts.destinations.iter().map(count).sum();
        match self.stage {
            FlowStage::Deliver => (sum(|to| to.delivered), sum(|to| to.rows)),
            _ => (self.counts.read, self.expected.unwrap_or(0)),
        }
    }

    pub fn enter(&mut self, stage: FlowStage, now: Time) {
        self.stage = stage;
        self.pace = Some((now, self.share().0));
    }
}

#[derive(Debug, thiserror::Error)]
#[error("an operator or another node has changed the case")]
pub struct Interrupted;

/// Fails with [`Interrupted`] once the run is not active, or this attempt has been overtaken.
pub async fn confirm(db: &Db, id: CaseId, attempt: Option<i64>) -> Result<()> {
    let FlowCase { status, progress, .. } = FlowCase::read(&mut db.read().await?, id).await?;
    anyhow::ensure!(status == CaseStatus::Active && attempt.is_none_or(|own| own == progress.attempt), Interrupted);
    Ok(())
}

pub fn steps(flow: &str) -> QueueName {
    QueueName::steps(&format!("flow/{flow}"))
}

/// With `whole`, also its first rejects.
pub async fn view(tx: &mut Tx, case: FlowCase, whole: bool) -> Result<Case> {
    let progress = case.progress.clone();
    let (done, all) = case.progress.share();
    let paced = progress.pace.filter(|(_, before)| {
        case.status == CaseStatus::Active && case.error.is_none() && done > *before && all > done
    });
    let forecast = paced.map(|(since, before)| {
        case.updated_at + case.updated_at.since(since).mul_f64((all - done) as f64 / (done - before) as f64)
    });
    let RunCounts { read, rejected, steps, destinations, .. } = progress.counts;
    let mut parameters = progress.parameters;
    parameters.values_mut().for_each(mask_json);
    let rejects = if whole { rejects::first(tx, case.id).await? } else { Vec::new() };
    let RunProgress { stage, ingestion, expected, .. } = progress;
    let detail =
        FlowDetail { stage, parameters, ingestion, expected, read, rejected, forecast, steps, destinations, rejects };
    Ok(case.view(CaseDetail::Flow(detail.into())))
}

/// What to know before an action.
pub fn consequence(case: &FlowCase, action: CaseAction) -> String {
    let RunProgress { stage, is_spilled, counts, .. } = &case.progress;
    let delivered = counts
        .destinations
        .iter()
        .map(|to| format!("{} has had {} of {}", to.to, thousands(to.delivered), counted(to.rows, "row")));
    match (action, *stage == FlowStage::Deliver, is_spilled) {
        (CaseAction::Cancel, ..) if case.progress.committing.is_some() => {
            "Its tables in another database may have got their rows. The rest are never delivered.".into()
        }
        _ if case.progress.committing.is_some() => "It goes on from where it is, and loads no table twice.".into(),
        (CaseAction::Cancel, true, _) => {
            format!("The rest of its rows are never delivered: {}.", Vec::from_iter(delivered).join("; "))
        }
        (CaseAction::Cancel, _, true) => "No destination gets a row. The calls that it has made stay made.".into(),
        (CaseAction::Cancel, ..) => "No destination gets a row.".into(),
        (_, true, _) => "It goes on delivering from where it is, and reads nothing again.".into(),
        (_, _, true) => "It goes on with the rows as it read them, and makes no call again that was answered.".into(),
        _ => "It has delivered nothing, and starts again from its source.".into(),
    }
}

/// Gives the case, saved with the status that the action leads to.
pub async fn act(tx: &mut EngineTx, id: CaseId, action: CaseAction) -> Result<FlowCase> {
    let mut case = FlowCase::lock(tx, id).await?.allowing(action)?;
    case.status = action.leads_to();
    (case.error, case.progress.outage_since) = (None, None);
    case.progress.attempt += 1;
    if let Some(spill) = case.progress.spill.filter(|_| action == CaseAction::Retry) {
        journal::forgive(tx, spill).await?;
    }
    save(tx, &mut case).await.map(|()| case)
}

/// A case that is resolved lets go of its spill, unless a retry needs it. It is then not pruned, nor is its ingestion.
pub async fn save(tx: &mut Tx, case: &mut FlowCase) -> Result<()> {
    if matches!(case.status, CaseStatus::Failed | CaseStatus::Cancelled) {
        count_calls(tx, case).await?;
    }
    if case.status.is_resolved() {
        let is_owing = case.status == CaseStatus::Failed && case.progress.is_under_way();
        let needed = [case.id].into_iter().chain(case.progress.ingestion).filter(|_| is_owing);
        prune::refer(tx, &[(case.id, needed.collect())]).await?;
        if !is_owing {
            Spill::release(tx, case.id).await?;
        }
    }
    Ok(case.save(tx).await?)
}

async fn count_calls(tx: &mut Tx, case: &mut FlowCase) -> Result<()> {
    let progress = &mut case.progress;
    let Some(spill) = progress.spill.filter(|_| progress.is_spilled) else { return Ok(()) };
    let open = Calls::among(&journal::of_spill(tx, spill).await?);
    progress.calls_at_end = Some(Calls { made: progress.counts.calls + open.made, ..open });
    if let Some(calls) = progress.calls() {
        calls.mention_in(&mut case.error);
    }
    Ok(())
}

/// The item of a failed case whose run has made calls.
pub fn remedy_after_calls(item: Attention, id: CaseId) -> Attention {
    let remedy = format!(
        "do not send or run its rows again: a retry goes on with them as it read them, and repeats no call that was answered. Rows that have been through all the steps keep their values, whatever you change in the flow. Mend the cause, or raise `tolerance` to get past rejected rows, then: batchq case retry {id}"
    );
    Attention { remedy, keys: None, ..item }
}

/// For an ingestion case: opens its run, or makes its earlier one active again.
pub async fn resume(
    tx: &mut EngineTx,
    ingestion: CaseId,
    run: Option<CaseId>,
    flow: &str,
    date: String,
) -> Result<CaseId> {
    let earlier = match run {
        Some(run) => FlowCase::find(tx, run).await?.filter(|case| case.name == flow || case.progress.is_under_way()),
        None => None,
    };
    match earlier.map(|case| (case.id, case.status)) {
        Some((id, CaseStatus::Failed)) => act(tx, id, CaseAction::Retry).await.map(|case| case.id),
        Some((id, CaseStatus::Stopped)) => act(tx, id, CaseAction::Reactivate).await.map(|case| case.id),
        Some((id, _)) => Ok(id),
        None => {
            let progress = RunProgress { ingestion: Some(ingestion), date, ..RunProgress::default() };
            Ok(FlowCase::open(tx, CaseKind::Flow, flow, CaseStatus::Active, &ingestion.to_string(), progress).await?.id)
        }
    }
}

/// For an ingestion case that is stopped, reactivated or cancelled: so is its run. A retry leaves it to [`resume`].
pub async fn follow(tx: &mut EngineTx, ingestion: CaseId, run: CaseId, action: CaseAction, anyway: bool) -> Result<()> {
    let Some(mut case) = FlowCase::find(tx, run).await? else { return Ok(()) };
    if action == CaseAction::Retry {
        case.progress.note_retry(anyway);
        return Ok(case.save(tx).await?);
    }
    let is_late = case.progress.has_delivered() || (case.status == CaseStatus::Active && case.progress.is_loading());
    anyhow::ensure!(
        !is_late || action == CaseAction::Reactivate,
        "{ingestion} is already loading its rows, and will end by itself"
    );
    if action.refusal(run, case.status).is_none() {
        act(tx, run, action).await?;
    }
    Ok(())
}

/// Those of a run that has not completed, if it may have made any.
pub fn unfinished_calls(run: &FlowCase) -> Option<Calls> {
    run.progress.calls().filter(|_| run.status != CaseStatus::Completed)
}
