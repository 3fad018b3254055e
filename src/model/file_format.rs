//! The settings that decide what a file alone cannot say.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct FileFormat {
    /// The text encoding of a file that is neither UTF-8 nor starts with a byte-order mark, such as windows-1252
    #[arg(long)]
    pub encoding: Option<String>,
    /// How to read a date such as 03/04/2026
    #[arg(long)]
    pub date_order: Option<DateOrder>,
    /// How to read a number such as 1,234
    #[arg(long)]
    pub decimal_mark: Option<DecimalMark>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum DecimalMark {
    Point,
    Comma,
}
