//! The demo's flow: it gives made-up accounts their offers, by a decision table.

use std::{fs, io, path::Path};

pub const CONFIG: &str = r#"
[flows.Offers]
select = """
WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 20000)
SELECT id, id * 37 % 9000 AS balance, CASE WHEN id % 4000 = 100 THEN '' ELSE substr('GBFRDE', id % 3 * 2 + 1, 2) END AS country FROM n"""
tolerance = "1%"
steps = [
  { filter = "balance > 1000" },
  { reject_if = "country == ''", reason = "no country" },
  { set = { fee = "round(balance * 0.015, 2)" } },
  { decide = "offers.csv", if_none = "skip" },
]
to = [{ table = "offers", key = "id" }, { file = "out/gold.csv", when = "offer == 'gold'" }]

[schedules.offers]
flow = "Offers"
at_start = true
"#;

pub const TABLE: &str = "CREATE TABLE IF NOT EXISTS offers (id INTEGER PRIMARY KEY, offer TEXT, fee NUMERIC)";

pub fn write_table(folder: &Path) -> io::Result<()> {
    fs::write(
        folder.join("offers.csv"),
        "if country,if balance,then offer\nGB|FR,>= 7500,gold\n,4000..7499,silver\nDE,> 2000,basic\n",
    )
}
