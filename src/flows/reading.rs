//! Opening a file for a flow: its settings, and the columns that it must and may have.

use anyhow::Result;

use super::{
    fields::{self, KnownFields, NeededField},
    filter::Filter,
    plan::{FlowPart, FlowPlan, Next},
};
use crate::{
    config::{StepKind, TableOperation, ValueType},
    files::{self, ColumnType, Columns, FileError, FileTable, Input, Others, fold},
    model::FileFormat,
};

/// How the files of one flow are read.
pub struct FileReading {
    pub entry: usize,
    pub format: FileFormat,
    /// Those by which a header is known come first.
    pub columns: KnownFields,
    /// How many those are.
    required: usize,
    needs: Vec<NeededField>,
    /// The needs that a JSON file may lack.
    declared: Vec<String>,
    types: Vec<(String, ColumnType)>,
    filter: Filter,
    /// The places of the filter's columns.
    filtered: Vec<usize>,
}

impl FileReading {
    /// The settings are the flow's, then those of the process type, and then the listener's.
    pub fn new(plan: &FlowPlan, entry: usize, listeners: &FileFormat) -> Self {
        let part = &plan.parts[entry];
        let needs = plan.needs_of(part);
        let mut columns = plan.file_columns(entry);
        let is_required = |name: &String| {
            let is_key = plan.tables_of(part).flat_map(|table| table.needs()).any(|key| fold(key) == fold(name));
            part.config.renamed(name).is_some() || (is_key && needs.iter().any(|(need, _)| need.is(name)))
        };
        columns.names.sort_by_cached_key(|name| !is_required(name));
        let place = |column: &String| columns.names.iter().position(|name| fold(name) == fold(column));
        Self {
            entry,
            format: part.config.format.or(&plan.root().config.format.or(listeners)),
            required: columns.names.partition_point(is_required),
            declared: plan.declared(part).into_iter().cloned().collect(),
            types: column_types(plan, part),
            filter: part.filter.clone(),
            filtered: part.filter.columns().filter_map(place).collect(),
            columns,
            needs,
        }
    }

    /// Whether the flow's `filter` and `exclude` let a row through. `None` if they reject it.
    pub fn keeps(&self, row: &files::FileRow) -> Option<bool> {
        self.filter.keeps_cells(row, &self.filtered)
    }

    fn table_with(&self, input: &Input, required: usize) -> Result<FileTable, FileError> {
        let names = Vec::from_iter(self.columns.names.iter().map(String::as_str));
        let (required, optional) = names.split_at(required);
        FileTable::of(input, &self.format, &Columns { required, optional, others: self.columns.others })
    }

    /// With its header found, and nothing judged. It blocks.
    pub fn table(&self, input: &Input) -> Result<FileTable, FileError> {
        let table = self.table_with(input, self.required)?;
        // An object may leave out what it has no value for.
        if table.is_json() { self.table_with(input, 0) } else { Ok(table) }
    }

    /// For copying some of its rows, which may say less of their columns than all do. It blocks.
    pub fn to_copy(&self, input: &Input) -> Result<FileTable, FileError> {
        self.open(input).and_then(FileTable::settled).or_else(|_| self.table(input))
    }

    /// Each of its rows has all of its columns. It blocks.
    pub fn open(&self, input: &Input) -> Result<FileTable, FileError> {
        let mut table = self.table(input)?;
        let mut columns = match table.is_json() && self.starts_with_every_column(input) {
            true => table.assume_columns(self.columns.names.clone()),
            false => table.columns()?,
        };
        // JSON without objects says nothing of its columns.
        if !columns.is_empty() {
            columns.extend(self.declared.iter().filter(|_| table.is_json()).cloned());
            fields::require(&self.needs, "it", &columns).map_err(|why| FileError::new(&input.name, None, why))?;
        }
        let table = table.typed(self.types.clone());
        // Such a filter cannot tell which rows count until its columns have been judged.
        if self.filter.column_types().next().is_some() {
            return Ok(table);
        }
        let filter = self.filter.clone();
        let places = self.filtered.clone();
        Ok(table.judging_only(move |row| filter.keeps_cells(row, &places) == Some(true)))
    }

    /// JSON that does need not be read through to find its columns.
    fn starts_with_every_column(&self, input: &Input) -> bool {
        let first = || self.table_with(input, 0).ok()?.next()?.ok();
        self.columns.others != Others::Keep
            && first().is_some_and(|row| (0..self.columns.names.len()).all(|at| row.has(at)))
    }
}

/// The fields that a part reads as numbers or dates, by the names that they have as they enter it.
fn column_types(plan: &FlowPlan, part: &FlowPart) -> Vec<(String, ColumnType)> {
    let flow = &part.config;
    let mut types = Vec::new();
    for (_, next) in &part.to {
        match *next {
            Next::Part(next) => types.extend(column_types(plan, &plan.parts[next])),
            Next::Outlet(at) => {
                let Some(table) = plan.outlets[at].1.table() else { continue };
                let columns = table.schema.columns.iter().enumerate();
                let loaded =
                    columns.filter(|(at, _)| table.operation != TableOperation::Delete || table.key.contains(at));
                types.extend(loaded.filter_map(|(_, column)| Some((column.name.clone(), column.column_type()?))));
            }
        }
    }
    for (step, config) in plan.steps[part.steps.clone()].iter().zip(&flow.steps).rev() {
        // A row that a step passes by keeps what it had.
        types.retain(|(name, _)| step.when.is_some() || !step.gives.iter().any(|given| fold(given) == fold(name)));
        if let StepKind::Window(window) = &config.kind {
            let sums = window.sum.values().map(|sum| (sum, ColumnType::Decimal));
            let all = sums.chain([(&window.time, ColumnType::Date)]);
            types.extend(all.filter_map(|(expression, kind)| Some((expression.as_name()?.clone(), kind))));
        }
    }
    let declared = flow.types.iter().filter_map(|(name, wanted)| {
        let kind = match wanted {
            ValueType::Integer => ColumnType::Integer,
            ValueType::Decimal => ColumnType::Decimal,
            ValueType::Date | ValueType::Timestamp => ColumnType::Date,
            ValueType::Boolean => return None,
        };
        Some((name.clone(), kind))
    });
    types.retain(|(name, _)| !flow.types.keys().any(|typed| fold(typed) == fold(name)));
    types.extend(declared);
    let dropped = plan.dropped(part);
    let source = |(name, kind): (String, ColumnType)| match flow.columns.iter().find(|(_, to)| fold(to) == fold(&name))
    {
        Some((from, _)) => Some((from.clone(), kind)),
        None if flow.renamed(&name).is_some() || dropped.iter().any(|other| fold(other) == fold(&name)) => None,
        None => Some((name, kind)),
    };
    types.into_iter().filter_map(source).chain(part.filter.column_types()).collect()
}
