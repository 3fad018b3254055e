//! Failed records, grouped by cause: counts from the tallies, the rest from the ends of indexes.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::search;
use crate::{
    engine::counters::tallies::{self, Tally},
    model::{
        Cause, Direction, ErrorGroup, FailureGroup, Paging, QueueName, RecordFilter, RecordKind, State, Time,
        error_shape,
    },
    store::{self, Sql, Tx, rows, sql},
};

/// A group that gained a record this lately is still growing.
const GROWING: Duration = Duration::from_secs(120);

/// Largest first.
pub async fn groups(tx: &mut Tx) -> store::Result<Vec<FailureGroup>> {
    let tallies = tallies::all(tx).await?;
    from_tallies(tx, &tallies).await
}

pub async fn from_tallies(tx: &mut Tx, tallies: &[Tally]) -> store::Result<Vec<FailureGroup>> {
    let mut counts = BTreeMap::<Cause, (i64, Vec<QueueName>)>::new();
    for tally in tallies.iter().filter(|tally| tally.state == State::Failed && tally.present > 0) {
        if let Some(cause) = &tally.cause {
            let (count, queues) = counts.entry(cause.clone()).or_default();
            *count += tally.present;
            queues.push(tally.queue.clone());
            queues.dedup();
        }
    }
    let end = |column: &str, order: &str| {
        format!("(SELECT {column} FROM bq_tickets WHERE state = 'failed' AND cause = v.cause {order} LIMIT 1)")
    };
    // A retry that fails again changes a ticket's time, so the attempts of the oldest are asked too.
    let first_seen = format!(
        "(SELECT min(at) FROM (SELECT {} AS at UNION ALL SELECT min(a.at) FROM bq_attempts a
          WHERE a.record_id = {} AND a.cause = v.cause) AS times)",
        end("updated_at", "ORDER BY updated_at"),
        end("id", "ORDER BY cause, id").replace("cause = v.cause", "cause BETWEEN v.cause AND v.cause"),
    );
    let ends = [
        first_seen,
        end("updated_at", "ORDER BY updated_at DESC"),
        end("deadline", "AND deadline IS NOT NULL ORDER BY deadline"),
        end("key_deadline", "AND key_deadline IS NOT NULL ORDER BY key_deadline"),
        end("error", "ORDER BY updated_at DESC"),
    ];
    let select = sql!(format!("SELECT v.cause, {} FROM @rows", ends.join(", ")))
        .with(rows!(counts.keys(), |cause| { cause: cause }));
    type Ends = (Cause, Option<Time>, Option<Time>, Option<Time>, Option<Time>, Option<String>);
    let found: Vec<Ends> = tx.all(select).await?;
    let groups = found.into_iter().filter_map(|(cause, first_seen, last_seen, own, of_key, example)| {
        let nearest_deadline = own.into_iter().chain(of_key).min();
        let (count, queues) = counts.remove(&cause)?;
        let first_seen = first_seen?;
        let last_seen = last_seen?;
        let growing = tx.now().since(last_seen) < GROWING;
        Some(FailureGroup { cause, count, queues, first_seen, last_seen, growing, nearest_deadline, example: example? })
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by(|a, b| (b.count, &a.cause).cmp(&(a.count, &b.cause)));
    Ok(groups)
}

/// A cause's errors, the commonest first. Those that differ only in their numbers are one, unless few and recurring,
/// as status codes are.
pub async fn errors(tx: &mut Tx, cause: &Cause) -> store::Result<Vec<ErrorGroup>> {
    const FEW: usize = 5;
    let filter = RecordFilter { cause: Some(cause.clone()), failed: true, ..RecordFilter::default() };
    let mut walk = Paging::first(search::STRIDE, Direction::Ascending);
    let mut shapes = HashMap::<_, (i64, BTreeMap<_, i64>)>::new();
    while let errors @ [_, ..] = &search::next_errors(tx, &filter, &mut walk).await?[..] {
        for (_, error) in errors {
            let (count, spellings) = shapes.entry(error_shape(error)).or_default();
            *count += 1;
            if spellings.len() <= FEW {
                *spellings.entry(error.clone()).or_default() += 1;
            }
        }
    }
    let mut groups = Vec::new();
    let group = |error, example, count| ErrorGroup { cause: cause.clone(), count, error, example };
    for (shape, (count, spellings)) in shapes {
        if spellings.len() == 1 || (spellings.len() <= FEW && count > spellings.len() as i64) {
            groups.extend(spellings.into_iter().map(|(error, count)| group(error.clone(), error, count)));
        } else {
            groups.push(group(shape, spellings.into_keys().next().unwrap_or_default(), count));
        }
    }
    groups.sort_by(|a, b| (b.count, &a.error).cmp(&(a.count, &b.error)));
    Ok(groups)
}

/// Gives the failed records with these keys a second deadline, besides their own. The kind is spelt out in the
/// statement, for a partial index.
pub fn key_deadlines(queue: &QueueName, kind: RecordKind, deadlines: &[(String, Option<Time>)]) -> Sql {
    let update = format!(
        "UPDATE bq_tickets AS t SET key_deadline = v.deadline FROM @rows
         WHERE t.state = 'failed' AND t.kind = '{kind}' AND t.key = v.key AND t.queue || '' = $1"
    );
    sql!(update, queue).with(rows!(deadlines, |(key, deadline)| { key: key, deadline: deadline }))
}
