//! One of a flow's destinations.

use std::fmt;

use serde::Deserialize;

use super::lists::some_one_or_more;
use crate::{
    model::QueueName,
    rules::{Expression, Template},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct Target {
    pub when: Option<Expression>,
    pub kind: TargetKind,
}

#[derive(Clone, Debug)]
pub enum TargetKind {
    Table(TableTarget),
    Queue { name: QueueName, key: Option<Expression> },
    Case(String),
    Flow(String),
    File(FileTarget),
}

#[derive(Clone, Debug)]
pub struct TableTarget {
    pub table: String,
    /// Without one, every row is inserted.
    pub key: Vec<String>,
    pub operation: Operation,
    pub access_group: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    #[default]
    Upsert,
    Delete,
}

#[derive(Clone, Debug)]
pub struct FileTarget {
    pub name: Template,
    pub is_json: bool,
    /// Without any, all of a row's are written.
    pub fields: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a destination such as { table = \"…\" }")]
struct Written {
    when: Option<Expression>,
    table: Option<String>,
    #[serde(default, deserialize_with = "some_one_or_more")]
    key: Option<Vec<String>>,
    operation: Option<Operation>,
    access_group: Option<String>,
    queue: Option<QueueName>,
    case: Option<String>,
    flow: Option<String>,
    file: Option<Template>,
    fields: Option<Vec<String>>,
}

impl TryFrom<Written> for Target {
    type Error = String;

    fn try_from(mut all: Written) -> Result<Self, String> {
        let kind = match (all.table, all.queue, all.case, all.flow, all.file) {
            (Some(table), None, None, None, None) => {
                let (key, operation) = (all.key.take().unwrap_or_default(), all.operation.take().unwrap_or_default());
                if key.is_empty() && operation == Operation::Delete {
                    return Err("deleting from a table needs a key".into());
                }
                TargetKind::Table(TableTarget { table, key, operation, access_group: all.access_group.take() })
            }
            (None, Some(name), None, None, None) => match all.key.take().as_deref() {
                None => TargetKind::Queue { name, key: None },
                Some([key]) => TargetKind::Queue { name, key: Some(key.parse().map_err(|error| format!("{error}"))?) },
                Some(_) => return Err("a queue's key is one expression".into()),
            },
            (None, None, Some(name), None, None) => TargetKind::Case(name),
            (None, None, None, Some(name), None) => TargetKind::Flow(name),
            (None, None, None, None, Some(name)) => {
                let is_json = match name.as_str().rsplit('.').next().unwrap_or_default().to_lowercase().as_str() {
                    "csv" => false,
                    "jsonl" | "ndjson" => true,
                    _ => return Err("a file's name ends in .csv, or in .jsonl for JSON Lines".into()),
                };
                TargetKind::File(FileTarget { name, is_json, fields: all.fields.take().unwrap_or_default() })
            }
            _ => return Err("a destination has one of table, queue, case, flow and file".into()),
        };
        if all.key.is_some() || all.operation.is_some() || all.access_group.is_some() || all.fields.is_some() {
            return Err(
                "key is for a table or a queue, operation and access_group for a table, and fields for a file".into()
            );
        }
        Ok(Self { when: all.when, kind })
    }
}

impl Target {
    /// Those that read the row.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.when.iter().chain(if let TargetKind::Queue { key, .. } = &self.kind { key.as_ref() } else { None })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            TargetKind::Table(target) => write!(f, "table {}", target.table),
            TargetKind::Queue { name, .. } => write!(f, "queue {name}"),
            TargetKind::Case(name) => write!(f, "case {name}"),
            TargetKind::Flow(name) => write!(f, "flow {name}"),
            TargetKind::File(target) => write!(f, "file {}", target.name),
        }
    }
}
