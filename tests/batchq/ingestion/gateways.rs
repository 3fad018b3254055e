//! SFTP servers that collect a file as it is closed, and that allow one download.

use std::fs;

use super::*;
use crate::support::{Sshd, assert_has};

on_both_databases!(
    a_file_that_is_collected_on_closing_is_sent_once,
    manifests_load_in_order_from_a_server_that_removes_what_was_read,
    a_failed_load_keeps_the_only_copy,
    a_retry_needs_no_second_download,
);

/// `after_a_download` is `remove` or `refuse`.
fn gateway(site: &Site, after_a_download: &str, listener: &str) -> Sshd {
    let sshd = Sshd::start_behind(include_str!("one_way_sftp.py"), after_a_download);
    site.database.sql("CREATE TABLE t (customer_id BIGINT PRIMARY KEY, name TEXT)");
    site.configure(&format!(
        "{}[listeners.in]\nrepository = 'partner'\nfolder = 'daily'\npoll = '100ms'\nsettle = '10ms'\n{listener}
        [flows.Load]\ntable = 't'\nkey = 'customer_id'
        [flows.Out]\nselect = 'SELECT 7 AS n'\nto = [{{ file = 'out/pay.csv', repository = 'partner' }}]
        [queues.each]\nretry_delay = '1ms'\nhandler = {{ flow = 'Each' }}
        [flows.Each]\nto = [{{ file = 'out/one.csv', repository = 'partner' }}]",
        sshd.repository(site, sshd.port)
    ));
    sshd
}

fn put(sshd: &Sshd, name: &str, rows: &str, count: usize) {
    sshd.put(&format!("daily/{name}.csv"), rows);
    sshd.put(&format!("daily/{name}.xml"), manifest("Load", &[(&format!("{name}.csv"), count)]));
}

fn table(site: &Site) -> Vec<String> {
    rows(site, "SELECT * FROM t ORDER BY 1")
}

fn a_file_that_is_collected_on_closing_is_sent_once(site: Site) {
    let sshd = gateway(&site, "remove", "kind = 'manifest'");
    site.ok("flow run Out");
    site.drain();
    site.ok(r#"queue add each {"n":8}"#);
    site.drain();
    let collected = fs::read_dir(sshd.path("collected")).unwrap().map(|file| fs::read_to_string(file.unwrap().path()));
    let mut collected = Vec::from_iter(collected.map(Result::unwrap));
    collected.sort();
    assert_eq!(collected, ["n\n7\n", "n\n8\n"]);
    assert_eq!(site.json("case list --kind flow")["status"], "Resolved-Completed");
    assert_eq!(site.outcomes(), ["Completed - 1"]);
}

fn manifests_load_in_order_from_a_server_that_removes_what_was_read(site: Site) {
    let sshd = gateway(&site, "remove", "kind = 'manifest'\ntokens = true");
    put(&sshd, "a", TWO, 2);
    put(&sshd, "b", "customer_id,name\n1,Later\n", 1);
    sshd.put("daily/b.tok", "");
    site.drain();
    assert_eq!(case(&site, "a.xml")["awaited"][0], "a.csv.tok");
    assert!(table(&site).is_empty() && !sshd.path("daily/a.xml").exists());

    sshd.put("daily/a.tok", "");
    site.drain();
    assert_eq!(table(&site), ["1|Later", "2|Bob"]);
    let kept = completed(&site, "a.xml")["files_in"].as_str().unwrap().split_once(':').unwrap().1.to_owned();
    assert_eq!(files_in(&site, &kept), ["a.csv", "a.xml"]);
}

fn a_failed_load_keeps_the_only_copy(site: Site) {
    let sshd = gateway(&site, "remove", "kind = 'file'\nflow = 'Load'");
    sshd.put("daily/a.csv", "customer_id,name\n1,Ada\nx,Bob\n");
    site.drain();
    let case = failed(&site, "a.csv", "not a number");
    let copy = format!("{}/a.csv", case["files_in"].as_str().unwrap().split_once(':').unwrap().1);
    assert_eq!(site.read(&copy), "customer_id,name\n1,Ada\nx,Bob\n");
    assert_has(site.ok("case rejects IN-1"), &["Wrote 1 rejected row"]);

    site.write(&copy, TWO);
    site.ok("case retry IN-1 --yes");
    site.drain();
    completed(&site, "a.csv");
    assert_eq!(table(&site), ["1|Ada", "2|Bob"]);
}

fn a_retry_needs_no_second_download(site: Site) {
    let sshd = gateway(&site, "refuse", "kind = 'manifest'");
    put(&sshd, "a", "customer_id,town\n1,Bonn\n", 1);
    site.drain();
    failed(&site, "a.xml", "unknown column");
    site.database.sql("ALTER TABLE t ADD COLUMN town TEXT");
    site.ok("case retry IN-1 --yes");
    site.drain();
    assert_eq!(completed(&site, "a.xml")["files_in"], Value::Null);
    assert_eq!(table(&site), ["1|NULL|Bonn"]);
    assert!(sshd.path("daily/archive/IN-1/a.csv").exists());
    let copies = site.program("find").args([".", "-name", "a.csv"]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(copies).unwrap(), "", "the server has it, so no copy stays");
}
