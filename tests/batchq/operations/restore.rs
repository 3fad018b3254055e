//! A database that is put back gives no id a second time.

use std::fs;

use super::*;
use crate::support::{Database, postgres};

const PAY: &str = "[queues.pay]\nhandler = { command = ['true'] }";

fn pay(site: &Site) -> i64 {
    let id = site.json("queue add pay {}")["id"].as_str().unwrap().parse().unwrap();
    site.drain();
    id
}

#[test]
fn a_restored_sqlite_file_moves_its_ids_on_and_returns_to_wal() {
    let site = Site::sqlite();
    site.configure(PAY);
    assert_eq!([pay(&site), pay(&site)], [1, 2]);
    site.ok("backup backup.db");
    fs::copy(site.path("batchq.db"), site.path("cold.db")).unwrap();
    let mut last = pay(&site);
    // Written over the file, it keeps the file's identity.
    for (copy, in_place) in [("cold.db", true), ("backup.db", true), ("backup.db", false), ("cold.db", false)] {
        if !in_place {
            for name in ["batchq.db", "batchq.db.ids"] {
                fs::rename(site.path(name), site.path(&format!("{name}.{last}"))).unwrap();
            }
        }
        fs::copy(site.path(copy), site.path("batchq.db")).unwrap();
        let ids = [pay(&site), pay(&site)];
        assert!(ids[0] > last && ids[1] == ids[0] + 1, "{copy}: {ids:?} after {last}");
        assert_eq!(site.database.column("PRAGMA journal_mode"), ["wal"]);
        site.ok("verify");
        last = ids[1];
    }
}

#[test]
fn a_restored_postgres_dump_moves_its_ids_on() {
    let site = Site::postgres();
    let program = |name| site.program(postgres::find_program(name).to_str().unwrap());
    site.configure(PAY);
    pay(&site);
    assert!(program("pg_dump").args(["-f", "dump.sql", &site.database.url]).status().unwrap().success());
    let mut last = pay(&site);
    assert_eq!(last, 2);
    for _ in 0..2 {
        let restored = Site::on(Database::postgres(postgres::fresh_database()));
        assert!(program("psql").args(["-Xqf", "dump.sql", &restored.database.url]).output().unwrap().status.success());
        restored.configure(PAY);
        restored.write("batchq.key", site.read("batchq.key"));
        let ids = [pay(&restored), pay(&restored)];
        assert!(ids[0] > last && ids[1] == ids[0] + 1, "{ids:?} after {last}");
        last = ids[1];
    }
}
