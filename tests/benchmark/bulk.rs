//! Ingestion and Batch Jobs.

use std::{fmt::Write, process::Command};

use crate::{
    baselines, record,
    rig::{self, numbers, seconds},
    support::{Backend, Gpg, Sshd},
};

const COLUMNS: [&str; 9] = ["id", "name", "email", "street", "city", "postcode", "country", "segment", "note"];

fn customers(rows: usize) -> String {
    let mut file = COLUMNS.join(",");
    for row in 0..rows {
        let (house, district) = (row % 300, row % 29);
        write!(file, "\nC{row:08},Customer {row},c{row}@example.com,{house} High Street,Leeds,LS{district} 4AB,GB,retail,since 2020").unwrap();
    }
    file + "\n"
}

fn upsert() -> String {
    let updates = COLUMNS.map(|column| format!("{column} = excluded.{column}"))[1..].join(", ");
    format!("INSERT INTO plain SELECT * FROM staging WHERE true ON CONFLICT (id) DO UPDATE SET {updates}")
}

/// A signed and encrypted file on an SFTP server, against `sftp`, `gpg -d` and `\copy` in turn: straight into the table,
/// and with an upsert, as batchq does it.
pub fn sealed(backend: Backend, rounds: usize) {
    const ROWS: usize = 1_000_000;
    for _ in (0..rounds).filter(|_| backend == Backend::Postgres) {
        let (site, sshd, gpg) = (rig::site(backend), Sshd::start(), Gpg::start());
        let (columns, repository) =
            (COLUMNS.map(|column| format!("{column} TEXT")).join(", "), sshd.repository(&site, sshd.port));
        site.database.sql(
            &["customers", "plain"]
                .map(|table| format!("CREATE TABLE {table} ({columns}, PRIMARY KEY (id));"))
                .concat(),
        );
        sshd.put("daily/customers.csv.pgp", gpg.run("-se -u partner -r bank", customers(ROWS)));
        site.write("bank.asc", gpg.run("--export-secret-keys bank", ""));
        site.write("partner.asc", gpg.run("--export partner", ""));
        site.write("passphrase", Gpg::PASSPHRASE);
        let run = |command: &mut Command| {
            assert!(command.current_dir(site.path("")).output().unwrap().status.success(), "{command:?}")
        };
        run(Command::new("chmod").args(["600", "client_key"]));
        rig::settle(&site);
        let fetched = seconds(|| {
            let (port, file) = (sshd.port.to_string(), "partner@127.0.0.1:daily/customers.csv.pgp");
            run(Command::new("sftp").args([
                "-F",
                "none",
                "-i",
                "client_key",
                "-o",
                "UserKnownHostsFile=known_hosts",
                "-P",
                &port,
                file,
                "sealed",
            ]));
            run(gpg.command().args(["-o", "opened", "-d", "sealed"]));
        });
        let loaded = |statements: &[&str]| {
            site.database.sql("TRUNCATE plain");
            rig::settle(&site);
            let statements = statements.iter().flat_map(|statement| ["-c", statement]);
            fetched + seconds(|| run(Command::new("psql").args(["-Xq", &site.database.url]).args(statements)))
        };
        let plain = loaded(&["\\copy plain FROM 'opened' CSV HEADER"]);
        let upserted =
            loaded(&["CREATE TEMP TABLE staging (LIKE plain)", "\\copy staging FROM 'opened' CSV HEADER", &upsert()]);

        site.configure(&format!(
            "[listeners.drop]\nkind = 'file'\nrepository = 'partner'\nfolder = 'daily'\nflow = 'Load'\nsettle = '1ms'\n\
             decrypt = {{ key_file = 'bank.asc', password_file = 'passphrase', signed_by = 'partner.asc' }}\n\
             [flows.Load]\ntable = 'customers'\nkey = ['id']\n{repository}"
        ));
        rig::settle(&site);
        let (took, memory) = rig::run_until_idle(&site);
        assert_eq!(
            site.database.column("SELECT count(*) FROM customers UNION SELECT count(*) FROM plain"),
            [ROWS.to_string()]
        );
        record(backend, "A million rows over SFTP with PGP", "s", took, plain);
        record(backend, "The same, against those and an upsert", "s", took, upserted);
        record(backend, "Its memory, against the limit", "MiB", memory, 100.0);
    }
}

pub fn ingest(backend: Backend, rounds: usize) {
    for rows in std::iter::repeat_n([1_000_000, 100_000], rounds).flatten() {
        let site = rig::site(backend);
        let data = site.write("drop/customers.csv", customers(rows));
        let columns = COLUMNS.map(|column| format!("{column} TEXT")).join(", ");
        site.database.sql(
            &["customers", "plain"]
                .map(|table| format!("CREATE TABLE {table} ({columns}, PRIMARY KEY (id));"))
                .concat(),
        );

        let staging = format!("CREATE TEMP TABLE staging ({columns})");
        let upsert = upsert();
        let mut plain = Command::new(if backend == Backend::Sqlite { "sqlite3" } else { "psql" });
        match backend {
            Backend::Sqlite => plain.arg(site.path("batchq.db")).args([
                ".timeout 10000".into(),
                staging,
                format!(".import --csv --skip 1 {} staging", data.display()),
                upsert,
            ]),
            Backend::Postgres => {
                let copy = format!("\\copy staging FROM '{}' CSV HEADER", data.display());
                plain.args(["-Xq", &site.database.url, "-c", &staging, "-c", &copy, "-c", &upsert])
            }
        };
        rig::settle(&site);
        let plain = seconds(|| assert!(plain.status().unwrap().success()));

        site.configure(
            "[listeners.drop]\nkind = 'manifest'\nfolder = 'drop'\n[flows.Load]\ntable = 'customers'\nkey = ['id']",
        );
        site.write(
            "drop/customers.xml",
            format!(
                "<manifest><processType>Load</processType><totalRecordCount>{rows}</totalRecordCount>
                 <files><file><name>customers.csv</name><recordCount>{rows}</recordCount></file></files></manifest>"
            ),
        );
        rig::settle(&site);
        let (took, _) = rig::run_until_idle(&site);
        assert_eq!(
            site.database.column("SELECT count(*) FROM customers UNION SELECT count(*) FROM plain"),
            [rows.to_string()]
        );
        record(backend, &format!("Ingest {rows} rows"), "s", took, plain);
    }
}

pub fn job(backend: Backend, rounds: usize) {
    const FIX: &str = "UPDATE accounts SET fixes = fixes + 1 WHERE id = CAST($1 AS BIGINT)";
    for rows in std::iter::repeat_n([200_000, 20_000], rounds).flatten() {
        let site = rig::site(backend);
        site.database.sql(&format!(
            "CREATE TABLE accounts (id BIGINT PRIMARY KEY, fixes BIGINT); {} INSERT INTO accounts SELECT i, 0 FROM n",
            numbers(rows)
        ));
        rig::settle(&site);
        let plain = seconds(|| baselines::repeat(&site.database, FIX, (1..=rows).map(|id| id.to_string()), 500));

        site.configure(&format!(
            "[jobs.fix]\nselect = 'SELECT id AS key FROM accounts'\nhandler = {{ sql = '{FIX}' }}"
        ));
        site.ok("job create fix --records 500 --auto-complete when-done --activate");
        rig::settle(&site);
        let (took, _) = rig::run_until_idle(&site);
        assert_eq!(site.database.number("SELECT count(*) FROM accounts WHERE fixes = 2"), rows as i64);
        record(backend, &format!("Batch Job of {rows} rows"), "s", took, plain);
    }
}
