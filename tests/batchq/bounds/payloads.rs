//! Records.

use super::*;
use crate::support::assert_has;

on_both_databases!(
    many_queues_and_threads_share_one_budget,
    a_line_of_large_followers_is_bounded,
    a_chain_passes_on_no_record_that_is_over_a_limit,
    one_that_was_stored_too_deep_fails_alone,
);

fn many_queues_and_threads_share_one_budget(site: Site) {
    let queue = |name| format!("[queues.q{name}]\nthreads = 4\nhandler = {{ flow = 'Count' }}\n");
    let flow = "[flows.Count]\nsteps = [{ set = { length = 'len(list)' } }]\n";
    site.configure(&format!("{flow}{}", String::from_iter((0..3).map(queue))));
    for name in 0..3 {
        site.add_all(&format!("q{name}"), (0..3).map(|id| payload(id, ZEROS, MIB)));
    }
    let node = site.serve();
    site.comes_to(9, "bq_tickets WHERE state = 'completed'");
    stays_small(node);
}

fn a_line_of_large_followers_is_bounded(site: Site) {
    site.configure("[queues.q]\nhandler = { sql = 'SELECT length(CAST($1 AS TEXT)) AS length', params = ['list'] }");
    site.add_all("q --key one", (0..8).map(|id| payload(id, ZEROS, MIB)));
    let node = site.serve();
    site.comes_to(8, "bq_tickets WHERE state = 'completed'");
    stays_small(node);
}

#[test]
fn light_records_pass_a_heavy_one_that_waits_for_memory() {
    let site = Site::sqlite();
    let slow = "handler = { command = ['sh', '-c', 'echo >> began; while test -e hold; do sleep 0.02; done'] }";
    site.configure(&format!("node_timeout = '1s'\n[queues.heavy]\nthreads = 2\n{slow}\n[queues.light]\n{SINK}"));
    site.write("hold", "");
    site.add_all("heavy", (0..2).map(|id| payload(id, ZEROS, MIB)));
    let node = site.serve();
    site.needs_attention(&["queue heavy", "waits for the memory"]);
    site.add_all("light", (0..1000).map(|id| payload(id, ZEROS, 100)));
    site.comes_to(1000, "bq_tickets WHERE state = 'completed'");
    assert_eq!(site.read("began"), "\n");
    std::fs::remove_file(site.path("hold")).unwrap();
    site.comes_to(1002, "bq_tickets WHERE state = 'completed'");
    stays_small(node);
}

#[test]
fn each_limit_lets_its_edge_through_and_refuses_one_more() {
    let site = Site::sqlite();
    site.configure("[queues.q]\nhandler = { sql = 'SELECT $1 AS id', params = ['id'] }");
    let lists = |count: usize| format!(r#"{{"id":1,"list":[{}0]}}"#, "[0],".repeat(count - 2));
    let key = |length| format!("q --key {}", "k".repeat(length));
    for ((options, edge), (over_options, over), refusal) in [
        ((key(1), payload(1, ZEROS, MIB)), (key(1), payload(1, ZEROS, MIB + 1)), "limit of 1 MiB"),
        ((key(1), nested(100)), (key(1), nested(101)), "nested over 100 deep"),
        ((key(1), lists(100_000)), (key(1), lists(100_001)), "over 100,000 lists and objects"),
        ((key(1000), nested(2)), (key(1001), nested(2)), "limit of 1000 bytes"),
    ] {
        site.add_all(&options, [edge]);
        assert_has(site.add_lines(&over_options, over).wait().stderr, &["nothing was queued", refusal]);
    }
    let node = site.serve();
    site.comes_to(4, r#"bq_tickets WHERE result = '{"id":1}'"#);
    stays_small(node);
}

fn a_chain_passes_on_no_record_that_is_over_a_limit(site: Site) {
    site.configure(&format!(
        "[queues.good]\n{SINK}\non_completed = 'next'
         [queues.bad]\nhandler = {{ command = ['false'] }}\nmax_attempts = 1\non_failed = 'refund'
         [queues.next]\nmask = true\nhandler = {{ sql = 'SELECT $1 AS id', params = ['payload.payload.id'] }}
         [queues.refund]\nmask = true\n{SINK}"
    ));
    for queue in ["good", "bad"] {
        site.add_all(queue, [nested(100), nested(99), r#"{"id":1,"card":"4111111111111111"}"#.into()]);
    }
    site.drain();
    assert_eq!(site.ends_in("good"), ["result-too-long", "completed", "completed"]);
    assert_eq!(site.database.column("SELECT result FROM bq_tickets WHERE queue = 'next'"), [r#"{"id":1}"#; 2]);
    assert_eq!(site.ends_in("refund"), ["payload-too-large", "completed", "completed"]);
    assert_eq!(site.database.number("SELECT count(*) FROM bq_records WHERE payload LIKE '%****1111%'"), 2);
    site.ok("verify");
}

fn one_that_was_stored_too_deep_fails_alone(site: Site) {
    site.configure(&format!(
        "[queues.q]\nhandler = {{ sql = 'SELECT $1 AS id', params = ['id ?? 0'] }}\non_completed = 'next'
         [queues.next]\nmask = true\n{SINK}"
    ));
    let ids = [(); 3].map(|()| site.json(["queue", "add", "q", &nested(2)])["id"].as_str().unwrap().to_owned());
    let deep = ids[1].as_str();
    site.database.sql(&format!("UPDATE bq_records SET payload = '{}' WHERE id = {deep}", nested(130)));
    site.drain();
    assert_eq!(site.ends_in("q"), ["completed", "payload-too-large", "completed"]);
    let shown = site.json(["record", "show", deep]);
    assert_eq!((&shown["payload"], &shown["error"]), (&nested(130).into(), &"it is nested over 100 deep".into()));

    assert_has(site.fails(1, ["record", "edit", deep, &nested(101), "--yes"]), &["nested over 100 deep"]);
    site.ok(["record", "edit", deep, &nested(3), "--yes"]);
    site.ok(["record", "retry", deep, "--yes"]);
    site.drain();
    assert_eq!(site.ends_in("next"), ["completed"; 3]);
}
