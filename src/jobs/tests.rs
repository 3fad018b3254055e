//! The rules that depend on time, on a clock that the tests move.

use std::{path::Path, sync::Arc, time::Duration};

use super::{actions::act, view::view, *};
use crate::{
    config::Config,
    engine::{
        CaseRequest, CaseType, EngineTx, Workloads,
        cases::AnyCase,
        testing::{add_idle_node, drain},
    },
    model::{CaseAction, CaseDetail, CaseId, CaseStatus, DAY, JobDetail, JobForm, QueueName, Status},
    outside::AccessGroups,
    store::{Db, sql, testing::on_both_databases},
};

const HOUR: Duration = Duration::from_secs(3600);
const CONFIG: &str = "timezone = 'Asia/Tokyo'
    [jobs.fix]
    select = 'SELECT id AS key FROM accounts WHERE wanted = 1 ORDER BY id'
    handler = { sql = 'UPDATE accounts SET touches = touches + 1 WHERE id = CAST($1 AS BIGINT)' }";

/// One active case, and a node that works it when asked.
struct JobFixture {
    db: Db,
    groups: Arc<AccessGroups>,
    work: Workloads,
    case: CaseId,
}

impl JobFixture {
    /// It is noon in the configured zone.
    async fn new(db: Db, accounts: i64, form: JobForm) -> Self {
        let config = Arc::new(Config::parse(CONFIG, Path::new("/batchq.toml")).unwrap());
        db.advance_clock(db.now().next_at("12:00".parse().unwrap(), config.timezone).since(db.now()));
        db.run("CREATE TABLE accounts (id BIGINT PRIMARY KEY, wanted BIGINT DEFAULT 1, touches BIGINT DEFAULT 0)")
            .await;
        let groups = AccessGroups::new(&db, &config);
        let prepared = prepare(&groups, "fix", &form, db.now()).await.unwrap();
        let mut tx = EngineTx::begin(&db).await.unwrap();
        let fill = "WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < $1)
                    INSERT INTO accounts (id) SELECT id FROM n";
        tx.execute(sql!(fill, accounts)).await.unwrap();
        let case = create(&mut tx, prepared, CaseStatus::Active, "ops").await.unwrap();
        tx.commit().await.unwrap();
        Self { work: BatchJobs(groups.clone()).workloads(), db, groups, case }
    }

    async fn after(&self, time: Duration) -> (CaseStatus, JobDetail) {
        self.db.advance_clock(time);
        drain(&self.db, &self.work).await;
        let mut tx = self.db.read().await.unwrap();
        let case = AnyCase::read(&mut tx, self.case).await.unwrap();
        let case = view(&mut tx, self.groups.config(), case).await.unwrap();
        let CaseDetail::Job(detail) = case.detail else { panic!("not a job") };
        (case.status, *detail)
    }

    async fn now(&self) -> (CaseStatus, JobDetail) {
        self.after(Duration::ZERO).await
    }

    async fn act(&self, action: CaseAction, delete: &[Status]) {
        let mut tx = EngineTx::begin(&self.db).await.unwrap();
        let request = CaseRequest { delete, ..CaseRequest::new(self.case, action, "ops") };
        act(&mut tx, self.groups.config(), &request).await.unwrap();
        tx.commit().await.unwrap();
    }

    async fn change(&self, form: JobForm) {
        self.act(CaseAction::Stop, &[]).await;
        let prepared = prepare_change(&self.groups, self.case, None, &form, self.db.now()).await.unwrap();
        let mut tx = EngineTx::begin(&self.db).await.unwrap();
        change(&mut tx, self.case, prepared).await.unwrap();
        tx.commit().await.unwrap();
        self.act(CaseAction::Reactivate, &[]).await;
    }

    async fn count(&self, from: &str) -> i64 {
        self.db.read().await.unwrap().one(sql!(format!("SELECT count(*) FROM {from}"))).await.unwrap()
    }
}

/// One record every 100 seconds.
fn slow() -> JobForm {
    JobForm { rate: Some(0.01), records: Some(5), ..JobForm::default() }
}

const ONE_RECORD: Duration = Duration::from_secs(100);

async fn the_tracker_is_topped_up_as_the_rate_lets_records_go(db: Db) {
    let bench = JobFixture::new(db, 20, slow()).await;
    let (_, job) = bench.now().await;
    assert_eq!((job.tracker.completed, job.tracker.queued, job.remaining), (1, 5, 14));
    assert_eq!(bench.after(ONE_RECORD / 2).await.1.tracker.completed, 1);
    let (_, job) = bench.after(ONE_RECORD / 2).await;
    assert_eq!((job.tracker.completed, job.tracker.queued, job.remaining), (2, 5, 13));

    bench.change(JobForm { records: Some(12), ..JobForm::default() }).await;
    let (_, job) = bench.now().await;
    assert_eq!((job.tracker.completed, job.tracker.queued, job.remaining), (2, 12, 6));
}

async fn stop_and_off_hours_hold_back_what_is_already_queued(db: Db) {
    let bench = JobFixture::new(db, 20, JobForm { off_hours: Some("22:00-06:00".into()), ..slow() }).await;
    assert_eq!(bench.now().await.1.tracker.completed, 1);
    bench.act(CaseAction::Stop, &[]).await;
    assert_eq!(bench.after(HOUR * 11).await.1.tracker.completed, 1);
    bench.act(CaseAction::Reactivate, &[]).await;
    for hours in [0, 2, 4] {
        let (status, job) = bench.after(HOUR * hours).await;
        assert_eq!((status, job.tracker.completed, job.tracker.queued), (CaseStatus::Active, 1, 5));
    }
    assert_eq!(bench.after(HOUR).await.1.tracker.completed, 2);
}

async fn a_retry_that_was_confirmed_before_its_case_ended_is_passed_over(db: Db) {
    use crate::engine::records::bulk::{self, BulkAction, BulkOperation};
    use crate::model::{AuditId, RecordId, Seen, State};
    let bench = JobFixture::new(db, 1, JobForm::default()).await;
    bench.db.run("DROP TABLE accounts").await;
    bench.db.run("CREATE TABLE accounts AS SELECT 1 AS id, 1 AS wanted").await;
    assert_eq!(bench.now().await.1.tracker.failed, 1);
    let mut tx = bench.db.write().await.unwrap();
    let id: RecordId = tx.one(sql!("SELECT id FROM bq_tickets WHERE state = 'failed'")).await.unwrap();
    let retry = BulkOperation {
        action: BulkAction::Retry,
        note: None,
        not_before: None,
        rate: None,
        out_of_order: false,
        same_key: false,
        anyway: false,
    };
    let order = retry.place(&mut tx, "", "ops", AuditId(0), &[Seen(id, State::Failed, 1, 0)]).await.unwrap();
    tx.commit().await.unwrap();
    bench.act(CaseAction::Cancel, &[]).await;
    assert_eq!(bench.now().await.1.tracker.failed, 1);
    assert_eq!(bulk::result(&mut bench.db.read().await.unwrap(), order).await.unwrap(), (0, 1));
}

async fn the_forecast_counts_only_open_hours(db: Db) {
    let bench = JobFixture::new(db, 73, JobForm { off_hours: Some("13:00-09:00".into()), ..slow() }).await;
    let noon = bench.db.now();
    assert_eq!(bench.now().await.1.forecast, None);
    add_idle_node(&bench.db, QueueName::jobs()).await;
    // Two hours of work are left: one today, and one from nine tomorrow.
    let ends = bench.now().await.1.forecast.unwrap().since(noon);
    assert!((HOUR * 22..HOUR * 22 + ONE_RECORD).contains(&ends), "{ends:?}");
}

async fn an_active_case_picks_up_new_rows_and_does_none_twice(db: Db) {
    let bench = JobFixture::new(db, 250, JobForm::default()).await;
    assert_eq!(bench.now().await.1.tracker.completed, 250);
    bench.db.run("INSERT INTO accounts (id) VALUES (0), (1000)").await;
    let (status, job) = bench.after(HOUR).await;
    assert_eq!((status, job.tracker.completed), (CaseStatus::Active, 252));
    assert_eq!(bench.count("accounts WHERE touches = 1").await, 252);
}

async fn an_old_backlog_is_selected_anew(db: Db) {
    let bench = JobFixture::new(db, 5000, slow()).await;
    assert_eq!(bench.now().await.1.remaining, 4994);
    bench.db.run("UPDATE accounts SET wanted = 0 WHERE id BETWEEN 7 AND 4990").await;
    let (_, job) = bench.after(DAY).await;
    assert_eq!((job.tracker.completed, job.tracker.queued, job.remaining), (2, 5, 9));
    assert_eq!(bench.count("bq_records WHERE key = '7'").await, 0);
}

async fn auto_complete_at_a_time_reports_what_is_left_undone(db: Db) {
    let bench = JobFixture::new(db, 20, JobForm { auto_complete: Some("13:00".into()), ..slow() }).await;
    assert_eq!(bench.now().await.0, CaseStatus::Active);
    let (status, job) = bench.after(HOUR).await;
    assert_eq!(status, CaseStatus::PendingCompletion);
    assert_eq!(job.note.unwrap(), "left undone: 19 not processed");
    assert_eq!((job.tracker.completed, job.tracker.queued, job.tracker.cancelled), (1, 0, 5));
    assert_eq!(bench.after(HOUR).await.1.tracker.completed, 1);
}

async fn after_the_keep_days_completed_rows_go_and_their_total_stays(db: Db) {
    let form = JobForm { auto_complete: Some("when-done".into()), keep_days: Some(2), ..JobForm::default() };
    let bench = JobFixture::new(db, 30, form).await;
    bench.db.run("CREATE UNIQUE INDEX clash ON accounts (touches) WHERE touches = 1 AND id < 3").await;
    let (status, before) = bench.now().await;
    assert_eq!((status, before.note.as_deref()), (CaseStatus::PendingCompletion, Some("left undone: 1 Failed")));
    assert_eq!(bench.after(DAY * 2 - HOUR).await.0, CaseStatus::PendingCompletion);
    assert_eq!(bench.count("bq_records").await, 30);
    let (status, after) = bench.after(HOUR).await;
    assert_eq!((status, after.tracker, after.tracker.completed), (CaseStatus::Completed, before.tracker, 29));
    assert_eq!(bench.count("bq_records").await, 1);
    assert_eq!(bench.count("bq_job_keys").await, 0);
}

async fn a_node_finishes_clearing_up_after_a_big_case(db: Db) {
    let bench = JobFixture::new(db, 11_000, JobForm { records: Some(10_500), ..slow() }).await;
    assert_eq!(bench.now().await.1.tracker.queued, 10_500);
    bench.act(CaseAction::Cancel, &[]).await;
    assert_eq!(bench.count("bq_job_sweeps").await, 1);
    let (status, job) = bench.after(HOUR).await;
    assert_eq!((status, job.tracker.completed, job.tracker.cancelled), (CaseStatus::Cancelled, 1, 10_500));
    for table in ["bq_job_sweeps", "bq_job_keys", "bq_stops"] {
        assert_eq!(bench.count(table).await, 0, "{table}");
    }
}

on_both_databases!(
    a_retry_that_was_confirmed_before_its_case_ended_is_passed_over,
    the_tracker_is_topped_up_as_the_rate_lets_records_go,
    stop_and_off_hours_hold_back_what_is_already_queued,
    the_forecast_counts_only_open_hours,
    an_active_case_picks_up_new_rows_and_does_none_twice,
    an_old_backlog_is_selected_anew,
    auto_complete_at_a_time_reports_what_is_left_undone,
    after_the_keep_days_completed_rows_go_and_their_total_stays,
    a_node_finishes_clearing_up_after_a_big_case,
);
