//! After a cancel no new attempt starts.

use nix::sys::signal::Signal;

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(a_cancel_that_a_frozen_node_did_not_see_still_holds, cancelling_a_probe_leaves_the_breaker_open);

const FAILS_ON_GO: &str =
    "handler = { command = ['sh', '-c', 'echo >>ran; until [ -e go ]; do sleep 0.05; done; echo >>ended; exit 1'] }";

fn a_cancel_that_a_frozen_node_did_not_see_still_holds(site: Site) {
    site.configure(&format!("[queues.q]\n{FAILS_ON_GO}\nretry_delay = '1ms'"));
    site.ok("queue add q {}");
    let mut node = site.serve();
    wait_until("the command", || site.read("ran").len() == 1);
    // With the write lock in our hands, the node cannot be frozen while it has it.
    let mut lock = site.database.connect();
    lock.sql("BEGIN; DELETE FROM bq_stops");
    node.signal(Signal::SIGSTOP);
    wait_until("it to freeze", || {
        std::fs::read_to_string(format!("/proc/{}/stat", node.id())).unwrap().contains(") T ")
    });
    lock.sql("COMMIT");
    site.write("go", "");
    wait_until("it to fail", || site.read("ended").len() == 1);
    let cancel = site.spawn("record cancel 1");
    wait_until("the request", || site.ok("audit").contains("record cancel"));
    cancel.kill();
    node.signal(Signal::SIGCONT);
    wait_until("its end", || {
        !["In-progress", "Error"].contains(&site.json("record show 1")["status"].as_str().unwrap())
    });
    assert_eq!(site.json("record show 1")["status"], "Cancelled");
    assert_eq!(site.read("ran").len(), 1);
    site.ok("verify");
}

fn cancelling_a_probe_leaves_the_breaker_open(site: Site) {
    site.configure(&format!(
        "[queues.q]\n{FAILS_ON_GO}\nretry_delay = '1h'\nbreaker = {{ failures = 1, pause = '1h' }}"
    ));
    site.write("go", "");
    site.add_lines("q", "1\n2\n3").wait();
    site.drain();
    std::fs::remove_file(site.path("go")).unwrap();
    site.database.sql("UPDATE bq_throttles SET paused_until = 1");
    let _node = site.serve();
    wait_until("the probe", || site.read("ran").len() == 2);
    site.ok("record cancel 2");
    assert_has(site.attention().join("\n"), &["breaker-open"]);
    assert_has(&site.json("record show 3")["waiting"], &["the breaker of q is open"]);
}
