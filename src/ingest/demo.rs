//! Sample drops for the demo: one that loads, and one that fails on its count.

use std::path::Path;
use std::{fs, io};

/// The part of `batchq.toml` that serves the drops.
pub const CONFIG: &str = r#"
[listeners.customer-drop]
kind = "manifest"
folder = "drop"
poll = "2s"

[flows.CustomerIngestion]
table = "customers"
key = ["customer_id"]
"#;

/// The table that they load, in batchq's own database.
pub const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS customers (customer_id TEXT PRIMARY KEY, name TEXT, country TEXT, since DATE)";

/// Writes the drops under the folder that holds the configuration.
pub fn write_drops(folder: &Path) -> io::Result<()> {
    let drop = folder.join("drop");
    fs::create_dir_all(drop.join("eu"))?;
    write(&drop, "customers", &[("customers_1.csv", 1, 700, 700), ("eu/customers_2.csv", 701, 600, 600)])?;
    write(&drop, "late_customers", &[("late_customers.csv", 1301, 247, 250)])
}

/// Each file has a name, a first customer, the records that it holds and the records that the manifest claims.
fn write(drop: &Path, manifest: &str, files: &[(&str, usize, usize, usize)]) -> io::Result<()> {
    let mut entries = String::new();
    for &(name, first, held, claimed) in files {
        let row = |n: usize| {
            format!("{n:07},Customer {n},{},2025-{:02}-{:02}\n", ["GB", "FR", "DE"][n % 3], n % 12 + 1, n % 28 + 1)
        };
        let rows: String = (first..first + held).map(row).collect();
        fs::write(drop.join(name), format!("customer_id,name,country,since\n{rows}"))?;
        entries += &format!("    <file><name>{name}</name><recordCount>{claimed}</recordCount></file>\n");
    }
    let total: usize = files.iter().map(|file| file.3).sum();
    let text = format!(
        "<manifest>\n  <processType>CustomerIngestion</processType>\n  <totalRecordCount>{total}</totalRecordCount>\n  \
         <files>\n{entries}  </files>\n</manifest>\n"
    );
    fs::write(drop.join(format!("{manifest}.xml")), text)
}
