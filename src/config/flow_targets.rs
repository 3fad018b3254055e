//! One of a flow's destinations.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    EncryptConfig,
    lists::{Texts, one_or_more, some_one_or_more},
};
use crate::{
    model::QueueName,
    rules::{Expression, Template},
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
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
    pub operation_column: Option<OperationColumn>,
    pub access_group: Option<String>,
}

impl TableTarget {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        match (self.operation, self.key.is_empty(), &self.operation_column) {
            (Operation::Delete, true, _) | (Operation::Upsert, true, Some(_)) => {
                Err("deleting from a table needs a key")
            }
            (Operation::Upsert, _, Some(column)) if column.delete.is_empty() => {
                Err("operation_column needs a value in delete")
            }
            (Operation::Upsert, ..) | (.., None) => Ok(()),
            _ => Err("set operation or operation_column, not both"),
        }
    }
}

/// The column that says whether a row is upserted or deleted.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OperationColumn {
    pub name: String,
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    delete: Vec<String>,
    /// Without any, every other value is one.
    #[serde(default, deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    upsert: Vec<String>,
}

impl OperationColumn {
    pub fn is_delete(&self, value: &str) -> Result<bool, String> {
        let (value, name) = (value.trim(), &self.name);
        let is_among = |values: &[String]| values.iter().any(|listed| listed.eq_ignore_ascii_case(value));
        match () {
            () if is_among(&self.delete) => Ok(true),
            () if is_among(&self.upsert) || (self.upsert.is_empty() && !value.is_empty()) => Ok(false),
            () if value.is_empty() => Err(format!("{name} has no value, so the row is neither an upsert nor a delete")),
            () => Err(format!("{name} is not one of {}", [&self.upsert[..], &self.delete].concat().join(", "))),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    #[default]
    Upsert,
    Delete,
    Insert,
    Replace,
}

#[derive(Clone, Debug)]
pub struct FileTarget {
    pub name: Template,
    pub is_json: bool,
    /// Without any, all of a row's are written.
    pub fields: Vec<String>,
    pub repository: Option<String>,
    pub encrypt: Option<EncryptConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a destination such as { table = \"…\" }")]
#[schemars(rename = "Target")]
struct Written {
    when: Option<Expression>,
    table: Option<String>,
    #[serde(default, deserialize_with = "some_one_or_more")]
    #[schemars(with = "Texts")]
    key: Option<Vec<String>>,
    operation: Option<Operation>,
    operation_column: Option<OperationColumn>,
    access_group: Option<String>,
    queue: Option<QueueName>,
    case: Option<String>,
    flow: Option<String>,
    file: Option<Template>,
    fields: Option<Vec<String>>,
    repository: Option<String>,
    encrypt: Option<EncryptConfig>,
}

impl TryFrom<Written> for Target {
    type Error = String;

    fn try_from(mut all: Written) -> Result<Self, String> {
        let kind = match (all.table, all.queue, all.case, all.flow, all.file) {
            (Some(table), None, None, None, None) => {
                let (key, operation) = (all.key.take().unwrap_or_default(), all.operation.take().unwrap_or_default());
                let (operation_column, access_group) = (all.operation_column.take(), all.access_group.take());
                let target = TableTarget { table, key, operation, operation_column, access_group };
                target.validate()?;
                TargetKind::Table(target)
            }
            (None, Some(name), None, None, None) => match all.key.take().as_deref() {
                None => TargetKind::Queue { name, key: None },
                Some([key]) => TargetKind::Queue { name, key: Some(key.parse().map_err(|error| format!("{error}"))?) },
                Some(_) => return Err("a queue's key is one expression".into()),
            },
            (None, None, Some(name), None, None) => TargetKind::Case(name),
            (None, None, None, Some(name), None) => TargetKind::Flow(name),
            (None, None, None, None, Some(name)) => {
                let (lower, encrypt) = (name.as_str().to_lowercase(), all.encrypt.take());
                if encrypt.as_ref().is_some_and(|encrypt| encrypt.to.is_empty()) {
                    return Err("encrypt needs a key in `to`".into());
                }
                let is_envelope = |end: &&str| encrypt.is_some() && matches!(*end, "pgp" | "gpg" | "asc");
                let is_json = match lower.rsplit('.').find(|end| !is_envelope(end)).unwrap_or_default() {
                    "csv" => false,
                    "jsonl" | "ndjson" => true,
                    _ => return Err("a file's name ends in .csv, or in .jsonl for JSON Lines; with encrypt, then in .pgp, .gpg or .asc".into()),
                };
                TargetKind::File(FileTarget {
                    name,
                    is_json,
                    fields: all.fields.take().unwrap_or_default(),
                    repository: all.repository.take(),
                    encrypt,
                })
            }
            _ => return Err("a destination has one of table, queue, case, flow and file".into()),
        };
        let is_for_a_table = all.operation.is_some() || all.operation_column.is_some() || all.access_group.is_some();
        if all.key.is_some()
            || is_for_a_table
            || all.fields.is_some()
            || all.repository.is_some()
            || all.encrypt.is_some()
        {
            return Err(
                "key is for a table or a queue, operation, operation_column and access_group for a table, and fields, \
                        repository and encrypt for a file"
                    .into(),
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
            TargetKind::File(FileTarget { name, repository: Some(repository), .. }) => {
                write!(f, "file {name} in {repository}")
            }
            TargetKind::File(target) => write!(f, "file {}", target.name),
        }
    }
}
