//! Waits that can never end need attention.

use super::*;

on_both_databases!(
    an_event_whose_action_can_no_longer_come,
    cases_that_wait_for_each_other,
    a_reload_that_removes_what_open_cases_need,
);

fn an_event_whose_action_can_no_longer_come(site: Site) {
    site.configure(
        "[queues.pay]\nhandler = { case = 'c', act = 'pay' }\n[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [
           { name = 'sort', assign = 'x', actions = { keep = 'review', shelve = 'rest' } },
           { name = 'review', assign = 'x', actions = { pay = 'rest' } }, { name = 'rest', wait = '1h' }]",
    );
    let case = site.open("c", json!({"id": 1}));
    site.ok("queue add pay --key 1 {}");
    let _node = site.serve();
    wait_until("it to wait", || site.json("record list")["waiting"].to_string().contains("to reach a step"));
    site.comes_right();
    site.ok(["case", "act", &case, "shelve"]);
    site.needs_attention(&["case-stuck", "record 1 waits for C-1, which can no longer offer the action pay"]);
    site.ok("record cancel 1");
    site.comes_right();
}

fn cases_that_wait_for_each_other(site: Site) {
    site.configure(
        "[cases.top]\nprefix = 'T'\nsteps = [{ set = { top = 'case.id' } }, { open = 'middle', on_failed = 'end' }, { name = 'end', resolve = 'over' }]
         [cases.middle]\nprefix = 'M'\nsteps = [{ open = 'low', on_failed = 'end' }, { name = 'end', resolve = 'over' }]
         [cases.low]\nprefix = 'L'\nsteps = [{ wait_for = { case = 'top' } }]",
    );
    site.drains_to(&site.open("top", json!({})), "Pending-Wait middle");
    site.needs_attention(&["case-stuck", "L-1, which waits for T-1, which waits for M-1, which waits for L-1"]);
    assert_has(site.run("status").stdout, &["case cancel L-1"]);
    site.ok("case cancel L-1");
    site.drains_to("T-1", "Resolved-Completed over");
    site.comes_right();
}

fn a_reload_that_removes_what_open_cases_need(site: Site) {
    let whole = format!(
        "{}{}[calendars.office]\n[cases.sub]\nprefix = 'S'\nsteps = [{{ resolve = 'done' }}]
         [cases.c]\nprefix = 'C'\nsteps = [{{ run = 'first' }}, {{ name = 'rest', wait = '1h' }}, {{ open = 'sub', on_failed = 'ask' }}, {{ run = 'pay' }},
           {{ name = 'ask', assign = 'x', actions = {{ again = 'ask' }}, service_level = {{ goal = '1d', calendar = 'office' }} }}]",
        effect("first"),
        effect("pay"),
    );
    site.configure(&whole);
    let _node = site.serve();
    let cases = [(); 2].map(|()| site.open("c", json!({})));
    cases.iter().for_each(|case| site.reaches(case, "Pending-Wait rest"));

    site.configure("[cases.c]\nprefix = 'C'\nsteps = [{ wait = '1h' }]");
    let output = site.run("reload");
    let said = output.stdout + &output.stderr;
    assert_ne!(output.code, Some(0), "{said}");
    assert_has(&said, &["[queues.pay] is not in the file, and is still needed by 2 open cases of c"]);
    assert_has(&said, &["[calendars.office]", "[cases.sub]"]);
    assert!(!said.contains("[queues.first]"), "{said}");
    site.ok("reload --yes");
    site.needs_attention(&["case-stuck", "[queues.pay] is not configured", "2 open cases"]);

    // What is missing is no failure of the step, and the case goes on by itself once it is back.
    assert_has(site.ok("case run-now C-1"), &["at sub: there is no [cases.sub]"]);
    site.configure(&whole);
    site.ok("reload");
    site.reaches("C-1", "Pending-Assignment ask");
    assert_eq!(site.effects(), ["first", "first", "pay"]);
    site.comes_right();
}
