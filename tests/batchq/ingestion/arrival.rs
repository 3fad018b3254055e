//! Waiting for files, and the order of cases.

use serde_json::json;

use super::*;
use crate::support::wait_until;

on_both_databases!(
    a_case_waits_for_its_tokens,
    a_manifest_that_is_being_uploaded_is_waited_for,
    cases_for_one_table_load_in_the_order_they_arrived,
    several_nodes_open_one_case_for_each_manifest,
    a_stopped_listener_opens_no_case,
    a_stopped_case_loads_once_it_is_reactivated,
);

fn a_case_waits_for_its_tokens(site: Site) {
    let bank = Bank::new(site, "tokens = true", "");
    let site = &bank.site;
    site.write("drop/a.csv", TWO);
    site.write("drop/m.xml", manifest("Customers", &[("a.csv", 2), ("b.csv", 1)]));
    site.drain();
    assert_eq!(case(site, "m.xml")["awaited"], json!(["a.csv.tok", "b.csv", "b.csv.tok"]));

    site.write("drop/a.tok", "");
    site.write("drop/b.csv", "customer_id\n3\n");
    site.drain();
    assert_eq!(case(site, "m.xml")["awaited"], json!(["b.csv.tok"]));
    bank.assert_untouched();

    site.write("drop/b.csv.tok", "");
    site.drain();
    assert_eq!(completed(site, "m.xml")["awaited"], json!([]));
    assert_eq!(bank.customers().len(), 3);
    assert!(files_in(site, "drop").is_empty());
}

fn a_manifest_that_is_being_uploaded_is_waited_for(site: Site) {
    let bank = Bank::new(site, "", "");
    bank.site.write("drop/a.xml", &manifest("Customers", &[("a.csv", 2)])[..70]);
    bank.site.drain();
    assert_eq!(case(&bank.site, "a.xml")["status"], "Open-Active");
    bank.drop("a", TWO, 2);
    bank.site.drain();
    completed(&bank.site, "a.xml");
    assert_eq!(cases(&bank.site).len(), 1);
}

fn cases_for_one_table_load_in_the_order_they_arrived(site: Site) {
    let bank =
        Bank::new(site, "tokens = true", "[flows.Other]\naccess_group = 'crm'\ntable = 'other'\nkey = 'customer_id'");
    let site = &bank.site;
    bank.crm.sql("CREATE TABLE other (customer_id TEXT, name TEXT)");
    for (age, name) in [(30, "z"), (20, "y"), (10, "x")] {
        bank.drop(name, format!("customer_id,name\n1,{name}\n"), 1);
        let manifest = std::fs::File::open(site.path(&format!("drop/{name}.xml"))).unwrap();
        manifest.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(age)).unwrap();
    }
    site.write("drop/other.csv", TWO);
    site.write("drop/other.xml", manifest("Other", &[("other.csv", 2)]));
    for token in ["drop/y.tok", "drop/x.tok", "drop/other.tok"] {
        site.write(token, "");
    }
    site.drain();
    completed(site, "other.xml");
    bank.assert_untouched();
    assert!(case(site, "y.xml")["awaited"][0].as_str().unwrap().contains(id(&case(site, "z.xml"))));

    site.ok(format!("case cancel {} --yes", id(&case(site, "y.xml"))));
    site.write("drop/z.tok", "");
    site.drain();
    completed(site, "z.xml");
    assert_eq!(case(site, "y.xml")["status"], "Resolved-Cancelled");
    assert_eq!(bank.customers(), ["1=x"]);
    assert!(files_in(site, "drop").is_empty());
}

fn several_nodes_open_one_case_for_each_manifest(site: Site) {
    let bank = Bank::new(site, "", "");
    bank.site.write("drop/.keep", "");
    let _nodes = [(); 3].map(|()| bank.site.spawn("serve"));
    (10..22).for_each(|n| bank.drop(&format!("f{n}"), format!("customer_id,name\n1,{n}\n"), 1));
    wait_until("every load", || bank.site.list("case list --status Resolved-Completed").len() >= 12);
    bank.site.drain();
    assert_eq!((cases(&bank.site).len(), bank.customers()), (12, vec!["1=21".to_owned()]));
}

fn a_stopped_listener_opens_no_case(site: Site) {
    let bank = Bank::new(site, "", "");
    bank.drop("a", TWO, 2);
    bank.site.ok("listener stop drop");
    bank.site.drain();
    assert_eq!(bank.site.json("listener list")["status"], "Stopped");
    bank.site.ok("listener reactivate drop");

    let hour = |offset| (chrono::Utc::now() + chrono::TimeDelta::hours(offset)).format("%H:%M");
    bank.configure(&format!("off_hours = '{}-{}'", hour(-1), hour(1)), "");
    bank.site.drain();
    assert_eq!(bank.site.json("listener list")["status"], "Off-hours");
    assert!(cases(&bank.site).is_empty());

    bank.configure("", "");
    bank.site.drain();
    completed(&bank.site, "a.xml");
}

fn a_stopped_case_loads_once_it_is_reactivated(site: Site) {
    let bank = Bank::new(site, "tokens = true", "");
    bank.drop("a", TWO, 2);
    bank.site.drain();
    bank.site.ok("case stop IN-1");
    bank.site.write("drop/a.tok", "");
    bank.site.drain();
    bank.assert_untouched();
    bank.site.ok("case reactivate IN-1");
    bank.site.drain();
    completed(&bank.site, "a.xml");
}

#[test]
fn a_folder_that_cannot_be_read_needs_attention() {
    let bank = Bank::new(Site::sqlite(), "", "");
    bank.site.drain();
    assert!(bank.site.json("listener list")["error"].as_str().unwrap().contains("drop"));
    assert!(bank.site.run("status").stdout.contains("drop"));
    bank.drop("a", TWO, 2);
    bank.site.drain();
    assert_eq!(bank.site.json("listener list")["error"], Value::Null);
}
