//! Visa's batch queues: reading them, and moving each dispute on. `docs/visa.md` describes the protocol.

mod acts;
mod books;
pub mod case;
mod case_type;
mod client;
mod connection;
pub mod disputes;
mod erase;
pub mod figures;
pub mod hold;
mod import;
mod item;
pub mod levels;
mod moves;
pub mod pages;
mod process;
mod read;
mod reply;
mod reread;
mod resume;
mod rules;
pub mod stub;
mod tables;
pub mod words;
pub mod work;

pub use acts::{PlannedMove, detail, undoing};
pub use case_type::Reads;
pub use connection::VisaEndpoint;
pub use erase::erase;
pub use import::{Imported, import};
pub use process::forecast;
pub use tables::{BUILT_IN_TABLES, VisaTables};
