//! PostgreSQL goes away under load. The same processes must finish the work.

use std::path::PathBuf;

use super::load::Load;
use super::proxy::{Mishap, Proxy};
use crate::support::postgres::{Server, find_program, unprivileged};
use crate::support::{Database, Process, Site, short_or_long, wait_until};

/// Two nodes reach the database by `url`, and meet `fault` in each wave.
fn ride_out(site: Site, url: &str, waves: usize, name: &str, fault: impl Fn()) {
    let mut load = Load::new(site, waves, "--latency 5ms", "");
    let nodes = [(); 2].map(|()| load.spawn(["serve", "--database", url]));
    let mut rng = fastrand::Rng::with_seed(super::seed());
    let mut in_flight = 0;
    for _ in 0..waves {
        load.feed();
        std::thread::sleep(std::time::Duration::from_millis(rng.u64(..300)));
        in_flight += usize::from(!load.is_done());
        fault();
        load.wait();
    }
    assert_eq!(nodes.map(|node| node.stop().code), [Some(0); 2]);
    load.drain();
    load.assert_nothing_lost();
    load.report(&format!("{waves} {name}, {in_flight} with work unfinished"));
}

#[test]
fn postgres_is_restarted() {
    let server = Server::start();
    let database = Database::postgres(server.create_database());
    let data = PathBuf::from(&database.column("SHOW data_directory")[0]);
    let pg_ctl = find_program("pg_ctl");
    ride_out(Site::on(database.clone()), &database.url, short_or_long(2, 20), "restarts", || {
        let mut restart = unprivileged(&pg_ctl, data.parent().unwrap());
        let restarted = Process::spawn(restart.args(["restart", "-D", "data", "-m", "immediate", "-l", "log"])).wait();
        assert_eq!(restarted.code, Some(0), "{restarted:?}");
    });
}

fn through_a_proxy(mishap: Mishap, waves: usize) {
    let site = Site::postgres();
    let (proxy, url) = Proxy::before(&site.database.url);
    ride_out(site, &url, waves, &format!("times {mishap:?}"), || proxy.cause(mishap));
}

#[test]
fn connections_are_cut() {
    through_a_proxy(Mishap::Cut, short_or_long(2, 20));
}

#[test]
fn connections_are_left_hanging() {
    through_a_proxy(Mishap::Hang, short_or_long(1, 5));
}

/// The select may take an hour, so its time-out is no help.
#[test]
fn a_connection_hangs_in_the_middle_of_a_long_statement() {
    let site = Site::postgres();
    let (proxy, url) = Proxy::before(&site.database.url);
    site.database.sql("CREATE TABLE accounts AS SELECT 1 AS id");
    site.configure(
        "node_timeout = '1s'\n[jobs.fix]\nselect = 'SELECT id FROM accounts, pg_advisory_xact_lock(7)'\n\
         handler = { sql = 'DELETE FROM accounts' }",
    );
    site.ok("job create fix --activate");
    let mut holder = site.database.connect();
    holder.sql("SELECT pg_advisory_lock(7)::text");
    let _node = site.spawn(["serve", "--database", &url]);
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    wait_until("the select", || site.database.number(waiting) == 1);
    proxy.cause(Mishap::Hang);
    drop(holder);
    wait_until("the fix", || site.database.number("SELECT count(*) FROM accounts") == 0);
}

#[test]
fn a_statement_that_is_only_slow_is_waited_for() {
    let site = Site::postgres();
    site.configure("node_timeout = '1s'\n[queues.slow]\nhandler = { sql = 'SELECT 1 FROM pg_sleep(12)' }");
    site.ok("queue add slow {}");
    site.drain();
    assert_eq!(site.json("record list")["status"], "Completed");
}
