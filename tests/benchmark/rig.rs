//! Sites whose databases are durable, and timing a node.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use crate::support::{Backend, Database, Process, Site, postgres::Server, wait_until};

static SERVER: LazyLock<Server> = LazyLock::new(|| durable_server("127.0.0.1"));

/// The tests' server, with the durability and the vacuuming that they turn off.
pub fn durable_server(address: &str) -> Server {
    let server = Server::start_at(address);
    let database = Database::postgres(server.create_database());
    for setting in ["fsync", "full_page_writes", "autovacuum"] {
        database.sql(&format!("ALTER SYSTEM SET {setting} = on"));
    }
    database.sql("SELECT pg_reload_conf()");
    wait_until("durability", || database.column("SHOW fsync; SHOW synchronous_commit") == ["on", "on"]);
    server
}

/// An earlier release's binary, to compare with.
pub static RELEASE: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("BATCHQ_TEST_RELEASE").ok());
pub static IS_RELEASES_TURN: AtomicBool = AtomicBool::new(false);

/// Against a release, a heavy baseline is left out: the database's work after it would slow whichever binary came next.
pub fn baseline(measure: impl FnOnce() -> f64) -> Option<f64> {
    RELEASE.is_none().then(measure)
}

pub fn site(backend: Backend) -> Site {
    set_up(match backend {
        Backend::Sqlite => Site::sqlite(),
        Backend::Postgres => Site::on(Database::postgres(SERVER.create_database())),
    })
}

pub fn set_up(mut site: Site) -> Site {
    site.binary = RELEASE.clone().filter(|_| IS_RELEASES_TURN.load(Relaxed)).unwrap_or(site.binary);
    site.ok("queue list");
    site
}

/// Lets the set-up's writing end before the clock starts.
pub fn settle(site: &Site) {
    if site.database.backend == Backend::Postgres {
        site.database.sql("VACUUM ANALYZE");
        site.database.sql("CHECKPOINT");
    }
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// The seconds from a node's start to its end, and its peak memory in MiB.
pub fn run_until_idle(site: &Site) -> (f64, f64) {
    run_to_its_end(site, "serve --until-idle")
}

/// The same, for any command.
pub fn run_to_its_end(site: &Site, command: &str) -> (f64, f64) {
    let (start, mut node, mut peak) = (Instant::now(), site.spawn(command), 0);
    while node.is_running() {
        peak = node.peak_memory_mib().unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(10));
    }
    let (took, output) = (start.elapsed().as_secs_f64(), node.wait());
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    (took, peak as f64)
}

/// The start of a statement that can read the numbers 1 to `count` as `i` from `n`.
pub fn numbers(count: usize) -> String {
    format!("WITH RECURSIVE n (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

/// The percentage of a core that it uses in this time.
pub fn idle_share(node: &Process, watched: Duration) -> f64 {
    let hundredths = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", node.id())).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
    };
    let before = hundredths();
    std::thread::sleep(watched);
    (hundredths() - before) / watched.as_secs_f64()
}
