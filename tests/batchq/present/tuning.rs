//! Threads and rates that are set for a while.

use super::*;
use crate::support::{assert_has, wait_until};

on_both_databases!(
    threads_change_on_every_node_and_go_back_by_themselves,
    a_raised_rate_takes_effect_at_once_and_outlasts_a_reload,
    an_active_job_is_tuned_apart_from_the_others,
);

fn threads_change_on_every_node_and_go_back_by_themselves(site: Site) {
    site.configure(HANGS);
    site.add_lines("print", "{}\n".repeat(20)).wait();
    let _nodes = [site.serve(), site.serve()];
    site.wait_for_records(2, "In-progress");
    site.ok("queue tune print --threads 3 --for 1h --reason INC-7");
    site.wait_for_records(6, "In-progress");
    assert!(queue(&site, "print")["settings"]["threads"] == 3 && queue(&site, "print")["tuned_until"].is_string());
    assert_has(site.ok("handover"), &["queue print: Tuned to 3 threads", "INC-7"]);

    site.ok("queue tune print --for 2s");
    wait_until("its time to be up", || site.ok("audit").contains("Put queue print back"));
    assert!(queue(&site, "print")["settings"]["threads"] == 1 && queue(&site, "print")["tuned_until"].is_null());
    site.write("go", "");
    site.wait_for_records(20, "Completed");
    assert_eq!(site.ok("audit").matches("Put queue print back").count(), 1);
    site.ok("verify");
}

fn a_raised_rate_takes_effect_at_once_and_outlasts_a_reload(site: Site) {
    let settings = |rate| format!("[queues.slow]\nhandler = {{ sql = 'SELECT 1' }}\nrate = {rate}");
    site.configure(&settings(0.001));
    site.add_lines("slow", "{}\n".repeat(9)).wait();
    let _node = site.serve();
    site.wait_for_records(1, "Completed");
    assert_has(
        site.ok("queue tune slow --rate 4 --for 1h --dry-run"),
        &["0.001 a second", "8 records would be done", "in place of"],
    );
    assert_eq!(queue(&site, "slow")["settings"]["rate"], 0.001);

    site.ok("queue tune slow --rate 50 --for 1h");
    site.wait_for_records(9, "Completed");
    site.configure(&settings(0.002));
    site.ok("reload");
    assert_eq!(queue(&site, "slow")["settings"]["rate"], 50.0);
    site.ok("queue tune slow --reset");
    assert_eq!(queue(&site, "slow")["settings"]["rate"], 0.002);
}

fn an_active_job_is_tuned_apart_from_the_others(site: Site) {
    site.configure(
        "[jobs.fix]\nselect = \"SELECT 'a' AS key UNION SELECT 'b' UNION SELECT 'c'\"\nhandler = { sql = 'SELECT 1' }",
    );
    let _node = site.serve();
    for _ in 0..2 {
        site.ok("job create fix --rate 0.001 --activate");
    }
    site.wait_for_records(2, "Completed");
    site.ok("case tune BJ-2 --rate 0 --for 1h");
    site.wait_for_records(4, "Completed");
    let jobs = ["BJ-1", "BJ-2"].map(|id| site.json(format!("case show {id}")));
    assert_eq!(jobs.each_ref().map(|job| text(&job["tracker"]["Completed"])), ["1", "3"]);
    assert_eq!(jobs[1]["parameters"]["rate"], 0.001);

    site.ok("case tune BJ-1 --threads 2 --for 1h");
    let is_handed_over = || site.json("handover")["tuned"].to_string().contains("BJ-1");
    assert!(is_handed_over());
    site.ok("case cancel BJ-1 --yes");
    assert!(!is_handed_over());
}

#[test]
fn a_tuning_that_makes_no_sense_is_refused() {
    let site = Site::sqlite();
    site.configure(HANGS);
    for (arguments, why) in [
        ("print --threads 0 --for 1h", "from 1 to"),
        ("print --rate NaN --for 1h", "the rate must be"),
        ("print --for 1h", "give the threads, the rate or max-running"),
        ("print --threads 2 --for 8d", "7d at most"),
        ("print --reset", "is not tuned"),
        ("nothing --threads 2 --for 1h", "there is no queue nothing"),
    ] {
        assert_has(site.fails(1, format!("queue tune {arguments}")), &[why]);
    }
    site.fails(1, "--read-only queue tune print --threads 2 --for 1h");
    assert_eq!(site.list("audit").len(), 0);
}

#[test]
fn a_queue_that_has_left_the_configuration_is_on_the_map_and_can_be_put_back() {
    let site = Site::sqlite();
    site.configure(HANGS);
    site.ok("queue add print {}");
    site.ok("queue tune print --threads 2 --for 1h");
    assert_has(site.ok("queue tune print --rate 1 --for 1m --dry-run"), &["replaces the tuning", "2 threads"]);
    site.configure("");
    assert_eq!(lines(&site.list("map"), "name waiting"), ["print 1"]);
    site.ok("queue tune print --reset");
    assert_eq!(site.json("handover")["tuned"], serde_json::json!([]));
}
