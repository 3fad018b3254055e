//! The threads that claim records, hand them to a handler and settle them.

pub mod breaker;
pub(super) mod claim;
pub(super) mod dispatch;
pub(super) mod front;
pub(super) mod group_commit;
pub(super) mod handler;
pub(super) mod lane;
pub mod memory;
pub(super) mod settle;
pub(super) mod transcript;
pub(super) mod turn;
pub(super) mod worker;
