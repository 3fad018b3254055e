//! The same content again, and what becomes of a file's records.

use serde_json::json;

use super::*;
use crate::support::assert_has;

on_both_databases!(the_same_content_is_noticed_whatever_its_name, a_case_shows_what_became_of_its_records);

fn the_same_content_is_noticed_whatever_its_name(site: Site) {
    let configure = |keys: &str| loading(&site, "id BIGINT", keys, "table = 't'\noperation = 'insert'");
    configure("");
    send(&site, "a.csv", "id\n1\n");
    send(&site, "b.csv.gz", gzip("id\n1\n"));
    assert_eq!(completed(&site, "a.csv")["warnings"], json!([]));
    assert_has(&completed(&site, "b.csv.gz")["warnings"], &["the same content as a.csv of IN-1"]);

    configure("duplicates = 'refuse'");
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
