//! The same content again, and what becomes of a file's records.

use serde_json::json;

use super::*;
use crate::support::{assert_has, wait_until};

on_both_databases!(
    a_duplicate_is_loaded_only_if_told_to,
    content_is_remembered_after_its_case_is_pruned,
    a_failed_file_that_was_sent_again_is_not_retried,
    a_file_that_was_delivered_in_part_is_remembered,
    the_same_content_is_noticed_whatever_its_name,
    a_case_shows_what_became_of_its_records
);

fn the_same_content_is_noticed_whatever_its_name(site: Site) {
    let configure = |keys: &str| loading(&site, "id BIGINT", keys, "table = 't'\noperation = 'insert'");
    configure("duplicates = 'accept'");
    send(&site, "a.csv", "id\n1\n");
    send(&site, "b.csv.gz", gzip("id\n1\n"));
    assert_eq!(completed(&site, "a.csv")["warnings"], json!([]));
    assert_has(&completed(&site, "b.csv.gz")["warnings"], &["the same content as a.csv of IN-1"]);

    configure("");
    send(&site, "c.csv", "id\n1\n");
    failed(&site, "c.csv", "c.csv is a duplicate");
    assert_eq!(site.database.number("SELECT count(*) FROM t"), 2);
    for name in ["monday.csv", "tuesday.csv"] {
        send(&site, name, "id\n");
        completed(&site, name);
    }
    // A file of which nothing was taken may come again.
    send(&site, "d.csv", "id,note\n2,x\n");
    failed(&site, "d.csv", "unknown column");
    site.database.sql("ALTER TABLE t ADD COLUMN note TEXT");
    send(&site, "e.csv", "id,note\n2,x\n");
    completed(&site, "e.csv");
}

fn paying(site: &Site, top: &str) {
    site.database.sql("CREATE TABLE t (id TEXT)");
    site.configure(&format!(
        "{top}\n[listeners.in]\nkind = 'file'\nfolder = 'in'\nqueue = 'pay'\nsettle = '10ms'\npoll = '100ms'
        [queues.pay]\nhandler = {{ sql = 'INSERT INTO t VALUES ($1)', params = ['id'] }}"
    ));
}

fn a_duplicate_is_loaded_only_if_told_to(site: Site) {
    paying(&site, "");
    send(&site, "a.csv", "id,n\n1,1\n");
    send(&site, "b.csv", "id,n\n1,1\n");
    failed(&site, "b.csv", "the same content as a.csv of IN-1");
    assert_advises_no_retry(&site, "IN-2", "b.csv is a duplicate");
    assert_has(site.fails(1, "case retry IN-2 --yes"), &["b.csv is a duplicate", "--anyway"]);
    assert_eq!(rows(&site, "SELECT id FROM t"), ["1"]);

    site.ok("case retry IN-2 --anyway --yes");
    send(&site, "c.csv", "id,n\n1,1\n");
    assert_has(&completed(&site, "b.csv")["warnings"], &["duplicate"]);
    failed(&site, "c.csv", "duplicate");
    assert_eq!(rows(&site, "SELECT id FROM t"), ["1", "1"]);
}

fn content_is_remembered_after_its_case_is_pruned(site: Site) {
    paying(&site, "retention = '1s'");
    send(&site, "a.csv", "id,n\n1,1\n");
    let node = site.serve();
    wait_until("the pruning", || cases(&site).is_empty());
    node.stop();
    site.write("batchq.toml", site.read("batchq.toml").replace("retention = '1s'", ""));
    assert!(!site.run("find a.csv").stderr.contains("there is no case"));
    send(&site, "b.csv", "id,n\n1,1\n");
    failed(&site, "b.csv", "the same content as a.csv of IN-1");
    assert_eq!(rows(&site, "SELECT id FROM t"), ["1"]);
}

fn a_failed_file_that_was_sent_again_is_not_retried(site: Site) {
    loading(&site, "id BIGINT", "", "table = 't'\noperation = 'insert'");
    send(&site, "a.csv", "id,note\n1,x\n");
    site.database.sql("ALTER TABLE t ADD COLUMN note TEXT");
    send(&site, "b.csv", "id,note\n1,x\n");
    assert_advises_no_retry(&site, "IN-1", "the same content as b.csv of IN-2");
    site.fails(1, "case retry IN-1 --yes");

    // What is found only as the files are read is refused then.
    site.write("in/error/IN-1/a.csv", gzip("id,note\n1,x\n"));
    site.ok("case retry IN-1 --yes");
    site.drain();
    failed(&site, "a.csv", "duplicate");
    assert_eq!(rows(&site, "SELECT id FROM t"), ["1"]);
}

fn a_file_that_was_delivered_in_part_is_remembered(site: Site) {
    loading(&site, "id TEXT", "", "to = [{ table = 't' }, { file = 'out/paid.csv' }]");
    site.write("out", "not a folder");
    send(&site, "a.csv", "id\n1\n");
    failed(&site, "a.csv", "paid.csv");
    std::fs::remove_file(site.path("out")).unwrap();
    send(&site, "b.csv", "id\n1\n");
    failed(&site, "b.csv", "the same content as a.csv of IN-1");
    site.ok("case retry IN-1 --yes");
    site.drain();
    assert_eq!((rows(&site, "SELECT id FROM t"), site.read("out/paid.csv")), (vec!["1".into()], "id\n1\n".into()));
}

fn a_case_shows_what_became_of_its_records(site: Site) {
    let queue = "[queues.q]\nmax_attempts = 1\nhandler = { sql = 'INSERT INTO t VALUES ($1)', params = ['id'] }";
    let by_itself = format!("[listeners.own]\nkind = 'file'\nfolder = 'own'\nqueue = 'q'\nsettle = '10ms'\n{queue}");
    loading(&site, "id TEXT PRIMARY KEY", "", &format!("to = [{{ queue = 'q' }}]\n{by_itself}"));
    site.write("own/a.csv", "id,note\n1,x\n2,x\n2,y\n");
    site.drain();
    send(&site, "b.csv", "id,note\n1,x\n2,x\n3,x\n");
    for (name, counts) in [("a.csv", [2, 1]), ("b.csv", [1, 2])] {
        let case = completed(&site, name);
        assert_eq!([&case["records"]["completed"], &case["records"]["failed"]], counts, "{case}");
        site.needs_attention(&["file-records-failed", id(&case), &format!("{} record", counts[1])]);
    }
    site.database.sql("DELETE FROM t");
    site.ok("record retry --case IN-1 --yes");
    site.drain();
    assert_eq!(completed(&site, "a.csv")["records"]["completed"], 3);
    assert!(!site.attention().iter().any(|item| item.contains("IN-1")));
}
