//! Believable cases, and their items in Visa's four formats. Every name and number is made up.

use chrono::{Days, NaiveDate};
use clap::ValueEnum;
use fastrand::Rng;
use serde_json::{Number, Value, json};

use super::options::{Quirk, SimOptions};
use super::stories::{DisputeFlow, QueueType, StoryStep};

#[derive(Clone, Copy, strum::Display)]
pub enum Format {
    D,
    S,
    T,
    R,
}

impl Format {
    /// Which format a queue has is the simulator's own choice.
    pub fn of(queue: &str) -> Self {
        use QueueType::*;
        match QueueType::from_str(queue, false) {
            Ok(Disputes | PreFilings) | Err(_) => Self::D,
            Ok(PreArbitrations | Acceptances | Recalls | PreCompliances) => Self::S,
            Ok(Arbitrations | Compliances) => Self::T,
            Ok(Rejects) => Self::R,
        }
    }
}

const ALLOCATION_CONDITIONS: [(&str, &str); 4] = [
    ("10.1", "EMV Liability Shift Counterfeit Fraud"),
    ("10.3", "Other Fraud - Card-Present Environment"),
    ("10.4", "Other Fraud - Card-Absent Environment"),
    ("11.3", "No Authorization"),
];
const COLLABORATION_CONDITIONS: [(&str, &str); 5] = [
    ("12.5", "Incorrect Amount"),
    ("13.1", "Merchandise/Services Not Received"),
    ("13.2", "Cancelled Recurring Transaction"),
    ("13.3", "Not as Described or Defective Merchandise/Services"),
    ("13.6", "Credit Not Processed"),
];
const PLACES: [&str; 8] = ["Harbour", "Northgate", "Alder", "Bluebell", "Kestrel", "Old Mill", "Müller", "São Bento"];
const TRADES: [&str; 8] = ["Books", "Fitness", "Air", "Electronics", "Café", "Hotels", "Streaming", "Car Hire, Ltd"];
const CURRENCIES: [&str; 4] = ["840", "840", "826", "978"];
const REJECT_REASONS: [&str; 3] = ["Time limit exceeded", "Amount exceeds the transaction", "Transaction not found"];

/// What all of a dispute's items have in common.
pub struct SimCase {
    pub number: u64,
    pub condition: &'static str,
    description: &'static str,
    pub merchant: String,
    cents: u32,
    pub currency: &'static str,
    pub card_number: String,
    pub token: String,
    arn: String,
    retrieval_reference: String,
}

impl SimCase {
    pub fn new(number: u64, flow: DisputeFlow, rng: &mut Rng) -> Self {
        let (condition, description) = match flow {
            DisputeFlow::Allocation => pick(&ALLOCATION_CONDITIONS, rng),
            DisputeFlow::Collaboration => pick(&COLLABORATION_CONDITIONS, rng),
        };
        let dearest = pick(&[6_000, 25_000, 240_000], rng);
        Self {
            number,
            condition,
            description,
            merchant: format!("{} {}", pick(&PLACES, rng), pick(&TRADES, rng)),
            cents: rng.u32(499..dearest),
            currency: pick(&CURRENCIES, rng),
            card_number: with_check_digit(format!("400000{}", digits(9, rng))),
            token: with_check_digit(format!("489537{}", digits(9, rng))),
            arn: with_check_digit(format!("74{}", digits(20, rng))),
            retrieval_reference: digits(12, rng),
        }
    }

    pub fn member_number(&self) -> String {
        format!("D-{}", self.number % 10_000_000)
    }

    pub fn amount(&self) -> String {
        format!("{}.{:02}", self.cents / 100, self.cents % 100)
    }

    pub fn item(&self, sid: u64, step: &StoryStep, today: NaiveDate, options: &SimOptions, rng: &mut Rng) -> Value {
        let id = |id: u64| if options.has(Quirk::IdsAsText) { json!(id.to_string()) } else { json!(id) };
        let time = if options.has(Quirk::LongDates) { "T00:00:00.000+00:00" } else { "" };
        let days = rng.u64(4..=30);
        let added = format!("{today}{time}");
        let deadline = format!("{}{time}", today + Days::new(days));
        let amount = json!({"value": self.amount().parse::<Number>().ok(), "currency": self.currency});
        let status = format!("{} - {}", self.category(), step.status);

        let mut item = match Format::of(&step.queue.name()) {
            Format::D => json!({
                "CaseStatus": status, "DisputeAmt": amount, "MerchantName": self.merchant,
                "DCCode": self.condition, "DCCodeDescription": self.description,
                "DateToRespond": deadline, "DaysToAct": days, "LastActionDate": added,
            }),
            Format::S => json!({
                "CaseStatus": status, "CaseAmount": amount, "MerchantName": self.merchant,
                "ReasonCode": self.condition, "ReasonCodeDescription": self.description,
                "DateToRespond": deadline, "DaysToAct": days, "LastActionDate": added,
                "ConsumerAccountNumber": self.card_number,
            }),
            Format::T => json!({
                "CaseStatus": status, "CaseAmount": amount, "MerchantName": self.merchant,
                "ReasonCode": self.condition, "ReasonCodeDescription": self.description,
                "DateToRespond": deadline, "DaysToRespond": days, "DateAdded": added,
                "ConsumerAccountNumber": self.card_number,
            }),
            Format::R => json!({
                "RejectID": id(sid + 70_000), "Amount": amount, "Reason": self.condition,
                "RejectReason": pick(&REJECT_REASONS, rng), "DateAdded": added,
                "ConsumerAccountNumber": self.card_number,
            }),
        };
        item["BatchQueueItemSID"] = id(sid);
        item["VisaCaseNumber"] = id(self.number);
        item["MemberCaseNumber"] = json!(self.member_number());
        item["ARN"] = json!(self.arn);
        item["RetrievalReferenceNumber"] = json!(self.retrieval_reference);
        item["AccountNumber"] = json!(self.card_number);
        item["Token"] = json!(self.token);
        item
    }

    /// Spoils an item in a way that tempts an error message to quote a card number.
    pub fn spoil(&self, item: &mut Value) {
        item["VisaCaseNumber"] = json!(format!("see card {}", self.card_number));
    }

    fn category(&self) -> &'static str {
        match self.condition.split_once('.') {
            Some(("10", _)) => "Fraud Dispute",
            Some(("11", _)) => "Authorization Dispute",
            Some(("12", _)) => "Processing Error Dispute",
            _ => "Consumer Dispute",
        }
    }
}

fn pick<T: Copy, const N: usize>(choices: &[T; N], rng: &mut Rng) -> T {
    choices[rng.usize(..N)]
}

fn digits(count: usize, rng: &mut Rng) -> String {
    (0..count).map(|_| rng.digit(10)).collect()
}

/// Appends the Luhn check digit.
fn with_check_digit(digits: String) -> String {
    let values = digits.chars().rev().filter_map(|digit| digit.to_digit(10));
    let sum: u32 =
        values.zip([2, 1].iter().cycle()).map(|(value, weight)| value * weight / 10 + value * weight % 10).sum();
    format!("{digits}{}", (10 - sum % 10) % 10)
}
