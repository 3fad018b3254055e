//! The contract of a driver: everything that batchq does in a user's database works there, in standard SQL.

use serde_json::{Value, json};

use crate::{
    flows::numbers,
    support::{Database, Site, assert_has, postgres, wait_until},
};

trait Kind {
    /// An empty database.
    fn create(site: &Site) -> Database;
}

struct Sqlite;

impl Kind for Sqlite {
    fn create(site: &Site) -> Database {
        Database::sqlite(&site.path("theirs.db"))
    }
}

struct Postgres;

impl Kind for Postgres {
    fn create(_: &Site) -> Database {
        Database::postgres(postgres::fresh_database())
    }
}

for_each_kind!(
    [in_sqlite: Sqlite, in_postgres: Postgres],
    [
        a_check_compiles_statements_and_changes_nothing,
        values_go_in_and_come_back,
        among_many_calls_each_has_its_own_outcome,
        an_endless_statement_is_ended,
        a_load_upserts_and_names_the_row_that_is_refused,
        a_large_load_inserts_and_then_updates,
        a_load_that_fails_leaves_the_table_as_it_was,
        records_are_looked_up_and_written_to_a_table,
        a_tables_rows_become_records,
    ]
);

const TABLE: &str = "CREATE TABLE t (id BIGINT PRIMARY KEY, amount NUMERIC(12, 2) CHECK (amount >= 0), note TEXT)";

/// The database of the access group `theirs`, with the table `t`.
fn theirs<K: Kind>(site: &Site, sections: &str) -> Database {
    let database = K::create(site);
    database.sql(TABLE);
    configure(site, &database, sections);
    database
}

fn configure(site: &Site, database: &Database, sections: &str) {
    site.configure(&format!("[access_groups.theirs]\ndatabase = '{}'\n{sections}", database.url));
}

fn queue(handler: &str) -> String {
    format!("[queues.q]\naccess_group = 'theirs'\nmax_attempts = 1\nhandler = {{ {handler} }}\n")
}

fn flow(select: &str, rest: &str) -> String {
    format!("[flows.F]\naccess_group = 'theirs'\nselect = \"{select}\"\n{rest}\n")
}

fn handle(site: &Site, payloads: impl IntoIterator<Item = Value>) {
    let lines: String = payloads.into_iter().map(|payload| format!("{payload}\n")).collect();
    assert_eq!(site.add_lines("q", lines).wait().code, Some(0));
    site.drain();
}

fn records(site: &Site) -> Vec<Value> {
    site.list("record list")
        .iter()
        .map(|record| site.json(["record", "show", record["id"].as_str().unwrap()]))
        .collect()
}

/// Each as its id, its amount in hundredths, and its note.
fn rows(database: &Database) -> Vec<String> {
    let rows = database.sql("SELECT id, CAST(round(amount * 100) AS BIGINT), note FROM t ORDER BY id");
    rows.iter().map(|row| row.join(" ")).collect()
}

fn a_check_compiles_statements_and_changes_nothing<K: Kind>(site: Site) {
    let database = theirs::<K>(&site, &queue("sql = 'INSERT INTO t (id) VALUES (1)', params = []"));
    assert_has(site.ok("check"), &["access group theirs", "with receipts", "SQL that commits with a receipt"]);
    assert_eq!(rows(&database), [""; 0]);
    // It fails if the check has left that table behind.
    database.sql("CREATE TABLE batchq_receipts (id BIGINT)");

    configure(&site, &database, &queue("sql = 'SELECT absent FROM t'"));
    assert_has(site.fails(1, "check"), &["the statement is refused", "absent"]);
    configure(&site, &database, &flow("SELECT 1 AS id", "to = [{ table = 'absent' }]"));
    assert_has(site.fails(1, "check"), &["the table absent does not exist"]);
}

fn values_go_in_and_come_back<K: Kind>(site: Site) {
    // Only what is outside quotes and comments is a parameter, or ends a transaction.
    let insert =
        r#"/* it's not $8 */ INSERT INTO t VALUES ($1, $2, $3 || '; commit; $9') RETURNING id, amount, note AS \"$7\""#;
    theirs::<K>(&site, &queue(&format!("sql = \"{insert}\", params = ['id', 'amount', 'note']")));
    handle(&site, [json!({ "id": 9007199254740993_i64, "amount": 10.25, "note": "é'); DROP TABLE t; --" })]);
    assert_eq!(
        records(&site)[0]["result"].to_string(),
        r#"{"id":9007199254740993,"amount":10.25,"$7":"é'); DROP TABLE t; --; commit; $9"}"#
    );
}

fn among_many_calls_each_has_its_own_outcome<K: Kind>(site: Site) {
    let handler = "sql = 'UPDATE t SET amount = amount + $2 WHERE id = $1', params = ['id', 'amount']";
    let database = theirs::<K>(&site, &queue(handler));
    database.sql(&format!("{} INSERT INTO t SELECT i, 0, NULL FROM n WHERE i % 10 > 0", numbers(200)));
    handle(&site, (1..=200).map(|id| json!({ "id": id, "amount": if id == 151 { -1 } else { id } })));
    let outcome = |id| match id {
        151 => "failed",
        _ if id % 10 == 0 => "skipped",
        _ => "completed",
    };
    let outcomes = site.database.column("SELECT state FROM bq_tickets ORDER BY id");
    assert_eq!(outcomes, Vec::from_iter((1..=200).map(outcome)));
    assert_eq!(database.column("SELECT id FROM t WHERE amount <> id"), ["151"]);
    site.ok("verify");
}

fn an_endless_statement_is_ended<K: Kind>(site: Site) {
    let endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
    let handler = format!("sql = ['INSERT INTO t (id) VALUES (1)', '{endless}'], params = []");
    let database = theirs::<K>(&site, &format!("{}timeout = '500ms'", queue(&handler)));
    handle(&site, [json!({})]);
    assert_eq!(records(&site)[0]["cause"], "sql-timeout");
    assert_eq!(rows(&database), [""; 0]);
}

fn a_load_upserts_and_names_the_row_that_is_refused<K: Kind>(site: Site) {
    let to = "tolerance = 1\nto = [{ table = 't', key = 'id' }]";
    let database = theirs::<K>(&site, &flow("SELECT id, amount FROM s ORDER BY line", to));
    database.sql(
        "INSERT INTO t VALUES (1, 1, 'kept'); CREATE TABLE s (line BIGINT, id BIGINT, amount NUMERIC(12, 2));
         INSERT INTO s VALUES (1, 1, 2.5), (2, 2, 7), (3, 3, -1), (4, 2, 8.25)",
    );
    let run = site.batch("F");
    assert_eq!(run["status"], "Resolved-Completed", "{run}");
    assert_eq!(run["rejects"][0]["line"], 3);
    assert_has(&run["rejects"][0]["reason"], &["constraint"]);
    assert_eq!(rows(&database), ["1 250 kept", "2 825 NULL"]);
}

/// It has enough rows for a driver's short cuts.
fn a_large_load_inserts_and_then_updates<K: Kind>(site: Site) {
    let select = format!("{} SELECT i AS id, CAST($1 AS TEXT) AS note FROM n", numbers(20_000));
    let database = theirs::<K>(&site, &flow(&select, "parameters = ['note']\nto = [{ table = 't', key = 'id' }]"));
    for note in ["first", "second"] {
        let run = site.batch(&format!("F --set note={note}"));
        assert_eq!(run["status"], "Resolved-Completed", "{run}");
        assert_eq!(database.sql("SELECT note, count(*) FROM t GROUP BY note"), [[note, "20000"]]);
    }
}

fn a_load_that_fails_leaves_the_table_as_it_was<K: Kind>(site: Site) {
    let to = "to = [{ table = 't', key = 'id', operation = 'replace' }]";
    let database = theirs::<K>(&site, &flow("SELECT id, amount FROM s", to));
    database.sql(
        "INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b'); CREATE TABLE s (id BIGINT, amount BIGINT);
         INSERT INTO s VALUES (2, 5), (3, -1)",
    );
    let run = site.batch("F");
    assert_eq!(run["status"], "Resolved-Failed", "{run}");
    assert_eq!(rows(&database), ["1 100 a", "2 200 b"]);

    database.sql("UPDATE s SET amount = 6 WHERE id = 3");
    site.ok(["case", "retry", run["id"].as_str().unwrap()]);
    site.drain();
    assert_eq!(rows(&database), ["2 500 b", "3 600 NULL"]);
}

fn records_are_looked_up_and_written_to_a_table<K: Kind>(site: Site) {
    let flow = "[flows.F]\naccess_group = 'theirs'\nto = [{ table = 't', key = 'id' }]
        steps = [{ lookup = 'SELECT note FROM notes WHERE id = $1', params = ['id'] }]";
    let database = theirs::<K>(&site, &format!("{}{flow}", queue("flow = 'F'")));
    database.sql(
        "INSERT INTO t VALUES (1, 1, 'old');
         CREATE TABLE notes (id BIGINT, note TEXT); INSERT INTO notes VALUES (1, 'found')",
    );
    handle(
        &site,
        [json!({ "id": 1, "amount": 2.5 }), json!({ "id": 2, "amount": 3 }), json!({ "id": 3, "amount": -1 })],
    );
    assert_eq!(site.outcomes(), ["Completed - 1", "Completed - 1", "Error - Retry limit exceeded sql-error 1"]);
    assert_eq!(rows(&database), ["1 250 found", "2 300 NULL"]);
}

fn a_tables_rows_become_records<K: Kind>(site: Site) {
    let listener = "[listeners.l]\nkind = 'table'\naccess_group = 'theirs'\ntable = 't'\nqueue = 'q'";
    let database = theirs::<K>(&site, &format!("{}{listener}", queue("sql = 'SELECT 1'")));
    database.sql("INSERT INTO t VALUES (2, NULL, 'it''s'), (1, 10.25, NULL)");
    let _node = site.serve();
    site.wait_for_records(2, "Completed");
    assert_eq!(
        Vec::from_iter(records(&site).iter().map(|record| record["payload"].to_string())),
        [r#"{"id":1,"amount":10.25,"note":null}"#, r#"{"id":2,"amount":null,"note":"it's"}"#]
    );
    wait_until("the rows to go", || rows(&database).is_empty());
}
