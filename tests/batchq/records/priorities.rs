//! Priority chooses among keys, never reorders one, and starves nothing.

use serde_json::json;

use crate::support::{Site, assert_has, wait_until};

on_both_databases!(
    the_higher_goes_first_and_then_the_older,
    an_urgent_record_takes_its_keys_earlier_ones_along,
    a_retried_record_does_not_hold_up_the_urgent_one_behind_it,
    an_urgent_record_passes_a_backlog_that_is_being_worked,
    a_low_record_is_not_starved,
    a_priority_that_cannot_be_worked_out_is_refused_or_fails_at_its_turn,
    a_record_without_a_priority_fails_ahead_of_the_backlog_and_is_retried_behind_it,
    the_work_list_has_the_highest_priority_first,
);

const NOTE: &str = "handler = { command = ['sh', '-c', 'echo $(tr -cd A-Z) >> ran'] }";

fn add(site: &Site, options: &str, records: &[(&str, &str, i64)]) {
    let line =
        |(name, key, level): &(&str, &str, i64)| format!("{}\n", json!({"name": name, "key": key, "level": level}));
    assert_eq!(site.add_lines(options, String::from_iter(records.iter().map(line))).wait().code, Some(0));
}

fn ran(site: &Site) -> String {
    site.read("ran").replace('\n', "")
}

fn the_higher_goes_first_and_then_the_older(site: Site) {
    site.configure(&format!("[queues.q]\n{NOTE}\npriority = 'level'"));
    add(
        &site,
        "q",
        &[("A", "", -5), ("B", "", 0), ("C", "", 1), ("D", "", -1), ("E", "", 900), ("F", "", 1), ("G", "", 0)],
    );
    add(&site, "q --priority -3", &[("H", "", 7)]);
    assert_eq!([5, 8].map(|id| site.json(format!("record show {id}"))["priority"].clone()), [900, -3]);
    site.drain();
    assert_eq!(ran(&site), "ECFBGDHA");
    site.ok("verify");
}

fn an_urgent_record_takes_its_keys_earlier_ones_along(site: Site) {
    site.configure(&format!("[queues.q]\n{NOTE}\npriority = 'level'"));
    add(
        &site,
        "q --key-field key",
        &[("A", "a", 0), ("B", "b", -1), ("C", "c", 0), ("D", "b", 0), ("E", "e", 0), ("F", "e", 2)],
    );
    add(&site, "q --key-field key", &[("G", "b", 9), ("H", "b", 0)]);
    site.drain();
    assert_eq!(ran(&site), "BDGEFACH");
    site.ok("verify");
}

fn a_retried_record_does_not_hold_up_the_urgent_one_behind_it(site: Site) {
    site.configure("[queues.q]\nhandler = { command = ['false'] }\nmax_attempts = 1\nafter_failure = 'continue'");
    add(&site, "q --key-field key", &[("A", "a", 0), ("B", "b", 0)]);
    site.drain();
    site.configure(&format!("[queues.q]\n{NOTE}"));
    add(&site, "q --key-field key --priority 5", &[("C", "b", 0)]);
    site.ok("record retry 1 2 --yes");
    site.drain();
    assert_eq!(ran(&site), "BCA");
}

fn an_urgent_record_passes_a_backlog_that_is_being_worked(site: Site) {
    site.configure(&format!("[queues.q]\n{NOTE}\nrate = 20"));
    site.add_lines("q", "\"A\"\n".repeat(5000)).wait();
    let _node = site.serve();
    wait_until("the backlog to move", || ran(&site).len() > 2);
    site.ok("queue add q \"U\" --priority 1");
    let before = ran(&site).len();
    wait_until("the urgent one", || ran(&site).contains('U'));
    assert!(ran(&site).find('U').unwrap() < before + 20);
}

fn a_low_record_is_not_starved(site: Site) {
    site.configure(&format!("[queues.q]\n{NOTE}\nrate = 20"));
    site.ok("queue add q \"L\" --priority -1");
    site.add_lines("q --priority 1", "\"A\"\n".repeat(5000)).wait();
    let _node = site.serve();
    wait_until("the low one", || ran(&site).contains('L'));
    assert!((10..1000).contains(&ran(&site).find('L').unwrap()));
}

fn a_priority_that_cannot_be_worked_out_is_refused_or_fails_at_its_turn(site: Site) {
    site.configure(&format!(
        "[queues.q]\n{NOTE}\npriority = 'payload.payload.level'\n\
         [queues.first]\nhandler = {{ sql = 'SELECT 1' }}\non_completed = 'q'"
    ));
    assert_has(site.fails(1, "queue add q {}"), &["its priority cannot be worked out"]);
    assert_has(site.fails(1, r#"queue add q {"payload":{"level":1.5}}"#), &["a whole number"]);
    assert_has(site.fails(1, r#"queue try q {"payload":{"level":"7"}}"#), &["this is text"]);
    assert_eq!(site.json(r#"queue try q {"payload":{"level":7}}"#)["priority"], 7);
    site.add_lines("first --key k", "{\"name\":\"A\"}\n{\"name\":\"B\",\"level\":1}").wait();
    site.drain();
    assert_eq!(site.outcomes()[2..], ["Error - Retry limit exceeded expression-error 1", "New - 0"]);
    assert_has(&site.json("record show 3")["error"], &["its priority cannot be worked out", "level"]);
    site.ok("record retry 3 --yes");
    site.drain();
    assert_eq!(ran(&site), "AB");
}

fn the_work_list_has_the_highest_priority_first(site: Site) {
    site.configure(
        "[cases.c]\nprefix = 'C'\nsteps = [{ assign = 'clerks', priority = 'level', actions = { ok = 'end' } }, \
         { name = 'end', resolve = 'done' }]",
    );
    for level in [0, -2, 7, 3] {
        site.ok(format!("case open c {{\"level\":{level}}}"));
    }
    site.drain();
    for list in ["work list", "work list --basket clerks", "work list --limit 4"] {
        assert_eq!(Vec::from_iter(site.list(list).iter().map(|item| item["priority"].clone())), [7, 3, 0, -2]);
    }
}

fn a_record_without_a_priority_fails_ahead_of_the_backlog_and_is_retried_behind_it(site: Site) {
    site.configure(&format!(
        "[queues.q]\n{NOTE}\npriority = 'level'\nrate = 0.001\n[queues.first]\nhandler = {{ sql = 'SELECT 1' }}\non_completed = 'q'"
    ));
    add(&site, "q", &[("A", "", 3), ("B", "", 0)]);
    site.ok("queue stop q");
    site.ok("queue add first \"C\"");
    site.drain();
    site.ok("queue reactivate q");
    let _node = site.serve();
    site.needs_attention(&["failed-records", "expression-error"]);
    site.ok("record retry 4 --yes");
    site.ok("queue tune q --rate 0 --for 1h");
    site.wait_for_records(4, "Completed");
    assert_eq!(ran(&site), "ABC");
}
