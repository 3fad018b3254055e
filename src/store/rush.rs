//! Many calls of a user's statements in one round trip, on PostgreSQL.
//!
//! The driver cannot pipeline. So a script executes the calls, and reads their values from settings that were bound just
//! before. No value is ever in a statement's text, where the server could log it.

use std::time::{Duration, Instant};

use futures_util::{TryStreamExt, future::BoxFuture};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Either};

use super::{Connection, Described, Result, Tx, rows, sql, theirs::as_text, tx::statement_timeout};

/// A script of [`MOST_STATEMENTS`] that each take this long still ends before we give the connection up.
const QUICK: Duration = Duration::from_millis(100);
const MOST_STATEMENTS: usize = 64;
/// A session never forgets a setting's name, and slows down as they add up.
const MOST_VALUES: usize = 200;
const FIRST_CALLS: usize = 8;

struct Rush<'a> {
    /// Each with its parameters' types.
    statements: Vec<(&'a str, Vec<&'a str>)>,
    /// For each parameter, whether any statement may use it.
    used: Vec<bool>,
    prepared: usize,
}

impl Tx {
    /// Makes the first of these calls, until `end`, and says of each whether it changed a row. If a statement fails, is
    /// slow or gives a row, all are undone and there is no answer. `limit` is that of [`Tx::limit_statements`].
    pub fn rush<'a>(
        &'a mut self,
        statements: &'a [(&str, Described)],
        calls: &'a [&[Value]],
        end: Instant,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Vec<bool>>> {
        Box::pin(async move {
            let count = calls.first().map_or(0, |values| values.len());
            let Some(mut rush) = Rush::of(statements, count).filter(|_| !self.is_sqlite()) else {
                return Ok(Vec::new());
            };
            self.script(&format!("SAVEPOINT batchq; {}", statement_timeout(limit.min(QUICK)))).await?;
            let outcome = rush.run(self, calls, end).await;
            let tidied = async {
                if !matches!(outcome, Ok(Some(_))) {
                    self.rollback_to_savepoint().await?;
                }
                // No rollback forgets them, and behind a pooler the session is not ours afterwards.
                let forget: String = (0..rush.prepared).map(|at| format!("DEALLOCATE batchq_{at};")).collect();
                self.script(&format!("{}; {forget} RELEASE batchq", statement_timeout(limit))).await
            };
            match (tidied.await, outcome) {
                (_, Err(error)) if !error.is_the_statements() => Err(error),
                (tidied, outcome) => tidied.map(|()| outcome.ok().flatten().unwrap_or_default()),
            }
        })
    }
}

impl<'a> Rush<'a> {
    fn of(statements: &'a [(&str, Described)], parameters: usize) -> Option<Self> {
        let is_used = |at| statements.iter().any(|(text, _)| text.contains(&format!("${at}")));
        let typed = statements.iter().map(|(text, described)| Some((*text, described.plain_types(parameters)?)));
        Some(Self {
            statements: typed.collect::<Option<_>>()?,
            used: (1..=parameters).map(is_used).collect(),
            prepared: 0,
        })
    }

    async fn run(&mut self, tx: &mut Tx, calls: &[&[Value]], end: Instant) -> Result<Option<Vec<bool>>> {
        for (at, (text, types)) in self.statements.iter().enumerate() {
            tx.execute(sql!(format!("PREPARE batchq_{at} {} AS {text}", bracketed(types))).verbatim()).await?;
            self.prepared += 1;
        }
        let (each, values) = (self.statements.len().max(1), self.used.iter().filter(|used| **used).count().max(1));
        let (most, mut changed) = ((MOST_STATEMENTS / each).min(MOST_VALUES / values).max(1), Vec::new());
        while changed.len() < calls.len() && Instant::now() < end {
            // The scripts grow, so that slow statements cannot take one far past the end.
            let (rest, size) = (&calls[changed.len()..], changed.len().max(FIRST_CALLS).min(most));
            let (script, values) = self.script(&rest[..size.min(rest.len())]);
            let set = sql!("SELECT count(set_config('batchq.v' || number, value, true)) FROM @rows");
            tx.execute(set.with(rows!(values.iter().enumerate(), |(at, value)| { number: at, value: value }))).await?;
            let Some(counts) = counts(tx, script).await? else { return Ok(None) };
            changed.extend(counts.chunks(each).map(|call| call.iter().any(|count| *count > 0)));
        }
        Ok(Some(changed))
    }

    /// And the values that it reads.
    fn script(&self, calls: &[&[Value]]) -> (String, Vec<String>) {
        let (mut script, mut values) = (String::new(), Vec::new());
        for call in calls {
            let source = |(value, used): (&Value, &bool)| {
                if value.is_null() || !used {
                    return "NULL".into();
                }
                values.push(as_text(value));
                format!("current_setting('batchq.v{}')", values.len() - 1)
            };
            let sources: Vec<String> = call.iter().zip(&self.used).map(source).collect();
            for (at, (_, types)) in self.statements.iter().enumerate() {
                let casts =
                    Vec::from_iter(sources.iter().zip(types).map(|(source, name)| format!("CAST({source} AS {name})")));
                script += &format!("EXECUTE batchq_{at} {};", bracketed(&casts));
            }
        }
        (script, values)
    }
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
