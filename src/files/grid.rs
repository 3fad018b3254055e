//! Rows of cells, before any of them is known for a title, a header or a trailer.

use csv::StringRecord;

use super::{FileError, numbers::CurrencyMark};

pub(super) const MAX_COLUMNS: usize = 2000;

pub(super) trait Grid: Send {
    /// The next row that has something in it.
    fn next(&mut self) -> Result<Option<GridLine>, FileError>;

    /// As text that the same settings would read, without a line end.
    fn write(&self, line: &GridLine) -> String;

    /// What it is, in words.
    fn describe(&self) -> String;

    fn kind(&self) -> GridKind;
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GridKind {
    Commas,
    Semicolons,
    OtherDelimiter,
    Fixed,
    Sheet,
}

/// What a cell's text does not say of it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CellNote {
    /// The reader wrote its decimal mark.
    Decimal,
    /// Its format shows this currency.
    Money(CurrencyMark),
    /// A number of which a workbook has kept only the first digits.
    Cut,
    /// A positive number that its format shows as negative.
    ShownNegative,
    /// Its column has `decimals`, and it is no number.
    NoAmount,
    Error,
    Uncalculated,
    /// The value of another cell stretches over it.
    Merged,
}

impl CellNote {
    /// Why the cell cannot be read. It continues a sentence about the column.
    pub fn objection(self, text: &str) -> Option<String> {
        Some(match self {
            Self::Decimal | Self::Money(_) => return None,
            Self::Cut => {
                "has over 15 digits, so digits may be lost; format the column as Text and fill it again".into()
            }
            Self::ShownNegative => "is positive, and its format shows it as negative; give the value its sign".into(),
            Self::NoAmount => {
                format!(
                    "`{}` is not a number, and has `decimals`; mend it, or list it in `nulls`",
                    super::excerpt(text)
                )
            }
            Self::Error => format!("holds the error {text}; mend it, or list it in `nulls`"),
            Self::Uncalculated => "has a formula with no saved value; open the workbook in Excel, and save it".into(),
            Self::Merged => {
                "is merged with another cell; unmerge them, or set `fill_merged` (--fill-merged) to repeat \
                 the value in each row"
                    .into()
            }
        })
    }
}

#[derive(Default)]
pub(super) struct GridLine {
    pub number: u64,
    pub cells: StringRecord,
    /// It starts with a byte-order mark, as the header of a file that was joined on does.
    pub has_mark: bool,
    /// An empty row is above it.
    pub follows_a_gap: bool,
    /// It has a formula in a column that has none above it.
    pub starts_formulas: bool,
    /// With the position of each one's cell.
    pub notes: Vec<(usize, CellNote)>,
    /// The header is repeated after it.
    pub ends_a_part: bool,
    /// Its text, where its cells do not say all of it.
    pub raw: Option<String>,
    /// Why it cannot be a row of data.
    pub fault: Option<String>,
}

impl GridLine {
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim).filter(|cell| !cell.is_empty())
    }

    pub fn first(&self) -> &str {
        self.values().next().unwrap_or_default()
    }

    pub fn is_blank(&self) -> bool {
        self.first().is_empty() && self.raw.is_none()
    }

    pub fn is_fixed(&self) -> bool {
        self.raw.is_some()
    }

    /// Such as `--,----`, which some programs draw under a header and above a total.
    pub fn is_ruler(&self) -> bool {
        let is_stroke = |text: &str| text.bytes().all(|byte| b"-=_+| ".contains(&byte));
        let text = self.raw.as_deref().unwrap_or(self.cells.as_slice());
        is_stroke(text) && self.values().any(|cell| cell.len() > 2 || (cell.len() == 2 && self.cells.len() > 1))
    }

    /// Up to its last cell that is not empty.
    pub fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }

    /// For a message.
    pub fn text(&self) -> String {
        self.raw.clone().unwrap_or_else(|| Vec::from_iter(&self.cells).join(", "))
    }
}
