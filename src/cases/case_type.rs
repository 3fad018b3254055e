//! Users' own types, as one type of case.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{
    attention, calendars,
    context::UserCases,
    definitions, edit,
    mover::Mover,
    needs, operate,
    session::{CaseSession, Opened},
    stored::{StoredCase, Waiting},
    view,
};
use crate::{
    config::{CaseConfig, Config},
    engine::{
        CaseApi, CaseRequest, CaseType, CaseTypes, EngineTx, RecordEdit, Workloads,
        cases::{AnyCase, places},
        maintenance::{prune, verify::Invariant},
        task_fn,
    },
    model::{Attention, Case, CaseId, CaseKind, Node, and_others, counted},
    store::{Db, Tx},
};

impl UserCases {
    pub fn new(db: &Db, config: &Arc<Config>, others: CaseTypes) -> Self {
        let calendars = calendars::version(config);
        Self { db: db.clone(), config: config.clone(), definitions: Default::default(), calendars, others }
    }

    /// It goes as far as its first wait. `anyway` passes over a case that its key has had.
    pub async fn open_one(
        &self,
        tx: &mut EngineTx,
        name: &str,
        data: Value,
        by: &str,
        anyway: bool,
    ) -> Result<(CaseId, Opened)> {
        let new = self.prepare(name, by.into(), data);
        let mut session = CaseSession::begin(tx, self).await?;
        let opened = session.open_and_advance(name, new, anyway).await?;
        session.finish().await.map(|()| opened)
    }

    /// Gives where it now stands, in words.
    pub async fn take_action(
        &self,
        tx: &mut EngineTx,
        id: CaseId,
        action: &str,
        data: Option<Value>,
        by: &str,
    ) -> Result<String> {
        let mut session = CaseSession::begin(tx, self).await?;
        let mut case = session.take(id).await?;
        session.act_for_person(&mut case, action, data, by).await?;
        let standing = standing(&case.row);
        session.put(case);
        session.finish().await.map(|()| standing)
    }

    /// It changes whenever the case's step, its stay there or its data does, and when a record of it or of one of its
    /// subcases is edited.
    pub async fn version(&self, tx: &mut Tx, id: CaseId) -> Result<i64> {
        StoredCase::read(tx, id).await.map(|case| case.progress.version)
    }

    /// Where it stands, in words.
    pub async fn standing(&self, tx: &mut Tx, id: CaseId) -> Result<String> {
        StoredCase::read(tx, id).await.map(|case| standing(&case))
    }

    /// Whether a change to its data needs a second person, because its present step did.
    pub async fn is_approved(&self, tx: &mut Tx, id: CaseId) -> Result<bool> {
        Ok(self.load(tx, vec![id]).await?.pop().is_some_and(|case| case.is_approved(&self.config)))
    }

    /// A sentence for each type that has open cases with other steps than those of `config`.
    pub async fn outdated(&self, config: &Config) -> Result<Vec<(String, String)>> {
        let outdated = needs::outdated(&mut self.db.read().await?, config).await?;
        let sentence = |(name, count): (String, i64)| {
            let cases = counted(count, "open case");
            let has = if count == 1 { "has" } else { "have" };
            let words = format!(
                "{cases} of {name} still {has} the old steps; see: batchq case migrate --type {name} --dry-run"
            );
            (name, words)
        };
        Ok(outdated.into_iter().map(sentence).collect())
    }
}

fn standing(StoredCase { id, status, progress, error, .. }: &StoredCase) -> String {
    let place =
        progress.outcome.as_ref().map_or_else(|| format!("at {}", progress.step), |outcome| format!("as {outcome}"));
    format!("{id} is {status}, {place}{}", error.as_ref().map(|error| format!(": {error}")).unwrap_or_default())
}

#[async_trait]
impl CaseType for UserCases {
    fn kind(&self) -> CaseKind {
        CaseKind::User
    }

    fn points(&self) -> Vec<crate::sandbox::Point> {
        super::coverage::points(&self.config)
    }

    fn workloads(&self) -> Workloads {
        let pause = prune::pause(self.config.retention);
        let pruner = task_fn("pruning cases' steps", pause, &self.db, definitions::prune_unused);
        Workloads { tasks: vec![Arc::new(Mover::new(self.clone())), pruner], ..Workloads::default() }
    }

    /// For a schedule, each of whose runs is meant to have a case.
    async fn open(&self, tx: &mut EngineTx, name: &str, data: Value, by: &str) -> Result<CaseId> {
        Ok(self.open_one(tx, name, data, by, true).await?.0)
    }

    async fn views(&self, tx: &mut Tx, cases: Vec<AnyCase>, whole: bool) -> Result<Vec<Case>> {
        let mut views = Vec::new();
        for case in cases {
            views.push(view::view(tx, self, case.typed()?, whole).await?);
        }
        view::add_columns(tx, &self.config, &mut views).await?;
        Ok(views)
    }

    async fn describe(&self, tx: &mut Tx, request: &CaseRequest<'_>) -> Result<(Vec<String>, Vec<String>)> {
        let case = self.read(tx, request.case).await?;
        operate::describe(tx, self, &case, request).await
    }

    async fn act(&self, tx: &mut EngineTx, request: &CaseRequest<'_>) -> Result<String> {
        let mut session = CaseSession::begin(tx, self).await?;
        let mut case = session.take(request.case).await?;
        session.operate(&mut case, request).await?;
        session.put(case);
        session.finish().await?;
        let case = StoredCase::read(tx, request.case).await?;
        let mut words = standing(&case);
        if case.status.is_resolved() {
            if let Waiting::Task(Some(record)) = case.progress.waiting {
                words += &format!(". Record {record} is running; it may finish, and is not tried again");
            }
            let going = places::working_subcases(tx, case.id).await?;
            if let Some((first, _)) = going.first() {
                words += &format!(". Its subcase {first} goes on{}", and_others(going.len()));
            }
        }
        Ok(words)
    }

    async fn attention(&self, tx: &mut Tx, nodes: &[Node]) -> Result<Vec<Attention>> {
        attention::look(tx, self, nodes).await
    }

    async fn describe_edit(&self, tx: &mut Tx, edit: &RecordEdit) -> Result<Vec<String>> {
        Ok(edit::carry(tx, self, edit, "").await?.warnings)
    }

    async fn apply_edit(&self, tx: &mut EngineTx, edit: &RecordEdit, by: &str) -> Result<()> {
        if edit.case.is_none() {
            return Ok(());
        }
        let mut session = CaseSession::begin(tx, self).await?;
        for case in edit::carry(session.tx, self, edit, by).await?.cases {
            session.put(case);
        }
        session.finish().await
    }

    async fn describe_reload(&self, tx: &mut Tx, new: &Config) -> Result<Vec<String>> {
        needs::warnings(tx, self, new).await
    }

    /// Its steps were checked as the configuration was read.
    async fn check(&self) -> Vec<(String, Result<String>)> {
        // The database has a line of its own.
        let outdated = self.outdated(&self.config).await.unwrap_or_default();
        let line = |(name, case): (&String, &Arc<CaseConfig>)| {
            let steps = counted(case.steps.0.len() as i64, "step");
            let old = String::from_iter(
                outdated.iter().filter(|(own, _)| own == name).map(|(_, words)| format!("; {words}")),
            );
            (format!("case type {name}"), Ok(format!("{steps}; its ids start with {}{old}", case.prefix)))
        };
        self.config.cases.iter().map(line).collect()
    }

    fn books(&self) -> Vec<Invariant> {
        places::checks().into_iter().chain([definitions::books()]).collect()
    }
}
