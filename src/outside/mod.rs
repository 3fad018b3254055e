//! Other people's systems: their databases, folders, web services and mail servers.

pub mod folder;
mod groups;
pub mod http;
pub mod mail;
mod receipts;
pub mod tls;
mod web;

pub use groups::{AccessGroups, Database, Sweeper};
pub use receipts::Receipts;
pub use web::{Credential, Web};
