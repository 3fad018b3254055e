//! How each kind of case looks, a file each.

mod flow;
mod ingestion;
mod job;
mod read;
mod users;

pub use job::tracker_card;

use super::cells::time;
use crate::console::widgets::grid::{Cell, column};
use crate::console::widgets::{clock::Clock, sheet::Sheet, text::status};
use crate::model::{Case, CaseDetail};

pub fn look(case: &Case) -> &dyn Look {
    match &case.detail {
        CaseDetail::Visa(read) => read,
        CaseDetail::Job(job) => &**job,
        CaseDetail::Ingest(ingestion) => ingestion,
        CaseDetail::Flow(flow) => &**flow,
        CaseDetail::User(users) => &**users,
    }
}

pub trait Look {
    /// How many items it has, for a list of every kind.
    fn size(&self) -> i64;

    /// For a list of its own kind.
    fn columns(&self, case: &Case, clock: Clock) -> Vec<Cell>;

    fn describe(&self, sheet: &mut Sheet, case: &Case, clock: Clock);

    fn title(&self, case: &Case) -> String {
        format!("{} {}", case.id, case.name)
    }

    /// Whether `Enter` leads to its records, and not to its details.
    fn has_records(&self) -> bool {
        true
    }
}

/// The columns that every kind has.
pub struct Usual {
    pub id: Cell,
    pub started: Cell,
    pub status: Cell,
    pub error: Cell,
}

impl Usual {
    pub fn of(case: &Case, clock: Clock) -> Self {
        Self {
            id: column("Case").text(case.id),
            started: time("Started", case.created_at, clock).spare(2),
            status: column("Status").line(status(case.status)),
            error: column("Error").maybe(case.error.as_ref()).clips_to(20).spare(9),
        }
    }
}
