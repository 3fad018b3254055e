//! Data flows: rows from a source, through steps, to destinations. `docs/flows.md` is the manual.
//!
//! A flow is made ready as a [`plan`], and a [`pass`] takes a chunk of rows through that. The three modes differ only
//! in where the chunks come from and in how they are delivered, which is why they give the same rows.

mod admit;
mod calls;
mod case;
mod case_type;
mod changes;
mod check;
mod commit;
mod copy;
mod decision;
mod deliver;
mod ending;
mod erase;
mod fields;
mod filter;
mod growth;
mod identity;
mod journal;
mod library;
mod live;
pub mod load;
mod offline;
pub mod overtaking;
mod owners;
mod pass;
mod plan;
mod reading;
pub mod rejects;
mod row;
mod run;
mod run_cases;
mod screening;
mod source;
mod spill;
mod stages;
mod steps;
pub mod stubs;
mod sweeper;
mod table_watch;
mod to;
mod tolerance;
mod trial;
mod upgrade;
pub mod writes;

pub use case::{FlowCase, consequence, follow, remedy_after_calls, resume, unfinished_calls};
pub use case_type::Flows;
pub use changes::repeated_calls;
pub use commit::MAY_DOUBLE;
pub use ending::abandon;
pub use erase::erase;
pub use source::{Files, SourceFile};
pub use stages::RunOutcome;
pub use trial::read_through;
