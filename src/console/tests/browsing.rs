//! Moving about, and what is asked of the service meanwhile.

use super::{Desk, samples, service::FakeService};
use crate::{
    console::Request,
    model::*,
    rows::{QUEUES, WorkList},
};

#[test]
fn the_cursor_and_marks_follow_ids_while_rows_come_and_go() {
    let mut desk = Desk::new(80, 24);
    desk.press("4 j Space");
    assert_eq!(desk.selected(), "no-resume-rule");
    desk.service.failures.reverse();
    desk.service.failures.insert(0, samples::failure("new-cause", 5, "notify", None, "new"));
    desk.wait(1).shows("◆  900  dispute-not-found");
    assert_eq!(desk.selected(), "no-resume-rule");

    desk.service.failures.retain(|group| group.cause.as_str() != "dispute-not-found");
    desk.wait(1).lacks("marked");
}

#[test]
fn an_unattended_overview_shows_the_newest_case_until_it_is_entered() {
    let mut desk = Desk::new(120, 36);
    desk.service.cases.push(samples::read("BQ-1043", "DISPUTE", 1));
    desk.wait(1).shows("BQ-1043 execution details").press("Tab");
    desk.service.cases.push(samples::read("BQ-1044", "DISPUTE", 1));
    desk.wait(1).shows("BQ-1044").shows("BQ-1043 execution details");
}

#[test]
fn a_long_list_is_walked_row_by_row_through_a_window_of_bounded_size() {
    let mut desk = Desk::new(80, 24);
    desk.service.records.truncate(450);
    desk.press("4 Enter");
    for (key, ids) in [("j", (2..=450).collect::<Vec<_>>()), ("k", (1..450).rev().collect())] {
        for id in ids {
            assert_eq!(desk.press_unseen(key).selected(), id.to_string());
            assert!(desk.app.screen().lists[1].len() <= 200);
        }
    }
    assert_eq!(desk.press("G").selected(), "450");
    assert_eq!(desk.press("g").selected(), "1");
    assert_eq!(desk.press("o").selected(), "450");
}

#[test]
fn a_window_whose_rows_have_gone_finds_those_that_are_left() {
    let mut desk = Desk::new(80, 24);
    desk.press("4 Enter").press(&"PgDn ".repeat(40));
    desk.service.records.truncate(3);
    desk.wait(1).shows("1000482003").shows("/3");
}

#[test]
fn short_lists_are_filtered_and_sorted_by_value() {
    let mut desk = Desk::new(120, 36);
    assert_eq!(desk.press("4 s g").selected(), "no-resume-rule", "300 is less than 1,800");
    assert_eq!(desk.press("o g").selected(), "http-timeout");
    desk.press("/APPEAL Enter").shows("no-resume-rule").lacks("http-timeout");
    desk.press("/x").shows("Nothing matches").press("Esc").shows("no-resume-rule");
    desk.press("Esc").shows("http-timeout");
}

#[test]
fn enter_goes_to_what_needs_attention_and_escape_never_quits() {
    let mut desk = Desk::new(80, 24);
    assert_eq!(desk.press("G Enter").selected(), "visa-acquirer");
    desk.shows("Remedy: A reactivates it").shows("A reactivate");
    desk.press("Esc Esc Esc").shows("Needs attention");
    assert!(!desk.app.quit);
    assert!(desk.press("N Ctrl-c").app.quit);
}

#[test]
fn only_what_is_on_show_is_asked_for_once_a_second() {
    let mut desk = Desk::new(80, 24);
    desk.press("3").asked.clear();
    desk.wait(2);
    assert_eq!(
        desk.asked,
        [(); 2].map(|()| [Request::Health, Request::Count(WorkList.into()), Request::rows(QUEUES)]).concat()
    );
}

#[test]
fn a_quiet_screen_is_refreshed_half_as_often_until_something_changes() {
    let mut desk = Desk::new(80, 24);
    desk.press("3").wait(6).asked.clear();
    assert_eq!(desk.wait(10).asked.len(), 15, "the header's two and the queues, five times each");

    desk.service.queues[0].waiting = 777;
    desk.wait(2).shows("777").service.queues[0].waiting = 888;
    desk.wait(1).shows("888");
}

#[test]
fn keys_answer_while_the_database_does_not_and_the_header_says_so() {
    let mut desk = Desk::new(80, 24);
    desk.press("8").stalled = true;
    desk.wait(12).press("j k j").shows("STALE: data is 12s old").shows("Dispute 1000482002");
    assert_eq!(desk.waiting.len(), 4, "two calls for the header and one for each pane: {:?}", desk.waiting);
    desk.press("?").shows("Retry, requeue");

    desk.stalled = false;
    desk.wait(1).lacks("STALE");
}

#[test]
fn a_refusing_database_leaves_the_last_data_with_its_age_and_the_cause() {
    let mut desk = Desk::new(80, 24);
    desk.service.refusal = Some(Refusal { message: "connection refused".into(), field: None });
    desk.wait(5).shows("STALE: data is 5s old").shows("connection refused").shows("BQ-1042").shows("07:02:16");
}

#[test]
fn the_header_says_when_no_engine_runs() {
    let mut desk = Desk::new(80, 24);
    desk.lacks("No engine").service.nodes.iter_mut().for_each(|node| node.alive = false);
    desk.wait(1).shows("No engine is running");
}

#[test]
fn a_frozen_display_holds_still() {
    let mut desk = Desk::new(80, 24);
    let frozen = desk.press("p").shows("FROZEN").text();
    desk.service = FakeService::empty();
    assert_eq!(desk.wait(5).text(), frozen);
    desk.press("p").shows("Nothing needs attention");
}

#[test]
fn an_export_is_of_all_that_the_filter_matches() {
    let mut desk = Desk::new(80, 24);
    desk.press("9 /ops2 Enter e j Enter").shows("Wrote list.json");
    assert!(desk.asked.contains(&Request::Export(
        AuditFilter { search: Some("ops2".into()), ..AuditFilter::default() }.into(),
        ExportFormat::Json,
        None
    )));
}

#[test]
fn a_filtered_short_list_exports_what_it_shows() {
    Desk::new(80, 24).press("4 /visa Enter e").shows("Export the 2 rows shown").press("Enter").shows("Wrote 2 rows");
}

#[test]
fn a_long_list_says_how_long_it_is() {
    Desk::new(80, 24)
        .press("4 Enter")
        .shows(" 1/900 ")
        .press("G")
        .shows(" 900/900 ")
        .press(&"PgUp ".repeat(40))
        .shows(" 900 rows ");
}

#[test]
fn the_overviews_details_follow_the_selection() {
    Desk::new(120, 36)
        .shows("execution details")
        .press("j")
        .shows("stranded-records")
        .press("Tab")
        .shows("BQ-1042 execution details");
}

#[test]
fn the_bell_rings_once_for_each_new_critical_item() {
    let mut desk = Desk::new(80, 24);
    let rings = |desk: &mut Desk| (0..3).filter(|_| std::mem::take(&mut desk.wait(1).app.effects.bell)).count();
    assert_eq!(rings(desk.shows("3 new")), 0);
    desk.service.attention[0].standing.owner = Some("ops2".into());
    assert_eq!(rings(&mut desk), 0);
    desk.shows("2 new").service.attention[0].standing.owner = None;
    assert_eq!(rings(&mut desk), 1);
    desk.service.attention[1].severity = Severity::Critical;
    assert_eq!(rings(&mut desk), 1);
}

#[test]
fn a_filter_hides_no_alert() {
    let mut desk = Desk::new(120, 36);
    desk.press("/acquirer Enter").shows("3,000 failed records").shows("page 3 was not marked");
    assert!(desk.selected().contains("acquirer"), "{}", desk.selected());
}

#[test]
fn the_selected_error_narrows_the_records_under_it() {
    let mut desk = Desk::new(120, 36);
    desk.press("4 G Enter j").shows("with the selected error");
    let error = |request: &Request| match request {
        Request::Rows(listing, _) => listing.get::<RecordFilter>().map(|filter| filter.error.clone()),
        _ => None,
    };
    assert_eq!(desk.asked.iter().rev().find_map(error).flatten().unwrap(), "no rule for 'Withdrawn'");
}

#[test]
fn an_id_in_the_details_opens() {
    Desk::new(120, 36).press("4 j Enter Enter Enter j Enter").shows("BQ-1041 execution details");
}

#[test]
fn output_is_followed_until_the_operator_scrolls_back() {
    Desk::new(80, 24).press("r l").shows("try 40:").press("g").wait(2).shows("try 1:").press("G").shows("try 40:");
}
