//! A statement with its values, and the few words that each database spells its own way.
//!
//! | Word | Meaning |
//! |---|---|
//! | `@rows` | The statement's [`Rows`], as a table named `v` |
//! | `@for_update`, `@skip_locked` | Row locks; SQLite has one writer and needs none |
//! | `@now` | The database's clock |

use std::borrow::Cow;

use sqlx::{Arguments, postgres::PgArguments, sqlite::SqliteArguments};

use super::{Cell, Dialect, Result, ToCell};

#[derive(Clone, Debug)]
pub struct Sql {
    text: Cow<'static, str>,
    values: Vec<Cell>,
    rows: Option<Rows>,
    verbatim: bool,
}

/// `sql!("SELECT … WHERE id = $1", id)`. Text from outside goes in the values, never in the statement.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::Sql::new($text, vec![$($crate::store::ToCell::to_cell(&$value)),*])
    };
}
pub(crate) use sql;

impl Sql {
    pub fn new(text: impl Into<Cow<'static, str>>, values: Vec<Cell>) -> Self {
        Self { text: text.into(), values, rows: None, verbatim: false }
    }

    pub fn with(self, rows: Rows) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// For a user's own statement, in which `@now` is no word of ours.
    pub fn verbatim(self) -> Self {
        Self { verbatim: true, ..self }
    }

    pub fn push(&mut self, text: &str) {
        self.text.to_mut().push_str(text);
    }

    /// Appends `text`, in which each `?` stands for `value`.
    pub fn push_with(&mut self, text: &str, value: impl ToCell) {
        let parameter = self.parameter(value);
        self.push(&text.replace('?', &parameter));
    }

    /// Binds a value, and gives the `$n` that stands for it.
    pub fn parameter(&mut self, value: impl ToCell) -> String {
        self.values.push(value.to_cell());
        format!("${}", self.values.len())
    }

    /// Appends the condition that one of `columns` holds `text`, in any letter case.
    pub fn and_contains(&mut self, columns: &[&str], text: &str) {
        let pattern = self.parameter(format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")));
        let tests = columns.iter().map(|column| format!("lower({column}) LIKE lower({pattern}) ESCAPE '!'"));
        self.push(&format!(" AND ({})", tests.collect::<Vec<_>>().join(" OR ")));
    }

    /// Whether it works on a set of rows that is empty, and so has nothing to do.
    pub(super) fn is_vacuous(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.cells.is_empty())
    }

    #[cfg(test)]
    pub(super) fn prefixed(self, prefix: &str) -> Self {
        Self { text: format!("{prefix} {}", self.text).into(), ..self }
    }

    fn text(&self, dialect: Dialect) -> String {
        if self.verbatim || !self.text.contains('@') {
            return self.text.to_string();
        }
        let (for_update, skip_locked, now) = match dialect {
            Dialect::Sqlite => ("", "", "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
            Dialect::Postgres => {
                ("FOR UPDATE", "FOR UPDATE SKIP LOCKED", "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)")
            }
        };
        let rows = self.rows.as_ref().map(|rows| rows.table(dialect, self.values.len() + 1)).unwrap_or_default();
        let text = self.text.replace("@for_update", for_update).replace("@skip_locked", skip_locked);
        text.replace("@now", now).replace("@rows", &rows)
    }

    pub(super) fn for_sqlite(self) -> Result<(String, SqliteArguments)> {
        let text = self.text(Dialect::Sqlite);
        let mut arguments = SqliteArguments::default();
        for cell in self.values.into_iter().chain(self.rows.map(|rows| rows.json())) {
            match cell {
                Cell::Int(value) => arguments.add(value),
                Cell::Text(value) => arguments.add(value),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        Ok((text, arguments))
    }

    pub(super) fn for_postgres(self) -> Result<(String, PgArguments)> {
        let text = self.text(Dialect::Postgres);
        let mut arguments = PgArguments::default();
        for cell in self.values {
            match cell {
                Cell::Int(value) => arguments.add(value),
                Cell::Text(value) => arguments.add(value),
            }
            .map_err(sqlx::Error::Encode)?;
        }
        if let Some(rows) = self.rows {
            rows.bind_arrays(&mut arguments).map_err(sqlx::Error::Encode)?;
        }
        Ok((text, arguments))
    }
}

/// Many rows for one statement, which is ten times as fast as a statement for each.
#[derive(Clone, Debug)]
pub struct Rows {
    columns: Vec<Cow<'static, str>>,
    cells: Vec<Cell>,
}

/// `rows!(&tickets, |ticket| { id: ticket.id, state: ticket.state })`.
macro_rules! rows {
    ($items:expr, |$item:pat_param| { $($column:ident: $value:expr),* $(,)? }) => {{
        let mut rows = $crate::store::Rows::new([$(stringify!($column)),*]);
        for $item in $items {
            rows.push([$($crate::store::ToCell::to_cell(&$value)),*]);
        }
        rows
    }};
}
pub(crate) use rows;

impl Rows {
    pub fn new(columns: impl IntoIterator<Item = impl Into<Cow<'static, str>>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), cells: Vec::new() }
    }

    /// Adds one row: a cell for each column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.cells.extend(row);
    }

    /// `INSERT` of these rows into the columns of the same names. `ON CONFLICT` or `RETURNING` may be pushed after it.
    pub fn insert_into(self, table: &str) -> Sql {
        let columns = self.columns.join(", ");
        sql!(format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM @rows WHERE true")).with(self)
    }

    /// `UPDATE` of the table, named `t`, from these rows. The first `keys` columns find the row; the rest are set.
    pub fn update(self, table: &str, keys: usize) -> Sql {
        let (keys, values) = self.columns.split_at(keys);
        let set: Vec<_> = values.iter().map(|column| format!("{column} = v.{column}")).collect();
        let found: Vec<_> = keys.iter().map(|column| format!("t.{column} = v.{column}")).collect();
        sql!(format!("UPDATE {table} AS t SET {} FROM @rows WHERE {}", set.join(", "), found.join(" AND "))).with(self)
    }

    fn table(&self, dialect: Dialect, parameter: usize) -> String {
        let columns = self.columns.iter().enumerate();
        match dialect {
            Dialect::Sqlite => {
                let columns: Vec<_> = columns.map(|(at, name)| format!("value ->> {at} AS {name}")).collect();
                format!("(SELECT {} FROM jsonb_each(${parameter})) AS v", columns.join(", "))
            }
            Dialect::Postgres => {
                let arrays: Vec<_> = columns.map(|(at, _)| format!("${}", parameter + at)).collect();
                format!("unnest({}) AS v ({})", arrays.join(", "), self.columns.join(", "))
            }
        }
    }

    fn json(&self) -> Cell {
        super::Json(self.cells.chunks(self.columns.len().max(1)).collect::<Vec<_>>()).to_cell()
    }

    fn bind_arrays(&self, arguments: &mut PgArguments) -> std::result::Result<(), sqlx::error::BoxDynError> {
        for (at, first) in self.cells.iter().enumerate().take(self.columns.len()) {
            let column = self.cells.iter().skip(at).step_by(self.columns.len());
            match first {
                Cell::Int(_) => {
                    let values = column.map(|cell| if let Cell::Int(value) = cell { *value } else { None });
                    arguments.add(values.collect::<Vec<_>>())?;
                }
                Cell::Text(_) => {
                    let values = column.map(|cell| if let Cell::Text(value) = cell { value.as_deref() } else { None });
                    arguments.add(values.collect::<Vec<_>>())?;
                }
            }
        }
        Ok(())
    }
}

impl crate::model::Order {
    /// The comparison that picks the rows after a key, and the direction to sort in.
    pub fn in_sql(self) -> (&'static str, &'static str) {
        if self == Self::Ascending { (">", "ASC") } else { ("<", "DESC") }
    }
}
