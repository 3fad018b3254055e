//! One row at once, and dry runs.

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::{
    library::Library,
    live::{Live, context},
    pass::{pass, sample},
    plan::Plan,
    row::{Context, Row},
    shelf::Shelf,
    source::first_rows,
};
use crate::{
    engine::{Origin, Outcome, Work},
    model::{FlowTrial, RecordId, Reject, mask_json},
};

const TRIED: usize = 100;
/// No run has it, so its windows are empty.
const NO_SHELF: Shelf = Shelf(-1);

fn parsed(text: &str) -> Result<Row> {
    match serde_json::from_str(text).map_err(|error| anyhow!("the row is not JSON: {error}"))? {
        Value::Object(row) => Ok(row),
        _ => bail!(r#"the row must be a JSON object, such as {{"amount": 5}}"#),
    }
}

/// Gives the row after the steps, or null if it is left out. What it delivers is in the work's transaction.
pub async fn one(
    library: &Library,
    live: &Live,
    work: &mut Work,
    name: &str,
    parameters: Row,
    row: &str,
) -> Result<Value> {
    let (row, plan) = (parsed(row)?, Plan::new(library, name, None).await?);
    // A record's id is never given twice, which is what its calls and its files need.
    let id = RecordId(work.tx().await?.next_record_ids(1).await?.pop().unwrap_or_default());
    work.checkpoint().await?;
    let origin = Origin { id, name: format!("one-{id}"), key: None, attempt: 1 };
    match live.take(work, &plan, &context(&plan, work.db().now(), parameters, vec![origin]), vec![row]).await?.pop() {
        Some((Outcome::Failed(failure), _)) => bail!("the row is rejected: {failure}"),
        end => {
            let mut row = end.map(|(_, row)| row).unwrap_or_default();
            mask_json(&mut row);
            Ok(row)
        }
    }
}

/// On this row, or else on the select's first. It writes and calls nothing.
pub async fn dry_run(
    library: &Library,
    work: &mut Work,
    name: &str,
    parameters: Row,
    row: Option<&str>,
) -> Result<FlowTrial> {
    let plan = Plan::new(library, name, None).await?;
    let (rows, shelf) = match row {
        Some(row) => (vec![parsed(row)?], Shelf::LIVE),
        None => {
            library.require_parameters(name, &parameters)?;
            let select = library.select(name, &parameters).await?;
            plan.require("the select", select.columns())?;
            (first_rows(select, TRIED).await?, NO_SHELF)
        }
    };
    let context = Context { shelf, is_dry: true, ..context(&plan, work.db().now(), parameters, Vec::new()) };
    let (read, first) = (rows.len() as i64, sample(rows.iter()));
    let (passed, mut destinations) = (pass(&plan, work, &context, rows).await?, plan.outlet_tallies());
    destinations.iter_mut().zip(&passed.outs).for_each(|(tally, outs)| tally.rows = outs.len() as i64);
    let rejects =
        passed.rejects.into_iter().map(|(at, (failure, row))| Reject::of_row("", at as i64 + 1, &failure.error, &row));
    Ok(FlowTrial { read, sample: first, steps: passed.steps, destinations, rejects: rejects.collect() })
}
