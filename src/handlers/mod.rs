//! Users' handlers, a file for each kind, and the queues and schedules that run them.

mod check;
mod command;
mod family;
mod handler;
mod http;
mod kind;
mod protocol;
mod queues;
mod schedules;
mod sql;
mod statement;
#[cfg(test)]
mod tests;

pub use check::check;
pub use family::commands_ended;
pub use handler::UsersHandler;
pub use queues::queues;
pub use schedules::schedules;
pub use sql::rehearse;
pub use statement::Select;
