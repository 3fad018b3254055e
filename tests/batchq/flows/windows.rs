//! The `window` step.

use serde_json::json;

use super::{completed, failed, numbers};
use crate::support::{Site, assert_has, example, seed, wait_until, with_clock};

on_both_databases!(
    a_row_is_counted_at_its_own_time,
    all_nodes_share_one_count,
    its_state_is_pruned,
    a_batch_run_has_a_state_of_its_own,
    totals_are_those_of_the_rows_so_far_in_any_order_of_arrival
);

const COUNT: &str = r#"steps = [{ window = { by = "card", last = "10m", time = "at", count = "seen", sum = { total = "amount ?? null" } } }]"#;

fn a_row_is_counted_at_its_own_time(site: Site) {
    site.configure(&format!("timezone = 'Europe/Berlin'\n[flows.F]\n{COUNT}"));
    let counted = |card: &str, at: &str, amount: &str| {
        let row = site.one("F", format!(r#"{{"card":"{card}","at":"2026-03-24{at}","amount":{amount}}}"#));
        format!("{} {}", row["seen"], row["total"])
    };
    assert_eq!(counted("4111111111111111", " 10:00", "0.1"), "1 0.1");
    assert_eq!(counted("other", " 10:01", "5"), "1 5");
    assert_eq!(counted("4111111111111111", "T09:09:59Z", "0.2"), "2 0.3");
    assert_eq!(counted("4111111111111111", " 10:10", "null"), "2 0.2", "the first has just left");
    assert_eq!(counted("4111111111111111", " 10:05", "1"), "2 1.1", "a late row sees no later one");
    assert_eq!(counted("4111111111111111", " 10:10", "10"), "4 11.2", "and those after it see it");
    assert!(!site.rows("SELECT * FROM bq_windows").concat().contains("4111111111111111"));
    assert!(site.rows("SELECT key FROM bq_windows").iter().all(|digest| digest.contains("<sealed ")));
    for (row, why) in [
        (json!({ "card": null, "at": "2026-03-24" }), "card has no value"),
        (json!({ "at": "2026-03-24" }), "there is no `card`"),
        (json!({ "card": 1, "at": "soon" }), "at `soon` is not a date"),
    ] {
        assert_has(site.fails(1, ["flow", "run", "F", "--one", &row.to_string()]), &[why]);
    }
}

fn all_nodes_share_one_count(site: Site) {
    site.database.sql("CREATE TABLE bursts (seen BIGINT)");
    site.configure(&(example("flows.md", "[flows.Bursts]") + "[queues.q]\nthreads = 3\nhandler = { flow = 'Bursts' }"));
    let _nodes = [site.serve(), site.serve()];
    let lines = r#"{"card": "c", "at": "2026-03-24 10:00", "amount": 1}"#.to_owned() + "\n";
    for adding in [(); 4].map(|()| site.add_lines("q", lines.repeat(600))) {
        assert_eq!(adding.wait().code, Some(0));
    }
    wait_until("every record", || site.database.number("SELECT count(*) FROM bursts") == 2398);
    assert_eq!(site.rows("SELECT count(DISTINCT seen), min(seen), max(seen) FROM bursts"), ["2398 3 2400"]);
}

fn its_state_is_pruned(site: Site) {
    site.configure(&format!("[flows.F]\n{COUNT}"));
    site.one("F", json!({ "card": 1, "at": "2020-01-01" }));
    site.drain();
    assert_eq!(site.rows("SELECT count(*) FROM bq_windows"), ["1"]);
    // PostgreSQL keeps the time itself.
    if site.database.url.starts_with("sqlite") {
        assert!(with_clock("+25h", site.command("serve --until-idle")).status().unwrap().success());
    } else {
        site.database.sql("UPDATE bq_windows SET expires_at = expires_at - 25 * 3600000");
        site.drain();
    }
    assert_eq!(site.rows("SELECT count(*) FROM bq_windows"), ["0"]);
}

fn a_batch_run_has_a_state_of_its_own(site: Site) {
    site.database.sql("CREATE TABLE t (seen BIGINT)");
    let configure = |count, order| {
        site.configure(&format!(
            r#"[flows.F]
            select = "{} SELECT 1 AS card, 1 AS amount, '2026-03-24 10:00:' || (10 + i / 1000) || '.' || substr(CAST(1000 + i % 1000 AS TEXT), 2) AS at FROM n ORDER BY i {order}"
            to = [{{ table = "t" }}]
            {COUNT}"#,
            numbers(count)
        ))
    };
    configure(3000, "");
    site.one("F", json!({ "card": 1, "at": "2026-03-24 10:00" }));
    completed(site.batch("F"));
    completed(site.batch("F"));
    assert_eq!(site.rows("SELECT count(*), count(DISTINCT seen), max(seen) FROM t"), ["6001 3000 3000"]);
    assert_eq!(site.rows("SELECT count(*) FROM bq_windows"), ["1"]);
    configure(22_000, "= 10500, i");
    failed(site.batch("F"), &["row 22000", "too late for its window", "sort the rows by time"]);
}

/// Each row has its card, its second and its amount.
fn count_rows(site: &Site, rows: &[(u8, i64, i64)]) {
    let values = rows.iter().enumerate().map(|(n, (card, second, amount))| {
        let at = chrono::DateTime::from_timestamp(1_800_000_000 + second, 0).unwrap().to_rfc3339();
        format!("({n}, {card}, '{at}', {amount})")
    });
    site.database.sql(&format!(
        "CREATE TABLE given (n BIGINT, card BIGINT, at TEXT, amount BIGINT); CREATE TABLE t (n BIGINT, seen BIGINT, total BIGINT);
         INSERT INTO given VALUES {}",
        Vec::from_iter(values).join(",")
    ));
    site.configure(&format!("[flows.F]\nselect = 'SELECT * FROM given ORDER BY n'\nto = [{{ table = 't' }}]\n{COUNT}"));
    completed(site.batch("F"));
}

fn totals_are_those_of_the_rows_so_far_in_any_order_of_arrival(site: Site) {
    let mut random = fastrand::Rng::with_seed(seed());
    let rows = Vec::from_iter((0..6000).map(|n| {
        let card = random.u8(..5);
        let jitter = random.i64(0..40);
        let both_ends = if random.bool() { n } else { -n };
        let seconds = [n + jitter, -n + jitter, random.i64(0..3000), both_ends + jitter, n * 400 * (n % 3 - 1)];
        (card, seconds[usize::from(card)], random.i64(-50..500))
    }));
    count_rows(&site, &rows);
    let found = site.rows("SELECT seen, total FROM t ORDER BY n");
    for (n, (card, at, _)) in rows.iter().enumerate() {
        let inside = rows[..=n].iter().filter(|other| other.0 == *card && other.1 <= *at && other.1 > at - 600);
        let (seen, total) = inside.fold((0, 0), |(seen, total), other| (seen + 1, total + other.2));
        assert_eq!(found[n], format!("{seen} {total}"), "row {n}, of card {card}");
    }
}

#[test]
fn rows_that_come_newest_first_are_each_written_once() {
    let site = Site::sqlite();
    site.drain();
    let _allow = super::refuse(&site, "UPDATE", "bq_windows", "true");
    count_rows(&site, &Vec::from_iter((0..12_000).map(|n| (1, -n, 1))));
    assert_eq!(site.rows("SELECT count(*), max(seen) FROM t"), ["12000 1"]);
}
