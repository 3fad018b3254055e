//! Nothing is pruned that unfinished work refers to, and all of it is afterwards.

use super::*;

on_both_databases!(
    an_open_case_keeps_the_cases_that_it_needs,
    a_record_is_kept_for_unfinished_ones,
    steps_are_kept_while_a_case_has_them
);

impl Site {
    fn case_ids(&self) -> Vec<String> {
        self.list("case list").iter().rev().map(|case| case["id"].as_str().unwrap().into()).collect()
    }
}

fn an_open_case_keeps_the_cases_that_it_needs(site: Site) {
    site.configure(
        "retention = '1s'\n[queues.go]\nhandler = { case = 'top', act = 'go' }
         [cases.brief]\nprefix = 'B'\nsteps = [{ resolve = 'done' }]
         [cases.top]\nprefix = 'T'\nkey = 'id'\nsteps = [{ open = 'brief', parallel = true }, { name = 'ask', assign = 'x', actions = { go = 'own' } },
           { name = 'own', wait_for = { case = 'brief.case' } }, { name = 'named', wait_for = { case = 'other' } }]",
    );
    let other = site.open("brief", json!({}));
    let top = site.open("top", json!({"id": 1, "other": other}));
    site.ok("queue add go --key 2 {}");
    site.drain();
    site.ok("record cancel 1");
    let unneeded = site.open("brief", json!({}));
    let _node = site.serve();
    wait_until("a pruning", || !site.case_ids().contains(&unneeded));
    assert_eq!(site.case_ids(), ["B-1", "B-2", "T-1"]);
    wait_until("the early record to go", || site.database.number("SELECT count(*) FROM bq_early_records") == 0);

    assert_has(site.ok(["case", "act", &top, "go"]), &["Resolved-Completed"]);
    wait_until("the rest to go", || site.case_ids().is_empty());
    site.ok("verify");
}

fn a_record_is_kept_for_unfinished_ones(site: Site) {
    let schedule = effect("night").replace("[queues.night]", "[schedules.night]\ncron = '0 0 29 2 *'");
    site.configure(&format!(
        "retention = '1s'\n{}on_completed = 'book'\n{}{schedule}",
        effect("credit"),
        effect("book")
    ));
    site.write("book.down", "");
    site.write("night.down", "");
    site.ok("queue add credit {}");
    site.drain();
    site.ok("schedule run night");
    site.drain();
    site.remove("night.down");
    for _ in 0..2 {
        site.ok("schedule run night");
        site.drain();
    }
    let ids =
        || Vec::from_iter(site.list("record list").iter().map(|record| record["id"].as_str().unwrap().to_owned()));
    let runs = || site.database.column("SELECT record_id FROM bq_runs ORDER BY id");
    let _node = site.serve();
    wait_until("a pruning", || !ids().contains(&"5".into()) && runs().len() < 3);
    assert_eq!(ids(), ["1", "2", "3"]);
    assert_eq!(runs(), ["3", "5"]);
    site.ok("record dismiss 2 3 --reason over");
    wait_until("the rest to go", || ids().is_empty() && runs() == ["5"]);
}

fn steps_are_kept_while_a_case_has_them(site: Site) {
    let configure = |retention: &str, step: &str| {
        site.configure(&format!("retention = '{retention}'\n[cases.c]\nprefix = 'C'\nsteps = [{{ {step} }}]"))
    };
    let stored = || site.database.number("SELECT count(*) FROM bq_case_definitions");
    for step in ["wait = '9h'", "resolve = 'a'", "resolve = 'b'"] {
        configure("1d", step);
        site.open("c", json!({}));
    }
    site.drain();
    assert_eq!(stored(), 3);
    configure("1s", "resolve = 'b'");
    let node = site.serve();
    wait_until("a pruning", || stored() == 1);
    node.stop();
    assert_eq!(site.standing("C-1"), "Pending-Wait step-1");
    assert_eq!(site.standing(&site.open("c", json!({}))), "Resolved-Completed b");
    site.ok("verify");
}
