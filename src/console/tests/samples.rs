//! A morning with a few things wrong.

use std::time::Duration;

use crate::model::*;

pub fn now() -> Time {
    "2026-12-25T07:02:11Z".parse().unwrap()
}

pub fn ago(minutes: u64) -> Time {
    now() - Duration::from_secs(minutes * 60)
}

fn in_days(days: u32) -> Option<Time> {
    Some("2026-12-25T00:00:00Z".parse::<Time>().unwrap() + DAY * days)
}

fn stop() -> Stop {
    Stop { by: "ops2".into(), at: ago(3 * 24 * 60), reason: Some("INC-2291".into()), with_all: false }
}

pub fn attention() -> Vec<Attention> {
    let item = |rule: Rule, message: &str, target| {
        let standing = Standing { since: ago(181), ..Standing::default() };
        Attention { standing, ..rule.warning("", message.into(), "", target) }
    };
    let failed = "3,000 failed records in 3 causes; the nearest dispute deadline is in 2 days";
    let stranded = "BQ-1042: page 3 was not marked as read, so 50 records wait";
    let case = "BQ-1042".parse().unwrap();
    let stopped = "visa-acquirer has been stopped for 3 days (ops2: INC-2291)";
    let queue = "visa-acquirer".into();
    vec![
        item(Rule::FailedRecords, failed, Target::Failures(None))
            .critical_if(true)
            .in_console("mend the cause, then R retries")
            .offering(Intent::requeue(RecordFilter { failed: true, ..RecordFilter::default() })),
        item(Rule::StrandedRecords, stranded, Target::Case(case))
            .in_console("R marks and queues them now")
            .offering(Intent::Case(case, CaseAction::Retry)),
        item(Rule::QueueStopped, stopped, Target::Queue(QueueName::clone(&queue)))
            .in_console("A reactivates it")
            .offering(Intent::Reactivate(Switch::Queue(queue))),
    ]
}

pub fn node(number: i64) -> Node {
    Node {
        id: NodeId(number),
        name: format!("batch{number}:4410"),
        types: Vec::new(),
        version: "0.1.0".into(),
        alive: true,
        started_at: ago(600),
        heartbeat_at: now(),
        queues: vec!["visa-issuer".into(), QueueName::jobs()],
        tasks: Vec::new(),
        host: format!("batch{number}"),
        config: NodeConfig::default(),
        troubles: Vec::new(),
    }
}

fn times(median_seconds: f64, p95_seconds: f64) -> Option<Percentiles> {
    Some(Percentiles { count: 3300, median_seconds, p95_seconds })
}

pub fn queue(name: &str, waiting: i64, failed: i64, running: bool) -> Queue {
    Queue {
        waits: None,
        name: name.into(),
        status: if running { Activity::Active } else { Activity::Stopped },
        stopped: (!running).then(stop),
        resumes_at: None,
        waiting,
        running: running.into(),
        held: 0,
        failed,
        completed: 48_211,
        oldest: Some(ago(if running { 1 } else { 3 * 24 * 60 })),
        rate: if running { 41.0 } else { 0.0 },
        recent: vec![0, 10, 40, 150, 205, 180, 90, 60, 120, 200, 205, 170],
        seconds_to_drain: running.then_some(waiting / 41),
        drains_at: None,
        running_since: None,
        waiting_time: times(3.1, 8.4),
        running_time: times(0.012, 0.04),
        tuned_until: None,
        tuning: None,
        speed: Speed::default(),
        due: waiting,
        nodes: 2,
        settings: Some(QueueSettings {
            max_running: None,
            threads: 1,
            max_attempts: 2,
            retry_delay: "1m".into(),
            timeout: "30s".into(),
            off_hours: None,
            rate: None,
        }),
    }
}

pub fn failure(cause: &str, count: i64, queue: &str, due: Option<u32>, example: &str) -> FailureGroup {
    FailureGroup {
        cause: cause.into(),
        count,
        queues: vec![queue.into()],
        first_seen: ago(300),
        last_seen: ago(181),
        growing: due.is_none(),
        nearest_deadline: due.and_then(in_days),
        example: example.into(),
    }
}

fn case(id: &str, name: &str, status: CaseStatus, error: Option<&str>, detail: CaseDetail) -> Case {
    let id: CaseId = id.parse().unwrap();
    Case {
        id,
        kind: id.kind,
        name: name.into(),
        status,
        error: error.map(Into::into),
        created_by: "scheduler".into(),
        created_at: ago(182),
        updated_at: ago(181),
        resolved_at: status.is_resolved().then(|| ago(181)),
        detail,
        notes: Vec::new(),
    }
}

/// A BatchQ case of so many full pages, of which the third was not marked.
pub fn read(id: &str, queue_type: &str, pages: i64) -> Case {
    let counts = |pages: i64, failed: i64| PageCounts {
        items: 50 * pages,
        saved: 48 * pages,
        duplicates: 2 * pages,
        ignored: 0,
        marked: 50 * (pages - failed),
        mark_failed: 50 * failed,
        queued: 48 * (pages - failed),
    };
    let page = |page: i64| Page {
        page,
        pass: 1,
        counts: counts(1, (page == 3).into()),
        marked_as_read: if page == 3 { Mark::Failed } else { Mark::Yes },
        ignored_reasons: [].into(),
        sids: (page * 50..page * 50 + 50).map(Sid).collect(),
    };
    let error = (pages >= 3).then_some("Visa did not answer the mark of page 3 in 30s");
    let visa = VisaDetail {
        connection: "issuer".into(),
        role: Role::Issuer,
        queue_type: queue_type.into(),
        stage: ReadStage::Done,
        totals: counts(pages, error.is_some().into()),
        pages: Some((1..=pages).map(page).collect()),
    };
    let status = if error.is_some() { CaseStatus::Failed } else { CaseStatus::Completed };
    case(id, &format!("issuer/{queue_type}"), status, error, CaseDetail::Visa(visa))
}

pub fn job(id: &str, name: &str, status: CaseStatus) -> Case {
    let parameters = JobParameters {
        set: Default::default(),
        records: 100,
        source: None,
        immediate: false,
        access_group: Some("crm".into()),
        off_hours: "12:00-14:00".parse().ok(),
        auto_complete: Some(AutoComplete::WhenDone),
        keep_days: 30,
        rate: None,
        max_failures: Some(500),
    };
    let tracker =
        Tracker { queued: 100, completed: 133_800, skipped: 391, failed: 12, investigate: 7, ..Tracker::default() };
    let forecast = (status == CaseStatus::Active).then(|| now() + Duration::from_secs(9500));
    let job = JobDetail {
        halt: None,
        parameters,
        tracker,
        remaining: 65_690,
        forecast,
        note: None,
        tuning: None,
        working_since: None,
        left: 65_790,
        speed: Speed::default(),
    };
    case(id, name, status, None, CaseDetail::Job(Box::new(job)))
}

pub fn ingestion(id: &str, status: CaseStatus, stage: IngestStage) -> Case {
    let run = |stage, read, rejected| StageRun {
        stage,
        started_at: ago(182),
        ended_at: Some(ago(181)),
        read,
        rejected,
        inserted: 0,
        updated: 0,
        deleted: 0,
    };
    let failed = status == CaseStatus::Failed;
    let reject = Reject { file: "customers_1.csv".into(), line: 212, reason: "9 columns where 8 were expected".into() };
    let ingest = IngestDetail {
        warnings: Vec::new(),
        records: None,
        flow_run: None,
        steps: Vec::new(),
        destinations: Vec::new(),
        rows: None,
        listener: "customer-drop".into(),
        process_type: Some("CustomerIngestion".into()),
        stage,
        expected: Some(1300),
        stages: if failed { vec![run(IngestStage::Check, 0, 0), run(IngestStage::Stage, 1299, 1)] } else { Vec::new() },
        awaited: if failed { Vec::new() } else { vec!["customers_2.tok".into()] },
        files_in: failed.then(|| "/srv/drop/error/IN-4".into()),
        rejects: failed.then_some(reject).into_iter().collect(),
    };
    let error = failed.then_some("customers_1.csv has 699 records, and the manifest says 700");
    case(id, "customer-drop/daily.xml", status, error, CaseDetail::Ingest(Box::new(ingest)))
}

pub fn listener() -> Listener {
    Listener {
        name: "customer-drop".into(),
        kind: "manifest".into(),
        source: "/srv/drop".into(),
        status: Activity::Active,
        queue: None,
        stopped: None,
        error: None,
        received: 12,
        last_at: None,
        expected_by: None,
        refused: 0,
        last_refusal: None,
    }
}

pub fn schedule(name: &str) -> Schedule {
    let run = Run {
        missed_slots: Vec::new(),
        slot: Some(ago(182)),
        fired_at: ago(182),
        missed: 2,
        requested_by: None,
        case: "BQ-1041".parse().ok(),
        record: None,
        status: Some(CaseStatus::Completed.to_string()),
        error: None,
        ended_at: Some(ago(181)),
        seconds: Some(60.0),
    };
    Schedule {
        name: name.into(),
        status: Activity::Active,
        stopped: None,
        timing: "every 4h".into(),
        in_words: "every 4h".into(),
        warning: None,
        next_runs: [58, 298, 538].map(|minutes| now() + Duration::from_secs(minutes * 60)).into(),
        next_run: Some(now() + Duration::from_secs(58 * 60)),
        last_run: Some(run.clone()),
        runs: Some(vec![run]),
    }
}

pub fn record(id: i64) -> Record {
    let key = (1_000_482_000 + id).to_string();
    Record {
        priority: Priority::default(),
        id: RecordId(id),
        kind: RecordKind::Visa,
        queue: "visa-issuer".into(),
        case: "BQ-1041".parse().ok(),
        status: Status::RetryLimitExceeded,
        state: State::Failed,
        waiting: None,
        attempts: 2,
        edits: 0,
        cause: Some("dispute-not-found".into()),
        error: Some(format!("no issuer dispute {key}")),
        key: Some(key),
        note: None,
        sid: Some(Sid(9000 + id)),
        marked_as_read: Some(Mark::Yes),
        page: Some(1),
        deadline: in_days(2),
        queued_by: None,
        access_group: None,
        created_at: ago(182),
        updated_at: ago(181),
    }
}

pub fn record_detail(record: Record) -> RecordDetail {
    let attempt = |number| Attempt {
        attempt: Some(number),
        at: ago(183 - number.unsigned_abs()),
        node: "batch1:4410".into(),
        cause: "dispute-not-found".into(),
        error: record.error.clone().unwrap_or_default(),
    };
    let payload = serde_json::json!({"VisaCaseNumber": record.key, "AccountNumber": "****1111", "DaysToAct": 2});
    RecordDetail {
        failed_attempts: vec![attempt(1), attempt(2)],
        payload,
        record,
        result: Default::default(),
        came_from: None,
        original_payload: None,
        notes: Vec::new(),
        followed_by: Vec::new(),
        origin: None,
        running: None,
        last_output: Vec::new(),
    }
}

pub fn dispute(number: i64, merchant: &str) -> Dispute {
    Dispute {
        key: DisputeKey { visa_case_number: VisaCaseNumber(number), role: Role::Issuer },
        condition: Some("13.2".into()),
        assignment: "ReviewDisputeResponse".into(),
        member_case_number: None,
        amount: Some("42.50".into()),
        currency: Some("840".into()),
        merchant: Some(merchant.into()),
        reason: Some("Cancelled Recurring".into()),
        arn: None,
        retrieval_reference_number: None,
        case_status: Some("Dispute Declined".into()),
        respond_by: in_days(27),
        flagged: false,
        flag_reason: None,
        last_four: Some("1111".into()),
        fields: Default::default(),
        assigned_at: ago(181),
        updated_at: ago(181),
    }
}

pub fn dispute_detail(dispute: Dispute) -> DisputeDetail {
    let step = Move {
        sid: Some(Sid(9001)),
        record: Some(RecordId(1)),
        action: "RecordResponse".into(),
        from: Some("AwaitDisputeResponse".into()),
        to: dispute.assignment.clone(),
        at: ago(181),
        by: None,
        reason: None,
    };
    let actions = vec!["AcceptLiability".into(), "FilePreArb".into()];
    DisputeDetail { dispute, history: vec![step], actions, goal: None, deadline: None, notes: Vec::new() }
}

pub fn receipt() -> RequeueReceipt {
    RequeueReceipt {
        id: RequeueId(1),
        by: "ops1".into(),
        at: now(),
        what: "900 records with cause dispute-not-found".into(),
        total: 900,
        pending: 300,
        completed: 590,
        failed_again: 8,
        skipped: 2,
        not_before: None,
        rate: None,
    }
}

pub fn audit_entry() -> AuditEntry {
    let Stop { by, at, reason, .. } = stop();
    let action = "stop".into();
    let target = "queue visa-acquirer".into();
    let result = "Stopped visa-acquirer".into();
    AuditEntry { id: AuditId(1), at, user: by, action, target, reason, result, records: None }
}

pub fn work(dispute: &Dispute) -> WorkItem {
    let actions = dispute_detail(dispute.clone()).actions;
    let why = dispute.assignment.to_string();
    let item = WorkItem::new(Subject::Dispute(dispute.key), why, ago(181), dispute.respond_by, actions);
    WorkItem { amount: dispute.amount.clone(), currency: dispute.currency.clone(), ..item }
}

pub fn hit(dispute: &Dispute) -> Hit {
    let subject = Subject::Dispute(dispute.key);
    let status = dispute.assignment.to_string();
    let summary = dispute.merchant.clone().unwrap();
    Hit { subject, matched: "amount".into(), status, summary, story: Some(subject.id()) }
}

pub fn report() -> Report {
    let totals = Figures { queued: 4200, processed: 3300, failed: 1200, requeued: 300, ..Figures::default() };
    let disputes = |outcome: &str, age, count, amount: &str| DisputeFigures {
        outcome: outcome.into(),
        age,
        currency: Some("USD".into()),
        count,
        amount: amount.into(),
        without_amount: 0,
    };
    Report {
        since: ago(1442),
        until: ago(2),
        warning: None,
        read: 4200,
        totals,
        queues: vec![QueueFigures {
            queue: "visa-issuer".into(),
            figures: totals,
            waiting_time: times(3.1, 8.4),
            running_time: times(0.012, 0.04),
        }],
        runs: Vec::new(),
        disputes: vec![disputes("won", None, 31, "2310.75"), disputes("open", Some("0-7 days"), 402, "38114.20")],
        service_levels: vec![LevelFigures { assignment: "ReviewDisputeResponse".into(), met: 40, missed: 2 }],
        operators: vec![OperatorFigures { user: "ops2".into(), action: "record retry".into(), times: 1, records: 300 }],
    }
}

pub fn graphs(reach: Reach) -> Graphs {
    let point = |at: i64| Point {
        at: ago(59 - at.unsigned_abs()),
        processed: at % 20 * 9,
        backlog: 600 - at * 10,
        failed: i64::from(at == 30),
    };
    Graphs { reach, queue: None, points: (0..60).map(point).collect() }
}

pub fn in_flight() -> InFlight {
    InFlight {
        id: RecordId(7),
        queue: "notify".into(),
        node: "batch1:4410".into(),
        seconds: 360,
        timeout_seconds: Some(3600.0),
        started_at: ago(6),
        attempt: 1,
        key: Some("ACC-17".into()),
        case: None,
        doing: "process 5120: ./notify.sh".into(),
        usual_seconds: Some(0.04),
    }
}

pub fn output() -> RecordOutput {
    let InFlight { id, attempt, started_at, doing, .. } = in_flight();
    let text: String = (1..=40).map(|number| format!("try {number}: the gateway is busy\n")).collect();
    let attempts = vec![AttemptOutput { claim: 1, attempt, started_at, doing, written: text.len() as i64, text }];
    RecordOutput { id, status: Status::InProgress, is_live: true, running: Some(in_flight()), attempts }
}

pub fn map() -> Vec<MapPart> {
    let part = |kind: PartKind, name, to: &[(&str, Option<&'static str>)], waiting, failed| MapPart {
        job: None,
        part: kind.named(name),
        to: to.iter().map(|&(name, label)| MapEdge { to: PartKind::Queue.named(name), label }).collect(),
        waiting,
        failed,
        status: Some(Activity::Active),
        is_worst: failed == 1800,
    };
    vec![
        part(PartKind::Visa, "issuer", &[("visa-issuer", None)], 0, 0),
        part(PartKind::Listener, "customer-drop", &[("notify", Some("if failed"))], 1, 1),
        part(PartKind::Queue, "visa-issuer", &[("notify", Some("outcomes"))], 134, 1200),
        part(PartKind::Queue, "notify", &[], 100, 1800),
    ]
}

pub fn outlooks() -> Vec<Outlook> {
    let at = |minutes: u32| now() + MINUTE * minutes;
    let late = Outlook {
        name: "fix-currency".into(),
        kind: PartKind::Job,
        case: "BJ-7".parse().ok(),
        is_going: true,
        starts: ago(182),
        ends: Some(at(158)),
        finish_by: Some(at(118)),
        is_late: true,
        halted: None,
        basis: "65,790 records left, at its pace".into(),
        later: Vec::new(),
        is_frequent: false,
        reach: HOUR * 12,
    };
    let due = Outlook {
        name: "interest".into(),
        kind: PartKind::Schedule,
        case: None,
        is_going: false,
        starts: at(238),
        ends: Some(at(330)),
        finish_by: Some(at(478)),
        is_late: false,
        ..late.clone()
    };
    vec![late, due]
}
