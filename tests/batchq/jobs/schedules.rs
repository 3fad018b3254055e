//! Users' schedules.

use super::*;
use crate::support::wait_until;

/// A handler that notes its node's process id, and then waits while there is a file `hold-PID` or `hold`.
const HELD: &str = "handler = { command = ['sh', '-c', 'echo $PPID >> calls; while test -e hold -o -e hold-$PPID; do sleep 0.05; done'] }";
const RARELY: &str = "cron = '0 0 29 2 *'";

fn runs_on(site: &Site, node: u32) -> usize {
    site.handler_calls().iter().filter(|call| **call == node).count()
}

fn a_schedule_runs_when_due_at_start_up_and_on_request(site: Site) {
    site.configure(&format!(
        "[schedules.hourly]\nevery = '1h'\n{LOG}\n[schedules.boot]\nat_start = true\n{LOG}
         [schedules.rare]\n{RARELY}\n{LOG}\n[schedules.rested]\nafter = '1h'\n{LOG}"
    ));
    site.drain();
    site.ok("schedule run rare");
    site.drain();
    let mut ran: Vec<_> = site.handler_calls().iter().map(|call| text(&call["payload"]["schedule"])).collect();
    ran.sort();
    assert_eq!(ran, ["boot", "boot", "hourly", "rare", "rested"]);
}

fn a_fixed_delay_begins_when_the_last_run_has_ended(site: Site) {
    site.configure(&format!("[schedules.rested]\nafter = '1h'\n{HELD}"));
    let hold = site.write("hold", "");
    let node = site.spawn("serve");
    wait_until("the run", || runs_on(&site, node.id()) == 1);
    assert!(site.json("schedule list")["next_run"].is_null());
    std::fs::remove_file(hold).unwrap();
    wait_until("the next run to be set", || site.json("schedule list")["next_run"].is_string());
    let time = |value: &Value| chrono::DateTime::parse_from_rfc3339(&text(value)).unwrap();
    let ended = time(&site.json("record list")["updated_at"]);
    assert!(time(&site.json("schedule list")["next_run"]) >= ended + chrono::Duration::hours(1));
}

fn a_node_runs_five_schedules_at_once(site: Site) {
    site.configure(&(0..7).map(|number| format!("[schedules.s{number}]\nevery = '1h'\n{HELD}\n")).collect::<String>());
    let hold = site.write("hold", "");
    let node = site.spawn("serve");
    wait_until("five runs", || runs_on(&site, node.id()) >= 5);
    assert_eq!(site.list("record list --status new").len(), 2);
    std::fs::remove_file(hold).unwrap();
    wait_until("the rest", || site.list("record list --status completed").len() == 7);
}

fn every_node_runs_its_own_and_a_busy_one_holds_up_no_other(site: Site) {
    site.configure(&format!("[schedules.each]\nat_start = true\nevery_node = true\n{HELD}"));
    let nodes = [site.spawn("serve"), site.spawn("serve")];
    let wait_for_runs = |runs: [usize; 2], finished: usize| {
        wait_until("runs", || nodes.each_ref().map(|node| runs_on(&site, node.id())) == runs);
        wait_until("their ends", || site.list("record list --status completed").len() == finished);
    };
    wait_for_runs([1, 1], 2);
    site.write(&format!("hold-{}", nodes[0].id()), "");
    site.ok("schedule run each");
    wait_for_runs([2, 2], 3);
    site.ok("schedule run each");
    wait_for_runs([2, 3], 4);
}

fn a_dead_nodes_own_run_is_cancelled(site: Site) {
    site.configure(&format!("node_timeout = '1s'\n[schedules.each]\nat_start = true\nevery_node = true\n{HELD}"));
    let hold = site.write("hold", "");
    let node = site.spawn("serve");
    wait_until("the run", || runs_on(&site, node.id()) == 1);
    node.kill();
    std::fs::remove_file(hold).unwrap();
    site.drain();
    let mut statuses = fields(&site.list("record list"), "status");
    statuses.sort();
    assert_eq!(statuses, ["Cancelled", "Completed"]);
}

fn a_schedule_creates_a_case_once_its_last_has_ended(site: Site) {
    accounts(&site.database, 5);
    site.configure(&format!("{}[schedules.nightly]\nevery = '1h'\njob = 'fix'", fix()));
    site.ok("queue stop jobs");
    site.drain();
    site.ok("schedule run nightly");
    site.drain();
    assert_eq!(fields(&site.list("case list"), "status"), ["Open-Active"]);
    site.ok("queue reactivate jobs");
    site.drain();
    assert_eq!(fields(&site.list("case list"), "status"), ["Pending-Completion", "Pending-Completion"]);
    assert_eq!(site.database.number("SELECT count(*) FROM accounts WHERE touches = 2"), 5);
}

on_both_databases!(
    a_schedule_runs_when_due_at_start_up_and_on_request,
    a_fixed_delay_begins_when_the_last_run_has_ended,
    a_node_runs_five_schedules_at_once,
    every_node_runs_its_own_and_a_busy_one_holds_up_no_other,
    a_dead_nodes_own_run_is_cancelled,
    a_schedule_creates_a_case_once_its_last_has_ended,
);
