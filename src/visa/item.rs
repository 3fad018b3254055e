//! One item of a batch queue. It is masked as it is received, so no other code ever holds a card number.

use chrono::{DateTime, NaiveDate, NaiveTime};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::model::{DAY, Role, Sid, Time, VisaCaseNumber, last_four, mask_cards, mask_json};

const SECRETS: [&str; 3] = ["AccountNumber", "Token", "ConsumerAccountNumber"];
/// One in ten of these passes for a card number by chance.
const IDS: [&str; 6] =
    ["BatchQueueItemSID", "VisaCaseNumber", "MemberCaseNumber", "ARN", "RetrievalReferenceNumber", "RejectID"];
pub(super) const FORMATS: [&str; 4] = ["FormatDQueueItem", "FormatSQueueItem", "FormatTQueueItem", "FormatRQueueItem"];

pub struct VisaItem {
    pub format: String,
    pub sid: Option<Sid>,
    pub body: Value,
}

/// A Visa record's payload: the item, whole, and where it came from.
#[derive(Serialize, Deserialize)]
pub struct Payload<Body> {
    pub role: Role,
    pub queue_type: String,
    pub format: String,
    pub read_at: Time,
    pub item: Body,
}

/// A string or a number as it was written, unless it is blank.
pub fn text(value: &Value) -> Option<&str> {
    let text = value.as_str().or_else(|| value.as_number().map(|number| number.as_str()));
    text.map(str::trim).filter(|text| !text.is_empty())
}

impl VisaItem {
    pub fn receive(format: &str, mut body: Value) -> Self {
        let mut secrets = Vec::new();
        cut_secrets(&mut body, false, &mut secrets);
        match &mut body {
            Value::Object(fields) => {
                for (name, value) in fields.iter_mut() {
                    let is_id = IDS.contains(&name.as_str())
                        && text(value).is_some_and(|id| {
                            !id.contains(char::is_whitespace) && !secrets.iter().any(|secret| id.contains(secret))
                        });
                    if !is_id {
                        cut_repeats(value, &secrets);
                        mask_json(value);
                    }
                }
                if fields.keys().any(|name| mask_cards(name) != *name) {
                    let masked = |(name, value): (String, Value)| (mask_cards(&name).into_owned(), value);
                    *fields = std::mem::take(fields).into_iter().map(masked).collect();
                }
            }
            other => mask_json(other),
        }
        let sid = text(&body["BatchQueueItemSID"]).and_then(|sid| sid.parse().ok());
        Self { format: mask_cards(format).into(), sid, body }
    }

    /// Its SID or, without one, a negative number made from what it holds apart from its countdown.
    pub fn identity(&self) -> i64 {
        self.sid.map(|sid| sid.0).unwrap_or_else(|| {
            let mut content = self.body.clone();
            if let Value::Object(fields) = &mut content {
                fields.retain(|name, _| !name.starts_with("DaysTo"));
            }
            content.sort_all_objects();
            let digest = Sha256::digest(content.to_string());
            i64::MIN | digest.iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte))
        })
    }

    /// The error says how the item is malformed.
    pub fn facts(&self) -> Result<ItemFacts, String> {
        ItemFacts::of(&self.format, self.body.is_object().then(|| Fields::deserialize(&self.body).ok()).flatten())
    }
}

/// Cuts whatever stands under a secret field's name, and collects what it was.
fn cut_secrets(value: &mut Value, secret: bool, found: &mut Vec<String>) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(|element| cut_secrets(element, secret, found)),
        Value::Object(fields) => {
            for (name, value) in fields {
                cut_secrets(value, secret || SECRETS.iter().any(|secret| secret.eq_ignore_ascii_case(name)), found);
            }
        }
        _ => {
            if let Some(whole) = text(value).filter(|_| secret).map(str::to_owned) {
                *value = last_four(&whole).into();
                if whole.len() >= 8 && found.len() < 8 {
                    found.push(whole);
                }
            }
        }
    }
}

/// An account number need not pass for a card number, so it is also looked for in the item's own free text.
fn cut_repeats(value: &mut Value, secrets: &[String]) {
    match value {
        Value::String(text) => {
            for secret in secrets {
                if text.contains(secret) {
                    *text = text.replace(secret, &last_four(secret));
                }
            }
        }
        Value::Array(elements) => elements.iter_mut().for_each(|element| cut_repeats(element, secrets)),
        Value::Object(fields) => fields.values_mut().for_each(|value| cut_repeats(value, secrets)),
        _ => {}
    }
}

/// The fields that move a dispute, over all four formats.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Fields {
    #[serde(rename = "BatchQueueItemSID")]
    sid: Value,
    visa_case_number: Value,
    member_case_number: Value,
    #[serde(rename = "ARN")]
    arn: Value,
    retrieval_reference_number: Value,
    case_status: Value,
    dispute_amt: Value,
    case_amount: Value,
    amount: Value,
    #[serde(rename = "DCCode")]
    dc_code: Value,
    #[serde(rename = "DCCodeDescription")]
    dc_code_description: Value,
    reason_code: Value,
    reason_code_description: Value,
    reason: Value,
    reject_reason: Value,
    date_to_respond: Value,
    days_to_act: Value,
    days_to_respond: Value,
    merchant_name: Value,
    account_number: Value,
    consumer_account_number: Value,
    token: Value,
}

/// What a well-formed item says.
pub struct ItemFacts {
    pub sid: Sid,
    pub number: VisaCaseNumber,
    pub status: Option<String>,
    pub member_case_number: Option<String>,
    pub arn: Option<String>,
    pub retrieval_reference_number: Option<String>,
    pub amount: Option<String>,
    pub currency: Option<String>,
    pub condition: Option<String>,
    pub reason: Option<String>,
    pub merchant: Option<String>,
    pub last_four: Option<String>,
    respond_by: Option<NaiveDate>,
    /// Negative once the date has passed.
    days: Option<i16>,
    /// Whether it gives a deadline at all, be it one that cannot be read.
    pub has_deadline: bool,
}

impl ItemFacts {
    pub fn of(format: &str, fields: Option<Fields>) -> Result<Self, String> {
        let fields = fields.ok_or("the item is not a JSON object")?;
        if !FORMATS.contains(&format) {
            return Err(format!("the item is in an unknown format, {format}"));
        }
        let first = |values: &[&Value]| values.iter().find_map(|value| text(value)).map(str::to_owned);
        let money =
            [&fields.dispute_amt, &fields.case_amount, &fields.amount].into_iter().find(|money| !money.is_null());
        let money = money.unwrap_or(&Value::Null);
        // Formats S and T may give a legacy reason code where D gives the condition.
        let condition =
            first(&[&fields.dc_code]).or_else(|| first(&[&fields.reason_code]).filter(|code| code.contains('.')));
        let sid = text(&fields.sid).and_then(|sid| sid.parse().ok());
        let number = text(&fields.visa_case_number).and_then(|number| number.parse().ok());
        let reasons =
            [&fields.dc_code_description, &fields.reason_code_description, &fields.reject_reason, &fields.reason];
        let deadlines = [&fields.date_to_respond, &fields.days_to_act, &fields.days_to_respond];
        Ok(Self {
            sid: sid.ok_or("the item has no usable BatchQueueItemSID")?,
            number: number.ok_or("the item has no usable VisaCaseNumber")?,
            status: first(&[&fields.case_status]),
            member_case_number: first(&[&fields.member_case_number]),
            arn: first(&[&fields.arn]),
            retrieval_reference_number: first(&[&fields.retrieval_reference_number]),
            amount: first(&[&money["value"], money]),
            currency: first(&[&money["currency"]]),
            condition,
            reason: reasons.into_iter().find_map(words),
            merchant: first(&[&fields.merchant_name]),
            last_four: first(&[&fields.account_number, &fields.consumer_account_number, &fields.token])
                .map(|masked| masked.replace('*', "")),
            respond_by: date(&fields.date_to_respond),
            days: [&fields.days_to_act, &fields.days_to_respond].into_iter().find_map(whole_days),
            has_deadline: deadlines.into_iter().any(|field| words(field).is_some()),
        })
    }

    /// The item's own deadline.
    pub fn deadline(&self, read_at: Time) -> Option<Time> {
        self.respond_by.map(day).or(self.days.map(|days| days_after(read_at, days)))
    }
}

pub fn day(date: NaiveDate) -> Time {
    date.and_time(NaiveTime::MIN).and_utc().into()
}

pub fn days_after(time: Time, days: impl Into<i64>) -> Time {
    Time(day(time.utc().date_naive()).0 + days.into() * DAY.as_millis() as i64)
}

/// Part of a day that is left is not counted.
fn whole_days(value: &Value) -> Option<i16> {
    text(value)?.parse::<f64>().ok().filter(|days| days.abs() < 10_000.0).map(|days| days.floor() as i16)
}

/// All the text in a value, which may be an object such as a code with its description, or a list of those.
fn words(value: &Value) -> Option<String> {
    let joined = |parts: Vec<String>, between| Some(parts.join(between)).filter(|text| !text.is_empty());
    match value {
        Value::Array(elements) => joined(elements.iter().filter_map(words).collect(), "; "),
        Value::Object(fields) => joined(fields.values().filter_map(words).collect(), " "),
        _ => text(value).map(Into::into),
    }
}

/// A date in any spelling that has one meaning. `03/04/2026` has two, and gives way to the days left.
fn date(value: &Value) -> Option<NaiveDate> {
    let text = text(value)?;
    if text.len() == 13
        && let Ok(millis @ ..3_000_000_000_000) = text.parse()
    {
        return DateTime::from_timestamp_millis(millis).map(|time| time.date_naive());
    }
    let formats = ["%Y-%m-%d", "%Y/%m/%d", "%m/%d/%Y", "%d/%m/%Y", "%d-%b-%Y"];
    let dates = formats.iter().filter_map(|format| Some(NaiveDate::parse_and_remainder(text, format).ok()?.0));
    let mut dates = dates.filter(|date| (1990..3000).contains(&chrono::Datelike::year(date)));
    match dates.next() {
        Some(first) => dates.all(|other| other == first).then_some(first),
        None => NaiveDate::parse_from_str(text, "%Y%m%d").ok(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_cut_and_ids_are_spared() {
        let item = json!({
            "VisaCaseNumber": 4000000000000002_i64, "AccountNumber": 123456789012_i64, "Extra": {"Token": ["tok-99887766"]},
            "Note": "account 123456789012, card 5555 5555 5555 4444", "MemberCaseNumber": "4111111111111111",
        });
        let expected = json!({
            "VisaCaseNumber": 4000000000000002_i64, "AccountNumber": "****9012", "Extra": {"Token": ["****7766"]},
            "Note": "account ****9012, card ****4444", "MemberCaseNumber": "4111111111111111",
        });
        assert_eq!(VisaItem::receive(FORMATS[0], item).body, expected);
    }

    #[test]
    fn only_a_date_with_one_meaning_is_read() {
        let spellings = [
            json!("2027-01-21"),
            json!("2027-01-21T23:00:00-05:00"),
            json!("01/21/2027"),
            json!(20270121),
            json!(1800500000000_i64),
        ];
        for spelling in spellings {
            assert_eq!(date(&spelling), NaiveDate::from_ymd_opt(2027, 1, 21), "{spelling}");
        }
        assert_eq!(date(&json!("03/04/2027")), None);
    }

    #[test]
    fn an_item_without_a_sid_is_known_by_its_content_as_the_days_pass() {
        let identity = |item| VisaItem::receive(FORMATS[0], item).identity();
        let monday = identity(json!({"VisaCaseNumber": 1, "CaseStatus": "x", "DaysToAct": 9}));
        assert!(monday < 0);
        assert_eq!(monday, identity(json!({"CaseStatus": "x", "VisaCaseNumber": 1, "DaysToAct": 8})));
        assert_ne!(monday, identity(json!({"VisaCaseNumber": 2, "CaseStatus": "x", "DaysToAct": 9})));
    }
}
