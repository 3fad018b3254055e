//! The fast path of a flow that only copies a file into a table: cells go into a batch without becoming fields.
//!
//! It rejects nothing. A row that it cannot copy takes the usual path, which says why.

use std::borrow::Cow;

use super::{
    load::{Batch, Datum, TableDestination},
    plan::{FlowPlan, Next},
    reading::FileReading,
};
use crate::{
    config::TableOperation,
    files::{FileRow, fold},
};

pub struct Copier {
    pub outlet: usize,
    target: TableDestination,
    /// For each of the table's columns, the place of the file's column that it gets.
    sources: Vec<Option<usize>>,
    /// The place of its `operation_column`.
    operation: Option<usize>,
}

impl Copier {
    /// `None` for a flow that does more than copy.
    pub fn new(plan: &FlowPlan, reading: &FileReading) -> Option<Self> {
        let part = &plan.parts[reading.entry];
        let flow = &part.config;
        let [(None, Next::Outlet(outlet))] = part.to[..] else { return None };
        let table = plan.outlets[outlet].1.table().filter(|_| part.steps.is_empty() && flow.types.is_empty())?;
        let dropped = plan.dropped(part);
        let names = reading.columns.names.iter().map(String::as_str).enumerate();
        let kept = names
            .clone()
            .filter(|(_, name)| flow.renamed(name).is_none() && !dropped.iter().any(|other| fold(other) == fold(name)));
        // As in a row's fields, a renamed column comes last, and so wins.
        let fields = Vec::from_iter(kept.chain(names.filter_map(|(place, name)| Some((place, flow.renamed(name)?)))));
        let mut sources = vec![None; table.schema.columns.len()];
        for (place, field) in &fields {
            let is_loaded = |column: &usize| table.operation != TableOperation::Delete || table.key.contains(column);
            table.column_of(field).filter(is_loaded).inspect(|column| sources[*column] = Some(*place));
        }
        let operation = match &table.operation_column {
            Some(column) => Some(fields.iter().rfind(|(_, field)| fold(field) == fold(&column.name))?.0),
            None => None,
        };
        let has_key = table.key.iter().all(|column| sources[*column].is_some());
        has_key.then(|| Self { outlet, target: table.clone(), sources, operation })
    }

    /// Adds a row to a chunk's batch. False if it has to take the usual path.
    pub fn copy(&self, row: &FileRow, file: &str, copied: &mut Option<(usize, Batch)>) -> bool {
        let (_, batch) = copied.get_or_insert_with(|| {
            let columns = (0..self.sources.len()).filter(|at| self.sources[*at].is_some_and(|place| row.has(place)));
            (self.outlet, Batch::new(file, columns.collect()))
        });
        let deletes = match self.operation.zip(self.target.operation_column.as_ref()) {
            Some((place, column)) => column.is_delete(row.cell(place).map_or("", |cell| cell.text)).ok(),
            None => Some(false),
        };
        deletes.filter(|_| !batch.columns.is_empty()).is_some_and(|deletes| {
            batch.push(row.line().cast_signed(), deletes, |column| self.value(row, column, deletes).ok_or(())).is_ok()
        })
    }

    /// A row that `deletes` needs only its key.
    fn value<'a>(&self, row: &'a FileRow, at: usize, deletes: bool) -> Option<Datum<Cow<'a, str>>> {
        let column = &self.target.schema.columns[at];
        let is_key = self.target.key.contains(&at);
        match self.sources[at].and_then(|place| row.cell(place)).filter(|cell| column.counts(cell.text, is_key)) {
            _ if deletes && !is_key => Some(Datum::Null),
            Some(cell) => cell.read(|value| column.take(value, is_key)).ok().map(Datum::Text),
            None => column.instead(is_key).ok().map(|text| text.map(Cow::from).into()),
        }
    }
}
