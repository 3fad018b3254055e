//! Run, wait, set and resolve, and what happens when they fail.

use super::*;
use crate::console::pty::{Console, ENTER};

on_both_databases!(
    a_failed_step_holds_its_case_until_the_record_is_retried,
    on_failed_takes_the_failure_over,
    timed_waits_end_by_themselves_or_are_hurried,
    a_loop_that_never_waits_is_stopped,
    a_key_has_one_open_case,
    a_schedule_opens_a_case_once_its_last_has_ended,
);

fn a_failed_step_holds_its_case_until_the_record_is_retried(site: Site) {
    site.configure(&format!(
        "{WORK}[cases.c]\nprefix = 'C'\nsteps = [{{ run = 'work' }}, {{ set = {{ sum = 'work + amount' }} }}]"
    ));
    let [one, two, three] =
        [json!(0.1), json!(1), json!("lots")].map(|amount| site.open("c", json!({ "amount": amount })));
    site.drains_to(&one, "Open-Active work");
    site.needs_attention(&["case-failed", "C-1 (c) cannot go on from work, like 2 others", "exit status: 1"]);

    site.write("mended", "");
    site.ok("record retry 1 3");
    site.ok(["case", "retry", &two]);
    site.drains_to(&one, "Resolved-Completed completed");
    assert_eq!(site.shown(&one)["data"].to_string(), r#"{"amount":0.1,"work":7,"sum":7.1}"#);
    assert_eq!((site.standing(&two), site.list("record list").len()), ("Resolved-Completed completed".into(), 3));
    assert_has(&site.shown(&three)["error"], &["`work + amount`"]);
    site.ok(["case", "cancel", &three]);
    site.comes_right();
}

fn on_failed_takes_the_failure_over(site: Site) {
    site.configure(&format!(
        "{WORK}[cases.c]\nprefix = 'C'\nsteps = [
           {{ run = 'work', on_failed = 'why' }}, {{ resolve = 'done' }},
           {{ name = 'why', when = 'patient', resolve = 'put off' }}, {{ resolve = 'failed' }}]"
    ));
    let patient = site.open("c", json!({"patient": true}));
    site.drains_to(&patient, "Resolved-Completed put off");
    assert_eq!(
        (&site.shown(&patient)["data"]["failure"]["cause"], site.outcomes()),
        (&json!("command-failed"), vec!["Dismissed command-failed 1".into()])
    );
    site.comes_right();
    site.drains_to(&site.open("c", json!({"patient": false})), "Resolved-Failed failed");
    site.needs_attention(&["C-2 (c) has resolved as failed", "exit status: 1"]);
}

fn timed_waits_end_by_themselves_or_are_hurried(site: Site) {
    site.configure("timezone = 'Asia/Tokyo'\n[cases.c]\nprefix = 'C'\nsteps = [{ name = 'brief', wait = '300ms' }, { name = 'long', wait_until = 'due' }]");
    let [far, past, bad] = ["2099-01-02 09:00", "2020-01-01", "soon"].map(|due| site.open("c", json!({ "due": due })));
    site.needs_attention(&["no-node", "nothing moves C-1 on"]);
    let _node = site.serve();
    site.reaches(&far, "Pending-Wait long");
    site.reaches(&past, "Resolved-Completed completed");
    site.needs_attention(&[&bad, "`due`: its value is not a time"]);
    assert_eq!(site.shown(&far)["until"], "2099-01-02T00:00:00.000Z");
    let steps = site.list("case steps");
    assert_eq!(
        [&steps[0]["cases"], &steps[1]["cases"], &steps[1]["oldest"]],
        [&json!(0), &json!(2), &site.shown(&far)["since"]]
    );
    assert_has(site.fails(1, ["case", "retry", &far]), &["is Pending-Wait"]);

    site.ok(["case", "cancel", &bad]);
    let mut console = Console::open(&site, "--attach", 100, 30);
    console.press(":steps\r").shows("wait until due").press("j").press(ENTER).shows("c at long").shows("R run now");
    console.confirm("R", &far).shows("No case stands here");
    assert_eq!(site.events(&far), ["brief: waited", "long: hurried", "long: waited", "long: resolved as completed"]);
}

fn a_loop_that_never_waits_is_stopped(site: Site) {
    site.configure("[cases.c]\nprefix = 'C'\nsteps = [{ name = 'add', set = { n = 'n + 1' } }, { wait = '0s' }, { when = 'n < most', next = 'add' }]");
    site.drains_to(&site.open("c", json!({"n": 0, "most": 300})), "Resolved-Completed completed");
    let endless = site.open("c", json!({"n": 0, "most": 1e9}));
    site.drains_to(&endless, "Open-Stopped step-2");
    site.needs_attention(&["case-stopped", "1,000 steps without waiting"]);
    assert_eq!(site.events(&endless).len(), 200);
}

fn a_key_has_one_open_case(site: Site) {
    site.configure(
        "[cases.c]\nprefix = 'c'\nkey = 'id'\nduplicates = 'accept'\nsteps = [{ wait = '1h' }]\n[queues.open]\nhandler = { case = 'c' }",
    );
    let openers = [(); 4].map(|()| site.spawn(r#"--json case open c {"id":7,"card":"4111111111111111"}"#));
    let said = openers.map(|opener| serde_json::from_str::<Value>(&opener.wait().stdout).unwrap());
    assert!(said.iter().all(|case| case["id"] == "C-1" && case["data"]["card"] == "****1111"), "{said:?}");
    assert_eq!(said.iter().filter(|case| case["already_open"] == true).count(), 3);
    assert_has(site.ok(r#"case open c {"id":"7"}"#), &["C-1 is already open"]);
    assert_has(site.fails(1, "case open c {}"), &["no key: `id`"]);
    assert_has(site.fails(1, "case open c []"), &["JSON object"]);

    site.ok("case run-now c-1");
    let large = json!({"id": 9, "text": "x".repeat(1_000_000)});
    site.add_lines("open", format!("{{\"id\":7}}\n{{\"id\":7}}\n5\n{large}")).wait();
    site.drain();
    assert_eq!(
        site.outcomes(),
        ["Completed - 1", "Completed - 1", "Error - Retry limit exceeded bad-case-data 1", "Completed - 1"]
    );
    assert_eq!(
        (&site.json("record show 2")["result"], site.list("case list --key 7").len()),
        (&json!({"case": "C-2"}), 2)
    );
}

fn a_schedule_opens_a_case_once_its_last_has_ended(site: Site) {
    site.configure("[cases.night]\nprefix = 'N'\nkey = 'date'\nsteps = [{ wait = '1h' }]\n[schedules.s]\ncron = '0 0 29 2 *'\ncase = 'night'\nset = { n = '1' }");
    site.ok("schedule run s --for 2026-12-23");
    site.ok("schedule run s --for 2026-12-24");
    site.drain();
    assert_eq!((&site.json("case list")["key"], &site.shown("N-1")["data"]["n"]), (&json!("2026-12-23"), &json!(1)));
    site.ok("case run-now N-1");
    site.drains_to("N-2", "Pending-Wait step-1");
}

#[test]
fn data_that_would_grow_past_its_limit_fails_the_step() {
    let site = Site::sqlite();
    site.configure(
        "[cases.c]\nprefix = 'C'\nsteps = [{ name = 'grow', set = { text = 'text + text' }, next = 'grow' }]",
    );
    let case = site.open("c", json!({"text": "x"}));
    assert_has(&site.shown(&case)["error"], &["data cannot be kept", "limit of 1 MiB"]);
}
