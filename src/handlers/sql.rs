//! The `sql` handler: its statements are one unit for each record, and many records share a transaction.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::{
    HandlerInput, JudgedAnswer, Setting,
    kind::HandlerImpl,
    select::statements,
    sql_batch::{BatchFault, SqlBatch},
    sql_receipts::{self, Keeping},
};
use crate::{
    config::{OnCondition, SqlConfig},
    engine::{BATCH, Failure, Outcome, Work},
    model::{Backoff, sql_text::starts_with},
    outside::{Database, lock_order},
    rules::Shape,
    sandbox,
    store::{Db, DbQuestion, Described, Parameters},
};

const FIRST_BATCH: usize = 16;
/// How often a transaction is run again at once after a serialisation failure or a deadlock.
const MAX_CONFLICTS: u32 = 8;
/// A random share of it is waited, so that two who have met do not meet again.
const AFTER_CONFLICT: Backoff = Backoff::doubling(Duration::from_millis(2), Duration::from_millis(256));

/// As far as its first word shows.
fn changes_rows(statement: &str) -> bool {
    starts_with(statement, &["insert", "update", "delete", "merge", "replace"])
}

pub struct Statements {
    config: SqlConfig,
    /// In each access group, until a statement fails there.
    described: Mutex<HashMap<Option<String>, Vec<Described>>>,
    batch_size: AtomicUsize,
    /// It has had to use receipts.
    commits_apart: AtomicBool,
    /// A permit of its own, so that no other queue's slow statements can keep it out of a database.
    permit: Arc<Semaphore>,
}

#[async_trait]
impl HandlerImpl for Statements {
    fn batch_size(&self) -> usize {
        self.batch_size.load(Relaxed)
    }

    fn takes_followers(&self, setting: Setting<'_>) -> bool {
        setting.settings.is_none_or(|group| group.database.is_none())
    }

    fn commits_with_outcomes(&self, setting: Setting<'_>) -> bool {
        self.takes_followers(setting) && !self.commits_apart.load(Relaxed)
    }

    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)> {
        let database = setting.groups.database(setting.group).await?;
        let mut result = Shape::nothing();
        let mut may_create = false;
        for text in &self.config.statements {
            result = match database.db.describe(text, self.parameters()).await {
                Ok(Described { columns, .. }) if columns.is_empty() && starts_with(text, &["call"]) => Shape::UNKNOWN,
                Ok(described) => result.or(Shape::of(described.columns)),
                Err(error) if may_create || (error.needs_types() && self.config.params.is_some()) => Shape::UNKNOWN,
                Err(error) => bail!("the statement is refused: {error}"),
            };
            may_create |= starts_with(text, &["create"]);
        }
        let advice = database.receipts_advice().await?;
        if let Some(advice) = advice.as_ref().filter(|_| self.config.statements.iter().any(|text| changes_rows(text))) {
            bail!("{advice}");
        }
        let remark = match database.is_own {
            true => "SQL that commits with its record",
            false if advice.is_some() => "SQL that needs no receipt as long as it changes nothing",
            false if database.receipts.is_some() => "SQL that commits with a receipt",
            false => "SQL without receipts: the statement must be safe to repeat, or take out receipts = false",
        };
        Ok((remark.into(), result))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        Ok(statements(&self.config.statements, self.values(setting, input)?))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        if let Some(&input) = all.first().filter(|_| sandbox::is_on()) {
            if let Some(reply) = setting.ask_stub(input, || self.show(setting, input))? {
                return Ok(vec![setting.judge_reply(input, reply, Value::Null)]);
            }
            // On SQLite it would reach another file.
            if self.config.statements.iter().flat_map(|text| text.split(';')).any(|text| starts_with(text, &["attach"]))
            {
                sandbox::forbid(|| "attach a database".into())?;
            }
        }
        let answers = self.apply(setting, work, all).await?;
        if answers.iter().any(JudgedAnswer::has_failed) {
            self.described.lock().await.clear();
        }
        // Claims about as many as fit into a turn, and leaves the rest to other threads.
        let size = if answers.len() < all.len() { answers.len() } else { self.batch_size().max(answers.len() * 2) };
        self.batch_size.store(size.clamp(1, BATCH), Relaxed);
        Ok(answers)
    }

    async fn rehearse(&self, setting: Setting<'_>, all: &[HandlerInput<'_>], limit: Duration) -> Result<Vec<Outcome>> {
        let db = setting.groups.database(setting.group).await?.db.at_its_own_level();
        let mut batch = self.batch(setting, &db, all, limit).await;
        loop {
            if let Some(answers) = batch.pass(&mut db.write().await?).await? {
                return Ok(answers.into_iter().map(|answer| answer.outcome).collect());
            }
        }
    }
}

impl Statements {
    pub fn new(config: SqlConfig) -> Self {
        Self {
            config,
            described: Mutex::default(),
            batch_size: FIRST_BATCH.into(),
            commits_apart: false.into(),
            permit: Semaphore::new(1).into(),
        }
    }

    fn parameters(&self) -> Parameters {
        self.config.params.as_ref().map_or(Parameters::Usual, |params| Parameters::Own(params.len()))
    }

    fn values(&self, setting: Setting, input: HandlerInput) -> Result<Vec<Value>, Failure> {
        let Some(params) = &self.config.params else {
            return Ok(vec![input.key.into(), input.payload.into(), input.known_as.0.into()]);
        };
        let scope = setting.scope(input);
        Ok(params.iter().map(|param| param.value(&scope)).collect::<Result<_, _>>()?)
    }

    async fn batch<'a>(
        &'a self,
        setting: Setting<'a>,
        db: &Db,
        all: &[HandlerInput<'a>],
        limit: Duration,
    ) -> SqlBatch<'a> {
        let statements = self.config.statements.iter().map(String::as_str).zip(self.described(db, setting.group).await);
        let mut batch = SqlBatch::new(statements.collect(), setting, limit);
        all.iter().for_each(|&input| batch.add(input, self.values(setting, input)));
        batch
    }

    /// Where the database cannot say, the values' own types are used, and running the statement shows what is wrong.
    async fn described(&self, db: &Db, group: Option<&str>) -> Vec<Described> {
        if let Some(assumed) = db.driver().assume(self.parameters()) {
            return vec![assumed; self.config.statements.len()];
        }
        let mut kept = self.described.lock().await;
        let group = group.map(String::from);
        if let Some(all) = kept.get(&group) {
            return all.clone();
        }
        let mut all = Vec::new();
        let mut is_sure = true;
        for text in &self.config.statements {
            let described = db.describe(text, self.parameters()).await;
            is_sure &= !described.as_ref().is_err_and(|error| error.is_outage());
            all.push(described.unwrap_or_default());
        }
        kept.extend(is_sure.then(|| (group, all.clone())));
        all
    }

    async fn apply(
        &self,
        setting: Setting<'_>,
        work: &mut Work,
        all: &[HandlerInput<'_>],
    ) -> Result<Vec<JudgedAnswer>> {
        let database = match setting.groups.database(setting.group).await {
            Ok(database) => database,
            Err(error) => return Ok(vec![Failure::on_the_way(Failure::UNAVAILABLE, error).into()]),
        };
        let permit = self.permit_in(&database).await?;
        let followers = setting.records.iter().filter(|record| record.is_follower()).count();
        let is_several = all.len() - followers > 1;
        let mut batch = self.batch(setting, &database.db, all, work.timeout()).await;
        batch.followers = followers;
        work.move_to(if database.is_own { &database.db } else { setting.groups.own() }, permit);
        if database.is_own && !work.tx().await?.ask(DbQuestion::IsStricter).await? {
            loop {
                match batch.pass(work.tx().await?).await? {
                    Some(answers) => return Ok(answers),
                    None => work.roll_back(),
                }
            }
        }
        // Our own statements cannot share a transaction of a stricter level, so there too a receipt does instead.
        work.roll_back();
        self.commits_apart.store(true, Relaxed);
        let records = &setting.records[..setting.records.len() - followers];
        batch.leave_followers();
        let can_investigate = setting.handler.conditions.iter().any(|(name, _)| *name == OnCondition::Investigate);
        let mut expected = sql_receipts::of_calls(all);
        expected.extend(sql_receipts::of_records(setting.groups.own(), records, can_investigate).await?);
        let keeping = match Keeping::open(&database, expected, setting.needs_result).await {
            Ok(keeping) => keeping,
            Err(error) if error.is::<Failure>() && is_several => return Ok(Vec::new()),
            Err(error) => return Ok(vec![error.downcast::<Failure>()?.into()]),
        };
        let db = database.db.at_its_own_level();
        let mut conflicts = 0;
        loop {
            let error = match batch.commit_in(&db, &keeping).await {
                Ok(answers) => return Ok(answers),
                Err(BatchFault::OwnDb(error)) => return Err(error),
                // They come back one at a time, so they meet others less, and an outage fails records slowly.
                Err(_) if is_several => return Ok(Vec::new()),
                Err(BatchFault::NoReceipts(failure)) => return Ok(vec![failure.into()]),
                Err(BatchFault::UserDb(error)) => error,
            };
            let failure = match error {
                _ if error.is_conflict() && conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                    tokio::time::sleep(AFTER_CONFLICT.after_failures(conflicts).mul_f64(fastrand::f64())).await;
                    continue;
                }
                _ if error.is_conflict() => Failure::new("sql-conflict", error).excused(),
                _ if error.is_lock_timeout() => lock_order::failure("the database", &error),
                _ if error.is_read_only() => Failure::new(Failure::UNAVAILABLE, error).excused(),
                _ if database.is_own && error.is_outage() => return Err(error.into()),
                _ => Failure::on_the_way(if error.is_outage() { Failure::UNAVAILABLE } else { "sql-error" }, error),
            };
            return Ok(vec![failure.into()]);
        }
    }

    async fn permit_in(&self, database: &Database) -> Result<OwnedSemaphorePermit> {
        let has_room = !database.db.spec().has_one_writer && !database.is_capped;
        Ok(tokio::select! {
            biased;
            permit = self.permit.clone().acquire_owned(), if has_room => permit,
            permit = database.permits.clone().acquire_owned() => permit,
        }?)
    }
}
