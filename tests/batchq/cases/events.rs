//! Records that take actions: what they add, their copies, and their order.

use super::*;

on_both_databases!(
    an_event_only_adds_unless_its_handler_has_data,
    a_copy_of_an_event_passes_no_second_step,
    a_loop_takes_the_same_answer_and_the_same_step_again,
    an_answer_and_a_deadline_go_by_their_own_times,
    answers_on_two_queues_go_by_their_own_times,
);

fn an_event_only_adds_unless_its_handler_has_data(site: Site) {
    site.configure(&format!(
        "{}{}[cases.c]\nprefix = 'C'\nkey = 'id'
         steps = [{{ name = 'open', assign = 'x', actions = {{ withdraw = 'end', amend = 'end' }} }}, {{ name = 'end', resolve = 'done' }}]",
        acts("withdraw", ""),
        acts("amend", ", data = '{ amount: amount }'"),
    ));
    let cases = [1, 2].map(|id| site.open("c", json!({"id": id, "amount": 177.34})));
    site.ok(r#"queue add withdraw --key 1 {"amount":0,"why":"found"}"#);
    site.ok(r#"queue add amend --key 2 {"amount":5}"#);
    site.drain();
    assert_eq!(
        cases.map(|case| (site.shown(&case)["data"].to_string(), site.events(&case).remove(0))),
        [
            (r#"{"id":1,"amount":177.34,"why":"found"}"#.into(), "open: took withdraw; kept its own amount".into()),
            (r#"{"id":2,"amount":5}"#.into(), "open: took amend; replaced amount".into()),
        ]
    );
}

fn a_copy_of_an_event_passes_no_second_step(site: Site) {
    site.configure(&format!(
        "{}[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [
           {{ name = 'maker', assign = 'x', actions = {{ approve = 'checker' }} }},
           {{ name = 'checker', assign = 'y', actions = {{ approve = 'end' }} }}, {{ name = 'end', resolve = 'paid' }}]",
        acts("approve", "")
    ));
    let case = site.open("c", json!({"id": 1}));
    for payloads in [&[r#"{"id":1,"by":"ann"}"#; 2][..], &[r#"{"by":"ann","id":1}"#]] {
        site.add_lines("approve --key-field id", payloads.join("\n")).wait();
        site.drains_to(&case, "Pending-Assignment checker");
    }
    site.add_lines("approve --key-field id", [r#"{"id":1,"by":"bob"}"#; 2].join("\n")).wait();
    site.drains_to(&case, "Resolved-Completed paid");
    assert_eq!(site.outcomes(), ["Completed - 1", "Skipped - 1", "Skipped - 1", "Completed - 1", "Skipped - 1"]);
    assert_has(&site.json("record show 2")["note"], &["a copy of record 1"]);
}

fn a_loop_takes_the_same_answer_and_the_same_step_again(site: Site) {
    site.write("mended", "");
    site.configure(&format!(
        "{WORK}{}[cases.top]\nprefix = 'T'\nsteps = [{{ run = 'work' }}, {{ open = 'c' }}]
         [cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [{{ name = 'ask', assign = 'x', actions = {{ again = 'work' }} }},
           {{ run = 'work' }}, {{ set = {{ work = 'work + 1' }}, next = 'ask' }}]",
        acts("again", "")
    ));
    site.drains_to(&site.open("top", json!({"id": 1})), "Pending-Wait c");
    for _ in 0..2 {
        site.ok("queue add again --key 1 {}");
        site.drains_to("C-1", "Pending-Assignment ask");
    }
    assert_eq!((site.read("calls").lines().count(), &site.shown("C-1")["data"]["work"]), (3, &json!(8)));
}

fn an_answer_and_a_deadline_go_by_their_own_times(site: Site) {
    const CASES: usize = 10;
    site.configure(&format!(
        "{}[queues.open]\nhandler = {{ case = 'c' }}\n[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [
           {{ assign = 'x', actions = {{ accept = 'yes', lapse = 'no' }}, service_level = {{ deadline = '1ms', on_deadline = {{ act = 'lapse' }} }} }},
           {{ name = 'yes', resolve = 'accepted' }}, {{ name = 'no', resolve = 'lapsed' }}]",
        acts("accept", "")
    ));
    // Queued before their cases are opened, these are in time however slow the machine is.
    let lines: String = (1..=CASES).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    site.add_lines("accept --key-field id", &lines).wait();
    site.ok("queue stop accept");
    for id in 1..=CASES + 2 {
        site.open("c", json!({ "id": id }));
    }
    site.ok(format!("queue add accept --key {} {{}}", CASES + 1));
    assert_has(site.fails(1, format!("case act C-{} accept", CASES + 2)), &["has passed a limit"]);
    site.drains_to("C-1", "Pending-Assignment step-1");
    assert_eq!(site.shown("C-1")["waits_for"], "an event that was queued in time");

    site.ok("queue reactivate accept");
    site.drain();
    let outcomes = Vec::from_iter(site.list("case list").iter().rev().map(|case| case["outcome"].clone()));
    assert_eq!(outcomes, [&["accepted"; CASES][..], &["lapsed"; 2]].concat());
}

fn answers_on_two_queues_go_by_their_own_times(site: Site) {
    site.configure(&format!(
        "{}{}[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [{{ name = 'open', assign = 'x', actions = {{ pay = 'yes', withdraw = 'no' }} }},
           {{ name = 'yes', resolve = 'paid' }}, {{ name = 'no', resolve = 'withdrawn' }}]",
        acts("pay", ""),
        acts("withdraw", "")
    ));
    let case = site.open("c", json!({"id": 1}));
    site.ok("queue stop withdraw");
    site.ok("queue add withdraw --key 1 {}");
    site.ok("queue add pay --key 1 {}");
    site.drains_to(&case, "Pending-Assignment open");
    assert_has(site.fails(1, "case act C-1 pay"), &["record 1 came first"]);
    site.ok("queue reactivate withdraw");
    site.drains_to(&case, "Resolved-Completed withdrawn");
}
