//! Crashes and outages, with real processes. `BATCHQ_TEST_LONG=1` gives the long form; see `docs/reliability.md`.

mod boundaries;
mod breakages;
mod cluster;
mod consoles;
mod failover;
mod handlers;
mod listeners;
mod load;
mod outages;
mod partition;
pub mod proxy;
mod random;
mod reloads;
mod sharing;
mod sqlite;
mod stress;
mod verify;

use crate::support::seed;
