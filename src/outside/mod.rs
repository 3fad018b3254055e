//! Other people's systems: their databases, folders, web services and mail servers.

pub mod folder;
mod groups;
pub mod http;
pub mod mail;
mod receipts;

pub use groups::{AccessGroups, Database, Sweeper};
pub use receipts::Receipts;
