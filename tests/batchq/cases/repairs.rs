//! Editing a case's data, sending it to a step, and undoing an action.

use super::*;
use crate::cards::card;

on_both_databases!(
    an_edit_reaches_a_record_that_has_not_run_and_waits_for_one_that_runs,
    going_to_a_step_says_what_runs_again_and_gives_up_the_record,
    going_back_names_escalations_and_renamed_steps_and_a_filter_does_it_once,
    an_action_is_undone_until_something_follows_from_it,
    what_two_people_have_approved_is_not_changed_or_repeated_by_one,
    an_action_and_the_ways_round_it_need_a_second_person,
);

const REVIEW: &str = "{ name = 'review', assign = 'x', actions = { pay = 'fee', decline = 'no' } },
    { name = 'fee', set = { fee = 'amount / 10' } }, { run = 'pay' }, { resolve = 'paid' }, { name = 'no', resolve = 'declined' }";

fn an_edit_reaches_a_record_that_has_not_run_and_waits_for_one_that_runs(site: Site) {
    site.configure(&[effect("pay"), with_steps("{ run = 'pay' }, { name = 'pause', wait = '9d' }")].concat());
    let case = site.open("c", json!({"id": 1, "amount": 5, "card": card(0), "note": "x"}));
    let masked = site.shown(&case)["data"]["card"].clone();
    site.ok(["case", "edit", &case, &json!({"amount": 6, "card": masked}).to_string(), "--remove", "note"]);
    assert_has(site.fails(1, r#"case edit C-1 {"id":2}"#), &["would change the key"]);
    assert_has(site.fails(1, r#"case edit C-1 {"amount":6}"#), &["so already"]);
    assert_has(site.fails(1, "case edit C-1 [1]"), &["JSON object"]);
    site.write("pay.slow", "");
    let _node = site.serve();
    site.has_begun("pay");
    assert_has(site.fails(1, r#"case edit C-1 {"amount":7}"#), &["record 1 is running"]);
    assert_has(site.fails(1, "case goto C-1 pause"), &["record 1 is running"]);
    site.remove("pay.slow");
    site.reaches(&case, "Pending-Wait pause");
    assert_has(site.read("ledger"), &[&format!(r#"{{"id":1,"amount":6,"card":"{}"}}"#, card(0))]);
    assert_eq!(site.events(&case)[0], r#"pay: edited amount: 5 -> 6; note: "x" -> nothing"#);
    assert_has(site.ok(r#"case edit C-1 {"amount":7} --dry-run"#), &["has done pay with the old values"]);
}

fn going_to_a_step_says_what_runs_again_and_gives_up_the_record(site: Site) {
    let steps = "{ run = 'credit' }, { run = 'tell' }, { name = 'end', resolve = 'done' }";
    site.configure(&[effect("credit"), effect("tell"), with_steps(steps)].concat());
    site.write("tell.down", "");
    site.drains_to(&site.open("c", json!({"id": 1})), "Open-Active tell");
    assert_has(site.fails(1, "case goto C-1 tel"), &["did you mean tell"]);
    assert_has(site.ok("case goto C-1 tell --dry-run"), &["Record 2 is given up, though it may have taken effect"]);
    assert_eq!(site.json("case goto C-1 end --dry-run")["repeats"], json!([]));
    site.ok("case goto C-1 end");
    assert_eq!(
        (site.standing("C-1"), &site.json("record show 2")["status"]),
        ("Resolved-Completed done".into(), &json!("Dismissed"))
    );

    site.remove("tell.down");
    assert_has(site.fails(1, "case goto C-1 credit"), &["would run again", "credit (run credit)", "--yes"]);
    site.ok("case goto C-1 tell --yes");
    site.drains_to("C-1", "Resolved-Completed done");
    assert_eq!(site.effects(), ["credit", "tell"]);
    assert!(site.events("C-1").contains(&"end: reopened at tell".into()));
    site.ok(r#"case open c {"id":1} --anyway"#);
    assert_has(site.fails(1, "case goto C-1 tell --yes"), &["another case since, C-2"]);
    site.ok("case stop C-2");
    site.ok("case goto C-2 tell");
    site.drains_to("C-2", "Open-Stopped tell");
    site.ok("case reactivate C-2");
    site.drains_to("C-2", "Resolved-Completed done");
    assert_eq!(site.effects(), ["credit", "tell", "tell"]);
}

fn an_action_is_undone_until_something_follows_from_it(site: Site) {
    let top = "[cases.top]\nprefix = 'T'\nsteps = [{ open = 'c' }]";
    site.configure(&[&effect("pay"), &with_steps(REVIEW), top].concat());
    let data = json!({"id": 1, "amount": 50});
    let case = site.open("c", data.clone());
    let since = site.shown(&case)["since"].clone();
    assert_has(site.fails(1, "case undo C-1"), &["no person has acted"]);
    for action in ["decline", r#"pay --data {"amount":70,"why":"slip"}"#] {
        site.ok(format!("case act C-1 {action}"));
        site.ok("case undo C-1");
        site.drains_to(&case, "Pending-Assignment review");
        assert_eq!((&site.shown(&case)["data"], &site.shown(&case)["since"]), (&data, &since));
    }
    assert!(site.effects().is_empty());
    site.ok("case act C-1 pay");
    site.drains_to(&case, "Resolved-Completed paid");
    assert_has(site.fails(1, "case undo C-1"), &["something has followed"]);

    site.drains_to(&site.open("top", json!({"id": 2})), "Pending-Wait c");
    site.ok("case act C-2 decline");
    assert_has(site.fails(1, "case undo C-2"), &["something has followed"]);
}

fn an_action_and_the_ways_round_it_need_a_second_person(site: Site) {
    site.configure(&[effect("pay"), with_steps(&REVIEW.replace("'no' } }", "'no' }, approve = ['pay'] }"))].concat());
    for id in 1..=4 {
        site.open("c", json!({"id": id, "amount": 50}));
    }
    site.ok("case act C-1 decline");
    site.ok(r#"case edit C-2 {"amount":60}"#);
    site.ok("case goto C-1 review");
    site.ok("work act pay C-1 C-2");
    site.ok("case act --type c pay --yes");
    assert_eq!(site.list("case list --status Pending-Assignment").len(), 4);

    site.approved("case act C-2 pay");
    site.approved(r#"case edit C-2 {"amount":61}"#);
    site.approved("case goto C-3 pay");
    site.drain();
    assert_eq!(site.effects(), ["pay", "pay"]);
    assert_has(&site.shown("C-2")["history"][1]["by"], &["nobody, approved by"]);
    // Only those that have not moved on since it was proposed.
    assert_has(site.ok("approval approve 2"), &["Took pay on 2 cases", "skipped 2"]);
}

fn going_back_names_escalations_and_renamed_steps_and_a_filter_does_it_once(site: Site) {
    let configure = |pay: &str| {
        let level = r#"{ from = '"2020-01-01"', deadline = '1d', on_deadline = 'late' }"#;
        let steps = format!(
            "{{ name = '{pay}', run = 'pay' }}, {{ name = 'ask', assign = 'x', actions = {{ go = 'end' }}, service_level = {level} }}, {{ name = 'end', resolve = 'done' }}"
        );
        site.configure(&[effect("pay"), effect("late"), with_steps(&steps)].concat());
    };
    configure("first");
    for id in [1, 2] {
        site.drains_to(&site.open("c", json!({ "id": id })), "Pending-Assignment ask");
    }
    assert_has(site.fails(1, "case goto C-1 ask"), &["the escalations of ask", "will have passed already"]);
    for options in ["--limit 1", "--limit 2"] {
        assert_eq!(site.json(format!("case goto --type c --step ask first --yes {options}"))["changed"], 1);
        site.drain();
    }
    assert_eq!(site.json("case goto --type c first --anyway --dry-run")["count"], 2);

    site.ok("case act C-1 go");
    configure("renamed");
    site.ok("case migrate C-1");
    assert_has(site.fails(1, "case goto C-1 renamed"), &["would run again", "renamed (run pay)"]);
}

fn what_two_people_have_approved_is_not_changed_or_repeated_by_one(site: Site) {
    let configure = |approve: &str| {
        let steps = format!(
            "{{ assign = 'x', actions = {{ pay = 'confirm' }}{approve} }}, {{ name = 'confirm', assign = 'y', actions = {{ send = 'part' }} }},
             {{ open = 'part', parallel = true, on_parent_end = 'finish' }}"
        );
        let part = "[cases.part]\nprefix = 'P'\nsteps = [{ wait = '9d' }, { run = 'pay' }]";
        site.configure(&[&effect("pay"), &with_steps(&steps), part].concat());
    };
    let is_proposed = |command: &str| assert_has(site.ok(format!("{command} --yes")), &["Nothing has changed yet"]);
    configure(", approve = ['pay']");
    let cases = [1, 2].map(|id| site.open("c", json!({"id": id, "amount": 10})));
    site.approved("case act C-1 pay");
    is_proposed(r#"case act C-1 send --data {"amount":9999}"#);
    is_proposed(r#"case act --type c --step confirm send --data {"amount":9999}"#);
    site.ok(r#"case act C-1 send --data {"reference":"R1"}"#);
    site.drains_to(&cases[0], "Resolved-Completed completed");
    is_proposed(r#"case edit P-1 {"amount":9999}"#);
    site.ok("case run-now P-1");
    site.drain();
    is_proposed("case goto P-1 pay");
    is_proposed("record replay --queue pay --since 1h");
    configure("");
    is_proposed("case migrate C-2");

    configure(", approve = ['pay'], when = 'amount > 100'");
    for (id, amount) in [(3, 500), (4, 50)] {
        site.open("c", json!({"id": id, "amount": amount}));
    }
    is_proposed("case goto C-3 confirm");
    assert_has(site.ok(r#"case edit C-4 {"amount":60}"#), &["Edited"]);
    is_proposed(r#"case edit C-4 {"amount":600}"#);
}
