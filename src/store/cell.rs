//! Values on their way into and out of the database. NULL and a wrong type are errors on both databases alike.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{Result, StoreError, Unsealer};
use crate::model::*;

/// A NULL has a type too, because PostgreSQL needs it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Int(Option<i64>),
    Text(Option<String>),
    /// Only in users' statements.
    Real(f64),
    /// Only in users' statements.
    #[serde(skip)]
    Typed(Typed),
}

/// A value of any type, in its database's binary form.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub type_id: u32,
    pub bytes: Option<Vec<u8>>,
}

pub trait ToCell {
    const NULL: Cell;
    fn to_cell(&self) -> Cell;
}

pub trait FromCell: Sized + Send {
    fn from_cell(cell: Cell) -> Result<Self>;
}

fn unexpected<T>(cell: &Cell) -> Result<T> {
    let found = match cell {
        Cell::Int(Some(_)) => "a number",
        Cell::Text(Some(_)) => "text",
        _ => "NULL",
    };
    Err(StoreError::Unexpected(format!("{found} that is no {}", std::any::type_name::<T>())))
}

macro_rules! stored_as_int {
    ($($type:ty: |$value:ident| $to:expr, |$int:ident| $from:expr;)*) => {$(
        impl ToCell for $type {
            const NULL: Cell = Cell::Int(None);
            fn to_cell(&self) -> Cell {
                let $value = *self;
                Cell::Int(Some($to))
            }
        }

        impl FromCell for $type {
            fn from_cell(cell: Cell) -> Result<Self> {
                if let Cell::Int(Some($int)) = cell { $from.map_or_else(|| unexpected(&cell), Ok) } else { unexpected(&cell) }
            }
        }
    )*};
    ($($id:ident),*) => { stored_as_int!($($id: |id| id.0, |int| Some($id(int));)*); };
}

stored_as_int! {
    i64: |value| value, |int| Some(int);
    u32: |value| value.into(), |int| u32::try_from(int).ok();
    usize: |value| value.try_into().unwrap_or(i64::MAX), |int| usize::try_from(int).ok();
    bool: |value| value.into(), |int| Some(int != 0);
}
stored_as_int!(Time, ApprovalId, RecordId, NodeId, RequeueId, AuditId, BatchId, VisaCaseNumber, Sid);

/// Stores types as the text that they display as and parse from.
macro_rules! stored_as_text {
    ($($type:ty),*) => {$(
        impl $crate::store::ToCell for $type {
            const NULL: $crate::store::Cell = $crate::store::Cell::Text(None);
            fn to_cell(&self) -> $crate::store::Cell {
                $crate::store::Cell::Text(Some(self.to_string()))
            }
        }

        impl $crate::store::FromCell for $type {
            fn from_cell(cell: $crate::store::Cell) -> $crate::store::Result<Self> {
                let text = <String as $crate::store::FromCell>::from_cell(cell)?;
                let unknown = |_| $crate::store::StoreError::Unexpected(format!("an unknown {}", stringify!($type)));
                text.parse().map_err(unknown)
            }
        }
    )*};
}
pub(crate) use stored_as_text;

stored_as_text!(
    AlertId,
    KeyId,
    ApprovalStatus,
    QueueName,
    ScheduleName,
    Cause,
    Assignment,
    CaseId,
    CaseKind,
    CaseStatus,
    State,
    RecordKind,
    Role,
    Mark,
    Measure,
    LogLevel,
    f64
);

/// Text as it is stored. PostgreSQL refuses a NUL and SQLite keeps it, so neither is given one.
pub fn without_nul(text: &str) -> String {
    if text.contains('\0') { text.replace('\0', "\u{2400}") } else { text.to_owned() }
}

impl ToCell for str {
    const NULL: Cell = Cell::Text(None);
    fn to_cell(&self) -> Cell {
        Cell::Text(Some(without_nul(self)))
    }
}

impl ToCell for String {
    const NULL: Cell = Cell::Text(None);
    fn to_cell(&self) -> Cell {
        self.as_str().to_cell()
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell) -> Result<Self> {
        if let Cell::Text(Some(text)) = cell { Ok(text) } else { unexpected(&cell) }
    }
}

impl<T: ToCell + ?Sized> ToCell for &T {
    const NULL: Cell = T::NULL;
    fn to_cell(&self) -> Cell {
        T::to_cell(self)
    }
}

impl<T: ToCell> ToCell for Option<T> {
    const NULL: Cell = T::NULL;
    fn to_cell(&self) -> Cell {
        self.as_ref().map_or(T::NULL, T::to_cell)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Result<Self> {
        if matches!(cell, Cell::Int(None) | Cell::Text(None)) { Ok(None) } else { T::from_cell(cell).map(Some) }
    }
}

/// A value stored as JSON text.
#[derive(Clone, Debug)]
pub struct Json<T>(pub T);

impl<T: Serialize> ToCell for Json<T> {
    const NULL: Cell = Cell::Text(None);
    fn to_cell(&self) -> Cell {
        Cell::Text(serde_json::to_string(&self.0).ok())
    }
}

impl<T: DeserializeOwned + Send> FromCell for Json<T> {
    fn from_cell(cell: Cell) -> Result<Self> {
        let parsed = serde_json::from_str(&String::from_cell(cell)?);
        parsed.map(Json).map_err(|error| StoreError::Unexpected(format!("JSON that cannot be read: {error}")))
    }
}

/// NULL while it is empty.
impl ToCell for Map<String, Value> {
    const NULL: Cell = Cell::Text(None);
    fn to_cell(&self) -> Cell {
        (!self.is_empty()).then_some(Json(self)).to_cell()
    }
}

impl FromCell for Map<String, Value> {
    fn from_cell(cell: Cell) -> Result<Self> {
        Ok(Option::<Json<Self>>::from_cell(cell)?.map(|json| json.0).unwrap_or_default())
    }
}

/// A row as its driver has it.
pub trait DriverRow: Send + Sync {
    fn width(&self) -> usize;
    /// An integer, text or NULL.
    fn cell(&self, at: usize) -> Result<Cell>;
    /// A column's name and value, whatever its type.
    fn named_cell(&self, at: usize) -> Result<(String, Cell)>;
}

/// A row whose columns are taken from left to right.
pub struct DbRow {
    source: Box<dyn DriverRow>,
    next: usize,
    /// For a row of our own tables.
    opener: Option<Unsealer>,
}

impl DbRow {
    pub(super) fn new(source: impl DriverRow + 'static) -> Self {
        Self { source: Box::new(source), next: 0, opener: None }
    }

    pub(super) fn opened_by(self, opener: Option<&Unsealer>) -> Self {
        Self { opener: opener.cloned(), ..self }
    }

    pub(super) fn cells(&self) -> Result<Vec<(String, Cell)>> {
        (0..self.source.width()).map(|at| self.source.named_cell(at)).collect()
    }

    pub fn take<T: FromCell>(&mut self) -> Result<T> {
        T::from_cell(self.next_cell()?)
    }

    /// The columns that have not been taken.
    pub(super) fn rest(&mut self) -> Result<Vec<Cell>> {
        (self.next..self.source.width()).map(|_| self.next_cell()).collect()
    }

    fn next_cell(&mut self) -> Result<Cell> {
        self.next += 1;
        Ok(match (self.source.cell(self.next - 1)?, &self.opener) {
            (Cell::Text(Some(text)), Some(opener)) => Cell::Text(Some(opener.open(text)?)),
            (cell, _) => cell,
        })
    }
}

pub trait FromRow: Sized + Send {
    fn from_row(row: &mut DbRow) -> Result<Self>;
}

impl<T: FromCell> FromRow for T {
    fn from_row(row: &mut DbRow) -> Result<Self> {
        row.take()
    }
}

macro_rules! tuples {
    ($(($($part:ident),*))*) => {$(
        impl<$($part: FromRow),*> FromRow for ($($part,)*) {
            fn from_row(row: &mut DbRow) -> Result<Self> {
                Ok(($($part::from_row(row)?,)*))
            }
        }
    )*};
}
tuples!((A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, F));

/// Reads a struct from columns in the order given. A field may itself span several columns.
macro_rules! from_row {
    ($type:ty { $($field:ident),* $(,)? }) => {
        impl $crate::store::FromRow for $type {
            fn from_row(row: &mut $crate::store::DbRow) -> $crate::store::Result<Self> {
                Ok(Self { $($field: $crate::store::FromRow::from_row(row)?),* })
            }
        }
    };
}
pub(crate) use from_row;
