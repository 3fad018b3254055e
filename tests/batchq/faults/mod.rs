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

/// `BATCHQ_TEST_SEED` chooses other items and other moments.
fn seed() -> u64 {
    std::env::var("BATCHQ_TEST_SEED").map_or(1, |seed| seed.parse().expect("BATCHQ_TEST_SEED is a number"))
}
