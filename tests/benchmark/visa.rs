//! Reading Visa's queues, and draining the records.

use std::cell::LazyCell;

use crate::{
    baselines,
    console::{self, Console},
    percentile, record,
    rig::{self, numbers},
    support::{Backend, Site, Visa},
};

pub const RECORDS: usize = 90_000;

fn simulator(site: &Site, count: usize) -> Visa {
    Visa::start(site, &format!("--items {count} --per-dispute 3 --roles issuer"))
}

/// Reads `count` new items into a stopped queue, and gives the seconds that this took.
pub fn read(site: &Site, count: usize) -> f64 {
    let visa = simulator(site, count);
    site.configure(&(visa.connection("issuer") + "[queues.visa-issuer]\nthreads = 4"));
    site.database.sql("DELETE FROM bq_history; DELETE FROM bq_disputes; DELETE FROM bq_seen; DELETE FROM bq_schedules");
    site.ok("dispute import disputes.csv");
    site.ok("queue stop visa-issuer");
    let (took, _) = rig::run_until_idle(site);
    assert_eq!(visa.count("unread"), 0);
    site.ok("queue reactivate visa-issuer");
    rig::settle(site);
    took
}

/// Records a second, and peak MiB.
fn drain(site: &Site, count: usize) -> (f64, f64) {
    let (took, peak) = rig::run_until_idle(site);
    assert_in_order(site, count);
    (count as f64 / took, peak)
}

pub fn assert_in_order(site: &Site, count: usize) {
    let in_order = "SELECT count(*) FROM (SELECT sid > coalesce(lag(sid) OVER (PARTITION BY visa_case_number ORDER BY line), 0) AS rises
                    FROM bq_history) AS h WHERE rises";
    assert_eq!(site.database.number(in_order), count as i64);
}

fn read_then_drain(site: &Site) -> f64 {
    read(site, RECORDS);
    drain(site, RECORDS).0
}

pub fn read_and_drain(backend: Backend, rounds: usize) {
    for count in std::iter::repeat_n([RECORDS, RECORDS / 10], rounds).flatten() {
        let site = rig::site(backend);
        let took = read(&site, count);
        let (rate, peak) = drain(&site, count);
        let name = format!("Drain {count} records");
        if backend == Backend::Sqlite {
            record(backend, &name, "/s", rate, rig::baseline(|| baselines::plain_sqlite_drain(count)));
        } else {
            let peer = LazyCell::new(|| baselines::graphile("drain", count, serde_json::json!({})));
            let theirs = |figure: &str| rig::baseline(|| peer[figure].as_f64().unwrap());
            record(backend, &name, "/s", rate, theirs("rate"));
            record(backend, &format!("Peak memory, draining {count}"), "MiB", peak, theirs("mib"));
        }
        let queue_types = site.database.column("SELECT DISTINCT queue_type FROM bq_pages");
        let plain =
            rig::baseline(|| baselines::calls_and_insert(&site.database, &simulator(&site, count), &queue_types));
        record(backend, &format!("Read, save and mark {count} items"), "s", took, plain);
    }
}

/// Gives a new site `count` Visa records, whose key, place, state and cause are these expressions of their id `i`.
fn crowded(backend: Backend, count: usize, columns: &str) -> Site {
    let site = rig::site(backend);
    let now = chrono::Utc::now().timestamp_millis();
    let next_id = match backend {
        Backend::Sqlite => format!("INSERT OR REPLACE INTO bq_counters VALUES ('record', {count})"),
        Backend::Postgres => format!("SELECT setval('bq_record_ids', {count})"),
    };
    site.database.sql(&format!(
        "{} INSERT INTO bq_tickets (id, key, place, state, cause, error, kind, queue, lane, attempts, tries, crashes, updated_at)
         SELECT i, {columns}, 'an example', 'visa', 'visa-issuer', 0, 1, 1, 0, {now} FROM n;
         INSERT INTO bq_records (id, key, payload, created_at) SELECT id, key, '{{}}', updated_at FROM bq_tickets;
         INSERT INTO bq_tallies (queue, lane, kind, state, cause, present, pruned)
         SELECT queue, lane, kind, state, coalesce(cause, ''), count(*), 0 FROM bq_tickets
         GROUP BY queue, lane, kind, state, cause; {next_id}",
        numbers(count)
    ));
    site
}

/// One in fifty has failed.
fn with_history(backend: Backend, count: usize) -> Site {
    let columns = "CAST(7000000000 + i / 3 AS TEXT), NULL, CASE WHEN i % 50 = 0 THEN 'failed' ELSE 'completed' END,
                   CASE WHEN i % 50 = 0 THEN 'an-old-cause' END";
    crowded(backend, count, columns)
}

pub fn drain_in_a_crowd(backend: Backend, rounds: usize) {
    let (large, small) = (with_history(backend, 5_000_000), with_history(backend, 5_000));
    read(&small, 90);
    drain(&small, 90);
    for _ in 0..rounds {
        let plain = read_then_drain(&rig::site(backend));
        let blocked = crowded(backend, 100_001, "'1', i, CASE WHEN i = 1 THEN 'held' ELSE 'blocked' END, NULL");
        record(backend, "Drain, 100000 blocked behind one key", "/s", read_then_drain(&blocked), plain);
        record(backend, "Drain, 5 million finished", "/s", read_then_drain(&large), plain);

        let watched = rig::site(backend);
        read(&watched, RECORDS);
        let consoles: Vec<_> = (0..10).map(|_| Console::open(&watched, &["--attach"]).showing("visa-issuer")).collect();
        record(backend, "Drain, ten consoles attached", "/s", drain(&watched, RECORDS).0, plain);
        drop(consoles);

        for ((name, ours), (_, baseline)) in console::response(&large).into_iter().zip(console::response(&small)) {
            record(backend, &format!("Console at 5 million, {name}"), "ms", ours, baseline);
        }
    }
}

/// Among 5 million records and 200,000 disputes, a command's whole run. The baseline is the 100 ms that it must stay under.
pub fn find(backend: Backend, rounds: usize) {
    let site = with_history(backend, 5_000_000);
    let dispute = |i| {
        format!(
            "{},issuer,10.4,AwaitDisputeResponse,M{i},{}.{:02},Shop {},{:04}\n",
            7_000_000_000_i64 + i,
            i % 997,
            i % 100,
            i % 5000,
            i % 9973
        )
    };
    let header = "visa_case_number,role,condition,assignment,member_case_number,amount,merchant,last_four\n";
    site.write("many.csv", (0..200_000).map(dispute).fold(header.to_owned(), |all, row| all + &row));
    site.ok("dispute import many.csv");
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM bq_disputes WHERE listed = 0"), 0);
    rig::settle(&site);
    for _ in 0..rounds {
        let median = |text: &str| {
            percentile((0..9).map(|_| rig::seconds(|| drop(site.ok(["find", text]))) * 1000.0).collect(), 50)
        };
        let texts = ["7000123456", "7001500000", "M123456", "825.56", "3780", "shop", "825.56 shop"];
        record(
            backend,
            "Find, the slowest of seven kinds",
            "ms",
            texts.map(median).into_iter().fold(0.0, f64::max),
            100.0,
        );
    }
}
