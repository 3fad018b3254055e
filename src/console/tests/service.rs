//! A stand-in for the service.

use super::samples::{self, *};
use crate::console::feed::Answer;
use crate::model::*;

#[derive(Default)]
pub struct Service {
    pub now: Time,
    pub attention: Vec<Attention>,
    pub nodes: Vec<Node>,
    pub queues: Vec<Queue>,
    pub listeners: Vec<Listener>,
    pub schedules: Vec<Schedule>,
    pub failures: Vec<FailureGroup>,
    pub receipts: Vec<Receipt>,
    pub cases: Vec<Case>,
    pub records: Vec<Record>,
    pub disputes: Vec<Dispute>,
    pub audit: Vec<AuditEntry>,
    /// The answer to everything, while it is set.
    pub refusal: Option<Refusal>,
}

impl Service {
    pub fn empty() -> Self {
        Self { now: samples::now(), ..Self::default() }
    }

    pub fn busy() -> Self {
        Self {
            attention: attention(),
            nodes: vec![node(1), node(2)],
            queues: vec![
                queue("visa-issuer", 134, 1200, true),
                queue("visa-acquirer", 2740, 0, false),
                queue("notify", 100, 1800, true),
            ],
            listeners: vec![listener()],
            schedules: vec![schedule("issuer/AWAITING_ACTION_BQ_DISPUTE"), schedule("issuer/INCOMING_BQ_RECALLS")],
            failures: vec![
                failure("http-timeout", 1800, "notify", None, "no answer in 30 s"),
                failure("dispute-not-found", 900, "visa-issuer", Some(2), "no issuer dispute 1000482211"),
                failure("no-resume-rule", 300, "visa-issuer", Some(9), "no rule for 'Appeal Filed' at AwaitRuling"),
            ],
            receipts: vec![receipt()],
            cases: vec![
                job("BJ-6", "close-dormant", CaseStatus::Stopped),
                job("BJ-7", "fix-currency", CaseStatus::Active),
                ingestion("IN-3", CaseStatus::Active, IngestStage::Check),
                ingestion("IN-4", CaseStatus::Failed, IngestStage::Error),
                read("BQ-1040", "INCOMING_BQ_RECALLS", 0),
                read("BQ-1041", "INCOMING_BQ_ARBITRATIONS", 1),
                read("BQ-1042", "AWAITING_ACTION_BQ_DISPUTE", 4),
            ],
            records: (1..=900).map(record).collect(),
            disputes: vec![dispute(1_000_482_001, "Streamly"), dispute(1_000_482_002, "東京ストア")],
            audit: vec![audit_entry()],
            ..Self::empty()
        }
    }

    pub fn answer(&self, request: Request) -> Answer {
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        Ok(match request {
            Request::Health => {
                Reply::Health(Health { now: self.now, attention: self.attention.clone(), nodes: self.nodes.clone() })
            }
            Request::Queues => Reply::Queues(self.queues.clone()),
            Request::Listeners => Reply::Listeners(self.listeners.clone()),
            Request::Schedules => Reply::Schedules(self.schedules.clone()),
            Request::Schedule(name) => Reply::Schedule(find(&self.schedules, |schedule| schedule.name == name)?),
            Request::Failures => Reply::Failures(self.failures.clone()),
            Request::Flows => Reply::Flows(Vec::new()),
            Request::Steps => Reply::Steps(Vec::new()),
            Request::Receipts => Reply::Receipts(self.receipts.clone()),
            Request::JobChoices => Reply::JobChoices(JobChoices {
                parameters: Vec::new(),
                jobs: vec!["close-dormant".into(), "fix-currency".into()],
                access_groups: vec!["crm".into()],
            }),
            Request::Cases(filter, paging) => {
                let of_kind = |case: &Case| filter.kind.is_none_or(|kind| kind == case.kind);
                Reply::Cases(page(&self.cases, paging, |case| case.id, of_kind))
            }
            Request::Case(id) => Reply::Case(find(&self.cases, |case| case.id == id)?),
            Request::Records(filter, paging) => {
                let found =
                    |record: &Record| record.key.as_ref().unwrap().contains(filter.search.as_deref().unwrap_or(""));
                Reply::Records(page(&self.records, paging, |record| record.id, found))
            }
            Request::Record(id) => Reply::Record(record_detail(find(&self.records, |record| record.id == id)?)),
            Request::Disputes(_, paging) => Reply::Disputes(page(&self.disputes, paging, |row| row.key, |_| true)),
            Request::Dispute(key) => Reply::Dispute(dispute_detail(find(&self.disputes, |row| row.key == key)?)),
            Request::Audit(_, paging) => Reply::Audit(page(&self.audit, paging, |entry| entry.id, |_| true)),
            Request::Find(text) => Reply::Found(Story {
                case: None,
                disputes: vec![dispute_detail(find(&self.disputes, |row| {
                    row.key.visa_case_number.to_string() == text
                })?)],
                records: vec![record_detail(find(&self.records, |record| record.key.as_ref() == Some(&text))?)],
            }),
            Request::Search(text) => {
                let fits =
                    |row: &&Dispute| row.key.visa_case_number.to_string() == text || row.amount.as_ref() == Some(&text);
                Reply::Hits(self.disputes.iter().filter(fits).map(samples::hit).collect())
            }
            Request::Errors(cause) => {
                let group = |error: &str| ErrorGroup {
                    cause: cause.clone(),
                    count: 150,
                    error: error.into(),
                    example: error.into(),
                };
                let errors: &[&str] = if cause.as_str() == "no-resume-rule" {
                    &["no rule for 'Appeal Filed'", "no rule for 'Withdrawn'"]
                } else {
                    &["#"]
                };
                Reply::Errors(errors.iter().copied().map(group).collect())
            }
            Request::Work => Reply::Work(self.disputes.iter().map(samples::work).collect()),
            Request::Count(listing) => {
                Reply::Count(if listing == Listing::Work { self.disputes.len() } else { self.records.len() } as i64)
            }
            Request::Report(_) => Reply::Report(samples::report()),
            Request::Graphs(reach, _) => Reply::Graphs(samples::graphs(reach)),
            Request::Approvals | Request::Approval(_) | Request::Touched(_) => Reply::Approvals(Vec::new()),
            Request::ExportRows(_, _, rows) => Reply::Done(Done::saying(format!("Wrote {} rows", rows.len()))),
            Request::Prepare(intent) => Reply::Plan(plan(intent)?),
            Request::DryRun(_) => Reply::DryRun(dry_run()),
            Request::Perform { plan, .. } => Reply::Done(Done {
                message: format!("Done: {}", plan.title),
                requeue: matches!(plan.intent, Intent::Retry(..)).then_some(RequeueId(1)),
                case: "BJ-6".parse().ok(),
                ..Done::default()
            }),
            Request::Export(_, format) => {
                Reply::Done(Done { message: format!("Wrote list.{format}"), ..Done::default() })
            }
        })
    }
}

fn find<T: Clone>(rows: &[T], wanted: impl Fn(&T) -> bool) -> Result<T, Refusal> {
    rows.iter().find(|row| wanted(row)).cloned().ok_or(Refusal { message: "nothing has that id".into(), field: None })
}

fn page<T: Clone, K: Ord + Copy>(
    rows: &[T],
    paging: Paging<K>,
    key: fn(&T) -> K,
    matches: impl Fn(&T) -> bool,
) -> Vec<T> {
    let mut rows: Vec<&T> = rows.iter().filter(|row| matches(row)).collect();
    if paging.order == Direction::Descending {
        rows.reverse();
    }
    let beyond = |row: &&T| match (paging.after, paging.order) {
        (None, _) => true,
        (Some(after), Direction::Ascending) => key(row) > after,
        (Some(after), Direction::Descending) => key(row) < after,
    };
    rows.into_iter().filter(beyond).take(paging.limit).cloned().collect()
}

fn plan(intent: Intent) -> Result<Plan, Refusal> {
    let (title, warning) = match &intent {
        Intent::Retry(_, release) => (
            format!("Requeue {} records with cause dispute-not-found", release.limit.unwrap_or(900)),
            Some("2 of them belong to disputes that a later record has already moved"),
        ),
        Intent::FinaliseJob { case, delete } => {
            (format!("Finalise {case}, deleting {} kinds of row", delete.len()), Some("19 rows are unresolved"))
        }
        Intent::CreateJob { form, .. }
            if form.off_hours.as_ref().is_some_and(|text| text.parse::<OffHours>().is_err()) =>
        {
            return Err(Refusal { message: "that is not two times of day".into(), field: Some(JobField::OffHours) });
        }
        _ => ("Make the change".into(), None),
    };
    let warnings = warning.into_iter().map(Into::into).collect();
    Ok(Plan {
        is_final: matches!(&intent, Intent::Act { action, .. } if action == "AcceptLiability"),
        parts: Vec::new(),
        intent,
        title,
        details: vec!["It takes effect on every node.".into()],
        warnings,
        records: Vec::new(),
        asks: false,
        basis: Default::default(),
    })
}

fn dry_run() -> DryRun {
    let forecast = |id, succeeds, outcome: &str| Forecast {
        id: Some(RecordId(id)),
        key: record(id).key,
        succeeds: Some(succeeds),
        outcome: outcome.into(),
    };
    let records = vec![forecast(1, true, "RecordResponse: to ReviewDisputeResponse"), forecast(3, false, "no dispute")];
    DryRun { count: 2, summary: vec!["1 would succeed, and 1 would fail again.".into()], records }
}
