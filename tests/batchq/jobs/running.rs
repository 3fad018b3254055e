//! Active cases at work.

use super::*;
use crate::support::wait_until;

fn a_source_file_narrows_the_select_and_is_read_once(site: Site) {
    accounts(&site.database, 9);
    site.configure(&fix());
    let file = site.write("keys.csv", "name,key\na,7\nb,3\nc,7\nd,10\n");
    let case = site.create_job("fix --activate --source keys.csv");
    std::fs::remove_file(file).unwrap();
    site.drain();
    assert_eq!(site.tracker(&case), [0, 2, 0, 0, 0]);

    site.database.sql("INSERT INTO accounts (id) VALUES (10), (11)");
    site.drain();
    assert_eq!(site.database.column("SELECT id FROM accounts WHERE touches > 0 ORDER BY id"), ["3", "7", "10"]);
    assert_eq!((touched_once(&site.database), text(&site.job(&case)["status"])), (3, "Open-Active".into()));
}

fn the_failed_and_the_investigate_are_retried_alone(site: Site) {
    site.write(
        "judge.sh",
        r#"read -r record; echo "$record" >> calls; test -e mended && exit
           case $record in
             *'"key":"skip"'*) echo '{"status":"Skipped","note":"closed"}' ;;
             *'"key":"odd"'*) echo '{"status":"Investigate","note":"=two holders"}' ;;
             *'"key":"bad"'*) exit 1 ;;
           esac"#,
    );
    site.configure("[jobs.judge]\nhandler = { command = ['sh', 'judge.sh'] }");
    site.write("keys.csv", "key\ngood\nskip\nodd\nbad\n");
    let case = site.create_job("judge --activate --source keys.csv --auto-complete when-done");
    site.drain();
    assert_eq!(site.tracker(&case), [0, 1, 1, 1, 1]);
    assert_eq!(site.job(&case)["note"], "left undone: 1 Failed, 1 Investigate");
    assert_eq!(site.handler_calls()[0]["payload"], serde_json::json!({"job": "judge", "case": case}));
    let export = site.ok(format!("record list --case {case} --csv"));
    assert_eq!(export.lines().count(), 5);
    assert_says(&export, "'=two holders");

    site.write("mended", "");
    site.ok(format!("--yes record retry --case {case} --status investigate"));
    site.drain();
    assert_eq!(site.tracker(&case), [0, 2, 1, 1, 0]);
    site.ok(format!("--yes case retry {case}"));
    site.drain();
    assert_eq!(site.tracker(&case), [0, 3, 1, 0, 0]);
    assert_eq!(fields(&site.handler_calls(), "key"), ["good", "skip", "odd", "bad", "odd", "bad"]);
    let job = site.job(&case);
    assert_eq!((text(&job["status"]), &job["note"]), ("Pending-Completion".into(), &Value::Null));
}

fn a_case_stops_itself_at_its_failure_threshold(site: Site) {
    accounts(&site.database, 40);
    site.database.sql("UPDATE accounts SET locked = 1 WHERE id IN (3, 8, 21)");
    site.configure(&fix());
    let case = site.create_job("fix --activate --records 5 --max-failures 2 --auto-complete when-done");
    site.drain();
    let job = site.job(&case);
    assert_eq!(job["status"], "Open-Stopped");
    assert_eq!(job["note"], "it stopped itself at 2 failed records");
    assert_eq!(site.tracker(&case), [0, 8, 0, 2, 0]);

    site.ok(format!("case reactivate {case}"));
    site.drain();
    assert_eq!(site.tracker(&case), [0, 37, 0, 3, 0]);
    assert_eq!(site.job(&case)["status"], "Pending-Completion");
}

fn an_immediate_case_does_not_wait_for_the_queue(site: Site) {
    accounts(&site.database, 30);
    site.configure(&fix());
    site.ok("queue stop jobs");
    let queued = site.create_job("fix --activate --records 10");
    let immediate = site.create_job("fix --activate --records 10 --immediate");
    site.drain();
    assert_eq!([site.tracker(&queued), site.tracker(&immediate)], [[10, 0, 0, 0, 0], [0, 30, 0, 0, 0]]);
}

fn a_dry_run_counts_and_changes_nothing(site: Site) {
    let crm = site.second_database();
    accounts(&crm, 30);
    crm.sql("UPDATE accounts SET locked = 1 WHERE id = 2");
    site.configure(&fix_in(&crm));
    let trial = site.json("job create fix --dry-run");
    assert_eq!(trial["count"], 30);
    assert_says(&trial["summary"].to_string(), "9 Completed, 1 Failed");
    assert_says(&text(&trial["records"][1]["outcome"]), "untouchable");
    site.write("keys.csv", "key\n5\n5\n6\n31\n");
    assert_eq!(site.json("job create fix --dry-run --source keys.csv")["count"], 2);
    assert_eq!((touched_once(&crm), site.list("case list").len()), (0, 0));
}

fn a_select_that_breaks_is_shown_and_tried_again(site: Site) {
    accounts(&site.database, 3);
    site.configure(&fix());
    let case = site.create_job("fix --activate --auto-complete when-done");
    site.database.sql("ALTER TABLE accounts RENAME TO moved");
    site.drain();
    let job = site.job(&case);
    assert_eq!(job["status"], "Open-Active");
    assert_says(&text(&job["error"]), "accounts");

    site.database.sql("ALTER TABLE moved RENAME TO accounts");
    site.drain();
    let job = site.job(&case);
    assert_eq!((text(&job["status"]), &job["error"]), ("Pending-Completion".into(), &Value::Null));
    assert_eq!(touched_once(&site.database), 3);
}

fn nodes_share_a_case_and_never_queue_more_than_its_number(site: Site) {
    accounts(&site.database, 1500);
    site.configure(&format!("{}[queues.jobs]\nthreads = 3", fix()));
    let case = site.create_job("fix --activate --records 40 --auto-complete when-done");
    let _nodes = [site.spawn("serve"), site.spawn("serve")];
    wait_until("the case to end", || {
        let job = site.job(&case);
        assert!(job["tracker"]["Queued"].as_i64().unwrap() <= 40, "{job}");
        job["status"] == "Pending-Completion"
    });
    assert_eq!((site.tracker(&case), touched_once(&site.database)), ([0, 1500, 0, 0, 0], 1500));
}

on_both_databases!(
    a_source_file_narrows_the_select_and_is_read_once,
    the_failed_and_the_investigate_are_retried_alone,
    a_case_stops_itself_at_its_failure_threshold,
    an_immediate_case_does_not_wait_for_the_queue,
    a_dry_run_counts_and_changes_nothing,
    a_select_that_breaks_is_shown_and_tried_again,
    nodes_share_a_case_and_never_queue_more_than_its_number,
);
