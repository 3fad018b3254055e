//! The keys that change things.

use super::{Desk, service::FakeService};
use crate::rows::failed_with;
use crate::{console::Request, model::*};

fn case(id: &str) -> CaseId {
    id.parse().unwrap()
}

fn requeue(filters: &[RecordFilter]) -> Intent {
    Intent::Retry(RecordChoice::Filters(filters.to_vec()), Release::default())
}

fn cause(name: &str) -> RecordFilter {
    failed_with(Some(name.into()))
}

fn for_an_hour(threads: Option<usize>, rate: Option<f64>) -> TuneForm {
    TuneForm { threads, rate, max_running: None, period: Some("1h".into()), reset: false }
}

#[test]
fn each_key_asks_for_the_change_that_it_names() {
    let ids = |ids: &[i64]| RecordChoice::Seen(ids.iter().map(|id| super::samples::record(*id).seen()).collect());
    let schedule = || ScheduleName::from("issuer/AWAITING_ACTION_BQ_DISPUTE");
    let of_job = RecordFilter { case: Some(case("BJ-7")), ..RecordFilter::default() };
    let dispute = DisputeKey { visa_case_number: VisaCaseNumber(1_000_482_001), role: Role::Issuer };
    let second = DisputeKey { visa_case_number: VisaCaseNumber(1_000_482_002), ..dispute };
    let file = |dispute| Intent::Act { dispute, action: "FilePreArb".into() };
    let alert = super::samples::attention().remove(0).id;
    for (keys, intent) in [
        ("R", requeue(&[failed_with(None)])),
        ("j R", Intent::Case(case("BQ-1042"), CaseAction::Retry)),
        ("G A", Intent::Reactivate(Switch::Queue("visa-acquirer".into()))),
        ("3 S", Intent::Stop(Switch::Queue("visa-issuer".into()))),
        ("4 j R", requeue(&[cause("dispute-not-found")])),
        ("4 /visa Enter a R", requeue(&[cause("dispute-not-found"), cause("no-resume-rule")])),
        ("4 Enter j R", Intent::Retry(ids(&[2]), Release::default())),
        ("4 Enter Space j Space H Enter", Intent::Hold(ids(&[1, 3]))),
        ("4 Enter /20 Enter a R", requeue(&[RecordFilter { search: Some("20".into()), ..cause("http-timeout") }])),
        ("4 Enter Space /0482007 Enter R", Intent::Retry(ids(&[7]), Release::default())),
        (":1000482001 Enter R", Intent::Retry(ids(&[1]), Release::default())),
        ("5 S", Intent::Case(case("BJ-7"), CaseAction::Stop)),
        ("5 X", Intent::Case(case("BJ-7"), CaseAction::Cancel)),
        ("5 j A", Intent::Case(case("BJ-6"), CaseAction::Reactivate)),
        ("5 R j Enter", requeue(&[RecordFilter { failed: true, ..of_job.clone() }])),
        ("5 R j j Enter", requeue(&[RecordFilter { status: Some(Status::Investigate), ..of_job.clone() }])),
        ("5 j F Tab Space", Intent::FinaliseJob { case: case("BJ-6"), delete: vec![Status::Skipped] }),
        ("6 R", Intent::RunSchedule(schedule(), None)),
        ("6 S", Intent::Stop(Switch::Schedule(schedule()))),
        ("7 R", Intent::Case(case("IN-4"), CaseAction::Retry)),
        ("7 Tab S", Intent::Stop(Switch::Listener("customer-drop".into()))),
        ("8 A j j Enter", file(dispute)),
        ("8 U", Intent::Undo(dispute)),
        ("5 j F", Intent::FinaliseJob { case: case("BJ-6"), delete: Vec::new() }),
        ("K Enter", Intent::Acknowledge(vec![alert.clone()])),
        ("Z Tab Ctrl-u 30m Enter", Intent::Snooze(vec![alert], "30m".into())),
        ("w T", Intent::Take(vec![Subject::Dispute(dispute)])),
        ("w a A k Enter", Intent::Each(vec![file(dispute), file(second)])),
        (
            "4 G Enter j R",
            requeue(&[RecordFilter { error: Some("no rule for 'Withdrawn'".into()), ..cause("no-resume-rule") }]),
        ),
        ("4 Enter m j j j k m R", Intent::Retry(ids(&[1, 2, 3]), Release::default())),
        ("r l X", Intent::CancelRecords(vec![RecordId(7)])),
        ("3 C 8 Enter", Intent::Tune(Tunable::Queue("visa-issuer".into()), for_an_hour(Some(8), None))),
        (":tonight Enter C Tab 50 Enter", Intent::Tune(Tunable::Job(case("BJ-7")), for_an_hour(None, Some(50.0)))),
        (":map Enter G S", Intent::Stop(Switch::Queue("notify".into()))),
        (":notify Enter S", Intent::Stop(Switch::Queue("notify".into()))),
        ("I late.csv Enter", Intent::ImportDisputes("late.csv".into())),
        ("4 Tab X", Intent::CancelRequeue(RequeueId(1))),
    ] {
        let mut desk = Desk::new(80, 24);
        assert_eq!(desk.press(keys).performed(), [], "{keys}");
        assert_eq!(desk.press("y Enter").shows("Done: ").performed(), [(intent, None)], "{keys}");
    }
}

#[test]
fn neither_enter_nor_a_paste_nor_a_y_in_the_reason_confirms() {
    let mut desk = Desk::new(80, 24);
    desk.paste("Ry").lacks("Confirm").press("R Enter Enter").paste("y").press("Tab why").paste(" y\n").press("Enter");
    assert_eq!(desk.performed(), []);
    assert_eq!(desk.press("y Enter").performed(), [(requeue(&[failed_with(None)]), Some("whyy"))]);
}

#[test]
fn only_a_plan_that_has_been_shown_can_be_confirmed_and_only_once() {
    let mut desk = Desk::new(80, 24);
    assert_eq!(desk.press_unseen("Ry").press_unseen("Enter").performed(), []);
    desk.shows("Requeue 900").stalled = true;
    assert_eq!(desk.press("Tab Tab 5 Enter y Enter").performed(), [], "the plan on the screen is for 900");

    desk.stalled = false;
    desk.settle().shows("Requeue 5").stalled = true;
    let trial =
        Intent::Retry(RecordChoice::Filters(vec![failed_with(None)]), Release { limit: Some(5), ..Release::default() });
    assert_eq!(desk.press("y Enter y Enter").performed(), [(trial, None)]);
}

#[test]
fn the_set_is_not_prepared_again_while_the_confirmation_is_open() {
    let mut desk = Desk::new(80, 24);
    desk.press("4 R Tab because Enter d").wait(5).press("y Enter");
    assert_eq!(desk.asked.iter().filter(|request| matches!(request, Request::Prepare(_))).count(), 1);
}

#[test]
fn a_misspelt_number_is_refused_beside_its_field() {
    let mut desk = Desk::new(80, 24);
    desk.press("R Tab Tab Tab NaN Enter").shows("needs a number").press("y Enter");
    assert_eq!(desk.performed(), []);
}

#[test]
fn dismissing_needs_a_reason() {
    let mut desk = Desk::new(80, 24);
    desk.press("4 D Enter y Enter").shows("needs a reason").press("obsolete Enter y Enter");
    assert_eq!(
        desk.performed(),
        [(Intent::Dismiss(RecordChoice::Filters(vec![cause("http-timeout")])), Some("obsolete"))]
    );
}

#[test]
fn a_result_is_shown_even_if_its_dialog_was_closed() {
    let mut desk = Desk::new(80, 24);
    desk.press("3 S").stalled = true;
    desk.press("y Enter Esc 9").stalled = false;
    desk.settle().shows("Done: Make the change");

    desk.press("3 S").service.refusal = Some(Refusal { message: "the disk is full".into(), field: None });
    desk.press("y Enter").shows("Confirm").shows("the disk is full");
}

#[test]
fn a_key_that_does_not_apply_is_not_offered_and_says_why() {
    for (keys, key, why) in [
        ("5", "F", "BJ-7 is Open-Active; finalise needs Open-Stopped or Pending-Completion"),
        ("2", "C", "change is for Batch Job cases"),
        ("3", "A", "visa-issuer is not stopped"),
        ("3 j", "R", "visa-acquirer has no failed records"),
        ("9", "S", "S stops a case, queue, schedule or listener"),
    ] {
        let mut desk = Desk::new(200, 24);
        let footer = desk.press(keys).text().lines().last().unwrap().to_owned();
        assert!(!footer.contains(&format!(" {key} ")), "{footer}");
        desk.press(key).shows(why);
    }
}

#[test]
fn a_read_only_console_offers_no_change() {
    let mut desk = Desk::of(FakeService::busy(), Some("ops1 is not an operator"), (120, 36));
    desk.press("4").shows("read-only").lacks("R retry");
    for key in "RSAFNCXHD".chars() {
        desk.press(&key.to_string()).shows("ops1 is not an operator");
    }
    assert!(!desk.asked.iter().any(|request| matches!(request, Request::Prepare(_) | Request::JobChoices)));
}

#[test]
fn the_job_form_keeps_what_was_typed_when_the_service_refuses_a_field() {
    let mut desk = Desk::new(80, 24);
    desk.press("N Space Tab Tab 40 Tab Space Tab Tab 6-22 Enter");
    assert!(desk.text().lines().any(|line| line.contains("Off hours") && line.contains("not two times of day")));

    desk.press("Ctrl-u 06:00-22:00 Up Up Up Up Up Up Space Enter y Enter");
    let off_hours = Some("06:00-22:00".into());
    let form = JobForm { records: Some(40), immediate: Some(true), off_hours, ..JobForm::default() };
    assert_eq!(
        desk.performed(),
        [(Intent::CreateJob { job: "fix-currency".into(), form, start: CaseStatus::Active }, None)]
    );
    assert_eq!(desk.shows("Batch Job cases").selected(), "BJ-6");
}

#[test]
fn a_change_sends_only_what_differs_and_an_emptied_field_is_switched_off() {
    let mut desk = Desk::new(80, 24);
    desk.press("5 j C").lacks("Source file").press("0 Tab Tab Tab Ctrl-u Enter y Enter");
    let form = JobForm { records: Some(1000), off_hours: Some("none".into()), ..JobForm::default() };
    assert_eq!(desk.performed(), [(Intent::ChangeJob { case: case("BJ-6"), job: None, form }, None)]);
}

#[test]
fn a_final_move_is_never_preselected_and_needs_a_reason() {
    let mut desk = Desk::new(80, 24);
    desk.press("8 A Enter y Enter")
        .shows("What was done")
        .press("j Enter Enter y Enter")
        .shows("A final move needs a reason");
    assert_eq!(desk.performed(), []);
    assert_eq!(desk.press("yielded Enter y Enter").performed()[0].1, Some("yielded"));
}

#[test]
fn text_that_is_typed_into_any_confirmation_is_its_reason() {
    for keys in ["4 H", "4 D", "4 R", "3 S", "5 j F", "K", "8 M"] {
        let mut desk = Desk::new(80, 24);
        assert_eq!(desk.press(keys).press("try Space any Space day").performed(), [], "{keys}");
        assert_eq!(desk.press("Enter y Enter").performed()[0].1, Some("try any day"), "{keys}");
    }
}

#[test]
fn y_does_nothing_while_the_count_is_off_the_screen() {
    let mut desk = Desk::new(80, 24);
    desk.press("4 R").size = (30, 8);
    assert_eq!(desk.lacks("Requeue").press("y Enter").performed(), []);
    desk.size = (80, 24);
    assert_eq!(desk.shows("Requeue 900").press("y Enter").performed().len(), 1);
}

#[test]
fn one_escape_too_many_does_not_quietly_widen_a_retry() {
    for keys in ["4 j Esc", "4 Enter Esc", "4 /visa Enter Esc"] {
        let mut desk = Desk::new(80, 24);
        assert_eq!(desk.press(keys).press("R").shows("Esc has widened").press("y Enter").performed(), [], "{keys}");
        desk.press("R").shows("y confirm");
    }
}

#[test]
fn a_reason_may_start_with_any_letter_and_be_typed_at_any_speed() {
    for (first, rest) in [("y", "esterday"), ("dy", "namic"), ("d", "uplicate")] {
        let mut desk = Desk::new(80, 24);
        desk.press("4 R").press(first).wait(if first == "d" { 1 } else { 60 }).press(rest).lacks("Dry run");
        assert_eq!(desk.press("Enter").wait(60).performed(), []);
        assert_eq!(desk.press("y").wait(1).performed()[0].1, Some(format!("{first}{rest}").as_str()));
    }
    let mut desk = Desk::new(80, 24);
    assert_eq!(desk.press("4 R outage Enter yesterday").wait(60).performed(), []);
}

#[test]
fn a_tick_overrides_the_order_or_a_duplicate() {
    let retry = |release| Intent::Retry(RecordChoice::Filters(vec![failed_with(None)]), release);
    for (keys, intent) in [
        ("R Tab Up Up Space", retry(Release { out_of_order: true, ..Release::default() })),
        ("R Tab Up Space", retry(Release { anyway: true, ..Release::default() })),
        ("7 R Tab Tab Space", Intent::RetryAnyway(case("IN-4"))),
    ] {
        assert_eq!(Desk::new(80, 24).press(keys).press("y Enter").performed(), [(intent, None)]);
    }
}
