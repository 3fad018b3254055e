//! Adding records, in the transaction of whatever they follow from. The limits and a queue's `mask` are applied here.

use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;

use crate::{
    config::Config,
    engine::{EngineTx, Failure, PriorityRule, Ticket},
    model::{
        BatchId, CaseId, Excess, JsonSize, MAX_PAYLOAD_BYTES, Priority, Provenance, QueueName, RecordId, RecordKind,
        Replay, State, Time, check_key, check_structure, mask_cards, mask_json, storable,
    },
    store::{Json, Lock, rows, sql},
};

/// What a record weighs without its payload.
pub(super) const TICKET_WEIGHT: usize = 512;

/// What the records of one call share.
#[derive(Clone, Debug)]
pub struct Destination {
    pub queue: QueueName,
    pub lane: i64,
    pub kind: RecordKind,
    pub case: Option<CaseId>,
    pub by: Option<String>,
    pub access_group: Option<String>,
    pub mask: bool,
    /// For the records that bring no priority.
    pub priority: Option<Arc<PriorityRule>>,
}

impl Destination {
    pub fn new(queue: QueueName, kind: RecordKind) -> Self {
        Self { queue, lane: 0, kind, case: None, by: None, access_group: None, mask: false, priority: None }
    }

    /// A user's queue, and who or what is queueing to it.
    pub fn messages(config: &Config, queue: QueueName, by: &str) -> Self {
        let mask = config.queues.get(&queue).is_some_and(|queue| queue.mask);
        let priority = PriorityRule::of(config, &queue).map(Arc::new);
        Self { by: Some(by.into()), mask, priority, ..Self::new(queue, RecordKind::Message) }
    }
}

#[derive(Clone, Debug, Default)]
pub struct NewRecord {
    pub key: Option<String>,
    /// JSON text.
    pub payload: String,
    pub start: Start,
    pub not_before: Option<Time>,
    /// Its order within its key, in place of its id. Not negative.
    pub rank: Option<i64>,
    pub deadline: Option<Time>,
    pub batch: Option<BatchId>,
    pub came_from: Option<RecordId>,
    /// Of the record that it came from.
    pub replay: Option<Replay>,
    /// The case whose own retention keeps it, though it is not that case's.
    pub kept_by: Option<CaseId>,
    pub provenance: Option<Provenance>,
    /// In place of its destination's.
    pub case: Option<CaseId>,
    /// In place of its payload's, where its handler does not keep that parsed.
    pub weight: Option<usize>,
    /// In place of the one that its queue works out.
    pub priority: Option<Priority>,
}

impl NewRecord {
    pub fn new(key: Option<String>, payload: String) -> Self {
        Self { key, payload, ..Self::default() }
    }

    /// For a producer that has somebody to refuse. Queueing keeps a record that is over a limit as failed.
    pub fn check(&self) -> Result<(), Excess> {
        JsonSize::of(&self.payload).check().and(check_key(self.key.as_deref()))
    }

    /// Cuts the card numbers in its key and its payload, for a producer that keeps or shows it before it is queued.
    pub fn mask(&mut self) {
        self.key = self.key.as_deref().map(|key| mask_cards(key).into());
        self.payload = match check_structure(&self.payload).map(|()| serde_json::from_str(&self.payload)) {
            Ok(Ok(mut payload)) => {
                mask_json(&mut payload);
                payload.to_string()
            }
            // No handler will get it, so it need not stay JSON.
            _ => mask_cards(&self.payload).into(),
        };
    }

    fn admit(&mut self, to: &Destination) {
        if to.mask {
            self.mask();
        }
        let size = JsonSize::of(&self.payload);
        self.weight.get_or_insert(size.weight());
        let key = check_key(self.key.as_deref());
        self.key.take_if(|_| key.is_err());
        match size.check().and(key) {
            Err(excess) if !matches!(self.start, Start::Failed(_)) => self.start = Start::Failed(excess.into()),
            _ => {}
        }
    }
}

#[derive(Clone, Debug, Default)]
pub enum Start {
    #[default]
    InTurn,
    /// When this case is resolved.
    After(CaseId),
    /// When its workload unparks it.
    Parked,
    /// Never: it is kept as failed.
    Failed(Failure),
}

impl EngineTx {
    pub fn enqueue<'a>(
        &'a mut self,
        to: &'a Destination,
        mut records: Vec<NewRecord>,
    ) -> BoxFuture<'a, Result<Vec<RecordId>>> {
        Box::pin(async move {
            if records.is_empty() {
                return Ok(Vec::new());
            }
            records.iter_mut().for_each(|record| record.admit(to));
            // Locking before the ids are drawn makes their order the order of commits.
            if records.iter().any(|record| record.key.is_some()) && to.lane == 0 {
                self.lock_lane(&to.queue, 0, Lock::Exclusive).await?;
            }
            let ids: Vec<RecordId> = self.next_record_ids(records.len()).await?.into_iter().map(RecordId).collect();
            let now = self.now();
            let insert = "INSERT INTO bq_records (id, key, payload, page_id, came_from, provenance, case_id, replay, kept_by,
                          queued_by, access_group, created_at)
                      SELECT id, key, payload, batch, came_from, provenance, case_id, replay, kept_by, $1, $2, $3 FROM @rows";
            // One that is kept as failed may be far over the limit, and as one of the rows would be copied more often.
            let is_oversize = |record: &NewRecord| record.payload.len() > MAX_PAYLOAD_BYTES;
            let rows = rows!(ids.iter().zip(&records), |(id, new)| {
                id: id, key: new.key, payload: if is_oversize(new) { "" } else { &new.payload }, batch: new.batch,
                came_from: new.came_from, provenance: new.provenance.as_ref().map(Json), case_id: new.case.or(to.case),
                replay: new.replay.map(Json), kept_by: new.kept_by,
            });
            self.execute(sql!(insert, to.by, to.access_group, now).with(rows)).await?;
            for (id, record) in ids.iter().zip(&mut records).filter(|(_, record)| is_oversize(record)) {
                let payload = std::mem::take(&mut record.payload);
                self.execute(sql!("UPDATE bq_records SET payload = $2 WHERE id = $1", id, payload)).await?;
            }

            let has_priorities = to.priority.is_some() || records.iter().any(|record| record.priority.is_some());
            let mut tickets: Vec<Ticket> =
                ids.iter().zip(records).map(|(id, record)| ticket(*id, to, record, now)).collect();
            if has_priorities {
                self.lift_lines(&to.queue, &mut tickets).await?;
            }
            if tickets.iter().any(|ticket| ticket.state == State::Blocked) {
                self.save(tickets).await?
            } else {
                self.write(tickets).await?
            }
            Ok(ids)
        })
    }

    /// Asks for a case to be moved on by the handler of `queue`, after the earlier steps with the same key.
    pub async fn enqueue_step(&mut self, queue: QueueName, key: &str, case: CaseId) -> Result<()> {
        let to = Destination { case: Some(case), ..Destination::new(queue, RecordKind::Step) };
        self.enqueue(&to, vec![NewRecord::new(Some(key.into()), "{}".into())]).await.map(drop)
    }
}

fn ticket(id: RecordId, to: &Destination, record: NewRecord, now: Time) -> Ticket {
    let (state, after_case, failure) = match record.start {
        Start::InTurn => (State::Blocked, None, None),
        Start::After(case) => (State::Parked, Some(case), None),
        Start::Parked => (State::Parked, None, None),
        Start::Failed(failure) => (State::Failed, None, Some(failure)),
    };
    let rule = to.priority.as_ref().filter(|_| record.priority.is_none() && failure.is_none());
    let priority = rule.map(|rule| rule.apply(record.key.as_deref(), &record.payload, now)).transpose();
    // It fails at its turn, so that its key, its case and `on_failed` see a failure like any other.
    let mistake = priority.as_ref().err().map(|error| format!("its priority cannot be worked out: {error}"));
    Ticket {
        id,
        priority: record.priority.or(priority.unwrap_or(Some(Priority::UNKNOWN))).unwrap_or_default(),
        kind: to.kind,
        queue: to.queue.clone(),
        lane: to.lane,
        // The same spelling as the database will give back, or the record would not find its own line.
        key: record.key.map(|key| crate::store::without_nul(&key)),
        rank: record.rank,
        state,
        run_at: record.not_before,
        attempts: 0,
        tries: 0,
        crashes: 0,
        edits: 0,
        weight: TICKET_WEIGHT + record.weight.unwrap_or(0),
        claim: None,
        holds_key: false,
        cancel: None,
        error: failure.as_ref().map(|failure| &failure.error).or(mistake.as_ref()).map(|error| storable(error)),
        cause: failure.map(|failure| failure.cause),
        note: None,
        after_case,
        requeue: None,
        deadline: record.deadline,
        updated_at: now,
        result: None,
        stored: None,
    }
}
