//! The `command` handler.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;
use crate::support::wait_until;

/// A site whose queue `run` has this script as its handler, and one record.
fn site_running(script: &str, settings: &str) -> Site {
    let site = Site::sqlite();
    let file = site.write("handler.sh", format!("#!/bin/sh\n{script}"));
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    site.configure(&format!("[queues.run]\nhandler = {{ command = ['./handler.sh', '$HOME; *'] }}\n{settings}"));
    site.ok(["queue", "add", "run", "--key", "$(touch hit)", "{\n\"n\": 1}"]);
    site
}

fn outcome_of(script: &str, settings: &str) -> Value {
    let site = site_running(script, settings);
    site.drain();
    site.json("record list")
}

#[test]
fn it_gets_the_record_on_standard_input_and_no_secret() {
    let group = "access_group = 'eu'\n[access_groups.eu]\nenv = { REGION = 'eu' }";
    let site = site_running("cat >> calls; env > environment; echo \"$1\" > argument", group);
    let mut elsewhere = site.command("serve --until-idle --config ../batchq.toml");
    assert!(elsewhere.current_dir(site.path("home")).output().unwrap().status.success());
    let id = &site.json("record list --status completed")["id"];
    assert_eq!(site.handler_calls(), [json!({"id": id, "key": "$(touch hit)", "attempt": 1, "payload": {"n": 1}})]);
    assert_eq!(site.read("argument"), "$HOME; *\n");
    assert_says(&site.read("environment"), "REGION=eu");
    assert!(!site.read("environment").contains("VISA_PASSWORD") && !site.path("hit").exists());
}

#[test]
fn its_last_line_may_give_a_verdict_however_much_came_before() {
    let record = outcome_of(r#"yes | head -c 30000000; echo '{"status":"Investigate","note":"odd"}'; echo"#, "");
    assert_eq!([&record["status"], &record["note"]], ["Investigate", "odd"]);
    assert_eq!(outcome_of(r#"echo '{"status":"Skipped"}'; echo done"#, "")["status"], "Completed");
    let record = outcome_of(r#"echo '{"status":"Failed","note":"no"}'"#, "");
    assert_eq!([&record["status"], &record["cause"], &record["error"]], ["Error", "handler-failed", "no"]);
}

#[test]
fn a_failure_keeps_the_end_of_standard_error_without_card_numbers() {
    let script = "yes | head -c 3000000 >&2; echo 'card 4111111111111111 refused' >&2; exit 3";
    let record = outcome_of(script, "max_attempts = 2\nretry_delay = '0s'");
    assert_eq!((text(&record["cause"]), &record["attempts"]), ("command-failed".into(), &2.into()));
    let error = text(&record["error"]);
    assert!(error.starts_with("exit status: 3") && error.ends_with("card ****1111 refused"), "{error}");
}

#[test]
fn an_overrun_ends_the_command_and_its_children() {
    let site = site_running("sleep 600 & echo $! > child; wait", "timeout = '1s'\nmax_attempts = 1");
    site.drain();
    assert_eq!(site.json("record list --failed")["cause"], "command-timeout");
    let child = site.read("child");
    wait_until("the child to end", || {
        let state = site.program("ps").args(["-o", "stat=", "-p", child.trim()]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    });
}

#[test]
fn a_process_left_in_the_background_does_not_hold_the_record() {
    let script = "while test -e batchq.toml; do sleep 0.1; done &";
    assert_eq!(outcome_of(script, "")["status"], "Completed");
}

#[test]
fn a_command_need_not_read_a_big_record() {
    let site = site_running("exit 0", "");
    assert_eq!(site.queue_lines("run", &json!("x".repeat(500_000)).to_string()), Some(0));
    site.drain();
    assert_eq!(site.list("record list --status completed").len(), 2);
}
