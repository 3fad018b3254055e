//! A stand-in for the service.

use super::samples::{self, *};
use crate::console::{Reply, Request, feed::Answer};
use crate::{model::*, rows::*};

#[derive(Default)]
pub struct FakeService {
    pub now: Time,
    pub attention: Vec<Attention>,
    pub nodes: Vec<Node>,
    pub queues: Vec<Queue>,
    pub listeners: Vec<Listener>,
    pub schedules: Vec<Schedule>,
    pub failures: Vec<FailureGroup>,
    pub receipts: Vec<RequeueReceipt>,
    pub cases: Vec<Case>,
    pub records: Vec<Record>,
    pub disputes: Vec<Dispute>,
    pub audit: Vec<AuditEntry>,
    /// The answer to everything, while it is set.
    pub refusal: Option<Refusal>,
}

impl FakeService {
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
            Request::Rows(listing, paging) => Reply::Rows(self.rows(&listing, &paging)?),
            Request::JobChoices => Reply::JobChoices(JobChoices {
                parameters: Vec::new(),
                jobs: vec!["close-dormant".into(), "fix-currency".into()],
                access_groups: vec!["crm".into()],
            }),
            Request::Count(listing) => {
                Reply::Count(if listing.is(&WorkList) { self.disputes.len() } else { self.records.len() } as i64)
            }
            Request::Export(_, _, Some(rows)) => Reply::Done(Done::saying(format!("Wrote {} rows", rows.len()))),
            Request::Export(_, format, None) => Reply::Done(Done::saying(format!("Wrote list.{format}"))),
            Request::Prepare(intent) => Reply::Plan(plan(intent)?),
            Request::CountSelected(_) => Reply::Count(200_000),
            Request::DryRun(_) => Reply::DryRun(dry_run()),
            Request::Perform { plan, .. } => Reply::Done(Done {
                message: format!("Done: {}", plan.title),
                requeue: matches!(plan.intent, Intent::Retry(..)).then_some(RequeueId(1)),
                case: "BJ-6".parse().ok(),
                ..Done::default()
            }),
        })
    }

    fn rows(&self, listing: &Listing, paging: &Paging<RowId>) -> Result<Vec<Item>, Refusal> {
        Ok(match listing {
            _ if listing.is(&QUEUES) || listing.is(&BACKLOG) => all(&self.queues, Item::Queue),
            _ if listing.is(&LatestReads) => {
                self.cases.iter().rev().filter(|case| case.kind == CaseKind::Visa).cloned().map(Item::Case).collect()
            }
            _ if listing.is(&RUNNING) => vec![Item::InFlight(in_flight())],
            _ if listing.is(&Map::Tree) => Map::Tree.rows(map()),
            _ if listing.get::<OutputOf>().is_some() => vec![Item::Output(output())],
            _ if listing.get::<Forecasts>().is_some() => all(&outlooks(), Item::Outlook),
            _ if listing.is(&LISTENERS) => all(&self.listeners, Item::Listener),
            _ if listing.is(&SCHEDULES) => all(&self.schedules, Item::Schedule),
            _ if listing.is(&FAILURES) => all(&self.failures, Item::Failure),
            _ if listing.is(&Requeues) => all(&self.receipts, Item::Receipt),
            _ if listing.is(&WorkList) => self.disputes.iter().map(samples::work).map(Item::Work).collect(),
            _ if let Some(filter) = listing.get::<CaseFilter>() => {
                let of_kind = |case: &&Case| filter.kind.is_none_or(|kind| kind == case.kind);
                page(self.cases.iter().filter(of_kind), paging, Item::Case)
            }
            _ if let Some(filter) = listing.get::<RecordFilter>() => {
                let text = filter.search.as_deref().unwrap_or("");
                page(self.records.iter().filter(|row| row.key.as_ref().unwrap().contains(text)), paging, Item::Record)
            }
            _ if listing.get::<DisputeFilter>().is_some() => page(self.disputes.iter(), paging, Item::Dispute),
            _ if listing.get::<AuditFilter>().is_some() => page(self.audit.iter(), paging, Item::Audit),
            _ if let Some(SearchFor(text)) = listing.get() => {
                let fits = |row: &&Dispute| row.name() == *text || row.amount.as_ref() == Some(text);
                self.disputes.iter().filter(fits).map(samples::hit).map(Item::Hit).collect()
            }
            _ if let Some(ErrorsOf(cause)) = listing.get() => {
                let group = |error: &&str| ErrorGroup {
                    cause: cause.clone(),
                    count: 150,
                    error: error.to_string(),
                    example: error.to_string(),
                };
                let errors: &[&str] = match cause.as_str() {
                    "no-resume-rule" => &["no rule for 'Appeal Filed'", "no rule for 'Withdrawn'"],
                    _ => &["#"],
                };
                errors.iter().map(group).map(Item::Error).collect()
            }
            _ if let Some(RunsOf(name)) = listing.get() => {
                vec![Item::Schedule(find(&self.schedules, |row| row.name == *name)?)]
            }
            _ if let Some(Subject::Case(id)) = listing.get() => {
                vec![Item::Case(find(&self.cases, |row| row.id == *id)?)]
            }
            _ if let Some(Subject::Record(id)) = listing.get() => {
                vec![Item::RecordDetail(record_detail(find(&self.records, |row| row.id == *id)?))]
            }
            _ if let Some(Subject::Dispute(key)) = listing.get() => {
                vec![Item::DisputeDetail(dispute_detail(find(&self.disputes, |row| row.key == *key)?))]
            }
            _ if let Some(StoryOf(text)) = listing.get() => vec![Item::Story(Story {
                case: None,
                disputes: vec![dispute_detail(find(&self.disputes, |row| row.name() == *text)?)],
                records: vec![record_detail(find(&self.records, |row| row.key.as_ref() == Some(text))?)],
            })],
            _ if let Some(ReportOn(_)) = listing.get() => vec![Item::Report(samples::report())],
            _ if let Some(GraphsOf(reach, _)) = listing.get() => vec![Item::Graphs(samples::graphs(*reach))],
            _ => Vec::new(),
        })
    }
}

fn all<T: Clone>(rows: &[T], item: fn(T) -> Item) -> Vec<Item> {
    rows.iter().cloned().map(item).collect()
}

fn find<T: Clone>(rows: &[T], wanted: impl Fn(&T) -> bool) -> Result<T, Refusal> {
    rows.iter().find(|row| wanted(row)).cloned().ok_or(Refusal { message: "nothing has that id".into(), field: None })
}

fn page<'a, T: RowKind + Clone + 'a>(
    rows: impl Iterator<Item = &'a T>,
    paging: &Paging<RowId>,
    item: fn(T) -> Item,
) -> Vec<Item> {
    let mut rows: Vec<&T> = rows.collect();
    if paging.order == Direction::Descending {
        rows.reverse();
    }
    let beyond = |row: &&T| match (&paging.after, paging.order) {
        (None, _) => true,
        (Some(after), Direction::Ascending) => row.id() > *after,
        (Some(after), Direction::Descending) => row.id() < *after,
    };
    rows.into_iter().filter(beyond).take(paging.limit).cloned().map(item).collect()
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
    Ok(Plan {
        title,
        details: vec!["It takes effect on every node.".into()],
        warnings: warning.into_iter().map(Into::into).collect(),
        is_final: matches!(&intent, Intent::Act { action, .. } if action == "AcceptLiability"),
        ..Plan::new(intent, Time::default())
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
