//! A drop that is in order goes through each stage.

use super::*;

on_both_databases!(
    a_drop_is_staged_loaded_and_archived,
    a_large_file_keeps_the_last_row_of_a_key,
    rows_within_the_tolerance_are_kept_as_rejects,
    staging_can_be_skipped,
    a_table_in_batchqs_own_database_is_loaded,
);

fn a_drop_is_staged_loaded_and_archived(site: Site) {
    let bank = Bank::new(site, "", "");
    let site = &bank.site;
    let first = gzip(&format!(
        "Export\r\nName;Customer ID;balance;born\r\nFirst;1;;\r\n\" Zoë\n\\N\t{CARD}\";007;1.234,5;24.03.1990\r\n"
    ));
    site.write("drop/a.csv.gz", &first);
    site.write("drop/eu/b.jsonl", "{\"customer_id\":1,\"name\":\"Last\"}\n{\"customer_id\":\"3\"}\n");
    site.write("drop/c.json", "[{\"customer_id\":\"007\",\"born\":\"1 Apr 1991\"}]");
    let listed = manifest("Customers", &[("a.csv.gz", 2), ("eu/b.jsonl", 2), ("c.json", 1)]);
    site.write("drop/m.xml", listed.replacen("</name>", &format!("</name><size>{}</size>", first.len()), 1));
    site.drain();

    let case = completed(site, "m.xml");
    assert_eq!(bank.customers(), [&format!("007= Zoë\n\\N\t{CARD}"), "1=Last", "3=NULL"]);
    assert_eq!(
        bank.crm.sql("SELECT balance, born FROM customers WHERE customer_id = '007'"),
        [["1234.5", "1991-04-01"]]
    );
    let stages: Vec<_> = case["stages"].as_array().unwrap().iter().map(|run| &run["stage"]).collect();
    assert_eq!(stages, ["Check", "Stage", "Load", "CleanUp"]);
    assert_eq!((counts(&case, "Stage"), counts(&case, "Load")), ([5, 0, 0, 0, 0], [0, 0, 2, 3, 0]));
    let archive = format!("drop/archive/{}", id(&case));
    assert_eq!(files_in(site, &archive), ["a.csv.gz", "c.json", "m.xml"]);
    assert_eq!(files_in(site, &format!("{archive}/eu")), ["b.jsonl"]);
    assert!(files_in(site, "drop").is_empty());

    site.drain();
    assert_eq!(cases(site).len(), 1);
}

fn a_large_file_keeps_the_last_row_of_a_key(site: Site) {
    let bank = Bank::new(site, "on_success = 'delete'", "");
    bank.drop("a", many_customers(20_000) + "5,Again\n", 20_001);
    bank.site.drain();
    assert_eq!(counts(&completed(&bank.site, "a.xml"), "Load"), [0, 0, 19_999, 2, 0]);
    assert_eq!(
        bank.crm.column("SELECT name FROM customers WHERE customer_id IN ('1', '5') ORDER BY 1"),
        ["Again", "Name 1"]
    );
    assert_eq!(std::fs::read_dir(bank.site.path("drop")).unwrap().count(), 0);
}

fn rows_within_the_tolerance_are_kept_as_rejects(site: Site) {
    let bank = Bank::new(site, "", "tolerance = '80%'");
    bank.drop("a", format!("customer_id,name,born\n2,Bob,\n,{CARD},\n1.0E+09,x,\n4,y,soon\n5,z\n"), 5);
    bank.site.drain();
    let case = completed(&bank.site, "a.xml");
    assert_eq!(bank.customers(), ["1=Old", "2=Bob"]);
    assert_eq!(counts(&case, "Stage"), [5, 4, 0, 0, 0]);
    for (index, cause) in ["no value", "spreadsheet", "is not a date", "2 values"].into_iter().enumerate() {
        let reject = &case["rejects"][index];
        assert!(reject["file"] == "a.csv" && reject["line"] == index + 3, "{reject}");
        assert!(reject["reason"].as_str().unwrap().contains(cause), "{reject}");
    }
    let kept = bank.site.database.column("SELECT reason FROM bq_rejects").concat();
    assert!(kept.contains("****1111") && !kept.contains(CARD), "{kept}");
}

fn staging_can_be_skipped(site: Site) {
    let bank = Bank::new(site, "", "staging = false");
    bank.drop("short", many_customers(5000), 5001);
    bank.site.drain();
    failed(&bank.site, "short.xml", "count mismatch");
    bank.assert_untouched();

    bank.drop("a", many_customers(5000) + "1,Last\n", 5001);
    bank.site.drain();
    let case = completed(&bank.site, "a.xml");
    assert!(case["stages"].as_array().unwrap().iter().all(|run| run["stage"] != "Stage"));
    assert_eq!(counts(&case, "Load"), [5001, 0, 4999, 2, 0]);
    assert_eq!(bank.customers()[0], "1=Last");
}

fn a_table_in_batchqs_own_database_is_loaded(site: Site) {
    site.configure(
        "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.Own]\ntable = 'mine'\nkey = 'customer_id'",
    );
    site.write("drop/a.csv", TWO);
    site.drain();
    site.database.sql("CREATE TABLE mine (customer_id BIGINT, name TEXT)");
    site.write("drop/a.xml", manifest("Own", &[("a.csv", 2)]));
    site.drain();
    assert_eq!(counts(&completed(&site, "a.xml"), "Load"), [0, 0, 2, 0, 0]);
    assert_eq!(site.database.sql("SELECT * FROM mine ORDER BY 1"), [["1", "Ada"], ["2", "Bob"]]);
}
