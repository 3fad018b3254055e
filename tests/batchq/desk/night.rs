//! A night at the console.

use serde_json::json;

use super::*;
use crate::{
    console::pty::{Console, ENTER},
    support::{Site, wait_until},
};

fn a_night_is_worked_through_at_the_console(site: Site) {
    let settings = format!(
        "environment = 'PROD'\n[access]\napprove = {{ actions = ['dismiss'], over = 5 }}\n{BROKEN}{PAGER}events = ['raised', 'worse', 'cleared']"
    );
    site.configure(&settings);
    site.database.sql(PAGES);
    let row = |number, amount| format!("{number},ReviewDisputeResponse,{},{amount},840,Streamly", in_days(20));
    import(&site, &[row(1_000_000_001, "42.50"), row(1_000_000_002, "99.00")]);
    let console = &mut Console::open(&site, "", 80, 24);
    console.shows("Nothing needs attention").shows("2 for a person");
    let bells = |console: &mut Console| console.written.iter().filter(|byte| **byte == 7).count();
    let sent =
        |event: &str| wait_until(event, || lines(&notices(&site, "failed-records"), "event").contains(&event.into()));

    add(&site, 1);
    console.shows("1 failed record").shows("1 new");
    sent("raised");
    console
        .press("K")
        .shows("Acknowledge 1 alert")
        .shows("in PROD")
        .press("try later")
        .shows("try later")
        .confirm(ENTER, "Acknowledge");
    console.shows("(acknowledged by").stops_showing("1 new");
    assert_eq!((bells(console), &alert(&site, "failed-records")["note"]), (1, &json!("try later")));
    add(&site, 19);
    console.shows("20 failed records").shows("1 new");
    sent("worse");
    assert_eq!(bells(console), 2);

    console.press(":42.50\r").shows("The story of 1000000001").shows("A act");
    console
        .press("A")
        .shows("What was done")
        .press("j\r")
        .shows("closes the dispute")
        .press("too small")
        .confirm(ENTER, "AcceptLiability");
    console.shows("U undo").shows("1 for a person").confirm("U", "Undo AcceptLiability").shows("2 for a person");
    assert_eq!(
        lines(site.json("dispute show 1000000001")["history"].as_array().unwrap(), "action reason"),
        ["AcceptLiability too small", "Undo null"]
    );

    proposed_by_another(&site, "record dismiss --failed --reason obsolete");
    console
        .press("w")
        .shows("nobody proposes")
        .press("g")
        .shows("Approval 1")
        .press("A")
        .shows("Which action")
        .press("j");
    console.confirm(ENTER, "Approve: Dismiss 20 records").press("1").shows("Nothing needs attention");
    sent("cleared");
    console.press(":report\r").shows("record dismiss").press(":graphs\r").shows("20 in all");
    site.ok("verify");
}

on_both_databases!(a_night_is_worked_through_at_the_console);
