//! People, the messages that stand in for them, and service levels.

use super::*;
use crate::console::pty::{Console, ENTER};

on_both_databases!(
    a_message_that_comes_early_waits_for_its_case,
    each_limit_of_a_service_level_sets_off_its_own,
    an_assignment_is_not_ready_before_its_delay,
);

const TYPE: &str = "[cases.c]\nprefix = 'C'\nkey = 'id'\nsteps = [
    { name = 'first', wait = '1h' },
    { name = 'review', assign = 'clerks', actions = { approve = 'yes', decline = 'no' } },
    { name = 'yes', resolve = 'approved' }, { name = 'no', resolve = 'declined' }]
    [queues.approvals]\nhandler = { case = 'c', act = 'approve' }\n";

fn a_message_that_comes_early_waits_for_its_case(site: Site) {
    site.configure(TYPE);
    let late = site.open("c", json!({"id": 2}));
    site.add_lines("approvals --key-field id", "{\"id\":1,\"rate\":4.50}\n{\"id\":2}").wait();
    site.drain();
    let waiting = || {
        site.list("record list")
            .iter()
            .map(|record| record["waiting"].as_str().unwrap_or("-").to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(waiting(), ["for a case of c with its key", "for C-1 to reach a step with the action approve"]);

    let case = site.open("c", json!({"id": 1}));
    site.drains_to(&case, "Pending-Wait first");
    site.ok(["case", "run-now", &case]);
    site.ok(["case", "cancel", &late]);
    // The next case with that key must not get what was meant for the last.
    let next = site.json(r#"case open c {"id":2} --anyway"#)["id"].as_str().unwrap().to_owned();
    site.ok(["case", "run-now", &next]);
    site.drains_to(&case, "Resolved-Completed approved");
    assert_eq!(
        (site.shown(&case)["data"].to_string(), site.standing(&next)),
        (r#"{"id":1,"rate":4.50}"#.into(), "Pending-Assignment review".into())
    );
    assert_eq!(site.outcomes(), ["Completed - 1", "Error - Retry limit exceeded case-ended 1"]);

    site.configure(&format!("{TYPE}backlog_age = '200ms'"));
    site.ok("queue add approvals --key 3 {}");
    let _node = site.serve();
    wait_until("it to give up", || site.outcomes()[2].contains("case-not-found"));
}

#[test]
fn a_person_picks_an_action_and_adds_data() {
    let site = Site::sqlite();
    site.configure(TYPE);
    let case = site.open("c", json!({"id": 1}));
    assert_has(site.fails(1, "case act C-1 approve"), &["is Pending-Wait"]);
    site.ok("case run-now C-1");
    assert_has(site.fails(1, "case act C-1 maybe"), &["choose approve or decline"]);
    assert_has(site.fails(1, "case act C-1 approve --data 5"), &["JSON object"]);
    let mut console = Console::open(&site, "--attach", 100, 40);
    console.press(":C-1\r").shows("Waiting for a person of clerks").shows("assign to clerks").shows("A act");
    console
        .press("A")
        .shows("decline")
        .press("jj")
        .press(ENTER)
        .shows("Take decline on C-1")
        .press("\t\t{\"why\":\"late\"}");
    console
        .shows("late\"}")
        .shows("done typing")
        .press(ENTER)
        .shows("y confirm")
        .press("y\r")
        .shows("Resolved-Completed");
    assert_eq!(
        (site.standing(&case), &site.shown(&case)["data"]["why"]),
        ("Resolved-Completed declined".into(), &json!("late"))
    );
    assert_eq!(site.list("audit")[0]["action"], "case act");
}

fn each_limit_of_a_service_level_sets_off_its_own(site: Site) {
    let review = |level| {
        format!(
            "{{ name = 'review', assign = 'clerks', actions = {{ drop = 'end' }}, service_level = {{ {level} }} }}, {{ name = 'end', resolve = 'dropped' }}"
        )
    };
    site.configure(&format!(
        "[queues.told]\nhandler = {{ sql = 'SELECT 1' }}\n[cases.boss]\nprefix = 'B'\nsteps = [{{ wait = '1h' }}]
         [cases.chased]\nprefix = 'C'\nsteps = [{}]\n[cases.dropped]\nprefix = 'D'\nsteps = [{}]",
        review("goal = '100ms', deadline = '200ms', passed_deadline = '300ms', on_ready = 'told', on_goal = 'told', on_deadline = { open = 'boss' }, on_passed_deadline = 'told'"),
        review("deadline = '200ms', on_deadline = { act = 'drop' }"),
    ));
    let (_node, chased, dropped) = (site.serve(), site.open("chased", json!({})), site.open("dropped", json!({})));
    site.reaches(&dropped, "Resolved-Completed dropped");
    wait_until("two intervals", || site.list("record list").len() >= 4);
    let passed = ["1", "2", "3", "4"].map(|id| site.json(["record", "show", id])["payload"]["passed"].clone());
    assert_eq!(passed, ["ready", "goal", "passed_deadline", "passed_deadline"]);
    site.needs_attention(&["service-level", "C-1 (chased) is at review past the service level's deadline"]);
    assert_eq!(site.json("case list --type boss")["parent"], chased.as_str());

    site.ok(["case", "act", &chased, "drop"]);
    assert_eq!(site.standing("B-1"), "Resolved-Cancelled cancelled");
    site.comes_right();
}

fn an_assignment_is_not_ready_before_its_delay(site: Site) {
    let days = |from: i64| (from..from + 30).map(|day| (chrono::Utc::now() + chrono::Duration::days(day)).date_naive());
    let holidays: Vec<_> = days(-2).map(|day| day.to_string()).collect();
    site.configure(&format!(
        "timezone = 'UTC'\n[calendars.c]\ndays = ['mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun']\nhours = '09:00-17:00'\nholidays = {holidays:?}
         [queues.q]\ncalendar = 'c'\nhandler = {{ sql = 'SELECT 1' }}
         [cases.c]\nprefix = 'C'\nsteps = [{{ name = 'a', assign = 'x', actions = {{ again = 'a' }},
             service_level = {{ delay = '2h', goal = '1d', deadline = '24h', calendar = 'c' }} }}]"
    ));
    let (case, open_days) =
        (site.open("c", json!({})), days(-2).next_back().unwrap().iter_days().skip(1).take(4).collect::<Vec<_>>());
    let times = ["until", "goal", "deadline"].map(|time| site.shown(&case)[time].clone());
    assert_eq!(times, [0, 1, 3].map(|day| json!(format!("{}T11:00:00.000Z", open_days[day]))));
    site.fails(1, ["case", "act", &case, "again"]);
    site.ok(["case", "run-now", &case]);
    assert_eq!(
        (site.standing(&case), &site.shown(&case)["goal"]),
        ("Pending-Assignment a".into(), &json!(format!("{}T17:00:00.000Z", open_days[0])))
    );

    site.ok("queue add q {}");
    site.drain();
    assert_eq!(
        (site.outcomes(), &site.json("queue list")["resumes_at"]),
        (vec!["New - 0".into()], &json!(format!("{}T09:00:00.000Z", open_days[0])))
    );
}
