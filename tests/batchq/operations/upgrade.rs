//! What a release stored must open, whole, in every later one.
//!
//! `tests/fixtures/vN` holds a small database of each kind in format N, its key file, and what the lists printed then. When a
//! release adds a migration, `BATCHQ_WRITE_FIXTURE=1 cargo test every_released_format` adds its folder.
//! None is ever rewritten.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;

use super::*;
use crate::support::{Backend, Visa, postgres::find_program};

const LISTS: [&str; 6] = ["case list", "record list", "dispute list", "failures", "audit", "requeues"];
/// Fields that depend on the present time; and `first_seen`, which a release may take from a ticket or from its attempt.
const PASSING: [&str; 4] = ["waiting", "forecast", "growing", "first_seen"];

pub const WORK: &str = "retention = '100y'
    [queues.work]\nhandler = { sql = 'INSERT INTO done (id) VALUES ($3)' }\nmax_attempts = 1
    [jobs.fix]\nselect = 'SELECT id AS key FROM accounts'\nhandler = { sql = 'INSERT INTO done (id) VALUES ($3)' }
    [listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.Load]\ntable = 'accounts'\nkey = ['id']\n";

pub fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The database's file, and that of what was printed.
fn files(site: &Site) -> [&'static str; 2] {
    if site.database.backend == Backend::Sqlite {
        ["sqlite.db", "sqlite.json"]
    } else {
        ["postgres.sql", "postgres.json"]
    }
}

fn write_fixture(site: &Site) {
    let visa = Visa::start(site, "--items 8 --roles issuer --missing-share 0.25 --queues AWAITING_ACTION_BQ_DISPUTE");
    site.configure(&format!(
        "{WORK}{}queues = ['AWAITING_ACTION_BQ_DISPUTE']\n[queues.visa-issuer]\nmax_attempts = 1",
        visa.connection("issuer")
    ));
    site.ok("dispute import disputes.csv");
    site.database.sql(&format!("{MEND}; CREATE TABLE accounts (id TEXT PRIMARY KEY)"));
    site.write("drop/a.csv", "id\n1\n2\n3");
    let files_listed = "<files><file><name>a.csv</name><recordCount>3</recordCount></file></files>";
    site.write(
        "drop/a.xml",
        format!(
            "<manifest><processType>Load</processType><totalRecordCount>3</totalRecordCount>{files_listed}</manifest>"
        ),
    );
    site.drain();
    site.ok("job create fix --auto-complete when-done --keep-days 36500 --activate");
    site.ok("record retry --failed --limit 1 --yes --reason INC-1");
    site.drain();
    site.ok("job create fix --records 2");
    add_lines(site, "work --key a", "1\n2");
    site.ok("queue stop work --reason INC-2");
    site.ok("queue add work --key 4111111111111111 {\"card\":4012888888881881}");
    site.ok("record hold --key 4111111111111111 --reason INC-3 --yes");
    site.database.sql("UPDATE bq_attempts SET node = 'host:1'; UPDATE bq_audit SET actor = 'operator'");

    let folder = fixtures().join(format!("v{}", site.database.number("SELECT version FROM bq_schema")));
    let printed = folder.join(files(site)[1]);
    assert!(!printed.exists(), "{} is a released format's, and stays as it is", printed.display());
    fs::create_dir_all(&folder).unwrap();
    let mut commands = LISTS.map(String::from).to_vec();
    for (noun, id) in [("case", "id"), ("record", "id"), ("dispute", "visa_case_number")] {
        commands.extend(field(&site.list(format!("{noun} list")), id).iter().map(|id| format!("{noun} show {id}")));
    }
    let lines = commands.into_iter().map(|command| format!("{}\n", json!([command, site.list(command.clone())])));
    fs::write(printed, lines.collect::<String>()).unwrap();
    save(site, &folder);
}

pub fn save(site: &Site, folder: &Path) {
    let database = folder.join(files(site)[0]);
    if site.path("batchq.key").exists() {
        fs::copy(site.path("batchq.key"), database.with_extension("key")).unwrap();
    }
    if site.database.backend == Backend::Sqlite {
        site.ok(["backup", database.to_str().unwrap()]);
    } else {
        let dump = std::process::Command::new(find_program("pg_dump"))
            .args(["--inserts", "--no-owner", &site.database.url])
            .output()
            .unwrap();
        let dump = String::from_utf8(dump.stdout).unwrap();
        let statements =
            dump.lines().filter(|line| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\'));
        fs::write(database, statements.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    }
}

pub fn load(site: &Site, folder: &Path) {
    let database = fs::read(folder.join(files(site)[0])).unwrap();
    if let Ok(key) = fs::read(folder.join(files(site)[0]).with_extension("key")) {
        site.write("batchq.key", key);
    }
    match site.database.backend {
        Backend::Sqlite => drop(site.write("batchq.db", database)),
        Backend::Postgres => drop(site.database.sql(&String::from_utf8(database).unwrap())),
    }
}

/// A later release may add fields.
fn still_holds(then: &Value, now: &Value) -> bool {
    match (then, now) {
        (Value::Object(then), _) => {
            then.iter().all(|(name, then)| PASSING.contains(&name.as_str()) || still_holds(then, &now[name]))
        }
        (Value::Array(then), Value::Array(now)) => {
            then.len() == now.len() && then.iter().zip(now).all(|(then, now)| still_holds(then, now))
        }
        _ => then == now,
    }
}

fn every_released_format_opens_whole_and_its_work_goes_on(first: Site) {
    if std::env::var_os("BATCHQ_WRITE_FIXTURE").is_some() {
        write_fixture(&first);
    }
    let folders: Vec<_> = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path()).collect();
    first.ok("nodes");
    let newest = first.database.number("SELECT version FROM bq_schema");
    assert!(folders.contains(&fixtures().join(format!("v{newest}"))), "format {newest} has no fixture");
    for folder in folders {
        let site = if first.database.backend == Backend::Sqlite { Site::sqlite() } else { Site::postgres() };
        let printed = fs::read(folder.join(files(&site)[1])).unwrap();
        load(&site, &folder);
        // All of its work is stopped or not yet activated, so a node upgrades it and changes nothing else.
        site.configure(WORK);
        let latest_loads = || site.database.sql("SELECT target, number FROM bq_latest_loads");
        let loads = latest_loads();
        site.drain();
        assert_eq!(latest_loads(), loads);
        for line in serde_json::Deserializer::from_slice(&printed).into_iter::<(String, Value)>() {
            let (command, then) = line.unwrap();
            let now = Value::from(site.list(command.clone()));
            assert!(still_holds(&then, &now), "{command}\nthen {then}\nnow {now}");
        }

        site.ok("queue reactivate work");
        site.ok("case activate BJ-2");
        site.drain();
        assert_eq!(site.database.number("SELECT count(*) FROM done"), 3 + 3 + 2);
        site.ok("verify");
    }
}

fn a_newer_database_is_refused(site: Site) {
    site.ok("status");
    site.database.sql("UPDATE bq_schema SET version = version + 1");
    for command in ["record list", "serve --until-idle"] {
        assert!(site.fails(1, command).contains("newer than this batchq"));
    }
}

on_both_databases!(every_released_format_opens_whole_and_its_work_goes_on, a_newer_database_is_refused);
