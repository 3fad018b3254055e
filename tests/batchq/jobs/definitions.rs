//! What was tried is what runs.

use super::*;

on_both_databases!(a_node_with_another_definition_leaves_the_case_alone, a_job_that_stops_itself_is_in_the_audit_log);

fn a_node_with_another_definition_leaves_the_case_alone(site: Site) {
    let adding = |amount: i64| site.configure(&fix().replace("+ 1", &format!("+ {amount}")));
    let total = || site.database.number("SELECT CAST(sum(touches) AS BIGINT) FROM accounts");
    accounts(&site.database, 3);
    adding(1);
    let stale = site.serve();
    adding(10);
    let case = site.create_job("fix --activate");
    site.needs_attention(&["definition-differs", &case, "[jobs.fix]"]);
    let current = site.serve();
    site.wait_for_records(3, "Completed");
    assert_eq!(total(), 30);

    assert_eq!([stale, current].map(|node| node.stop().code), [Some(0); 2]);
    adding(100);
    site.database.sql("INSERT INTO accounts (id) VALUES (4)");
    site.drain();
    site.needs_attention(&["definition-differs", "has changed"]);
    assert_eq!(total(), 30);
    for action in ["stop", "change", "reactivate"] {
        site.ok(format!("case {action} {case}"));
    }
    site.drain();
    assert_eq!(total(), 130);
}

fn a_job_that_stops_itself_is_in_the_audit_log(site: Site) {
    accounts(&site.database, 3);
    site.database.sql("UPDATE accounts SET locked = 1");
    site.configure(&fix());
    let case = site.create_job("fix --activate --max-failures 1");
    site.drain();
    let entry = site.json("audit --limit 1");
    assert_eq!(["user", "action", "target"].map(|field| text(&entry[field])), ["batchq", "case stop", &case]);
}
