//! Service levels: a goal and a deadline for each assignment, each of which escalates once.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::json;

use super::disputes;
use crate::{
    config::{Config, ServiceLevel},
    engine::{BATCH, Destination, Duty, DutyState, NewRecord, Txn},
    model::{Assignment, Dispute, DisputeKey, QueueName, Time},
    rules::Span,
    store::{self, Db, Lock, Tx, rows, sql},
};

/// The goal and the deadline.
pub(super) fn limits(config: &Config, assignment: &Assignment, assigned_at: Time) -> [Option<Time>; 2] {
    let level = config.service_levels.get(assignment);
    level.map_or([None; 2], |level| {
        [level.goal, level.deadline].map(|limit| Some(reached(config, level, limit?, assigned_at)))
    })
}

fn reached(config: &Config, level: &ServiceLevel, limit: Span, assigned_at: Time) -> Time {
    let after = |start, span: Span| span.after(start, config.calendar(level.calendar.as_ref()), config.timezone);
    after(after(assigned_at, level.delay), limit)
}

/// Those that were assigned by then have reached the limit.
fn assigned_by(config: &Config, level: &ServiceLevel, limit: Span, now: Time) -> Time {
    let before = |end, span: Span| span.before(end, config.calendar(level.calendar.as_ref()), config.timezone);
    if level.delay == Span::default() { before(now, limit) } else { before(before(now, limit), level.delay) }
}

/// How many disputes have been at `assignment` for longer than `limit`, counting to `most`.
pub async fn past(
    tx: &mut Tx,
    config: &Config,
    assignment: &Assignment,
    level: &ServiceLevel,
    limit: Span,
    most: i64,
) -> store::Result<i64> {
    let select = "SELECT count(*) FROM (SELECT 1 FROM bq_disputes
                  WHERE assignment = $1 AND escalated IN (0, 1, 2) AND assigned_at <= $2 LIMIT $3) AS late";
    tx.one(sql!(select, assignment, assigned_by(config, level, limit, tx.now()), most)).await
}

pub(super) struct Escalations {
    pub db: Db,
    pub config: Arc<Config>,
}

/// The goal or the deadline of one assignment.
struct Limit<'a> {
    assignment: &'a Assignment,
    name: &'a str,
    /// The value of `escalated` before it has passed.
    step: i64,
    level: &'a ServiceLevel,
    after: Span,
    queue: Option<&'a QueueName>,
}

#[async_trait]
impl Duty for Escalations {
    fn name(&self) -> String {
        "service levels".into()
    }

    async fn run(&self) -> Result<DutyState> {
        let mut escalated = false;
        for (assignment, level) in &self.config.service_levels {
            // Without a goal, the first step passes in silence at the deadline.
            let limits = [
                ("goal", level.goal.or(level.deadline), &level.on_goal),
                ("deadline", level.deadline, &level.on_deadline),
            ];
            for (step, (name, limit, queue)) in (0..).zip(limits) {
                if let Some(limit) = limit {
                    let limit = Limit { assignment, name, step, level, after: limit, queue: queue.as_ref() };
                    escalated |= self.escalate(&limit).await?;
                }
            }
        }
        Ok(DutyState::busy_if(escalated))
    }
}

impl Escalations {
    async fn escalate(&self, limit: &Limit<'_>) -> Result<bool> {
        let select = format!(
            "SELECT {} FROM bq_disputes d WHERE assignment = $1 AND escalated = $2 AND assigned_at <= $3 LIMIT $4",
            disputes::COLUMNS
        );
        let select = sql!(
            select,
            limit.assignment,
            limit.step,
            assigned_by(&self.config, limit.level, limit.after, self.db.now()),
            BATCH
        );
        if self.db.read().await?.all::<Dispute>(select.clone()).await?.is_empty() {
            return Ok(false);
        }
        let mut tx = Txn::begin(&self.db).await?;
        disputes::lock(&mut tx, Lock::Exclusive).await?;
        let late: Vec<Dispute> = tx.all(select).await?;
        let raised =
            rows!(&late, |d| { visa_case_number: d.key.visa_case_number, role: d.key.role, escalated: limit.step + 1 });
        tx.execute(raised.update("bq_disputes", 2)).await?;
        if let Some(queue) = limit.queue {
            let records = late.iter().map(|dispute| {
                let DisputeKey { visa_case_number, role } = dispute.key;
                let payload = json!({
                    "visa_case_number": visa_case_number, "role": role, "assignment": dispute.assignment,
                    "passed": limit.name, "at": reached(&self.config, limit.level, limit.after, dispute.assigned_at),
                    "dispute": disputes::with_all_fields(dispute.clone(), &self.config),
                });
                NewRecord::new(Some(visa_case_number.to_string()), payload.to_string())
            });
            tx.enqueue(&Destination::messages(&self.config, queue.clone(), "service level"), records.collect()).await?;
        }
        tx.commit().await?;
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{DAY, Role, VisaCaseNumber},
        store::testing::on_both_databases,
        visa::{Act, Tables, disputes::Stored, resume::new_dispute},
    };

    const CONFIG: &str = "[queues.late]\nhandler = { sql = 'SELECT 1' }\n[service_levels.ReviewPreArb]
        delay = '1d'\ngoal = '2d'\ndeadline = '5d'\non_goal = 'late'\non_deadline = 'late'";

    async fn each_limit_escalates_once_unless_the_dispute_moves_on(db: Db) {
        let config = Arc::new(Config::parse(CONFIG, "batchq.toml".as_ref()).unwrap());
        let key = |number| DisputeKey { visa_case_number: VisaCaseNumber(number), role: Role::Issuer };
        let waiting = [1, 2].map(|n| Stored::new(new_dispute(key(n), "ReviewPreArb".into(), db.now())));
        let mut tx = db.write().await.unwrap();
        disputes::save(&mut tx, &waiting, &[]).await.unwrap();
        tx.commit().await.unwrap();
        let duty = Escalations { db: db.clone(), config: config.clone() };
        let escalated_after = async |days: u32| {
            db.advance_clock(DAY * days);
            while duty.run().await.unwrap() == DutyState::Busy {}
            let select = sql!("SELECT key, payload FROM bq_records ORDER BY key, id");
            let records: Vec<(String, store::Json<serde_json::Value>)> =
                db.read().await.unwrap().all(select).await.unwrap();
            records
                .iter()
                .map(|(key, payload)| format!("{key} {}", payload.0["passed"].as_str().unwrap()))
                .collect::<Vec<_>>()
        };

        assert!(escalated_after(2).await.is_empty());
        assert_eq!(escalated_after(1).await, ["1 goal", "2 goal"]);
        let mut tx = Txn::begin(&db).await.unwrap();
        let act = Act::new(&mut tx, &config, &Tables::new(&config), key(2), "decline-pre-arbitration").await.unwrap();
        act.record(&mut tx, &config, "ops1", None).await.unwrap();
        tx.commit().await.unwrap();
        assert_eq!(escalated_after(3).await, ["1 goal", "1 deadline", "2 goal"]);
        assert_eq!(escalated_after(30).await.len(), 3);
    }

    on_both_databases!(each_limit_escalates_once_unless_the_dispute_moves_on);
}
