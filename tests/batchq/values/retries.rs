//! Following the advice for a failed load or run neither repeats rows nor brings old ones back.

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(
    an_older_run_does_not_overwrite_a_later_one,
    a_retry_overwrites_no_later_load_of_another_kind,
    a_pruned_run_still_guards_its_rows,
    a_corrected_file_does_not_double_what_another_database_has,
    a_failed_file_is_not_retried_after_its_correction,
    a_run_with_calls_can_get_past_a_row_that_its_table_refuses,
);

fn an_older_run_does_not_overwrite_a_later_one(site: Site) {
    site.database.sql(
        "CREATE TABLE src (id BIGINT, v TEXT); CREATE TABLE g (id BIGINT, v TEXT); INSERT INTO src VALUES (1, 'a')",
    );
    site.configure(
        "[flows.G]\nselect = 'SELECT id, v FROM src'\nto = [{ table = 'g', key = ['id'] }]
         steps = [{ call = { command = ['sh', '-c', 'touch called; until [ ! -e wait ]; do sleep 0.05; done; test -e ok'] } }]",
    );
    assert_eq!(site.batch("G")["status"], "Resolved-Failed");

    site.write("ok", "");
    site.write("wait", "");
    std::fs::remove_file(site.path("called")).unwrap();
    site.database.sql("UPDATE src SET v = 'b'");
    site.ok("flow run G");
    let node = site.serve();
    wait_until("the call", || site.path("called").exists());
    site.ok("case stop DF-2");
    std::fs::remove_file(site.path("wait")).unwrap();
    node.stop();

    site.database.sql("UPDATE src SET v = 'c'");
    assert_eq!(site.batch("G")["status"], "Resolved-Completed");
    assert_has(site.run("status").stdout, &["DF-3 has loaded g since", "retry DF-1 with --anyway"]);
    assert_has(site.fails(1, "case retry DF-1"), &["DF-3 has loaded g since", "--anyway"]);
    assert_has(site.ok("case reactivate DF-2"), &["DF-2 has failed", "DF-3 has loaded g since"]);
    site.drain();
    assert_eq!(site.database.column("SELECT v FROM g"), ["c"]);
    site.ok("case retry DF-2 --anyway");
    site.drain();
    assert_eq!(site.database.column("SELECT v FROM g"), ["b"]);
    site.ok("verify");
}

/// `A` loads `t` from the folder `in`, and `Calling` has it do so from `other`. `B` and `Run` load it from `src`.
fn ways_into_one_table(site: &Site, settings: &str) {
    site.configure(&format!(
        "{settings}
         listeners.in = {{ kind = 'file', folder = 'in', flow = 'A', settle = '10ms', poll = '100ms' }}
         listeners.other = {{ kind = 'file', folder = 'other', flow = 'Calling', settle = '10ms', poll = '100ms' }}
         flows.A = {{ table = 't', key = 'id' }}
         flows.Calling = {{ steps = [{{ call = {{ flow = 'A' }} }}], to = [{{ table = 'seen' }}] }}
         flows.B = {{ select = 'SELECT * FROM src', table = 't', key = 'id' }}
         [flows.Run]
         select = 'SELECT * FROM src'
         steps = [{{ call = {{ command = ['test', '-e', 'ok'] }} }}]
         to = [{{ table = 't', key = 'id' }}, {{ file = 'out/o.csv', if_exists = 'replace' }}]"
    ));
}

const TABLES: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT); CREATE TABLE seen (id BIGINT);
    CREATE TABLE src (id BIGINT, n BIGINT); INSERT INTO src VALUES (1, 1)";

fn a_retry_overwrites_no_later_load_of_another_kind(site: Site) {
    site.database.sql(TABLES);
    ways_into_one_table(&site, "");
    let refuses = |case: &str, later: &str| {
        assert_has(site.fails(1, format!("case retry {case}")), &[&format!("{later} has loaded t since"), "--anyway"]);
    };
    let send = |file: &str, n: &str| {
        site.write(file, format!("id,n\n1,{n}\n"));
        site.drain();
    };
    assert_eq!(site.batch("Run")["status"], "Resolved-Failed");
    send("in/a.csv", "2");
    refuses("DF-1", "IN-1");

    send("in/b.csv", "x");
    let later = site.batch("B")["id"].as_str().unwrap().to_owned();
    refuses("IN-2", &later);
    refuses("DF-1", &later);
    assert_has(site.run("status").stdout, &[&format!("do not load it: {later} has loaded t since")]);

    send("in/c.csv", "y");
    assert_has(site.run("status").stdout, &["batchq case retry IN-3"]);
    send("other/d.csv", "4");
    assert_eq!(site.database.column("SELECT n FROM t"), ["4"]);
    refuses("IN-3", "IN-4");
    site.ok("verify");
}

fn a_pruned_run_still_guards_its_rows(site: Site) {
    site.database.sql(TABLES);
    ways_into_one_table(&site, "");
    assert_eq!(site.batch("Run")["status"], "Resolved-Failed");
    site.write("ok", "");
    assert_eq!(site.batch("Run")["status"], "Resolved-Completed");
    ways_into_one_table(&site, "retention = '1s'");
    let node = site.serve();
    wait_until("the later run to be pruned", || site.run("case show DF-2").code == Some(1));
    node.stop();
    assert_has(site.fails(1, "case retry DF-1"), &["DF-2 has loaded", "--anyway"]);
}

fn a_corrected_file_does_not_double_what_another_database_has(site: Site) {
    let ledger = Site::sqlite();
    ledger.database.sql("CREATE TABLE led (id BIGINT, n BIGINT)");
    site.database.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT CHECK (n < 5))");
    site.configure(&format!(
        "access_groups.x.database = '{}'
         listeners.in = {{ kind = 'file', folder = 'in', flow = 'F', settle = '10ms', poll = '100ms' }}
         flows.F.to = [{{ table = 'led', access_group = 'x' }}, {{ table = 't', key = 'id' }}]",
        ledger.database.url
    ));
    for n in [9, 2] {
        site.write("in/p.csv", format!("id,n\n1,1\n2,{n}\n"));
        site.drain();
    }
    assert_has(&site.json("case show IN-1")["error"], &["led", "has had 2 rows already"]);
    assert_has(&site.json("case show IN-2")["error"], &["may repeat calls or rows", "IN-1"]);
    assert_has(site.run("status").stdout, &["do not send or run its rows again"]);
    assert_eq!(ledger.database.column("SELECT n FROM led ORDER BY id"), ["1", "9"]);
}

#[test]
fn a_load_that_cannot_read_its_table_names_the_lock() {
    let site = Site::postgres();
    site.database.sql(TABLES);
    ways_into_one_table(&site, "");
    let mut holder = site.database.connect();
    holder.sql("BEGIN; LOCK TABLE t");
    site.write("in/a.csv", "id,n\n1,2\n");
    let _node = site.serve();
    let words = "cannot load t: canceling statement due to lock timeout";
    wait_until("the lock to be named", || site.run("status").stdout.contains(words));
    holder.sql("COMMIT");
    wait_until("the load", || site.database.column("SELECT n FROM t") == ["2"]);
}

fn a_failed_file_is_not_retried_after_its_correction(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT, amount BIGINT)");
    let configure = |tolerance: u8| {
        site.configure(&format!(
            "listeners.in = {{ kind = 'file', folder = 'in', flow = 'F', settle = '10ms', poll = '100ms' }}
             flows.F = {{ table = 't', operation = 'insert', tolerance = {tolerance} }}"
        ));
    };
    configure(0);
    for amount in ["x", "20"] {
        site.write("in/f.csv", format!("id,amount\n1,10\n2,{amount}\n"));
        site.drain();
    }
    configure(1);
    let words = ["IN-2 has taken a file of the same name since", "--anyway"];
    assert_has(site.run("status").stdout, &words);
    assert_has(site.fails(1, "case retry IN-1"), &words);
    site.ok("case retry IN-1 --anyway");
    site.drain();
    assert_eq!(site.database.column("SELECT id FROM t ORDER BY id"), ["1", "1", "2"]);
}

fn a_run_with_calls_can_get_past_a_row_that_its_table_refuses(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT CHECK (id > 0))");
    let configure = |tolerance: u8| {
        site.configure(&format!(
            "queues.out.handler = {{ command = ['true'] }}
             [flows.F]\nselect = 'SELECT 1 AS id UNION ALL SELECT -2'\ntolerance = {tolerance}
             steps = [{{ call = {{ command = ['sh', '-c', 'echo >> calls'] }} }}]\nto = [{{ table = 't' }}, {{ queue = 'out' }}]"
        ));
    };
    configure(0);
    assert_has(&site.batch("F")["error"], &["raise `tolerance` and retry with --anyway"]);
    configure(1);
    for (option, status) in [("", "Resolved-Failed"), (" --anyway", "Resolved-Completed")] {
        site.ok(format!("case retry DF-1{option}"));
        site.drain();
        assert_eq!(site.json("case show DF-1")["status"], status);
    }
    assert_eq!(site.json("case show DF-1")["rejected"], 1);
    assert_eq!(site.database.column("SELECT id FROM t"), ["1"]);
    assert_eq!(site.outcomes(), ["Completed - 1"; 2]);
    assert_eq!(site.read("calls"), "\n\n");
    site.ok("verify");
}
