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
#[serde(try_from = "RawTarget")]
#[schemars(with = "RawTarget")]
pub struct TargetConfig {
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
    pub operation: TableOperation,
    pub operation_column: Option<OperationColumn>,
    pub may_delete: Option<Tolerance>,
    pub access_group: Option<String>,
}

impl TableTarget {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if self.may_delete.is_some() && self.operation != TableOperation::Replace {
            return Err("may_delete is for operation = \"replace\"");
        }
        match (self.operation, self.key.is_empty(), &self.operation_column) {
            (TableOperation::Delete, true, _) | (TableOperation::Upsert, true, Some(_)) => {
                Err("deleting from a table needs a key")
            }
            (TableOperation::Upsert, _, Some(column)) if column.delete.is_empty() => {
                Err("operation_column needs a value in delete")
            }
            (TableOperation::Upsert, ..) | (.., None) => Ok(()),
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
        let value = value.trim();
        let name = &self.name;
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
pub enum TableOperation {
    #[default]
    Upsert,
    Delete,
    Insert,
    Replace,
}

/// How many records may be missing, extra or rejected, or how many rows deleted.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(with = "serde_json::Value", extend("type" = ["integer", "string"]))]
pub enum Tolerance {
    Records(u32),
    Percent(f64),
}

impl Tolerance {
    pub fn of(self, expected: i64) -> i64 {
        match self {
            Self::Records(records) => records.into(),
            // The addend makes up for a share such as 0.7% being a little less in binary.
            Self::Percent(percent) => (expected as f64 * percent / 100.0 + 1e-6) as i64,
        }
    }
}

impl Default for Tolerance {
    fn default() -> Self {
        Self::Records(0)
    }
}

impl TryFrom<toml::Value> for Tolerance {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, &'static str> {
        let records = || value.as_integer()?.try_into().ok().map(Self::Records);
        let percent =
            || value.as_str()?.strip_suffix('%')?.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share));
        records()
            .or_else(|| percent().map(Self::Percent))
            .ok_or("expected a number of records, or a share such as \"0.5%\"")
    }
}

#[derive(Clone, Debug)]
pub struct FileTarget {
    pub name: Template,
    pub is_json: bool,
    /// Without any, all of a row's are written.
    pub fields: Vec<String>,
    pub repository: Option<String>,
    pub encrypt: Option<EncryptConfig>,
    pub if_exists: IfExists,
}

/// What to do when a file of the name is there already, which nobody has collected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    #[default]
    Fail,
    Replace,
    /// `pay-2.csv` follows `pay.csv`.
    Number,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a destination such as { table = \"…\" }")]
#[schemars(rename = "Target")]
struct RawTarget {
    when: Option<Expression>,
    table: Option<String>,
    #[serde(default, deserialize_with = "some_one_or_more")]
    #[schemars(with = "Texts")]
    key: Option<Vec<String>>,
    operation: Option<TableOperation>,
    operation_column: Option<OperationColumn>,
    may_delete: Option<Tolerance>,
    access_group: Option<String>,
    queue: Option<QueueName>,
    case: Option<String>,
    flow: Option<String>,
    file: Option<Template>,
    fields: Option<Vec<String>>,
    repository: Option<String>,
    encrypt: Option<EncryptConfig>,
    if_exists: Option<IfExists>,
}

impl TryFrom<RawTarget> for TargetConfig {
    type Error = String;

    fn try_from(mut all: RawTarget) -> Result<Self, String> {
        let kind = match (all.table, all.queue, all.case, all.flow, all.file) {
            (Some(table), None, None, None, None) => {
                let key = all.key.take().unwrap_or_default();
                let operation = all.operation.take().unwrap_or_default();
                let operation_column = all.operation_column.take();
                let access_group = all.access_group.take();
                let may_delete = all.may_delete.take();
                let target = TableTarget { table, key, operation, operation_column, may_delete, access_group };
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
                let lower = name.as_str().to_lowercase();
                let encrypt = all.encrypt.take();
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
                    if_exists: all.if_exists.take().unwrap_or_default(),
                })
            }
            _ => return Err("a destination has one of table, queue, case, flow and file".into()),
        };
        let is_for_a_table = all.operation.is_some() || all.operation_column.is_some() || all.access_group.is_some();
        let is_for_a_file = all.fields.is_some() || all.repository.is_some() || all.encrypt.is_some();
        let strays = [
            (all.key.is_some(), "key is for a table or a queue"),
            (is_for_a_table, "operation, operation_column and access_group are for a table"),
            (all.may_delete.is_some(), "may_delete is for a table"),
            (is_for_a_file, "fields, repository and encrypt are for a file"),
            (all.if_exists.is_some(), "if_exists is for a file"),
        ];
        strays.into_iter().try_for_each(|(is_there, why)| if is_there { Err(why) } else { Ok(()) })?;
        Ok(Self { when: all.when, kind })
    }
}

impl TargetConfig {
    /// Those that read the row.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.when.iter().chain(if let TargetKind::Queue { key, .. } = &self.kind { key.as_ref() } else { None })
    }
}

impl fmt::Display for TargetConfig {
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
