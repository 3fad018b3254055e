//! `verify`: checks the books against each other in one consistent view, and mends what can be derived.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::Service;
use crate::{
    engine::{
        BATCH, Ticket, Txn, prune,
        tallies::{self, Tally},
    },
    model::{DAY, RecordId, State, counted},
    store::{Tx, sql},
};

/// Each check lists this many at most.
const MOST_LISTED: usize = 1000;

#[derive(Serialize)]
pub struct Verdict {
    pub ok: bool,
    pub repaired: usize,
    pub problems: Vec<Imbalance>,
}

#[derive(Serialize)]
pub struct Imbalance {
    pub check: &'static str,
    pub problem: String,
    pub repairable: bool,
    #[serde(skip)]
    repair: Option<Repair>,
}

enum Repair {
    Tally(Tally, i64),
    /// Put the record back in its line, if it is still in this state.
    Realign(RecordId, State),
}

/// Each gives the words for what is wrong. `$1` is the time before which records may have been pruned.
const REPORTS: &[(&str, &str)] = &[
    ("pages", "SELECT case_id || ' page ' || page || ' has ' || items || ' items, but saved, duplicates and ignored add up to ' || (saved + duplicates + ignored)
               FROM bq_pages WHERE items <> saved + duplicates + ignored"),
    ("pages", "SELECT p.case_id || ' page ' || page || ' saved ' || saved || ' records, but ' || coalesce(n, 0) || ' exist'
               FROM bq_pages p JOIN bq_cases c ON c.id = p.case_id
               LEFT JOIN (SELECT page_id, count(*) AS n FROM bq_records WHERE page_id IS NOT NULL GROUP BY page_id) r ON r.page_id = p.id
               WHERE coalesce(n, 0) > saved OR (coalesce(n, 0) < saved AND c.created_at >= $1)"),
    ("pages", "SELECT case_id || ' page ' || page || ' queued ' || queued || ' records, but saved ' || saved || ' and its mark is ' || mark
               FROM bq_pages WHERE queued <> saved OR (queued IS NOT NULL AND mark <> 'Yes')"),
    ("history", "SELECT 'record ' || t.id || ' is ' || t.state || ' and has ' || coalesce(n, 0) || ' lines of history' FROM bq_tickets t
                 LEFT JOIN (SELECT record_id, count(*) AS n FROM bq_history GROUP BY record_id) h ON h.record_id = t.id
                 WHERE t.kind = 'visa' AND coalesce(n, 0) <> CASE WHEN t.state = 'completed' THEN 1 ELSE 0 END"),
    ("history", "SELECT role || ' dispute ' || visa_case_number || ' is at ' || assignment || ', which is not where its history ends' FROM bq_disputes d
                 WHERE moves > 0 AND assignment <> coalesce((SELECT moved_to FROM bq_history
                     WHERE visa_case_number = d.visa_case_number AND role = d.role AND line = d.moves), '')"),
    ("records", "SELECT 'record ' || id || ' has no ticket' FROM bq_records r WHERE NOT EXISTS (SELECT 1 FROM bq_tickets WHERE id = r.id)"),
    ("records", "SELECT 'record ' || id || ' has no payload' FROM bq_tickets t WHERE NOT EXISTS (SELECT 1 FROM bq_records WHERE id = t.id)"),
    ("order", "SELECT 'a key in ' || queue || ' has ' || count(*) || ' active records, among them ' || min(id) FROM bq_tickets
               WHERE lane = 0 AND key IS NOT NULL AND state IN ('ready', 'delayed', 'running') GROUP BY queue, key HAVING count(*) > 1"),
];

/// Each gives the condition on a ticket `t` that is stuck. `$1` is the present time.
const STUCK: &[(&str, &str, &str)] = &[
    ("order", "is blocked without a predecessor",
     "t.state = 'blocked' AND NOT EXISTS (SELECT 1 FROM bq_tickets l WHERE l.queue = t.queue AND l.key = t.key AND l.id <> t.id
          AND l.place < coalesce(t.rank, t.id) AND l.state IN ('parked', 'held', 'blocked', 'delayed', 'ready', 'running'))"),
    ("claims", "is claimed by a dead node",
     "t.state = 'running' AND NOT EXISTS (SELECT 1 FROM bq_nodes WHERE id = t.claim >> 32 AND expires_at > $1)"),
    ("pages", "still waits for its mark, though its page is queued",
     "t.state = 'parked' AND t.requeue_id IS NULL AND EXISTS (
          SELECT 1 FROM bq_records r JOIN bq_pages p ON p.id = r.page_id WHERE r.id = t.id AND p.queued IS NOT NULL)"),
];

impl Service {
    pub async fn verify(&self, repair: bool, reason: Option<&str>) -> Result<Verdict> {
        if repair {
            self.permit()?;
        }
        let (mut problems, mut repaired) = (self.imbalances().await?, 0);
        while repair && problems.iter().any(|problem| problem.repairable) {
            let before = problems.len();
            repaired += self.repair(problems, reason).await?;
            problems = self.imbalances().await?;
            if problems.len() >= before && before < MOST_LISTED {
                break;
            }
        }
        Ok(Verdict { ok: problems.is_empty(), repaired, problems })
    }

    async fn imbalances(&self) -> Result<Vec<Imbalance>> {
        let mut tx = self.db.read().await?;
        let (now, horizon) = (tx.now(), prune::horizon(&mut tx).await?);
        tx.limit_statements(DAY).await?;
        let mut found = recount(&mut tx).await?;
        for (check, select) in REPORTS {
            let problems = tx.all(sql!(format!("{select} LIMIT $2"), horizon, MOST_LISTED)).await?;
            found.extend(problems.into_iter().map(|problem| Imbalance {
                check,
                problem,
                repairable: false,
                repair: None,
            }));
        }
        for (check, words, condition) in STUCK {
            let stuck: Vec<(RecordId, State)> = tx
                .all(sql!(
                    format!("SELECT t.id, t.state FROM bq_tickets t WHERE {condition} LIMIT $2"),
                    now,
                    MOST_LISTED
                ))
                .await?;
            found.extend(stuck.into_iter().map(|(id, state)| Imbalance {
                check,
                problem: format!("record {id} {words}"),
                repairable: true,
                repair: Some(Repair::Realign(id, state)),
            }));
        }
        Ok(found)
    }

    async fn repair(&self, problems: Vec<Imbalance>, reason: Option<&str>) -> Result<usize> {
        let repairs: Vec<Repair> = problems.into_iter().filter_map(|problem| problem.repair).collect();
        let (mut tx, mut stuck) = (Txn::begin(&self.db).await?, BTreeMap::new());
        for repair in &repairs {
            match repair {
                // A difference stays right while others go on working, as a total would not.
                Repair::Tally(tally, by) => tx.correct_tally(tally, *by),
                Repair::Realign(id, state) => drop(stuck.insert(*id, *state)),
            }
        }
        for ids in stuck.keys().copied().collect::<Vec<_>>().chunks(BATCH) {
            let mut tickets = tx.lock_tickets(Ticket::by_ids(ids.iter().copied())).await?;
            tickets.retain(|ticket| stuck.get(&ticket.id) == Some(&ticket.state));
            tickets.iter_mut().for_each(|ticket| ticket.state = State::Blocked);
            tx.save(tickets).await?;
        }
        self.commit_audited(
            tx,
            "verify repair",
            "the books",
            reason,
            &format!("Repaired {}", counted(repairs.len() as i64, "problem")),
        )
        .await?;
        Ok(repairs.len())
    }
}

async fn recount(tx: &mut Tx) -> Result<Vec<Imbalance>> {
    let select =
        "SELECT queue, lane, kind, state, cause, count(*), 0 FROM bq_tickets GROUP BY queue, lane, kind, state, cause";
    let (counted, tallied): (Vec<Tally>, _) = (tx.all(sql!(select)).await?, tallies::all(tx).await?);
    let mut groups = BTreeMap::new();
    for (side, tally) in counted.into_iter().map(|tally| (0, tally)).chain(tallied.into_iter().map(|tally| (1, tally)))
    {
        let group = (tally.queue.clone(), tally.lane, tally.kind, tally.state, tally.cause.clone());
        groups.entry(group).or_insert((tally.clone(), [0, 0])).1[side] = tally.present;
    }
    let wrong = groups.into_values().filter(|(_, [counted, tallied])| counted != tallied);
    let imbalance = |(tally, [counted, tallied]): (Tally, [i64; 2])| Imbalance {
        check: "tallies",
        problem: format!(
            "the tally of {} records in {} is {tallied}, but a recount finds {counted}",
            tally.state, tally.queue
        ),
        repairable: true,
        repair: Some(Repair::Tally(tally, counted - tallied)),
    };
    Ok(wrong.map(imbalance).collect())
}
