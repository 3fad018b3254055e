//! What is in flight, what its commands write, and what the nodes log.

use super::*;
use crate::support::{assert_has, wait_for, wait_until};

on_both_databases!(
    a_command_that_hangs_is_seen_and_followed_from_another_process,
    a_cancelled_attempt_keeps_its_output_until_it_is_pruned,
    each_of_the_last_ten_attempts_keeps_the_end_of_its_output,
    a_nodes_log_is_read_from_the_database,
);

fn a_command_that_hangs_is_seen_and_followed_from_another_process(site: Site) {
    site.configure(HANGS);
    site.ok("queue add print --key K-1 {}");
    let node = site.serve();
    let running =
        wait_for("its process", || site.list("running").pop().filter(|one| text(&one["doing"]).starts_with("process")));
    assert_eq!(lines(std::slice::from_ref(&running), "id queue key timeout_seconds"), ["1 print K-1 3600.0"]);
    assert!(text(&running["node"]).ends_with(&format!(":{}", node.id())), "{running}");
    assert_has(site.ok("record show 1"), &["Attempt 1 has run for", "of 1h allowed", "card ****1111 is waiting"]);

    let follower = site.spawn("record log 1 --follow");
    wait_until("the first line", || follower.stdout() == "card ****1111 is waiting\n");
    site.write("go", "");
    assert_eq!(follower.wait().stdout, "card ****1111 is waiting\nprinted\n");
    assert_eq!(site.list("running").len(), 0);
    assert_eq!(
        site.database.number("SELECT count(*) FROM bq_outputs WHERE output LIKE '%41111%' OR doing LIKE '%41111%'"),
        0
    );
}

fn a_cancelled_attempt_keeps_its_output_until_it_is_pruned(site: Site) {
    site.configure(HANGS);
    site.ok("queue add print {}");
    let node = site.serve();
    wait_until("its output", || site.ok("record log 1").contains("waiting"));
    site.ok("record cancel 1");
    site.wait_for_records(1, "Cancelled");
    node.stop();
    assert_has(site.ok("record log 1"), &["card ****1111 is waiting\n"]);

    site.configure(&format!("retention = '1s'\n{HANGS}"));
    wait_until("the record to be pruned", || {
        site.drain();
        site.list("record list").is_empty()
    });
    assert_eq!(site.database.number("SELECT count(*) FROM bq_outputs"), 0);
    site.ok("verify");
}

fn each_of_the_last_ten_attempts_keeps_the_end_of_its_output(site: Site) {
    site.configure(
        "[queues.loud]\nmax_attempts = 12\nretry_delay = '0s'\n\
         handler = { command = ['sh', '-c', 'echo x >>tries; seq 30000 >&2; echo try $(wc -l <tries) >&2; exit 1'] }",
    );
    site.ok("queue add loud {}");
    let _node = site.serve();
    site.wait_for_records(1, "failed");
    let last = site.run("record log 1");
    assert!(
        last.stdout.len() == 64 << 10 && last.stdout.ends_with("30000\ntry 12\n") && last.stderr.contains("64 KiB")
    );
    assert!(site.ok("record log 1 --attempt 3").ends_with("try 3\n"));
    assert_has(site.fails(1, "record log 1 --attempt 2"), &["no output of attempt 2"]);
}

fn a_nodes_log_is_read_from_the_database(site: Site) {
    site.configure("[queues.bad]\nhandler = { command = ['false'] }\nmax_attempts = 1");
    let node = site.serve();
    let name = text(&site.json("nodes")["name"]);
    let follower = site.spawn(format!("node log {name} --follow --level warn"));
    for count in 1..=3 {
        site.ok("queue add bad {}");
        site.wait_for_records(count, "failed");
    }
    wait_until("the failure in the log", || follower.stdout().contains("WARN  bad: 1 record failed"));
    assert!(!follower.stdout().contains("has started"));
    node.stop();
    assert_has(site.ok(format!("node log {name}")), &["has started", "(3 times)", "has stopped"]);
    assert_has(site.fails(1, "node log nowhere"), &["no node nowhere"]);
}

#[test]
fn a_request_is_named_without_its_query() {
    let site = Site::sqlite();
    // It takes connections, and answers none.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/pay", server.local_addr().unwrap());
    site.configure(&format!(
        "[queues.call]\ntimeout = '1h'\nhandler = {{ http = '{url}/{{{{ id }}}}?token=hunter2' }}"
    ));
    site.ok(r#"queue add call {"id":7}"#);
    let _node = site.serve();
    wait_until("the request", || {
        let running = lines(&site.list("running"), "doing");
        assert!(!running.concat().contains("hunter2"), "{running:?}");
        running == [format!("POST {url}/7")]
    });
}

#[test]
fn an_access_groups_secrets_are_hidden_in_output_and_errors() {
    let site = Site::sqlite();
    site.write("token", "t0ken-in-a-file\n");
    site.configure(
        "[access_groups.crm]\nauth = { token_file = 'token' }\n\
         env = { REGION = 'eu-west-1', SIGNING_KEY = 'hunter2!', DSN = 'postgres://me:pa55word@db/crm' }\n\
         [queues.leak]\naccess_group = 'crm'\nmax_attempts = 1\n\
         handler = { command = ['sh', '-c', 'echo $REGION $SIGNING_KEY $DSN $(cat token) >&2; exit 1'] }",
    );
    site.ok("queue add leak {}");
    site.drain();
    assert_eq!(site.ok("record log 1"), "eu-west-1 **** **** ****\n");
    assert_has(site.ok("record list --json"), &["eu-west-1 **** **** ****"]);
}

#[test]
fn the_output_of_an_attempt_that_a_crash_cut_short_is_still_shown() {
    let site = Site::sqlite();
    site.configure(&format!("node_timeout = '2s'\n{HANGS}"));
    site.ok("queue add print {}");
    let node = site.serve();
    wait_until("its output", || site.ok("record log 1").contains("waiting"));
    node.kill();
    site.write("go", "");
    let _node = site.serve();
    site.wait_for_records(1, "Completed");
    assert_eq!(site.ok("record log 1 --attempt 1"), "card ****1111 is waiting\n".repeat(2) + "printed\n");
}
