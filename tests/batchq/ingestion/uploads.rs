//! Uploads that pause, and files that change after they were taken.

use std::fs::File;

use super::*;
use crate::support::{assert_has, wait_until};

on_both_databases!(
    a_file_that_is_open_for_writing_is_not_taken,
    a_manifests_file_that_is_open_for_writing_is_awaited,
    only_plain_text_settles_for_long,
    an_archived_file_that_grows_is_critical,
    a_file_that_grows_in_place_repeats_no_row,
    the_rest_of_an_upload_is_critical_and_no_new_file,
);

const INSERT: &str = "table = 't'\noperation = 'insert'";

fn append(site: &Site, name: &str) -> File {
    File::options().append(true).open(site.path(name)).unwrap()
}

#[track_caller]
fn assert_critical(site: &Site, words: &[&str]) {
    let status: Value = serde_json::from_str(&site.run("status --json").stdout).unwrap();
    let item = &status["attention"][0];
    assert_eq!([&item["rule"], &item["severity"]], ["file-changed", "critical"], "{status}");
    assert_has(&item["message"], words);
}

fn a_file_that_is_open_for_writing_is_not_taken(site: Site) {
    loading(&site, "id BIGINT, amount BIGINT", "", INSERT);
    let _reader = File::open(site.write("in/a.csv", "id,amount\n1,12")).unwrap();
    let mut upload = append(&site, "in/a.csv");
    site.drain();
    assert_eq!(case(&site, "a.csv")["awaited"][0], "a.csv (open for writing)");
    upload.write_all(b"500\n2,7\n").unwrap();
    drop(upload);
    site.drain();
    assert_eq!(rows(&site, "SELECT * FROM t ORDER BY id"), ["1|12500", "2|7"]);
}

fn a_manifests_file_that_is_open_for_writing_is_awaited(site: Site) {
    let bank = Bank::new(site, "", "");
    bank.drop("a", "customer_id,name\n1,A", 1);
    let mut upload = append(&bank.site, "drop/a.csv");
    bank.site.drain();
    bank.assert_untouched();
    upload.write_all(b"da\n").unwrap();
    drop(upload);
    bank.site.drain();
    assert_eq!(bank.customers(), ["1=Ada"]);
}

fn only_plain_text_settles_for_long(site: Site) {
    let listener = |name: &str, keys: &str| {
        format!("[listeners.{name}]\nkind = 'file'\nfolder = '{name}'\nqueue = 'q'\npoll = '100ms'\n{keys}\n")
    };
    site.configure(&format!(
        "[queues.q]\nhandler = {{ sql = 'SELECT 1' }}\n{}{}",
        listener("in", "deadline = '1s'"),
        listener("summed", "trailer = { starts = 'TRL', count = 2 }")
    ));
    site.write("in/a.csv", "id,n\n1,1\n");
    site.write("in/b.dat", gzip("id,n\n2,1\n"));
    site.write("summed/c.csv", "id,n\n3,1\nTRL,1\n");
    let mut node = site.spawn("serve --until-idle");
    wait_until("the other two", || site.list("case list --status Resolved-Completed").len() >= 2);
    assert_eq!(case(&site, "a.csv")["awaited"][0], "a.csv (still being written)");
    assert!(node.is_running(), "it waits for the file");

    // As if it had been seen 28 seconds earlier.
    let mut progress: Value =
        serde_json::from_str(&site.database.column("SELECT progress FROM bq_cases WHERE name = 'in/a.csv'")[0])
            .unwrap();
    let since = &mut progress["sightings"][0]["since"];
    let seen = chrono::DateTime::parse_from_rfc3339(since.as_str().unwrap()).unwrap();
    *since = (seen - chrono::TimeDelta::seconds(28)).to_rfc3339().into();
    site.database.sql(&format!("UPDATE bq_cases SET progress = '{progress}' WHERE name = 'in/a.csv'"));
    assert_eq!(node.wait().code, Some(0));
    completed(&site, "a.csv");
}

fn an_archived_file_that_grows_is_critical(site: Site) {
    loading(&site, "id BIGINT, amount BIGINT", "", INSERT);
    send(&site, "a.csv", "id,amount\n1,12");
    let _node = site.serve();
    site.comes_right();
    append(&site, "in/archive/IN-1/a.csv").write_all(b"500\n").unwrap();
    site.needs_attention(&["file-changed"]);
    assert_critical(&site, &["a.csv changed after IN-1 took it", "14 bytes", "18 bytes"]);
}

fn a_file_that_grows_in_place_repeats_no_row(site: Site) {
    loading(&site, "id BIGINT, amount BIGINT", "on_success = 'leave'", INSERT);
    send(&site, "a.csv", "id,amount\n1,5\n2,12");
    append(&site, "in/a.csv").write_all(b"500\n3,7\n").unwrap();
    site.drain();
    failed(&site, "a.csv", "it starts with all of a.csv of IN-1");
    assert_eq!(site.database.number("SELECT count(*) FROM t"), 2);
    assert_critical(&site, &["a.csv changed after IN-1 took it"]);

    send(&site, "a.csv", "id,amount\n2,12488\n3,7\n4,1\n");
    completed(&site, "a.csv");
}

fn the_rest_of_an_upload_is_critical_and_no_new_file(site: Site) {
    site.configure(
        "[queues.q]\nhandler = { sql = 'SELECT 1' }
        [listeners.in]\nkind = 'file'\nfolder = 'in'\nqueue = 'q'\nsettle = '10ms'",
    );
    send(&site, "a.csv", "id,amount\n1,5\n");
    send(&site, "a.csv", "id,amount\n2,6\n");
    completed(&site, "a.csv");
    send(&site, "a.csv", "3,7\n4,8\n");
    failed(&site, "a.csv", "seems to be the rest of that upload");
    assert_critical(&site, &["a.csv changed after IN-2 took it", "IN-3"]);
    assert_eq!(site.outcomes().len(), 2);

    site.write("in/error/IN-3/a.csv", "id,amount\n3,7\n4,8\n");
    site.ok("case retry IN-3 --yes");
    site.drain();
    assert_eq!(site.outcomes().len(), 4);
}
