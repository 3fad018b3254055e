//! The user's table as its database describes it. Every name in a load's SQL comes from here, never from a file.

use anyhow::{Context, Result, bail};

use super::column::Column;
use crate::files::fold;
use crate::model::Zone;
use crate::store::{self, Db, Dialect, sql};

/// Each gives the table, a column, its type, whether it refuses NULL, whether it has a default, and its cast.
const SQLITE_COLUMNS: &str = r#"
    SELECT 'main."' || replace($1, '"', '""') || '"', name, lower(type),
           iif("notnull", 'true', 'false'), iif(dflt_value IS NULL, 'false', 'true'), ''
    FROM pragma_table_info($1) ORDER BY cid"#;
/// A domain counts as the type under it. A user's own type is never taken for a built-in one of a like name.
const POSTGRES_COLUMNS: &str = "
    WITH RECURSIVE typed (attrelid, attnum, name, type, modifier, not_null, has_default) AS (
        SELECT attrelid, attnum, attname::text, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> ''
        FROM pg_attribute
        WHERE attrelid = coalesce(to_regclass(quote_ident($1)), to_regclass($1))
          AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
        UNION ALL
        SELECT attrelid, attnum, name, typbasetype, typtypmod, not_null OR typnotnull, has_default OR typdefault IS NOT NULL
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attrelid::regclass::text, name,
           CASE WHEN typname = 'citext' THEN 'citext'
                WHEN typnamespace = 'pg_catalog'::regnamespace THEN format_type(type, modifier) ELSE 'other' END,
           not_null::text, has_default::text, format_type(type, -1)
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum";

#[derive(Clone)]
pub struct Schema {
    /// Quoted.
    pub table: String,
    pub columns: Vec<Column>,
}

impl Schema {
    /// The outer error is the database's.
    pub async fn read(db: &Db, table: &str, zone: Zone) -> store::Result<Result<Self>> {
        let sqlite = db.dialect() == Dialect::Sqlite;
        let select = sql!(if sqlite { SQLITE_COLUMNS } else { POSTGRES_COLUMNS }, table).verbatim();
        let rows: Vec<(_, _, _, _, _, _)> = db.read().await?.all(select).await?;
        Ok(Self::of(rows.into_iter().map(Into::into).collect(), table, sqlite, zone))
    }

    fn of(rows: Vec<[String; 6]>, table: &str, sqlite: bool, zone: Zone) -> Result<Self> {
        let Some([quoted, ..]) = rows.first().cloned() else {
            bail!("the table {table} does not exist; create it, or correct the flow's `table` or `access_group`");
        };
        let columns = rows.into_iter().map(|[_, facts @ ..]| Column::new(facts, sqlite, zone));
        Ok(Self { table: quoted, columns: columns.collect() })
    }

    /// The column that the configuration means by `name`.
    pub fn find(&self, name: &str) -> Result<usize> {
        let position = |same: &dyn Fn(&str) -> bool| self.columns.iter().position(|column| same(&column.name));
        (position(&|column| column == name).or_else(|| position(&|column| fold(column) == fold(name))))
            .with_context(|| format!("the table {} has no column `{name}`; correct the flow", self.table))
    }

    /// Joins what `each` makes of the quoted names of some columns.
    pub fn list(&self, columns: &[usize], separator: &str, each: impl Fn(&str) -> String) -> String {
        let quoted = columns.iter().map(|&index| format!("\"{}\"", self.columns[index].name.replace('"', "\"\"")));
        quoted.map(|name| each(&name)).collect::<Vec<_>>().join(separator)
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
