//! The user's table as its database describes it, and what a flow does to it. Every name in a load's SQL comes from
//! here, never from a file.

use anyhow::{Context, Result, bail};

use super::column::LoadColumn;
use crate::config::{DatabaseUrl, FlowConfig, OperationColumn, TableOperation, TableTarget, Tolerance};
use crate::files::fold;
use crate::flows::library::Library;
use crate::model::Zone;
use crate::outside::Database;
use crate::store::{DriverSpec, TableColumn, quoted, sql};

#[derive(Clone)]
pub struct Schema {
    /// Quoted.
    pub table: String,
    pub columns: Vec<LoadColumn>,
    pub spec: &'static DriverSpec,
}

impl Schema {
    async fn read(database: &Database, table: &str, zone: Zone) -> Result<Self> {
        let db = &database.db;
        let select = sql!(db.spec().select_columns, table).verbatim();
        let failed = |error| database.failure(&format!("cannot read the table {table}"), &error);
        let rows: Vec<(String, TableColumn)> = db.read().await.map_err(failed)?.all(select).await.map_err(failed)?;
        let Some(table) = rows.first().map(|(quoted, _)| quoted.clone()) else {
            bail!("the table {table} does not exist; create it, or correct the flow's `table` or `access_group`");
        };
        let columns = rows.into_iter().map(|(_, column)| LoadColumn::new(column, db.driver(), zone)).collect();
        Ok(Self { table, columns, spec: db.spec() })
    }

    /// The column that the configuration means by `name`.
    pub fn find(&self, name: &str) -> Result<usize> {
        let position = |same: &dyn Fn(&str) -> bool| self.columns.iter().position(|column| same(&column.name));
        (position(&|column| column == name).or_else(|| position(&|column| fold(column) == fold(name))))
            .with_context(|| format!("the table {} has no column `{name}`; correct the flow", self.table))
    }

    /// Joins what `each` makes of the quoted names of some columns.
    pub fn list(&self, columns: &[usize], separator: &str, each: impl Fn(&str) -> String) -> String {
        Vec::from_iter(columns.iter().map(|at| each(&quoted(&self.columns[*at].name)))).join(separator)
    }

    pub fn names(&self, columns: &[usize]) -> String {
        self.list(columns, ", ", str::to_owned)
    }

    /// Whether these columns are enough to insert a row.
    pub fn suffice(&self, columns: &[usize]) -> bool {
        let mut all = self.columns.iter().enumerate();
        all.all(|(index, column)| column.is_optional() || columns.contains(&index))
    }
}

#[derive(Clone)]
pub struct TableDestination {
    pub schema: Schema,
    pub key: Vec<usize>,
    pub operation: TableOperation,
    pub may_delete: Option<Tolerance>,
    pub operation_column: Option<OperationColumn>,
    /// A column that gets no value, though rows have a field of its name.
    unloaded: Option<usize>,
    pub database: Database,
    pub group: Option<String>,
    pub url: DatabaseUrl,
    pub zone: Zone,
}

impl TableDestination {
    pub async fn new(library: &Library, flow: &FlowConfig, group: Option<&str>, target: &TableTarget) -> Result<Self> {
        let config = library.config();
        let group = target.access_group.as_deref().or(group);
        let zone = config.zone_of(group);
        let database = library.database(group).await?;
        let schema = Schema::read(&database, &target.table, zone).await?;
        let key = target.key.iter().map(|name| schema.find(name)).collect::<Result<_>>()?;
        let url = config.database_in(group).clone();
        let mut operation_column = target.operation_column.clone();
        let mut unloaded = None;
        if let Some(OperationColumn { name, .. }) = &mut operation_column {
            match flow.renamed(name) {
                Some(renamed) => *name = renamed.into(),
                None if flow.ignores(name) => unloaded = schema.find(name).ok(),
                None => {}
            }
        }
        let TableTarget { operation, may_delete, .. } = *target;
        let group = group.map(Into::into);
        Ok(Self { schema, key, operation, may_delete, operation_column, unloaded, database, group, url, zone })
    }

    pub fn is_same_table(&self, other: &Self) -> bool {
        self.url == other.url && self.schema.table == other.schema.table
    }

    /// A row that it gets twice is there twice, or is refused.
    pub fn only_inserts(&self) -> bool {
        self.key.is_empty() || self.operation == TableOperation::Insert
    }

    /// The column that a field goes to.
    pub fn column_of(&self, field: &str) -> Option<usize> {
        self.schema.find(field).ok().filter(|column| Some(*column) != self.unloaded)
    }

    /// The fields that say what is done to which of its rows.
    pub fn needs(&self) -> impl Iterator<Item = &String> {
        let key = self.key.iter().map(|column| &self.schema.columns[*column].name);
        key.chain(self.operation_column.iter().map(|column| &column.name))
    }
}
