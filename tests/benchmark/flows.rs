//! Data flows: a batch run against a plain ingestion, and real time against a plain SQL queue.

use std::{fs::File, io::BufWriter, io::Write};

use crate::{record, rig, support::Backend};

const STEPS: &str = r#"types = { balance = "decimal" }
steps = [{ filter = "balance >= 0" }, { set = { fee = "round(balance * 0.015, 2)" } }, { decide = "offers.csv" }]"#;

/// The seconds and the peak MiB.
fn load(backend: Backend, rows: usize, steps: &str) -> (f64, f64) {
    let site = rig::site(backend);
    let mut file = BufWriter::new(File::create(site.write("drop/customers.csv", "")).unwrap());
    writeln!(file, "id,name,email,street,city,postcode,country,segment,balance").unwrap();
    for row in 0..rows {
        let (country, balance) = (["GB", "FR", "DE", "ES"][row % 4], row * 37 % 500_000);
        let address = format!("{} High Street,Leeds,LS{} 4AB,{country}", row % 300, row % 29);
        writeln!(
            file,
            "C{row:08},Customer {row},c{row}@example.com,{address},retail,{}.{:02}",
            balance / 100,
            balance % 100
        )
        .unwrap();
    }
    // A file that is open for writing is not taken.
    drop(file.into_inner().unwrap());
    let rule = |at: usize| {
        format!("{},[{}..{}),offer {at}\n", ["GB", "FR", "DE", "ES"][at % 4], at / 4 * 1000, at / 4 * 1000 + 1000)
    };
    site.write("offers.csv", "if country,if balance,then offer\n".to_owned() + &(0..20).map(rule).collect::<String>());
    site.database.sql(
        "CREATE TABLE customers (id TEXT PRIMARY KEY, name TEXT, email TEXT, street TEXT, city TEXT, postcode TEXT,
         country TEXT, segment TEXT, balance NUMERIC, fee NUMERIC, offer TEXT)",
    );
    site.configure(&format!(
        "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.Load]\ntable = 'customers'\nkey = ['id']\n{steps}"
    ));
    site.write(
        "drop/customers.xml",
        format!(
            "<manifest><processType>Load</processType><totalRecordCount>{rows}</totalRecordCount>
             <files><file><name>customers.csv</name><recordCount>{rows}</recordCount></file></files></manifest>"
        ),
    );
    rig::settle(&site);
    let figures = rig::run_until_idle(&site);
    let counted = if steps.is_empty() { "id" } else { "offer" };
    assert_eq!(site.database.number(&format!("SELECT count({counted}) FROM customers")), rows as i64);
    figures
}

pub fn batch(backend: Backend, rounds: usize) {
    for _ in 0..rounds {
        let [flow, plain] = [STEPS, ""].map(|steps| load(backend, 1_000_000, steps));
        record(backend, "A million rows through a flow", "s", flow.0, plain.0);
        record(backend, "Its peak memory", "MiB", flow.1, plain.1);
    }
}

pub fn memory(backend: Backend, _: usize) {
    let [many, few] = [10_000_000, 1_000_000].map(|rows| load(backend, rows, STEPS).1);
    record(backend, "A flow's peak memory at ten times the rows", "MiB", many, few);
}

pub fn real_time(backend: Backend, rounds: usize) {
    const COUNT: usize = 100_000;
    let event = |id: usize| {
        let at = format!("2026-03-24T{:02}:{:02}:{:02}Z", id / 7200, id / 120 % 60, id / 2 % 60);
        format!("{{\"id\":{id},\"card\":{},\"amount\":10.50,\"at\":\"{at}\"}}\n", id * 7 % 1000)
    };
    for _ in 0..rounds {
        let [flow, plain] = ["{ flow = 'F' }", "{ sql = 'INSERT INTO done (id) VALUES (CAST($1 AS BIGINT))' }"].map(|handler| {
            let site = rig::site(backend);
            site.database.sql("CREATE TABLE done (id BIGINT, seen BIGINT, total NUMERIC)");
            site.configure(&format!(
                "[queues.q]\nhandler = {handler}\n[flows.F]\nto = [{{ table = 'done' }}]
                 steps = [{{ window = {{ by = 'card', last = '1h', time = 'at', count = 'seen', sum = {{ total = 'amount' }} }} }}]"
            ));
            assert_eq!(site.add_lines("q --key-field card", (0..COUNT).map(event).collect::<String>()).wait().code, Some(0));
            rig::settle(&site);
            let (took, _) = rig::run_until_idle(&site);
            assert_eq!(site.database.number("SELECT count(*) FROM done WHERE coalesce(seen, 1) BETWEEN 1 AND 8"), COUNT as i64);
            COUNT as f64 / took
        });
        record(backend, "Records through a flow with a window", "/s", flow, plain);
    }
}
