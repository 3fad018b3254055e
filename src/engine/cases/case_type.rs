//! What the rest of batchq asks of a kind of case. Nothing above the workloads needs to know which kind it has.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{AnyCase, CaseRow};
use crate::{
    config::Config,
    engine::{EngineTx, Ticket, Workloads, maintenance::verify::Invariant},
    model::{Attention, Case, CaseAction, CaseId, CaseKind, CaseStatus, Node, RecordId, Status, Time},
    sandbox::CoveragePoint,
    store::Tx,
};

#[async_trait]
pub trait CaseType: Send + Sync {
    fn kind(&self) -> CaseKind;

    /// The queues, schedules and periodic tasks that move its cases on.
    fn workloads(&self) -> Workloads;

    /// Refuses a node of these types that could only fail the work.
    fn is_ready(&self, _node_types: &[String]) -> Result<()> {
        Ok(())
    }

    /// Adds to the data whatever takes time to learn. No transaction is open yet.
    async fn examine(&self, _name: &str, data: Vec<Value>) -> Result<Vec<Value>> {
        Ok(data)
    }

    /// Opens an active case of the definition with this name.
    async fn open(&self, _tx: &mut EngineTx, _name: &str, _data: Value, _by: &str) -> Result<CaseId> {
        bail!("{} cases are opened only by their own schedules", self.kind())
    }

    /// Many at once, because the console lists them every second. `whole` adds what only one case is shown with.
    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>>;

    /// The case that an operator's action on this one is really for.
    fn owner(&self, case: AnyCase) -> Result<CaseId> {
        Ok(case.id)
    }

    /// The other cases that a retry of this one is for too. The plan pins them.
    async fn taken_along(&self, _tx: &mut Tx, _case: CaseId) -> Result<Vec<CaseId>> {
        Ok(Vec::new())
    }

    /// The details and the warnings of a confirmation. The case's status allows the action.
    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)>;

    /// Checks the status again, under lock, and gives the result in words.
    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String>;

    /// Its cases that have failed, cannot go on, or wait for a node.
    async fn attention(&self, tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>>;

    /// For a case that waits for this one. `None` while its work goes on.
    async fn ending(&self, _tx: &mut Tx, case: AnyCase) -> Result<Option<Ending>> {
        Ok(Ending::of(&case, false))
    }

    /// For the retry of its parent: how a subcase that has ended badly would go on. An error says why it cannot.
    async fn describe_resume(&self, tx: &mut Tx, case: AnyCase) -> Result<String> {
        ensure!(case.status == CaseStatus::Failed, "{} is {}, and cannot go on", case.id, case.status);
        let (details, warnings) = self.describe(tx, &CaseRequest::new(case.id, CaseAction::Retry, "")).await?;
        Ok(format!("{} is retried. {}", case.id, [details, warnings].concat().join(" ")))
    }

    /// Has it go on with what failed, and repeat nothing.
    async fn resume(&self, tx: &mut EngineTx, case: CaseId, by: &str) -> Result<()> {
        self.act(tx, &CaseRequest::new(case, CaseAction::Retry, by)).await.map(drop)
    }

    /// Whether anything may have come of this locked subcase yet.
    async fn has_begun(&self, _tx: &mut EngineTx, _case: AnyCase) -> Result<bool> {
        Ok(true)
    }

    /// The warnings of an edit's confirmation; an error refuses the edit. Every type is asked about every record.
    async fn describe_edit(&self, _tx: &mut Tx, _edit: &RecordEdit) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Carries an edit into whatever else holds the payload. It commits with the edit, and no lane is locked yet.
    async fn apply_edit(&self, _tx: &mut EngineTx, _edit: &RecordEdit, _by: &str) -> Result<()> {
        Ok(())
    }

    /// The warnings of a confirmation that dismisses or cancels these records: what has been done for them, and stays.
    async fn describe_giving_up(&self, _tx: &mut Tx, _records: &[RecordId]) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The warnings of a reload's confirmation: what going over to `new` would do to the unfinished work.
    async fn describe_reload(&self, _tx: &mut Tx, _new: &Config) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// For `batchq check`: each thing that was tried, and what was found.
    async fn check(&self) -> Vec<(String, Result<String>)>;

    /// For `batchq verify`.
    fn books(&self) -> Vec<Invariant> {
        Vec::new()
    }

    /// For a scenario's clock: the times at which its periodic tasks have something to do. Some may have passed.
    async fn timers(&self, _tx: &mut Tx) -> Result<Vec<Time>> {
        Ok(Vec::new())
    }

    /// The steps, branches and rules that a scenario can reach.
    fn points(&self) -> Vec<CoveragePoint> {
        Vec::new()
    }
}

pub struct CaseRequest<'a> {
    pub case: CaseId,
    /// Those that were [`CaseType::taken_along`] when the plan was made.
    pub others: Vec<CaseId>,
    pub action: CaseAction,
    /// For finalising: the records to delete.
    pub delete: &'a [Status],
    /// For a retry: a duplicate file is loaded, an old one may overwrite newer rows, a subcase that cannot go on is
    /// opened anew, and a step's result replaces a field.
    pub anyway: bool,
    pub by: &'a str,
    pub reason: Option<&'a str>,
}

impl<'a> CaseRequest<'a> {
    pub fn new(case: CaseId, action: CaseAction, by: &'a str) -> Self {
        Self { case, others: Vec::new(), action, delete: &[], anyway: false, by, reason: None }
    }
}

/// An operator's change to a record's payload.
pub struct RecordEdit {
    pub ticket: Ticket,
    pub case: Option<CaseId>,
    pub old: Value,
    pub new: Value,
}

pub struct Ending {
    pub result: Value,
    pub failure: Option<String>,
}

impl Ending {
    /// `is_done` counts a case that is not resolved as ended.
    pub fn of<P>(case: &CaseRow<P>, is_done: bool) -> Option<Self> {
        let has_failed = matches!(case.status, CaseStatus::Failed | CaseStatus::Cancelled);
        let why = case.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        let failure = has_failed.then(|| format!("{} is {}{why}", case.id, case.status));
        (is_done || case.status.is_resolved())
            .then(|| Self { result: json!({ "case": case.id, "status": case.status }), failure })
    }
}

#[derive(Clone)]
pub struct CaseTypes(pub Vec<Arc<dyn CaseType>>);

impl CaseTypes {
    pub fn of(&self, kind: CaseKind) -> Result<&Arc<dyn CaseType>> {
        self.0.iter().find(|known| known.kind() == kind).with_context(|| format!("there are no {kind} cases"))
    }

    pub async fn describe_giving_up(&self, tx: &mut Tx, records: &[RecordId]) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for case_type in &self.0 {
            warnings.extend(case_type.describe_giving_up(tx, records).await?);
        }
        Ok(warnings)
    }
}
