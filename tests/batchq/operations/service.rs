//! Running as a service: health, metrics, stopping and backup.

use super::*;
use crate::support::{Visa, find_program, http_client, wait_for, wait_until};

fn health_and_metrics_are_offered_on_request(site: Site) {
    fail(&site, 3);
    let visa = Visa::start(&site, "--items 0");
    site.configure(&(visa.connection("issuer") + BROKEN_QUEUE));
    site.drain();
    let node = site.spawn("serve --listen 127.0.0.1:0");
    let url = wait_for("the address", || {
        node.stderr().split_whitespace().find(|word| word.starts_with("http://")).map(str::to_owned)
    });
    let get = |path: &str| {
        http_client().get(format!("{url}{path}")).send().unwrap().error_for_status().unwrap().text().unwrap()
    };
    assert_eq!(get("/healthz"), "ok\n");
    let metrics = get("/metrics");
    for line in [
        r#"batchq_failed_records{cause="sql-error"} 3"#,
        r#"batchq_queue_backlog{queue="work"} 0"#,
        r#"batchq_nodes{state="alive"} 1"#,
        r#"batchq_visa_last_read_timestamp_seconds{schedule="issuer/INCOMING_BQ_RECALLS"} "#,
    ] {
        assert!(metrics.contains(line), "{line} is not in\n{metrics}");
    }
    let promtool = find_program("promtool");
    let page = std::fs::File::open(site.write("metrics.txt", metrics)).unwrap();
    let checked =
        Process::spawn(site.program(promtool.to_str().unwrap()).args(["check", "metrics"]).stdin(page)).wait();
    assert_eq!(checked.code, Some(0), "{checked:?}");
}

fn a_stopping_node_finishes_what_it_can_and_hands_back_the_rest(site: Site) {
    site.configure(
        "shutdown_timeout = '5s'
         [queues.quick]\nhandler = { command = ['sh', '-c', 'until [ -e go ]; do sleep 0.02; done'] }
         [queues.endless]\nhandler = { command = ['sleep', '600'] }",
    );
    for queue in ["quick", "endless", "quick"] {
        site.ok(format!("queue add {queue} {{}}"));
    }
    let mut node = site.spawn("serve");
    wait_until("both to run", || site.list("record list --status In-progress").len() == 2);
    node.signal(nix::sys::signal::Signal::SIGTERM);
    wait_until("the node to stop claiming", || node.stderr().contains("is stopping"));
    site.write("go", "");
    assert_eq!(node.wait().code, Some(0));
    let records = site.list("record list");
    assert_eq!(
        [field(&records, "status"), field(&records, "attempts")],
        [["Completed", "New", "New"], ["1", "0", "0"]]
    );
}

on_both_databases!(
    health_and_metrics_are_offered_on_request,
    a_stopping_node_finishes_what_it_can_and_hands_back_the_rest
);

#[test]
fn a_backup_of_a_live_database_is_whole_and_overwrites_nothing() {
    let site = Site::sqlite();
    site.configure(BROKEN_QUEUE);
    site.database.sql(MEND);
    let _node = site.spawn("serve");
    add_lines(&site, "work", &"{}\n".repeat(3000));
    site.ok("backup copy.db");
    assert_eq!(site.list("record list --database sqlite://copy.db").len(), 3000);
    site.ok("verify --repair --database sqlite://copy.db");
    assert!(
        site.fails(1, "verify --database sqlite://cpoy.db").contains("no such file") && !site.path("cpoy.db").exists()
    );
    site.write("empty.db", "");
    assert!(site.fails(1, "verify --database sqlite://empty.db").contains("not a batchq database"));
    assert!(site.fails(1, "backup batchq.db").contains("exists"));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Site::sqlite().ok(format!("completions {shell}")).contains("reactivate"));
    }
}
