//! Users' handlers, the access groups that they run in, and the queues and schedules that run them.

mod check;
mod command;
mod family;
mod groups;
mod handler;
mod http;
mod protocol;
mod queues;
mod receipts;
mod schedules;
mod sql;
mod statement;
#[cfg(test)]
mod tests;

pub use check::{check, check_handler};
pub use family::commands_ended;
pub use groups::{AccessGroups, Database};
pub use handler::UsersHandler;
pub use http::{http_client_builder, retry_after};
pub use queues::{policy, serves, workloads};
pub use sql::rehearse;
pub use statement::Select;
