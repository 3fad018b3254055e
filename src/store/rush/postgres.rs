//! A script executes the calls, and reads their values from settings that were bound just before. So no value is ever
//! in a statement's text, where the server could log it.

use futures_util::TryStreamExt;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Either};

use super::{QUICK, Rush, may_use};
use crate::store::{
    Connection, Result, Tx,
    date_order::ambiguous_date,
    rows, sql,
    theirs::{ParameterType, as_text},
    tx::statement_timeout,
};

/// A session never forgets a setting's name, and slows down as they add up.
const MOST_VALUES: usize = 200;

pub async fn run(rush: &Rush<'_>, tx: &mut Tx) -> Result<Vec<bool>> {
    let (used, mut prepared) = (rush.used(), 0);
    let as_text_type = ParameterType::text();
    let types = rush.statements.iter().map(|(text, described)| {
        (0..used.len())
            .map(|at| if may_use(text, at) { described.plain_type(at) } else { Some(&as_text_type) })
            .collect()
    });
    let Some(types) = types.collect::<Option<Vec<Vec<_>>>>() else { return Ok(Vec::new()) };
    let needs_date_order = |(at, wanted): (usize, &&ParameterType)| {
        wanted.has_dates && rush.calls.iter().any(|call| ambiguous_date(&as_text(&call[at])).is_some())
    };
    if types.iter().any(|types| types.iter().enumerate().any(needs_date_order)) {
        return Ok(Vec::new());
    }
    tx.script(&format!("SAVEPOINT batchq; {}", statement_timeout(rush.limit.min(QUICK)))).await?;
    let outcome = async {
        for ((text, _), types) in rush.statements.iter().zip(&types) {
            let names = Vec::from_iter(types.iter().map(|wanted| wanted.name.as_str()));
            tx.execute(sql!(format!("PREPARE batchq_{prepared} {} AS {text}", bracketed(&names))).verbatim()).await?;
            prepared += 1;
        }
        execute(rush, tx, &types, &used).await
    };
    let outcome = outcome.await;
    let tidied = async {
        if !matches!(outcome, Ok(Some(_))) {
            tx.rollback_to_savepoint().await?;
        }
        // No rollback forgets them, and behind a pooler the session is not ours afterwards.
        let forget: String = (0..prepared).map(|at| format!("DEALLOCATE batchq_{at};")).collect();
        tx.script(&format!("{}; {forget} RELEASE batchq", statement_timeout(rush.limit))).await
    };
    match (tidied.await, outcome) {
        (_, Err(error)) if !error.is_the_statements() => Err(error),
        (tidied, outcome) => tidied.map(|()| outcome.ok().flatten().unwrap_or_default()),
    }
}

/// `None` if a statement gave a row.
async fn execute(
    rush: &Rush<'_>,
    tx: &mut Tx,
    types: &[Vec<&ParameterType>],
    used: &[bool],
) -> Result<Option<Vec<bool>>> {
    let (most, mut changed) = (MOST_VALUES / used.iter().filter(|used| **used).count().max(1), Vec::new());
    while let Some(calls) = rush.after(changed.len(), most) {
        let (script, values) = script(calls, types, used);
        let set = sql!("SELECT count(set_config('batchq.v' || number, value, true)) FROM @rows");
        tx.execute(set.with(rows!(values.iter().enumerate(), |(at, value)| { number: at, value: value }))).await?;
        let Some(counts) = counts(tx, script).await? else { return Ok(None) };
        changed.extend(counts.chunks(types.len().max(1)).map(|call| call.iter().any(|count| *count > 0)));
    }
    Ok(Some(changed))
}

/// And the values that it reads.
fn script(calls: &[&[Value]], types: &[Vec<&ParameterType>], used: &[bool]) -> (String, Vec<String>) {
    let (mut script, mut values) = (String::new(), Vec::new());
    for call in calls {
        let source = |(value, used): (&Value, &bool)| {
            if value.is_null() || !used {
                return "NULL".into();
            }
            values.push(as_text(value));
            format!("current_setting('batchq.v{}')", values.len() - 1)
        };
        let sources: Vec<String> = call.iter().zip(used).map(source).collect();
        for (at, types) in types.iter().enumerate() {
            let casts = sources.iter().zip(types).map(|(source, wanted)| wanted.cast(source));
            script += &format!("EXECUTE batchq_{at} {};", bracketed(&Vec::from_iter(casts)));
        }
    }
    (script, values)
}

fn bracketed<T: std::borrow::Borrow<str>>(items: &[T]) -> String {
    if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) }
}

/// How many rows each statement changed; `None` if one gave a row.
async fn counts(tx: &mut Tx, script: String) -> Result<Option<Vec<u64>>> {
    let run = async |connection: &mut Connection| {
        let Connection::Postgres(connection) = connection else { return Ok(None) };
        let mut steps = sqlx::raw_sql(AssertSqlSafe(script)).fetch_many(&mut connection.driver);
        let mut counts = Some(Vec::new());
        while let Some(step) = steps.try_next().await? {
            match step {
                Either::Left(done) => counts.iter_mut().for_each(|counts| counts.push(done.rows_affected())),
                Either::Right(_) => counts = None,
            }
        }
        Ok(counts)
    };
    tx.guarded(run).await
}
