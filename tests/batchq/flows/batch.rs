//! A batch run as a case: its tolerance, its retry, and what else starts one.

use serde_json::json;

use super::{completed, failed, numbers, steps};
use crate::{
    console::pty::Console,
    support::{Backend, Site, assert_has, wait_until},
};

on_both_databases!(
    past_its_tolerance_it_delivers_nothing_and_a_retry_reads_again,
    a_schedule_and_a_case_start_runs,
    a_failed_delivery_goes_on_from_where_it_was,
    a_database_that_is_away_is_waited_for,
    a_lookup_says_what_happens_without_a_row,
    an_operator_runs_one_from_the_console,
);

fn past_its_tolerance_it_delivers_nothing_and_a_retry_reads_again(site: Site) {
    site.database.sql(&format!(
        "CREATE TABLE t (id BIGINT, small SMALLINT); CREATE TABLE s (id BIGINT, small TEXT); {} INSERT INTO s SELECT i, '1' FROM n;
         UPDATE s SET small = 'x' WHERE id IN (5, 2400, 2500)",
        numbers(2500)
    ));
    site.configure(
        "[flows.F]\nselect = 'SELECT * FROM s ORDER BY id'\ntolerance = '0.1%'\nto = [{ table = 't' }, { queue = 'q' }]
         [queues.q]\nhandler = { sql = 'SELECT 1' }",
    );
    site.ok("queue stop q");
    let run =
        failed(site.batch("F"), &["3 rows rejected, and the tolerance is 2", "first row 5: small `x` is not a number"]);
    assert_eq!(
        Vec::from_iter(run["rejects"].as_array().unwrap().iter().map(|reject| reject["line"].as_i64().unwrap())),
        [5, 2400, 2500]
    );
    assert_eq!((site.rows("SELECT count(*) FROM t"), site.list("record list").len()), (vec!["0".into()], 0));
    site.needs_attention(&["case-failed", "DF-1", "tolerance"]);
    site.database.sql("UPDATE s SET small = '2' WHERE id > 5");
    site.ok("case retry DF-1");
    site.drain();
    let run = completed(site.shown("DF-1"));
    assert_eq!(
        (&run["read"], &run["rejected"], run["rejects"].as_array().unwrap().len()),
        (&json!(2500), &json!(1), 1)
    );
    assert_eq!(
        (site.rows("SELECT count(*) FROM t"), site.list("record list --case DF-1").len()),
        (vec!["2499".into()], 2499)
    );
}

fn a_schedule_and_a_case_start_runs(site: Site) {
    site.database.sql("CREATE TABLE t (day TEXT, note TEXT)");
    site.configure(
        r#"[flows.Daily]
        select = "SELECT CAST($1 AS TEXT) AS day"
        parameters = ["day"]
        steps = [{ set = { note = "run.id + ' ' + run.date" } }]
        to = [{ table = "t" }]
        [flows.Note]
        to = [{ table = "t" }]
        [schedules.daily]
        cron = "0 0 1 1 *"
        flow = "Daily"
        set = { day = "date" }
        [cases.c]
        prefix = "C"
        steps = [{ flow = "Daily", data = "{ day: since, date: since }" }, { flow = "Note" }, { resolve = "done" }]"#,
    );
    site.drain();
    site.ok("schedule run daily --for 2026-12-24");
    site.drain();
    site.ok(["case", "open", "c", r#"{"since": "2026-01-02", "note": "own"}"#]);
    site.drain();
    assert_eq!(
        site.rows("SELECT * FROM t ORDER BY note"),
        ["2026-12-24 DF-1 2026-12-24", "2026-01-02 DF-2 2026-01-02", "NULL own"]
    );
    assert_eq!(completed(site.shown("C-1"))["data"]["Daily"]["case"], "DF-2");
    assert_has(site.fails(1, "flow run Daily"), &["needs its parameter day"]);
    assert_has(site.fails(1, "flow run Daily --set night=1"), &["no parameter night"]);
    assert_has(site.fails(1, "flow run Note"), &["has no select"]);
    assert_has(site.fails(1, "flow run Nope"), &["there is no [flows.Nope]", "Daily, Note"]);
}

fn a_failed_delivery_goes_on_from_where_it_was(site: Site) {
    let configure = |to: &str| {
        site.configure(&format!(
            "[flows.F]\nselect = 'SELECT id FROM s'\nto = [{{ table = 't' }}, {to}, {{ queue = 'q' }}]\n[queues.q]\nhandler = {{ sql = 'SELECT 1' }}"
        ))
    };
    site.database.sql("CREATE TABLE t (id BIGINT); CREATE TABLE s (id BIGINT); INSERT INTO s VALUES (1), (2)");
    site.write("out", "a file where the folder should be");
    configure("{ file = 'out/a.csv' }");
    let run = failed(site.batch("F"), &["cannot write", "a.csv"]);
    assert_eq!([0, 1, 2].map(|at| run["destinations"][at]["delivered"].as_i64().unwrap()), [2, 0, 0]);
    site.ok("verify");
    site.database.sql("UPDATE bq_spills SET held = held + 1");
    assert_has(site.run("verify").stdout, &["DF-1 has put 5 rows aside, and 4 are there"]);
    site.database.sql("UPDATE bq_spills SET held = held - 1; DELETE FROM s");

    configure("{ file = 'other.csv' }");
    site.ok("case retry DF-1");
    site.drain();
    failed(site.shown("DF-1"), &["destinations have changed", "file out/a.csv"]);
    configure("{ file = 'out/a.csv' }");
    std::fs::remove_file(site.path("out")).unwrap();
    site.ok("case retry DF-1");
    site.drain();
    completed(site.shown("DF-1"));
    assert_eq!(
        (site.rows("SELECT id FROM t ORDER BY id").len(), site.read("out/a.csv"), site.outcomes().len()),
        (2, "id\n1\n2\n".into(), 2)
    );
}

fn a_database_that_is_away_is_waited_for(site: Site) {
    let other = site.second_database();
    other.sql("CREATE TABLE t (id BIGINT PRIMARY KEY)");
    site.configure(&format!(
        "[access_groups.crm]\ndatabase = '{}'\n[flows.F]\nselect = 'SELECT 1 AS id'\nto = [{{ table = 't', key = 'id', access_group = 'crm' }}]",
        other.url
    ));
    let name = other.url.rsplit('/').next().unwrap().split('?').next().unwrap();
    let set_reachable = |is_reachable: bool| match (other.backend, is_reachable) {
        (Backend::Sqlite, false) => std::fs::rename(site.path(name), site.path("away")).unwrap(),
        (Backend::Sqlite, true) => std::fs::rename(site.path("away"), site.path(name)).unwrap(),
        _ => drop(site.database.sql(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {is_reachable}"))),
    };
    set_reachable(false);
    site.ok("flow run F");
    let _node = site.serve();
    site.needs_attention(&["DF-1", "cannot go on", "access group crm", "trying again"]);
    set_reachable(true);
    wait_until("the run", || site.shown("DF-1")["status"] == "Resolved-Completed");
    site.comes_right();
    assert_eq!(other.column("SELECT id FROM t"), ["1"]);
}

fn a_lookup_says_what_happens_without_a_row(site: Site) {
    site.database.sql("CREATE TABLE s (id BIGINT, name TEXT); INSERT INTO s VALUES (1, 'Ada')");
    for (if_none, tally) in [("null", [2, 2, 0]), ("skip", [2, 1, 0]), ("reject", [2, 1, 1])] {
        site.configure(&format!(
            r#"[flows.F]
            select = "SELECT 1 AS id UNION ALL SELECT 2"
            tolerance = 1
            steps = [{{ lookup = "SELECT id, name FROM s WHERE id = $1", params = ["id"], if_none = "{if_none}" }}]"#
        ));
        assert_eq!(steps(&completed(site.batch("F"))), [tally]);
        assert_eq!(site.one("F", json!({ "id": 1 })), json!({ "id": 1, "name": "Ada" }));
        if if_none == "null" {
            assert_eq!(site.one("F", json!({ "id": 2 })), json!({ "id": 2, "name": null }));
        }
    }
    site.configure("[flows.F]\nsteps = [{ lookup = 'DELETE FROM s RETURNING id' }]");
    site.fails(1, "flow run F --one {}");
    assert_eq!(site.rows("SELECT name FROM s"), ["Ada"], "a lookup only reads");
}

fn an_operator_runs_one_from_the_console(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT)");
    site.configure(&format!(
        "[flows.Evens]\nselect = '{} SELECT i AS id FROM n WHERE i <= $1'\nparameters = ['most']\ntolerance = 1
         steps = [{{ filter = 'id % 2 == 0' }}, {{ reject_if = 'id == 4', reason = 'unlucky' }}]\nto = [{{ table = 't' }}]",
        numbers(50)
    ));
    let mut console = Console::open(&site, "", 150, 42);
    console
        .press(":flows\r")
        .shows("No runs")
        .shows("table t")
        .press("\t")
        .shows("R run")
        .press("R")
        .shows("It needs its parameter most");
    console.press("\t\tmost=10\r").press("d").shows("Tried on 10 rows").shows("table t would get 4 rows").press("y\r");
    console.shows("DF-1");
    wait_until("the run", || site.shown("DF-1")["status"] == "Resolved-Completed");
    console.press(":DF-1\r").shows("reject if id == 4").shows("row 4: unlucky");
    assert_eq!(site.rows("SELECT id FROM t ORDER BY id"), ["2", "6", "8", "10"]);
}
