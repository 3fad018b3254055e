//! Each way into the error stage, and the way out.

use super::*;
use crate::support::wait_until;

on_both_databases!(
    every_fault_fails_its_case_and_leaves_the_table,
    a_case_fails_at_its_deadline,
    a_retry_takes_a_file_that_was_sent_again,
    a_failed_clean_up_is_retried_without_loading_again,
    a_queue_is_notified_and_the_files_deleted,
);

fn every_fault_fails_its_case_and_leaves_the_table(site: Site) {
    let flows = "[flows.Tableless]\naccess_group = 'crm'\ntable = 'nothing'\nkey = 'id'\n\
                 [flows.Strict]\naccess_group = 'crm'\ntable = 'strict'\nkey = 'customer_id'";
    let bank = Bank::new(site, "duplicates = 'accept'", flows);
    let site = &bank.site;
    bank.crm.sql("CREATE TABLE strict (customer_id TEXT, name TEXT CHECK (name <> 'Bob'))");
    let listed = manifest("Customers", &[("FILE", 2)]);
    let two = TWO.as_bytes();
    let faults: &[(&str, &[u8], String)] = &[
        ("unknown process type `Nothing`", two, listed.replace("Customers", "Nothing")),
        ("absent.csv", two, listed.replace("FILE", "absent.csv")),
        ("999 bytes", two, listed.replace("</name>", "</name><size>999</size>")),
        ("leaves the folder", two, listed.replace("FILE", "../outside.csv")),
        ("leaves the folder", two, listed.replace("FILE", site.path("outside.csv").to_str().unwrap())),
        ("leaves the folder", two, listed.replace("FILE", "link.csv")),
        ("entities", two, format!("<!DOCTYPE m [<!ENTITY a \"aaaa\">]>{listed}")),
        ("well-formed", two, listed.replace("</files>", "</oops>")),
        ("holds 1 record, the manifest says 2", b"customer_id\n1\n", listed.clone()),
        ("in total", two, listed.replace("<totalRecordCount>2", "<totalRecordCount>3")),
        ("line 3: customer_id has no value", b"customer_id,name\n1,a\n,b\n", listed.clone()),
        ("unknown column", b"customer_id,x); DROP TABLE customers; --\n1,a\n2,b\n", listed.clone()),
        ("line 2: unclosed quote", b"customer_id,name\n1,\"a\n2,b\n", listed.clone()),
        ("line 3: the text is not valid UTF-8", b"customer_id,name\n1,a\n2,\xe9\n", listed.clone()),
        ("truncated", &gzip(TWO)[..30], listed.clone()),
        ("nothing does not exist", two, listed.replace("Customers", "Tableless")),
        ("constraint", two, listed.replace("Customers", "Strict")),
    ];
    for (n, (_, rows, listed)) in faults.iter().enumerate() {
        site.write(&format!("drop/{n}.csv"), rows);
        site.write(&format!("drop/{n}.xml"), listed.replace("FILE", &format!("{n}.csv")));
    }
    std::os::unix::fs::symlink(site.write("outside.csv", TWO), site.path("drop/link.csv")).unwrap();
    site.drain();

    for (n, (cause, _, listed)) in faults.iter().enumerate() {
        let case = failed(site, &format!("{n}.xml"), cause);
        let moved = files_in(site, &format!("drop/error/{}", id(&case)));
        let names_its_file = listed.contains("FILE") && !matches!(*cause, "entities" | "well-formed");
        assert_eq!(moved, [format!("{n}.csv"), format!("{n}.xml")][usize::from(!names_its_file)..], "{cause}");
    }
    bank.assert_untouched();
    assert_eq!(bank.crm.number("SELECT count(*) FROM strict"), 0);
    assert_eq!(site.read("outside.csv"), TWO);
}

fn a_case_fails_at_its_deadline(site: Site) {
    let bank = Bank::new(site, "tokens = true\ndeadline = '300ms'", "");
    bank.drop("a", TWO, 2);
    bank.site.write("drop/cut.xml", "<manifest><proc");
    let _node = bank.site.spawn("serve");
    wait_until("the deadline", || bank.site.list("case list --status Resolved-Failed").len() == 2);
    failed(&bank.site, "a.xml", "a.csv.tok");
    failed(&bank.site, "cut.xml", "ends before");
    bank.assert_untouched();
}

fn a_retry_takes_a_file_that_was_sent_again(site: Site) {
    let bank = Bank::new(site, "", "");
    let site = &bank.site;
    bank.drop("a", "customer_id,name\n1,Ada\n", 2);
    site.drain();
    let retry = format!("case retry {} --yes", id(&failed(site, "a.xml", "count mismatch")));

    // This one is the next manifest's, though it has the same name.
    site.write("drop/a.csv", "customer_id,name\n8,x\n9,y\n");
    site.write("drop/next.xml", manifest("Customers", &[("a.csv", 2)]));
    site.ok(retry.as_str());
    site.drain();
    // Either case may have had its turn first.
    let error = failed(site, "a.xml", "")["error"].to_string();
    assert!(error.contains("count mismatch") || error.contains("IN-2 has loaded customers"), "{error}");
    completed(site, "next.xml");

    site.write("drop/a.csv", TWO);
    site.ok(retry + " --anyway");
    site.drain();
    completed(site, "a.xml");
    assert_eq!(bank.customers(), ["1=Ada", "2=Bob", "8=x", "9=y"]);
}

fn a_failed_clean_up_is_retried_without_loading_again(site: Site) {
    let bank = Bank::new(site, "archive_folder = 'kept'\nerror_folder = 'kept'", "");
    let site = &bank.site;
    site.write("kept", "a file in the folder's way");
    bank.drop("a", TWO, 2);
    site.drain();
    site.drain();
    let stuck = failed(site, "a.xml", "the rows are loaded");
    assert_eq!(cases(site).len(), 1);

    bank.crm.sql("DELETE FROM customers WHERE customer_id = '2'");
    std::fs::remove_file(site.path("kept")).unwrap();
    site.ok(format!("case retry {} --yes", id(&stuck)));
    site.drain();
    completed(site, "a.xml");
    assert_eq!(bank.customers(), ["1=Ada"]);
    assert_eq!(files_in(site, &format!("kept/{}", id(&stuck))), ["a.csv", "a.xml"]);
}

fn a_queue_is_notified_and_the_files_deleted(site: Site) {
    let queue = "[queues.support]\nhandler = { command = ['tee', 'told.json'] }";
    let bank = Bank::new(site, "on_error = 'delete'\nnotify = { queue = 'support' }", queue);
    bank.drop("a", format!("customer_id,balance\n1,card {CARD}\n"), 1);
    bank.site.drain();
    let case = failed(&bank.site, "a.xml", "card ****1111");
    let told: Value = serde_json::from_str(&bank.site.read("told.json")).unwrap();
    assert_eq!((&told["payload"]["case"], &told["payload"]["error"]), (&case["id"], &case["error"]));
    assert_eq!(std::fs::read_dir(bank.site.path("drop")).unwrap().count(), 0);
    assert_advises_no_retry(&bank.site, id(&case), "its files were deleted");
    assert!(bank.site.fails(1, format!("case retry {} --yes", id(&case))).contains("send the files again"));
}
