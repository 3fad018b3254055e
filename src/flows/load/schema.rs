//! The user's table as its database describes it. Every name in a load's SQL comes from here, never from a file.

use std::borrow::Cow;

use anyhow::{Context, Result, bail};

use super::link::Link;
use crate::files::{Written, fold};
use crate::model::counted;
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
           CASE WHEN typname = 'citext' THEN 'text'
                WHEN typnamespace = 'pg_catalog'::regnamespace THEN format_type(type, modifier) ELSE 'other' END,
           not_null::text, has_default::text, format_type(type, -1)
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum";
/// SQLite keeps a decimal as a floating-point number, which is exact to this many digits.
const SQLITE_DIGITS: usize = 15;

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
    /// The type that text must be cast to; empty on SQLite.
    pub cast: String,
    not_null: bool,
    has_default: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// With the most characters that fit.
    Text(Option<usize>),
    /// With the largest value that fits.
    Integer(i64),
    Decimal(Exactness),
    Date,
    Boolean,
    /// The database judges it.
    Other,
}

/// What a column keeps of a decimal.
#[derive(Clone, Copy, PartialEq)]
enum Exactness {
    /// All of it, or else it was declared to be approximate.
    Enough,
    Places {
        before: i64,
        after: i64,
    },
    Digits(usize),
}

impl Exactness {
    /// Why the number would be changed or refused, if it would.
    fn objection(self, number: &str) -> Option<String> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (digits, fraction) = (whole.trim_start_matches(['-', '0']), fraction.trim_end_matches('0'));
        let places = if fraction.is_empty() {
            digits.trim_end_matches('0').len() as i64 - digits.len() as i64
        } else {
            fraction.len() as i64
        };
        match self {
            Self::Places { after, .. } if places > after && digits.len() + fraction.len() > 0 => {
                Some(format!("would be rounded, because the column keeps {}", counted(after, "decimal place")))
            }
            Self::Places { before, .. } if digits.len() as i64 > before.max(0) => {
                Some(format!("is too large for the column, which has {} before the point", counted(before, "digit")))
            }
            Self::Digits(most) if digits.len() + fraction.len() > most && number.parse::<i64>().is_err() => {
                let is_exact = [digits, fraction].concat().trim_matches('0').len() <= most
                    || (fraction.is_empty() && whole.parse::<i64>().is_ok_and(|whole| whole.abs() < 1 << 53));
                (!is_exact).then(|| format!("would be rounded, because SQLite keeps {most} digits; use a text column"))
            }
            _ => None,
        }
    }
}

impl Schema {
    pub async fn read(link: &mut Link, table: &str) -> Result<Self> {
        let sqlite = link.is_sqlite();
        let rows = link.query(if sqlite { SQLITE_COLUMNS } else { POSTGRES_COLUMNS }.into(), &[table]).await?;
        Self::of(rows, table, sqlite)
    }

    /// The outer error is the database's.
    pub async fn read_from(db: &Db, table: &str) -> store::Result<Result<Self>> {
        let sqlite = db.dialect() == Dialect::Sqlite;
        let select = sql!(if sqlite { SQLITE_COLUMNS } else { POSTGRES_COLUMNS }, table).verbatim();
        let rows: Vec<(_, _, _, _, _, _)> = db.read().await?.all(select).await?;
        Ok(Self::of(rows.into_iter().map(|row| <[String; 6]>::from(row).into()).collect(), table, sqlite))
    }

    fn of(rows: Vec<Vec<String>>, table: &str, sqlite: bool) -> Result<Self> {
        let Some(quoted) = rows.first().and_then(|row| row.first()).cloned() else {
            bail!("the table {table} does not exist; create it, or correct the flow's `table` or `access_group`");
        };
        let columns =
            rows.into_iter().flat_map(<[String; 6]>::try_from).map(|[_, name, kind, not_null, default, cast]| Column {
                name,
                kind: Kind::of(&kind, sqlite),
                cast,
                not_null: not_null == "true",
                has_default: default == "true",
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
        let mut words = declared.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c));
        match words.next().unwrap_or_default() {
            _ if declared.ends_with(']') => Self::Other,
            "smallint" if !sqlite => Self::Integer(i16::MAX.into()),
            "integer" if !sqlite => Self::Integer(i32::MAX.into()),
            "int" | "integer" | "tinyint" | "smallint" | "bigint" | "int4" | "int8" => Self::Integer(i64::MAX),
            "numeric" | "decimal" if sqlite => Self::Decimal(Exactness::Digits(SQLITE_DIGITS)),
            "numeric" => Self::Decimal(match words.filter_map(|word| word.parse().ok()).collect::<Vec<i64>>()[..] {
                [digits, after] => Exactness::Places { before: digits - after, after },
                _ => Exactness::Enough,
            }),
            "real" | "double" | "float" => Self::Decimal(Exactness::Enough),
            "date" | "datetime" | "timestamp" | "timestamptz" => Self::Date,
            "boolean" | "bool" => Self::Boolean,
            "character" if !sqlite => Self::Text(words.find_map(|word| word.parse().ok())),
            "" | "text" | "citext" | "char" | "character" | "varchar" | "nvarchar" | "clob" => Self::Text(None),
            _ => Self::Other,
        }
    }
}

impl Column {
    pub fn is_number(&self) -> bool {
        matches!(self.kind, Kind::Integer(_) | Kind::Decimal(_))
    }

    fn keeps_padding(&self, is_key: bool) -> bool {
        matches!(self.kind, Kind::Text(_)) && !is_key
    }

    /// Whether this text is a value at all.
    pub fn counts(&self, text: &str, is_key: bool) -> bool {
        self.keeps_padding(is_key) || !text.trim().is_empty()
    }

    /// What it gets from a row that has no value for it.
    pub fn instead(&self, is_key: bool) -> Result<Option<&'static str>, String> {
        match self.not_null || is_key {
            false => Ok(None),
            true if self.keeps_padding(is_key) => Ok(Some("")),
            true => Err(format!("{} has no value, and needs one", self.name)),
        }
    }

    /// Text as it was written; a number, date or truth value in a spelling that both databases read one way.
    /// The error continues a sentence about the value.
    pub fn take<'a>(&self, value: Written<'a>, is_key: bool) -> Result<Cow<'a, str>, Cow<'static, str>> {
        let text = if is_key { value.id()? } else { value.text };
        if text.as_bytes().contains(&0) {
            return Err("holds a NUL character, which databases do not store as text; remove it".into());
        }
        Ok(match self.kind {
            Kind::Text(Some(most)) if text.len() > most && text.trim_end_matches(' ').chars().count() > most => {
                return Err(format!("is longer than the column's {most} characters").into());
            }
            Kind::Text(_) => text.into(),
            Kind::Other => text.trim().into(),
            Kind::Decimal(exactness) => {
                let number = value.decimal()?;
                exactness.objection(&number).map_or(Ok(number), Err)?
            }
            Kind::Integer(most) => {
                let number = value.decimal()?;
                let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
                let fits = whole.parse::<i64>().is_ok_and(|whole| (-most - 1..=most).contains(&whole));
                if !fits || fraction.bytes().any(|digit| digit != b'0') {
                    return Err(format!("is not a whole number up to {most}").into());
                }
                if fraction.is_empty() { number } else { whole.to_owned().into() }
            }
            Kind::Date => value.iso_date()?,
            Kind::Boolean => if value.boolean()? { "1" } else { "0" }.into(),
        })
    }
}
