//! The user's table as its database describes it. Every name in a load's SQL comes from here, never from a file.

use anyhow::{Context, Result, anyhow};

use super::column::LoadColumn;
use crate::files::fold;
use crate::model::Zone;
use crate::store::{self, Db, DriverSpec, TableColumn, quoted, sql};

#[derive(Clone)]
pub struct Schema {
    /// Quoted.
    pub table: String,
    pub columns: Vec<LoadColumn>,
    pub spec: &'static DriverSpec,
}

impl Schema {
    /// The outer error is the database's.
    pub async fn read(db: &Db, table: &str, zone: Zone) -> store::Result<Result<Self>> {
        let spec = db.spec();
        let select = sql!(spec.select_columns, table).verbatim();
        let rows: Vec<(String, TableColumn)> = db.read().await?.all(select).await?;
        let Some(table) = rows.first().map(|(quoted, _)| quoted.clone()) else {
            let advice = "create it, or correct the flow's `table` or `access_group`";
            return Ok(Err(anyhow!("the table {table} does not exist; {advice}")));
        };
        let columns = rows.into_iter().map(|(_, column)| LoadColumn::new(column, db.driver(), zone)).collect();
        Ok(Ok(Self { table, columns, spec }))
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
