//! The `sql` handler.

use super::*;
use crate::support::Backend;

fn a_records_text_is_only_ever_a_parameter(site: Site) {
    site.database.sql("CREATE TABLE notes (k TEXT, payload TEXT, id BIGINT, word TEXT)");
    site.configure("[queues.note]\nhandler = { sql = \"INSERT INTO notes VALUES ($1, $2, $3, '@now')\" }");
    let (key, payload) = ("'); DROP TABLE notes; --", r#"{"name":"O'Brien $1 店","big":12345678901234567890.10}"#);
    site.ok(["queue", "add", "note", "--key", key, payload]);
    site.drain();
    let id = text(&site.json("record list --status completed")["id"]);
    assert_eq!(site.database.sql("SELECT * FROM notes"), [[key, payload, &id, "@now"]]);
}

fn one_records_error_is_its_own(site: Site) {
    for database in [site.database.clone(), site.second_database()] {
        accounts(&database, 300);
        database.sql("UPDATE accounts SET locked = 1 WHERE id % 7 = 0");
        site.configure(&fix_in(&database).replace("BIGINT)", "BIGINT) AND id % 100 <> 0"));
        let case = site.create_job("fix --activate --auto-complete when-done");
        site.drain();
        assert_eq!((site.tracker(&case), touched_once(&database)), ([0, 255, 3, 42, 0], 255));
        let failed = site.json(format!("record list --case {case} --key 14"));
        assert_eq!((text(&failed["cause"]), &failed["attempts"]), ("sql-error".into(), &1.into()));
        assert_says(&text(&failed["error"]), "untouchable");
    }
}

fn a_constraint_that_fails_at_commit_spares_the_other_records(site: Site) {
    for database in [site.database.clone(), site.second_database()] {
        accounts(&database, 9);
        database.sql("CREATE TABLE cards (account BIGINT REFERENCES accounts DEFERRABLE INITIALLY DEFERRED)");
        site.configure(&fix_in(&database).replace(TOUCH, "INSERT INTO cards VALUES (CAST($1 AS BIGINT) + 2)"));
        let case = site.create_job("fix --activate --auto-complete when-done");
        site.drain();
        assert_eq!(site.tracker(&case), [0, 7, 0, 2, 0]);
        assert_eq!(database.number("SELECT count(*) FROM cards"), 7);
    }
}

fn a_statement_is_ended_at_its_time_out(site: Site) {
    let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE $1 = '3') SELECT count(*) FROM n";
    for database in [site.database.clone(), site.second_database()] {
        accounts(&database, 6);
        let job = fix_in(&database).replace(&format!("'{TOUCH}'"), &format!("\"{TOUCH} AND ({endless}) > 0\""));
        site.configure(&format!("{job}[queues.jobs]\ntimeout = '500ms'"));
        let case = site.create_job("fix --activate --auto-complete when-done");
        site.drain();
        assert_eq!((site.tracker(&case), touched_once(&database)), ([0, 5, 0, 1, 0], 5));
        assert_eq!(site.json(format!("record list --case {case} --key 3"))["cause"], "sql-timeout");
    }
}

fn a_parameter_that_cannot_be_bound_fails_its_record(site: Site) {
    accounts(&site.database, 1);
    site.configure("[queues.odd]\nhandler = { sql = 'DELETE FROM accounts WHERE id = :id' }\nmax_attempts = 1");
    site.queue_lines("odd", "1\n2\n");
    site.drain();
    assert_eq!(fields(&site.list("record list --failed"), "cause"), ["sql-error", "sql-error"]);
}

fn another_database_that_is_away_fails_records_and_not_the_node(site: Site) {
    let away = match site.database.backend {
        Backend::Sqlite => "sqlite://absent.db".into(),
        Backend::Postgres => format!("{}_absent", site.database.url),
    };
    let queue = "[queues.far]\nhandler = { sql = 'SELECT 1' }\naccess_group = 'crm'\nmax_attempts = 1";
    site.configure(&format!("{queue}\n[access_groups.crm]\ndatabase = '{away}'"));
    site.queue_lines("far", "1\n2\n3\n");
    site.drain();
    let group = site.json("failures");
    assert_eq!((text(&group["cause"]), &group["count"]), ("sql-unavailable".into(), &3.into()));
}

fn check_says_what_must_be_safe_to_repeat_and_runs_nothing(site: Site) {
    let crm = site.second_database();
    accounts(&crm, 3);
    site.configure(
        &fix_in(&crm).replace("receipts = true", "receipts = false").replace(TOUCH, "UPDATE accounts SET touches = 1"),
    );
    assert_says(&site.ok("check"), "must be safe to repeat");
    site.configure(&fix_in(&crm));
    assert!(!site.ok("check").contains("safe to repeat"));
    assert_eq!(touched_once(&crm), 0);

    site.configure(&format!(
        "{}[queues.a]\nhandler = {{ command = ['absent-program'] }}",
        fix_in(&crm).replace("SET touches", "SET tuoches")
    ));
    let output = site.run("check");
    assert_eq!(output.code, Some(1));
    for words in ["absent-program is not found", "tuoches"] {
        assert_says(&output.stderr, words);
    }
}

on_both_databases!(
    a_records_text_is_only_ever_a_parameter,
    one_records_error_is_its_own,
    a_constraint_that_fails_at_commit_spares_the_other_records,
    a_statement_is_ended_at_its_time_out,
    a_parameter_that_cannot_be_bound_fails_its_record,
    another_database_that_is_away_fails_records_and_not_the_node,
    check_says_what_must_be_safe_to_repeat_and_runs_nothing,
);

#[test]
fn a_statement_past_one_of_postgres_limits_fails_and_holds_nobody_up() {
    let site = Site::postgres();
    site.database.sql(
        "CREATE FUNCTION work(greedy boolean) RETURNS int LANGUAGE plpgsql AS
         'BEGIN IF greedy THEN RAISE configuration_limit_exceeded; END IF; RETURN 1; END'",
    );
    site.configure("[queues.work]\nhandler = { sql = 'SELECT work(CAST($2 AS boolean))' }\nmax_attempts = 1");
    site.queue_lines("work", "true\nfalse");
    site.drain();
    assert_eq!(fields(&site.list("record list --failed"), "cause"), ["sql-error"]);
    assert_eq!(site.list("record list --status completed").len(), 1);
}
