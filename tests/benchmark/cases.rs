//! Users' own cases: their rate, and what it costs that very many wait or are migrated.

use std::time::Duration;

use crate::{
    baselines, record,
    rig::{self, seconds},
    support::{Backend, Site},
};

const WORK: &str = "[queues.work]\nhandler = { sql = 'INSERT INTO done VALUES (CAST($1 AS BIGINT)) RETURNING id' }\n";

fn configure(site: &Site, steps: &str) {
    site.configure(&format!(
        "{WORK}[queues.open]\nhandler = {{ case = 'c' }}\n[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [{steps}]"
    ));
}

fn filled(backend: Backend, queue: &str, count: usize, steps: &str) -> Site {
    let site = rig::site(backend);
    site.database.sql("CREATE TABLE done (id BIGINT)");
    configure(&site, steps);
    for first in (0..count).step_by(100_000) {
        let lines: String =
            (first..count.min(first + 100_000)).map(|id| format!("{{\"id\":{id},\"amount\":10.50}}\n")).collect();
        assert_eq!(site.add_lines(&format!("{queue} --key-field id"), lines).wait().code, Some(0));
    }
    rig::settle(&site);
    site
}

pub fn three_steps(backend: Backend, rounds: usize) {
    const COUNT: usize = 50_000;
    for _ in 0..rounds {
        let [cases, plain] = ["open", "work"].map(|queue| {
            let site = filled(
                backend,
                queue,
                COUNT,
                "{ set = { fee = 'amount * 0.015' } }, { run = 'work' }, { resolve = 'done' }",
            );
            let (took, _) = rig::run_until_idle(&site);
            assert_eq!(site.database.number("SELECT count(*) FROM done"), COUNT as i64);
            assert!(site.list("case list --open").is_empty());
            COUNT as f64 / took
        });
        record(backend, "Cases of three steps", "/s", cases, plain);
        record(backend, "Cases of three steps, against DBOS", "/s", cases, rig::baseline(|| baselines::dbos(3000)));
    }
}

pub fn waiting(backend: Backend, _: usize) {
    let [many, none] = [1_000_000, 0].map(|count| {
        let site = filled(backend, "open", count, "{ wait = '14d' }");
        rig::run_until_idle(&site);
        rig::settle(&site);
        assert_eq!(site.list("case steps")[0]["cases"], count);
        let idle = rig::idle_share(&site.serve(), Duration::from_secs(30));
        let commands = ["status", "case steps", "case list --limit 50 --type c --step step-1"];
        (idle, seconds(|| commands.iter().for_each(|command| drop(site.ok(*command)))) * 1000.0)
    });
    record(backend, "An idle node's CPU, with a million cases waiting", "% of a core", many.0, none.0);
    record(backend, "Status, steps and a page, with a million waiting", "ms", many.1, none.1);
}

/// Each case's step is renamed, and its deadline moves, beside a running node.
pub fn migration(backend: Backend, _: usize) {
    const COUNT: usize = 1_000_000;
    let site = filled(backend, "open", COUNT, "{ name = 'old', wait = '14d' }");
    let (opening, opening_peak) = rig::run_until_idle(&site);
    rig::settle(&site);
    configure(&site, "{ name = 'new', wait = '21d' }");
    let _node = site.serve();
    let (took, peak) = rig::run_to_its_end(&site, "case migrate --type c --step old=new --yes");
    let step = site.json("case steps");
    assert_eq!([&step["cases"], &step["outdated"]], [COUNT, 0]);
    record(backend, "Migrating a million cases, against opening them", "s", took, opening);
    record(backend, "The migration's peak memory, against the opening's", "MiB", peak, opening_peak);
}
