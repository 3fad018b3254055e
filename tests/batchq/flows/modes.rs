//! One flow gives the same rows in every mode, also when its nodes are killed.

use std::time::Instant;

use serde_json::{Value, json};

use super::{completed, numbers, steps};
use crate::{
    ingestion::manifest,
    support::{Site, assert_has, example, short_or_long},
};

on_both_databases!(
    the_manuals_flow_gives_the_same_rows_in_every_mode,
    kills_change_no_row_in_any_mode,
    a_dry_run_changes_nothing
);

const TABLES: &str = "
    CREATE TABLE customers (id BIGINT, balance NUMERIC, country TEXT, region TEXT);
    CREATE TABLE segments (id BIGINT, segment TEXT);
    CREATE TABLE offers (id BIGINT PRIMARY KEY, fee NUMERIC, segment TEXT, offer TEXT);
    CREATE TABLE notices (id BIGINT, offer TEXT);
    INSERT INTO segments VALUES (1, 'premier'), (4, 'premier');
    INSERT INTO customers VALUES (1, 6000.50, 'GB', 'north'), (2, 999, 'GB', 'north'), (3, 2000, '', 'north'),
        (4, 1500, 'ie', 'north'), (5, 9000, 'FR', 'north'), (6, 9000, 'GB', 'south')";

fn offers(site: &Site, more: &str) {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flows.md")).unwrap();
    site.write("offers.csv", page.split("```").find_map(|block| block.strip_prefix("csv\n")).unwrap());
    site.configure(&(example("flows.md", "[flows.Offers]") + more));
    site.database.sql(TABLES);
}

fn the_manuals_flow_gives_the_same_rows_in_every_mode(site: Site) {
    offers(&site, "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n");
    let rows = [(1, "6000.50", "GB"), (2, "999", "GB"), (3, "2000", ""), (4, "1500", "ie"), (5, "9000", "FR")];
    let objects =
        rows.map(|(id, balance, country)| format!(r#"{{"id":{id},"balance":{balance},"country":"{country}"}}"#));
    let delivered = |mode: &str| {
        site.drain();
        let offers = site.rows("SELECT id, CAST(round(fee * 100) AS BIGINT), segment, offer FROM offers ORDER BY id");
        assert_eq!(offers, ["1 9001 premier gold", "4 2250 premier silver", "5 13500 NULL basic"], "{mode}");
        assert_eq!(site.rows("SELECT * FROM notices ORDER BY id"), ["1 gold", "5 basic"], "{mode}");
        site.database.sql("DELETE FROM offers; DELETE FROM notices");
    };
    let tallies = [[5, 4, 0], [4, 3, 1], [3, 3, 0], [3, 3, 0], [3, 3, 0]];

    let run = completed(site.batch("Offers --set region=north"));
    assert_eq!((&run["id"], steps(&run)), (&json!("DF-1"), tallies.into()));
    assert_eq!((&run["rejects"][0]["line"], &run["destinations"][1]["delivered"]), (&json!(3), &json!(2)));
    assert_has(&run["rejects"][0]["reason"], &["no country"]);
    delivered("a select");

    let lines = rows.map(|(id, balance, country)| format!("{id};{};{country}\n", balance.replace('.', ",")));
    site.write("drop/a.csv", format!("Customers\n\nID;Balance;COUNTRY\n{}", lines.concat()));
    site.write("drop/a.xml", manifest("Offers", &[("a.csv", 5)]));
    delivered("a manifest");
    let (ingestion, run) = (completed(site.shown("IN-1")), completed(site.shown("DF-2")));
    assert_eq!((steps(&ingestion), steps(&run)), (tallies.into(), tallies.into()));
    assert_eq!(
        (&ingestion["flow_run"], &ingestion["rejects"][0]["file"], &ingestion["rejects"][0]["line"]),
        (&json!("DF-2"), &json!("a.csv"), &json!(6))
    );

    assert_eq!(site.add_lines("customer-changed --key-field id", objects.join("\n")).wait().code, Some(0));
    delivered("real time");
    let records = site.list("record list --queue customer-changed");
    let ends: Vec<_> =
        records.iter().map(|record| record["cause"].as_str().or(record["status"].as_str()).unwrap()).collect();
    assert_eq!(ends, ["Completed", "Skipped", "row-rejected", "Completed", "Completed"]);

    let gold = site.one("Offers", &objects[0]);
    assert_eq!((gold["fee"].to_string(), &gold["offer"]), ("90.01".into(), &json!("gold")));
    assert_eq!(site.json(["record", "show", records[0]["id"].as_str().unwrap()])["result"], gold);
    assert_eq!(site.one("Offers", &objects[1]), Value::Null);
    assert_has(site.fails(1, ["flow", "run", "Offers", "--one", &objects[2]]), &["rejected", "no country"]);
    objects[3..].iter().for_each(|row| drop(site.one("Offers", row)));
    delivered("single cases");
    assert_has(site.ok("audit"), &["flow run --one", "DF-1"]);
    site.fails(1, ["--read-only", "flow", "run", "Offers", "--one", &objects[0]]);
    site.ok("verify");
}

/// Each effect is an insert, so one that is repeated shows.
fn kills_change_no_row_in_any_mode(site: Site) {
    let (count, kills) = short_or_long((1500, 4), (6000, 40));
    let flow = |name: &str, call: &str| {
        format!(
            r#"[flows.{name}]
            select = "SELECT * FROM events ORDER BY id"
            steps = [
              {{ filter = "id % 10 != 0" }},
              {{ window = {{ by = "card", last = "10m", time = "at", count = "seen", sum = {{ total = "id" }} }} }},
              {call}
            ]
            to = [{{ table = "seen" }}, {{ queue = "told", key = "card" }}, {{ case = "look", when = "id % 50 == 1" }}]
            [queues.{name}]
            threads = 2
            handler = {{ flow = "{name}" }}
            "#
        )
    };
    let call = r#"{ call = { sql = "INSERT INTO called VALUES ($1)", params = ["id"] } },"#;
    site.configure(&format!(
        "node_timeout = '1s'\n{}{}[queues.told]\nhandler = {{ sql = 'INSERT INTO told VALUES ($1, $2, $3)', params = ['id', 'seen', 'total'] }}
         [cases.look]\nprefix = 'LK'\nsteps = [{{ resolve = 'done' }}]",
        flow("streamed", ""),
        flow("calling", call)
    ));
    let at = |id: usize| format!("2026-03-24T{:02}:{:02}:{:02}Z", id * 7 / 3600, id * 7 / 60 % 60, id * 7 % 60);
    let events: Vec<_> = (1..=count).map(|id| (id, id % 31, at(id))).collect();
    let values: Vec<_> = events.iter().map(|(id, card, at)| format!("({id}, {card}, '{at}')")).collect();
    site.database.sql(&format!(
        "CREATE TABLE events (id BIGINT, card BIGINT, at TEXT); CREATE TABLE called (id BIGINT); INSERT INTO events VALUES {};
         CREATE TABLE seen (id BIGINT, seen BIGINT, total BIGINT); CREATE TABLE told (id BIGINT, seen BIGINT, total BIGINT)",
        values.join(",")
    ));
    let kept: Vec<_> = (1..=count).filter(|id| id % 10 != 0).collect();
    let expected = |id: &usize| {
        let inside = kept.iter().filter(|other| *other <= id && *other % 31 == id % 31 && (id - *other) * 7 < 600);
        format!("{id} {} {}", inside.clone().count(), inside.sum::<usize>())
    };
    let expected: Vec<_> = kept.iter().map(expected).collect();
    let lines: String =
        events.iter().map(|(id, card, at)| format!("{}\n", json!({ "id": id, "card": card, "at": at }))).collect();
    let (mut random, mut span, mut met_work) = (fastrand::Rng::with_seed(15), None, 0);
    // The first is undisturbed, and tells how long there is to hit.
    let rounds = [("streamed", true), ("streamed", true), ("calling", true), ("streamed", false), ("calling", false)];
    for (round, (name, is_batch)) in (1..).zip(rounds) {
        match is_batch {
            true => drop(site.ok(["flow", "run", name])),
            false => assert_eq!(site.add_lines(&format!("{name} --key-field card"), &lines).wait().code, Some(0)),
        }
        for _ in (0..kills).filter(|_| span.is_some()) {
            let node = site.serve();
            std::thread::sleep(span.unwrap_or(std::time::Duration::ZERO).mul_f64(random.f64() * 1.5 / kills as f64));
            node.kill();
            met_work += usize::from(site.database.number("SELECT count(*) FROM told") < kept.len() as i64);
        }
        let started = Instant::now();
        site.drain();
        span.get_or_insert(started.elapsed());
        for table in ["seen", "told"] {
            assert!(site.rows(&format!("SELECT * FROM {table} ORDER BY id")) == expected, "{table} in round {round}");
        }
        let called = if name == "calling" { kept.len() } else { 0 };
        assert_eq!(site.rows("SELECT count(*), count(DISTINCT id) FROM called"), [format!("{called} {called}")]);
        assert_eq!(site.list("case list --kind user").len(), round * count / 50);
        site.database.sql("DELETE FROM seen; DELETE FROM told; DELETE FROM called");
    }
    assert!(met_work > 0, "no kill met any work");
    site.ok("verify");
    assert_eq!(site.rows("SELECT (SELECT count(*) FROM bq_spills), (SELECT count(*) FROM bq_spilled_rows), (SELECT count(*) FROM bq_journal)"), ["0 0 0"]);
}

fn a_dry_run_changes_nothing(site: Site) {
    site.configure(&format!(
        r#"[flows.F]
        select = "{} SELECT i AS id, '4111111111111111' AS card, '2026-03-24' AS at FROM n"
        steps = [
          {{ filter = "id > 90" }}, {{ reject_if = "id == 95" }}, {{ set = {{ twice = "id * 2" }} }},
          {{ window = {{ by = "card", last = "1h", time = "at", count = "seen" }} }},
          {{ call = {{ command = ["touch", "called"] }}, as = "risk" }}, {{ filter = "risk.score > 5" }},
        ]
        to = [{{ table = "t" }}, {{ file = "out.csv" }}]"#,
        numbers(500)
    ));
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.ok("check");
    let trial = site.json("--read-only flow run F --dry-run");
    assert_eq!(steps(&trial)[..4], [[100, 10, 0], [10, 9, 1], [9, 9, 0], [9, 9, 0]]);
    assert_eq!(
        (&trial["steps"][2]["sample"][0]["twice"], &trial["steps"][3]["sample"][2]["seen"]),
        (&json!(182), &json!(3))
    );
    let words = site.ok("flow run F --dry-run");
    assert_has(
        &words,
        &[
            "filter id > 90: 100 in, 10 out",
            "filter risk.score > 5: not tried",
            "Rejected row 95",
            "Nothing was changed",
        ],
    );
    assert!(!(words + &trial.to_string()).contains("4111111111111111"));
    assert_has(
        site.ok(["flow", "run", "F", "--dry-run", "--one", r#"{"id":99,"card":1,"at":"2026-03-24"}"#]),
        &[r#""twice":198"#],
    );
    assert_eq!(
        site.rows(
            "SELECT (SELECT count(*) FROM t), (SELECT count(*) FROM bq_windows), (SELECT count(*) FROM bq_cases)"
        ),
        ["0 0 0"]
    );
    assert!(!site.path("called").exists() && !site.path("out.csv").exists());
}
