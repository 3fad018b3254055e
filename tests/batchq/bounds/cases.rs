//! Users' cases and their events.

use super::*;
use crate::support::assert_has;

on_both_databases!(
    large_cases_are_opened_moved_and_acted_on,
    one_that_cannot_be_read_is_set_aside_alone,
    an_edited_calendar_wakes_more_cases_than_a_batch,
);

const RESOLVED: &str = "bq_cases WHERE status = 'Resolved-Completed'";

fn large_cases_are_opened_moved_and_acted_on(site: Site) {
    const CASES: usize = 7;
    site.configure(
        "[queues.open]\nhandler = { case = 'big' }
         [queues.answer]\nhandler = { case = 'big', act = 'go' }
         [cases.big]\nprefix = 'B'\nkey = 'id'
         steps = [
           { wait_for = { case = \"'G-1'\", step = 'open' } },
           { assign = 'desk', actions = { go = 'end' } },
           { name = 'end', resolve = 'done' },
         ]
         [cases.gate]\nprefix = 'G'\nsteps = [{ wait = '1h' }, { name = 'open', wait = '1h' }]",
    );
    site.ok("case open gate {}");
    site.add_all("open", (0..CASES).map(|id| payload(id, ZEROS, MIB)));
    let node = site.serve();
    site.comes_to(CASES, "bq_cases WHERE awaits = 'G-1'");
    site.ok("case run-now G-1 --yes");
    site.comes_to(CASES, "bq_cases WHERE status = 'Pending-Assignment'");
    let event = |id| if id == 0 { payload(id, ZEROS, MIB) } else { format!(r#"{{"id":{id}}}"#) };
    site.add_all("answer --key-field id", (0..CASES).map(event));
    site.comes_to(CASES, RESOLVED);
    stays_small(node);
    site.ok("verify");
}

#[test]
fn data_goes_up_to_a_records_limits() {
    let site = Site::sqlite();
    site.configure(
        "[queues.open]\nhandler = { case = 'c' }\n[queues.work]\nhandler = { command = ['true'] }
         [cases.c]\nprefix = 'C'\nsteps = [{ set = { a = '1' } }, { run = 'work' }]",
    );
    // The step adds six bytes, and its record's result twelve.
    site.add_all("open", [payload(1, ZEROS, MIB - 18), nested(100), payload(1, "1234567,", MIB - 5)]);
    assert_has(site.fails(1, ["case", "open", "c", &nested(101)]), &["nested over 100 deep"]);
    let node = site.serve();
    site.comes_to(2, RESOLVED);
    site.comes_to(1, "bq_cases WHERE error LIKE '%limit of 1 MiB%'");
    stays_small(node);
}

#[test]
fn a_loop_that_opens_large_subcases_is_bounded() {
    let site = Site::sqlite();
    site.configure(
        "[queues.open]\nhandler = { case = 'parent' }
         [cases.child]\nprefix = 'C'\nsteps = [{ resolve = 'done' }]
         [cases.parent]\nprefix = 'P'
         steps = [
           { name = 'more', open = 'child', parallel = true, on_parent_end = 'finish' },
           { when = 'id < 30', set = { id = 'id + 1' }, next = 'more' },
           { wait = '1h' },
         ]",
    );
    site.add_all("open", [payload(1, ZEROS, MIB / 4)]);
    let node = site.serve();
    site.comes_to(30, RESOLVED);
    stays_small(node);
}

fn one_that_cannot_be_read_is_set_aside_alone(site: Site) {
    site.configure(&format!("[queues.work]\n{SINK}\n[cases.c]\nprefix = 'C'\nsteps = [{{ run = 'work' }}]"));
    (0..3).for_each(|_| drop(site.ok("case open c {}")));
    let body = &site.database.column("SELECT body FROM bq_cases WHERE id = 'C-2'")[0];
    site.database.sql("UPDATE bq_cases SET body = '{' WHERE id = 'C-2'");
    site.drain();
    assert_eq!(site.database.column(&format!("SELECT id FROM {RESOLVED} ORDER BY id")), ["C-1", "C-3"]);
    site.needs_attention(&["case-stopped", "C-2", "cannot be moved on"]);
    site.ok("verify");

    site.database.sql(&format!("UPDATE bq_cases SET body = '{body}' WHERE id = 'C-2'"));
    site.ok("case reactivate C-2 --yes");
    site.comes_to(3, RESOLVED);
    site.ok("verify");
}

fn an_edited_calendar_wakes_more_cases_than_a_batch(site: Site) {
    let configure = |holidays: &str| {
        site.configure(&format!(
            r#"calendars.office = {{ holidays = [{holidays}] }}
               queues.open.handler = {{ case = 'c' }}
               cases.c = {{ prefix = 'C', steps = [{{ wait_until = "d('2099-01-05').add(1, 'day', 'office')" }}] }}"#
        ));
    };
    configure("");
    site.add_all("open", (0..600).map(|_| "{}".into()));
    site.drain();
    let before = site.database.number("SELECT max(wake_at) FROM bq_cases");
    configure("'2099-01-06'");
    site.drain();
    let moved = format!("SELECT count(*) FROM bq_cases WHERE wake_at = {}", before + 86_400_000);
    assert_eq!(site.database.number(&moved), 600);
}

/// On SQLite a transaction would keep the test from writing.
#[test]
fn slow_keys_are_worked_out_before_the_transaction() {
    let site = Site::sqlite();
    site.configure(
        "[queues.open]\nhandler = { case = 'c' }
         [cases.c]\nprefix = 'C'\nkey = 'id + len(filter([1..200000], # < 0))'\nsteps = [{ resolve = 'done' }]",
    );
    site.add_all("open", (0..500).map(|id| payload(id, ZEROS, 40)));
    let node = site.serve();
    site.comes_to(500, "bq_tickets WHERE state = 'running'");
    for _ in 0..5 {
        site.ok("queue add open {}");
    }
    assert_eq!(site.database.number("SELECT count(*) FROM bq_cases"), 0);
    node.kill();
}
