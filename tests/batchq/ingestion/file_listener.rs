//! The simple listener, which queues each row of a file.

use serde_json::json;

use super::*;
use crate::support::wait_until;

on_both_databases!(
    each_row_is_queued_once,
    progress_includes_the_rejected_rows,
    a_broken_file_queues_nothing,
    a_crash_queues_no_row_twice,
    a_keys_rows_keep_the_order_of_their_files
);

fn listen(site: &Site) {
    site.configure(
        "node_timeout = '2s'\n[queues.people]\nhandler = { command = ['true'] }\n\
         [listeners.inbox]\nkind = 'file'\nfolder = 'in'\npattern = '*.csv'\nqueue = 'people'\nsettle = '50ms'\n\
         key = 'customer_id'\nrequired = ['name']",
    );
    site.ok("queue stop people");
}

fn each_row_is_queued_once(site: Site) {
    listen(&site);
    site.write("in/a.CSV", "Customer ID;name;Town\n007;Ada;Köln\n8;;Bonn\n9;Bob;\n");
    site.write("in/a.csv.part", TWO);
    site.drain();
    site.drain();
    let case = completed(&site, "a.CSV");
    assert_eq!((counts(&case, "Stage"), counts(&case, "Load")), ([3, 1, 0, 0, 0], [3, 0, 2, 0, 0]));
    assert_eq!(case["rejects"][0]["line"], 3);
    assert_eq!(site.list("record list --queue people").len(), 2);
    let record = site.json(format!("record show {}", id(&site.json("record list --key 007"))));
    assert_eq!(record["payload"], json!({"customer_id": "007", "name": "Ada", "Town": "Köln"}));
    assert_eq!(files_in(&site, "in"), ["a.csv.part"]);
}

fn progress_includes_the_rejected_rows(site: Site) {
    listen(&site);
    site.write("in/a.csv", "customer_id,name\n1,Ada\n2,\n3,Bob\n4,Cy,Lee\n");
    site.drain();
    let case = completed(&site, "a.csv");
    assert_eq!((counts(&case, "Stage"), counts(&case, "Load")), ([4, 2, 0, 0, 0], [4, 0, 2, 0, 0]));
    let shown = site.ok("case show IN-1");
    assert!(shown.contains("4 of 4"), "{shown}");
    let listed = site.ok("case list --kind ingest");
    assert!(listed.contains("100%"), "{listed}");
}

fn a_broken_file_queues_nothing(site: Site) {
    listen(&site);
    site.write("in/a.csv", many_customers(3000) + "x,\"open\n");
    site.write("in/b.csv", "customer_id,name\n1,\n");
    site.drain();
    failed(&site, "a.csv", "line 3002: unclosed quote");
    failed(&site, "b.csv", "every row");
    assert!(site.list("record list --queue people").is_empty());
}

fn a_crash_queues_no_row_twice(site: Site) {
    listen(&site);
    site.write("in/a.csv", many_customers(10_000));
    let node = site.spawn("serve");
    let mut session = site.database.connect();
    let count = "SELECT count(*), count(DISTINCT key) FROM bq_tickets WHERE queue = 'people'";
    wait_until("the first records", || session.sql(count)[0][0] != "0");
    node.kill();
    // Sending the file again would queue its first rows twice.
    site.fails(1, "case cancel IN-1 --yes");
    site.drain();
    completed(&site, "a.csv");
    assert_eq!(session.sql(count), [["10000", "10000"]]);
}

fn a_keys_rows_keep_the_order_of_their_files(site: Site) {
    listen(&site);
    site.write("in/a.csv", many_customers(2000));
    site.write("in/b.csv", "customer_id,name\n2000,Later\n");
    site.drain();
    let payloads = site.database.column("SELECT payload FROM bq_records WHERE key = '2000' ORDER BY id");
    assert!(payloads.len() == 2 && payloads[1].contains("Later"), "{payloads:?}");
}
