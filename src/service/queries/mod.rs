//! What operators can look at. Nothing here changes anything.

pub(super) mod cases;
pub(super) mod find;
pub(super) mod forecast;
pub(super) mod handover;
pub(super) mod limits;
mod map;
pub(super) mod metrics;
pub(super) mod queues;
pub(super) mod records;
pub(super) mod running;
pub(super) mod schedules;
pub(super) mod trace;
pub(super) mod trial;
pub(super) mod work;
