//! Putting cases right from the console.

use super::pty::{Console, ENTER, ESC};
use crate::support::{Site, wait_until};

on_both_databases!(cases_are_migrated_edited_sent_on_and_put_back, a_queues_records_are_replayed);

fn configure(site: &Site, review: &str) {
    site.configure(&format!(
        "[cases.c]\nprefix = 'C'\ncolumns = {{ amount = 'amount' }}\nsteps = [
           {{ name = '{review}', assign = 'clerks', actions = {{ go = 'pause' }} }}, {{ name = 'pause', wait = '9d' }}]"
    ));
}

fn cases_are_migrated_edited_sent_on_and_put_back(site: Site) {
    configure(&site, "review");
    for amount in [5, 70] {
        site.ok(format!(r#"case open c {{"amount":{amount}}}"#));
    }
    configure(&site, "check");
    let reaches = |case: &str, step: &str| wait_until(step, || site.shown(case)["step"] == step);
    let mut console = Console::open(&site, "--attach", 120, 36);
    console.press(":steps").press(ENTER).shows("B repair").press("B").shows("Repair cases").press("j").press(ENTER);
    console
        .shows("--step review=STEP")
        .press("\t\treview=check")
        .press(ENTER)
        .shows("Migrate 2 cases")
        .shows("y confirm")
        .press("y\r");
    reaches("C-2", "check");

    console
        .stops_showing("Confirm")
        .press("w")
        .shows("C-2")
        .press("f")
        .shows("greatest first")
        .press("jj")
        .press(ENTER);
    console
        .shows("· clerks, by amount")
        .shows("▶ case    C-1")
        .shows("2/2")
        .press("g")
        .shows("C-2 c")
        .press("A")
        .shows("Which action on C-2")
        .press("j");
    console.confirm(ENTER, "Take go on C-2");
    reaches("C-2", "pause");
    console.stops_showing("Confirm").confirm("U", "Undo the last action on C-2");
    reaches("C-2", "check");

    console
        .stops_showing("Confirm")
        .press(ESC)
        .press(":C-1")
        .press(ENTER)
        .shows("Case C-1")
        .shows("E edit")
        .press("E")
        .shows("Data of C-1");
    console.press("\x1b[B\x1b[F1\x13").shows("amount: 5 -> 51").shows("y confirm").press("y\r");
    wait_until("the edit", || site.shown("C-1")["data"]["amount"] == 51);
    console.stops_showing("Confirm").press("B").shows("Go to pause").press("k").confirm(ENTER, "Send C-1 (c) to pause");
    reaches("C-1", "pause");
}

fn a_queues_records_are_replayed(site: Site) {
    site.configure("[queues.post]\nhandler = { sql = 'SELECT 1' }");
    site.ok("queue add post {}");
    site.drain();
    let mut console = Console::open(&site, "--attach", 120, 36);
    console.press(":queues").press(ENTER).shows("▶ post").press("B").shows("Completed since");
    console
        .press("1h")
        .press(ENTER)
        .shows("Replay 1 record in post, with new keys")
        .shows("y confirm")
        .press("y\r")
        .shows("Receipt");
    assert_eq!(site.list("record list").len(), 2);
}
