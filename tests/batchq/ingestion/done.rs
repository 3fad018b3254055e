//! A file listener and a flow say when they are done.

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(a_file_is_done_when_its_records_are, a_run_says_how_it_has_ended);

const TOLD: &str = "[queues.done]\nhandler = { sql = \"INSERT INTO told SELECT $1, count(*) FROM loaded\", params = ['case + \" read \" + string(read)'] }
    [queues.failed]\nhandler = { sql = 'INSERT INTO told VALUES ($1, -1)', params = ['case'] }\n";
const TABLES: &str = "CREATE TABLE told (what TEXT, loaded BIGINT); CREATE TABLE loaded (id TEXT CHECK (id <> 'bad'))";

fn a_file_is_done_when_its_records_are(site: Site) {
    site.database.sql(TABLES);
    site.configure(&format!(
        "{TOLD}[queues.rows]\nhandler = {{ sql = 'INSERT INTO loaded VALUES ($1)', params = ['id'] }}\nmax_attempts = 1
         [listeners.inbox]\nkind = 'file'\nfolder = 'in'\nqueue = 'rows'\nsettle = '10ms'\npoll = '50ms'
         on_completed = 'done'\non_failed = 'failed'"
    ));
    site.write("in/a.csv", "id,n\n1,1\nbad,2\n3,3\n");
    let node = site.serve();
    wait_until("the rows", || {
        site.list("record list --failed").len() == 1 && site.list("record list --status completed").len() == 2
    });
    site.write("in/b.csv", "id,n\n1,1\nbad,2\n3,3\n");
    wait_until("the copy to fail", || site.database.number("SELECT count(*) FROM told") == 1);
    node.stop();
    site.drain();
    assert_has(&site.json("record list --queue done")["waiting"], &["until every record of IN-1"]);
    site.ok(["record", "edit", site.json("record list --failed")["id"].as_str().unwrap(), r#"{"id":"2"}"#]);
    site.ok("record retry --queue rows --yes");
    site.drain();
    assert_eq!(site.database.sql("SELECT * FROM told ORDER BY what"), [["IN-1 read 3", "3"], ["IN-2", "-1"]]);
    site.ok("verify");
}

fn a_run_says_how_it_has_ended(site: Site) {
    site.database.sql(&format!("{TABLES}; CREATE TABLE source (id TEXT); INSERT INTO source VALUES ('1'), ('bad')"));
    site.configure(&format!(
        "{TOLD}[flows.F]\nselect = 'SELECT id FROM source'\nto = [{{ table = 'loaded' }}]\non_completed = 'done'\non_failed = 'failed'"
    ));
    site.ok("flow run F");
    site.drain();
    site.database.sql("UPDATE source SET id = '2' WHERE id = 'bad'");
    site.ok("case retry DF-1");
    site.drain();
    assert_eq!(site.database.sql("SELECT * FROM told ORDER BY what"), [["DF-1", "-1"], ["DF-1 read 2", "2"]]);
    assert_has(site.ok("map"), &["when done"]);
}
