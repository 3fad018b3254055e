//! Keys that were not meant as they could be taken.

use super::pty::{Console, ENTER, ESC};
use crate::support::{Site, wait_until};

fn with_a_failed_record(site: &Site) {
    site.configure("[queues.notes]\nhandler = { command = ['false'] }\nmax_attempts = 1");
    site.ok("queue add notes {}");
    site.drain();
}

fn a_reason_that_starts_with_y_confirms_nothing(site: Site) {
    with_a_failed_record(&site);
    let mut console = Console::open(&site, "--attach", 100, 30);
    console.open_failures().press("R").shows("y confirm").press("y").shows("Press Enter to go ahead");
    console.press("esterday's outage").shows("yesterday's outage").press(ENTER).shows("y confirm");
    assert_eq!(site.list("record list --failed").len(), 1);
    console.press("y").shows("Receipt");
    assert_eq!(site.list("audit").iter().filter(|entry| entry["reason"] == "yesterday's outage").count(), 1);
}

fn a_reason_that_is_typed_after_a_refused_key_runs_no_keys(site: Site) {
    let mut console = Console::open(&site, "--attach", 100, 30);
    console.press("9").shows("Audit log").press("R").press("yesterday's queue 4").shows("letters are ignored");
    console.press(ENTER).stops_showing("letters are ignored").shows("Audit log").press("q").ends();
}

fn u_straight_after_a_slip_takes_that_slip_back(site: Site) {
    let rows = [11, 12].map(|number| format!("{number},issuer,13.2,ReviewDisputeResponse\n")).concat();
    site.write("disputes.csv", format!("visa_case_number,role,condition,assignment\n{rows}"));
    site.ok("dispute import disputes.csv");
    let stands = || [11, 12].map(|number| site.json(format!("dispute show {number}"))["assignment"].clone());
    let before = stands();
    let mut console = Console::open(&site, "--attach", 120, 30);
    console.press("w").shows("A act").press("A").shows("Which action").press("k").confirm(ENTER, "FilePreArb");
    console.shows("1/1");
    assert_ne!(stands(), before);
    console.press("U").shows("y confirm").press("slip\ry");
    wait_until("the undo", || stands() == before);
}

fn q_asks_before_it_ends_the_last_node(site: Site) {
    let mut console = Console::open(&site, "", 100, 30);
    console.shows("1 node").press("q").shows("runs the last node").press(ESC).stops_showing("last node");
    console.press("queue y").shows("letters are ignored").press(ENTER);
    let _other = site.serve();
    console.shows("2 nodes").press("q").ends();
}

on_both_databases!(
    a_reason_that_starts_with_y_confirms_nothing,
    a_reason_that_is_typed_after_a_refused_key_runs_no_keys,
    u_straight_after_a_slip_takes_that_slip_back,
    q_asks_before_it_ends_the_last_node,
);

#[test]
fn without_a_configuration_it_says_so_and_starts_no_node() {
    let site = Site::sqlite();
    std::fs::remove_file(site.path("batchq.toml")).unwrap();
    Console::open(&site, "", 100, 30).shows("No batchq.toml").shows("No engine").press("q").ends();
    site.fails(3, "status");
}
