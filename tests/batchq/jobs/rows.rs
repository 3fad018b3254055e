//! Jobs with whole rows, parameters, and keys that come again.

use super::*;
use crate::{
    console::pty::{Console, ENTER},
    support::{assert_has, wait_until},
};

on_both_databases!(
    a_handler_gets_the_row_and_the_parameters,
    a_standing_job_handles_a_key_again_after_its_time,
    retried_rows_keep_to_the_number_of_records,
);

fn with_orders(site: &Site) {
    site.database.sql(
        "CREATE TABLE orders (shop TEXT, id TEXT, day DATE, total NUMERIC); CREATE TABLE fees (name TEXT, fee NUMERIC);
         INSERT INTO orders VALUES ('a|b', 'c', '2026-12-24', 10.5), ('a', 'b|c', '2026-12-24', 20), ('a', 'd', '2026-12-23', 7)",
    );
    site.configure(
        "[jobs.fee]\nselect = 'SELECT shop, id, total FROM orders WHERE day = $1 AND total > $2 ORDER BY total'
         key = ['shop', 'id']\nparameters = ['day', 'least']
         handler = { sql = 'INSERT INTO fees VALUES ($1, $2)', params = ['record.key', 'row.total / 10 + total * 0 + parameters.least'] }
         [schedules.nightly]\ncron = '0 0 29 2 *'\njob = 'fee'\nset = { day = 'date', least = '2' }",
    );
}

fn fees(site: &Site) -> Vec<String> {
    site.database
        .sql("SELECT name, CAST(fee AS REAL) FROM fees ORDER BY 2")
        .iter()
        .map(|row| format!("{} {}", row[0], row[1].parse::<f32>().unwrap()))
        .collect()
}

fn a_handler_gets_the_row_and_the_parameters(site: Site) {
    with_orders(&site);
    assert!(!site.ok("check").contains("warning"));
    assert_has(site.fails(1, "job create fee --set day=2026-12-24"), &["needs its parameter least"]);
    assert_has(site.fails(1, "job create fee --set dya=1"), &["no parameter dya", "day, least"]);
    let options = "fee --set day=2026-12-24 --set least=1 --auto-complete when-done";
    assert_has(site.ok(format!("job create {options} --dry-run")), &["2 records would be", "2 Completed"]);
    site.create_job(&format!("{options} --activate"));
    site.ok("schedule run nightly --for 2026-12-23");
    site.drain();
    assert_eq!(fees(&site), [r"a\|b|c 2.05", "a|d 2.7", r"a|b\|c 3"]);
    let record = site.json(["record", "show", &text(&site.list("record list --case BJ-1")[0]["id"])]);
    let expected = r#"{"job":"fee","case":"BJ-1","row":{"shop":"a|b","id":"c","total":10.5},"parameters":{"day":"2026-12-24","least":1}}"#;
    assert_eq!(record["payload"].to_string(), expected);
}

#[test]
fn the_consoles_form_takes_the_parameters() {
    let site = Site::sqlite();
    with_orders(&site);
    let mut console = Console::open(&site, "", 100, 30);
    console.press("N").shows("day=…; least=…").press(ENTER).shows("needs its parameter");
    console.press("day=2026-12-23; least=0").confirm(ENTER, "day=2026-12-23").shows("A activate").confirm("A", "BJ-1");
    wait_until("the fee", || fees(&site) == ["a|d 0.7"]);
}

fn a_standing_job_handles_a_key_again_after_its_time(site: Site) {
    accounts(&site.database, 3);
    site.database.sql("UPDATE accounts SET locked = 1 WHERE id = 3");
    site.configure(&(fix() + "repeat_after = '1h'"));
    let case = site.create_job("fix --activate");
    let touches = || {
        site.drain();
        site.database.column("SELECT touches FROM accounts ORDER BY id")
    };
    assert_eq!([touches(), touches()], [["1", "1", "0"]; 2]);
    site.database.sql("UPDATE bq_job_keys SET done_at = done_at - 3600000 WHERE key <> '2'");
    assert_eq!([touches(), touches()], [["2", "1", "0"]; 2]);
    assert_eq!(site.tracker(&case), [0, 3, 0, 1, 0]);
}

fn retried_rows_keep_to_the_number_of_records(site: Site) {
    accounts(&site.database, 30);
    site.database.sql("UPDATE accounts SET locked = 1; CREATE TABLE seen (queued BIGINT)");
    let count =
        "INSERT INTO seen SELECT count(*) FROM bq_tickets WHERE kind = 'tracker' AND state IN ('ready', 'running')";
    site.configure(&fix().replace(&format!("'{TOUCH}'"), &format!("['{TOUCH}', \"{count}\"]")));
    let case = site.create_job("fix --activate --records 4 --auto-complete when-done");
    site.drain();
    assert_eq!(site.tracker(&case), [0, 0, 0, 30, 0], "{}", site.job(&case));
    site.database.sql("UPDATE accounts SET locked = 0");
    site.ok(["case", "retry", &case]);
    assert_eq!((site.tracker(&case), &site.job(&case)["remaining"]), ([4, 0, 0, 0, 0], &26.into()));
    site.ok("verify");
    site.drain();
    assert_eq!((site.tracker(&case), touched_once(&site.database)), ([0, 30, 0, 0, 0], 30));
    assert_eq!(site.database.number("SELECT max(queued) FROM seen"), 4);
    assert_eq!(
        (&site.json("requeues")["completed"], &site.job(&case)["status"]),
        (&30.into(), &"Pending-Completion".into())
    );
}
