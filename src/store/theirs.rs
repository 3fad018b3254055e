//! Users' statements, whose values come and go as JSON.
//!
//! The driver speaks to PostgreSQL in binary only. So the server itself turns text into any type that is not simple,
//! and any such type into JSON, and every number keeps its digits.

use std::time::Duration;

use futures_util::future::BoxFuture;
use rust_decimal::Decimal;
use serde_json::{Map, Number, Value};
use sqlx::{
    AssertSqlSafe, Column, Either, Executor, SqlSafeStr, Statement,
    postgres::{PgTypeInfo, types::Oid},
};

use super::{
    Cell, Connection, Db, Dialect, Result, Sql, StoreError, ToCell, Tx, cell::Typed, date_order, sql, without_nul,
};

const COMPILE_LIMIT: Duration = Duration::from_secs(30);

// PostgreSQL's fixed numbers for its types.
const UNSTATED: Oid = Oid(0);
const BOOL: Oid = Oid(16);
const BIGINT: Oid = Oid(20);
const INTEGER: Oid = Oid(23);
const TEXT: Oid = Oid(25);
const CHAR: Oid = Oid(1042);
const VARCHAR: Oid = Oid(1043);
const NUMERIC: Oid = Oid(1700);
/// A record, an array of them, and void: the server gives these, and cannot take them back.
const ONE_WAY: [Oid; 3] = [Oid(2249), Oid(2287), Oid(2278)];

#[derive(Clone, Copy)]
pub enum Parameters {
    /// A key and a payload as text, and an id.
    Usual,
    /// So many, of the types that their places call for.
    Own(usize),
}

/// What the database makes of a statement.
#[derive(Clone, Debug, Default)]
pub struct Described {
    pub columns: Vec<String>,
    /// A parameter that has none takes its value's.
    types: Vec<Option<ParameterType>>,
}

#[derive(Clone, Debug)]
pub(super) struct ParameterType {
    oid: Oid,
    pub name: String,
    is_domain: bool,
    /// It is a date or a time stamp, or an array or a range of them.
    pub has_dates: bool,
}

impl ParameterType {
    fn built_in(oid: Oid, name: &str) -> Self {
        Self { oid, name: name.into(), is_domain: false, has_dates: false }
    }

    pub fn text() -> Self {
        Self::built_in(TEXT, "text")
    }

    async fn read(tx: &mut Tx, oid: Oid) -> Result<Self> {
        let select = "SELECT format_type(oid, -1), CAST(typtype = 'd' AS INTEGER),
                CAST(EXISTS (SELECT FROM pg_type part WHERE part.typcategory = 'D' AND part.oid IN
                    (whole.oid, whole.typelem, (SELECT rngsubtype FROM pg_range WHERE rngtypid = whole.oid))) AS INTEGER)
            FROM pg_type whole WHERE oid = CAST($1 AS oid)";
        let (name, is_domain, has_dates) = tx.one(sql!(select, oid.0)).await?;
        Ok(Self { oid, name, is_domain, has_dates })
    }

    /// SQL that reads text as this type. A cast to a domain would cut what is too long, and an array's input refuses it.
    pub fn cast(&self, text: &str) -> String {
        let name = &self.name;
        match self.is_domain {
            true => format!("(CAST(CAST(ARRAY[{text}] AS text) AS {name}[]))[1]"),
            false => format!("CAST({text} AS {name})"),
        }
    }
}

#[derive(Default)]
pub struct Returned {
    /// It changed or gave a row.
    pub touched: bool,
    pub first: Option<Value>,
}

impl Described {
    pub fn usual() -> Self {
        let types = [(TEXT, "text"), (TEXT, "text"), (BIGINT, "bigint")];
        Self { columns: Vec::new(), types: types.map(|(oid, name)| Some(ParameterType::built_in(oid, name))).into() }
    }

    /// That of a parameter, if it is known and takes any value as plain text.
    pub(super) fn plain_type(&self, at: usize) -> Option<&ParameterType> {
        self.types.get(at)?.as_ref().filter(|known| !known.name.ends_with("[]"))
    }
}

impl Db {
    /// Compiles a statement without running it.
    pub fn describe<'a>(&'a self, text: &'a str, parameters: Parameters) -> BoxFuture<'a, Result<Described>> {
        Box::pin(async move {
            let mut stated = match parameters {
                Parameters::Usual => vec![TEXT, TEXT, BIGINT],
                Parameters::Own(count) => vec![UNSTATED; count],
            };
            loop {
                let error = match self.describe_with(text, &stated).await {
                    Ok(described) => return Ok(described),
                    Err(error) => error,
                };
                *error
                    .untyped_parameter()
                    .and_then(|at| stated.get_mut(at))
                    .filter(|oid| **oid == UNSTATED)
                    .ok_or(error)? = TEXT;
            }
        })
    }

    async fn describe_with(&self, text: &str, stated: &[Oid]) -> Result<Described> {
        fn names(statement: &impl Statement) -> Vec<String> {
            statement.columns().iter().map(|column| column.name().to_owned()).collect()
        }
        let (statement, mut tx) = (AssertSqlSafe(text.to_owned()).into_sql_str(), self.read().await?);
        tx.limit_statements(COMPILE_LIMIT).await?;
        // This makes the transaction forget the statement as it ends, as a pooler needs.
        tx.expect_repeats();
        let prepare = async |connection: &mut Connection| match connection {
            Connection::Sqlite(connection) => Ok((names(&connection.prepare(statement).await?), Vec::new())),
            Connection::Postgres(connection) => {
                let stated = Vec::from_iter(stated.iter().map(|oid| PgTypeInfo::with_oid(*oid)));
                let prepared = connection.driver.prepare_with(statement, &stated).await?;
                let found = prepared.parameters().and_then(Either::left).unwrap_or_default();
                Ok((names(&prepared), found.iter().map(PgTypeInfo::oid).collect()))
            }
        };
        let ((columns, found), mut types) = (tx.guarded(prepare).await?, Vec::new());
        for (found, stated) in found.into_iter().zip(stated) {
            types.push(match found.filter(|_| *stated == UNSTATED) {
                Some(oid) => Some(ParameterType::read(&mut tx, oid).await?),
                None => None,
            });
        }
        Ok(Described { columns, types })
    }
}

impl Tx {
    pub async fn bind(&mut self, text: &str, described: &Described, values: &[Value]) -> Result<Sql> {
        if self.db().dialect() == Dialect::Sqlite {
            return Ok(Sql::new(text.to_owned(), values.iter().map(for_sqlite).collect()).verbatim());
        }
        let (mut cells, mut casts, mut text) = (Vec::new(), sql!("SELECT 0").verbatim(), text.to_owned());
        for (at, value) in values.iter().enumerate() {
            let own = type_of(value);
            let wanted = described.types.get(at).and_then(Option::as_ref).unwrap_or_else(|| {
                // The driver knows a prepared statement by its text, which must therefore show its types.
                text += &format!("\n-- {}", own.name);
                &own
            });
            if wanted.has_dates {
                self.require_date_order(&as_text(value)).await?;
            }
            let simple = simple_bytes(wanted.oid, value).map(|bytes| Cell::Typed(Typed { oid: wanted.oid, bytes }));
            if simple.is_none() {
                let source = match value.is_array() && wanted.name.ends_with("[]") {
                    true => "CAST(ARRAY(SELECT jsonb_array_elements_text(CAST(? AS jsonb))) AS text)",
                    false => "?",
                };
                casts.push_with(&format!(", {}", wanted.cast(source)), as_text(value));
            }
            cells.push(simple);
        }
        let cast = if cells.contains(&None) { self.cells(casts).await? } else { Vec::new() };
        let mut cast = cast.into_iter().skip(1).map(|(_, cell)| cell);
        Ok(Sql::new(text, cells.into_iter().filter_map(|cell| cell.or_else(|| cast.next())).collect()).verbatim())
    }

    /// For text that is about to be read as a date. The setting may be newer than the session, so it is read again.
    async fn require_date_order(&mut self, text: &str) -> Result<()> {
        let Some(date) = date_order::ambiguous_date(text) else { return Ok(()) };
        if self.optional::<String>(sql!(date_order::adopt(true)).verbatim()).await?.is_some() {
            return Ok(());
        }
        Err(StoreError::Refused(format!(
            "the date `{date}` is ambiguous; write it as 2026-04-03, read it with to_date($1, 'DD/MM/YYYY'), \
             or set the order with ALTER ROLE … SET DateStyle = 'ISO, DMY'"
        )))
    }

    pub fn run_theirs(&mut self, statement: Sql) -> BoxFuture<'_, Result<Returned>> {
        Box::pin(async move {
            let (touched, row) = self.first_row(statement).await?;
            let first = if let Some(row) = row { Some(self.as_json(row.cells()?).await?) } else { None };
            Ok(Returned { touched, first })
        })
    }

    /// Left to the commit, a deferred constraint would seem to be a failure of ours. The savepoint keeps it deferred.
    /// SQLite can check one only as it commits.
    pub async fn check_deferred(&mut self) -> Result<()> {
        let check = "SAVEPOINT checked; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO SAVEPOINT checked";
        if self.is_sqlite() { Ok(()) } else { self.script(check).await }
    }

    /// A number that changes when the transaction first writes.
    pub async fn write_mark(&mut self) -> Result<i64> {
        let select = match self.db().dialect() {
            Dialect::Sqlite => "SELECT total_changes() + schema_version FROM pragma_schema_version",
            Dialect::Postgres => "SELECT coalesce(txid_current_if_assigned(), 0)",
        };
        self.one(sql!(select)).await
    }

    async fn cells(&mut self, select: Sql) -> Result<Vec<(String, Cell)>> {
        self.first_row(select).await?.1.map_or(Ok(Vec::new()), |row| row.cells())
    }

    async fn as_json(&mut self, cells: Vec<(String, Cell)>) -> Result<Value> {
        let (mut fields, mut others, mut parts) = (Map::new(), Vec::new(), Vec::new());
        for (name, cell) in cells {
            let simple = simple_json(&cell);
            if let (None, Cell::Typed(Typed { oid, .. })) = (&simple, &cell) {
                parts.push(format!("CAST(to_json(${}) AS TEXT) /* {} */", parts.len() + 1, oid.0));
                others.push((name.clone(), cell));
            }
            fields.insert(name, simple.unwrap_or_default());
        }
        let (names, cells): (Vec<_>, _) = others.into_iter().unzip();
        let select = Sql::new(format!("SELECT {}", parts.join(", ")), cells);
        if !names.is_empty()
            && let (_, Some(mut row)) = self.first_row(select).await?
        {
            for name in names {
                let text: String = row.take()?;
                fields.insert(name, serde_json::from_str(&text).unwrap_or(text.into()));
            }
        }
        Ok(fields.into())
    }
}

pub(super) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), without_nul)
}

/// SQLite takes any text to be greater than any number, so a fraction is bound as a float where that keeps its value.
pub(super) fn for_sqlite(value: &Value) -> Cell {
    let exact = |text: &str| Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)).ok();
    let fraction = |number: &Number| {
        let kept = |real: &f64| exact(&real.to_string()).is_some_and(|kept| Some(kept) == exact(number.as_str()));
        number.as_f64().filter(|real| real.abs() < 1e15).filter(kept)
    };
    match value {
        Value::Null => Cell::Text(None),
        Value::Bool(value) => value.to_cell(),
        Value::Number(number) if number.is_i64() => Cell::Int(number.as_i64()),
        Value::Number(number) if let Some(real) = fraction(number) => Cell::Real(real),
        other => Cell::Text(Some(as_text(other))),
    }
}

fn type_of(value: &Value) -> ParameterType {
    let (oid, name) = match value {
        Value::Bool(_) => (BOOL, "boolean"),
        Value::Number(number) if number.is_i64() => (BIGINT, "bigint"),
        Value::Number(_) => (NUMERIC, "numeric"),
        _ => (TEXT, "text"),
    };
    ParameterType::built_in(oid, name)
}

fn simple_bytes(oid: Oid, value: &Value) -> Option<Option<Vec<u8>>> {
    Some(Some(match oid {
        _ if value.is_null() => return Some(None),
        TEXT | CHAR | VARCHAR => as_text(value).into_bytes(),
        BIGINT => as_text(value).parse::<i64>().ok()?.to_be_bytes().into(),
        INTEGER => as_text(value).parse::<i32>().ok()?.to_be_bytes().into(),
        BOOL => vec![value.as_bool()?.into()],
        _ => return None,
    }))
}

fn simple_json(cell: &Cell) -> Option<Value> {
    Some(match cell {
        Cell::Int(number) => (*number).into(),
        Cell::Real(number) => (*number).into(),
        Cell::Text(text) => text.clone().into(),
        Cell::Typed(Typed { bytes: None, .. }) => Value::Null,
        Cell::Typed(Typed { oid, bytes: Some(bytes) }) => match *oid {
            TEXT | CHAR | VARCHAR => str::from_utf8(bytes).ok()?.into(),
            BIGINT => i64::from_be_bytes(bytes[..].try_into().ok()?).into(),
            INTEGER => i32::from_be_bytes(bytes[..].try_into().ok()?).into(),
            BOOL => (bytes[..] == [1]).into(),
            _ if ONE_WAY.contains(oid) => Value::Null,
            _ => return None,
        },
    })
}
