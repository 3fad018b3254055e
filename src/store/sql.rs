//! A statement with its values, and the few words that each database spells its own way.
//!
//! | Word | Meaning |
//! |---|---|
//! | `@rows` | The statement's [`Rows`], as a table named `v` |
//! | `@for_update`, `@skip_locked` | Row locks; SQLite has one writer and needs none |
//! | `@now` | The database's clock |

use std::borrow::Cow;

use super::{Cell, ToCell};
use crate::model::sql_text::{SqlSyntax, tokens};

/// A driver's spelling of those words.
pub(super) struct SqlWords {
    pub for_update: &'static str,
    pub skip_locked: &'static str,
    pub now: &'static str,
    /// A table of so many columns, which are bound from the first parameter given.
    pub rows: fn(usize, usize) -> String,
    /// One of that table's columns, from 0.
    pub column: fn(usize) -> String,
}

/// A statement as its driver sends it.
pub(super) struct Spelled {
    pub text: String,
    pub values: Vec<Cell>,
    /// Those of `@rows`, to be bound after the values.
    pub columns: Vec<Vec<Cell>>,
}

#[derive(Clone, Debug)]
pub struct Sql {
    text: Cow<'static, str>,
    values: Vec<Cell>,
    rows: Option<Rows>,
    verbatim: bool,
    is_raw: bool,
}

crate::model::proved_once!(Sql: Send + Sync { text, values, rows, verbatim, is_raw });

/// `sql!("SELECT … WHERE id = $1", id)`. Text from outside goes in the values, never in the statement.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::Sql::new($text, vec![$($crate::store::ToCell::to_cell(&$value)),*])
    };
}
pub(crate) use sql;

impl Sql {
    pub fn new(text: impl Into<Cow<'static, str>>, values: Vec<Cell>) -> Self {
        Self { text: text.into(), values, rows: None, verbatim: false, is_raw: false }
    }

    pub fn with(self, rows: Rows) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// For a user's own statement, in which `@now` is no word of ours.
    pub fn verbatim(self) -> Self {
        Self { verbatim: true, ..self }
    }

    /// Its values are not sealed, and its rows are not opened.
    pub(super) fn raw(self) -> Self {
        Self { is_raw: true, ..self }
    }

    pub(super) fn is_sealed(&self) -> bool {
        !self.is_raw && self.is_about_our_tables()
    }

    pub(super) fn texts_to_seal(&mut self) -> Vec<&mut String> {
        if !self.is_sealed() {
            return Vec::new();
        }
        let cells =
            self.values.iter_mut().chain(self.rows.iter_mut().flat_map(|rows| rows.columns.iter_mut().flatten()));
        cells.filter_map(|cell| if let Cell::Text(text) = cell { text.as_mut() } else { None }).collect()
    }

    /// The size of its values.
    pub(super) fn text_bytes(&self) -> usize {
        let cells = self.values.iter().chain(self.rows.iter().flat_map(|rows| rows.columns.iter().flatten()));
        cells.map(|cell| if let Cell::Text(Some(text)) = cell { text.len() } else { 0 }).sum()
    }

    pub fn push(&mut self, text: &str) {
        self.text.to_mut().push_str(text);
    }

    pub(super) fn surround(&mut self, before: &str, after: &str) {
        self.text = format!("{before} {}{after}", self.text).into();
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
        let pattern = self.parameter(text.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let tests =
            columns.iter().map(|column| format!("lower({column}) LIKE lower('%' || {pattern} || '%') ESCAPE '!'"));
        self.push(&format!(" AND ({})", tests.collect::<Vec<_>>().join(" OR ")));
    }

    /// Whether it works on a set of rows that is empty, and so has nothing to do.
    pub(super) fn is_vacuous(&self) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows.columns.iter().all(Vec::is_empty))
    }

    /// A user's table may change shape under a statement that is kept prepared.
    pub(super) fn is_about_our_tables(&self) -> bool {
        !self.verbatim && self.text.contains("bq_")
    }

    #[cfg(test)]
    pub(super) fn prefixed(mut self, prefix: &str) -> Self {
        self.surround(prefix, "");
        self
    }

    /// Its text, if it has no values.
    pub(super) fn as_script(&self) -> Option<&str> {
        self.values.is_empty().then_some(&self.text)
    }

    pub(super) fn spell(mut self, words: &SqlWords) -> Spelled {
        if self.verbatim || !self.text.contains('@') {
            return Spelled { text: self.text.into_owned(), values: self.values, columns: Vec::new() };
        }
        let (table, columns) = self.rows.take().map(|rows| self.table(rows, words)).unwrap_or_default();
        let pieces = tokens(&self.text, SqlSyntax::Subscripts).map(|token| match token.text {
            "@rows" => table.as_str(),
            "@for_update" => words.for_update,
            "@skip_locked" => words.skip_locked,
            "@now" => words.now,
            other => other,
        });
        Spelled { text: pieces.collect(), values: self.values, columns }
    }

    /// A column that is the same in every row, as most of a batch's are, is bound once.
    fn table(&mut self, rows: Rows, words: &SqlWords) -> (String, Vec<Vec<Cell>>) {
        let mut selected = Vec::new();
        let mut columns = Vec::new();
        for (name, mut cells) in rows.names.iter().zip(rows.columns) {
            if !columns.is_empty() && cells.windows(2).all(|pair| pair[0] == pair[1]) {
                self.values.extend(cells.pop());
                selected.push(format!("${} AS {name}", self.values.len()));
            } else {
                selected.push(format!("{} AS {name}", (words.column)(columns.len())));
                columns.push(cells);
            }
        }
        let source = (words.rows)(self.values.len() + 1, columns.len());
        (format!("(SELECT {} FROM {source}) AS v", selected.join(", ")), columns)
    }
}

/// A name, for a statement's text.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Text, for a statement's text.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Many rows for one statement, which is ten times as fast as a statement for each.
#[derive(Clone, Debug)]
pub struct Rows {
    names: Vec<&'static str>,
    columns: Vec<Vec<Cell>>,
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
    pub fn new(names: impl Into<Vec<&'static str>>) -> Self {
        let names = names.into();
        Self { columns: vec![Vec::new(); names.len()], names }
    }

    /// Adds one row: a cell for each column.
    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
    }

    /// `INSERT` of these rows into the columns of the same names. `ON CONFLICT` or `RETURNING` may be pushed after it.
    pub fn insert_into(self, table: &str) -> Sql {
        let columns = self.names.join(", ");
        sql!(format!("INSERT INTO {table} ({columns}) SELECT {columns} FROM @rows WHERE true")).with(self)
    }

    /// The same, but a row whose key is there already is left out.
    pub fn insert_new_into(self, table: &str) -> Sql {
        let mut insert = self.insert_into(table);
        insert.push(" ON CONFLICT DO NOTHING");
        insert
    }

    /// `UPDATE` of the table, named `t`, from these rows. The first `keys` columns find the row; the rest are set.
    pub fn update(self, table: &str, keys: usize) -> Sql {
        let (keys, values) = self.names.split_at(keys);
        let set: Vec<_> = values.iter().map(|column| format!("{column} = v.{column}")).collect();
        let found: Vec<_> = keys.iter().map(|column| format!("t.{column} = v.{column}")).collect();
        sql!(format!("UPDATE {table} AS t SET {} FROM @rows WHERE {}", set.join(", "), found.join(" AND "))).with(self)
    }
}

impl crate::model::Direction {
    /// The comparison that picks the rows after a key, and the direction to sort in.
    pub fn in_sql(self) -> (&'static str, &'static str) {
        if self == Self::Ascending { (">", "ASC") } else { ("<", "DESC") }
    }
}
