//! A type's steps: refused when they are wrong, and kept by its cases.

use super::*;

on_both_databases!(a_case_keeps_the_steps_that_it_was_opened_with, verify_finds_a_case_that_nothing_would_wake);

#[test]
fn a_mistake_in_the_steps_is_refused_by_name() {
    let site = Site::sqlite();
    for (steps, expected) in [
        ("{ run = 'absent' }", "line 4: cases.c.steps.1: step absent: there is no [queues.absent]"),
        ("{ wait = '1h', next = 'nowhere' }", "step step-1: there is no step nowhere"),
        ("{ resolve = 'a' }, { name = 'lost', wait = '1h' }", "step lost cannot be reached"),
        ("{ name = 'a', wait = '1h' }, { name = 'a', wait = '1h' }", "another step has this name"),
        ("{ wait = '1h', resolve = 'a' }", "a step has one of"),
        ("{ wait = 'soon' }", "'soon' is not a length of time"),
        ("{ open = 'absent' }", "there is no [cases.absent]"),
        ("{ job = 'absent' }", "there is no [jobs.absent]"),
        ("{ assign = 'x' }", "an assignment needs actions"),
        (
            "{ name = 'a', assign = 'x', actions = { b = 'a' }, service_level = { calendar = 'uk' } }",
            "there is no [calendars.uk]",
        ),
        (
            "{ name = 'a', assign = 'x', actions = { b = 'a' }, service_level = { goal = '1h', on_goal = { act = 'c' } } }",
            "it has no action c",
        ),
        (
            "{ name = 'a', assign = 'x', actions = { b = 'a' }, service_level = { goal = '2d', deadline = '1d' } }",
            "must not be after",
        ),
        (
            "{ wait = '1h' }]\n[queues.q]\nhandler = { case = 'c', act = 'x' }\nnode_types = [",
            "no step of c has the action or event x",
        ),
        ("{ wait = '1h' }]\n[cases.d]\nprefix = 'bj'\nsteps = [", "another kind of case has this prefix"),
    ] {
        site.configure(&format!("[cases.c]\nprefix = 'C'\nsteps = [{steps}]"));
        assert_has(site.fails(2, "check"), &[expected]);
    }
}

fn a_case_keeps_the_steps_that_it_was_opened_with(site: Site) {
    let ending = |outcome| {
        format!("[cases.c]\nprefix = 'C'\nsteps = [{{ name = '{outcome}', wait = '1h' }}, {{ resolve = '{outcome}' }}]")
    };
    site.configure(&ending("old"));
    let old = site.open("c", json!({}));
    site.configure(&ending("new"));
    let new = site.open("c", json!({}));
    assert_eq!([&site.shown(&old)["steps_are_current"], &site.shown(&new)["steps_are_current"]], [false, true]);
    assert_has(site.ok(["case", "show", &old]), &["no longer the current ones"]);
    assert_has(site.ok("case steps"), &["no longer configured"]);
    site.configure("");
    assert_has(
        site.ok(["case", "run-now", &old]) + &site.ok(["case", "run-now", &new]),
        &["C-1 is Resolved-Completed, as old", "as new"],
    );
}

fn verify_finds_a_case_that_nothing_would_wake(site: Site) {
    site.configure("[cases.c]\nprefix = 'C'\nsteps = [{ wait = '1h' }]");
    site.open("c", json!({}));
    site.ok("verify");
    site.database.sql("UPDATE bq_cases SET wake_at = NULL; UPDATE bq_step_tallies SET present = 5");
    assert_has(site.run("verify").stdout, &["C-1 waits for nothing", "c cases at step-1 is out by 4"]);
}
