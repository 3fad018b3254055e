//! Where a lane's next records are, as far as this node knows.
//!
//! A claim goes on from where the last one ended, so it does not walk over dead tickets, nor over those of a lower
//! priority. These places are only hints. They are read anew many times a second, and before a lane is taken for empty.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::lane::Lane;
use crate::{
    engine::{
        Ticket,
        counters::{ranges::IdRanges, tallies},
    },
    model::{RecordId, State, Time, locked},
    sandbox,
    store::{self, Dialect, Sql, Tx, sql},
};

/// How long the places are used: so many times as long as the first search from them took, within these bounds.
const USED_FOR: (u32, Duration, Duration) = (20, Duration::from_millis(100), Duration::from_secs(5));
/// When records of different priorities have been claimed for this long, one in so many is the oldest.
const OLDEST_SHARE: (Duration, usize) = (Duration::from_secs(10), 10);
/// After a batch has failed as a whole, each record has a claim of its own for this long.
const CAREFUL_FOR: Duration = Duration::from_secs(10);

/// A part of an index, in which ready records are in their order.
#[derive(Clone, Copy, Debug)]
pub(in crate::engine) enum ReadyRange {
    /// Those of any priority, between these ids.
    Oldest(i64, i64),
    /// Those above priority 0, from this [turn](Ticket::turn).
    Urgent((i64, i64)),
    /// Those of priority 0, between these ids.
    Usual(i64, i64),
    Low((i64, i64)),
}

impl ReadyRange {
    /// The last in its order.
    pub fn last_of(self, tickets: &[Ticket]) -> Option<&Ticket> {
        tickets.iter().max_by_key(|ticket| if let Self::Oldest(..) = self { (0, ticket.id.0) } else { ticket.turn() })
    }

    /// The condition and the order for tickets `t`, where `$1` is the queue and `$2` the lane.
    pub fn in_sql(self, statement: &mut Sql) -> String {
        let (Self::Oldest(a, b) | Self::Usual(a, b) | Self::Urgent((a, b)) | Self::Low((a, b))) = self;
        let [a, b] = [a, b].map(|bound| statement.parameter(bound));
        let by_id = |more| {
            format!(
                "t.queue = $1 AND t.state = 'ready' AND t.lane = $2 AND t.id + 0 BETWEEN {a} AND {b} {more} ORDER BY t.id + 0"
            )
        };
        let by_priority = |more| {
            format!(
                "t.queue || '' = $1 AND t.state || '' = 'ready' AND t.nice <> 0 AND (t.nice, t.id) >= ({a}, {b}) AND t.lane + 0 = $2 {more}
                 ORDER BY t.nice, t.id"
            )
        };
        match self {
            Self::Oldest(..) => by_id(""),
            Self::Usual(..) => by_id("AND t.nice = 0"),
            Self::Urgent(_) => by_priority("AND t.nice < 0"),
            Self::Low(_) => by_priority(""),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Places {
    oldest: IdRanges,
    urgent: Option<(i64, i64)>,
    usual: IdRanges,
    low: Option<(i64, i64)>,
    /// Some ready record had a priority when they were read.
    has_priorities: bool,
}

impl Places {
    pub async fn read(tx: &mut Tx, lane: &Lane) -> store::Result<Self> {
        let mut ids = IdRanges::default();
        if tx.db().dialect() == Dialect::Sqlite {
            ids = IdRanges::all();
        } else {
            let tallies = tallies::of_lane(tx, &lane.queue, lane.number).await?;
            tallies.iter().filter(|tally| tally.state == State::Ready).for_each(|tally| ids.add(&tally.ids));
        }
        if ids.is_empty() {
            return Ok(Self::default());
        }
        let first = |sign| {
            format!(
                "(SELECT nice FROM bq_tickets WHERE queue || '' = $1 AND state || '' = 'ready' AND nice <> 0 AND nice {sign} 0 ORDER BY nice LIMIT 1)"
            )
        };
        let select = format!("SELECT {}, {}", first("<"), first(">"));
        let (urgent, low): (Option<i64>, Option<i64>) = tx.one(sql!(select, lane.queue)).await?;
        Ok(Self {
            oldest: ids.clone(),
            urgent: urgent.map(|nice| (nice, 0)),
            usual: ids,
            low: low.map(|nice| (nice, 0)),
            has_priorities: urgent.or(low).is_some(),
        })
    }

    pub fn oldest(&self) -> Option<ReadyRange> {
        self.oldest.iter().next().map(|(first, last)| ReadyRange::Oldest(first, last))
    }

    pub fn next(&self) -> Option<ReadyRange> {
        let usual = || self.usual.iter().next().map(|(first, last)| ReadyRange::Usual(first, last));
        self.urgent.map(ReadyRange::Urgent).or_else(usual).or(self.low.map(ReadyRange::Low))
    }

    pub fn has_priorities(&self) -> bool {
        self.has_priorities
    }

    /// Adds records that have become ready, by their [turns](Ticket::turn).
    pub fn add(&mut self, turns: &[(i64, i64)]) {
        let ids = turns.iter().map(|(nice, id)| (*nice, RecordId(*id)));
        self.oldest.add(&IdRanges::of(ids.clone().map(|(_, id)| id)));
        self.usual.add(&IdRanges::of(ids.filter(|(nice, _)| *nice == 0).map(|(_, id)| id)));
        self.urgent = turns.iter().copied().filter(|(nice, _)| *nice < 0).chain(self.urgent).min();
        self.low = turns.iter().copied().filter(|(nice, _)| *nice > 0).chain(self.low).min();
        self.has_priorities |= turns.iter().any(|(nice, _)| *nice != 0);
    }

    /// Notes that a range has been taken up to this ticket, or else to its end.
    pub fn pass(&mut self, range: ReadyRange, last: Option<&Ticket>) {
        let next = last.map(Ticket::turn).map(|(nice, id)| (nice, id + 1));
        match range {
            ReadyRange::Oldest(first, end) => self.oldest.remove(first, last.map_or(end, |ticket| ticket.id.0)),
            ReadyRange::Usual(first, end) => self.usual.remove(first, last.map_or(end, |ticket| ticket.id.0)),
            ReadyRange::Urgent(_) => self.urgent = next,
            ReadyRange::Low(_) => self.low = next,
        }
    }

    /// Leaves out the records that other claims reach over.
    pub async fn avoid_claims(&mut self, tx: &mut Tx, lane: &Lane) -> store::Result<()> {
        let Some((first, _)) =
            self.usual.bounds().into_iter().chain(self.oldest.bounds().filter(|_| self.has_priorities)).min()
        else {
            return Ok(());
        };
        let select = "SELECT id, reach FROM bq_tickets WHERE reach >= $3 AND queue || '' = $1 AND lane + 0 = $2";
        for (id, reach) in tx.all(sql!(select, lane.queue, lane.number, first)).await? {
            self.usual.remove(id, reach);
            self.oldest.remove(id, reach);
        }
        Ok(())
    }
}

/// What a node's threads at one lane know together.
#[derive(Default)]
pub(in crate::engine) struct Front(Mutex<FrontState>);

#[derive(Default)]
struct FrontState {
    places: Places,
    used_until: Option<Instant>,
    last_took: Duration,
    /// Since when records of different priorities have been claimed, and how many since the oldest last was.
    mixed: Option<(Time, usize)>,
    careful_until: Option<Instant>,
}

impl Front {
    /// `None` if they are to be read anew. A scenario must not depend on real time.
    pub(super) fn places(&self) -> Option<Places> {
        let state = locked(&self.0);
        state.used_until.filter(|until| Instant::now() < *until && !sandbox::is_on()).map(|_| state.places.clone())
    }

    /// After a claim of `count` records. `took` is its time, if it has read the places anew.
    pub(super) fn advance(&self, places: Places, took: Option<Duration>, count: usize, now: Time) {
        let mut state = locked(&self.0);
        let (times, least, most) = USED_FOR;
        if let Some(took) = took {
            // One slow search may only have been held up.
            let usual = took.min(std::mem::replace(&mut state.last_took, took));
            state.used_until = Some(Instant::now() + (usual * times).clamp(least, most));
        }
        state.mixed = state.mixed.or((count > 0).then_some((now, 0))).filter(|_| places.has_priorities);
        if let Some((since, claimed)) = &mut state.mixed
            && now.since(*since) >= OLDEST_SHARE.0
        {
            *claimed += count;
        }
        state.places = places;
    }

    /// How many of the next `limit` records are the oldest, whatever their priority.
    pub(super) fn share_of_the_oldest(&self, limit: usize) -> usize {
        let Some((_, claimed)) = &mut locked(&self.0).mixed else { return 0 };
        let share = (*claimed / OLDEST_SHARE.1).min(limit);
        *claimed -= share * OLDEST_SHARE.1;
        share
    }

    pub(super) fn add(&self, turns: &[(i64, i64)]) {
        locked(&self.0).places.add(turns);
    }

    /// Records that it has passed are still ready.
    pub(super) fn forget(&self) {
        locked(&self.0).used_until = None;
    }

    pub(super) fn be_careful(&self) {
        locked(&self.0).careful_until = Some(Instant::now() + CAREFUL_FOR);
    }

    pub(super) fn is_careful(&self) -> bool {
        locked(&self.0).careful_until.is_some_and(|until| Instant::now() < until)
    }
}
