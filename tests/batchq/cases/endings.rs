//! What is under way when a case ends.

use super::*;

on_both_databases!(
    a_running_record_is_not_tried_again_and_a_late_effect_is_told,
    a_cancelled_jobs_running_row_is_told,
    a_subcase_goes_on_to_its_next_wait,
    a_subcase_may_outlive_its_parent,
    a_flow_that_has_begun_outlives_its_parents_cancel,
);

fn a_running_record_is_not_tried_again_and_a_late_effect_is_told(site: Site) {
    let pay = effect("pay").replace("max_attempts = 1", "retry_delay = '1ms'");
    site.configure(&format!("{pay}[cases.c]\nprefix = 'C'\nsteps = [{{ run = 'pay' }}]"));
    let _node = site.serve();
    let cancel_while_it_runs = || {
        site.write("pay.slow", "");
        let case = site.open("c", json!({}));
        site.has_begun("pay");
        site.remove("pay.began");
        assert_has(site.ok(["case", "cancel", &case]), &["is running"]);
        site.remove("pay.slow");
    };
    site.write("pay.down", "");
    cancel_while_it_runs();
    wait_until("its end", || site.events("C-1").contains(&"pay: record 1 was cancelled".into()));
    assert!(!site.path("pay.began").exists());
    site.comes_right();

    site.remove("pay.down");
    cancel_while_it_runs();
    site.needs_attention(&["C-2 (c): record 2 took effect after the case had ended"]);
    assert_eq!(site.events("C-2").pop().unwrap(), "pay: record 2 took effect after the case had ended");
    assert_eq!(site.effects(), ["pay"]);
    site.ok("note C-2 refunded");
    site.comes_right();
    site.ok("verify");
}

fn a_cancelled_jobs_running_row_is_told(site: Site) {
    let job = effect("pay").replace("[queues.pay]\nmax_attempts = 1", "[jobs.j]\nselect = 'SELECT 1 UNION SELECT 2'");
    site.configure(&job);
    site.write("pay.slow", "");
    let _node = site.serve();
    site.ok("job create j --activate");
    site.has_begun("pay");
    site.ok("case cancel BJ-1 --yes");
    site.remove("pay.slow");
    site.needs_attention(&["BJ-1 (j): 1 running row took effect after the case had ended"]);
    assert_eq!(site.effects(), ["pay"]);
}

fn family(step: &str) -> String {
    format!(
        "{}{}{}[cases.top]\nprefix = 'T'\nsteps = [{step}]
         [cases.middle]\nprefix = 'M'\nsteps = [{{ open = 'low' }}, {{ run = 'book' }}, {{ name = 'rest', wait = '1h' }}, {{ run = 'remind' }}]
         [cases.low]\nprefix = 'L'\nsteps = [{{ run = 'credit' }}]",
        effect("credit"),
        effect("book"),
        effect("remind"),
    )
}

fn a_subcase_goes_on_to_its_next_wait(site: Site) {
    site.configure(&family("{ open = 'middle' }"));
    site.write("credit.slow", "");
    let node = site.serve();
    site.open("top", json!({}));
    site.has_begun("credit");
    assert_has(site.ok("case cancel T-1"), &["Its subcase M-1 goes on"]);
    site.ok("verify");
    site.remove("credit.slow");
    site.reaches("M-1", "Resolved-Cancelled cancelled");
    assert_eq!(site.effects(), ["credit", "book"]);
    node.stop();

    // A parent that ends by its own steps lets its subcase begin.
    site.configure(&family("{ open = 'middle', parallel = true }"));
    site.open("top", json!({}));
    site.drains_to("M-2", "Resolved-Cancelled cancelled");
    assert_eq!(site.effects(), ["credit", "book", "credit", "book"]);
    site.comes_right();
}

fn a_subcase_may_outlive_its_parent(site: Site) {
    site.configure(&family("{ open = 'middle', on_parent_end = 'finish' }"));
    site.open("top", json!({}));
    site.ok("case cancel T-1");
    site.drains_to("M-1", "Pending-Wait rest");
    site.database.sql("UPDATE bq_cases SET outlives_parent = 0");
    assert_has(site.run("verify").stdout, &["M-1 waits, though its parent T-1 has ended"]);
    site.ok("case run-now M-1");
    site.drains_to("M-1", "Resolved-Completed completed");
    assert_eq!(site.effects(), ["credit", "book", "remind"]);
}

fn a_flow_that_has_begun_outlives_its_parents_cancel(site: Site) {
    site.database.sql("CREATE TABLE done (id BIGINT)");
    site.configure(
        "[flows.F]\nselect = 'SELECT 1 AS id'\nto = [{ table = 'done' }]
         steps = [{ call = { command = ['sh', '-c', 'touch call.began; while test -e slow; do sleep 0.02; done'] } }]
         [cases.c]\nprefix = 'C'\nsteps = [{ flow = 'F' }]",
    );
    site.ok(["case", "cancel", &site.open("c", json!({}))]);
    assert_eq!(site.standing("DF-1"), "Resolved-Cancelled -");
    site.write("slow", "");
    let _node = site.serve();
    let case = site.open("c", json!({}));
    site.has_begun("call");
    site.ok(["case", "cancel", &case]);
    site.remove("slow");
    site.reaches("DF-2", "Resolved-Completed -");
    assert_eq!(site.database.number("SELECT count(*) FROM done"), 1);
}
