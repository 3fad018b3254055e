//! The simulator alone, over HTTP. The other tests are only as strict as it is.

use std::collections::BTreeSet;

use reqwest::StatusCode;
use serde_json::{Value, json};

use crate::support::{Site, Visa, http_client, wait_until};

const DISPUTES: &str = "AWAITING_ACTION_BQ_DISPUTE";
const RECALLS: &str = "INCOMING_BQ_RECALLS";
const ONE_QUEUE: &str = "--roles issuer --queues AWAITING_ACTION_BQ_DISPUTE";

fn call(visa: &Visa, operation: &str, password: &str, data: Value) -> reqwest::Result<(StatusCode, String)> {
    let header = json!({"User": {"id": Visa::USER, "type": "loginId"}, "MemberRole": "I"});
    let request = http_client().post(format!("{}/{operation}", visa.url)).basic_auth(Visa::USER, Some(password));
    let reply = request.body(json!({"RequestHeader": header, "RequestData": data}).to_string()).send()?;
    Ok((reply.status(), reply.text()?))
}

fn read(visa: &Visa, queue: &str, page: u32) -> Value {
    let data = json!({"BatchQueueType": queue, "PageNum": page});
    serde_json::from_str(&call(visa, "SIGetBatchQueue", Visa::PASSWORD, data).unwrap().1).unwrap()
}

fn try_mark(visa: &Visa, sids: &[u64]) -> reqwest::Result<(StatusCode, String)> {
    call(visa, "SIMarkBatchQueueItemAsRead", Visa::PASSWORD, json!({"BatchQueueItemSID": sids}))
}

fn mark(visa: &Visa, sids: &[u64]) -> StatusCode {
    try_mark(visa, sids).unwrap().0
}

fn sids(page: &Value) -> Vec<u64> {
    let items = page["ResponseData"]["Queue"]["FormatDQueueItem"].as_array().unwrap();
    items.iter().map(|item| item["BatchQueueItemSID"].as_u64().unwrap()).collect()
}

#[test]
fn marking_shifts_later_pages_until_the_queue_is_empty() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, &format!("--items 25 --page-size 10 {ONE_QUEUE}"));
    let pages = [1, 2, 3, 4].map(|page| sids(&read(&visa, DISPUTES, page)));
    assert_eq!(pages.each_ref().map(Vec::len), [10, 10, 5, 0]);

    mark(&visa, &pages[0]);
    let first = read(&visa, DISPUTES, 1);
    assert_eq!(sids(&first), pages[1]);
    assert_eq!(first["ResponseData"]["PageInfo"], json!({"PageNum": 1, "TotalPages": 2}));

    mark(&visa, &pages.concat());
    let empty = read(&visa, DISPUTES, 1);
    assert_eq!((&empty["Status"][0]["Code"], &empty["ResponseData"]), (&json!("I-300600000"), &Value::Null));
    let marks: Vec<_> = visa.ledger().iter().map(|item| item["marks"].as_u64().unwrap()).collect();
    assert_eq!(marks, [vec![2; 10], vec![1; 15]].concat());
}

#[test]
fn a_mark_clears_every_queue_of_its_own_role() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, "--items 0");
    visa.offer("issuer", &[DISPUTES, RECALLS], json!({"BatchQueueItemSID": 7}));
    visa.offer("acquirer", &[DISPUTES], json!({"BatchQueueItemSID": 7}));
    assert_eq!(read(&visa, RECALLS, 1)["ResponseData"]["Queue"]["FormatSQueueItem"][0]["BatchQueueItemSID"], 7);

    mark(&visa, &[7]);
    for queue in [DISPUTES, RECALLS] {
        assert_eq!(read(&visa, queue, 1)["Status"][0]["Code"], "I-300600000");
    }
    assert_eq!(visa.ledger().iter().map(|item| &item["state"]).collect::<Vec<_>>(), ["marked", "unread"]);
}

#[test]
fn limits_and_credentials_are_enforced() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, &format!("--items 1001 --page-size 1 {ONE_QUEUE}"));
    let page = read(&visa, DISPUTES, 1);
    assert_eq!(page["ResponseData"]["PageInfo"]["TotalPages"], 999);
    for number in [0, 1000] {
        assert!(read(&visa, DISPUTES, number)["Status"][0]["Code"].as_str().unwrap().starts_with("E-"));
    }

    let all: Vec<_> = (sids(&page)[0]..).take(401).collect();
    assert_eq!(mark(&visa, &all), StatusCode::BAD_REQUEST);
    let wrong = call(&visa, "SIMarkBatchQueueItemAsRead", "wrong", json!({"BatchQueueItemSID": all[..1]}));
    assert_eq!(wrong.unwrap().0, StatusCode::UNAUTHORIZED);
    assert_eq!(visa.count("unread"), 1001);
    assert_eq!(mark(&visa, &all[..400]), StatusCode::OK);
    assert_eq!(visa.count("unread"), 601);
}

#[test]
fn a_reset_marks_nothing_and_a_lost_reply_marks_all_the_same() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, &format!("--items 2 {ONE_QUEUE}"));
    let all = sids(&read(&visa, DISPUTES, 1));
    for (kind, unread) in [("reset", 2), ("lose-reply", 0)] {
        visa.arm(json!({"kind": kind, "operation": "mark", "times": 1}));
        assert!(try_mark(&visa, &all).is_err(), "{kind}");
        assert_eq!(visa.count("unread"), unread, "{kind}");
    }
}

#[test]
fn a_stalled_call_goes_on_when_the_faults_end() {
    let site = Site::sqlite();
    let visa = Visa::start(&site, &format!("--items 2 {ONE_QUEUE}"));
    visa.arm(json!({"kind": "stall", "skip": 1}));
    let all = sids(&read(&visa, DISPUTES, 1));
    std::thread::scope(|scope| {
        scope.spawn(|| mark(&visa, &all));
        visa.wait_for_a_stalled_call();
        assert_eq!(visa.count("unread"), 2);
        visa.heal();
    });
    assert_eq!(visa.count("unread"), 0);
}

#[test]
fn a_seed_gives_the_same_items_over_every_role_and_queue_type() {
    let site = Site::sqlite();
    let ledger = |seed| Visa::start(&site, &format!("--items 900 --per-dispute 3 --seed {seed}")).ledger();
    let items = ledger(1);
    assert_eq!(items, ledger(1));
    assert_ne!(items, ledger(2));

    let distinct = |key: fn(&Value) -> String| items.iter().map(key).collect::<BTreeSet<_>>().len();
    assert_eq!(distinct(|item| format!("{} {}", item["role"], item["queues"])), 18);
    assert_eq!(distinct(|item| item["visa_case_number"].to_string()), 300);
}

#[test]
fn shares_are_exact_and_the_dispute_files_cover_later_arrivals() {
    let site = Site::sqlite();
    let shares = "--missing-share 0.1 --no-rule-share 0.05 --malformed-share 0.02";
    let visa = Visa::start(&site, &format!("--roles issuer --items 100 --arrivals 100 --arrival-every 1ms {shares}"));
    let (present, missing) = (site.read("disputes.csv"), site.read("missing-disputes.csv"));
    wait_until("the last arrival", || visa.count("offered") == 200);

    let items = visa.ledger();
    let with = |fate| items.iter().filter(|item| item["fate"] == fate).count();
    assert_eq!(["completed", "dispute-not-found", "no-resume-rule", "malformed-item"].map(with), [166, 20, 10, 4]);
    for item in &items {
        let row = format!("\n{},issuer,", item["visa_case_number"].as_str().unwrap());
        let left_out = item["fate"] == "dispute-not-found";
        assert_eq!((present.contains(&row), missing.contains(&row)), (!left_out, left_out), "{item}");
    }
}

#[test]
fn impossible_options_are_refused_with_a_remedy() {
    let site = Site::sqlite();
    assert!(site.fails(2, "simulate --listen 0.0.0.0:0").contains("loopback only"));
    assert!(site.fails(2, "simulate --fault-share 5").contains("from 0 to 1"));
    assert!(site.fails(1, "simulate --missing-share 0.6 --no-rule-share 0.6").contains("lower one of them"));
    assert!(site.fails(1, "simulate --queues INCOMING_BQ_RECALLS").contains("leave --queues out"));
}

#[test]
fn it_prints_its_url_first_and_stops_when_asked() {
    let site = Site::sqlite();
    let simulator = site.spawn("simulate");
    wait_until("the URL", || simulator.stdout().starts_with("http://127.0.0.1:"));
    assert_eq!(simulator.stop().code, Some(0));
}
