//! Following the advice for a failed load or run neither repeats rows nor brings old ones back.

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(
    an_older_run_does_not_overwrite_a_later_one,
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
    assert_has(site.run("status").stdout, &["DF-3 has run since", "retry DF-1 with --anyway"]);
    assert_has(site.fails(1, "case retry DF-1"), &["DF-3 has run since", "table g", "--anyway"]);
    assert_has(site.ok("case reactivate DF-2"), &["DF-2 has failed", "DF-3 has run since"]);
    site.drain();
    assert_eq!(site.database.column("SELECT v FROM g"), ["c"]);
    site.ok("case retry DF-2 --anyway");
    site.drain();
    assert_eq!(site.database.column("SELECT v FROM g"), ["b"]);
    site.ok("verify");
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
