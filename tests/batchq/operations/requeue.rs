//! Retrying, holding and dismissing.

use serde_json::json;

use super::*;
use crate::support::Visa;

fn a_requeue_asks_first_and_ends_in_a_receipt(site: Site) {
    fail(&site, 5);
    assert_eq!(site.list("record list --status failed").len(), 5);
    assert!(site.fails(1, "record retry --failed").contains("--yes"));
    assert_eq!(site.json("record retry --cause sql-error --limit 2 --yes")["changed"], 2);
    assert_eq!(field(&site.list("record list --status New"), "cause"), ["null", "null"]);
    site.drain();
    let record = site.json("record show 1");
    assert_eq!(
        (&record["attempts"], field(record["failed_attempts"].as_array().unwrap(), "attempt")),
        (&json!(2), vec!["1".into(), "2".into()])
    );

    site.database.sql(MEND);
    site.ok("record retry --queue work --yes");
    site.drain();
    let receipts = site.list("requeues");
    assert_eq!([field(&receipts, "completed"), field(&receipts, "failed_again")], [["5", "0"], ["0", "2"]]);
    assert!(site.fails(1, "record retry 1").contains("1 Completed"));
}

fn two_operators_at_once_requeue_each_record_once(site: Site) {
    fail(&site, 1200);
    let operators = [(); 2].map(|()| site.spawn("record retry --failed --yes --json"));
    let changed = operators
        .map(|operator| serde_json::from_str::<Value>(&operator.wait().stdout).unwrap()["changed"].as_i64().unwrap());
    assert_eq!(changed.iter().sum::<i64>(), 1200);
    site.drain();
    assert!(site.list("record list").iter().all(|record| record["attempts"] == 2));
    site.ok("verify");
}

fn a_release_can_be_paced_or_put_off(site: Site) {
    fail(&site, 4);
    site.database.sql(MEND);
    site.ok("record retry 1 --at 2h");
    site.ok("record retry --failed --rate 20 --yes");
    let waiting = field(&site.list("record list"), "waiting");
    assert!(waiting[0].starts_with("not before") && waiting[1].contains("paced requeue"), "{waiting:?}");
    site.drain();
    assert_eq!(site.database.column("SELECT id FROM done ORDER BY id"), ["2", "3", "4"]);
}

fn a_hold_keeps_its_place_and_a_dismissal_gives_it_up(site: Site) {
    site.configure(BROKEN_QUEUE);
    site.database.sql(MEND);
    add_lines(&site, "work --key a", "1\n2\n3");
    site.ok("record hold 1 --reason checking");
    site.drain();
    assert_eq!(field(&site.list("record list"), "waiting"), ["held: checking", "behind record 1", "behind record 1"]);

    assert!(site.fails(1, "record dismiss 1").contains("reason"));
    site.ok("record dismiss 1 --reason duplicate");
    site.ok("queue stop work --reason INC-7");
    assert!(field(&site.list("record list"), "waiting")[1].contains("INC-7"));
    site.ok("queue reactivate work");
    site.drain();
    assert_eq!(field(&site.list("record list"), "status"), ["Dismissed", "Completed", "Completed"]);
}

fn a_dry_run_reads_the_mended_table_and_warns_of_a_later_record(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    site.ok("init --tables");
    site.configure(
        &(visa.connection("issuer")
            + "[queues.visa-issuer]\nmax_attempts = 1\n[decision_tables]\nresume = 'resume.csv'"),
    );
    site.write("disputes.csv", "visa_case_number,role,condition,assignment\n77,issuer,13.2,AwaitRuling");
    site.ok("dispute import disputes.csv");
    for (sid, queue) in [(501, "INCOMING_BQ_ARBITRATIONS"), (502, "INCOMING_BQ_REJECTS")] {
        visa.offer(
            "issuer",
            &[queue],
            json!({"BatchQueueItemSID": sid, "VisaCaseNumber": 77, "CaseStatus": "Appeal Filed"}),
        );
    }
    site.drain();
    let dry_run = || site.ok("record retry --cause no-resume-rule --dry-run");
    assert!(dry_run().contains("1 record would fail again"));

    site.write("resume.csv", site.read("resume.csv") + "any,any,any,appeal,,AwaitRuling,RecordAppeal,AwaitAppeal,,\n");
    let said = dry_run();
    assert!(said.contains("RecordAppeal: AwaitRuling to AwaitAppeal") && said.contains("later record"), "{said}");
    let story = site.json("find 501");
    assert_eq!(story["disputes"][0]["assignment"], "AwaitRuling");
    assert_eq!(story["records"].as_array().unwrap().len(), 2);
}

on_both_databases!(
    a_requeue_asks_first_and_ends_in_a_receipt,
    two_operators_at_once_requeue_each_record_once,
    a_release_can_be_paced_or_put_off,
    a_hold_keeps_its_place_and_a_dismissal_gives_it_up,
    a_dry_run_reads_the_mended_table_and_warns_of_a_later_record,
);
