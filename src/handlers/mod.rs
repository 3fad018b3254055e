//! Users' handlers, a file for each kind, and the queues and schedules that run them.

mod case;
mod case_check;
mod chain;
mod check;
mod command;
mod family;
mod flow;
pub mod gate;
mod handler;
mod http;
mod input;
mod jms;
mod kind;
mod mail;
mod naming;
mod offline;
mod overflow;
mod processes;
mod protocol;
mod queues;
mod requests;
mod schedules;
mod select;
mod setting;
mod sql;
mod sql_batch;
mod sql_receipts;
mod stub;
#[cfg(test)]
mod tests;
pub mod watchdog;

pub use check::check;
pub use family::commands_ended;
pub use handler::UsersHandler;
pub use input::HandlerInput;
pub use queues::queues;
pub use requests::{forget_requests, request_pruner};
pub use schedules::schedules;
pub use select::{Select, Selected, statements};
pub use setting::{JudgedAnswer, Setting};
