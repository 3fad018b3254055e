//! Counts that cost nothing to read, because they are kept in the transactions that change them.

use std::{
    collections::BTreeMap,
    sync::{
        LazyLock,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use super::figures;
use crate::{
    engine::Ticket,
    model::{Cause, Figures, QueueName, RecordKind, State, Status, Time},
    store::{self, Dialect, Tx, from_row, rows, sql},
};

/// The length of one span of throughput.
pub const SPAN: Duration = Duration::from_secs(5);
const POSTGRES_SHARDS: u8 = 4;

/// A shard's rows stay locked until the commit, so a node's transactions take the shards in turn.
fn next_shard() -> i64 {
    static TURN: LazyLock<AtomicU8> = LazyLock::new(|| fastrand::u8(..).into());
    (TURN.fetch_add(1, Relaxed) % POSTGRES_SHARDS).into()
}

/// The records of one lane that share a state and a cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub queue: QueueName,
    pub lane: i64,
    pub kind: RecordKind,
    pub state: State,
    pub cause: Option<Cause>,
    pub present: i64,
    pub pruned: i64,
}

from_row!(Tally { queue, lane, kind, state, cause, present, pruned });

impl Tally {
    pub(in crate::engine) fn key(&self) -> TallyKey {
        (self.queue.clone(), self.lane, self.kind, self.state, self.cause.clone())
    }

    pub fn status(&self) -> Status {
        self.state.status(self.kind, self.cause.is_some())
    }
}

async fn read(tx: &mut Tx, mut select: store::Sql) -> store::Result<Vec<Tally>> {
    select.push(
        " GROUP BY queue, lane, kind, state, cause HAVING sum(present) <> 0 OR sum(pruned) <> 0
          ORDER BY queue, lane, kind, state, cause",
    );
    tx.all(select).await
}

const SELECT: &str = "SELECT queue, lane, kind, state, nullif(cause, '') AS last_cause, CAST(sum(present) AS BIGINT),
    CAST(sum(pruned) AS BIGINT) FROM bq_tallies";

pub async fn all(tx: &mut Tx) -> store::Result<Vec<Tally>> {
    read(tx, sql!(SELECT)).await
}

/// Of the queues whose names start so.
pub async fn starting_with(tx: &mut Tx, start: &str) -> store::Result<Vec<Tally>> {
    read(tx, sql!(format!("{SELECT} WHERE queue >= $1 AND queue < $2"), start, format!("{start}{}", char::MAX))).await
}

/// It does not see this transaction's own changes, which are written as it commits.
pub async fn of_lane(tx: &mut Tx, queue: &QueueName, lane: i64) -> store::Result<Vec<Tally>> {
    read(tx, sql!(format!("{SELECT} WHERE queue = $1 AND lane = $2"), queue, lane)).await
}

/// How many records finished in each of the last spans.
pub struct Throughput {
    now: Time,
    rows: Vec<(Time, QueueName, i64, i64)>,
}

impl Throughput {
    pub const SPANS: u32 = 24;

    pub async fn read(tx: &mut Tx) -> store::Result<Self> {
        let now = tx.now();
        let select = "SELECT at, queue, lane, finished FROM bq_throughput WHERE at >= $1";
        Ok(Self { now, rows: tx.all(sql!(select, now.floor(SPAN) - SPAN * (Self::SPANS - 1))).await? })
    }

    /// Oldest first, for a whole queue or one lane. The last span is still running.
    pub fn spans(&self, queue: &QueueName, lane: Option<i64>) -> Vec<i64> {
        let finished = |start: Time| {
            let own = self
                .rows
                .iter()
                .filter(|(at, of, number, _)| *at == start && of == queue && lane.is_none_or(|lane| lane == *number));
            own.map(|(.., finished)| finished).sum::<i64>()
        };
        (0..Self::SPANS).rev().map(|back| finished(self.now.floor(SPAN) - SPAN * back)).collect()
    }

    /// Records a second over the last `spans` spans, leaving out those before the work began.
    pub fn rate(&self, queue: &QueueName, lane: Option<i64>, spans: usize) -> f64 {
        let all = self.spans(queue, lane);
        let busy: Vec<i64> =
            all[all.len().saturating_sub(spans)..].iter().copied().skip_while(|count| *count == 0).collect();
        let time = SPAN * busy.len().saturating_sub(1) as u32 + self.now.since(self.now.floor(SPAN));
        busy.iter().sum::<i64>() as f64 / time.as_secs_f64().max(1.0)
    }

    /// The same for a forecast, or 0 while it is too early to say. It leaves out the first busy span too, since the work
    /// may have begun at its very end, and all from before it was tuned.
    pub fn pace(&self, queue: &QueueName, lane: Option<i64>, spans: usize, tuned_at: Option<Time>) -> f64 {
        let since_tuned = tuned_at.map(|at| (self.now.since(at.floor(SPAN)).as_secs() / SPAN.as_secs()) as usize);
        let spans = since_tuned.map_or(spans, |since| spans.min(since));
        let all = self.spans(queue, lane);
        let since_start = all[all.len().saturating_sub(spans + 1)..].iter().skip_while(|count| **count == 0).skip(1);
        let counts = Vec::from_iter(since_start.copied());
        let time = SPAN * counts.len().saturating_sub(1) as u32 + self.now.since(self.now.floor(SPAN));
        if time < SPAN / 2 { 0.0 } else { counts.iter().sum::<i64>() as f64 / time.as_secs_f64() }
    }
}

pub(in crate::engine) type TallyKey = (QueueName, i64, RecordKind, State, Option<Cause>);

/// What one transaction adds to the tallies.
#[derive(Default)]
pub(in crate::engine) struct Ledger {
    /// Present and pruned.
    changes: BTreeMap<TallyKey, (i64, i64)>,
    /// For each lane: how many have finished, and what became of its records.
    moved: BTreeMap<(QueueName, i64), (i64, Figures)>,
    /// For each assignment: how often it was left within its service level, and how often not.
    pub levels: BTreeMap<String, [i64; 2]>,
}

impl Ledger {
    fn entry(&mut self, ticket: &Ticket, state: State, cause: &Option<Cause>) -> &mut (i64, i64) {
        self.changes.entry((ticket.queue.clone(), ticket.lane, ticket.kind, state, cause.clone())).or_default()
    }

    fn moved(&mut self, ticket: &Ticket) -> &mut (i64, Figures) {
        self.moved.entry((ticket.queue.clone(), ticket.lane)).or_default()
    }

    /// Moves a ticket from the group in which it is stored to the one in which it stands now.
    pub fn count(&mut self, ticket: &Ticket) {
        let was = ticket.stored.as_ref().map(|stored| stored.state);
        let is_requeued = ticket.requeue.is_some() && was.is_some_and(|was| !was.is_waiting() && was != State::Running);
        let growth = i64::from(ticket.state.is_unfinished()) - i64::from(was.is_some_and(State::is_unfinished));
        if ticket.kind != RecordKind::Step && (was.is_none() || is_requeued || growth != 0) {
            let queued = was.is_none().into();
            let failed = (was.is_none() && ticket.state == State::Failed).into();
            self.moved(ticket).1 +=
                Figures { queued, failed, requeued: is_requeued.into(), growth, ..Figures::default() };
        }
        if let Some(stored) = &ticket.stored {
            self.entry(ticket, stored.state, &stored.cause).0 -= 1;
        }
        if ticket.kind != RecordKind::Step || ticket.state.is_unfinished() {
            self.entry(ticket, ticket.state, &ticket.cause).0 += 1;
        }
    }

    pub fn count_finish(&mut self, ticket: &Ticket) {
        if !ticket.state.is_unfinished() && ticket.kind != RecordKind::Step {
            let (finished, figures) = self.moved(ticket);
            let [processed, skipped, failed] =
                [State::Completed, State::Skipped, State::Failed].map(|state| (ticket.state == state).into());
            *finished += 1;
            *figures += Figures { processed, skipped, failed, ..Figures::default() };
        }
    }

    pub fn count_claim(&mut self, ticket: &Ticket) {
        self.entry(ticket, State::Ready, &ticket.cause).0 -= 1;
        self.entry(ticket, State::Running, &ticket.cause).0 += 1;
    }

    pub fn count_unparked(&mut self, queue: &QueueName, kind: RecordKind, state: State) {
        for (state, change) in [(State::Parked, -1), (state, 1)] {
            self.changes.entry((queue.clone(), 0, kind, state, None)).or_default().0 += change;
        }
    }

    pub fn count_pruned(&mut self, ticket: &Ticket) {
        let (present, pruned) = self.entry(ticket, ticket.state, &ticket.cause);
        (*present, *pruned) = (*present - 1, *pruned + 1);
    }

    /// For a tally that a recount has shown to be wrong.
    pub fn correct(&mut self, key: TallyKey, by: i64) {
        self.changes.entry(key).or_default().0 += by;
    }

    pub async fn write(&self, tx: &mut Tx) -> store::Result<()> {
        let shard = if tx.db().dialect() == Dialect::Postgres { next_shard() } else { 0 };
        let changes = self.changes.iter().filter(|(_, change)| **change != (0, 0));
        let rows = rows!(changes, |((queue, lane, kind, state, cause), (present, pruned))| {
            queue: queue, lane: lane, kind: kind, state: state, cause: cause.as_ref().map_or("", Cause::as_str),
            shard: shard, present: present, pruned: pruned,
        });
        let key = "queue, lane, kind, state, cause, shard";
        tx.execute(figures::add_to("bq_tallies", key, &["present", "pruned"], rows)).await?;

        let at = tx.now().floor(SPAN);
        let rows = rows!(&self.moved, |((queue, lane), (finished, f))| {
            at: at, queue: queue, lane: lane, shard: shard, finished: finished, queued: f.queued,
            completed: f.processed, skipped: f.skipped, failed: f.failed, requeued: f.requeued, growth: f.growth,
        });
        let counts = [&["finished"][..], &figures::COLUMNS].concat();
        tx.execute(figures::add_to("bq_throughput", "at, queue, lane, shard", &counts, rows)).await?;
        figures::count_levels(tx, &self.levels).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_is_right_from_the_start_wherever_in_a_span_the_work_began() {
        let queue = QueueName::jobs();
        let start = Time(1_000_000);
        // Ten a second, from half a second before a span's end.
        let rows = vec![(start - SPAN, queue.clone(), 0, 5), (start, queue.clone(), 0, 30)];
        let after = |seconds| Throughput { now: start + Duration::from_secs(seconds), rows: rows.clone() };
        assert_eq!(after(3).pace(&queue, None, 12, None), 10.0);
        assert_eq!(after(1).pace(&queue, None, 12, None), 0.0);
    }

    #[test]
    fn the_pace_from_before_a_tuning_is_left_out() {
        let queue = QueueName::jobs();
        let start = Time(1_000_000);
        let rows =
            [5, 5, 5, 20, 30].into_iter().zip(0..).map(|(count, at)| (start + SPAN * at, queue.clone(), 0, count));
        let throughput = Throughput { now: start + SPAN * 4 + Duration::from_secs(3), rows: rows.collect() };
        let pace = |tuned_in| throughput.pace(&queue, None, 12, Some(start + SPAN * tuned_in + Duration::from_secs(1)));
        assert_eq!([pace(3), pace(4)], [10.0, 0.0]);
    }
}
