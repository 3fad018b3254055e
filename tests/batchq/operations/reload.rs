//! Changing the configuration of nodes that go on running.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    console::pty::Console,
    support::{Process, Site, assert_has, wait_until},
};

on_both_databases!(
    each_node_reports_what_changed,
    a_running_record_finishes_under_its_old_definition,
    a_bad_file_changes_nothing_and_needs_attention,
    a_removed_queues_records_stay_and_need_attention,
    nodes_that_disagree_need_attention,
);

/// A queue whose handler adds `word` to the file `said`.
fn saying(queue: &str, word: &str) -> String {
    format!("[queues.{queue}]\nhandler = {{ command = ['sh', '-c', 'echo {word} >> said'] }}\n")
}

#[track_caller]
fn says(site: &Site, queue: &str, expected: &str) {
    site.ok(["queue", "add", queue, "{}"]);
    wait_until(expected, || site.read("said") == expected);
}

fn each_node_reports_what_changed(site: Site) {
    site.configure(&(saying("a", "old") + &saying("gone", "x") + &saying("same", "x")));
    let _nodes = [site.serve(), site.serve()];
    let fingerprints = || site.list("nodes").iter().map(|node| node["config"].to_string()).collect::<Vec<_>>();
    let before = fingerprints();

    site.configure(&format!("# A comment\n{}{}{}", saying("same", "x"), saying("a", "new"), saying("b", "added")));
    site.needs_attention(&["config-edited", "like 1 other", "changed queues.a"]);
    says(&site, "a", "old\n");
    let nodes = site.json("reload --reason CHG-1")["nodes"].clone();
    assert_eq!(nodes.as_array().unwrap().len(), 2);
    for node in nodes.as_array().unwrap() {
        let changes = [&node["added"], &node["changed"], &node["removed"], &node["refused"]];
        assert_eq!(changes, [&json!(["queues.b"]), &json!(["queues.a"]), &json!(["queues.gone"]), &json!(null)]);
    }
    says(&site, "a", "old\nnew\n");
    says(&site, "b", "old\nnew\nadded\n");
    assert!(site.attention().is_empty(), "{:?}", site.attention());
    let after = fingerprints();
    assert!(after[0] == after[1] && after[0] != before[0], "{before:?} {after:?}");
    assert_has(site.ok("audit --csv"), &["CHG-1", "Asked 2 nodes", "removed queues.gone"]);
    assert_has(site.ok("reload"), &["nothing has changed"]);
    site.fails(1, "--read-only reload");
}

fn a_running_record_finishes_under_its_old_definition(site: Site) {
    let script = "touch started; until test -e gate; do sleep 0.02; done; echo old >> said";
    site.configure(&format!("[queues.a]\nhandler = {{ command = ['sh', '-c', '{script}'] }}"));
    let _node = site.serve();
    site.add_lines("a --key k", "1\n2").wait();
    wait_until("the first record", || site.path("started").exists());
    site.configure(&saying("a", "new"));
    site.ok("reload");
    site.write("gate", "");
    site.wait_for_records(2, "Completed");
    assert_eq!((site.read("said").as_str(), site.outcomes()), ("old\nnew\n", vec!["Completed - 1".to_owned(); 2]));
}

fn a_bad_file_changes_nothing_and_needs_attention(site: Site) {
    let node_file = |text: &str| site.write("node.toml", format!("database = '{}'\n{text}", site.database.url));
    site.configure(&saying("a", "old"));
    node_file(&saying("a", "old"));
    let _node = site.spawn("serve --config node.toml");
    says(&site, "a", "old\n");

    node_file(&format!("{}threds = 2", saying("a", "new")));
    let refused = site.run("reload");
    assert_eq!(refused.code, Some(1));
    assert_has(refused.stdout + &refused.stderr, &["did not reload", "node.toml, line 4", "threds"]);
    site.needs_attention(&["config-refused", "line 4"]);
    assert_has(site.fails(2, "reload --config node.toml"), &["line 4"]);

    site.write("node.toml", format!("database = 'sqlite://other.db'\n{}", saying("a", "new")));
    assert_eq!(site.run("reload").code, Some(1));
    site.needs_attention(&["config-refused", "database has changed, and that needs a restart"]);
    says(&site, "a", "old\nold\n");

    node_file(&saying("a", "old"));
    site.comes_right();
}

fn a_removed_queues_records_stay_and_need_attention(site: Site) {
    site.configure(&saying("a", "done"));
    let _node = site.serve();
    site.ok("queue stop a");
    site.ok("queue add a {}");
    site.configure("");
    site.ok("reload");
    site.ok("queue reactivate a");
    site.needs_attention(&["unserved-backlog", "serves a,", "no longer configured"]);
    assert_eq!(site.outcomes(), ["New - 0"]);
    site.configure(&saying("a", "done"));
    site.ok("reload");
    site.wait_for_records(1, "Completed");
}

fn nodes_that_disagree_need_attention(site: Site) {
    site.configure(&saying("a", "one"));
    let shared = site.read("batchq.toml");
    site.write("other.toml", shared.replace("one", "two") + &saying("own", "x"));
    let _nodes = [site.serve(), site.spawn("serve --config other.toml")];
    site.needs_attention(&["nodes-disagree", "queues.a"]);
    site.write("other.toml", shared + &saying("own", "x"));
    site.ok("reload");
    site.comes_right();
}

#[test]
fn a_hang_up_reloads_a_node_that_has_no_terminal() {
    let site = Site::sqlite();
    site.configure(&saying("a", "old"));
    let mut node = site.serve();
    let hang_up = |node: &mut Process, text: &str, logged: &str| {
        site.configure(text);
        node.signal(Signal::SIGHUP);
        wait_until(logged, || node.stderr().contains(logged));
    };
    hang_up(&mut node, "nonsense", "did not reload");
    hang_up(&mut node, &saying("a", "new"), "changed queues.a");
    says(&site, "a", "new\n");
    assert_has(site.ok("audit"), &["SIGHUP"]);
    assert_eq!(node.stop().code, Some(0));
}

#[test]
fn a_console_reloads_its_own_engine_and_an_attached_one_follows_the_file() {
    let site = Site::sqlite();
    site.configure("timezone = 'Asia/Tokyo'");
    let (mut console, mut attached) = (Console::open(&site, "", 120, 30), Console::open(&site, "--attach", 120, 30));
    site.configure(&format!("timezone = 'Asia/Seoul'\n{}", saying("fresh", "x")));
    attached.shows("KST").shows("fresh");
    console.shows("not reloaded").shows("JST").confirm("L", "added queues.fresh").shows("KST");
    says(&site, "fresh", "x\n");
    console.shows("Nothing needs attention").press(":nodes\r").shows("Config");
}
