//! The moves of one transaction. However often a dispute moves in it, its row is written once.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde::Serialize;

use super::{
    disputes::{self, StoredDispute},
    levels, words,
};
use crate::{
    config::Config,
    engine::{Destination, EngineTx, NewRecord},
    model::{Assignment, Dispute, DisputeKey, Move, QueueName, Sid, Time},
};

#[derive(Default)]
pub(super) struct Moves<'a> {
    /// As the database has them.
    known: HashMap<DisputeKey, StoredDispute>,
    moved: BTreeMap<DisputeKey, StoredDispute>,
    lines: Vec<(DisputeKey, i64, Move)>,
    /// The assignments that were left, each with when it had been reached.
    left: Vec<(Assignment, Time)>,
    outcomes: Option<(&'a QueueName, Vec<(Move, Dispute)>)>,
}

/// What the outcomes queue receives.
#[derive(Serialize)]
struct Announcement<'a> {
    #[serde(flatten)]
    key: DisputeKey,
    #[serde(flatten)]
    line: &'a Move,
    dispute: &'a Dispute,
}

impl<'a> Moves<'a> {
    pub fn new(known: HashMap<DisputeKey, StoredDispute>, outcomes: Option<&'a QueueName>) -> Self {
        Self { known, outcomes: outcomes.map(|queue| (queue, Vec::new())), ..Self::default() }
    }

    fn latest(&self, key: DisputeKey) -> Option<&StoredDispute> {
        self.moved.get(&key).or_else(|| self.known.get(&key))
    }

    pub fn dispute(&self, key: DisputeKey) -> Option<&Dispute> {
        self.latest(key).map(|stored| &stored.dispute)
    }

    pub fn newest_sid(&self, key: DisputeKey) -> Option<Sid> {
        self.latest(key)?.newest_sid
    }

    /// For a move that also says how far its service level has run. An undo leaves no assignment for good.
    pub fn set_escalated(&mut self, key: DisputeKey, escalated: i64) {
        self.moved.entry(key).and_modify(|stored| stored.escalated = escalated);
        self.left.clear();
    }

    pub fn add(&mut self, dispute: Dispute, line: Move) {
        let key = dispute.key;
        let before = self.latest(dispute.key);
        let moves = before.map_or(0, |before| before.moves) + 1;
        let newest_sid = self.newest_sid(key).max(line.sid);
        // Moving on cancels the service level of the assignment that is left.
        let escalated = before
            .filter(|before| before.dispute.assignment == dispute.assignment)
            .map_or(0, |before| before.escalated);
        let opened_at = before.map_or(line.at, |before| before.opened_at);
        let listed =
            before.is_some_and(|before| before.listed && words::sources(&before.dispute) == words::sources(&dispute));
        let left = before.map(|before| &before.dispute).filter(|before| before.assignment != dispute.assignment);
        self.left.extend(left.map(|before| (before.assignment.clone(), before.assigned_at)));
        if let Some((_, moves)) = &mut self.outcomes {
            moves.push((line.clone(), dispute.clone()));
        }
        self.lines.push((key, moves, line));
        self.moved.insert(key, StoredDispute { dispute, moves, escalated, newest_sid, opened_at, listed });
    }

    pub async fn write(self, tx: &mut EngineTx, config: &Config) -> Result<()> {
        let (changed, new): (Vec<_>, Vec<_>) =
            self.moved.into_values().partition(|stored| self.known.contains_key(&stored.dispute.key));
        disputes::save(tx, &new, &changed).await?;
        disputes::pass_on_deadlines(tx, config, new.iter().chain(&changed)).await?;
        disputes::add_history(tx, &self.lines).await?;
        for (assignment, assigned_at) in self.left {
            if let [_, Some(limit)] | [Some(limit), None] = levels::limits(config, &assignment, assigned_at) {
                tx.count_level(assignment.to_string(), tx.now() <= limit);
            }
        }
        if let Some((queue, moves)) = self.outcomes {
            let record = |(line, dispute): (Move, Dispute)| {
                let key = dispute.key;
                let dispute = &disputes::with_all_fields(dispute, config);
                let payload = serde_json::to_string(&Announcement { key, line: &line, dispute })?;
                Ok(NewRecord::new(Some(key.visa_case_number.to_string()), payload))
            };
            let records = moves.into_iter().map(record).collect::<Result<_>>()?;
            tx.enqueue(&Destination::messages(config, queue.clone(), "dispute move"), records).await?;
        }
        Ok(())
    }
}
