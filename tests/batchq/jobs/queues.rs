//! `queue add`, and where and when a user's records run.

use super::*;

fn payloads(site: &Site) -> Vec<i64> {
    site.handler_calls().iter().map(|call| call["payload"].as_i64().unwrap()).collect()
}

fn a_keys_records_run_in_order_on_many_threads(site: Site) {
    site.configure(&format!("[queues.log]\n{LOG}\nthreads = 4"));
    let lines: String = (0..40).map(|number| format!("{number}\n")).collect();
    assert_eq!(site.queue_lines("log --key one", &lines), Some(0));
    site.drain();
    assert_eq!(payloads(&site), Vec::from_iter(0..40));
    assert!(site.list("record list").iter().all(|record| record["queued_by"].is_string()));
}

fn bad_input_queues_nothing(site: Site) {
    site.configure(&format!("[queues.log]\n{LOG}"));
    assert_ne!(site.queue_lines("log", "1\n{broken\n3\n"), Some(0));
    for command in ["log {broken", "absent 1", "jobs 1", "log --at whenever 1", "log --after BJ-9 1"] {
        assert_ne!(site.run(format!("queue add {command}")).code, Some(0), "{command}");
    }
    assert!(site.list("record list").is_empty());
}

fn a_record_waits_for_its_time_or_its_case(site: Site) {
    accounts(&site.database, 3);
    site.configure(&format!("{}[queues.log]\n{LOG}", fix()));
    let case = site.create_job("fix --auto-complete when-done --keep-days 0");
    site.ok("queue add log --at 2h 1");
    site.ok(format!("queue add log --after {case} 2"));
    site.ok("queue add log --at 2020-01-01T00:00:00Z 3");
    site.drain();
    assert_eq!(payloads(&site), [3]);
    site.ok(format!("case activate {case}"));
    site.drain();
    assert_eq!(payloads(&site), [3, 2]);
}

fn a_record_may_use_only_the_access_groups_that_its_queue_allows(site: Site) {
    let crm = site.second_database();
    accounts(&site.database, 4);
    accounts(&crm, 4);
    let queue = format!("[queues.touch]\nhandler = {{ sql = '{TOUCH}' }}\nallowed_access_groups = ['crm']");
    site.configure(&format!("{queue}\n[access_groups.crm]\ndatabase = '{}'\n[access_groups.hr]", crm.url));
    for options in ["--key 1", "--key 2 --access-group crm", "--key 3", "--key 4 --access-group crm"] {
        site.ok(format!("queue add touch {options} {{}}"));
    }
    assert_says(&site.fails(1, "queue add touch --access-group hr {}"), "allowed_access_groups");
    site.drain();
    let touched = "SELECT id FROM accounts WHERE touches = 1 ORDER BY id";
    assert_eq!([site.database.column(touched), crm.column(touched)], [["1", "3"], ["2", "4"]]);
}

fn work_that_is_tied_to_a_node_type_waits_for_such_a_node(site: Site) {
    accounts(&site.database, 3);
    let tied = "node_types = ['batch']";
    site.configure(&format!(
        "{}[queues.jobs]\n{tied}\n[queues.log]\n{LOG}\n{tied}\n[schedules.tick]\nevery = '1h'\n{LOG}\n{tied}",
        fix()
    ));
    site.ok("queue add log 1");
    site.create_job("fix --activate");
    site.ok("serve --until-idle --node-type web");
    assert_eq!((site.handler_calls().len(), touched_once(&site.database)), (0, 0));
    site.ok("serve --until-idle --node-type batch");
    assert_eq!((site.handler_calls().len(), touched_once(&site.database)), (2, 3));
}

on_both_databases!(
    a_keys_records_run_in_order_on_many_threads,
    bad_input_queues_nothing,
    a_record_waits_for_its_time_or_its_case,
    a_record_may_use_only_the_access_groups_that_its_queue_allows,
    work_that_is_tied_to_a_node_type_waits_for_such_a_node,
);
