//! A flow's destinations, made ready. A row is fitted to each before any gets it, so that it goes to all or to none.

pub mod elsewhere;
mod file;
mod file_name;
mod loader;
mod table;

use anyhow::Result;
use serde_json::{Value, json};

pub use self::{
    file::{Draft, Staged},
    file_name::ReservedName,
    loader::{DestinationTables, Loader},
    table::TableRow,
};
use super::{
    load::TableDestination,
    row::{FlowRow, Sight, rejected},
    steps::FieldName,
};
use crate::{
    config::{FileTarget, TableOperation, TableTarget},
    engine::{CaseApi, Destination, Failure, NewCase, NewRecord, Outcome, Work},
    model::{CaseId, Provenance, RecordId, StubName, key_text},
    rules::Expression,
    sandbox::Stub,
};

const SAME_FILE: &str = "another destination writes this file too, and one would replace the other; join their `when`s";
const LOSES_ORDER: &str = "one flow cannot both delete from a table and write to it through two destinations, as the rows would lose their order; use operation_column";

pub enum Outlet {
    Table(Box<TableDestination>),
    Queue {
        to: Destination,
        key: Option<Expression>,
    },
    Case(String),
    File(FileTarget, StubName),
    /// In a scenario that has no scratch database for it.
    StubbedTable(TableTarget, Stub),
}

/// A row as one destination takes it.
pub enum Out {
    Cells(TableRow),
    Json(Value),
}

pub fn cells(outs: Vec<(usize, Out)>) -> Vec<TableRow> {
    outs.into_iter().filter_map(|(_, out)| if let Out::Cells(cells) = out { Some(cells) } else { None }).collect()
}

/// A row, and the record that it came in, if any.
type SentRow = (Option<RecordId>, Value);

/// A row for a queue: its key, its payload, and for a file's row, its place there.
#[derive(serde::Deserialize)]
struct SpilledRecord(Option<String>, String, #[serde(default)] Option<Provenance>);

/// Rows for a queue or a type of case, of which all is worked out that needs no database.
pub enum Delivery<'a> {
    Records(Destination, Vec<NewRecord>),
    Cases(&'a str, Vec<NewCase>),
    Stubbed(&'a Stub, Vec<Value>),
}

impl Delivery<'_> {
    /// In the work's transaction.
    pub async fn send(self, work: &mut Work) -> Result<()> {
        match self {
            Self::Records(to, records) => work.tx().await?.enqueue(&to, records).await.map(drop),
            Self::Stubbed(stub, calls) => calls.into_iter().try_for_each(|call| {
                Ok(stub.call(call).unwrap_or_default().into_result().map(drop).map_err(Failure::from)?)
            }),
            Self::Cases(name, all) => {
                let cases = work.apis()?.cases;
                cases.open(work.tx().await?, name, all).await?.into_iter().try_for_each(|(outcome, _)| match outcome {
                    Outcome::Failed(failure) => Err(failure.into()),
                    _ => Ok(()),
                })
            }
        }
    }
}

impl Outlet {
    pub fn table(&self) -> Option<&TableDestination> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Why one flow cannot have both.
    pub fn clash(&self, other: &Self) -> Option<&'static str> {
        match (self, other) {
            (Self::File(one, _), Self::File(other, _)) => {
                let is_same = one.name.as_str() == other.name.as_str() && one.repository == other.repository;
                is_same.then_some(SAME_FILE)
            }
            (Self::Table(one), Self::Table(other)) if one.is_same_table(other) => {
                let has_delta = one.operation_column.is_some() || other.operation_column.is_some();
                let is_mixed = one.operation != other.operation || has_delta;
                (is_mixed || one.operation == TableOperation::Replace).then_some(LOSES_ORDER)
            }
            _ => None,
        }
    }

    /// The fields that it cannot do without.
    pub fn needs(&self) -> Vec<FieldName> {
        match self {
            Self::Table(table) => table.needs().map(|name| FieldName::loose(name)).collect(),
            Self::File(file, _) => file.fields.iter().map(|field| FieldName::loose(field)).collect(),
            Self::Queue { key, .. } => FieldName::all_in(key).collect(),
            Self::StubbedTable(table, _) => table.key.iter().map(|name| FieldName::loose(name)).collect(),
            Self::Case(_) => Vec::new(),
        }
    }

    /// Whether it gets every field of a row.
    pub fn takes_row(&self) -> bool {
        match self {
            Self::Table(_) => false,
            Self::File(file, _) => file.fields.is_empty(),
            Self::Queue { .. } | Self::Case(_) | Self::StubbedTable(..) => true,
        }
    }

    pub fn fit(&self, cases: &dyn CaseApi, sight: Sight, items: &[&FlowRow]) -> Vec<Result<Out, Failure>> {
        let each = |fit: &dyn Fn(&FlowRow) -> Result<Value, Failure>| {
            items.iter().map(|item| fit(item).map(Out::Json)).collect()
        };
        match self {
            Self::Table(table) => table.fit(sight, items).map(|cells| cells.map(Out::Cells)).collect(),
            Self::Queue { key, .. } => each(&|item| record(sight, key.as_ref(), item)),
            Self::Case(name) => each(&|item| {
                let data = item.fields.clone().into();
                cases.admit(name, &data).map(|()| data)
            }),
            Self::StubbedTable(..) => each(&|item| Ok(item.fields.clone().into())),
            Self::File(file, _) => each(&|item| file::fit(file, &item.fields).map(Into::into)),
        }
    }

    /// As it is kept in a spill.
    pub fn json(&self, out: Out) -> Value {
        match out {
            Out::Json(value) => value,
            Out::Cells(cells) => self.table().map(|table| table.named(cells)).unwrap_or_default(),
        }
    }

    /// The same, for the row at this line of a file.
    pub fn json_from(&self, out: Out, file: Option<&Provenance>, line: i64) -> Value {
        let mut json = self.json(out);
        match (self, &mut json, file) {
            (Self::Queue { .. }, Value::Array(parts), Some(file)) => parts.push(json!(file.at_line(line))),
            (Self::Case(_), data, Some(file)) => *data = Value::Array(vec![data.take(), json!(file.at_line(line))]),
            _ => {}
        }
        json
    }

    /// The rows are sent in the name of their run, or else of their flow.
    pub fn delivery(&self, work: &Work, flow: &str, run: Option<CaseId>, rows: Vec<SentRow>) -> Result<Delivery<'_>> {
        let by = run.map_or_else(|| format!("flow {flow}"), |run| run.to_string());
        match self {
            Self::Queue { to, .. } => {
                let mut records = Vec::new();
                for (came_from, row) in rows {
                    let SpilledRecord(key, payload, provenance) = serde_json::from_value(row)?;
                    records.push(NewRecord { came_from, provenance, ..NewRecord::new(key, payload) });
                }
                Ok(Delivery::Records(Destination { case: run, by: Some(by), ..to.clone() }, records))
            }
            Self::Case(name) => {
                let cases = work.apis()?.cases;
                let opener = |record: Option<RecordId>| record.map_or(by.clone(), |id| format!("record {id} of {by}"));
                let mut all = Vec::new();
                for (record, mut data) in rows {
                    // A case's data is an object, and a file's row has its place beside that.
                    let place = data.as_array_mut().and_then(Vec::pop);
                    let provenance = place.map(serde_json::from_value).transpose()?;
                    let data = data.as_array_mut().and_then(Vec::pop).unwrap_or(data);
                    all.push(NewCase { provenance, ..cases.prepare(name, opener(record), data) });
                }
                Ok(Delivery::Cases(name, all))
            }
            Self::StubbedTable(TableTarget { table, operation, .. }, stub) => {
                let operation = format!("{operation:?}").to_lowercase();
                let call = |(id, row)| json!({ "id": id, "table": table, "operation": operation, "payload": row });
                Ok(Delivery::Stubbed(stub, rows.into_iter().map(call).collect()))
            }
            Self::Table(_) | Self::File(..) => anyhow::bail!("only a queue or a case is sent rows"),
        }
    }
}

/// Its key and its payload.
fn record(sight: Sight, key: Option<&Expression>, item: &FlowRow) -> Result<Value, Failure> {
    let key = key.map(|key| {
        let refused = || rejected(format!("the queue's key `{key}` must be a number or text"));
        key_text(&sight.value(key, item)?).ok_or_else(refused)
    });
    let record = NewRecord::new(key.transpose()?, serde_json::to_string(&item.fields).map_err(rejected)?);
    record.check().map_err(rejected)?;
    Ok(json!([record.key, record.payload]))
}
