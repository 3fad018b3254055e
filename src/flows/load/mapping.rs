//! How a flow turns a file's rows into its table's.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::schema::{Column, Schema};
use crate::config::{FlowConfig, Operation, Values};
use crate::files::{Columns, FileError, Others, Row, Table, fold};
use crate::model::FileFormat;

pub struct Mapping {
    format: FileFormat,
    /// The columns that a file may have, the required ones first.
    names: Vec<String>,
    required: usize,
    /// One for each of the table's columns.
    targets: Vec<Target>,
    conditions: Vec<Condition>,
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
        let required = names.len();
        let target = |(index, column): (usize, &Column)| {
            let is_key = key.contains(&index);
            let source = source(index).map(|name| place(&mut names, name));
            Target {
                column: column.clone(),
                source: source.filter(|_| is_key || flow.operation == Operation::Upsert),
                is_key,
            }
        };
        let targets = schema.columns.iter().enumerate().map(target).collect();
        for name in &flow.ignore {
            if !names.iter().any(|known| fold(known) == fold(name)) {
                names.push(name.clone());
            }
        }
        Ok(Self { format, names, required, targets, conditions })
    }

    pub fn open(&self, path: &Path) -> Result<Table, FileError> {
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        let (required, optional) = names.split_at(self.required);
        Table::open(path, &self.format, &Columns { required, optional, others: Others::Refuse })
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

    /// The value for one of the table's columns.
    pub fn value<'a>(&self, row: &'a Row, index: usize) -> Result<Option<Cow<'a, str>>, FileError> {
        let Target { column, source, is_key } = &self.targets[index];
        match source.and_then(|source| row.cell(source)).filter(|cell| column.counts(cell.text, *is_key)) {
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
