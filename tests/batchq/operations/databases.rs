//! The databases, as banks run them.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{
    Database, assert_has,
    postgres::{Server, free_port},
    wait_until,
};

on_both_databases!(a_read_only_session_creates_nothing);

fn a_read_only_session_creates_nothing(site: Site) {
    for _ in 0..2 {
        site.fails(3, "--read-only status");
    }
    assert!(!site.path("batchq.db").exists());
}

#[test]
fn a_role_that_does_not_see_the_installation_makes_no_second_one() {
    let server = Server::start();
    let admin = Database::postgres(server.create_database());
    admin.sql("CREATE SCHEMA batchq; CREATE ROLE ops LOGIN PASSWORD 'ops'; CREATE SCHEMA ops AUTHORIZATION ops");
    let site = Site::on(admin.clone());
    site.drain();
    let theirs = format!("postgres://ops:ops@{}", admin.url.split_once('@').unwrap().1);
    for command in ["--read-only status", "status"] {
        assert_has(site.fails(3, format!("{command} --database {theirs}")), &["schema batchq"]);
    }
    assert_eq!(admin.number("SELECT count(*) FROM pg_class WHERE relname = 'bq_schema'"), 1);

    admin.sql("GRANT USAGE ON SCHEMA batchq TO ops; GRANT SELECT ON ALL TABLES IN SCHEMA batchq TO ops");
    site.ok(format!("status --database {theirs}?options=-csearch_path%3Dbatchq"));
}

#[test]
fn a_database_that_is_not_utf_8_is_refused() {
    let server = Server::start();
    let admin = Database::postgres(server.create_database());
    admin.sql("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
    let url = format!("{}/latin", admin.url.rsplit_once('/').unwrap().0);
    assert_has(Site::on(Database::postgres(url)).fails(1, "serve --until-idle"), &["LATIN1", "UTF-8"]);
}

#[test]
fn an_option_that_cannot_be_followed_is_refused_by_name() {
    let site = Site::sqlite();
    for (url, name) in [
        ("postgres://127.0.0.1:1/db?sslcrl=x", "sslcrl"),
        ("postgres://127.0.0.1:1/db?channel_binding=require", "channel_binding"),
        ("postgres://127.0.0.1:1/db?target_session_attrs=best", "target_session_attrs"),
        ("sqlite://batchq.db?mode=ro", "mode=ro"),
    ] {
        assert_has(site.fails(2, ["nodes", "--database", url]), &[name]);
    }
}

#[test]
fn hosts_are_tried_in_turn_and_the_servers_certificate_is_checked() {
    let server = Server::start();
    let site = Site::on(Database::postgres(server.create_database()));
    let data = std::path::PathBuf::from(&site.database.column("SHOW data_directory")[0]);
    let [ours, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());
    let owner = data.metadata().map(|facts| std::os::unix::fs::MetadataExt::uid(&facts)).unwrap();
    for (name, pem) in [("server.crt", ours.cert.pem()), ("server.key", ours.signing_key.serialize_pem())] {
        std::fs::write(data.join(name), pem).unwrap();
        std::fs::set_permissions(data.join(name), std::fs::Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::chown(data.join(name), Some(owner), None).unwrap();
    }
    site.write("ours.pem", ours.cert.pem());
    site.write("other.pem", other.cert.pem());
    site.database.sql("ALTER SYSTEM SET ssl = on");
    site.database.sql("SELECT pg_reload_conf()::text");
    wait_until("TLS", || site.database.column("SHOW ssl") == ["on"]);

    let by_number = &site.database.url;
    let by_name = by_number.replace("127.0.0.1", "localhost");
    let second = by_name.replace('@', &format!("@127.0.0.1:{},", free_port()));
    for (url, refusal) in [
        (format!("{by_number}?sslmode=require"), None),
        (format!("{by_number}?sslmode=require&sslrootcert=ours.pem"), None),
        (format!("{by_number}?sslmode=require&sslrootcert=other.pem"), Some("certificate")),
        (format!("{by_number}?sslmode=verify-full&sslrootcert=ours.pem"), Some("certificate")),
        (format!("{by_name}?sslrootcert=system"), Some("certificate")),
        (format!("{second}?sslmode=verify-full&sslrootcert=ours.pem&target_session_attrs=read-write"), None),
        (format!("{second}?target_session_attrs=prefer-standby"), None),
        (format!("{second}?target_session_attrs=standby"), Some("not standby")),
    ] {
        let output = site.run(["nodes", "--database", &url]);
        assert_eq!(output.code, Some(refusal.map_or(0, |_| 1)), "{url}: {}", output.stderr);
        assert_has(output.stderr, refusal.as_slice());
    }
}

#[test]
fn slow_statements_hold_up_neither_the_engine_nor_another_queue() {
    let site = Site::postgres();
    site.configure(
        "[queues.slow]\nthreads = 30\nhandler = { sql = 'SELECT pg_advisory_xact_lock_shared(7)' }
         [queues.quick]\nhandler = { sql = 'SELECT 1' }\n[queues.run]\nhandler = { command = ['true'] }",
    );
    let mut holder = site.database.connect();
    holder.sql("SELECT pg_advisory_lock(7)::text");
    let _node = site.serve();
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    let mut added = 0;
    wait_until("twenty slow statements", || {
        site.ok("queue add slow {}");
        added += 1;
        site.database.number(waiting) >= 20 && added > 30
    });
    site.ok("queue add quick {}");
    site.ok("queue add run {}");
    site.wait_for_records(2, "Completed");
    drop(holder);
    site.wait_for_records(added + 2, "Completed");
}

/// Each payment is within the limit by itself, and both read the total before either is written.
#[test]
fn statements_run_at_the_databases_own_isolation_level() {
    for elsewhere in [true, false] {
        let site = Site::postgres();
        let bank = if elsewhere { site.second_database() } else { site.database.clone() };
        bank.set_default("default_transaction_isolation = serializable");
        bank.sql("CREATE TABLE paid (amount INT)");
        site.configure(&format!(
            "[access_groups.bank]\ndatabase = '{}'\n[queues.pay]\naccess_group = 'bank'\nthreads = 2\nmax_attempts = 1
             handler = {{ sql = 'INSERT INTO paid SELECT 60 FROM pg_advisory_xact_lock_shared(7) WHERE (SELECT count(*) FROM paid) = 0' }}",
            bank.url
        ));
        let mut holder = bank.connect();
        holder.sql("SELECT pg_advisory_lock(7)::text");
        let _node = site.serve();
        let waiting =
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
        for count in 1..=2 {
            site.ok("queue add pay {}");
            wait_until("the payment to start", || bank.number(waiting) == count);
        }
        drop(holder);
        site.wait_for_records(0, "In-progress");
        assert_eq!(bank.number("SELECT count(*) FROM paid"), 1);
        site.wait_for_records(1, "Skipped");
        assert_eq!(site.database.number("SELECT count(*) FROM bq_attempts"), 0);
    }
}

#[test]
fn an_access_groups_database_that_is_read_only_charges_nothing() {
    let site = Site::postgres();
    let crm = site.second_database();
    crm.sql(MEND);
    crm.set_default("default_transaction_read_only = on");
    site.configure(&format!(
        "node_timeout = '2s'\n[access_groups.crm]\ndatabase = '{}'\n{BROKEN_QUEUE}access_group = 'crm'",
        crm.url
    ));
    site.ok("queue add work {}");
    let _node = site.serve();
    site.needs_attention(&["node-trouble", "read-only"]);
    crm.set_default("default_transaction_read_only = off");
    site.wait_for_records(1, "Completed");
    assert_eq!(site.json("record list")["attempts"], 1);
}

#[test]
fn check_says_that_sqlites_foreign_keys_are_enforced() {
    let site = Site::sqlite();
    let crm = site.second_database();
    crm.sql(MEND);
    site.configure(&format!("[access_groups.crm]\ndatabase = '{}'", crm.url));
    assert_has(site.ok("check"), &["foreign keys are enforced"]);
}
