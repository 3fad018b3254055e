//! How long work takes, when it will end, and what the next shift is told.

use chrono::{DateTime, TimeDelta, Utc};

use super::*;
use crate::support::{assert_has, wait_for, wait_until};

on_both_databases!(
    times_are_kept_for_queues_and_runs,
    a_job_that_will_be_late_has_one_forecast_and_raises_an_alert_in_time,
    a_queue_that_has_become_slow_needs_attention,
    the_handover_has_what_the_next_shift_inherits,
);

fn time(value: &Value) -> DateTime<Utc> {
    text(value).parse().unwrap()
}

fn in_minutes(minutes: i64) -> String {
    (Utc::now() + TimeDelta::minutes(minutes)).format("%H:%M").to_string()
}

fn times_are_kept_for_queues_and_runs(site: Site) {
    site.configure(
        "[queues.nap]\nhandler = { command = ['sleep', '0.2'] }\nthreads = 1\n\
         [schedules.nightly]\ncron = '0 3 * * *'\nhandler = { command = ['sleep', '0.3'] }",
    );
    site.add_lines("nap", "{}\n".repeat(4)).wait();
    site.ok("schedule run nightly");
    let node = site.spawn("serve --listen 127.0.0.1:0");
    let report = wait_for("the times", || {
        let report = site.json("report");
        (report["queues"][0]["running_time"]["count"] == 4 && report["runs"][0]["count"] == 1).then_some(report)
    });
    let seconds = |times: &Value| times.as_f64().unwrap();
    let nap = queue(&site, "nap");
    assert!(
        seconds(&nap["running_time"]["median_seconds"]) >= 0.2 && seconds(&nap["waiting_time"]["p95_seconds"]) >= 0.5,
        "{nap}"
    );
    assert!(seconds(&report["runs"][0]["median_seconds"]) >= 0.3, "{report}");

    let url = node.stderr().split_whitespace().find(|word| word.starts_with("http://")).unwrap().to_owned();
    let metrics = crate::support::http_client().get(url + "/metrics").send().unwrap().text().unwrap();
    assert_has(
        metrics,
        &[
            r#"batchq_queue_running_seconds_bucket{queue="nap",le="0.1"} 0"#,
            r#"batchq_queue_running_seconds_count{queue="nap"} 4"#,
            r#"batchq_schedule_run_seconds_count{schedule="nightly"} 1"#,
        ],
    );
    let next = site.list("forecast").remove(0);
    let planned = (time(&next["ends"]) - time(&next["starts"])).as_seconds_f64();
    assert!((planned - seconds(&site.json("schedule list")["last_run"]["seconds"])).abs() < 0.01, "{next}");
}

fn a_job_that_will_be_late_has_one_forecast_and_raises_an_alert_in_time(site: Site) {
    let select =
        "WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 2000) SELECT id AS key FROM n";
    let limit = in_minutes(30);
    site.configure(&format!(
        "[jobs.fix]\nselect = '{select}'\nhandler = {{ sql = 'SELECT 1' }}\nfinish_by = '{limit}'"
    ));
    let node = site.serve();
    site.ok("job create fix --rate 0.5 --activate");
    site.needs_attention(&["late-finish", "job fix (BJ-1) will end about", &format!("must finish by {limit}")]);

    // The pace may change between one command and the next.
    wait_until("the three to agree", || {
        let ends = [
            &site.json("case show BJ-1")["forecast"],
            &queue(&site, "jobs")["drains_at"],
            &site.json("forecast")["ends"],
        ]
        .map(time);
        assert!(ends.iter().all(|end| *end > Utc::now() + TimeDelta::minutes(60)), "{ends:?}");
        ends.iter().all(|end| (*end - ends[0]).abs() < TimeDelta::minutes(1))
    });

    node.stop();
    let outlook = site.json("forecast");
    assert!(outlook["is_late"] == true && outlook["ends"].is_null(), "{outlook}");
    assert_has(text(&outlook["basis"]), &["no node is running it"]);
    let node = site.serve();
    site.ok("queue stop jobs");
    assert_has(site.run("status").stdout, &["queue jobs is stopped", "batchq queue reactivate jobs"]);
    site.ok("queue reactivate jobs");

    site.ok("case tune BJ-1 --rate 5 --for 1h");
    assert_eq!(site.json("forecast")["is_late"], false);
    site.ok("case tune BJ-1 --rate 0 --for 1h");
    site.comes_right();
    node.stop();
}

#[test]
fn a_backlog_is_forecast_around_its_off_hours() {
    let site = Site::sqlite();
    let [from, until, limit] = [-10, 120, 60].map(in_minutes);
    site.configure(&format!(
        "[queues.pay]\nhandler = {{ sql = 'SELECT 1' }}\nrate = 1\noff_hours = '{from}-{until}'\nfinish_by = '{limit}'"
    ));
    site.add_lines("pay", "{}\n".repeat(600)).wait();
    let _node = site.serve();
    site.needs_attention(&["late-finish", "queue pay will end about"]);
    let outlook = site.json("forecast");
    let minutes = (time(&outlook["ends"]) - time(&outlook["finish_by"])).num_minutes();
    assert!(outlook["is_late"] == true && (69..=71).contains(&minutes), "{outlook}");
}

fn a_queue_that_has_become_slow_needs_attention(site: Site) {
    let settings = |handler| format!("[queues.call]\nthreads = 5\nhandler = {{ {handler} }}");
    site.configure(&settings("sql = 'SELECT 1'"));
    site.add_lines("call", "{}\n".repeat(500)).wait();
    site.drain();
    site.database.sql("UPDATE bq_times SET at = at - 7200000 WHERE seconds > 0");
    assert_eq!(site.attention(), [""; 0]);

    site.configure(&settings("command = ['sleep', '0.5']"));
    site.add_lines("call", "{}\n".repeat(5)).wait();
    site.drain();
    assert_has(site.attention().concat(), &["slow-queue: call has become slow"]);
}

fn the_handover_has_what_the_next_shift_inherits(site: Site) {
    site.write("down", "");
    take_refunds(&site, &format!("[access]\napprove = {{ actions = ['retry'] }}\n{REFUNDS}"));
    site.ok("queue stop receipts --reason INC-7");
    site.ok("record retry --failed --yes");
    let alert = site.list("alert list").into_iter().find(|alert| alert["rule"] == "failed-records").unwrap();
    site.ok(format!("alert ack {}", text(&alert["id"])));
    site.ok(["note", "--shift", "ring the bank about 4111111111111111"]);

    let handover = site.json("handover");
    let part = |name: &str, fields| lines(handover[name].as_array().unwrap(), fields);
    assert_eq!(part("notes", "text"), ["ring the bank about ****1111"]);
    assert_eq!(part("stopped", "what reason"), ["queue receipts INC-7"]);
    assert_eq!(part("proposed", "id"), ["1"]);
    assert!(handover["alerts"][0]["id"] == alert["id"] && handover["alerts"][0]["owner"].is_string(), "{handover}");
    assert_has(site.ok("handover"), &["Shift notes", "Open alerts", "no owner", "approval 1"]);
    wait_until("the note to be older", || site.json("handover --since 1s")["notes"] == serde_json::json!([]));
}

#[test]
fn a_backlog_behind_a_record_that_hangs_is_not_about_to_end() {
    let site = Site::sqlite();
    site.configure(&format!("{HANGS}finish_by = '{}'", in_minutes(30)));
    site.add_lines("print", "{}\n".repeat(5)).wait();
    let _node = site.serve();
    site.wait_for_records(1, "In-progress");
    assert_eq!(site.attention(), [""; 0]);
    site.database.sql("UPDATE bq_tickets SET updated_at = updated_at - 120000 WHERE state = 'running'");
    site.needs_attention(&["late-finish", "behind one that hangs"]);
}

#[test]
fn a_stopped_queue_is_late_while_there_is_still_time_to_reactivate_it() {
    let site = Site::sqlite();
    let settings = |limit| {
        format!("[queues.pay]\nhandler = {{ sql = 'SELECT 1' }}\nrate = 0.1\nfinish_by = '{}'", in_minutes(limit))
    };
    site.configure(&settings(50));
    site.add_lines("pay", "{}\n".repeat(360)).wait();
    assert_eq!(lines(&site.list("forecast"), "is_late basis"), ["true 360 records, and no node is running it"]);
    site.configure(&settings(180));
    site.ok("queue stop pay");
    assert_eq!(site.json("forecast")["is_late"], false);
    site.configure(&settings(110));
    let late = site.list("alert list").into_iter().find(|alert| alert["rule"] == "late-finish").unwrap();
    assert_eq!(late["remedy"], "batchq queue reactivate pay");
}

#[test]
fn a_short_tuning_does_not_make_a_backlog_late() {
    let site = Site::sqlite();
    site.configure(&format!(
        "[queues.pay]\nhandler = {{ sql = 'SELECT 1' }}\nrate = 1\nfinish_by = '{}'",
        in_minutes(60)
    ));
    site.add_lines("pay", "{}\n".repeat(600)).wait();
    site.ok("queue tune pay --rate 0.001 --for 10m");
    let _node = site.serve();
    let outlook = site.json("forecast");
    let minutes = (time(&outlook["ends"]) - Utc::now()).num_minutes();
    assert!(outlook["is_late"] == false && (18..=20).contains(&minutes), "{outlook}");
}
