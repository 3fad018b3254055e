//! The mixed run: a made-up bank whose every effect goes in a ledger, while operators, reloads and crashes interfere.
//! `docs/reliability.md` says how to run it with more seeds.

mod bank;
mod layout;
mod ledger;
mod operator;
mod repairs;
mod rules;
mod traffic;

use self::bank::Bank;
use crate::support::{Backend, Site, seed};

const MOVES: usize = 80;

on_both_databases!(the_rules_hold_whatever_changes_meanwhile);

fn the_rules_hold_whatever_changes_meanwhile(first: Site) {
    let count = std::env::var("BATCHQ_TEST_SEEDS").map_or(1, |count| count.parse().unwrap());
    let backend = first.database.backend;
    let failures = Vec::from_iter((seed()..seed() + count).filter_map(|seed| run(backend, seed).err()));
    assert!(failures.is_empty(), "{} of {count} seeds failed\n\n{}", failures.len(), failures.join("\n\n"));
}

fn run(backend: Backend, seed: u64) -> Result<(), String> {
    let mut site = Site::of(backend);
    if let Ok(binary) = std::env::var("BATCHQ_TEST_BINARY") {
        site.binary = binary;
    }
    let mut bank = Bank::open(site, seed * 2 + backend as u64);
    for _ in 0..MOVES {
        if bank.random.u8(..5) < 2 { bank.bring_work() } else { bank.interfere() }
    }
    bank.finish();
    let (entries, breaches) = bank.audit();
    println!(
        "{backend:?}, seed {seed}: {} origins, {entries} effects, {} breaches",
        bank.origins.len(),
        breaches.len()
    );
    if breaches.is_empty() {
        return Ok(());
    }
    Err(format!("{backend:?}, BATCHQ_TEST_SEED={seed}\n{}", rules::report(breaches, &bank.history)))
}
