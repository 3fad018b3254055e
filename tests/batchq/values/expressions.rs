//! Expressions and keys, in queues, flows and cases.

use serde_json::json;

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(
    an_absent_name_is_an_error_that_gives_the_nearest,
    a_key_is_a_value,
    check_knows_the_results_of_a_cases_steps,
);

fn an_absent_name_is_an_error_that_gives_the_nearest(site: Site) {
    site.database.sql("CREATE TABLE paid (id BIGINT, amount TEXT)");
    let insert = |amount| format!("{{ sql = 'INSERT INTO paid VALUES ($1, $2)', params = [{amount}] }}");
    site.configure(&format!(
        r#"queues.misspelt.handler = {}
        queues.optional = {{ handler = {}, on_completed = 'next' }}
        queues.next.handler = {}
        cases.pay = {{ prefix = 'P', steps = [{{ run = 'misspelt' }}] }}
        cases.vip = {{ prefix = 'V', steps = [{{ when = "teir == 'VIP'", resolve = 'vip' }}, {{ resolve = 'plain' }}] }}"#,
        insert("'id', 'ammount'"),
        insert("'id', 'amount ?? null'"),
        insert("'payload.id', 'null'"),
    ));
    assert_has(site.ok("check"), &["`payload.id` in `payload.id` will never exist", "payload.payload.id"]);
    site.ok(["case", "open", "pay", r#"{"id":1,"amount":"5"}"#]);
    site.ok(["case", "open", "vip", r#"{"tier":"VIP"}"#]);
    site.ok(["queue", "add", "misspelt", r#"{"id":2,"ammount":null}"#]);
    site.ok(["queue", "add", "optional", r#"{"id":3}"#]);
    site.drain();
    assert_eq!(site.database.column("SELECT id FROM paid WHERE amount IS NULL ORDER BY id"), ["2", "3"]);
    site.needs_attention(&["P-1 (pay) cannot go on", "there is no `ammount`; did you mean `amount`?"]);
    site.needs_attention(&["V-1 (vip) cannot go on", "did you mean `tier`?"]);
    assert_has(site.run("status").stdout, &["batchq case migrate V-1", "batchq case edit V-1"]);
    assert_has(&site.list("record list --queue next")[0]["error"], &["the earlier record's is `payload.payload.id`"]);
    site.ok("verify");
}

fn a_key_is_a_value(site: Site) {
    site.configure(
        "queues.answers.handler = { case = 'claim', act = 'pay' }
        cases.claim = { prefix = 'C', key = 'id', steps = [
            { assign = 'clerks', actions = { pay = 'paid' } }, { name = 'paid', resolve = 'paid' }] }",
    );
    for id in ["42.0", "42", "4.2e1", r#""42""#] {
        assert_eq!(site.json(["case", "open", "claim", &format!(r#"{{"id":{id}}}"#)])["id"], "C-1");
    }
    assert_eq!(site.json(["case", "open", "claim", r#"{"id":"42.0"}"#])["id"], "C-2");
    site.add_lines("answers --key-field id", r#"{"id":42.00}"#).wait();
    site.drain();
    assert_eq!([&site.shown("C-1")["outcome"], &site.shown("C-2")["outcome"]], [&json!("paid"), &json!(null)]);
}

fn check_knows_the_results_of_a_cases_steps(site: Site) {
    let configure = |when: &str| {
        site.configure(&format!(
            "queues.credit-check.handler = {{ sql = 'SELECT 1 AS score' }}
            [cases.loan]\nprefix = 'L'\nsteps = [
                {{ run = 'credit-check' }}, {{ name = 'risk', run = 'credit-check' }},
                {{ when = \"{when}\", resolve = 'good' }}]"
        ));
    };
    for (when, warning) in [
        ("risk.scroe > 1", "did you mean `risk.score`?"),
        ("rsik.score > 1", "did you mean `risk`?"),
        ("case.kye == 'a'", "did you mean `case.key`?"),
    ] {
        configure(when);
        assert_has(site.ok("check"), &["warning: step step-3", warning]);
    }
    configure("payload['credit-check'].score > 1 and own.field");
    assert!(!site.ok("check").contains("warning: step"));
    for (when, refusal) in
        [("credit-check.score > 1", "write payload['credit-check']"), ("fee ?? amount * 2 > 1", "needs brackets")]
    {
        configure(when);
        let output = site.run("check");
        assert_ne!(output.code, Some(0));
        assert_has(output.stderr, &["line 7", refusal]);
    }
    configure("d().add(1, 'day', 'uk') > d()");
    assert_has(site.run("check").stderr, &["there is no [calendars.uk]"]);
}

#[test]
fn a_flow_counts_working_days_in_its_zone() {
    let site = Site::sqlite();
    site.configure(
        r#"timezone = 'Europe/London'
        calendars.uk.holidays = [2026-12-25, 2026-12-28]
        flows.Due.steps = [{ set = { due = "d(day).add(2, 'day', 'uk')", eve = "d(spring).sub(1, 'day').format('%F')" } }]"#,
    );
    let row = site.ok(["flow", "run", "Due", "--one", r#"{"day":"2026-12-24","spring":"2026-03-30"}"#]);
    assert_has(row, &["2026-12-30T00:00:00Z", "2026-03-29"]);
}

#[test]
fn an_endless_expression_fails_its_record_and_the_node_goes_on() {
    let site = Site::sqlite();
    site.configure(
        "[queues.work]\nthreads = 4
        handler = { sql = 'SELECT $1', params = ['count(ids as id, count(ids, # == id) > 1)'] }",
    );
    let long = json!({ "ids": Vec::from_iter(0..30_000) });
    site.add_lines("work", format!("{long}\n{long}\n{}", json!({ "ids": [1, 1] }))).wait();
    site.drain();
    let failed = "Error - Retry limit exceeded expression-error 1";
    assert_eq!(site.outcomes(), [failed, failed, "Completed - 1"]);
    assert_has(&site.list("record list")[0]["error"], &["over the limit of 2 million steps"]);
}

#[test]
fn a_payment_whose_answer_cannot_be_judged_is_not_taken_for_a_failure() {
    let site = Site::sqlite();
    site.configure(
        r#"queues.pay.handler = { command = ['echo', '{"ref":1}'], fail_if = 'result.code == 1' }
        cases.c = { prefix = 'C', steps = [
            { run = 'pay', on_failed = 'unpaid' }, { resolve = 'paid' }, { name = 'unpaid', resolve = 'unpaid' }] }"#,
    );
    site.ok("case open c {}");
    site.drain();
    site.needs_attention(&["C-1 (c) cannot go on from pay", "the call was made"]);
    assert_has(site.run("status").stdout, &["a retry makes the call again"]);
    assert_has(site.run("record retry --cause condition-error").stderr, &["whose work may be done"]);
}

#[test]
fn a_batch_of_slow_cases_leaves_none_behind() {
    let site = Site::sqlite();
    site.configure(
        "queues.open.handler = { case = 'c' }
        cases.c = { prefix = 'C', steps = [{ set = { n = 'count(ids, # in ids)' } }] }",
    );
    site.add_lines("open", format!("{}\n", json!({ "ids": Vec::from_iter(0..3000) })).repeat(6)).wait();
    site.drain();
    site.needs_attention(&["like 5 others", "over the limit of 2 million steps"]);
    site.ok("verify");
}

#[test]
fn a_batch_of_events_before_a_slow_step_leaves_none_behind() {
    let site = Site::sqlite();
    site.configure(
        "queues.open.handler = { case = 'c' }
        queues.event.handler = { case = 'c', act = 'go' }
        cases.c = { prefix = 'C', key = 'id', steps = [
            { assign = 'desk', actions = { go = 'slow' } }, { name = 'slow', set = { n = 'count(ids, # in ids)' } }] }",
    );
    let lines =
        String::from_iter((0..6).map(|id| format!("{}\n", json!({ "id": id, "ids": Vec::from_iter(0..3000) }))));
    site.add_lines("open", lines).wait();
    site.drain();
    for id in 0..6 {
        site.ok(format!("queue add event --key {id} {{}}"));
    }
    site.drain();
    assert_eq!(site.outcomes(), ["Completed - 1"; 12]);
    site.needs_attention(&["like 5 others", "over the limit of 2 million steps"]);
    site.ok("verify");
}

#[test]
fn a_flows_loops_run_outside_its_windows_transaction() {
    let site = Site::sqlite();
    site.database.sql("CREATE TABLE t (seen BIGINT)");
    let configure = |test: &str| {
        site.configure(&format!(
            "node_timeout = '2s'
            queues.q.handler = {{ flow = 'F' }}
            flows.F = {{ ignore = '*', to = [{{ table = 't' }}], steps = [
                {{ window = {{ by = '1', last = '1h', time = 'at', count = 'seen' }} }}, {{ filter = '{test}' }}] }}"
        ));
    };
    configure("count(ids, # in ids) > 0");
    let row = json!({ "at": "2026-03-24T10:00:00Z", "ids": Vec::from_iter(0..3000) });
    site.add_lines("q", format!("{row}\n").repeat(100)).wait();
    let node = site.serve();
    wait_until("the window's count", || !site.database.column("SELECT at FROM bq_windows").is_empty());
    node.kill();
    // The first batch's count has committed, and its filter has yet to end.
    assert!(!site.list("record list --status In-progress").is_empty());
    assert!(site.list("record list --status Completed").is_empty());

    configure("true");
    site.drain();
    assert_eq!(site.database.sql("SELECT count(DISTINCT seen), max(seen) FROM t"), [["100", "100"]]);
    site.ok("verify");
}

#[test]
fn a_case_waits_for_a_calendar_that_its_data_names() {
    let site = Site::sqlite();
    let cases = r#"cases.c = { prefix = 'C', steps = [
        { set = { due = "d('2026-12-31').add(2, 'day', cal)" }, on_failed = 'lost' }, { resolve = 'done' },
        { name = 'lost', resolve = 'lost' }] }"#;
    site.configure(cases);
    site.ok(r#"case open c {"cal":"de"}"#);
    site.drain();
    assert_has(site.run("status").stdout, &["there is no [calendars.de]", "batchq reload"]);
    site.configure(&format!("calendars.de.holidays = [2027-01-01]\n{cases}"));
    site.ok("case retry C-1");
    site.drain();
    assert_has(site.json("case show C-1"), &["2027-01-05", "done"]);
}

#[test]
fn setting_the_minute_stays_in_a_repeated_hour() {
    let site = Site::sqlite();
    site.configure("timezone = 'Europe/London'\nflows.F.steps = [{ set = { at = \"d(at).set('minute', 45)\" } }]");
    assert_has(site.ok(r#"flow run F --one {"at":"2026-10-25T01:30:00Z"}"#), &["01:45:00Z"]);
    assert_has(site.ok(r#"flow run F --one {"at":"2026-10-25T00:30:00Z"}"#), &["01:45:00+01:00"]);
}
