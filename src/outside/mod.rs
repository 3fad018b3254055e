//! Other people's systems: their databases, folders, web services, brokers and mail servers.

pub mod amqp;
pub mod draft;
pub mod folder;
mod groups;
pub mod http;
pub mod imap;
pub mod lock_order;
pub mod logins;
pub mod mail;
mod receipts;
pub mod repository;
pub mod socket;
pub mod tls;
mod web;

pub use groups::{AccessGroups, Database};
pub use receipts::{NO_RECEIPTS, Receipt, ReceiptBook, ReceiptId};
pub use web::{Credential, Web, filled};
