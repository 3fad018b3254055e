//! Visa's batch queues: reading them, and moving each dispute on. `docs/visa.md` describes the protocol.

mod books;
pub mod case;
mod case_type;
mod client;
mod connection;
pub mod disputes;
pub mod hold;
mod import;
mod item;
pub mod levels;
mod moves;
pub mod pages;
mod process;
mod progress;
mod read;
mod reply;
mod resume;
mod rules;
mod tables;

pub use case_type::Reads;
pub use connection::Connection;
pub use import::{Imported, import};
pub use process::{act, detail, forecast};
pub use tables::{BUILT_IN_TABLES, Tables};
