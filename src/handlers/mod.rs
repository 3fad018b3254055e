//! Users' handlers, a file for each kind, and the queues and schedules that run them.

mod case;
mod chain;
mod check;
mod command;
mod family;
mod flow;
mod handler;
mod http;
mod input;
mod jms;
mod judge;
mod kind;
mod mail;
mod protocol;
mod queues;
mod schedules;
mod select;
mod sql;
mod sql_batch;
#[cfg(test)]
mod tests;

pub use check::check;
pub use family::commands_ended;
pub use handler::UsersHandler;
pub use input::Input;
pub use judge::Answer;
pub use queues::queues;
pub use schedules::schedules;
pub use select::{Select, Selected, row_as_json};
