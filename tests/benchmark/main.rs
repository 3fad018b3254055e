//! `cargo bench`: the release binary and each baseline, back to back on one machine and database, three times over.
//!
//! Arguments pick measures by name; `--rounds=N` sets the repeats. `docs/performance.md` describes the method.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../batchq/support/mod.rs"]
#[expect(unused, reason = "the benchmark needs only part of the tests' harness")]
mod support;

mod baselines;
mod bulk;
mod cases;
mod console;
mod flows;
mod latency;
mod listeners;
mod nodes;
mod queues;
mod receipts;
mod rig;
mod snapshot;
mod visa;

use std::sync::{Mutex, atomic::Ordering::Relaxed};

use support::Backend;

/// One comparison from one round.
pub struct Figure {
    name: String,
    unit: &'static str,
    ours: f64,
    /// It may be left out against a release.
    baseline: Option<f64>,
    /// It is the earlier release's figure.
    released: bool,
}

static FIGURES: Mutex<Vec<Figure>> = Mutex::new(Vec::new());

pub fn record(backend: Backend, name: &str, unit: &'static str, ours: f64, baseline: impl Into<Option<f64>>) {
    let baseline = baseline.into();
    let name = format!("{name}, {}", if backend == Backend::Sqlite { "SQLite" } else { "PostgreSQL" });
    let released = rig::IS_RELEASES_TURN.load(Relaxed);
    let against = baseline.map(|baseline| format!(" against {baseline:.2}")).unwrap_or_default();
    eprintln!("{name}{}: {ours:.2}{against} {unit}", if released { " (the release)" } else { "" });
    FIGURES.lock().unwrap().push(Figure { name, unit, ours, baseline, released });
}

/// Each is given the database and the number of rounds.
type Measure = fn(Backend, usize);

const MEASURES: [(&str, Measure); 27] = [
    ("drain", visa::read_and_drain),
    ("crowd", visa::drain_in_a_crowd),
    ("find", visa::find),
    ("queues", queues::against_the_peer),
    ("pgq", queues::against_the_ceiling),
    ("snapshot", snapshot::beside_a_report),
    ("urgent", queues::urgent),
    ("idle-queues", queues::idle),
    ("cards", queues::cards),
    ("one-key", queues::one_key),
    ("receipts", receipts::cost),
    ("slow", queues::slow_service),
    ("nodes", nodes::scaling),
    ("latency", latency::enqueue_to_start),
    ("ingest", bulk::ingest),
    ("sealed", bulk::sealed),
    ("job", bulk::job),
    ("cases", cases::three_steps),
    ("waiting", cases::waiting),
    ("migrate", cases::migration),
    ("flow", flows::batch),
    ("flow-memory", flows::memory),
    ("window", flows::real_time),
    ("jms", listeners::jms),
    ("http", listeners::http),
    ("idle", console::idle),
    ("soak", console::soak),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let given = |word: &str| arguments.iter().any(|argument| argument == word);
    let rounds = arguments.iter().find_map(|argument| argument.strip_prefix("--rounds=")?.parse().ok()).unwrap_or(3);
    let all = !MEASURES.iter().any(|(name, _)| given(name));
    // The soak takes an hour, so it runs only when it is named.
    for (_, measure) in MEASURES.iter().filter(|(name, _)| given(name) || (all && *name != "soak")) {
        for (backend, other) in [(Backend::Sqlite, "postgres"), (Backend::Postgres, "sqlite")] {
            match *rig::RELEASE {
                _ if given(other) => {}
                None => measure(backend, rounds),
                // They take turns, and go first in turn, since the machine's speed drifts.
                Some(_) => [false, true, true, false].into_iter().cycle().take(rounds * 2).for_each(|is_its_turn| {
                    rig::IS_RELEASES_TURN.store(is_its_turn, Relaxed);
                    measure(backend, 1);
                }),
            }
        }
    }
    print_medians(&FIGURES.lock().unwrap());
}

fn print_medians(figures: &[Figure]) {
    let against = if rig::RELEASE.is_some() { "The release" } else { "Baseline" };
    println!("| Measure | batchq | {against} | Ratio |\n|---|---|---|---|");
    for (at, Figure { name, unit, .. }) in figures.iter().enumerate() {
        if figures[..at].iter().all(|earlier| earlier.name != *name) {
            let rounds = |released, of: fn(&Figure) -> f64| {
                Vec::from_iter(figures.iter().filter(|it| it.name == *name && it.released == released).map(of))
            };
            let ours = rounds(false, |figure| figure.ours);
            let theirs = match *rig::RELEASE {
                Some(_) => rounds(true, |figure| figure.ours),
                None => rounds(false, |figure| figure.baseline.unwrap()),
            };
            let ratio = percentile(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect(), 50);
            let shown = |value: f64| format!("{value:.*} {unit}", if value < 10.0 { 2 } else { 0 });
            let [ours, theirs] = [ours, theirs].map(|values| shown(percentile(values, 50)));
            println!("| {name} | {ours} | {theirs} | {ratio:.2} |");
        }
    }
}

pub fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() * percent).div_ceil(100) - 1]
}
