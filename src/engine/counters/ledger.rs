//! What one transaction adds to the counters.

use std::{
    collections::BTreeMap,
    sync::{
        LazyLock,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
};

use super::{
    figures,
    ranges::IdRanges,
    tallies::{self, Tally, TallyKey},
    throughput::SPAN,
};
use crate::{
    engine::Ticket,
    model::{Cause, Figures, QueueName, RecordId, RecordKind, State},
    store::{self, Dialect, Tx, rows},
};

const POSTGRES_SHARDS: u8 = 4;

/// A shard's rows stay locked until the commit, so a node's transactions take the shards in turn.
fn next_shard() -> i64 {
    static TURN: LazyLock<AtomicU8> = LazyLock::new(|| fastrand::u8(..).into());
    (TURN.fetch_add(1, Relaxed) % POSTGRES_SHARDS).into()
}

#[derive(Default)]
struct TallyChange {
    present: i64,
    pruned: i64,
    /// The first and the last id of each run of unfinished records that has entered.
    entered: Vec<(i64, i64)>,
}

impl TallyChange {
    fn enter(&mut self, id: RecordId, state: State) {
        self.present += 1;
        self.entered.extend(state.is_unfinished().then_some((id.0, id.0)));
    }
}

#[derive(Default)]
pub(in crate::engine) struct Ledger {
    changes: BTreeMap<TallyKey, TallyChange>,
    /// For each lane: how many have finished, and what became of its records.
    moved: BTreeMap<(QueueName, i64), (i64, Figures)>,
    /// For each assignment: how often it was left within its service level, and how often not.
    pub levels: BTreeMap<String, [i64; 2]>,
}

impl Ledger {
    fn entry(&mut self, ticket: &Ticket, state: State, cause: &Option<Cause>) -> &mut TallyChange {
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
            self.entry(ticket, stored.state, &stored.cause).present -= 1;
        }
        if ticket.kind != RecordKind::Step || ticket.state.is_unfinished() {
            self.entry(ticket, ticket.state, &ticket.cause).enter(ticket.id, ticket.state);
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
        self.entry(ticket, State::Ready, &ticket.cause).present -= 1;
        self.entry(ticket, State::Running, &ticket.cause).enter(ticket.id, State::Running);
    }

    pub fn count_unparked(&mut self, queue: &QueueName, id: RecordId, kind: RecordKind, state: State) {
        self.changes.entry((queue.clone(), 0, kind, State::Parked, None)).or_default().present -= 1;
        self.changes.entry((queue.clone(), 0, kind, state, None)).or_default().enter(id, state);
    }

    pub fn count_pruned(&mut self, ticket: &Ticket) {
        let change = self.entry(ticket, ticket.state, &ticket.cause);
        change.present -= 1;
        change.pruned += 1;
    }

    /// For a tally that a recount has shown to be wrong. Its records may then have any id.
    pub fn correct(&mut self, key: TallyKey, by: i64) {
        let change = self.changes.entry(key).or_default();
        change.present += by;
        change.entered.extend(IdRanges::all().iter());
    }

    pub async fn write(self, tx: &mut Tx) -> store::Result<()> {
        let changes = self.changes.into_iter().map(|((queue, lane, kind, state, cause), change)| {
            let TallyChange { present, pruned, entered } = change;
            Tally { queue, lane, kind, state, cause, present, pruned, ids: entered.into_iter().collect() }
        });
        let changes = changes.filter(|change| change.present != 0 || change.pruned != 0 || !change.ids.is_empty());
        tallies::add(tx, &Vec::from_iter(changes)).await?;

        let shard = if tx.db().dialect() == Dialect::Postgres { next_shard() } else { 0 };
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
