//! A PostgreSQL server's connections: nodes leave room, and no record pays when there is none.

use super::*;
use crate::support::{Database, assert_has, postgres::Server, wait_until};

const OURS: &str = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'batchq'";

/// A new database, as a role that owns it and is no superuser.
fn owned_by(server: &Server, role: &str, options: &str) -> (Database, Database) {
    let admin = Database::postgres(server.create_database());
    let name = &admin.column("SELECT current_database()")[0];
    admin.sql(&format!("CREATE ROLE {role} LOGIN PASSWORD 'pw' {options}; ALTER DATABASE {name} OWNER TO {role}"));
    let owner = Database::postgres(format!("postgres://{role}:pw@{}", admin.url.split_once('@').unwrap().1));
    (admin, owner)
}

#[test]
fn a_burst_on_many_queues_leaves_room_and_its_connections_are_given_back() {
    const QUEUES: usize = 60;
    let server = Server::start_with("127.0.0.1", "max_connections = 50");
    let (admin, owner) = owned_by(&server, "node", "");
    let site = Site::on(owner);
    // Half of them work through access groups of their own.
    let queue = |n| {
        let group = if n % 2 == 0 { String::new() } else { format!("access_group = 'g{n}'") };
        format!(
            "[access_groups.g{n}]\nconnections = 5\n[queues.q{n}]\nmax_attempts = 1\n{group}
             handler = {{ sql = 'SELECT pg_advisory_xact_lock_shared(7)' }}\n"
        )
    };
    let to = String::from_iter((0..QUEUES).map(|n| format!("{{ queue = 'q{n}' }},")));
    site.configure(&format!("{}[flows.All]\nto = [{to}]", String::from_iter((0..QUEUES).map(queue))));
    site.ok("flow run All --one {}");
    let mut admin = admin.connect();
    let mut number = |select: &str| admin.sql(select)[0][0].parse::<usize>().unwrap();
    number("SELECT count(pg_advisory_lock(7)::text)");
    let nodes = [site.serve(), site.serve()];
    wait_until("a node to be short", || nodes.iter().any(|node| node.stderr().contains("no connection to the")));
    assert!(number("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'") >= 10);
    wait_until("room for the nodes' own role", || site.run("nodes").code == Some(0));

    number("SELECT count(pg_advisory_unlock(7))");
    wait_until("every record", || number("SELECT count(*) FROM bq_tickets WHERE state = 'completed'") == QUEUES);
    assert_eq!(number("SELECT count(*) FROM bq_tickets WHERE attempts <> 1"), 0);
    wait_until("the connections to be given back", || number(OURS) <= 20);
}

#[test]
fn a_role_at_its_limit_costs_a_record_and_a_load_nothing() {
    let server = Server::start();
    let (admin, crm) = owned_by(&server, "crm", "CONNECTION LIMIT 3");
    let mut others = [(); 3].map(|()| crm.connect());
    others[0].sql(MEND);
    let site = Site::sqlite();
    site.configure(&format!(
        "node_timeout = '2s'\n[access_groups.crm]\ndatabase = '{}'\n{BROKEN_QUEUE}access_group = 'crm'\nthreads = 8
         [listeners.in]\nkind = 'file'\nfolder = 'in'\nflow = 'Load'\nsettle = '10ms'\npoll = '100ms'
         [flows.Load]\naccess_group = 'crm'\nto = [{{ table = 'done' }}]",
        crm.url
    ));
    assert_eq!(add_lines(&site, "work", &"{}\n".repeat(200)).0, Some(0));
    site.write("in/a.csv", "id\n-1\n");
    let _node = site.serve();
    site.needs_attention(&["node-trouble", "no connection to the database is free", "too many connections for role"]);
    assert_has(site.fails(1, "check"), &["no connection to the database is free"]);
    drop(others);
    wait_until("every row", || admin.number("SELECT count(*) FROM done") == 201);
    site.wait_for_records(200, "Completed");
    assert!(site.outcomes().iter().all(|outcome| outcome.ends_with(" 1")), "{:?}", site.outcomes());
}
