//! The user's table as its database describes it. Every name in a load's SQL comes from here, never from a file.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use super::link::Link;
use crate::files::{Cell, FileError, fold};

/// Each gives the table, a column, its type, whether it refuses NULL, and whether it has a default.
const SQLITE_COLUMNS: &str = r#"
    SELECT 'main."' || replace($1, '"', '""') || '"', name, lower(type),
           iif("notnull", 'true', 'false'), iif(dflt_value IS NULL, 'false', 'true')
    FROM pragma_table_info($1) ORDER BY cid"#;
const POSTGRES_COLUMNS: &str = "
    SELECT attrelid::regclass::text, attname::text, format_type(atttypid, atttypmod),
           attnotnull::text, (atthasdef OR attidentity <> '')::text
    FROM pg_attribute
    WHERE attrelid = coalesce(to_regclass(quote_ident($1)), to_regclass($1))
      AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ORDER BY attnum";

#[derive(Clone)]
pub struct Schema {
    /// Quoted.
    pub table: String,
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub struct Column {
    pub name: String,
    kind: Kind,
    not_null: bool,
    has_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// With the most characters that fit.
    Text(Option<usize>),
    /// With the largest value that fits.
    Integer(i64),
    Decimal,
    Date,
    Boolean,
    /// The database judges it.
    Other,
}

impl Schema {
    pub async fn read(link: &mut Link, table: &str) -> Result<Self> {
        let sqlite = link.is_sqlite();
        let rows = link.query(if sqlite { SQLITE_COLUMNS } else { POSTGRES_COLUMNS }.into(), &[table]).await?;
        let Some(quoted) = rows.first().and_then(|row| row.first()).cloned() else {
            bail!("the table {table} does not exist; create it, or correct the flow's `table` or `access_group`");
        };
        let columns = rows.into_iter().flat_map(<[String; 5]>::try_from).map(|[_, name, kind, not_null, default]| {
            Column { name, kind: Kind::of(&kind, sqlite), not_null: not_null == "true", has_default: default == "true" }
        });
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
        all.all(|(index, column)| !column.not_null || column.has_default || columns.contains(&index))
    }
}

impl Kind {
    fn of(declared: &str, sqlite: bool) -> Self {
        let mut words = declared.split(|c: char| !c.is_ascii_alphanumeric());
        match words.next().unwrap_or_default() {
            _ if declared.ends_with(']') => Self::Other,
            "smallint" if !sqlite => Self::Integer(i16::MAX.into()),
            "integer" if !sqlite => Self::Integer(i32::MAX.into()),
            "int" | "integer" | "tinyint" | "smallint" | "bigint" | "int4" | "int8" => Self::Integer(i64::MAX),
            "numeric" | "decimal" | "real" | "double" | "float" => Self::Decimal,
            "date" | "datetime" | "timestamp" | "timestamptz" => Self::Date,
            "boolean" | "bool" => Self::Boolean,
            "character" if !sqlite => Self::Text(words.find_map(|word| word.parse().ok())),
            "" | "text" | "citext" | "char" | "character" | "varchar" | "nvarchar" | "clob" => Self::Text(None),
            _ => Self::Other,
        }
    }
}

impl Column {
    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text(_))
    }

    pub fn takes_null(&self) -> bool {
        !self.not_null
    }

    /// Text as it was written; a number, date or truth value in a spelling that both databases read one way.
    pub fn convert<'a>(&self, cell: Cell<'a>) -> Result<Cow<'a, str>, FileError> {
        if cell.text.as_bytes().contains(&0) {
            return Err(cell.error("holds a NUL character, which databases do not store as text; remove it"));
        }
        Ok(match self.kind {
            Kind::Text(Some(most))
                if cell.text.len() > most && cell.text.trim_end_matches(' ').chars().count() > most =>
            {
                return Err(cell.error(format!("is longer than the column's {most} characters")));
            }
            Kind::Text(_) => cell.text.into(),
            Kind::Other => cell.text.trim().into(),
            Kind::Decimal => cell.decimal()?,
            Kind::Integer(most) => {
                let number = cell.decimal()?;
                let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
                let fits = whole.parse::<i64>().is_ok_and(|whole| (-most - 1..=most).contains(&whole));
                if !fits || fraction.bytes().any(|digit| digit != b'0') {
                    return Err(cell.error(format!("is not a whole number up to {most}")));
                }
                if fraction.is_empty() { number } else { whole.to_owned().into() }
            }
            Kind::Date => cell.iso_date()?,
            Kind::Boolean => match cell.text.trim().to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" | "on" | "1" => "1".into(),
                "false" | "f" | "no" | "n" | "off" | "0" => "0".into(),
                _ => return Err(cell.error("is neither true nor false")),
            },
        })
    }
}
