//! Receipts at the moments that a test of whole processes cannot aim at, and users' queues on a moved clock.

use std::{path::Path, sync::Arc, time::Duration};

use tempfile::TempDir;

use super::*;
use crate::{
    config::Config,
    engine::{Claimed, Destination, EngineTx, Handler, NewRecord, Outcome, Stale, Ticket, Work, testing::drain},
    model::QueueName,
    outside::AccessGroups,
    store::{
        Db, sql,
        testing::{self, on_both_databases},
    },
};

const HOUR: Duration = Duration::from_secs(3600);
const CONFIG: &str = "timezone = 'UTC'
    [access_groups.crm]
    database = 'sqlite://crm.db'
    receipts = true
    [queues.touch]
    access_group = 'crm'
    handler = { sql = 'UPDATE accounts SET touches = touches + 1 WHERE id = $1' }
    off_hours = '22:00-06:00'";

struct HandlerFixture {
    db: Db,
    crm: Db,
    groups: Arc<AccessGroups>,
}

impl HandlerFixture {
    /// It is noon. Account 2 refuses to be touched, and there is no account 3.
    async fn new(db: Db, folder: &Path) -> Self {
        db.advance_clock(db.now().next_at("12:00".parse().unwrap(), crate::model::Zone::UTC).since(db.now()));
        std::fs::File::options().append(true).create(true).open(folder.join("crm.db")).unwrap();
        let groups = AccessGroups::new(&db, &Arc::new(Config::parse(CONFIG, &folder.join("batchq.toml")).unwrap()));
        let crm = groups.database(Some("crm")).await.unwrap().db;
        crm.run("CREATE TABLE IF NOT EXISTS accounts (id INT PRIMARY KEY, touches INT, locked INT CHECK (touches * locked = 0))").await;
        crm.run("INSERT OR IGNORE INTO accounts VALUES (1, 0, 0), (2, 0, 1)").await;
        let mut tx = EngineTx::begin(&db).await.unwrap();
        let records = ["1", "2", "3"].map(|key| NewRecord::new(Some(key.into()), "{}".into()));
        tx.enqueue(&Destination::new("touch".into(), crate::model::RecordKind::Message), records.into()).await.unwrap();
        tx.commit().await.unwrap();
        Self { db, crm, groups }
    }

    /// The records as a worker with this claim would hold them.
    async fn claim(&self, number: i64) -> Vec<Claimed> {
        let mut tx = self.db.write().await.unwrap();
        tx.execute(sql!("UPDATE bq_tickets SET claim = $1", number)).await.unwrap();
        let tickets = sql!(format!("SELECT {} FROM bq_tickets t ORDER BY id", Ticket::COLUMNS));
        let mut tickets: Vec<Ticket> = tx.all(tickets).await.unwrap();
        tickets.iter_mut().for_each(|ticket| ticket.state = crate::model::State::Running);
        tx.commit().await.unwrap();
        tickets
            .into_iter()
            .map(|ticket| Claimed {
                permit: None,
                reached: None,
                kept_by: None,
                replay: None,
                ticket,
                payload: "{}".into(),
                case: None,
                access_group: None,
                waited: Default::default(),
                transcript: Default::default(),
            })
            .collect()
    }

    /// Runs the handler and settles nothing, as a node does that dies at that moment.
    async fn handle(&self, record: &Claimed) -> anyhow::Result<Outcome> {
        let config = self.groups.config().queue(&QueueName::from("touch")).handler.unwrap();
        let handler = UsersHandler::new(&self.groups, &config, "queues.test".into());
        let records = std::slice::from_ref(record);
        Ok(handler.in_group(Some("crm")).handle(&mut Work::new(&self.db, HOUR, records), records).await?.remove(0))
    }

    async fn drain(&self) {
        drain(&self.db, &queues(&self.groups)).await;
    }

    async fn numbers(&self, select: &'static str) -> Vec<i64> {
        self.crm.read().await.unwrap().all(sql!(select)).await.unwrap()
    }

    async fn touches(&self) -> Vec<i64> {
        self.numbers("SELECT touches FROM accounts ORDER BY id").await
    }
}

async fn a_record_that_is_run_again_keeps_its_first_outcome_unless_it_failed(db: Db) {
    let folder = TempDir::new().unwrap();
    let bench = HandlerFixture::new(db, folder.path()).await;
    let records = bench.claim(1).await;
    assert!(matches!(bench.handle(&records[0]).await, Ok(Outcome::Completed { .. })));
    assert!(matches!(bench.handle(&records[1]).await, Ok(Outcome::Failed(_))));
    assert!(matches!(bench.handle(&records[2]).await, Ok(Outcome::Skipped { .. })));

    bench.crm.run("UPDATE accounts SET locked = 0").await;
    bench.drain().await;
    assert_eq!(bench.touches().await, [1, 1]);
    let states: Vec<String> =
        bench.db.read().await.unwrap().all(sql!("SELECT state FROM bq_tickets ORDER BY id")).await.unwrap();
    assert_eq!(states, ["completed", "completed", "skipped"]);
    assert_eq!(bench.numbers("SELECT count(*) FROM batchq_receipts").await, [0]);
}

async fn a_frozen_node_changes_nothing_after_the_receipts_are_swept(db: Db) {
    let folder = TempDir::new().unwrap();
    let bench = HandlerFixture::new(db, folder.path()).await;
    let frozen = bench.claim(1).await;
    bench.drain().await;
    assert!(bench.handle(&frozen[0]).await.unwrap_err().is::<Stale>());
    assert_eq!(bench.touches().await, [1, 0]);
}

async fn two_installations_keep_their_receipts_apart(db: Db) {
    let folder = TempDir::new().unwrap();
    let first = HandlerFixture::new(db, folder.path()).await;
    first.handle(&first.claim(1).await[0]).await.unwrap();
    HandlerFixture::new(testing::sqlite(folder.path()).await, folder.path()).await.drain().await;
    first.drain().await;
    assert_eq!(first.touches().await, [2, 0]);
}

async fn a_queue_rests_in_its_off_hours(db: Db) {
    let folder = TempDir::new().unwrap();
    let bench = HandlerFixture::new(db, folder.path()).await;
    for (hours, touches) in [(10, 0), (7, 0), (1, 1)] {
        bench.db.advance_clock(HOUR * hours);
        bench.drain().await;
        assert_eq!(bench.touches().await[0], touches);
    }
}

on_both_databases!(
    a_record_that_is_run_again_keeps_its_first_outcome_unless_it_failed,
    a_frozen_node_changes_nothing_after_the_receipts_are_swept,
    two_installations_keep_their_receipts_apart,
    a_queue_rests_in_its_off_hours,
);
