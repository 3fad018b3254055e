//! Reports, graphs and the audit log.

use serde_json::json;

use super::*;
use crate::support::{Backend, Site, Visa, assert_has, wait_until};

fn a_report_adds_up_and_outlives_pruning(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    let levels = "[service_levels.ReviewPreArb]\ndeadline = '1d'\n[service_levels.ReviewRuling]\ndeadline = '1s'
        [cases.loan]\nprefix = 'LN'\nsteps = [{ name = 'review', assign = 'all', actions = { ok = 'end' }, service_level = { goal = '1d' } }, { name = 'end', resolve = 'ok' }]";
    let settings = format!("{}queues = ['INCOMING_BQ_REJECTS']\n{BROKEN}{levels}", visa.connection("issuer"));
    site.configure(&settings);
    let rows = [
        "1,ReviewPreArb,,0.10,840",
        "2,ReviewPreArb,,0.20,USD",
        "3,ReviewRuling,,500,392",
        "4,AwaitPreArb,,,978",
        "5,Resolved-Won,,9,840",
    ];
    import(&site, &rows.map(|row| format!("{row},A")));
    site.database.sql("UPDATE bq_disputes SET opened_at = opened_at - 3456000000, assigned_at = assigned_at - 5000 WHERE visa_case_number IN (3, 4)");
    visa.offer("issuer", &["INCOMING_BQ_REJECTS"], json!({ "BatchQueueItemSID": 7, "VisaCaseNumber": 4 }));
    fail(&site, 5);
    site.database.sql(MEND);
    for command in [
        "record retry --failed --limit 3 --yes",
        "work act AcceptLiability 1 2 --reason small",
        "dispute act 3 RecordWon --reason ruled",
        "case open loan {}",
        "case act LN-1 ok",
    ] {
        site.ok(command);
    }
    site.drain();
    site.ok("queue add work --at 1h {}");

    let holds = || {
        let report = site.json("report --since yesterday");
        let part = |name: &str, fields| lines(report[name].as_array().unwrap(), fields);
        assert_eq!(
            lines(std::slice::from_ref(&report), "read queued processed failed requeued warning"),
            ["1 7 4 5 3 null"]
        );
        assert_eq!(part("queues", "queue processed"), ["visa-issuer 1", "work 3"]);
        let disputes = part("disputes", "outcome age currency count amount without_amount");
        assert_eq!(disputes, ["lost null USD 2 0.30 0", "won null JPY 1 500 0", "open 31-60 days EUR 1 0 1"]);
        assert_eq!(
            part("service_levels", "assignment met missed"),
            ["ReviewPreArb 2 0", "ReviewRuling 0 1", "loan at review 1 0"]
        );
        assert!(part("operators", "user action times records").contains(&format!("{} record retry 1 3", me())));
        for last in ["hour", "day", "week"] {
            let points = site.json(format!("graphs --last {last} --queue work"))["points"].as_array().unwrap().clone();
            let sum = |name| points.iter().map(|point| point[name].as_i64().unwrap()).sum::<i64>();
            assert_eq!(
                (sum("processed"), sum("failed"), &points[0]["backlog"], &points.last().unwrap()["backlog"]),
                (3, 5, &json!(0), &json!(1))
            );
        }
    };
    holds();
    site.database.sql("UPDATE bq_throughput SET at = at - 600000");
    site.configure(&format!("retention = '1s'\n{settings}"));
    let node = site.serve();
    site.wait_for_records(0, "Completed");
    wait_until("the minutes", || site.database.number("SELECT count(*) FROM bq_figures") > 0);
    node.stop();
    holds();
    assert_eq!(site.json("report --until 2026-01-01")["processed"], 0);
    assert_has(site.ok("report --csv"), &["section,name,measure,currency,value", "disputes,lost,amount,USD,0.30"]);
    assert_has(site.fails(1, "report --since today --until yesterday"), &["after the start"]);

    let entry = site.json("audit --search Requeue --since 1h");
    assert_eq!(
        lines(&site.list(format!("audit --records {}", text(&entry["id"]))), "id was status"),
        [1, 2, 3].map(|id| format!("{id} failed null"))
    );
    for (filter, is_found) in
        [(format!("--user {}", me()), true), ("--user nobody".into(), false), ("--until 1h".into(), false)]
    {
        assert_eq!(!site.list(format!("audit {filter}")).is_empty(), is_found, "{filter}");
    }
}

fn records_that_changed_after_the_plan_are_not_counted_as_done(site: Site) {
    let approve_after = |proposal: &str, meanwhile: &str, action: &str, taken: &[&str]| {
        site.configure(&format!("{BROKEN}[access]\napprove = {{ actions = ['retry', 'cancel'] }}"));
        let id = proposed_by_another(&site, proposal);
        site.ok(meanwhile);
        assert_eq!(site.json(format!("approval approve {id}"))["changed"], taken.len());
        assert_logged(&site, "nobody", action, taken);
    };
    site.configure(BROKEN);
    fail(&site, 4);
    approve_after("record retry --failed --at 1h", "record hold 1", "record retry", &["2", "3", "4"]);
    assert_eq!(lines(&site.list("requeues"), "total pending skipped"), ["4 3 1"]);
    let hurry = format!("requeue run-now {}", text(&site.json("requeues")["id"]));
    approve_after(&hurry, "record hold 2", "requeue run-now", &["3", "4"]);
    approve_after("record cancel 3 4", "record dismiss 3 --reason small", "record cancel", &["4"]);
    site.ok("verify");
}

/// The latest entry, the ids behind it, and the report's count for its action.
fn assert_logged(site: &Site, user: &str, action: &str, ids: &[&str]) {
    let entry = site.json("audit --limit 1");
    assert_has(&entry["result"], &["; skipped those that had changed meanwhile"]);
    assert_eq!(entry["records"], ids.len());
    assert_eq!(lines(&site.list(format!("audit --records {}", text(&entry["id"]))), "id"), ids);
    let operators = lines(site.json("report")["operators"].as_array().unwrap(), "user action times records");
    assert!(operators.contains(&format!("{user} {action} 1 {}", ids.len())), "{operators:?}");
}

fn a_record_that_changes_during_a_bulk_action_is_not_counted_as_done(site: Site) {
    site.configure(BROKEN);
    add(&site, 2600);
    // The edits land as the order is stored, which is after its audit entry. They empty the entry's first part.
    let edit = "UPDATE bq_tickets SET edits = 1 WHERE id NOT IN (2001, 2600)";
    let trigger = "CREATE TRIGGER edit AFTER INSERT ON bq_bulk_operations FOR EACH ROW";
    site.database.sql(&match site.database.backend {
        Backend::Sqlite => format!("{trigger} BEGIN {edit}; END"),
        Backend::Postgres => format!(
            "CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {edit}; RETURN NULL; END';
             {trigger} EXECUTE FUNCTION edit()"
        ),
    });
    assert_eq!(site.json("record hold --queue work --yes")["changed"], 2);
    assert_logged(&site, &me(), "record hold", &["2001", "2600"]);
}

fn a_record_that_finishes_before_its_cancel_lands_is_not_counted_as_cancelled(site: Site) {
    site.configure(BROKEN);
    add(&site, 2);
    // These two statements stand in for a worker.
    site.database.sql("UPDATE bq_tickets SET state = 'running' WHERE id = 1");
    let cancel = site.spawn("record cancel 1 2");
    wait_until("the request", || site.ok("audit").contains("record cancel"));
    site.database.sql("UPDATE bq_tickets SET state = 'completed' WHERE id = 1");
    assert_eq!(cancel.wait().code, Some(0));
    assert_logged(&site, &me(), "record cancel", &["2"]);
}

#[test]
fn the_records_of_an_entry_show_their_status_before_and_now() {
    let site = Site::sqlite();
    site.configure(BROKEN);
    fail(&site, 2);
    add(&site, 1);
    site.ok("record hold 2");
    site.ok("record dismiss 1 2 3 --reason small");
    let table = site.ok(format!("audit --records {}", text(&site.json("audit --limit 1")["id"])));
    assert_eq!(
        Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "))),
        [
            "RECORD KEY QUEUE STATUS BEFORE STATUS NOW",
            "1 - work Failed Dismissed",
            "2 - work Held Dismissed",
            "3 - work Waiting Dismissed"
        ]
    );
}

on_both_databases!(
    a_report_adds_up_and_outlives_pruning,
    records_that_changed_after_the_plan_are_not_counted_as_done,
    a_record_that_changes_during_a_bulk_action_is_not_counted_as_done,
    a_record_that_finishes_before_its_cancel_lands_is_not_counted_as_cancelled,
);
