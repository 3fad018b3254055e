//! The settings that decide what a file alone cannot say.

use std::collections::BTreeMap;

use chrono::format::{Item, StrftimeItems};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::de::ValueDeserializer;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields, default)]
pub struct FileFormat {
    /// The text encoding of a file that is neither UTF-8 nor starts with a byte-order mark, such as windows-1252
    #[arg(long)]
    pub encoding: Option<String>,
    /// What stands between two values, such as ; or tab
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| Delimiter::try_from(text.to_owned()))]
    pub delimiter: Option<Delimiter>,
    /// How a quote inside a value is written
    #[arg(long)]
    pub quoting: Option<Quoting>,
    /// The names of the columns of a file that has no header
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub header: Vec<String>,
    /// The sheet of a workbook that has several
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// How many rows at the start are neither the header nor data
    #[arg(long, value_name = "N")]
    pub skip_first: Option<u8>,
    /// How many rows at the end are not data; 0 says that the last one is
    #[arg(long, value_name = "N")]
    pub skip_last: Option<u8>,
    /// What stands for no value, such as NULL or N/A
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    pub nulls: Vec<String>,
    /// How to read a date such as 03/04/2026
    #[arg(long)]
    pub date_order: Option<DateOrder>,
    /// A rarer way of writing dates, such as %d%m%y or DDMMYY
    #[arg(long, value_name = "FORMAT", value_parser = |text: &str| DateFormat::try_from(text.to_owned()))]
    pub date_format: Option<DateFormat>,
    /// How to read a number such as 1,234
    #[arg(long)]
    pub decimal_mark: Option<DecimalMark>,
    /// The sign of an amount such as 100.00 CR; DR has the other
    #[arg(long)]
    pub credit: Option<Sign>,
    /// Allow several currencies in a column of amounts
    #[arg(long)]
    pub mixed_currencies: bool,
    /// Read a row that ends early as if its last values were empty
    #[arg(long)]
    pub short_rows: bool,
    /// What to do with rows that look like totals, headings or footers
    #[arg(long)]
    pub summary_rows: Option<RowPolicy>,
    /// What to do with a workbook's hidden or filtered rows
    #[arg(long)]
    pub hidden_rows: Option<RowPolicy>,
    /// Repeat the value of a workbook's merged cells in each of their rows
    #[arg(long)]
    pub fill_merged: bool,
    /// The characters of each column, such as '{ id = "1-8", name = "9-30" }'
    #[arg(long, value_name = "TOML", value_parser = inline::<BTreeMap<String, Field>>)]
    #[arg(default_value = "{}", hide_default_value = true)]
    pub fixed_width: BTreeMap<String, Field>,
    /// The control totals in the last row, such as '{ starts = "TRL", count = 2 }'
    #[arg(long, value_name = "TOML", value_parser = inline::<Trailer>)]
    pub trailer: Option<Trailer>,
    /// The columns that are not read, so that several may have one name.
    #[arg(skip)]
    #[serde(skip)]
    pub ignored: Vec<String>,
}

/// An option whose value is written as in the configuration.
fn inline<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    ValueDeserializer::parse(text).and_then(T::deserialize).map_err(|error| error.message().into())
}

macro_rules! settings {
    ($($key:ident),+) => {
        impl FileFormat {
            /// Every place that reads a file takes them all.
            pub const KEYS: &[&str] = &[$(stringify!($key)),+];

            /// Each setting that it lacks is the other's.
            pub fn or(&self, other: &Self) -> Self {
                let unset = Self::default();
                Self {
                    $($key: if self.$key == unset.$key { &other.$key } else { &self.$key }.to_owned(),)+
                    ignored: [&self.ignored[..], &other.ignored].concat(),
                }
            }
        }
    };
}
settings!(
    encoding,
    delimiter,
    quoting,
    header,
    sheet,
    skip_first,
    skip_last,
    nulls,
    date_order,
    date_format,
    decimal_mark,
    credit,
    mixed_currencies,
    short_rows,
    summary_rows,
    hidden_rows,
    fill_merged,
    fixed_width,
    trailer
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Sign {
    Positive,
    Negative,
}

/// What to do with rows that are otherwise refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum RowPolicy {
    Skip,
    Read,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Quoting {
    /// "a ""b"" c"
    #[default]
    Double,
    /// "a \"b\" c"
    Backslash,
    /// "a "b" c"
    Loose,
    /// A quote is a character like any other
    None,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Delimiter(pub String);

impl FileFormat {
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|null| null == text.trim())
    }
}

impl TryFrom<String> for Delimiter {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.as_str() {
            "tab" | "\\t" => Ok(Self("\t".into())),
            _ if text.is_empty() || text.contains(|c: char| c.is_alphanumeric() || "\"\r\n".contains(c)) => {
                Err("a delimiter is such as , ; | or tab")
            }
            _ => Ok(Self(text)),
        }
    }
}

/// As `strftime` writes one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct DateFormat(pub String);

impl TryFrom<String> for DateFormat {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let format = if text.contains('%') { text } else { translated(&text)? };
        let has = |codes: &[&str]| codes.iter().any(|code| format.contains(code));
        let is_whole = has(&["%F", "%D", "%s", "%j", "%v"]) || (has(&["%Y", "%y"]) && has(&["%m", "%-m", "%b", "%B"]));
        match is_whole && StrftimeItems::new(&format).all(|item| item != Item::Error) {
            true => Ok(Self(format)),
            false => Err("a date format names a year, a month and a day, as %d%m%y and DD.MM.YYYY HH:mm do"),
        }
    }
}

/// From the letters that spreadsheets use, in either case. `mm` is minutes after an hour or a month.
fn translated(mut text: &str) -> Result<String, &'static str> {
    const LETTERS: [(&str, &str); 14] = [
        ("yyyy", "%Y"),
        ("yy", "%y"),
        ("mmmm", "%B"),
        ("mmm", "%b"),
        ("mm", "%m"),
        ("mon", "%b"),
        ("mi", "%M"),
        ("m", "%-m"),
        ("ddd", "%j"),
        ("dd", "%d"),
        ("d", "%-d"),
        ("hh24", "%H"),
        ("hh", "%H"),
        ("ss", "%S"),
    ];
    let mut format = String::new();
    let mut has_month = false;
    let mut last = "";
    while let Some(first) = text.chars().next() {
        let starts_with = |letters: &str| text.get(..letters.len()).is_some_and(|it| it.eq_ignore_ascii_case(letters));
        let Some(&(letters, code)) = LETTERS.iter().find(|(letters, _)| starts_with(letters)) else {
            format.push(first);
            text = &text[first.len_utf8()..];
            continue;
        };
        let is_month = letters.starts_with('m') && code != "%M";
        last = match is_month && (has_month || last == "%H") {
            true if text.starts_with("mm") && letters == "mm" => "%M",
            true if has_month => return Err("it names the month twice; minutes are mm, as in DD/MM/YYYY HH:mm"),
            _ => code,
        };
        has_month |= is_month && last != "%M";
        format += last;
        text = &text[letters.len()..];
    }
    Ok(format)
}

/// Where a value stands in a row.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenField")]
#[schemars(with = "WrittenField")]
pub struct Field {
    pub at: Position,
    /// How many of its digits follow a point that is not written.
    pub decimals: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    /// The first and the last character, from 1.
    Characters(usize, usize),
    /// Among the row's values, from 1.
    Number(usize),
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "a field's number, characters such as \"9-20\", or { at, decimals }"
)]
enum WrittenField {
    Number(usize),
    Characters(String),
    Scaled { at: Box<Self>, decimals: Option<u8> },
}

impl TryFrom<WrittenField> for Field {
    type Error = &'static str;

    fn try_from(written: WrittenField) -> Result<Self, Self::Error> {
        let at = match written {
            WrittenField::Scaled { at, decimals } => return Ok(Self { decimals, ..(*at).try_into()? }),
            WrittenField::Number(number) => (number > 0).then_some(Position::Number(number)),
            WrittenField::Characters(text) => {
                let (first, last) = text.split_once('-').unwrap_or((&text, &text));
                let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
                ends.filter(|(first, last)| (1..=*last).contains(first))
                    .map(|(first, last)| Position::Characters(first, last))
            }
        };
        at.map(|at| Self { at, decimals: None }).ok_or("fields and characters count from 1, as in \"9-20\"")
    }
}

/// A file's last row, which says what the rest holds.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trailer {
    #[serde(default)]
    pub starts: String,
    pub count: Option<Field>,
    /// How many rows that are not data its count includes.
    #[serde(default)]
    pub also_counts: u8,
    /// For each column, where its total stands.
    #[serde(default)]
    pub sum: BTreeMap<String, Field>,
}
