//! Lengths of time, and deadlines on a calendar.

use chrono::{DateTime, Days, Utc};

use crate::support::{Process, Site, assert_has, wait_until, with_clock};

on_both_databases!(a_wait_follows_its_calendar_when_that_is_edited);

#[test]
fn a_capital_m_is_refused_wherever_a_length_is_written() {
    let site = Site::sqlite();
    for (settings, advice) in [
        ("schedules.s = { every = '15M', handler = { sql = 'SELECT 1' } }", "write m for minutes"),
        ("retention = '1h 5M'", "write m for minutes"),
        ("cases.c = { prefix = 'C', steps = [{ wait = '15M' }] }", "write m for minutes"),
        ("service_levels.Review.deadline = '1month'", "must be in minutes (m), hours, days or weeks"),
    ] {
        site.configure(settings);
        assert_has(site.run("check").stderr, &["line 2", advice]);
    }
    site.configure("queues.q.handler = { sql = 'SELECT 1' }");
    assert_has(site.run("queue add q {} --at 15M").stderr, &["'15M' is not"]);
}

#[test]
fn a_disputes_service_level_refuses_what_only_a_case_can_do() {
    let site = Site::sqlite();
    for (settings, advice) in [
        ("deadline = '1d', passed_deadline = '1d'", "is only for a case's step"),
        ("deadline = '1d', on_ready = 'q'", "is only for a case's step"),
        ("deadline = '1d', on_deadline = { act = 'lapse' }", "must be a queue's name"),
        ("deadline = '1d', on_goal = 'q'", "on_goal needs goal"),
        ("goal = '2d', deadline = '1d'", "the goal must not be after the deadline"),
    ] {
        site.configure(&format!("service_levels.Review = {{ {settings} }}\nqueues.q.handler = {{ sql = 'SELECT 1' }}"));
        assert_has(site.run("check").stderr, &["line 2", advice]);
    }
}

/// Every day is a working day, but for those that are so many days ahead.
fn configure(site: &Site, today: DateTime<Utc>, holidays: &[u64]) {
    let holidays = Vec::from_iter(holidays.iter().map(|days| (today + Days::new(*days)).date_naive().to_string()));
    site.configure(&format!(
        r#"calendars.office = {{ days = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun'], holidays = {holidays:?} }}
        cases.timed = {{ prefix = 'T', steps = [{{ wait_until = "d().add(5, 'day', 'office')" }}] }}
        [cases.claim]
        prefix = 'C'
        steps = [
            {{ assign = 'clerks', actions = {{ lapse = 'lapsed' }}, service_level = {{ deadline = '5d', calendar = 'office', on_deadline = {{ act = 'lapse' }} }} }},
            {{ name = 'lapsed', resolve = 'lapsed' }},
        ]"#
    ));
}

fn open_both(site: &Site, today: DateTime<Utc>) {
    configure(site, today, &[]);
    site.ok("case open claim {}");
    site.ok("case open timed {}");
}

fn a_wait_follows_its_calendar_when_that_is_edited(site: Site) {
    let today = Utc::now();
    let days = || {
        [("C-1", "deadline"), ("T-1", "until")].map(|(case, field)| {
            let time: DateTime<Utc> = site.shown(case)[field].as_str().unwrap().parse().unwrap();
            ((time - today).num_hours() + 12) / 24
        })
    };
    open_both(&site, today);
    site.drain();
    assert_eq!(days(), [5, 5]);

    configure(&site, today, &[2, 3]);
    let _node = site.serve();
    wait_until("the start to move them", || days() == [7, 7]);
    configure(&site, today, &[3]);
    site.ok("reload");
    wait_until("the reload to move them", || days() == [6, 6]);
    assert_has(&site.shown("C-1")["history"], &["counted again on its calendar: its deadline is"]);
    site.ok("verify");
}

#[test]
fn a_case_does_not_lapse_on_a_holiday_that_was_added() {
    let site = Site::sqlite();
    let today = Utc::now();
    open_both(&site, today);
    configure(&site, today, &[3]);
    for (ahead, statuses) in [("+132h", ["Pending-Assignment", "Pending-Wait"]), ("+156h", ["Resolved-Completed"; 2])] {
        assert_eq!(Process::spawn(&mut with_clock(ahead, site.command("serve --until-idle"))).wait().code, Some(0));
        assert_eq!(["C-1", "T-1"].map(|case| site.shown(case)["status"].clone()), statuses);
    }
}
