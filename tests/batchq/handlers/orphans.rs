//! A command ends with its node, and so do its children.

use nix::sys::signal::Signal;

use super::*;
use crate::support::{Process, wait_for, wait_until};

/// Each ignores SIGTERM, and ends by itself when the site has gone. On Linux the last leaves the process group.
const SCRIPT: &str = r#"trap '' TERM
    test -e started && exit
    linger='echo $$ >> pids; while test -e batchq.toml; do sleep 0.1; done'
    echo $$ >> pids
    env -i PATH="$PATH" sh -c "$linger" &
    $(command -v setsid) sh -c "$linger" &
    touch started
    wait"#;

/// A node whose command is running, and the ids of the command's processes.
fn running(site: &Site, settings: &str, queue: &str) -> (Process, String) {
    site.write("run", SCRIPT);
    site.configure(&format!("{settings}\n[queues.q]\nhandler = {{ command = ['sh', 'run'] }}\n{queue}"));
    site.ok("queue add q {}");
    let node = site.serve();
    let pids = wait_for("the command's children", || Some(site.read("pids")).filter(|pids| pids.lines().count() == 3));
    (node, Vec::from_iter(pids.lines()).join(","))
}

#[track_caller]
fn all_end(site: &Site, pids: &str) {
    wait_until("the command's processes to end", || {
        let states = site.program("ps").args(["-o", "stat=", "-p", pids]).output().unwrap().stdout;
        String::from_utf8(states).unwrap().lines().all(|state| state.trim().starts_with('Z'))
    });
}

fn a_command_and_its_children_die_with_a_killed_node(site: Site) {
    let (node, pids) = running(&site, "node_timeout = '1h'", "timeout = '1h'");
    node.kill();
    all_end(&site, &pids);
}

fn a_frozen_nodes_command_ends_at_its_time_out(site: Site) {
    let (mut node, pids) = running(&site, "node_timeout = '1h'", "timeout = '2s'\nmax_attempts = 1");
    node.signal(Signal::SIGSTOP);
    all_end(&site, &pids);
    node.signal(Signal::SIGCONT);
    wait_until("its outcome", || site.json("record list")["cause"] == "command-timeout");
}

fn a_frozen_nodes_command_ends_when_the_node_is_given_up(site: Site) {
    let (mut node, pids) = running(&site, "node_timeout = '2s'", "timeout = '1h'");
    node.signal(Signal::SIGSTOP);
    all_end(&site, &pids);
}

fn a_live_nodes_command_may_outlast_the_node_time_out(site: Site) {
    site.configure("node_timeout = '2s'\n[queues.q]\nmax_attempts = 1\nhandler = { command = ['sleep', '3'] }");
    assert_eq!(ends(&site.handled("q", &["{}"])), ["Completed"]);
}

on_both_databases!(
    a_command_and_its_children_die_with_a_killed_node,
    a_frozen_nodes_command_ends_at_its_time_out,
    a_frozen_nodes_command_ends_when_the_node_is_given_up,
    a_live_nodes_command_may_outlast_the_node_time_out,
);
