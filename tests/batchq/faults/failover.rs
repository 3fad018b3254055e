//! PostgreSQL's primary goes, or turns read-only, under load. The same processes must finish the work.

use std::path::{Path, PathBuf};

use super::load::Load;
use crate::support::postgres::{Server, find_program, free_port, unprivileged};
use crate::support::{Database, Process, Site, wait_until};

fn run(folder: &Path, program: &str, arguments: &[&str]) {
    let ended = Process::spawn(unprivileged(&find_program(program), folder).args(arguments)).wait();
    assert_eq!(ended.code, Some(0), "{program}: {ended:?}");
}

/// A streaming replica, which is a child of the test.
struct Standby {
    database: Database,
    port: u16,
    process: Process,
}

impl Standby {
    fn of(primary: &Database, folder: &Path) -> Self {
        let (port, mut url) = (free_port(), url::Url::parse(&primary.url).unwrap());
        run(folder, "pg_basebackup", &["-D", "standby", "-R", "--no-sync", "--checkpoint=fast", "-d", &primary.url]);
        let mut server = unprivileged(&find_program("postgres"), folder);
        let process = Process::spawn(server.args(["-D", "standby", "-p", &port.to_string()]));
        wait_until("the standby", || {
            primary.number("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'") == 1
        });
        url.set_port(Some(port)).unwrap();
        Self { database: Database::postgres(url.into()), port, process }
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        self.process.signal(nix::sys::signal::Signal::SIGQUIT);
        wait_until("the standby to end", || !self.process.is_running());
    }
}

fn primary() -> (Server, Site, PathBuf) {
    let server = Server::start();
    let database = Database::postgres(server.create_database());
    let folder = Path::new(&database.column("SHOW data_directory")[0]).parent().unwrap().to_owned();
    (server, Site::on(database), folder)
}

fn both(primary: &Database, standby: &Standby) -> String {
    primary.url.replace('@', &format!("@127.0.0.1:{},", standby.port)) + "?target_session_attrs=read-write"
}

#[test]
fn a_fail_over_to_a_synchronous_replica_loses_nothing() {
    let (_server, site, folder) = primary();
    let mut load = Load::new(site, 2, "--latency 5ms", "");
    let (old, standby) = (load.database.clone(), Standby::of(&load.database, &folder));
    old.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    old.sql("SELECT pg_reload_conf()::text");
    wait_until("it to be synchronous", || old.column("SELECT sync_state FROM pg_stat_replication") == ["sync"]);
    let nodes = [(); 2].map(|()| load.spawn(["serve", "--database", &both(&old, &standby)]));
    wait_until("the nodes", || load.list("nodes").len() == 2);

    load.feed();
    assert!(!load.is_done());
    run(&folder, "pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    run(&folder, "pg_ctl", &["promote", "-D", "standby"]);
    load.move_to(standby.database.clone());
    load.wait();
    load.feed();
    load.wait();
    assert_eq!(nodes.map(|node| node.stop().code), [Some(0); 2]);
    load.drain();
    load.assert_nothing_lost();
    load.report("a fail-over");
}

/// The replica knows of the first record's claim, but of neither its end nor the later records.
#[test]
fn a_replica_that_was_behind_gives_no_id_again_and_strands_no_claim() {
    let (_server, site, folder) = primary();
    site.configure(
        "node_timeout = '2s'\n[queues.pay]\nhandler = { command = ['sh', '-c', 'cat >>calls; until [ -e go ]; do sleep 0.05; done'] }",
    );
    site.ok("queue add pay 0");
    let standby = Standby::of(&site.database, &folder);
    let url = both(&site.database, &standby);
    let _node = site.spawn(["serve", "--database", &url]);
    wait_until("the claim", || standby.database.number("SELECT count(*) FROM bq_tickets WHERE state = 'running'") == 1);
    run(&folder, "pg_ctl", &["restart", "-D", "data", "-m", "fast", "-l", "log", "-o", "-c max_wal_senders=0"]);
    site.write("go", "");
    site.add_lines("pay", "1\n".repeat(100)).wait();
    site.wait_for_records(101, "Completed");

    run(&folder, "pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    run(&folder, "pg_ctl", &["promote", "-D", "standby"]);
    let id =
        site.json(["queue", "add", "pay", "2", "--database", &url])["id"].as_str().unwrap().parse::<i64>().unwrap();
    assert!(id > 101, "{id}");
    wait_until("both", || standby.database.number("SELECT count(*) FROM bq_tickets WHERE state = 'completed'") == 2);
}

#[test]
fn a_server_that_turns_read_only_is_an_outage() {
    let site = Site::postgres();
    let mut load = Load::new(site, 1, "--latency 20ms", "");
    let node = load.serve();
    load.feed();
    load.database.set_default("default_transaction_read_only = on");
    load.database.sql(
        "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'batchq'",
    );
    load.needs_attention(&["the database is read-only"]);
    load.database.set_default("default_transaction_read_only = off");
    load.wait();
    assert_eq!(node.stop().code, Some(0));
    load.assert_nothing_lost();
}
