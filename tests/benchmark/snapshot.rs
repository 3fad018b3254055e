//! Each kind of handler beside a long report, which keeps PostgreSQL from removing dead rows.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    console::Console,
    percentile,
    queues::Service,
    record, rig,
    support::{Backend, Site},
};

const COUNT: usize = 1_000_000;
const KEYS: usize = 1000;

/// A handler's name, its queue's settings, its options for `queue add`, and how many records are timed.
type Kind = (&'static str, String, &'static str, usize);

fn kinds(service: &Service) -> Vec<Kind> {
    let http = format!("handler = {{ {} }}\nthreads = 100", service.handler());
    let sql = "handler = { sql = 'INSERT INTO done VALUES ($3)' }\nthreads = 2";
    let case = "handler = { case = 'c' }\n[cases.c]\nprefix = 'C'\nsteps = [{ run = 'task' }, { resolve = 'done' }]\n\
                [queues.task]\nhandler = { sql = 'INSERT INTO done VALUES ($3)' }";
    let flow = "handler = { flow = 'F' }\n[flows.F]\nignore = 'key'\nto = [{ table = 'done' }]";
    vec![
        ("SQL", sql.into(), "", 100_000),
        ("HTTP", http.clone(), "", 50_000),
        ("HTTP with keys", http.clone(), "--key-field key", 40_000),
        ("HTTP under max_running", format!("{http}\nmax_running = 50"), "", 30_000),
        ("command", "handler = { command = ['true'] }\nthreads = 8".into(), "", 4000),
        ("case", case.into(), "", 30_000),
        ("flow", flow.into(), "", 50_000),
    ]
}

fn add(site: &Site, options: &str, count: usize) {
    for first in (0..count).step_by(100_000) {
        let line = |id: usize| format!("{}\n", json!({"key": id % KEYS, "id": id}));
        let lines = String::from_iter((first..count.min(first + 100_000)).map(line));
        assert_eq!(site.add_lines(&format!("work {options}"), lines).wait().code, Some(0));
    }
}

fn rate(site: &Site, (_, settings, options, count): &Kind) -> f64 {
    site.configure(&format!("[queues.work]\n{settings}"));
    add(site, options, *count);
    site.database.sql("CHECKPOINT");
    let (took, _) = rig::run_until_idle(site);
    assert!(site.list("queue list").iter().all(|queue| queue["waiting"] == 0 && queue["failed"] == 0));
    *count as f64 / took
}

/// One queue does a million HTTP calls, half of them with keys, while the report is open. It is then timed with each
/// handler in turn. The baseline is a new database with no report.
pub fn beside_a_report(backend: Backend, rounds: usize) {
    if backend == Backend::Sqlite {
        return;
    }
    let service = Service::start("127.0.0.1", Duration::ZERO);
    let kinds = kinds(&service);
    let new_site = || {
        let site = rig::site(backend);
        site.database.sql("CREATE TABLE done (id BIGINT)");
        site
    };
    let site = new_site();
    let mut report = site.database.connect();
    report.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM bq_tickets");
    for (name, settings, options, _) in &kinds[1..3] {
        let half = rate(&site, &(name, settings.clone(), options, COUNT / 2));
        eprintln!("half a million beside the report, {name}: {half:.0}/s");
    }
    for kind in std::iter::repeat_n(&kinds, rounds).flatten() {
        record(backend, &format!("Beside a report, {}", kind.0), "/s", rate(&site, kind), rate(&new_site(), kind));
    }
    site.ok("queue stop work");
    add(&site, "", 1000);
    let median = |time: &dyn Fn() -> f64| percentile((0..9).map(|_| time() * 1000.0).collect(), 50);
    record(backend, "Beside a report, status", "ms", median(&|| rig::seconds(|| drop(site.run("status")))), 100.0);
    let first_frame = || {
        let start = Instant::now();
        let _console = Console::open(&site, &["--attach"]).showing("connection ");
        start.elapsed().as_secs_f64()
    };
    record(backend, "Beside a report, the console's first frame", "ms", median(&first_frame), 100.0);
}
