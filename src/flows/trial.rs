//! One row at once, and dry runs on a select or a file.

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use super::{
    case_type::Flows,
    live::LiveChunk,
    pass::{pass, sample},
    plan::FlowPlan,
    reading::FileReading,
    rejects,
    row::{Row, RowContext},
    source::{CHUNK, first_rows},
    spill::Spill,
    to::Out,
};
use crate::{
    engine::{Origin, Outcome, Work},
    files::{self, FileError, FileTable, Input},
    model::{FileFormat, FileTrial, FlowTrial, RecordId, Reject, mask_json},
};

const TRIED: usize = 100;
/// No run has it, so its windows are empty.
const NO_SPILL: Spill = Spill(-1);

impl Flows {
    /// Gives the row after the steps, or null if it is left out. What it delivers is in the work's transaction.
    pub async fn run_one(&self, work: &mut Work, name: &str, set: &[String], row: &str) -> Result<Value> {
        let parameters = self.library.parameters(name, set)?;
        let row = parsed(row)?;
        let plan = FlowPlan::new(&self.library, name, None).await?;
        // A record's id is never given twice, which is what its calls and its files need.
        let id = RecordId(work.tx().await?.next_record_ids(1).await?.pop().unwrap_or_default());
        work.checkpoint().await?;
        let origins = vec![Origin { id, name: format!("one-{id}"), key: None, attempt: 1 }];
        let context = RowContext { origins, ..plan.context(work.db().now(), parameters) };
        let end = LiveChunk { plan: &plan, context: &context }.take(work, vec![row]).await?.pop();
        if let Some((Outcome::Failed(failure), _)) = end {
            bail!("the row is rejected: {failure}");
        }
        let mut row = end.map(|(_, row)| row).unwrap_or_default();
        mask_json(&mut row);
        Ok(row)
    }

    /// On this row, or else on the select's first. It writes and calls nothing.
    pub async fn dry_run(&self, work: &mut Work, name: &str, set: &[String], row: Option<&str>) -> Result<FlowTrial> {
        let library = &self.library;
        let parameters = library.parameters(name, set)?;
        let plan = FlowPlan::new(library, name, None).await?;
        let (rows, spill) = match row {
            Some(row) => (vec![parsed(row)?], Spill::LIVE),
            None => {
                library.require_parameters(name, &parameters)?;
                let select = plan.select(library, &parameters).await?;
                (first_rows(select, TRIED).await?, NO_SPILL)
            }
        };
        let context = RowContext { spill, is_dry: true, ..plan.context(work.db().now(), parameters) };
        let read = rows.len() as i64;
        let first = sample(rows.iter());
        let passed = pass(&plan, work, &context, rows).await?;
        let mut destinations = plan.outlet_tallies();
        destinations.iter_mut().zip(&passed.outs).for_each(|(tally, outs)| tally.rows = outs.len() as i64);
        let rejects = passed
            .rejects
            .into_iter()
            .map(|(at, (failure, row))| Reject::of_row("", at as i64 + 1, &failure.error, &row));
        Ok(FlowTrial { read, sample: first, steps: passed.steps, destinations, rejects: rejects.collect() })
    }

    /// With its header where a load finds it.
    pub async fn open_file(&self, process_type: &str, input: Input, listeners: &FileFormat) -> Result<FileTable> {
        let plan = FlowPlan::new(&self.library, process_type, None).await?;
        let reading = FileReading::new(&plan, plan.entry_for(&input.name)?, listeners);
        Ok(tokio::task::spawn_blocking(move || reading.to_copy(&input)).await??)
    }

    /// It writes and calls nothing. What only a database can judge, such as a foreign key, is not tried.
    /// `given` comes before every other setting.
    pub async fn try_file(
        &self,
        work: &mut Work,
        process_type: &str,
        input: &Input,
        [given, listeners]: [&FileFormat; 2],
    ) -> Result<FileTrial> {
        let plan = &FlowPlan::new(&self.library, process_type, None).await?;
        let mut reading = FileReading::new(plan, plan.entry_for(&input.name)?, listeners);
        reading.format = given.or(&reading.format);
        plan.check_renames()?;
        let mut trial = FileTrial::default();
        let mut file = match reading.open(input).and_then(FileTable::settled) {
            Ok(file) => file,
            Err(error) => return Ok(FileTrial { error: Some(error.to_string()), ..trial }),
        };
        let table = plan.tables().find(|(at, _)| plan.outlets_of(reading.entry).eq([*at]));
        while let chunk @ [_, ..] = &Vec::from_iter(file.by_ref().take(CHUNK))[..] {
            let read = Vec::from_iter(chunk.iter().flatten());
            let usual = plan.context(work.db().now(), Row::new());
            let spelling = read.last().map_or(usual.spelling, |last| last.spelling().clone());
            let context = RowContext { entry: reading.entry, spill: NO_SPILL, is_dry: true, spelling, ..usual };
            let mut passed = pass(plan, work, &context, read.iter().map(|row| row.to_object()).collect()).await?;
            work.roll_back();
            let mut ends = HashMap::<_, _>::from_iter(passed.ends.into_iter().map(|item| (item.at, item.fields)));
            // Where a table is all that gets a row, it is shown as that gets it.
            if let Some((outlet, table)) = table {
                for (at, out) in std::mem::take(&mut passed.outs[outlet]) {
                    let Out::Cells(cells) = out else { continue };
                    let named = |(column, value): (usize, _)| (table.schema.columns[column].name.clone(), value);
                    ends.insert(at, cells.values.into_iter().map(named).collect());
                }
            }
            let mut places = 0..;
            for row in chunk {
                let judged = row.as_ref().map_err(FileError::clone).and_then(|row| {
                    let at = places.next().unwrap_or_default();
                    let end = ends.remove(&at).map(Value::Object);
                    passed.rejects.get(&at).map_or(Ok(end), |(failure, _)| Err(row.error(failure)))
                });
                trial.error = note(&mut trial, judged).err().map(|error| error.to_string());
            }
        }
        trial.detect(file.detected());
        Ok(trial)
    }
}

fn parsed(text: &str) -> Result<Row> {
    match serde_json::from_str(text).map_err(|error| anyhow!("the row is not JSON: {error}"))? {
        Value::Object(row) => Ok(row),
        _ => bail!(r#"the row must be a JSON object, such as {{"amount": 5}}"#),
    }
}

/// Reads a whole file as a flow would. `judge` gives each row as it would be loaded, or `None` if it is left out.
pub fn read_through(
    table: Result<FileTable, FileError>,
    judge: impl Fn(&files::FileRow) -> Result<Option<Value>, FileError>,
) -> FileTrial {
    let mut trial = FileTrial::default();
    let read = table.and_then(|mut table| {
        let read = table.by_ref().try_for_each(|row| note(&mut trial, row.and_then(|row| judge(&row))));
        trial.detect(table.detected());
        read
    });
    FileTrial { error: read.err().map(|error| error.to_string()), ..trial }
}

fn note(trial: &mut FileTrial, row: Result<Option<Value>, FileError>) -> Result<(), FileError> {
    match row {
        Ok(row) => trial.accept(row),
        Err(error) if error.row.is_some() => trial.reject(rejects::of_file(&error)),
        Err(error) => return Err(error),
    }
    Ok(())
}
