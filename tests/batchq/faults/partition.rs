//! Three nodes on hosts of their own, and a cable that is pulled.

use crate::support::{Database, Network, Site, postgres::Server, short_or_long, wait_until};

const SETTINGS: &str = r#"node_timeout = "2s"
    [queues.slow]
    handler = { command = ["sh", "-c", "echo run >>runs; until [ -e go ]; do sleep 0.1; done"] }
    on_completed = "once"
    [queues.once]
    handler = { sql = "INSERT INTO once VALUES ($3)" }
    [queues.work]
    handler = { sql = "INSERT INTO done (key, id) VALUES ($1, $3)" }
    threads = 2"#;

#[test]
fn a_node_that_is_cut_off_loses_its_work_to_the_others_and_rejoins() {
    let network = Network::of(3);
    let server = Server::start_at(&network.hub);
    let (site, count) = (Site::on(Database::postgres(server.create_database())), short_or_long(6000, 100_000));
    let number = |sql: &str| site.database.number(sql);
    let alive = || site.list("nodes").iter().filter(|node| node["alive"] == true).count();
    site.configure(SETTINGS);
    site.database.sql("CREATE TABLE once (id BIGINT); CREATE TABLE done (line BIGSERIAL, key TEXT, id BIGINT)");
    site.ok("queue stop work");
    let lines: String = (0..count).map(|at| format!("{{\"key\":{}}}\n", at % 100)).collect();
    assert_eq!(site.add_lines("work --key-field key", lines).wait().code, Some(0));

    site.ok("queue add slow {}");
    let lost = network.spawn(0, &site, "serve");
    wait_until("the first node to hold the slow record", || site.read("runs") == "run\n");
    let others = [1, 2].map(|host| network.spawn(host, &site, "serve"));
    wait_until("three nodes", || alive() == 3);
    site.ok("queue reactivate work");
    wait_until("the work to begin", || number("SELECT count(*) FROM done") > 0);
    network.set_cut(0, true);
    site.write("go", "");

    wait_until("the others to finish", || {
        number("SELECT count(*) FROM once") > 0 && number("SELECT count(*) FROM done") >= count
    });
    assert_eq!(alive(), 2);
    site.needs_attention(&[&format!(":{}", lost.id())]);
    network.set_cut(0, false);
    wait_until("the node to rejoin", || alive() == 3);
    site.comes_right();
    assert_eq!((lost.stop().code, others.map(|node| node.stop().code)), (Some(0), [Some(0); 2]));

    // The command ran on both sides of the cut, and only one of the two was settled.
    assert_eq!((site.read("runs").as_str(), number("SELECT count(*) FROM once")), ("run\nrun\n", 1));
    let rises = "SELECT id > lag(id, 1, 0::bigint) OVER (PARTITION BY key ORDER BY line) AS rises FROM done";
    assert_eq!(
        site.database.sql(&format!("SELECT rises, count(*) FROM ({rises}) d GROUP BY 1")),
        [["t".into(), count.to_string()]]
    );
    site.ok("verify");
}
