//! Runs that know their day: catching up, doing a day again, calendars and maintenance windows.

use chrono::{Days, NaiveDate, Utc};

use super::*;
use crate::{
    console::pty::{Console, ENTER},
    support::{assert_has, example},
};

on_both_databases!(
    the_manuals_top_ten_is_right_after_three_nights_down,
    missed_slots_are_run_once_each_or_never_and_listed,
    a_window_stops_all_and_undoes_just_that,
    a_daily_time_that_is_moved_runs_each_date_once,
);

/// A zone in which it is about noon, so that no test meets midnight; and the day there.
fn noon() -> (String, NaiveDate) {
    let ahead = 12 - i64::from(chrono::Timelike::hour(&Utc::now()));
    (format!("timezone = 'Etc/GMT{:+}'\n", -ahead), (Utc::now() + chrono::Duration::hours(ahead)).date_naive())
}

/// As if no node had run for so many nights.
fn down_for(site: &Site, nights: i64) {
    site.drain();
    site.database.sql(&format!("UPDATE bq_schedules SET next_at = next_at - {}", nights * 86_400_000));
}

fn the_manuals_top_ten_is_right_after_three_nights_down(site: Site) {
    let (zone, today) = noon();
    // Each item has two lines. Ranking by the largest line would pick other items than ranking by the sum.
    let lines_of = |item: u64| {
        let day = today - Days::new(item / 15);
        let rank = item % 15;
        format!("({item}, '{day}', {}), ({item}, '{day}', {})", 30 - rank, 2 * rank)
    };
    let lines: Vec<_> = (0..75).map(lines_of).collect();
    site.database.sql(&format!(
        "CREATE TABLE order_lines (item_id INT, day DATE, quantity INT); CREATE TABLE top_items (day DATE, item_id INT, volume INT);
         INSERT INTO order_lines VALUES {}",
        lines.join(",")
    ));
    site.configure(&(zone + &example("jobs.md", "top-ten")));
    let history = || {
        site.database
            .sql("SELECT day, count(*), min(item_id), max(item_id) FROM top_items GROUP BY day ORDER BY day DESC")
    };
    let night = |back: u64| {
        [(today - Days::new(back)).to_string(), "10".into(), (back * 15 + 5).to_string(), (back * 15 + 14).to_string()]
    };
    down_for(&site, 3);
    site.drain();
    assert_eq!(history(), [1, 2, 3].map(night));

    for back in [3, 1] {
        site.ok(format!("schedule run top-ten --for {}", today - Days::new(back)));
    }
    site.drain();
    assert_eq!(history(), [1, 2, 3, 4].map(night));
    assert_eq!(site.list("record list --status completed").len(), 5);
    assert_has(site.fails(1, "schedule run top-ten --for 24/12/2026"), &["a date such as"]);
}

fn missed_slots_are_run_once_each_or_never_and_listed(site: Site) {
    let (zone, today) = noon();
    let day = |back| (today - Days::new(back)).to_string();
    let schedule = |(name, keys)| format!("[schedules.{name}]\ncron = '0 6 * * *'\n{keys}\n{LOG}\n");
    let schedules = [
        ("once", ""),
        ("each", "catch_up = 'each'\ncatch_up_limit = 3"),
        ("none", "catch_up = 'none'"),
        ("working", "catch_up = 'each'\ncalendar = 'c'"),
    ];
    site.write(
        "holidays.csv",
        format!("Bank holidays\n\nName;Date\nOne;{}\nTwo;{}\n", day(1), (today - Days::new(2)).format("%-d %B %Y")),
    );
    let calendar =
        "[calendars.c]\ndays = ['mon', 'tue', 'wed', 'thu', 'fri', 'Sat', 'sunday']\nholidays_file = 'holidays.csv'\n";
    site.configure(&format!("{zone}{calendar}{}", schedules.map(schedule).concat()));
    down_for(&site, 5);
    site.drain();

    let dates = |name: &str| {
        let calls = site.handler_calls().into_iter().filter(|call| call["payload"]["schedule"] == name);
        calls.map(|call| text(&call["payload"]["date"])).collect::<Vec<_>>()
    };
    assert_eq!(
        ["once", "each", "none", "working"].map(dates),
        [vec![day(0)], [2, 1, 0].map(day).into(), vec![], [4, 3, 0].map(day).into()]
    );
    let first_run = |name| site.json(["schedule", "show", name])["runs"].as_array().unwrap().last().unwrap().clone();
    let missed = |name| first_run(name)["missed_slots"].as_array().unwrap().len();
    assert_eq!(["once", "each", "none", "working"].map(missed), [4, 2, 5, 0]);
    assert_eq!(first_run("none")["status"], "Missed");
    assert_eq!(
        site.handler_calls().iter().find(|call| call["key"] == "once").unwrap()["payload"]["slot"],
        first_run("once")["slot"]
    );
}

fn a_daily_time_that_is_moved_runs_each_date_once(site: Site) {
    let (zone, today) = noon();
    site.database.sql("CREATE TABLE days (schedule TEXT, day TEXT)");
    let at = |hours: [u32; 3]| {
        let handler = "{ sql = 'INSERT INTO days VALUES ($1, $2)', params = ['schedule', 'date'] }";
        let schedule = |(name, hour)| format!("[schedules.{name}]\ncron = '0 {hour} * * *'\nhandler = {handler}\n");
        site.configure(
            &(zone.clone() + &["later", "due", "earlier"].into_iter().zip(hours).map(schedule).collect::<String>()),
        );
        site.drain();
    };
    let owe_today = |name| {
        site.database.sql(&format!("UPDATE bq_schedules SET next_at = next_at - 86400000 WHERE name = '{name}'"))
    };
    at([6, 6, 18]);
    owe_today("later");
    site.drain();
    owe_today("due");
    at([18, 18, 6]);
    let days = site.database.sql("SELECT schedule, day FROM days ORDER BY schedule");
    assert_eq!(days, ["due", "earlier", "later"].map(|name| [name.to_owned(), today.to_string()]));
    let soonest = site.database.number("SELECT min(next_at) FROM bq_schedules");
    assert!(soonest > (Utc::now() + chrono::Duration::hours(12)).timestamp_millis(), "one of them runs again today");
}

fn a_window_stops_all_and_undoes_just_that(site: Site) {
    let queues = ["a", "b", "c", "d"].map(|name| format!("[queues.{name}]\n{LOG}\n")).concat();
    site.configure(&format!(
        "{}{queues}[schedules.due]\ncron = '0 6 * * *'\n{LOG}\n[schedules.rare]\ncron = '0 0 29 2 *'\n{LOG}",
        noon().0
    ));
    site.drain();
    site.ok("queue stop a");
    site.ok("queue stop --all --reason CHG-1");
    site.ok("schedule stop --all");
    site.ok("queue stop b");
    site.ok("queue add c {}");
    site.database.sql("UPDATE bq_schedules SET next_at = next_at - 86400000 WHERE name = 'due'");
    site.drain();
    assert!(site.handler_calls().is_empty());
    assert_eq!(site.attention().iter().filter(|item| item.contains("-stopped")).count(), 4, "{:?}", site.attention());

    assert_has(site.ok("schedule reactivate due --dry-run"), &["due will run at once"]);
    assert_has(site.ok("schedule reactivate rare --dry-run"), &["No run would fire"]);
    assert_has(site.run("schedule reactivate --all").stderr, &["due will run at once"]);
    site.ok("queue reactivate --all");
    site.drain();
    let stopped: Vec<_> = site.list("queue list").into_iter().filter(|queue| queue["status"] == "Stopped").collect();
    assert_eq!((fields(&stopped, "name"), site.handler_calls().len()), (vec!["a".into(), "b".into()], 2));
}

#[test]
fn the_console_opens_a_window_and_does_a_day_again() {
    let site = Site::sqlite();
    site.configure(&format!("[schedules.rare]\ncron = '0 0 29 2 *'\n{LOG}"));
    let mut console = Console::open(&site, "", 100, 30);
    console
        .press("6")
        .shows("R run now")
        .press("W")
        .shows("Stop all schedules")
        .press("j")
        .confirm(ENTER, "Stop 1 schedule")
        .shows("A reactivate");
    console.press("R").shows("For the day").press("\t\t2026-12-24").confirm(ENTER, "Run rare for 2026-12-24");
    site.wait_for_records(1, "Completed");
    assert_eq!(site.handler_calls()[0]["payload"]["date"], "2026-12-24");
    console
        .press("1")
        .shows("all schedules have been stopped")
        .shows("A reactivate")
        .confirm("A", "Reactivate 1 schedule");
    site.comes_right();
}
