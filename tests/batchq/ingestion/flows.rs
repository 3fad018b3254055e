//! What a flow can do with its rows.

use super::*;

on_both_databases!(
    a_flow_deletes_by_key,
    a_flow_maps_columns_and_filters_rows,
    several_flows_load_together_or_not_at_all,
    odd_names_and_typed_columns_are_loaded,
);

fn a_flow_deletes_by_key(site: Site) {
    let bank = Bank::new(site, "", "operation = 'delete'");
    bank.crm.sql("INSERT INTO customers (customer_id, name) VALUES ('3', 'Stays')");
    bank.drop("a", TWO, 2);
    bank.site.drain();
    assert_eq!(counts(&completed(&bank.site, "a.xml"), "Load"), [0, 0, 0, 0, 1]);
    assert_eq!(bank.customers(), ["3=Stays"]);
}

fn a_flow_maps_columns_and_filters_rows(site: Site) {
    let flow = "columns = { CUST_NO = 'customer_id', full_name = 'name' }\nignore = ['name', 'note']\n\
                filter = { country = ['GB', 'FR'] }\nexclude = { 'Full Name' = 'Test' }\ndate_order = 'day-first'";
    let bank = Bank::new(site, "encoding = 'windows-1252'", flow);
    let rows = b"cust no,full_name,name,country,note,born\n2,Zo\xeb,x,GB,,03/04/1990\n3,Bob,x,US,,\n4,Test,x,FR,,\n";
    bank.drop("a", rows, 3);
    bank.site.drain();
    completed(&bank.site, "a.xml");
    assert_eq!(bank.customers(), ["1=Old", "2=Zoë"]);
    assert_eq!(bank.crm.column("SELECT born FROM customers WHERE customer_id = '2'"), ["1990-04-03"]);
}

fn several_flows_load_together_or_not_at_all(site: Site) {
    let flows = "files = 'customers*'\n[flows.Both]\nflows = ['Customers', 'Accounts']\n\
                 [flows.Accounts]\naccess_group = 'crm'\ntable = 'accounts'\nkey = ['owner', 'n']\nfiles = 'accounts*'";
    let bank = Bank::new(site, "", flows);
    bank.crm.sql("CREATE TABLE accounts (owner TEXT REFERENCES customers, n INTEGER, PRIMARY KEY (owner, n))");
    let send = |name: &str, accounts: &str| {
        bank.site.write("drop/accounts.csv", accounts);
        bank.site.write("drop/customers.csv", TWO);
        bank.site.write(&format!("drop/{name}"), manifest("Both", &[("accounts.csv", 2), ("customers.csv", 2)]));
        bank.site.drain();
    };
    send("orphan.xml", "owner,n\n2,1\n9,1\n");
    failed(&bank.site, "orphan.xml", "accounts");
    bank.assert_untouched();

    send("good.xml", "owner,n\n2,1\n2,2\n");
    completed(&bank.site, "good.xml");
    assert_eq!(bank.customers(), ["1=Ada", "2=Bob"]);
    assert_eq!(bank.crm.number("SELECT count(*) FROM accounts"), 2);
}

fn odd_names_and_typed_columns_are_loaded(site: Site) {
    let bank =
        Bank::new(site, "", "[flows.Odd]\naccess_group = 'crm'\ntable = 'Order Lines'\nkey = 'id'\ntolerance = 2");
    bank.crm.sql(
        r#"CREATE TABLE "Order Lines" (id INTEGER PRIMARY KEY, "a""; --" TEXT NOT NULL, paid BOOLEAN, kept TEXT NOT NULL);
           INSERT INTO "Order Lines" VALUES (1, 'x', NULL, 'k'), (2, 'x', NULL, 'k')"#,
    );
    bank.site.write("drop/a.csv", "id,\"a\"\"; --\",paid\n001,'); --,Yes\n2,,false\nx,,\n1,,perhaps\n");
    bank.site.write("drop/a.xml", manifest("Odd", &[("a.csv", 4)]));
    bank.site.drain();
    assert_eq!(counts(&completed(&bank.site, "a.xml"), "Stage"), [4, 2, 0, 0, 0]);
    let rows = bank.crm.sql(r#"SELECT "a""; --", CAST(paid AS INTEGER), kept FROM "Order Lines" ORDER BY id"#);
    assert_eq!(rows, [["'); --", "1", "k"], ["", "0", "k"]]);
}

#[test]
fn a_mistake_in_the_configuration_is_named() {
    let bank = Bank::new(Site::sqlite(), "", "");
    for (listener, flow, cause) in [
        ("", "tolerance = 'some'", "0.5%"),
        ("", "[flows.All]\nflows = ['Nothing']", "Nothing"),
        ("", "[flows.Keyless]\ntable = 't'", "key"),
        ("", "encoding = 'klingon'", "klingon"),
        ("notify = { email = 'ops@example.com' }", "", "[smtp]"),
        ("notify = { queue = 'nowhere' }", "", "nowhere"),
        ("", "[smtp]\nhost = 'mail.example'\ntls = 'none'\nfrom = 'a@example.com'", "loopback"),
        ("", "[listeners.rows]\nkind = 'file'\nfolder = 'rows'", "queue"),
    ] {
        bank.configure(listener, flow);
        let error = bank.site.fails(2, "case list");
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn check_names_a_key_that_the_table_lacks() {
    let bank = Bank::new(Site::sqlite(), "", "[flows.Wrong]\naccess_group = 'crm'\ntable = 'customers'\nkey = 'iban'");
    bank.drop("a", TWO, 2);
    let said = bank.site.run("check");
    assert!(said.code == Some(1) && (said.stdout + &said.stderr).contains("has no column `iban`"));
    assert!(cases(&bank.site).is_empty());
}
