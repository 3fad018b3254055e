//! Listeners and ingestion cases, from a drop in a folder to the rows in a table.

mod arrival;
mod calls;
mod crashes;
mod done;
mod duplicates;
mod errors;
mod file_listener;
mod flows;
mod gateways;
mod joined;
pub mod mail;
mod operations;
mod pgp;
mod pgp_trust;
mod rejects;
mod renames;
mod repositories;
mod retries;
mod sealed;
mod ssh;
mod stages;
mod trial;
mod types;
mod uploads;
mod volume;
mod waiting;

use std::io::Write;

use serde_json::Value;

use crate::support::{Database, Site};

const CARD: &str = "4111111111111111";
const TWO: &str = "customer_id,name\n1,Ada\n2,Bob\n";

/// A site with the listener `drop` and the flow `Customers`, which loads a table in a second database.
struct Bank {
    site: Site,
    crm: Database,
}

impl Bank {
    /// `listener` and `flow` are more keys of those two sections. More sections may follow the flow's.
    fn new(site: Site, listener: &str, flow: &str) -> Self {
        let bank = Self { crm: site.second_database(), site };
        bank.crm.sql(
            "CREATE TABLE customers (customer_id TEXT PRIMARY KEY, name TEXT, balance NUMERIC, born DATE);
             INSERT INTO customers (customer_id, name) VALUES ('1', 'Old')",
        );
        bank.configure(listener, flow);
        bank
    }

    fn configure(&self, listener: &str, flow: &str) {
        self.site.configure(&format!(
            "node_timeout = '2s'\n[access_groups.crm]\ndatabase = '{}'\n\
             [listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\npoll = '100ms'\n{listener}\n\
             [flows.Customers]\naccess_group = 'crm'\ntable = 'customers'\nkey = ['customer_id']\n{flow}",
            self.crm.url
        ));
    }

    /// Drops `NAME.csv`, then `NAME.xml`, which says that it has `count` records.
    fn drop(&self, name: &str, rows: impl AsRef<[u8]>, count: usize) {
        self.site.write(&format!("drop/{name}.csv"), rows);
        self.site.write(&format!("drop/{name}.xml"), manifest("Customers", &[(&format!("{name}.csv"), count)]));
    }

    fn customers(&self) -> Vec<String> {
        self.crm.column("SELECT customer_id || '=' || coalesce(name, 'NULL') FROM customers ORDER BY customer_id")
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(self.customers(), ["1=Old"]);
    }
}

pub fn manifest(process_type: &str, files: &[(&str, usize)]) -> String {
    let total: usize = files.iter().map(|(_, count)| count).sum();
    let entry =
        |(name, count): &(&str, usize)| format!("<file><name>{name}</name><recordCount>{count}</recordCount></file>");
    let files: String = files.iter().map(entry).collect();
    format!(
        "<manifest><processType>{process_type}</processType><totalRecordCount>{total}</totalRecordCount>\
         <files>{files}</files></manifest>"
    )
}

/// A site whose listener `in` loads each file through the flow `Load` into its own table `t`.
fn loading(site: &Site, columns: &str, listener: &str, flow: &str) {
    site.database.sql(&format!("CREATE TABLE IF NOT EXISTS t ({columns})"));
    std::fs::create_dir_all(site.path("in")).unwrap();
    site.configure(&format!(
        "node_timeout = '2s'\n[listeners.in]\nkind = 'file'\nfolder = 'in'\nflow = 'Load'\nsettle = '10ms'\npoll = '100ms'\n{listener}\n[flows.Load]\n{flow}"
    ));
}

/// Sends that listener a file, and lets a node deal with it.
fn send(site: &Site, name: &str, bytes: impl AsRef<[u8]>) {
    site.write(&format!("in/{name}"), bytes);
    site.drain();
}

/// Each row of a select, with its values joined by `|`.
fn rows(site: &Site, select: &str) -> Vec<String> {
    site.database.sql(select).iter().map(|row| row.join("|")).collect()
}

/// Each of a case's rejects as its line and its reason, by line.
fn rejects(case: &Value) -> Vec<(i64, &str)> {
    let rejects = case["rejects"].as_array().unwrap().iter();
    let mut rejects =
        Vec::from_iter(rejects.map(|reject| (reject["line"].as_i64().unwrap(), reject["reason"].as_str().unwrap())));
    rejects.sort_unstable();
    rejects
}

fn many_customers(count: usize) -> String {
    (1..=count).fold("customer_id,name\n".into(), |text, id| text + &format!("{id},Name {id}\n"))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Newest first.
fn cases(site: &Site) -> Vec<Value> {
    site.list("case list --kind ingest")
}

/// The case that a file opened, in full.
#[track_caller]
fn case(site: &Site, file: &str) -> Value {
    let cases = cases(site);
    let case = cases.iter().find(|case| case["name"].as_str().unwrap().ends_with(&format!("/{file}")));
    site.json(format!("case show {}", id(case.unwrap_or_else(|| panic!("no case for {file}: {cases:?}")))))
}

fn id(case: &Value) -> &str {
    case["id"].as_str().unwrap()
}

#[track_caller]
fn completed(site: &Site, file: &str) -> Value {
    let case = case(site, file);
    assert_eq!((&case["status"], &case["error"]), (&"Resolved-Completed".into(), &Value::Null), "{case}");
    case
}

#[track_caller]
fn failed(site: &Site, file: &str, cause: &str) -> Value {
    let case = case(site, file);
    assert!(case["status"] == "Resolved-Failed" && case["error"].as_str().unwrap().contains(cause), "{cause}: {case}");
    case
}

/// What `status` advises for a failed case.
#[track_caller]
fn remedy(site: &Site, case: &str) -> String {
    let status: Value = serde_json::from_str(&site.run("status --json").stdout).unwrap();
    let mut items = status["attention"].as_array().unwrap().iter();
    let item = items.find(|item| item["rule"] == "case-failed" && item["subject"] == case);
    item.unwrap_or_else(|| panic!("no item for {case}: {status}"))["remedy"].as_str().unwrap().into()
}

/// Also runs the command that it advises instead.
#[track_caller]
fn assert_advises_no_retry(site: &Site, case: &str, why: &str) {
    let remedy = remedy(site, case);
    assert!(remedy.contains(why) && !remedy.contains("retry"), "{remedy}");
    site.ok(remedy.split_once("batchq ").unwrap().1);
}

/// The latest run of a stage: rows read, rejected, inserted, updated and deleted.
#[track_caller]
fn counts(case: &Value, stage: &str) -> [i64; 5] {
    let run = case["stages"].as_array().unwrap().iter().rfind(|run| run["stage"] == stage).unwrap();
    ["read", "rejected", "inserted", "updated", "deleted"].map(|count| run[count].as_i64().unwrap())
}

/// The files in a folder, without its folders.
fn files_in(site: &Site, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(site.path(folder)).into_iter().flatten().map(Result::unwrap);
    let mut names: Vec<_> =
        entries.filter(|entry| entry.path().is_file()).map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
