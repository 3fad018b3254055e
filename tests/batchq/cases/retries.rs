//! A retry goes on with what failed, and repeats nothing.

use super::*;

on_both_databases!(
    a_parents_retry_runs_only_its_jobs_failed_rows,
    a_parents_retry_resumes_its_flow,
    what_a_parent_has_gone_on_without_is_not_retried,
    a_cases_record_that_no_retry_would_take_is_dismissed_as_advised,
    cancelling_a_cases_record_says_that_its_step_fails,
    an_event_that_missed_its_case_is_not_swept_into_the_next,
    a_parents_retry_reopens_its_subcase_at_the_step_that_failed,
    a_subcase_that_cannot_go_on_is_opened_anew_only_on_request,
    a_step_whose_work_is_done_is_not_done_again,
    a_failed_record_does_not_outlast_its_case_in_its_keys_line,
);

fn a_parents_retry_runs_only_its_jobs_failed_rows(site: Site) {
    site.database.sql(
        "CREATE TABLE accounts (id BIGINT, paid BIGINT DEFAULT 0, locked BIGINT DEFAULT 0, CHECK (paid * locked = 0));
         WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 100) INSERT INTO accounts (id) SELECT id FROM n",
    );
    site.configure(
        "keep_days = 0
         [jobs.interest]\nselect = 'SELECT id FROM accounts'
         handler = { sql = 'UPDATE accounts SET paid = paid + 1 WHERE id = CAST($1 AS BIGINT)' }
         [cases.c]\nprefix = 'C'\nsteps = [{ job = 'interest' }]",
    );
    // The second time, the job is resolved before its parent is retried.
    for round in 1..=2 {
        site.database.sql("UPDATE accounts SET paid = 0; UPDATE accounts SET locked = 1 WHERE id = 7");
        let (case, job) = (site.open("c", json!({})), format!("BJ-{round}"));
        site.drains_to(&case, "Open-Active interest");
        assert_eq!(site.shown(&job)["status"], "Pending-Completion");
        if round == 2 {
            site.ok(["case", "finalise", &job, "--delete", "completed", "--yes"]);
        }
        site.ok(["case", "retry", &case, "--yes"]);
        site.drains_to(&case, "Open-Active interest");
        site.database.sql("UPDATE accounts SET locked = 0");
        site.ok(["case", "retry", &case, "--yes"]);
        site.drains_to(&case, "Resolved-Completed completed");
        assert_eq!(site.database.sql("SELECT min(paid), max(paid) FROM accounts"), [["1", "1"]]);
        let result = &site.shown(&case)["data"]["interest"];
        assert_eq!((&result["case"], &result["completed"]), (&json!(job), &json!(100)));
    }
}

fn a_parents_retry_resumes_its_flow(site: Site) {
    site.database.sql("CREATE TABLE done (id BIGINT, CONSTRAINT small CHECK (id < 3))");
    site.configure(
        "[flows.F]\nselect = 'SELECT 1 AS id UNION ALL SELECT 2 UNION ALL SELECT 3'\nto = [{ table = 'done' }]
         steps = [{ call = { command = ['sh', '-c', 'cat >> calls'] } }]
         [cases.c]\nprefix = 'C'\nsteps = [{ flow = 'F' }]",
    );
    let case = site.open("c", json!({}));
    site.drains_to(&case, "Open-Active F");
    site.database.sql("DROP TABLE done; CREATE TABLE done (id BIGINT)");
    site.ok(["case", "retry", &case, "--yes"]);
    site.drains_to(&case, "Resolved-Completed completed");
    assert_eq!((site.read("calls").lines().count(), site.list("case list --kind flow").len()), (3, 1));
    assert_eq!(site.database.number("SELECT count(*) FROM done"), 3);
}

fn what_a_parent_has_gone_on_without_is_not_retried(site: Site) {
    site.configure(&format!(
        "{}[queues.jobs]\nmax_attempts = 1\n[jobs.J]\nselect = 'SELECT 1 AS id'\nhandler = {{ sql = 'INSERT INTO done VALUES (1)' }}
         [flows.F]\nselect = 'SELECT 3 AS id'\nto = [{{ table = 'small' }}]
         [cases.j]\nprefix = 'J'\nsteps = [{{ job = 'J', on_failed = 'other' }}, {{ run = 'other' }}]
         [cases.f]\nprefix = 'F'\nsteps = [{{ flow = 'F', on_failed = 'other' }}, {{ run = 'other' }}]
         [cases.c]\nprefix = 'C'\nsteps = [{{ flow = 'F' }}]
         [cases.p]\nprefix = 'P'\nsteps = [{{ job = 'J', parallel = true }}]",
        effect("other")
    ));
    site.database.sql("CREATE TABLE small (id BIGINT CHECK (id < 3))");
    for name in ["j", "f", "p"] {
        site.drains_to(&site.open(name, json!({})), "Resolved-Completed completed");
    }
    site.drains_to(&site.open("c", json!({})), "Open-Active F");
    site.ok("case cancel C-1 --yes");
    site.database.sql("CREATE TABLE done (id BIGINT); DROP TABLE small; CREATE TABLE small (id BIGINT)");
    assert_has(site.run("status").stdout, &["has gone on without it"]);

    // Only the job that nothing waited for is retried.
    assert_has(site.ok("record retry --failed --yes"), &["Requeued 1 record"]);
    for (run, parent) in [("DF-1", "F-1"), ("DF-2", "C-1")] {
        assert_has(site.fails(1, ["case", "retry", run, "--yes"]), &[parent, "has gone on without", "--anyway"]);
    }
    site.drain();
    let counts = || ["done", "small"].map(|table| site.database.number(&format!("SELECT count(*) FROM {table}")));
    assert_eq!(counts(), [1, 0]);
    site.ok("case retry DF-1 --anyway --yes");
    site.drain();
    assert_eq!(counts(), [1, 1]);

    assert_has(site.run("status").stdout, &["gone on without them", "record dismiss --case BJ-1 --failed"]);
    site.ok("record dismiss --case BJ-1 --failed --yes --reason settled");
    assert!(!site.attention().concat().contains("failed record"));
}

fn a_cases_record_that_no_retry_would_take_is_dismissed_as_advised(site: Site) {
    let steps = "[cases.c]\nprefix = 'C'\nsteps = [{ run = 'pay', on_failed = 'other' }, { run = 'other' }]";
    site.configure(&format!("{}{}{steps}", effect("pay"), effect("other")));
    site.write("pay.down", "");
    site.drains_to(&site.open("c", json!({})), "Resolved-Completed completed");
    // A case dismisses its failed record as it goes on. This one is as release 0.1 left it.
    let id = site.list("record list --queue pay")[0]["id"].as_str().unwrap().to_owned();
    site.database.sql(&format!("UPDATE bq_tickets SET state = 'failed' WHERE id = {id}"));
    site.ok("verify --repair --yes");
    assert_has(site.run("status").stdout, &["gone on without them", &format!("record dismiss {id} --reason")]);
    site.ok(format!("record dismiss {id} --yes --reason settled"));
    site.drain();
    assert_eq!(site.attention(), [""; 0]);
}

fn cancelling_a_cases_record_says_that_its_step_fails(site: Site) {
    site.configure(&format!("{}[cases.c]\nprefix = 'C'\nsteps = [{{ run = 'pay' }}]", effect("pay")));
    site.ok("queue stop pay");
    site.open("c", json!({}));
    site.drain();
    let id = site.list("record list --queue pay")[0]["id"].as_str().unwrap().to_owned();
    assert_has(site.run(["record", "cancel", &id]).stderr, &["as a failed step"]);
}

fn an_event_that_missed_its_case_is_not_swept_into_the_next(site: Site) {
    site.configure(
        "[queues.approvals]\nhandler = { case = 'c', act = 'approve' }
         [cases.c]\nprefix = 'C'\nkey = 'id'
         steps = [{ wait = '1h' }, { assign = 'x', actions = { approve = 'end' } }, { name = 'end', resolve = 'approved' }]",
    );
    let first = site.open("c", json!({"id": 1}));
    site.ok("queue add approvals --key 1 {}");
    site.drain();
    site.ok(["case", "cancel", &first]);
    site.open("c", json!({"id": 1}));
    site.drain();
    assert_has(site.run("status").stdout, &["record dismiss --cause case-ended"]);
    assert_has(site.ok("record retry --failed --yes"), &["No record to retry"]);
    assert_has(site.run("record retry 1").stderr, &["next case of its key"]);
}

fn family(on_failure: &str) -> String {
    format!(
        "{}{}{}[cases.top]\nprefix = 'T'\nsteps = [{{ open = 'pay' }}]
         [cases.pay]\nprefix = 'P'\nkey = 'id'\nsteps = [
           {{ run = 'credit' }}, {{ run = 'book', on_failed = 'bad' }}, {{ resolve = 'paid' }}, {on_failure}]",
        effect("credit"),
        effect("book"),
        effect("reverse"),
    )
}

fn a_parents_retry_reopens_its_subcase_at_the_step_that_failed(site: Site) {
    site.configure(&family("{ name = 'bad', resolve = 'failed' }"));
    site.write("book.down", "");
    site.drains_to(&site.open("top", json!({"id": 1})), "Open-Active pay");
    site.remove("book.down");
    site.ok("case retry T-1 --yes");
    site.drains_to("T-1", "Resolved-Completed completed");
    assert_eq!(site.effects(), ["credit", "book"]);
    assert_eq!(
        (site.standing("P-1"), &site.shown("P-1")["data"]["failure"]),
        ("Resolved-Completed paid".into(), &json!(null))
    );
}

fn a_subcase_that_cannot_go_on_is_opened_anew_only_on_request(site: Site) {
    site.configure(&family("{ name = 'bad', run = 'reverse' }, { resolve = 'failed' }"));
    site.write("book.down", "");
    site.drains_to(&site.open("top", json!({"id": 1})), "Open-Active pay");
    site.remove("book.down");
    assert_has(site.fails(1, "case retry T-1 --yes"), &["none of them is left", "--anyway"]);
    assert_has(site.run("status").stdout, &["case cancel T-1"]);
    site.ok("case retry T-1 --anyway --yes");
    site.drains_to("T-1", "Resolved-Completed completed");
    assert_eq!(site.effects(), ["credit", "reverse", "credit", "book"]);
}

fn a_step_whose_work_is_done_is_not_done_again(site: Site) {
    site.write("mended", "");
    site.write("long.json", json!({"result": "x".repeat(70_000)}).to_string() + "\n");
    site.configure(&format!(
        "{WORK}[queues.long]\nhandler = {{ command = ['sh', '-c', 'cat >> calls; cat long.json'] }}
         [cases.c]\nprefix = 'C'\nsteps = [{{ run = 'work', on_failed = 'work' }}]
         [cases.l]\nprefix = 'L'\nsteps = [{{ run = 'long' }}]"
    ));
    let [kept, replaced] = [(); 2].map(|()| site.open("c", json!({"work": 177.34})));
    let long = site.open("l", json!({}));
    site.drains_to(&kept, "Open-Active work");
    site.needs_attention(&["C-1", "its result would replace the case's own field work"]);
    site.needs_attention(&["L-1", "work is done", "64 KiB"]);

    site.ok(["case", "retry", &kept, "--yes"]);
    site.ok(["case", "retry", &replaced, "--anyway", "--yes"]);
    site.ok(["case", "retry", &long, "--yes"]);
    site.drains_to(&long, "Resolved-Completed completed");
    let data = [&kept, &replaced, &long].map(|case| site.shown(case)["data"].to_string());
    assert_eq!(data, [r#"{"work":177.34}"#, r#"{"work":7}"#, "{}"]);
    assert_eq!(site.read("calls").lines().count(), 3);
    site.comes_right();
}

fn a_failed_record_does_not_outlast_its_case_in_its_keys_line(site: Site) {
    site.configure(&format!(
        "{}[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [{{ run = 'pay' }}]
         [cases.caught]\nprefix = 'K'\nkey = 'id'\nsteps = [{{ run = 'pay', on_failed = 'rest' }}, {{ name = 'rest', wait = '1h' }}]
         [cases.told]\nprefix = 'N'\nkey = 'id'
         steps = [{{ assign = 'x', actions = {{ end = 'end' }}, service_level = {{ on_ready = 'pay' }} }}, {{ name = 'end', resolve = 'done' }}]",
        effect("pay")
    ));
    site.write("pay.down", "");
    for (id, name) in (1..).zip(["c", "c", "caught", "told"]) {
        site.open(name, json!({ "id": id }));
    }
    site.drain();
    site.remove("pay.down");
    site.add_lines("pay --key-field id", "{\"id\":1}\n{\"id\":2}\n{\"id\":3}\n{\"id\":4}").wait();
    site.ok("case retry C-1 --yes");
    site.ok("case cancel C-2");
    site.ok("case act N-1 end");
    site.drains_to("C-1", "Resolved-Completed completed");
    assert_eq!((site.effects().len(), site.list("failures").len()), (5, 0));
}
