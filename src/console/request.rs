//! What the console sends down its channel, and what comes back.
//!
//! A change takes two calls. An [`Intent`] is prepared into a [`Plan`], which fixes what will be touched and is
//! shown for confirmation. The plan is then performed.

use crate::{
    model::*,
    rows::{FIRST_ROWS, Item, ListLength, Listing, RowId},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Health,
    Rows(Listing, Paging<RowId>),
    /// How many rows a list has in all.
    Count(Listing),
    /// Writes a new file in the current folder: of these rows, or else of the whole list.
    Export(Listing, ExportFormat, Option<Vec<Item>>),
    JobChoices,
    Prepare(Intent),
    /// Says what a retry or a new job would do, and changes nothing.
    DryRun(Intent),
    /// How many records a job would take.
    CountSelected(Intent),
    Perform {
        plan: Box<Plan>,
        reason: Option<String>,
    },
}

impl Request {
    /// For as much as the console holds of a list that is not paged, or for a page.
    pub fn rows(listing: impl Into<Listing>) -> Self {
        let listing = listing.into();
        let limit = match listing.info().length {
            ListLength::Short => usize::MAX,
            ListLength::Latest(count) => count,
            ListLength::Capped | ListLength::Paged => FIRST_ROWS,
        };
        Self::Rows(listing, Paging::first(limit, Direction::Ascending))
    }

    /// Its cost grows with the data, so it is asked again seldom.
    pub fn is_heavy(&self) -> bool {
        match self {
            Self::Rows(listing, _) => listing.info().is_heavy,
            Self::Prepare(intent) => matches!(intent, Intent::Erase(_) | Intent::ImportDisputes(_)),
            Self::Count(_) | Self::CountSelected(_) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, strum::EnumTryAs)]
#[expect(clippy::large_enum_variant, reason = "few are on their way at once")]
pub enum Reply {
    Health(Health),
    Rows(Vec<Item>),
    Count(i64),
    JobChoices(JobChoices),
    Plan(Plan),
    DryRun(DryRun),
    /// The answer to `Perform` and to `Export`.
    Done(Done),
}
