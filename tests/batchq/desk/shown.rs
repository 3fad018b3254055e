//! What was shown, or approved, is what is done.

use chrono::{DateTime, TimeDelta, Utc};

use super::*;
use crate::support::{Site, assert_has, wait_until};

on_both_databases!(
    an_edit_after_a_proposal_is_not_approved_with_it,
    a_cases_retry_needs_approval_as_its_records_would,
    a_retry_is_not_approved_for_another_handler,
    a_files_retry_is_not_approved_for_another_flow,
    finalising_deletes_no_rows_but_those_that_were_shown,
    hurrying_the_records_of_a_requeue_needs_approval_too,
    a_time_means_what_it_meant_when_it_was_proposed,
    a_dispute_that_went_and_came_back_is_not_as_it_was_shown,
    a_record_that_is_edited_just_before_its_turn_runs_as_edited,
);

const PAY: &str = "[access]\napprove = { actions = ['retry'] }
[queues.work]\nhandler = { sql = 'INSERT INTO paid VALUES ($1)', params = ['amount'] }\nmax_attempts = 1\n";
const PAID: &str = "CREATE TABLE paid (amount BIGINT)";

fn an_edit_after_a_proposal_is_not_approved_with_it(site: Site) {
    site.configure(PAY);
    site.add_lines("work", "{\"amount\":10}\n{\"amount\":20}").wait();
    site.drain();
    site.database.sql(PAID);
    let one = proposed_by_another(&site, "record retry 1");
    let both = proposed_by_another(&site, "record retry --failed");
    site.ok(r#"record edit 1 {"amount":9000}"#);
    assert_has(site.ok(format!("approval show {one}")), &["no longer holds"]);
    assert_has(site.ok(format!("approval show {both}")), &["Left out, as edited", "1 record"]);
    assert_has(site.fails(1, format!("approval approve {one}")), &["no longer holds", "1 record changed"]);
    assert_has(site.run(format!("approval approve {both}")).stderr, &["Left out, as edited", "1 record"]);
    site.drain();
    assert_eq!(site.database.column("SELECT amount FROM paid"), ["20"]);

    let anew = proposed_by_another(&site, "record retry 1");
    assert_has(site.run(format!("approval approve {anew}")).stderr, &["record 1 has been edited"]);
    site.drain();
    assert_eq!(site.database.column("SELECT amount FROM paid ORDER BY amount"), ["20", "9000"]);
}

fn a_retry_is_not_approved_for_another_handler(site: Site) {
    site.configure(PAY);
    site.ok(r#"queue add work {"amount":10}"#);
    site.drain();
    site.database.sql(PAID);
    let proposal = proposed_by_another(&site, "record retry 1");
    site.configure(&PAY.replace("($1)", "($1 * 100)"));
    assert_has(site.fails(1, format!("approval approve {proposal}")), &["[queues.work] has been edited"]);
    site.drain();
    assert!(site.database.column("SELECT amount FROM paid").is_empty());
}

fn a_cases_retry_needs_approval_as_its_records_would(site: Site) {
    site.configure(&format!("{PAY}[cases.refund]\nprefix = 'RF'\nsteps = [{{ run = 'work' }}]"));
    site.ok(r#"case open refund {"amount":10}"#);
    site.drain();
    site.database.sql(PAID);
    let stale = proposed_by_another(&site, "case retry RF-1");
    site.drain();
    assert!(site.database.column("SELECT amount FROM paid").is_empty());
    let record = text(&site.json("record list")["id"]);
    site.ok(format!(r#"record edit {record} {{"amount":9000}}"#));
    assert_has(site.fails(1, format!("approval approve {stale}")), &["no longer holds"]);
    let anew = proposed_by_another(&site, "case retry RF-1");
    assert_has(site.run(format!("approval approve {anew}")).stderr, &["has been edited"]);
    site.drain();
    assert_eq!(site.database.column("SELECT amount FROM paid"), ["9000"]);
}

fn a_files_retry_is_not_approved_for_another_flow(site: Site) {
    let settings = format!(
        "{PAY}[listeners.inbox]\nkind = 'file'\nfolder = 'in'\nflow = 'First'\nsettle = '0s'
         [flows.First]\nto = [{{ flow = 'Next' }}]
         [flows.Next]\nsteps = [{{ reject_if = \"amount == '-1'\" }}]\nto = [{{ queue = 'work' }}]"
    );
    site.configure(&settings);
    site.write("in/a.csv", "id,amount\n1,-1\n2,10\n");
    site.drain();
    // Another user could not read the file.
    let proposal = text(&site.json("case retry IN-1 --yes")["approval"]);
    site.database.sql("UPDATE bq_approvals SET proposed_by = 'nobody'");
    for (from, to, section) in
        [("'-1'", "'0'", "[flows.Next]"), ("flow = 'First'", "flow = 'Next'", "[listeners.inbox]")]
    {
        site.configure(&settings.replace(from, to));
        assert_has(site.fails(1, format!("approval approve {proposal}")), &[section, "has been edited"]);
    }
    site.configure(&settings);
    site.ok(format!("approval approve {proposal}"));
}

fn finalising_deletes_no_rows_but_those_that_were_shown(site: Site) {
    site.configure(
        "[jobs.fix]\nselect = 'SELECT 1 AS key UNION ALL SELECT 2'\nhandler = { sql = 'INSERT INTO paid VALUES (0)' }
         [access]\napprove = { actions = ['finalise'] }",
    );
    site.database.sql("CREATE TABLE paid (amount BIGINT CHECK (amount > 0))");
    site.ok("job create fix --activate");
    site.drain();
    site.ok("record retry --case BJ-1 --at 1h --yes");
    site.ok("case stop BJ-1");
    let of_none = proposed_by_another(&site, "case finalise BJ-1 --delete failed");
    site.ok("requeue cancel 1");
    assert_has(site.fails(1, format!("approval approve {of_none}")), &["rows of BJ-1 that would be deleted"]);

    let of_this_stop = proposed_by_another(&site, "case finalise BJ-1");
    site.ok("case reactivate BJ-1");
    site.ok("case stop BJ-1");
    assert_has(site.fails(1, format!("approval approve {of_this_stop}")), &["BJ-1 has moved on"]);
    let anew = proposed_by_another(&site, "case finalise BJ-1 --delete failed");
    assert_has(site.ok(format!("approval approve {anew}")), &["deleted: 2 Failed"]);
}

fn hurrying_the_records_of_a_requeue_needs_approval_too(site: Site) {
    site.configure(PAY);
    site.add_lines("work", "{\"amount\":10}\n{\"amount\":20}").wait();
    site.drain();
    site.database.sql(PAID);
    let proposal = proposed_by_another(&site, "record retry 1 2 --at 1h");
    assert_has(site.ok(format!("approval show {proposal}")), &["Records 1, 2."]);
    site.ok(format!("approval approve {proposal}"));
    assert!(site.json("record run-now 1 2")["approval"].is_string());
    site.drain();
    assert!(site.database.column("SELECT amount FROM paid").is_empty());

    site.ok(r#"queue add work --at 1h {"amount":30}"#);
    assert_eq!(site.json("record run-now 3")["changed"], 1, "it is in no requeue");
}

fn a_time_means_what_it_meant_when_it_was_proposed(site: Site) {
    site.configure(PAY);
    site.ok(r#"queue add work {"amount":10}"#);
    site.drain();
    site.database.sql(PAID);
    let id = proposed_by_another(&site, "record retry 1 --at 1s");
    let shown: DateTime<Utc> = text(&site.json(format!("approval show {id}"))["proposed_at"]).parse().unwrap();
    wait_until("its time to pass", || Utc::now() > shown + TimeDelta::seconds(2));
    site.ok(format!("approval approve {id}"));
    let not_before: DateTime<Utc> = text(&site.json("requeues")["not_before"]).parse().unwrap();
    assert!(not_before <= shown + TimeDelta::seconds(2), "{not_before} for {shown}");
}

fn a_dispute_that_went_and_came_back_is_not_as_it_was_shown(site: Site) {
    import(&site, &["1,ReviewDisputeResponse,,5,840,A".into()]);
    site.configure("[access]\napprove = { actions = ['resolve'] }");
    let id = proposed_by_another(&site, "dispute act 1 AcceptLiability --reason small");
    site.ok("dispute act 1 FilePreArb");
    site.ok("dispute undo 1");
    assert_has(site.fails(1, format!("approval approve {id}")), &["dispute 1 has moved on"]);
    assert_eq!(site.json("dispute show 1")["assignment"], "ReviewDisputeResponse");
}

#[test]
fn a_plan_gives_its_times_in_the_configured_zone() {
    let site = Site::sqlite();
    site.configure(&format!("timezone = 'Asia/Tokyo'\n{BROKEN}[access]\napprove = {{ actions = ['retry', 'undo'] }}"));
    fail(&site, 1);
    import(&site, &["1,ReviewDisputeResponse,,5,840,A".into()]);
    site.ok("dispute act 1 FilePreArb");
    let plan = |command: &str| site.ok(format!("approval show {}", text(&site.json(command)["approval"])));
    assert_has(plan("record retry 1 --at 2099-06-01T20:00:00Z"), &["Not before 2 Jun 2099 05:00"]);
    assert_has(plan("dispute undo 1"), &["JST"]);
}

#[test]
fn each_thing_has_the_one_name_that_the_manual_shows() {
    let site = Site::sqlite();
    let listener = |disposal| {
        format!("{BROKEN}[listeners.in]\nkind = 'file'\nfolder = 'in'\nqueue = 'work'\non_success = '{disposal}'")
    };
    site.configure(&listener("move"));
    site.ok("requeues");
    assert_has(site.fails(2, "requeue list"), &["unrecognized subcommand 'list'"]);
    site.configure(&listener("archive"));
    assert_has(site.fails(2, "requeues"), &["`archive` is now written `move`"]);
}

/// A worker reads the records behind its own ahead of their turn.
fn a_record_that_is_edited_just_before_its_turn_runs_as_edited(site: Site) {
    site.configure("[queues.work]\nhandler = { sql = 'INSERT INTO paid VALUES ($1)', params = ['amount'] }");
    site.database.sql(PAID);
    site.add_lines("work --key a", "{\"amount\":1}\n{\"amount\":2}").wait();
    // SQLite has one writer, so there the worker's wait would be the operator's too.
    let mut lock = site.database.connect();
    let is_raced = site.database.backend == crate::support::Backend::Postgres;
    let mut node = None;
    if is_raced {
        lock.sql("BEGIN; LOCK paid");
        node = Some(site.serve());
        let waiting =
            "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
        wait_until("the worker to wait", || site.database.number(waiting) > 0);
    }
    for command in ["record hold 2", r#"record edit 2 {"amount":3}"#, "record retry 2"] {
        site.ok(command);
    }
    drop(lock);
    let _node = node.unwrap_or_else(|| site.serve());
    site.wait_for_records(2, "Completed");
    assert_eq!(site.database.column("SELECT amount FROM paid ORDER BY amount"), ["1", "3"]);
}
