//! A second person.

use super::*;
use crate::support::{Site, assert_has, wait_until};

fn a_large_dismissal_waits_for_another_operator_who_sees_the_same_plan(site: Site) {
    site.configure(&format!("{BROKEN}[access]\napprove = {{ actions = ['dismiss'], over = 2 }}"));
    fail(&site, 8);
    assert_has(site.run("check").stdout, &["approvals: for dismiss"]);
    assert_eq!(site.json("record dismiss 1 2 --reason small")["changed"], 2);
    assert_has(site.fails(1, "record dismiss --failed --yes"), &["needs a reason"]);
    let own = text(&site.json("record dismiss --failed --yes --reason mine")["approval"]);
    assert_has(site.fails(1, format!("approval approve {own}")), &["your own"]);
    site.ok(format!("approval reject {own}"));

    let id = proposed_by_another(&site, "record dismiss --failed --reason INC-9");
    assert_eq!(site.list("record list --failed").len(), 6);
    assert_eq!(lines(&site.list("work list"), "kind why"), ["approval nobody proposes: Dismiss 6 records"]);
    fail(&site, 1);
    site.ok("record hold 3");
    let racers = [(); 2].map(|()| site.spawn(format!("approval approve {id} --reason seen"))).map(Process::wait);
    let won: Vec<_> = racers.iter().filter(|output| output.code == Some(0)).collect();
    assert_eq!(won.len(), 1, "{racers:?}");
    assert_has(format!("{won:?}"), &["Approve: Dismiss 6 records", "Dismissed 5 records; skipped 1"]);
    assert_eq!(lines(&site.list("record list --failed"), "id"), ["9"]);

    let log = site.list("audit --limit 2");
    assert_eq!(
        lines(&log, "user action reason"),
        ["nobody record dismiss INC-9".into(), format!("{} approval approve seen", me())]
    );
    assert_has(&log[0]["result"], &[&format!("proposed by nobody, approved by {}", me())]);
    assert_eq!(lines(&site.list("approval list"), "status"), ["approved", "rejected"]);
    site.ok("verify");
    site.database.sql("UPDATE bq_approvals SET decided_by = proposed_by");
    assert_has(site.run("verify").stdout, &["approved by its proposer"]);
}

fn a_final_move_waits_and_a_proposal_expires(site: Site) {
    let configure = |expires| {
        site.configure(&format!("[access]\napprove = {{ actions = ['resolve'], over = 100, expires = '{expires}' }}"))
    };
    import(&site, &[1, 2, 3].map(|number| format!("{number},ReviewDisputeResponse,,5,840,A")));
    configure("1h");
    site.ok("dispute act 3 FilePreArb");
    let both = proposed_by_another(&site, "work act AcceptLiability 1 2 --reason small");
    configure("1s");
    let late = proposed_by_another(&site, "dispute act 1 AcceptLiability --reason small");
    wait_until("it to expire", || site.json(format!("approval show {late}"))["status"] == "expired");
    assert_has(site.fails(1, format!("approval approve {late}")), &["has expired"]);
    assert!(site.list("dispute list --assignment Resolved-Lost").is_empty());
    site.ok(format!("work act approve approval/{both}"));
    assert_eq!(
        lines(&site.list("dispute list"), "assignment"),
        ["Resolved-Lost", "Resolved-Lost", "AwaitPreArbResponse"]
    );
    assert_eq!(lines(site.json("dispute show 2")["history"].as_array().unwrap(), "by reason"), ["nobody small"]);
}

#[test]
fn a_retry_of_rows_whose_job_has_ended_cannot_be_approved() {
    let site = Site::sqlite();
    site.configure(
        "[jobs.fix]\nselect = 'SELECT 1 AS key'\nhandler = { sql = 'INSERT INTO missing VALUES (1)' }
         [access]\napprove = { actions = ['retry'] }",
    );
    site.database.sql("CREATE TABLE missing (n BIGINT CHECK (n > 1))");
    site.ok("job create fix --activate");
    site.drain();
    let id = proposed_by_another(&site, "record retry --case BJ-1");
    site.ok("case stop BJ-1");
    site.ok("case finalise BJ-1 --yes");
    assert_has(site.fails(1, format!("approval approve {id}")), &["no longer holds"]);
}

#[test]
fn a_final_move_needs_a_reason_whether_or_not_it_would_wait() {
    let site = Site::sqlite();
    import(&site, &[1, 2].map(|number| format!("{number},ReviewDisputeResponse,,5,840,A")));
    for settings in ["", "[access]\napprove = { actions = ['resolve'] }"] {
        site.configure(settings);
        for command in ["dispute act 1 AcceptLiability", "work act AcceptLiability 1 2"] {
            assert_has(site.fails(1, command), &["a final move needs a reason", "--reason"]);
        }
    }
    assert!(site.list("approval list").is_empty());
    site.ok("dispute act 1 FilePreArb");
    assert_eq!(lines(&site.list("dispute list"), "assignment"), ["AwaitPreArbResponse", "ReviewDisputeResponse"]);
}

on_both_databases!(
    a_large_dismissal_waits_for_another_operator_who_sees_the_same_plan,
    a_final_move_waits_and_a_proposal_expires
);
