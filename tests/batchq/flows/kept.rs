//! A second run leaves alone what the first has delivered, and no run destroys a table or doubles a case.

use serde_json::json;

use super::{completed, failed, numbers, refuse};
use crate::{
    ingestion::manifest,
    support::{Site, assert_has, wait_until},
};

on_both_databases!(
    a_file_that_nobody_has_collected_is_not_replaced,
    a_run_or_a_record_that_comes_again_knows_its_own_file,
    a_short_file_does_not_empty_its_table,
    a_run_opens_one_case_for_a_key_however_soon_it_ends,
);

fn a_file_that_nobody_has_collected_is_not_replaced(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT)");
    let flow = |id: i64, setting: &str| {
        site.configure(&format!(
            "[flows.F]\nselect = 'SELECT {id} AS id'\nto = [{{ table = 't' }}, {{ file = 'pay.csv'{setting} }}]"
        ));
    };
    flow(1, "");
    completed(site.batch("F"));
    flow(2, "");
    failed(site.batch("F"), &["pay.csv is there already", "if_exists"]);
    assert_eq!((site.read("pay.csv").as_str(), site.rows("SELECT id FROM t").len()), ("id\n1\n", 1));
    std::fs::remove_file(site.path("pay.csv")).unwrap();
    site.ok("case retry DF-2 --yes");
    site.drain();
    for (id, setting) in [(3, "number"), (4, "number"), (5, "replace")] {
        assert_eq!(site.read("pay.csv"), "id\n2\n");
        flow(id, &format!(", if_exists = '{setting}'"));
        completed(site.batch("F"));
    }
    assert_eq!(["pay.csv", "pay-2.csv", "pay-3.csv"].map(|name| site.read(name)), ["id\n5\n", "id\n3\n", "id\n4\n"]);
}

fn a_run_or_a_record_that_comes_again_knows_its_own_file(site: Site) {
    site.configure(
        "node_timeout = '2s'\n[flows.F]\nselect = 'SELECT 1 AS id'\nto = [{ file = 'out/a.csv' }, { file = 'out/b.csv', if_exists = 'number' }]
         [queues.q]\nmax_attempts = 1\nhandler = { flow = 'G', fail_if = 'record.attempt == 1' }
         [flows.G]\nsteps = [{ set = { attempt = 'record.attempt' } }]\nto = [{ file = 'row.csv' }]",
    );
    site.ok("flow run F");
    // A run that has published a file cannot note that, as if its node had died there.
    for outlet in ["[0]", "[0,1]"] {
        let refused = format!(r#"NEW.progress LIKE '%"finished":{outlet}%'"#);
        let allow = refuse(&site, "UPDATE", "bq_cases", &refused);
        let node = site.serve();
        wait_until("the refusal", || node.stderr().contains("broken") || node.stderr().contains("JSON"));
        drop(node);
        allow();
    }
    site.drain();
    completed(site.shown("DF-1"));
    assert_eq!(std::fs::read_dir(site.path("out")).unwrap().count(), 2);

    let [own, other] = [1, 2].map(|_| site.json("queue add q {}")["id"].as_str().unwrap().to_owned());
    site.write(&format!("row.{other}.csv"), "somebody else's");
    site.drain();
    site.ok("record retry --failed --yes");
    site.drain();
    assert_eq!(site.outcomes(), ["Completed - 2", "Error - Retry limit exceeded file-exists 2"]);
    assert_eq!([own, other].map(|id| site.read(&format!("row.{id}.csv"))), ["attempt\n2\n", "somebody else's"]);
}

fn a_short_file_does_not_empty_its_table(site: Site) {
    site.database.sql("CREATE TABLE t (id BIGINT)");
    let mut number = 0;
    for flow in ["key = 'id'", "", "key = 'id'\nsteps = [{ filter = 'true' }]", "steps = [{ filter = 'true' }]"] {
        site.database.sql(&format!("DELETE FROM t; {} INSERT INTO t SELECT i FROM n", numbers(10)));
        for (rows, setting, left) in
            [(0, "", 10), (4, "", 10), (5, "", 5), (3, "may_delete = 1", 5), (0, "may_delete = '100%'", 0)]
        {
            number += 1;
            site.configure(&format!(
                "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'
                 [flows.F]\ntable = 't'\noperation = 'replace'\n{flow}\n{setting}"
            ));
            let name = format!("{number}.csv");
            // The blank lines keep it from being a duplicate.
            site.write(
                &format!("drop/{name}"),
                (1..=rows).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")) + &"\n".repeat(number),
            );
            site.write(&format!("drop/{number}.xml"), manifest("F", &[(&name, rows)]));
            site.drain();
            assert_eq!(site.database.number("SELECT count(*) FROM t"), left as i64, "{flow} {rows}");
            let case = site.shown(&format!("IN-{number}"));
            drop(if rows == left { completed(case) } else { failed(case, &["it would delete", "may_delete"]) });
        }
    }
    site.configure("[flows.F]\ntable = 't'\nkey = 'id'\nmay_delete = 5");
    assert_has(site.run("check").stderr, &["may_delete", "replace"]);
}

fn a_run_opens_one_case_for_a_key_however_soon_it_ends(site: Site) {
    let select = format!("select = '{} SELECT i % 3 AS id FROM n'", numbers(1100));
    site.configure(&format!(
        "[flows.F]\n{select}\nto = [{{ case = 'c' }}]\n[flows.G]\n{select}\nsteps = [{{ call = {{ case = 'c' }} }}]
         [cases.c]\nprefix = 'C'\nkey = 'id'\nduplicates = 'accept'\nsteps = [{{ resolve = 'done' }}]"
    ));
    for (flow, cases) in [("F", "3"), ("F", "6"), ("G", "9")] {
        assert_eq!(completed(site.batch(flow))["read"], json!(1100));
        assert_eq!(site.rows("SELECT count(*) FROM bq_cases WHERE name = 'c'"), [cases]);
    }
    assert_eq!(site.rows("SELECT count(*) FROM bq_run_cases"), ["0"]);
}
