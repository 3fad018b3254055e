//! From the simulator's queues to moved disputes, through the real client.

mod bad_input;
mod facts;
mod fields;
mod flow;
mod items;
pub mod ledger;
mod marking;
mod reading;
mod replies;
mod secrets;
mod tls;

use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Site, Visa};

const DISPUTES: &str = "AWAITING_ACTION_BQ_DISPUTE";
const RECALLS: &str = "INCOMING_BQ_RECALLS";
const DECLINED: &str = "Consumer Dispute - Dispute Response - Declined";
const RECALLED: &str = "Consumer Dispute - Dispute Response Recalled";

/// An issuer with one connection to the simulator, and the simulator's disputes imported.
struct Bank {
    site: Site,
    visa: Visa,
    queues: Vec<&'static str>,
}

impl Deref for Bank {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Bank {
    fn new(site: Site, queues: &[&'static str], simulator_options: &str) -> Self {
        let visa = Visa::start(&site, &format!("--roles issuer --queues {} {simulator_options}", queues.join(",")));
        let bank = Self { site, visa, queues: queues.to_vec() };
        bank.settings("");
        bank.ok("dispute import disputes.csv");
        bank
    }

    /// Three pages of ten items, each for its own dispute.
    fn with_three_pages(site: Site) -> Self {
        Self::new(site, &[DISPUTES], "--items 30 --per-dispute 1 --page-size 10")
    }

    /// No items yet, and disputes 1 to 9 waiting for the acquirer's response.
    fn with_waiting_disputes(site: Site, simulator_options: &str) -> Self {
        let bank = Self::new(site, &[RECALLS, DISPUTES], &format!("--items 0 {simulator_options}"));
        let rows: String = (1..=9).map(|number| format!("{number},issuer,13.2,AwaitDisputeResponse\n")).collect();
        bank.write("waiting.csv", format!("visa_case_number,role,condition,assignment\n{rows}"));
        bank.ok("dispute import waiting.csv");
        bank
    }

    /// `more` follows the connection's own keys.
    fn settings(&self, more: &str) {
        self.configure(&format!("{}{more}", self.connection()));
    }

    fn connection(&self) -> String {
        let queue = "[queues.visa-issuer]\nretry_delay = \"0s\"\n";
        format!("node_timeout = \"2s\"\n{queue}{}queues = {:?}\n", self.visa.connection("issuer"), self.queues)
    }

    fn offer(&self, queue: &str, sid: u64, dispute: u64, status: &str) {
        self.visa.offer("issuer", &[queue], item(sid, dispute, status));
    }

    /// The next run of every queue type.
    fn read_again(&self) {
        for queue in &self.queues {
            self.ok(format!("schedule run issuer/{queue}"));
        }
        self.drain();
    }

    fn case(&self, id: &str) -> Value {
        self.json(["case", "show", id])
    }

    /// The newest case of a queue type, with its pages.
    fn last_case(&self, queue: &str) -> Value {
        let cases = self.list("case list --kind visa");
        self.case(text(&cases.iter().find(|case| case["queue_type"] == queue).unwrap()["id"]))
    }

    /// Each record's `status` and `marked_as_read`, by SID, with runs of equal ones counted.
    fn standing(&self) -> Vec<String> {
        let mut records = self.list("record list --queue visa-issuer");
        records.sort_by_key(|record| record["sid"].as_str().map(|sid| sid.parse::<u64>().unwrap()));
        let labels: Vec<_> =
            records.iter().map(|it| format!("{}/{}", text(&it["status"]), text(&it["marked_as_read"]))).collect();
        labels.chunk_by(|a, b| a == b).map(|run| format!("{} {}", run.len(), run[0])).collect()
    }

    /// A dispute's history, as `SID action`.
    fn moves(&self, dispute: u64) -> Vec<String> {
        let dispute = self.json(format!("dispute show {dispute}"));
        let history = dispute["history"].as_array().unwrap();
        history.iter().map(|line| format!("{} {}", text(&line["sid"]), text(&line["action"]))).collect()
    }

    #[track_caller]
    fn assert_books_balance(&self) {
        ledger::assert_books_balance(self, &self.visa);
    }
}

fn item(sid: u64, dispute: u64, status: &str) -> Value {
    json!({"BatchQueueItemSID": sid, "VisaCaseNumber": dispute, "CaseStatus": status})
}

/// A string's text, and `-` for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}

/// One of the counts of each of a case's pages.
fn per_page(case: &Value, count: &str) -> Vec<u64> {
    case["pages"].as_array().unwrap().iter().map(|page| page[count].as_u64().unwrap()).collect()
}

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    for word in words {
        assert!(message.to_lowercase().contains(&word.to_lowercase()), "expected '{word}' in: {message}");
    }
}
