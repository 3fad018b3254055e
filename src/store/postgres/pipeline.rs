//! A script executes the calls, and reads their values from settings that were bound just before. So no value is ever
//! in a statement's text, where the server could log it.

use std::time::Duration;

use serde_json::Value;

use super::{
    date_order::ambiguous_date,
    settings::statement_timeout,
    values::{TEXT, built_in, cast, text_row_as_json},
};
use crate::model::JsonSize;
use crate::store::{
    DbRow, Described, Pipeline, Result, Returned,
    driver::{DbSession, ignore},
    pipeline::{QUICK, may_use},
    rows, sql,
    user_sql::{ParameterType, as_text},
};

/// A session never forgets a setting's name, and slows down as they add up.
const MAX_VALUES: usize = 200;
/// Of the rows that it keeps. No script starts after a quarter of this.
const MAX_WEIGHT: usize = 8 << 20;

/// `limit` is the session's for each statement.
pub async fn run(pipeline: &Pipeline<'_>, session: &mut dyn DbSession, limit: Duration) -> Result<Vec<Returned>> {
    let used = pipeline.used();
    let as_text_type = built_in(TEXT, "text");
    let types = pipeline.statements.iter().map(|(text, described)| {
        (0..used.len())
            .map(|at| if may_use(text, at) { plain_type(described, at) } else { Some(&as_text_type) })
            .collect()
    });
    let Some(types) = types.collect::<Option<Vec<Vec<_>>>>() else { return Ok(Vec::new()) };
    let needs_date_order = |(at, wanted): (usize, &&ParameterType)| {
        wanted.has_dates && pipeline.calls.iter().any(|call| ambiguous_date(&as_text(&call[at])).is_some())
    };
    if types.iter().any(|types| types.iter().enumerate().any(needs_date_order)) {
        return Ok(Vec::new());
    }
    session.script(&format!("SAVEPOINT batchq; {}", statement_timeout(limit.min(QUICK)))).await?;
    let mut prepared = 0;
    let outcome = async {
        for ((text, _), types) in pipeline.statements.iter().zip(&types) {
            let names = Vec::from_iter(types.iter().map(|wanted| wanted.name.as_str()));
            let prepare = format!("PREPARE batchq_{prepared} {} AS {text}", bracketed(&names));
            session.run(sql!(prepare).verbatim(), &mut ignore).await?;
            prepared += 1;
        }
        execute(pipeline, session, &types, &used).await
    };
    let outcome = outcome.await;
    let tidied = async {
        if !matches!(outcome, Ok(Some(_))) {
            session.script("ROLLBACK TO SAVEPOINT batchq").await?;
        }
        // No rollback forgets them, and behind a pooler the session is not ours afterwards.
        let forget: String = (0..prepared).map(|at| format!("DEALLOCATE batchq_{at};")).collect();
        session.script(&format!("{}; {forget} RELEASE batchq", statement_timeout(limit))).await
    };
    match (tidied.await, outcome) {
        (_, Err(error)) if !error.is_the_statements() => Err(error),
        (tidied, outcome) => tidied.map(|_| outcome.ok().flatten().unwrap_or_default()),
    }
}

/// `None` if a statement gave rows that it cannot hand on.
async fn execute(
    pipeline: &Pipeline<'_>,
    session: &mut dyn DbSession,
    types: &[Vec<&ParameterType>],
    used: &[bool],
) -> Result<Option<Vec<Returned>>> {
    let max = MAX_VALUES / used.iter().filter(|used| **used).count().max(1);
    let mut changed = Vec::new();
    let mut weight = 0;
    while let Some(calls) = pipeline.after(changed.len(), max).filter(|_| weight <= MAX_WEIGHT / 4) {
        let (script, values) = script(calls, types, used);
        if !values.is_empty() {
            let set = sql!("SELECT count(set_config('batchq.v' || number, value, true)) FROM @rows");
            let values = rows!(values.iter().enumerate(), |(at, value)| { number: at, value: value });
            session.run(set.with(values), &mut ignore).await?;
        }
        let mut rows = Vec::new();
        let mut keep = |row: DbRow| {
            let row = (pipeline.gives_rows && weight <= MAX_WEIGHT).then(|| text_row_as_json(&row)).flatten();
            weight += row.as_ref().map_or(0, JsonSize::weight_of);
            rows.extend(row.filter(|_| rows.len() < calls.len()));
            Ok(())
        };
        let executed = session.script_with_rows(&script, &mut keep).await?;
        let is_one_each = executed.total() == rows.len() as u64 && executed.changed.iter().all(|count| *count <= 1);
        if executed.gave_rows && !is_one_each {
            return Ok(None);
        }
        let mut rows = rows.into_iter();
        let touched = executed.changed.chunks(types.len().max(1)).map(|call| call.iter().any(|count| *count > 0));
        changed.extend(touched.map(|touched| Returned { touched, first: touched.then(|| rows.next()).flatten() }));
    }
    Ok(Some(changed))
}

/// And the values that it reads.
fn script(calls: &[&[Value]], types: &[Vec<&ParameterType>], used: &[bool]) -> (String, Vec<String>) {
    let mut script = String::new();
    let mut values = Vec::new();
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
            let casts = sources.iter().zip(types).map(|(source, wanted)| cast(source, wanted));
            script += &format!("EXECUTE batchq_{at} {};", bracketed(&Vec::from_iter(casts)));
        }
    }
    (script, values)
}

fn bracketed<T: std::borrow::Borrow<str>>(items: &[T]) -> String {
    if items.is_empty() { String::new() } else { format!("({})", items.join(", ")) }
}

/// That of a parameter, if it is known and takes any value as plain text.
fn plain_type(described: &Described, at: usize) -> Option<&ParameterType> {
    described.types.get(at)?.as_ref().filter(|known| !known.name.ends_with("[]"))
}
