//! A retry overwrites no newer row, and `status` advises none that would.

use super::*;
use crate::support::{assert_has, wait_until};

on_both_databases!(
    an_old_file_overwrites_newer_rows_only_if_told_to,
    a_file_that_only_adds_rows_is_retried_freely,
    a_retry_that_a_running_load_overtakes_is_refused,
);

fn an_old_file_overwrites_newer_rows_only_if_told_to(site: Site) {
    let bank = Bank::new(site, "", "");
    let site = &bank.site;
    bank.drop("a", "customer_id,name\n1,Ada\n,Bob\n", 2);
    site.drain();
    failed(site, "a.xml", "1 row rejected");
    assert_has(remedy(site, "IN-1"), &["batchq case retry IN-1"]);
    bank.drop("b", "customer_id,name\n1,Later\n", 1);
    site.drain();

    site.write("drop/error/IN-1/a.csv", TWO);
    assert_advises_no_retry(site, "IN-1", "IN-2 has loaded customers");
    assert_has(site.fails(1, "case retry IN-1 --yes"), &["IN-2 has loaded customers", "--anyway"]);
    site.drain();
    assert_eq!(bank.customers(), ["1=Later"]);

    let said = site.run("case retry IN-1 --anyway --yes");
    assert_has(said.stdout + &said.stderr, &["IN-2 has loaded"]);
    site.drain();
    assert_eq!(completed(site, "a.xml")["rejects"], serde_json::json!([]));
    assert_eq!(bank.customers(), ["1=Ada", "2=Bob"]);
    assert_eq!(files_in(site, "drop/archive/IN-1"), ["a.csv", "a.xml"]);
    assert!(!site.path("drop/error/IN-1").exists());
}

fn a_file_that_only_adds_rows_is_retried_freely(site: Site) {
    loading(&site, "id BIGINT", "", "table = 't'\noperation = 'insert'");
    send(&site, "a.csv", "id\nx\n");
    send(&site, "b.csv", "id\n2\n");
    site.write("in/error/IN-1/a.csv", "id\n1\n");
    assert_has(remedy(&site, "IN-1"), &["batchq case retry IN-1"]);
    site.ok("case retry IN-1 --yes");
    site.drain();
    assert_eq!(rows(&site, "SELECT id FROM t ORDER BY id"), ["1", "2"]);
}

fn a_retry_that_a_running_load_overtakes_is_refused(site: Site) {
    let bank = Bank::new(site, "", "");
    let site = &bank.site;
    bank.drop("a", "customer_id,name\n,Ada\n", 1);
    site.drain();
    site.write("drop/error/IN-1/a.csv", "customer_id,name\n1,Older\n");

    let mut other_writer = bank.crm.connect();
    other_writer.sql("BEGIN; UPDATE customers SET name = name");
    bank.drop("b", "customer_id,name\n1,Later\n", 1);
    let _node = site.serve();
    wait_until("the later load", || cases(site).len() == 2 && case(site, "b.xml")["stage"] != "Check");
    site.ok("case retry IN-1 --yes");
    wait_until("the retry to wait", || case(site, "a.xml")["awaited"][0] == "its turn, after IN-2");
    other_writer.sql("COMMIT");
    wait_until("the retry to end", || case(site, "a.xml")["status"] != "Open-Active");
    failed(site, "a.xml", "IN-2 has loaded customers");
    assert_eq!(bank.customers(), ["1=Later"]);
}
