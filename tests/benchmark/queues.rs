//! Users' own queues, with a statement or an HTTP call for each record.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, routing::post};
use serde_json::json;

use crate::{
    baselines, record, rig,
    support::{Backend, Site, Web, wait_until},
};

const INSERT: &str = "sql = 'INSERT INTO done VALUES ($1, $3)'";

/// It takes `pause` over each call, and counts them.
pub struct Service {
    web: Web,
    calls: Arc<AtomicUsize>,
}

impl Service {
    pub fn start(address: &str, pause: Duration) -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let answer = async move |_: String| {
            counted.fetch_add(1, Relaxed);
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        };
        Self { web: Web::serve_at(address, Router::new().route("/", post(answer))), calls }
    }

    pub fn handler(&self) -> String {
        format!("http = '{}'", self.web.url)
    }

    pub fn assert_called(&self, times: usize) {
        assert_eq!(self.calls.swap(0, Relaxed), times);
    }
}

/// With no `keys`, the records have none.
pub fn fill(site: &Site, handler: &str, threads: usize, count: usize, keys: usize) {
    site.configure(&format!("[queues.work]\nhandler = {{ {handler} }}\nthreads = {threads}"));
    let lines: String =
        (1..=count).map(|at| format!("{}\n", json!({"key": at * 7919 % keys.max(1), "job": at}))).collect();
    assert_eq!(site.add_lines(if keys > 0 { "work --key-field key" } else { "work" }, lines).wait().code, Some(0));
    rig::settle(site);
}

fn rate(backend: Backend, handler: &str, threads: usize, count: usize, keys: usize) -> f64 {
    let site = rig::site(backend);
    site.database.sql("CREATE TABLE done (key TEXT, id BIGINT)");
    fill(&site, handler, threads, count, keys);
    let (took, _) = rig::run_until_idle(&site);
    assert_eq!(site.database.number("SELECT count(*) FROM bq_tickets WHERE state = 'completed'"), count as i64);
    count as f64 / took
}

fn peer(count: usize, options: serde_json::Value) -> Option<f64> {
    rig::baseline(|| baselines::graphile("queue", count, options)["rate"].as_f64().unwrap())
}

/// The peer always runs on PostgreSQL.
pub fn against_the_peer(backend: Backend, rounds: usize) {
    const COUNT: usize = 30_000;
    const AT_ONCE: usize = 100;
    let service = Service::start("127.0.0.1", Duration::ZERO);
    for (keys, words) in std::iter::repeat_n([(0, "no keys"), (COUNT / 3, "keys")], rounds).flatten() {
        let theirs = peer(COUNT, json!({"keys": keys, "at_once": 24}));
        record(backend, &format!("SQL handler, {words}"), "/s", rate(backend, INSERT, 4, COUNT, keys), theirs);
        let theirs = peer(COUNT, json!({"keys": keys, "at_once": AT_ONCE, "url": service.web.url}));
        let ours = rate(backend, &service.handler(), AT_ONCE, COUNT, keys);
        service.assert_called(if rig::RELEASE.is_some() { COUNT } else { COUNT * 2 });
        record(backend, &format!("HTTP handler, {words}"), "/s", ours, theirs);
    }
}

/// Every payload has a card number, which is then also its key. The baseline's numbers fail the Luhn test.
pub fn cards(backend: Backend, rounds: usize) {
    const COUNT: usize = 100_000;
    let rate = |options: &str, off_by: usize| {
        let site = rig::site(backend);
        site.database.sql("CREATE TABLE done (key TEXT, id BIGINT)");
        site.configure(&format!("[queues.work]\nhandler = {{ {INSERT} }}\nthreads = 2"));
        let line = |at: usize| format!("{}\n", json!({"card": card(at * 7919 % (COUNT / 3), off_by), "job": at}));
        assert_eq!(site.add_lines(options, String::from_iter((1..=COUNT).map(line))).wait().code, Some(0));
        rig::settle(&site);
        COUNT as f64 / rig::run_until_idle(&site).0
    };
    let kinds = [("work", "A card in each payload"), ("work --key-field card", "A card as each key too")];
    for (options, words) in std::iter::repeat_n(kinds, rounds).flatten() {
        record(backend, words, "/s", rate(options, 0), rig::baseline(|| rate(options, 1)));
    }
}

fn card(number: usize, off_by: usize) -> String {
    let start = format!("4929{number:011}");
    let weighted = start.bytes().rev().enumerate().map(|(at, digit)| match usize::from(digit - b'0') {
        digit if at % 2 == 0 => digit * 2 % 10 + digit / 5,
        digit => digit,
    });
    format!("{start}{}", (10 + off_by - weighted.sum::<usize>() % 10) % 10)
}

pub fn one_key(backend: Backend, rounds: usize) {
    const COUNT: usize = 20_000;
    for _ in 0..rounds {
        let theirs = peer(COUNT, json!({"keys": 1, "at_once": 1}));
        record(backend, "One key", "/s", rate(backend, INSERT, 1, COUNT, 1), theirs);
    }
}

pub fn slow_service(backend: Backend, rounds: usize) {
    const COUNT: usize = 8000;
    let service = Service::start("127.0.0.1", Duration::from_millis(500));
    for _ in 0..rounds {
        record(backend, "200 threads, 500 ms a call", "/s", rate(backend, &service.handler(), 200, COUNT, 0), 400.0);
        service.assert_called(COUNT);
    }
}

pub fn against_the_ceiling(backend: Backend, rounds: usize) {
    const COUNT: usize = 100_000;
    for _ in (0..rounds).filter(|_| backend == Backend::Postgres) {
        let ours = rate(backend, INSERT, 4, COUNT, 0);
        record(backend, "SQL handler, against PgQ", "/s", ours, rig::baseline(|| baselines::pgq(COUNT)));
    }
}

/// From the start of its `queue add` until it has run, behind 100,000 others or more. The baseline is the second that it
/// must stay under.
pub fn urgent(backend: Backend, rounds: usize) {
    let service = Service::start("127.0.0.1", Duration::from_millis(20));
    let site = rig::site(backend);
    fill(&site, &service.handler(), 20, 120_000, 0);
    let _node = site.serve();
    for _ in 0..rounds {
        let wait = |_| {
            let done =
                "SELECT count(*) FROM bq_tickets WHERE id = (SELECT max(id) FROM bq_tickets) AND state = 'completed'";
            let mut session = site.database.connect();
            1000.0
                * rig::seconds(|| {
                    site.ok("queue add work {} --priority 1");
                    wait_until("it to run", || session.sql(done) == [["1"]]);
                })
        };
        record(backend, "An urgent record, the slowest of ten", "ms", (0..10).map(wait).fold(0.0, f64::max), 1000.0);
    }
    assert!(site.list("queue list").iter().any(|queue| queue["waiting"].as_i64() >= Some(100_000)));
}

/// The baseline is the 1% of a core that it must stay under.
pub fn idle(backend: Backend, rounds: usize) {
    let site = rig::site(backend);
    site.configure(&String::from_iter(
        (0..1000).map(|at| format!("[queues.q{at}]\nhandler = {{ sql = 'SELECT 1' }}\n")),
    ));
    let node = site.serve();
    // Each thread first looks at its queue.
    rig::idle_share(&node, Duration::from_secs(5));
    for _ in 0..rounds {
        let share = rig::idle_share(&node, Duration::from_secs(20));
        record(backend, "An idle node with 1000 queues", "% of a core", share, 1.0);
    }
}
