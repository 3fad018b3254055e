//! What waits for a person, and a move that is taken back.

use serde_json::json;

use super::*;
use crate::support::{Site, Visa, assert_has};

fn one_list_has_all_that_waits_for_a_person_nearest_deadline_first(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    site.configure(&format!(
        "{}[queues.check]\nhandler = {{ sql = 'SELECT 1', investigate_if = 'true' }}\n[cases.loan]\nprefix = 'LN'
         steps = [{{ name = 'review', assign = 'underwriters', actions = {{ approve = 'end' }}, service_level = {{ deadline = '5d' }} }},
                  {{ name = 'end', resolve = 'funded' }}]",
        visa.connection("issuer")
    ));
    let row = |number, assignment, days| format!("{number},{assignment},{},42.50,840,A", in_days(days));
    import(
        &site,
        &[
            row(1, "ReviewPreArb", 20),
            row(102, "DecideArbitration", 4),
            row(103, "AwaitPreArb", 9),
            row(104, "AwaitPreArb", 8),
        ],
    );
    visa.offer(
        "issuer",
        &["INCOMING_BQ_COMPLIANCES"],
        json!({ "BatchQueueItemSID": 7, "VisaCaseNumber": 103, "CaseStatus": "Compliance Filed" }),
    );
    site.ok("queue add check {}");
    site.ok("case open loan {}");
    site.drain();
    let work = site.list("work list");
    assert_eq!(lines(&work, "kind id"), ["dispute 102", "case LN-1", "dispute 103", "dispute 1", "record 1"]);
    assert_eq!(work[2]["why"], "flagged: INCOMING_BQ_COMPLIANCES: Compliance Filed");
    assert_eq!(lines(&site.list("work list --limit 2"), "id"), ["102", "LN-1"]);
    assert_has(site.run("status").stdout, &["Waiting for a person: 5"]);

    assert_has(site.fails(1, "work take 1"), &["issuer/1 or record/1"]);
    assert_has(site.fails(1, "work take 104"), &["does not wait for a person"]);
    site.ok("work take 102 LN-1 record/1");
    site.ok("work release LN-1");
    assert_eq!(lines(&site.list("work list"), "owner"), [&me(), "null", "null", "null", &me()]);
    for (id, show) in [("102", "dispute show 102"), ("LN-1", "case show LN-1"), ("record/1", "record show 1")] {
        site.ok(["note", id, "the caller has card 4111111111111111"]);
        assert_eq!(site.json(show)["notes"][0]["text"], "the caller has card ****1111");
    }

    assert_has(site.fails(1, "work act AcceptLiability 102 103"), &["not possible"]);
    for act in
        ["AcceptLiability 102 issuer/1 --reason small", "ClearFlag 103", "approve LN-1", "dismiss 1 --reason fine"]
    {
        site.ok(format!("work act {act}"));
    }
    assert!(site.list("work list").is_empty());
    site.ok("verify");
}

fn a_short_list_begins_with_a_dispute_that_is_due_by_its_service_level_alone(site: Site) {
    site.configure("[service_levels.ReviewPreArb]\ndeadline = '2d'");
    import(&site, &[format!("1,DecideArbitration,{},1,840,A", in_days(9)), "2,ReviewPreArb,,1,840,A".into()]);
    assert_eq!(lines(&site.list("work list --limit 1"), "id"), ["2"]);
}

fn a_wrong_move_is_undone_and_the_outcomes_queue_is_told(site: Site) {
    let visa = Visa::start(&site, "--items 0");
    site.configure(&format!(
        "{}outcomes = 'page'\n[queues.page]\nhandler = {{ sql = 'INSERT INTO pages VALUES ($3, $2)' }}",
        visa.connection("issuer")
    ));
    site.database.sql(PAGES);
    import(&site, &[5, 6].map(|number| format!("{number},ReviewDisputeResponse,{},42.50,840,A", in_days(10))));
    let standing =
        |number| lines(&[site.json(format!("dispute show {number}"))], "assignment respond_by assigned_at flagged");
    let before = standing(5);
    assert_has(site.fails(1, "dispute undo 5"), &["no move of a person's"]);
    site.ok("dispute act 5 AcceptLiability --reason small");
    site.ok("dispute undo 5 --reason slip");
    assert_eq!(standing(5), before);
    assert_has(site.fails(1, "dispute undo 5"), &["left to undo"]);
    site.drain();
    let told = Vec::from_iter(
        site.database
            .column("SELECT notice FROM pages ORDER BY id")
            .iter()
            .map(|text| serde_json::from_str(text).unwrap()),
    );
    assert_eq!(
        lines(&told, "action to reason"),
        ["AcceptLiability Resolved-Lost small", "Undo ReviewDisputeResponse slip"]
    );

    site.ok("dispute act 6 FilePreArb");
    visa.offer(
        "issuer",
        &["INCOMING_BQ_PREARBITRATIONS"],
        json!({ "BatchQueueItemSID": 7, "VisaCaseNumber": 6, "CaseStatus": "Declined" }),
    );
    site.ok("schedule run issuer/INCOMING_BQ_PREARBITRATIONS");
    site.drain();
    assert_has(site.fails(1, "dispute undo 6"), &["Visa has since moved dispute 6 to DecideArbitration"]);
    site.ok("verify");
}

on_both_databases!(
    one_list_has_all_that_waits_for_a_person_nearest_deadline_first,
    a_short_list_begins_with_a_dispute_that_is_due_by_its_service_level_alone,
    a_wrong_move_is_undone_and_the_outcomes_queue_is_told
);

#[test]
fn a_list_of_several_pages_is_whole_and_in_order() {
    let site = Site::postgres();
    let case = |name: &str, deadline: &str| {
        format!(
            "[queues.{name}]\nhandler = {{ case = '{name}' }}\n[cases.{name}]\nprefix = '{name}'
             steps = [{{ assign = 'x', actions = {{ go = 'end' }}, service_level = {{ deadline = '{deadline}' }} }},
                      {{ name = 'end', resolve = 'done' }}]\n"
        )
    };
    let records = "[queues.check]\nhandler = { sql = 'SELECT 1', investigate_if = 'true' }\n";
    site.configure(&(case("LATE", "9d") + &case("SOON", "1d") + records));
    for (queue, count) in [("check", 5), ("LATE", 1100), ("SOON", 1100)] {
        assert_eq!(site.add_lines(queue, "{}\n".repeat(count)).wait().code, Some(0));
    }
    site.drain();
    let all = site.list("work list");
    let kinds = Vec::from_iter(all.iter().map(|item| item["why"].as_str().unwrap().split(' ').next().unwrap()));
    let runs = Vec::from_iter(kinds.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())));
    assert_eq!(runs, [("SOON", 1100), ("LATE", 1100), ("Investigate,", 5)]);
    assert!(all[..2200].is_sorted_by_key(|item| item["due"].as_str()));
    assert_eq!(site.list("work list --limit 1500"), all[..1500]);
}
