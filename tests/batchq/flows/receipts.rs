//! SQL in another database takes effect once, whichever way it gets there.

use serde_json::Value;

use super::{completed, failed, numbers, refuse};
use crate::{
    ingestion::manifest,
    support::{Backend, Database, Site, assert_has, wait_until},
};

on_both_databases!(
    a_crash_after_the_other_database_has_committed_repeats_nothing,
    without_receipts_a_load_that_was_cut_off_waits_for_an_operator,
    a_load_is_not_repeated_when_its_run_has_ended_and_its_case_has_not,
    a_load_that_had_no_flow_run_waits_for_an_operator,
    one_bad_row_writes_no_other_twice,
    a_record_that_is_edited_after_its_statement_took_effect_is_investigated,
    a_listener_and_a_windowed_flow_share_a_database,
    a_locked_table_is_waited_for_uncharged_and_named,
);

fn with_crm(site: &Site, rest: &str) -> Database {
    let crm = site.second_database();
    crm.sql("CREATE TABLE t (id BIGINT); CREATE TABLE outbox (id BIGINT PRIMARY KEY)");
    site.configure(&format!("node_timeout = '2s'\n[access_groups.crm]\ndatabase = '{}'\n{rest}", crm.url));
    crm
}

fn lines(count: usize) -> String {
    (1..=count).map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

/// Our own database refuses to note the effect, so the node dies between the two commits.
fn a_crash_after_the_other_database_has_committed_repeats_nothing(site: Site) {
    let insert = "{ sql = 'INSERT INTO t VALUES ($1)', params = ['id'] }";
    let select = format!("select = '{} SELECT i AS id FROM n'", numbers(5));
    let crm = with_crm(
        &site,
        &format!(
            "[queues.table]\nhandler = {{ flow = 'Table' }}\n[queues.call]\nhandler = {{ flow = 'Call' }}
             [flows.Table]\n{select}\naccess_group = 'crm'\nto = [{{ table = 't' }}]
             [flows.Call]\n{select}\naccess_group = 'crm'\nsteps = [{{ call = {insert} }}]
             [flows.Load]\naccess_group = 'crm'\ntable = 't'\noperation = 'insert'
             [listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '50ms'"
        ),
    );
    std::fs::create_dir_all(site.path("drop")).unwrap();
    site.ok("case list");
    let crash = |way: &str, [event, table, condition]: [&str; 3], start: &dyn Fn()| {
        let allow = refuse(&site, event, table, condition);
        start();
        let node = site.serve();
        wait_until(way, || crm.number("SELECT count(*) FROM t") > 0);
        node.kill();
        allow();
        site.drain();
        assert_eq!(crm.column("SELECT id FROM t ORDER BY id"), ["1", "2", "3", "4", "5"], "{way}");
        assert_eq!(crm.number("SELECT count(*) FROM batchq_receipts"), 0, "{way}");
        crm.sql("DELETE FROM t");
    };
    let answer = ["INSERT", "bq_journal", "NEW.step <> ''"];
    crash("a record's table", ["UPDATE", "bq_tickets", "NEW.state = 'completed'"], &|| {
        site.add_lines("table", lines(5)).wait();
    });
    crash("a record's call", answer, &|| drop(site.add_lines("call", lines(5)).wait()));
    assert!(site.outcomes().iter().all(|outcome| outcome == "Completed - 1"), "{:?}", site.outcomes());
    crash("a run's call", answer, &|| drop(site.ok("flow run Call")));
    let loaded = r#"NEW.progress LIKE '%"finished":[0]%' AND NEW.progress NOT LIKE '%"then"%'"#;
    crash("a run's table", ["UPDATE", "bq_cases", loaded], &|| drop(site.ok("flow run Table")));
    crash("a load", ["UPDATE", "bq_cases", loaded], &|| {
        site.write("drop/a.csv", "id\n1\n2\n3\n4\n5\n");
        site.write("drop/a.xml", manifest("Load", &[("a.csv", 5)]));
    });
    assert_eq!(completed(site.shown("DF-2"))["destinations"][0]["delivered"], 5);
    assert_eq!(completed(site.shown("IN-1"))["stages"][2]["inserted"], 5);
}

/// Sends a file to be inserted into `t`, and kills the node once `has_come_far` holds. Our own database refuses
/// `event` on a case for which `condition` holds.
fn cut_off(
    site: &Site,
    group: &str,
    [event, condition]: [&str; 2],
    has_come_far: impl Fn(&Database) -> bool,
) -> Database {
    let crm = with_crm(
        site,
        &format!(
            "{group}\n[flows.Load]\naccess_group = 'crm'\ntable = 't'\noperation = 'insert'
             [listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '50ms'"
        ),
    );
    site.write("drop/a.csv", "id\n1\n2\n");
    site.write("drop/a.xml", manifest("Load", &[("a.csv", 2)]));
    site.ok("case list");
    let allow = refuse(site, event, "bq_cases", condition);
    let node = site.serve();
    wait_until("the load", || has_come_far(&crm));
    node.kill();
    allow();
    crm
}

fn without_receipts_a_load_that_was_cut_off_waits_for_an_operator(site: Site) {
    let loaded = r#"NEW.progress LIKE '%"finished":[0]%' AND NEW.progress NOT LIKE '%"then"%'"#;
    let crm = cut_off(&site, "receipts = false", ["UPDATE", loaded], |crm| crm.number("SELECT count(*) FROM t") > 0);
    site.drain();
    failed(site.shown("IN-1"), &["could be inserted twice", "may have loaded all the rows"]);
    assert_eq!(crm.number("SELECT count(*) FROM t"), 2);

    crm.sql("DELETE FROM t");
    site.ok("case retry IN-1 --yes");
    site.drain();
    completed(site.shown("IN-1"));
    assert_eq!(crm.number("SELECT count(*) FROM t"), 2);
}

fn a_load_is_not_repeated_when_its_run_has_ended_and_its_case_has_not(site: Site) {
    let ended = "SELECT count(*) FROM bq_cases WHERE status = 'Resolved-Completed'";
    let noted = r#"NEW.progress LIKE '%"commit":"Yes"%'"#;
    let crm = cut_off(&site, "", ["UPDATE", noted], |_| site.database.number(ended) > 0);
    assert_has(site.fails(1, "case cancel IN-1 --yes"), &["will end by itself"]);
    std::fs::remove_file(site.path("drop/a.csv")).unwrap();
    site.drain();
    assert_eq!(site.shown("IN-1")["stages"][2]["inserted"], 2);
    assert_eq!(crm.number("SELECT count(*) FROM t"), 2);
}

/// The case is put as an earlier release left it, which died just after its commit.
fn a_load_that_had_no_flow_run_waits_for_an_operator(site: Site) {
    let is_read = |_: &Database| site.database.number("SELECT count(*) FROM bq_contents") > 0;
    let crm = cut_off(&site, "", ["INSERT", "NEW.kind = 'flow'"], is_read);
    let mut progress: Value = site.database.column("SELECT progress FROM bq_cases")[0].parse().unwrap();
    progress["commit"] = "Perhaps".into();
    site.database.sql(&format!("UPDATE bq_cases SET progress = '{progress}'"));
    crm.sql("INSERT INTO t VALUES (1), (2)");
    site.drain();
    failed(site.shown("IN-1"), &["could be inserted twice", "may have loaded all the rows"]);
    assert_eq!(crm.number("SELECT count(*) FROM t"), 2);

    crm.sql("DELETE FROM t");
    site.ok("case retry IN-1 --yes");
    site.drain();
    assert_eq!(completed(site.shown("IN-1"))["stages"][2]["inserted"], 2);
    assert_eq!(crm.number("SELECT count(*) FROM t"), 2);
}

fn one_bad_row_writes_no_other_twice(site: Site) {
    let crm = with_crm(
        &site,
        "[queues.q]\nmax_attempts = 2\nretry_delay = '0s'\nhandler = { flow = 'F' }
         [flows.F]\nto = [{ table = 't', access_group = 'crm' }, { table = 'own' }]",
    );
    // Only the commit finds that row 50 has no parent.
    site.database.sql(&format!(
        "CREATE TABLE parents (id BIGINT PRIMARY KEY); {} INSERT INTO parents SELECT i FROM n WHERE i <> 50;
         CREATE TABLE own (id BIGINT REFERENCES parents DEFERRABLE INITIALLY DEFERRED)",
        numbers(100)
    ));
    site.add_lines("q", lines(100)).wait();
    site.drain();
    assert_eq!(site.rows("SELECT count(*) FROM own"), ["99"]);
    assert_eq!(crm.sql("SELECT count(*), count(DISTINCT id) FROM t WHERE id <> 50"), [["99", "99"]]);
    assert!(crm.number("SELECT count(*) FROM t WHERE id = 50") <= 1);
}

fn a_record_that_is_edited_after_its_statement_took_effect_is_investigated(site: Site) {
    let queue = "[queues.q]\naccess_group = 'crm'\nhandler = { sql = 'INSERT INTO t VALUES ($1)', params = ['id'] }";
    let crm = with_crm(&site, queue);
    let id = site.json(r#"queue add q {"id":1}"#)["id"].as_str().unwrap().to_owned();
    let allow = refuse(&site, "UPDATE", "bq_tickets", "NEW.state = 'completed'");
    let node = site.serve();
    wait_until("their commit", || crm.number("SELECT count(*) FROM t") > 0);
    node.kill();
    allow();
    site.ok("queue stop q --reason test");
    site.drain();
    site.ok(["record", "hold", &id, "--reason", "wrong", "--yes"]);
    site.ok(["record", "edit", &id, r#"{"id":2}"#, "--yes"]);
    site.ok("queue reactivate q");
    for (ids, status) in [(&["1"][..], "Investigate"), (&["1", "2"], "Completed")] {
        site.ok(["record", "retry", &id, "--yes"]);
        site.drain();
        assert_eq!(crm.column("SELECT id FROM t ORDER BY id"), ids);
        assert_eq!(site.json(["record", "show", &id])["status"], status);
    }
}

#[test]
fn work_waits_for_its_receipts_table_and_says_what_to_create() {
    let site = Site::postgres();
    let crm = site.second_database();
    let role = format!("clerk_{}", fastrand::u32(..));
    crm.sql(&format!(
        "CREATE TABLE t (id BIGINT); CREATE ROLE {role} LOGIN PASSWORD 'clerk';
         REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT ALL ON t TO {role}"
    ));
    let mut url = url::Url::parse(&crm.url).unwrap();
    url.set_username(&role).unwrap();
    url.set_password(Some("clerk")).unwrap();
    let queue =
        |name, handler| format!("[queues.{name}]\naccess_group = 'crm'\nmax_attempts = 1\nhandler = {{ {handler} }}\n");
    let head = format!(
        "node_timeout = '2s'\n[access_groups.crm]\ndatabase = '{url}'\n{}",
        queue("read", "sql = 'SELECT 1 AS one'")
    );
    site.configure(&head);
    assert_has(site.ok("check"), &["warning", "CREATE TABLE batchq_receipts"]);
    site.configure(&format!(
        "{head}{}{}{}[flows.F]\nselect = 'SELECT 3 AS id'\nto = [{{ table = 't', access_group = 'crm' }}]",
        queue("idle", "sql = 'DELETE FROM t WHERE id = 0'"),
        queue("write", "sql = 'INSERT INTO t VALUES (1)'"),
        queue("flow", "flow = 'F'"),
    ));
    let check = site.run("check");
    assert_eq!(check.code, Some(1));
    assert_has(check.stdout + &check.stderr, &["queue write", "flow F", "CREATE TABLE batchq_receipts"]);
    for name in ["read", "idle", "write", "flow"] {
        site.ok(["queue", "add", name, r#"{"id":2}"#]);
    }
    site.ok("flow run F");
    let _node = site.serve();
    site.needs_attention(&["DF-1", "CREATE TABLE batchq_receipts"]);
    site.needs_attention(&["queue", "CREATE TABLE batchq_receipts"]);
    assert_eq!(site.rows("SELECT attempts FROM bq_tickets WHERE kind = 'message' ORDER BY id"), ["1", "1", "0", "0"]);
    assert_eq!(crm.number("SELECT count(*) FROM t"), 0);
    let advice = site.shown("DF-1")["error"].as_str().unwrap().to_owned();
    let statements = &advice[advice.find("CREATE TABLE").unwrap()..advice.find(" and grant").unwrap()];
    crm.sql(&format!("{statements} GRANT SELECT, INSERT, DELETE ON batchq_receipts, batchq_results TO {role}"));
    site.wait_for_records(3, "Completed");
    wait_until("the run", || site.shown("DF-1")["status"] == "Resolved-Completed");
    assert_eq!(crm.column("SELECT id FROM t ORDER BY id"), ["1", "2", "3"]);
}

const WINDOWED: &str = "[queues.q]\nhandler = { flow = 'F' }\nmax_attempts = 1\n[flows.F]\naccess_group = 'crm'
    steps = [{ window = { by = '1', last = '1h', time = \"'2026-03-24 10:00'\", count = 'seen' } }]
    to = [{ table = 't' }]";

fn a_listener_and_a_windowed_flow_share_a_database(site: Site) {
    let listener = "[listeners.l]\nkind = 'table'\naccess_group = 'crm'\ntable = 'outbox'\nqueue = 'q'\npoll = '10ms'";
    let crm = with_crm(&site, &format!("{WINDOWED}\n{listener}"));
    crm.sql(&format!("{} INSERT INTO outbox SELECT i FROM n", numbers(3000)));
    let node = site.serve();
    wait_until("every row", || site.rows("SELECT count(*) FROM bq_tickets WHERE state = 'completed'") == ["3000"]);
    assert_eq!(crm.sql("SELECT count(*), count(DISTINCT id) FROM t"), [["3000", "3000"]]);
    assert!(!node.stderr().contains("locked"), "{}", node.stderr());
}

fn a_locked_table_is_waited_for_uncharged_and_named(site: Site) {
    let other = "[queues.other]\nhandler = { flow = 'G' }\n[flows.G]\nsteps = [{ filter = 'true' }]";
    let crm = with_crm(&site, &format!("{WINDOWED}\n{other}"));
    let _node = site.serve();
    site.ok(r#"queue add q {"id":1}"#);
    site.wait_for_records(1, "Completed");
    let mut holder = crm.connect();
    holder.sql(if crm.backend == Backend::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN; LOCK t IN SHARE MODE" });
    site.ok(r#"queue add q {"id":2}"#);
    wait_until("its count to commit", || site.rows("SELECT totals FROM bq_windows") == [r#"[["0"],["2"]]"#]);
    site.ok("queue add other {}");
    site.wait_for_records(2, "Completed");
    site.needs_attention(&["table t is locked"]);
    drop(holder);
    site.wait_for_records(3, "Completed");
    assert_eq!(site.rows("SELECT DISTINCT attempts FROM bq_tickets"), ["1"]);
    assert_eq!(site.rows("SELECT totals FROM bq_windows"), [r#"[["0"],["2"]]"#]);
}
