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
    file_name::Reservation,
    loader::{Loader, Tables},
    table::{Cells, Table},
};
use super::{
    row::{Item, Sight, rejected},
    steps::Name,
};
use crate::{
    config::{FileTarget, Operation},
    engine::{CaseDesk, Destination, Failure, MOST_KEY_BYTES, MOST_PAYLOAD_BYTES, NewRecord, Outcome, Work},
    model::key_text,
    model::{CaseId, QueueName, RecordId},
    rules::Expression,
};

pub enum Outlet {
    Table(Box<Table>),
    Queue { name: QueueName, key: Option<Expression>, mask: bool },
    Case(String),
    File(FileTarget),
}

/// A row as one destination takes it.
pub enum Out {
    Cells(Cells),
    Json(Value),
}

/// Who delivers to a queue or opens a case.
pub struct Sender<'a> {
    pub flow: &'a str,
    pub run: Option<CaseId>,
}

impl Outlet {
    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// Why one flow cannot have both.
    pub fn clash(&self, other: &Self) -> Option<&'static str> {
        match (self, other) {
            (Self::File(one), Self::File(other))
                if (one.name.as_str(), &one.repository) == (other.name.as_str(), &other.repository) =>
            {
                Some("another destination writes this file too, and one would replace the other; join their `when`s")
            }
            (Self::Table(one), Self::Table(other))
                if (&one.url, &one.schema.table) == (&other.url, &other.schema.table)
                    && (one.operation != other.operation
                        || one.is_delta
                        || other.is_delta
                        || one.operation == Operation::Replace) =>
            {
                Some(
                    "one flow cannot both delete from a table and write to it through two destinations, as the rows would lose their order; use operation_column",
                )
            }
            _ => None,
        }
    }

    /// The fields that it cannot do without.
    pub fn needs(&self) -> Vec<Name> {
        match self {
            Self::Table(table) => table.needs().map(|name| Name::loose(name)).collect(),
            Self::File(file) => file.fields.iter().map(|field| Name::loose(field)).collect(),
            Self::Queue { key, .. } => Name::all_in(key).collect(),
            Self::Case(_) => Vec::new(),
        }
    }

    /// Whether it gets every field of a row.
    pub fn takes_row(&self) -> bool {
        match self {
            Self::Table(_) => false,
            Self::File(file) => file.fields.is_empty(),
            Self::Queue { .. } | Self::Case(_) => true,
        }
    }

    pub fn fit(&self, cases: &dyn CaseDesk, sight: Sight, items: &[&Item]) -> Vec<Result<Out, Failure>> {
        let each =
            |fit: &dyn Fn(&Item) -> Result<Value, Failure>| items.iter().map(|item| fit(item).map(Out::Json)).collect();
        match self {
            Self::Table(table) => table.fit(sight, items).map(|cells| cells.map(Out::Cells)).collect(),
            Self::Queue { key, .. } => each(&|item| record(sight, key.as_ref(), item)),
            Self::Case(name) => each(&|item| {
                let data = item.fields.clone().into();
                cases.admit(name, &data).map(|()| data)
            }),
            Self::File(file) => each(&|item| file::fit(file, &item.fields).map(Into::into)),
        }
    }

    /// As it is kept on a shelf.
    pub fn json(&self, out: Out) -> Value {
        match out {
            Out::Json(value) => value,
            Out::Cells(cells) => self.table().map(|table| table.named(cells)).unwrap_or_default(),
        }
    }

    /// Queues records or opens cases, in the work's transaction. Each row may name the record that it came in.
    pub async fn send(&self, work: &mut Work, sender: Sender<'_>, rows: Vec<(Option<RecordId>, Value)>) -> Result<()> {
        let by = sender.run.map_or_else(|| format!("flow {}", sender.flow), |run| run.to_string());
        match self {
            Self::Queue { name, mask, .. } => {
                let mut records = Vec::new();
                for (came_from, row) in rows {
                    let (key, payload) = serde_json::from_value(row)?;
                    records.push(NewRecord { came_from, ..NewRecord::new(key, payload) });
                }
                records.iter_mut().filter(|_| *mask).try_for_each(NewRecord::mask)?;
                let to = Destination { case: sender.run, ..Destination::messages(name.clone(), &by) };
                work.tx().await?.enqueue(&to, records).await.map(drop)
            }
            Self::Case(name) => {
                let (cases, all) =
                    (work.desks()?.cases, rows.into_iter().map(|(_, data)| (by.clone(), data)).collect());
                cases.open(work.tx().await?, name, all).await?.into_iter().try_for_each(|(outcome, _)| match outcome {
                    Outcome::Failed(failure) => Err(failure.into()),
                    _ => Ok(()),
                })
            }
            Self::Table(_) | Self::File(_) => anyhow::bail!("only a queue or a case is sent rows"),
        }
    }
}

/// Its key and its payload.
fn record(sight: Sight, key: Option<&Expression>, item: &Item) -> Result<Value, Failure> {
    let key = key.map(|key| {
        key_text(&sight.value(key, item)?).filter(|text| text.len() <= MOST_KEY_BYTES).ok_or_else(|| {
            rejected(format!("the queue's key `{key}` must be a number, or text of up to {MOST_KEY_BYTES} bytes"))
        })
    });
    match serde_json::to_string(&item.fields) {
        Ok(payload) if payload.len() <= MOST_PAYLOAD_BYTES => Ok(json!([key.transpose()?, payload])),
        _ => Err(rejected("it is over a record's limit of 1 MiB")),
    }
}
