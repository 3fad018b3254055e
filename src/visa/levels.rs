//! Service levels: a goal and a deadline for each assignment, each of which escalates once.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::disputes;
use crate::{
    config::{Config, Escalation, Limit, ServiceLevel},
    engine::{BATCH, Destination, EngineTx, NewRecord, TaskState},
    model::{Assignment, Dispute, DisputeKey, Time},
    rules::CalendarSpan,
    store::{self, Db, Lock, Tx, rows, sql},
};

/// The goal and the deadline.
pub(super) fn limits(config: &Config, assignment: &Assignment, assigned_at: Time) -> [Option<Time>; 2] {
    let Some(level) = config.service_levels.get(assignment) else { return [None; 2] };
    let ready = level.ready_at(config, assigned_at);
    [Limit::Goal, Limit::Deadline].map(|limit| level.reached(config, limit, ready))
}

/// How many disputes have been at `assignment` for longer than `limit`, counting to `max`.
pub async fn past(
    tx: &mut Tx,
    config: &Config,
    assignment: &Assignment,
    level: &ServiceLevel,
    limit: CalendarSpan,
    max: i64,
) -> store::Result<i64> {
    let select = "SELECT count(*) FROM (SELECT 1 FROM bq_disputes
                  WHERE assignment = $1 AND escalated IN (0, 1, 2) AND assigned_at <= $2 LIMIT $3) AS late";
    tx.one(sql!(select, assignment, level.assigned_by(config, limit, tx.now()), max)).await
}

/// When the first dispute at each assignment reaches each limit.
pub(super) async fn timers(tx: &mut Tx, config: &Config) -> store::Result<Vec<Time>> {
    let mut timers = Vec::new();
    for assignment in config.service_levels.keys() {
        for passed in [0_i64, 1] {
            let first = "SELECT min(assigned_at) FROM bq_disputes WHERE assignment = $1 AND escalated = $2";
            let first: Option<Time> = tx.one(sql!(first, assignment, passed)).await?;
            timers.extend(first.into_iter().flat_map(|at| limits(config, assignment, at)).flatten());
        }
    }
    Ok(timers)
}

pub(super) async fn escalate(db: Db, config: Arc<Config>) -> Result<TaskState> {
    let mut escalated = false;
    for (assignment, level) in &config.service_levels {
        for limit in [Limit::Goal, Limit::Deadline] {
            escalated |= escalate_past(&db, &config, assignment, level, limit).await?;
        }
    }
    Ok(TaskState::busy_if(escalated))
}

async fn escalate_past(
    db: &Db,
    config: &Config,
    assignment: &Assignment,
    level: &ServiceLevel,
    limit: Limit,
) -> Result<bool> {
    // Without a goal, that passes in silence at the deadline.
    let Some(span) = level.span(limit).or(level.deadline) else { return Ok(false) };
    let passed_before = i64::from(limit == Limit::Deadline);
    let select = format!(
        "SELECT {} FROM bq_disputes d WHERE assignment = $1 AND escalated = $2 AND assigned_at <= $3 LIMIT $4",
        disputes::COLUMNS
    );
    let select = sql!(select, assignment, passed_before, level.assigned_by(config, span, db.now()), BATCH);
    if db.read().await?.all::<Dispute>(select.clone()).await?.is_empty() {
        return Ok(false);
    }
    let mut tx = EngineTx::begin(db).await?;
    disputes::lock(&mut tx, Lock::Exclusive).await?;
    let late: Vec<Dispute> = tx.all(select).await?;
    let raised =
        rows!(&late, |d| { visa_case_number: d.key.visa_case_number, role: d.key.role, escalated: passed_before + 1 });
    tx.execute(raised.update("bq_disputes", 2)).await?;
    if let Some(queue) = level.escalation(limit).and_then(Escalation::queue) {
        let records = late.iter().map(|dispute| {
            let DisputeKey { visa_case_number, role } = dispute.key;
            let at = level.reached(config, limit, level.ready_at(config, dispute.assigned_at));
            let payload = json!({
                "visa_case_number": visa_case_number, "role": role, "assignment": dispute.assignment,
                "passed": limit.to_string(), "at": at, "dispute": disputes::with_all_fields(dispute.clone(), config),
            });
            NewRecord::new(Some(visa_case_number.to_string()), payload.to_string())
        });
        tx.enqueue(&Destination::messages(config, queue.clone(), "service level"), records.collect()).await?;
    }
    tx.commit().await?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        model::{DAY, Role, VisaCaseNumber},
        store::{Json, testing::on_both_databases},
        visa::{PlannedMove, VisaTables, disputes::StoredDispute, resume::new_dispute},
    };

    const CONFIG: &str = "[queues.late]\nhandler = { sql = 'SELECT 1' }\n[service_levels.ReviewPreArb]
        delay = '1d'\ngoal = '2d'\ndeadline = '5d'\non_goal = 'late'\non_deadline = 'late'";

    async fn each_limit_escalates_once_unless_the_dispute_moves_on(db: Db) {
        let config = Arc::new(Config::parse(CONFIG, "batchq.toml".as_ref()).unwrap());
        let key = |number| DisputeKey { visa_case_number: VisaCaseNumber(number), role: Role::Issuer };
        let waiting = [1, 2].map(|n| StoredDispute::new(new_dispute(key(n), "ReviewPreArb".into(), db.now())));
        let mut tx = db.write().await.unwrap();
        disputes::save(&mut tx, &waiting, &[]).await.unwrap();
        tx.commit().await.unwrap();
        let escalated_after = async |days: u32| {
            db.advance_clock(DAY * days);
            while escalate(db.clone(), config.clone()).await.unwrap() == TaskState::Busy {}
            let select = sql!("SELECT key, payload FROM bq_records ORDER BY key, id");
            let records: Vec<(String, Json<Value>)> = db.read().await.unwrap().all(select).await.unwrap();
            Vec::from_iter(records.iter().map(|(key, Json(it))| format!("{key} {}", it["passed"].as_str().unwrap())))
        };

        assert!(escalated_after(2).await.is_empty());
        assert_eq!(escalated_after(1).await, ["1 goal", "2 goal"]);
        let mut tx = EngineTx::begin(&db).await.unwrap();
        let tables = VisaTables::new(&config);
        let act = PlannedMove::new(&mut tx, &config, &tables, key(2), "decline-pre-arbitration").await.unwrap();
        act.record(&mut tx, &config, "ops1", None).await.unwrap();
        tx.commit().await.unwrap();
        assert_eq!(escalated_after(3).await, ["1 goal", "1 deadline", "2 goal"]);
        assert_eq!(escalated_after(30).await.len(), 3);
    }

    on_both_databases!(each_limit_escalates_once_unless_the_dispute_moves_on);
}
