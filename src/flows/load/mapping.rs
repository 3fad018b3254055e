//! How a flow turns a file's rows into its table's.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::Result;

use super::{column::Column, schema::Schema};
use crate::config::{FlowConfig, Operation, OperationColumn, Values};
use crate::files::{Columns, FileError, Input, Others, Row, Table, fold};
use crate::model::FileFormat;

pub struct Mapping {
    format: FileFormat,
    /// The columns that a file may have, the required ones first.
    names: Vec<String>,
    required: usize,
    /// One for each of the table's columns.
    targets: Vec<Target>,
    conditions: Vec<Condition>,
    /// With its place in `names`.
    operation: Option<(usize, OperationColumn)>,
}

struct Target {
    column: Column,
    /// Which of `names` it is loaded from.
    source: Option<usize>,
    is_key: bool,
}

struct Condition {
    source: usize,
    values: Vec<String>,
    wanted: bool,
}

impl Mapping {
    pub fn new(flow: &FlowConfig, format: FileFormat, schema: &Schema, key: &[usize]) -> Result<Self> {
        let renamed = flow.columns.iter().map(|(from, to)| Ok((schema.find(to)?, from.as_str())));
        let renamed: BTreeMap<usize, &str> = renamed.collect::<Result<_>>()?;
        let taken = |name: &str| flow.columns.keys().chain(&flow.ignore).any(|other| fold(other) == fold(name));
        let source = |index: usize| {
            let own = schema.columns[index].name.as_str();
            renamed.get(&index).copied().or((key.contains(&index) || !taken(own)).then_some(own))
        };

        let mut names = Vec::new();
        for name in key.iter().filter_map(|&index| source(index)).chain(renamed.values().copied()) {
            place(&mut names, name);
        }
        let mut conditions = Vec::new();
        for (settings, wanted) in [(&flow.filter, true), (&flow.exclude, false)] {
            for (name, Values(values)) in settings {
                let mut sources = (0..schema.columns.len()).filter_map(source);
                let name = sources.find(|source| fold(source) == fold(name)).unwrap_or(name);
                conditions.push(Condition { source: place(&mut names, name), values: values.clone(), wanted });
            }
        }
        let operation = flow.operation_column.clone().map(|column| {
            let name = (0..schema.columns.len()).filter_map(source).find(|source| fold(source) == fold(&column.name));
            (place(&mut names, name.unwrap_or(&column.name)), column)
        });
        let required = names.len();
        let target = |(index, column): (usize, &Column)| {
            let is_key = key.contains(&index);
            let source = source(index).map(|name| place(&mut names, name));
            Target {
                column: column.clone(),
                source: source.filter(|_| is_key || flow.operation != Operation::Delete),
                is_key,
            }
        };
        let targets = schema.columns.iter().enumerate().map(target).collect();
        for name in &flow.ignore {
            if !names.iter().any(|known| fold(known) == fold(name)) {
                names.push(name.clone());
            }
        }
        Ok(Self { format, names, required, targets, conditions, operation })
    }

    pub fn open(&self, input: &Input) -> Result<Table, FileError> {
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        let (required, optional) = names.split_at(self.required);
        Table::of(input, &self.format, &Columns { required, optional, others: Others::RefuseUnlessIgnored })
    }

    /// The table's columns that this row sets.
    pub fn columns(&self, row: &Row) -> impl Iterator<Item = usize> {
        (0..self.targets.len()).filter(|&index| self.targets[index].source.is_some_and(|source| row.has(source)))
    }

    pub fn wants(&self, row: &Row) -> bool {
        self.conditions.iter().all(|Condition { source, values, wanted }| {
            let value = row.cell(*source).map_or("", |cell| cell.text.trim());
            values.iter().any(|listed| listed == value) == *wanted
        })
    }

    pub fn deletes(&self, row: &Row) -> Result<bool, FileError> {
        let Some((source, column)) = &self.operation else { return Ok(false) };
        column.is_delete(row.cell(*source).map_or("", |cell| cell.text)).map_err(|why| row.error(why))
    }

    /// The row as its table would get it, or `None` if it is left out.
    pub fn shown(&self, row: &Row) -> Result<Option<serde_json::Value>, FileError> {
        if !self.wants(row) {
            return Ok(None);
        }
        let deletes = self.deletes(row)?;
        let entry = |index: usize| Ok((self.targets[index].column.name.clone(), self.value(row, index, deletes)?));
        self.columns(row).map(entry).collect::<Result<_, _>>().map(Some)
    }

    /// The value for one of the table's columns. A row that `deletes` needs only its key.
    pub fn value<'a>(&self, row: &'a Row, index: usize, deletes: bool) -> Result<Option<Cow<'a, str>>, FileError> {
        let Target { column, source, is_key } = &self.targets[index];
        match source.and_then(|source| row.cell(source)).filter(|cell| column.counts(cell.text, *is_key)) {
            _ if deletes && !is_key => Ok(None),
            Some(cell) => cell.read(|value| column.take(value, *is_key)).map(Some),
            None => column.instead(*is_key).map(|text| text.map(Into::into)).map_err(|why| row.error(why)),
        }
    }
}

/// The position of a name, which is added if it is new.
fn place(names: &mut Vec<String>, name: &str) -> usize {
    names.iter().position(|known| known == name).unwrap_or_else(|| {
        names.push(name.to_owned());
        names.len() - 1
    })
}
