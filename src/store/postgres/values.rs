//! The values of users' statements.
//!
//! sqlx speaks to PostgreSQL in binary only. So the server itself turns text into any type that is not simple, and any
//! such type into JSON, and every number keeps its digits.

use serde_json::{Map, Value};
use sqlx::{
    Column, Decode, Encode, Row as _, Type, ValueRef,
    encode::IsNull,
    error::BoxDynError,
    postgres::{PgArgumentBuffer, PgRow, PgTypeInfo, types::Oid},
};

use super::date_order;
use crate::store::{
    Cell, DbRow, Described, FromRow, Result, Returned, Sql, StoreError,
    cell::{DriverRow, Typed},
    driver::DbSession,
    sql,
    user_sql::{ParameterType, as_text},
};

// PostgreSQL's fixed numbers for its types.
pub const UNSTATED: u32 = 0;
const BOOL: u32 = 16;
pub const BIGINT: u32 = 20;
const SMALLINT: u32 = 21;
const INTEGER: u32 = 23;
pub const TEXT: u32 = 25;
const CHAR: u32 = 1042;
const VARCHAR: u32 = 1043;
const NUMERIC: u32 = 1700;
const SIMPLE: [u32; 6] = [BOOL, BIGINT, INTEGER, TEXT, CHAR, VARCHAR];
/// A record, an array of them, and void: the server gives these, and cannot take them back.
const ONE_WAY: [u32; 3] = [2249, 2287, 2278];

pub fn built_in(id: u32, name: &str) -> ParameterType {
    ParameterType { id, name: name.into(), is_domain: false, has_dates: false }
}

pub async fn read_type(session: &mut dyn DbSession, id: u32) -> Result<ParameterType> {
    let select = "SELECT format_type(oid, -1), CAST(typtype = 'd' AS INTEGER),
            CAST(EXISTS (SELECT FROM pg_type part WHERE part.typcategory = 'D' AND part.oid IN
                (whole.oid, whole.typelem, (SELECT rngsubtype FROM pg_range WHERE rngtypid = whole.oid))) AS INTEGER)
        FROM pg_type whole WHERE oid = CAST($1 AS oid)";
    let mut row = first_row(session, sql!(select, id)).await?.1.ok_or(sqlx::Error::RowNotFound)?;
    let (name, is_domain, has_dates) = FromRow::from_row(&mut row)?;
    Ok(ParameterType { id, name, is_domain, has_dates })
}

/// SQL that reads text as this type. A cast to a domain would cut what is too long, and an array's input refuses it.
pub fn cast(text: &str, ParameterType { name, is_domain, .. }: &ParameterType) -> String {
    match is_domain {
        true => format!("(CAST(CAST(ARRAY[{text}] AS text) AS {name}[]))[1]"),
        false => format!("CAST({text} AS {name})"),
    }
}

pub async fn bind(session: &mut dyn DbSession, text: &str, described: &Described, values: &[Value]) -> Result<Sql> {
    let mut text = text.to_owned();
    let mut cells = Vec::new();
    let mut casts = sql!("SELECT 0").verbatim();
    for (at, value) in values.iter().enumerate() {
        let own = type_of(value);
        let wanted = described.types.get(at).and_then(Option::as_ref).unwrap_or_else(|| {
            // sqlx knows a prepared statement by its text, which must therefore show its types.
            text += &format!("\n-- {}", own.name);
            &own
        });
        if wanted.has_dates {
            require_date_order(session, &as_text(value)).await?;
        }
        let simple = simple_bytes(wanted.id, value).map(|bytes| Cell::Typed(Typed { type_id: wanted.id, bytes }));
        if simple.is_none() {
            let source = match value.is_array() && wanted.name.ends_with("[]") {
                true => "CAST(ARRAY(SELECT jsonb_array_elements_text(CAST(? AS jsonb))) AS text)",
                false => "?",
            };
            casts.push_with(&format!(", {}", cast(source, wanted)), as_text(value));
        }
        cells.push(simple);
    }
    let cast = if cells.contains(&None) { first_row(session, casts).await?.1 } else { None };
    let mut cast = cast.map_or(Ok(Vec::new()), |row| row.cells())?.into_iter().skip(1).map(|(_, cell)| cell);
    Ok(Sql::new(text, cells.into_iter().filter_map(|cell| cell.or_else(|| cast.next())).collect()).verbatim())
}

/// For text that is about to be read as a date. The setting may be newer than the session, so it is read again.
async fn require_date_order(session: &mut dyn DbSession, text: &str) -> Result<()> {
    let Some(date) = date_order::ambiguous_date(text) else { return Ok(()) };
    if session.script(&date_order::adopt(true)).await?.gave_rows {
        return Ok(());
    }
    Err(StoreError::Refused(format!(
        "the date `{date}` is ambiguous; write it as 2026-04-03, read it with to_date($1, 'DD/MM/YYYY'), \
         or set the order with ALTER ROLE … SET DateStyle = 'ISO, DMY'"
    )))
}

/// Also says whether [`text_row_as_json`] could have read all that it gave.
pub async fn run_user_sql(session: &mut dyn DbSession, statement: Sql) -> Result<(Returned, bool)> {
    let (changed, row) = first_row(session, statement).await?;
    let Some(cells) = row.map(|row| row.cells()).transpose()? else {
        return Ok((Returned { touched: changed > 0, first: None }, true));
    };
    let is_simple = |(_, cell): &(_, Cell)| matches!(cell, Cell::Typed(typed) if SIMPLE.contains(&typed.type_id));
    let is_simple = changed == 1 && cells.iter().all(is_simple);
    Ok((Returned { touched: true, first: Some(as_json(session, cells).await?) }, is_simple))
}

/// For a row of a script, whose values come as text. `None` unless their types are simple.
pub fn text_row_as_json(row: &DbRow) -> Option<Value> {
    let field = |(name, cell)| {
        let Cell::Typed(Typed { type_id, bytes }) = cell else { return None };
        let value = match (type_id, bytes.map(String::from_utf8).transpose().ok()?) {
            (_, None) => Value::Null,
            (TEXT | CHAR | VARCHAR, Some(text)) => text.into(),
            (BIGINT | INTEGER, Some(text)) => text.parse::<i64>().ok()?.into(),
            (BOOL, Some(text)) => (text == "t").into(),
            _ => return None,
        };
        Some((name, value))
    };
    row.cells().ok()?.into_iter().map(field).collect::<Option<Map<_, _>>>().map(Value::Object)
}

/// With the number of rows changed.
async fn first_row(session: &mut dyn DbSession, sql: Sql) -> Result<(u64, Option<DbRow>)> {
    let mut first = None;
    let mut keep = |row: DbRow| {
        first.get_or_insert(row);
        Ok(())
    };
    let changed = session.run(sql, &mut keep).await?.total();
    Ok((changed, first))
}

async fn as_json(session: &mut dyn DbSession, cells: Vec<(String, Cell)>) -> Result<Value> {
    let mut fields = Map::new();
    let mut others = Vec::new();
    let mut parts = Vec::new();
    for (name, cell) in cells {
        let simple = simple_json(&cell);
        if let (None, Cell::Typed(Typed { type_id, .. })) = (&simple, &cell) {
            parts.push(format!("CAST(to_json(${}) AS TEXT) /* {type_id} */", parts.len() + 1));
            others.push((name.clone(), cell));
        }
        fields.insert(name, simple.unwrap_or_default());
    }
    let (names, cells): (Vec<_>, _) = others.into_iter().unzip();
    let select = Sql::new(format!("SELECT {}", parts.join(", ")), cells);
    if !names.is_empty()
        && let (_, Some(mut row)) = first_row(session, select).await?
    {
        for name in names {
            let text: String = row.take()?;
            fields.insert(name, serde_json::from_str(&text).unwrap_or(text.into()));
        }
    }
    Ok(fields.into())
}

fn type_of(value: &Value) -> ParameterType {
    match value {
        Value::Bool(_) => built_in(BOOL, "boolean"),
        Value::Number(number) if number.is_i64() => built_in(BIGINT, "bigint"),
        Value::Number(_) => built_in(NUMERIC, "numeric"),
        _ => built_in(TEXT, "text"),
    }
}

fn simple_bytes(type_id: u32, value: &Value) -> Option<Option<Vec<u8>>> {
    Some(Some(match type_id {
        _ if value.is_null() => return Some(None),
        TEXT | CHAR | VARCHAR => as_text(value).into_bytes(),
        BIGINT => as_text(value).parse::<i64>().ok()?.to_be_bytes().into(),
        INTEGER => as_text(value).parse::<i32>().ok()?.to_be_bytes().into(),
        BOOL => vec![value.as_bool()?.into()],
        _ => return None,
    }))
}

fn simple_json(cell: &Cell) -> Option<Value> {
    let Cell::Typed(Typed { type_id, bytes: Some(bytes) }) = cell else { return Some(Value::Null) };
    Some(match *type_id {
        TEXT | CHAR | VARCHAR => str::from_utf8(bytes).ok()?.into(),
        BIGINT => i64::from_be_bytes(bytes[..].try_into().ok()?).into(),
        INTEGER => i32::from_be_bytes(bytes[..].try_into().ok()?).into(),
        BOOL => (bytes[..] == [1]).into(),
        _ if ONE_WAY.contains(type_id) => Value::Null,
        _ => return None,
    })
}

impl Type<sqlx::Postgres> for Typed {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(UNSTATED))
    }
}

impl Encode<'_, sqlx::Postgres> for Typed {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> std::result::Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(self.bytes.as_deref().unwrap_or_default());
        Ok(if self.bytes.is_some() { IsNull::No } else { IsNull::Yes })
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.type_id)))
    }
}

impl DriverRow for PgRow {
    fn width(&self) -> usize {
        self.len()
    }

    fn cell(&self, at: usize) -> Result<Cell> {
        let value = self.try_get_raw(at)?;
        let failed = sqlx::Error::Decode;
        Ok(match value.type_info().oid().unwrap_or_default().0 {
            _ if value.is_null() => Cell::Text(None),
            BIGINT | INTEGER | SMALLINT => {
                Cell::Int(Some(Decode::<sqlx::Postgres>::decode(value.clone()).map_err(failed)?))
            }
            TEXT => Cell::Text(Some(value.as_str().map_err(failed)?.into())),
            _ => Cell::Text(self.try_get(at)?),
        })
    }

    fn named_cell(&self, at: usize) -> Result<(String, Cell)> {
        let column = self.try_column(at)?;
        let type_id = column.type_info().oid().unwrap_or_default().0;
        let bytes = self.try_get_raw(at)?.as_bytes().ok().map(Into::into);
        Ok((column.name().into(), Cell::Typed(Typed { type_id, bytes })))
    }
}
