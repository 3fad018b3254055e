//! Memory does not grow with a load, and work grows no faster than it.

use std::fmt::Write;

use super::*;
use crate::support::{short_or_long, wait_until};

on_both_databases!(ten_times_the_rows_take_no_more_memory);

const MOST_MIB: u64 = 150;
/// What the allocator and the databases' caches may add. The short form's small load does not fill those.
const SLACK_MIB: (u64, u64) = (15, 4);

fn ten_times_the_rows_take_no_more_memory(site: Site) {
    let bank = Bank::new(site, "on_success = 'delete'", "");
    for column in ["email TEXT", "street TEXT", "city TEXT", "country TEXT", "segment INTEGER"] {
        bank.crm.sql(&format!("ALTER TABLE customers ADD COLUMN {column}"));
    }
    let [small, large] = short_or_long([5000, 50_000], [100_000, 1_000_000]).map(|count| {
        let mut rows = String::from("customer_id,name,balance,born,email,street,city,country,segment\n");
        for n in 1..=count {
            writeln!(rows, "{n},Name {n},{n}.25,1990-03-24,user{n}@example.com,\"{n}, High St\",Leeds,GB,{}", n % 5)
                .unwrap();
        }
        bank.drop(&count.to_string(), rows, count);
        let node = bank.site.spawn("serve");
        wait_until("the load", || files_in(&bank.site, "drop").is_empty());
        let peak = node.peak_memory_mib();
        node.stop();
        assert_eq!(bank.crm.number("SELECT count(segment) FROM customers"), count as i64);
        peak
    });
    let Some((small, large)) = small.zip(large) else { return };
    println!("{:?}: {small} MiB, then {large} MiB", bank.crm.backend);
    assert!(
        large < MOST_MIB && large <= small + short_or_long(SLACK_MIB.0, SLACK_MIB.1),
        "{small} MiB, then {large} MiB"
    );
}

#[test]
fn a_table_that_postgres_knows_as_empty_is_not_scanned_while_it_fills() {
    const ROWS: usize = 5000;
    let site = Site::postgres();
    let bank = Bank::new(site, "", "");
    bank.crm.sql("TRUNCATE customers");
    bank.crm.sql("VACUUM ANALYZE customers");
    bank.drop("many", many_customers(ROWS), ROWS);
    bank.site.drain();
    let statistic = |name: &str| {
        let tables = "pg_stat_user_tables NATURAL JOIN pg_statio_user_tables";
        bank.crm.number(&format!("SELECT {name} FROM {tables} WHERE relname = 'customers'")) as usize
    };
    wait_until("the load's statistics", || statistic("n_tup_ins") >= ROWS);
    assert!(statistic("heap_blks_hit") < 3 * ROWS, "{} pages read", statistic("heap_blks_hit"));
}

#[test]
fn a_large_upsert_of_new_keys_keeps_the_last_row_of_a_key_that_comes_twice() {
    const ROWS: usize = 20_000;
    for (set_up, again) in
        [("", ""), ("", "7,Again\n"), ("ALTER TABLE customers DROP CONSTRAINT customers_pkey", "7,Again\n")]
    {
        let site = Site::postgres();
        let bank = Bank::new(site, "", "");
        bank.crm.sql(&format!("TRUNCATE customers; {set_up}"));
        bank.drop("many", many_customers(ROWS) + again, ROWS + again.lines().count());
        bank.site.drain();
        assert_eq!(bank.crm.number("SELECT count(*) FROM customers"), ROWS as i64);
        let name = bank.crm.column("SELECT name FROM customers WHERE customer_id = '7'");
        assert_eq!(name, [if again.is_empty() { "Name 7" } else { "Again" }]);
    }
}

/// Such cases cost each look at the listener a few statements, however many they are.
#[test]
fn cases_that_wait_their_turn_are_not_asked_about_one_by_one() {
    const FILES: i64 = 150;
    let site = Site::postgres();
    site.configure(
        "[queues.q]\nhandler = { sql = 'SELECT 1' }
         [listeners.in]\nkind = 'file'\nfolder = 'in'\nqueue = 'q'\nkey = 'id'\ntokens = true\npoll = '50ms'",
    );
    for n in 0..FILES {
        site.write(&format!("in/{n:03}.csv"), format!("id\n{n}\n"));
        // The oldest lacks its token.
        site.write(&format!("in/{:03}.csv.tok", n.max(1)), "");
    }
    let _node = site.serve();
    let waiting = r#"SELECT count(*) FROM bq_cases WHERE progress LIKE '%"wait":"Turn"%'"#;
    wait_until("all to wait", || site.database.number(waiting) == FILES - 1);
    // Each poll reads the listener's error, and each question about a case reads the nodes.
    let reads = |table: &str| {
        site.database.number(&format!("SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = '{table}'"))
    };
    let [polls, questions] = ["bq_listener_errors", "bq_nodes"].map(reads);
    wait_until("forty polls", || reads("bq_listener_errors") >= polls + 40);
    let (polls, questions) = (reads("bq_listener_errors") - polls, reads("bq_nodes") - questions);
    assert!(questions < polls * 8, "{questions} in {polls} polls");
}
