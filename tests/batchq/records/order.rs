//! A key's records take effect oldest first, also when one of them fails.

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(
    a_failure_holds_its_key_until_it_is_retried_or_dismissed,
    where_a_key_has_moved_on_a_retry_leaves_its_record_out,
    going_over_to_continue_frees_the_keys,
    a_queue_with_on_failed_goes_on,
    a_failed_run_is_not_retried_once_its_slot_has_been_run_again,
    a_reload_names_the_records_that_it_leaves_without_a_queue,
);

/// A payload fails while it is in `broken`.
fn prepare(site: &Site, top: &str, more: &str) {
    site.configure(&format!(
        "{top}\n[queues.q]\nmax_attempts = 1\nhandler = {{ sql = 'INSERT INTO done SELECT $2, count(*), \
         (SELECT count(*) FROM broken WHERE payload = $2) FROM done' }}\n{more}"
    ));
    site.database.sql(
        "CREATE TABLE IF NOT EXISTS done (payload TEXT, turn BIGINT, faults BIGINT CHECK (faults = 0));
         CREATE TABLE IF NOT EXISTS broken (payload TEXT)",
    );
}

fn done(site: &Site) -> Vec<String> {
    site.database.column("SELECT payload FROM done ORDER BY turn")
}

fn a_failure_holds_its_key_until_it_is_retried_or_dismissed(site: Site) {
    prepare(&site, "", "");
    site.database.sql("INSERT INTO broken VALUES ('2'), ('4')");
    site.add_lines("q --key a", "1\n2\n3\n4\n5").wait();
    site.ok("queue add q --key b 6");
    site.drain();
    assert_eq!(done(&site), ["1", "6"]);
    site.needs_attention(&["1 failed record", "with 3 records of the same keys waiting behind"]);
    assert_has(&site.json("record show 2")["waiting"], &["holds its key, with 3 records behind it"]);
    assert_has(&site.json("record show 3")["waiting"], &["behind record 2, which has failed"]);

    // Neither holding it, nor a requeue that is taken back, lets the others past.
    site.ok("record hold 2");
    site.drain();
    assert_has(&site.json("record show 3")["waiting"], &["behind record 2, which is Held; retry or dismiss that"]);
    site.ok("record retry 2 --at 1h");
    site.ok("requeue cancel 2");
    site.drain();
    assert_eq!(done(&site), ["1", "6"]);
    site.ok("verify");

    site.database.sql("DELETE FROM broken WHERE payload = '2'");
    site.ok("record retry 2");
    site.drain();
    assert_eq!(done(&site), ["1", "6", "2", "3"]);
    site.ok("record dismiss 4 --reason wrong");
    site.drain();
    assert_eq!(done(&site), ["1", "6", "2", "3", "5"]);
    assert_has(site.fails(1, "record retry 4"), &["overtaken", "--out-of-order"]);
    site.ok("verify");
}

fn where_a_key_has_moved_on_a_retry_leaves_its_record_out(site: Site) {
    prepare(&site, "retention = '1s'", "after_failure = 'continue'");
    site.database.sql("INSERT INTO broken VALUES ('1'), ('3')");
    site.add_lines("q --key a", "1\n2\n3").wait();
    let _node = site.serve();
    wait_until("the second to be done and pruned", || done(&site) == ["2"] && site.list("record list").len() == 2);
    site.wait_for_records(2, "failed");
    site.database.sql("DELETE FROM broken");
    let retry = site.run("record retry --cause sql-error --yes");
    assert_has(retry.stderr + &retry.stdout, &["Left as they are: 1 overtaken", "Requeued 1 record"]);
    wait_until("the third", || done(&site) == ["2", "3"]);
    site.ok("record retry 1 --out-of-order");
    wait_until("the first", || done(&site) == ["2", "3", "1"]);
}

fn going_over_to_continue_frees_the_keys(site: Site) {
    prepare(&site, "", "");
    site.database.sql("INSERT INTO broken VALUES ('1')");
    site.add_lines("q --key a", "1\n2").wait();
    site.drain();
    assert!(done(&site).is_empty());
    prepare(&site, "", "after_failure = 'continue'");
    site.drain();
    assert_eq!(done(&site), ["2"]);
    assert_has(site.fails(1, "record retry 1"), &["overtaken"]);
    site.ok("verify");
}

fn a_queue_with_on_failed_goes_on(site: Site) {
    prepare(&site, "", "on_failed = 'repair'\n[queues.repair]\nhandler = { sql = 'SELECT 1' }");
    site.database.sql("INSERT INTO broken VALUES ('1')");
    site.add_lines("q --key a", "1\n2").wait();
    site.drain();
    assert_eq!(done(&site), ["2"]);
}

fn a_failed_run_is_not_retried_once_its_slot_has_been_run_again(site: Site) {
    site.configure("[schedules.fees]\ncron = '0 0 * * *'\nhandler = { sql = 'INSERT INTO fees VALUES (1)' }");
    for day in ["2024-01-01", "2024-01-02"] {
        site.ok(["schedule", "run", "fees", "--for", day]);
        site.drain();
    }
    site.database.sql("CREATE TABLE fees (paid BIGINT)");
    site.ok("schedule run fees --for 2024-01-01");
    site.drain();
    assert_has(site.fails(1, "record retry 1"), &["overtaken"]);
    site.ok("record retry 2");
    site.drain();
    assert_eq!(site.database.number("SELECT count(*) FROM fees"), 2);
}

fn a_reload_names_the_records_that_it_leaves_without_a_queue(site: Site) {
    site.configure("[queues.old]\nhandler = { sql = 'SELECT 1' }");
    site.ok("queue stop old");
    site.ok("queue add old {}");
    let _node = site.serve();
    site.configure("[queues.new]\nhandler = { sql = 'SELECT 1' }");
    assert_has(site.run("reload").stderr, &["no [queues.old]", "1 unfinished record"]);
}
