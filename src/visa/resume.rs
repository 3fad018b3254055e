//! Moving one dispute, in memory. Nothing here guesses: without a rule there is no move.

use std::collections::BTreeMap;

use serde_json::{Map, Value, value::RawValue};

use super::{
    item::{ItemFacts, Payload, days_after, text},
    rules::{Offer, ResumeRule, VisaRules},
};
use crate::{
    config::Config,
    engine::Failure,
    model::{Assignment, Dispute, DisputeKey, Move, RecordId, Sid, Time},
    rules::{Expression, Scope},
};

/// A record's item, ready to be applied.
pub struct ReadyItem {
    pub key: DisputeKey,
    record: RecordId,
    queue_type: String,
    read_at: Time,
    facts: ItemFacts,
    fields: Map<String, Value>,
}

pub fn malformed(how: String) -> Failure {
    Failure::new("malformed-item", how).for_good()
}

impl ReadyItem {
    pub fn read(record: RecordId, payload: &str) -> Result<Self, Failure> {
        let payload: Payload<&RawValue> =
            serde_json::from_str(payload).map_err(|error| malformed(error.to_string()))?;
        let item = Some(payload.item.get()).filter(|item| item.starts_with('{'));
        let facts =
            ItemFacts::of(&payload.format, item.and_then(|item| serde_json::from_str(item).ok())).map_err(malformed)?;
        let key = DisputeKey { visa_case_number: facts.number, role: payload.role };
        Ok(Self { key, record, queue_type: payload.queue_type, read_at: payload.read_at, facts, fields: Map::new() })
    }

    /// Adds those of a connection's `fields` that the item has a value for. Which it has depends on its type.
    pub fn copying(
        mut self,
        fields: &BTreeMap<String, Expression>,
        payload: &str,
        config: &Config,
    ) -> Result<Self, Failure> {
        if !fields.is_empty() {
            let payload: Payload<Value> =
                serde_json::from_str(payload).map_err(|error| malformed(error.to_string()))?;
            let scope = Scope::of(&payload.item, config.timezone, &config.calendars);
            for (name, expression) in fields {
                let value = expression.value_or_null(&scope)?;
                if !value.is_null() {
                    self.fields.insert(name.clone(), value);
                }
            }
        }
        Ok(self)
    }

    /// The dispute as it is after the item, and the line of history. `newest` is the latest item that it has had.
    pub fn apply(
        self,
        rules: &VisaRules,
        dispute: Option<&Dispute>,
        newest: Option<Sid>,
        now: Time,
    ) -> Result<(Dispute, Move), Failure> {
        let Self { key, facts, .. } = self;
        let is_late = newest > Some(facts.sid);
        let offer = Offer { role: key.role, queue_type: &self.queue_type, status: facts.status.as_deref() };
        let condition = facts.condition.as_deref().or(dispute.and_then(|dispute| dispute.condition.as_deref()));
        let at = dispute.map(|dispute| &dispute.assignment);
        let not_found =
            || Failure::new("dispute-not-found", format!("no {} dispute {}", key.role, key.visa_case_number));
        let rule = rules.resume(&offer, condition, at).ok_or_else(|| match at {
            None => not_found(),
            Some(at) => {
                let status = facts.status.as_deref().unwrap_or_default();
                Failure::new("no-resume-rule", format!("no rule for '{status}' at {at}, from {}", self.queue_type))
            }
        })?;
        let created = || rule.next.clone().map(|next| new_dispute(key, next, now));
        let mut moved = dispute.cloned().or_else(created).ok_or_else(not_found)?;
        let own_deadline = facts.deadline(self.read_at);
        let is_guess = facts.has_deadline && own_deadline.is_none();
        let stays = rule.next.as_ref().zip(at).is_some_and(|(next, at)| next.is(at));
        let newer_deadline = moved.respond_by.filter(|_| is_late && stays);
        let respond_by = newer_deadline.or(own_deadline).or(rule.days.map(|days| days_after(self.read_at, days)));
        let attached = rule.flag.filter(|raises| *raises).map(|_| {
            let said = [&facts.status, &facts.reason].into_iter().flatten().map(String::as_str);
            format!("{}: {}", self.queue_type, Vec::from_iter(said).join("; ")).trim_end_matches([':', ' ']).to_owned()
        });
        for (name, field, value) in [
            ("", &mut moved.case_status, facts.status),
            ("", &mut moved.condition, facts.condition),
            ("member_case_number", &mut moved.member_case_number, facts.member_case_number),
            ("arn", &mut moved.arn, facts.arn),
            ("retrieval_reference_number", &mut moved.retrieval_reference_number, facts.retrieval_reference_number),
            ("amount", &mut moved.amount, facts.amount),
            ("currency", &mut moved.currency, facts.currency),
            ("reason", &mut moved.reason, facts.reason),
            ("merchant", &mut moved.merchant, facts.merchant),
            ("last_four", &mut moved.last_four, facts.last_four),
        ] {
            let value = self.fields.get(name).and_then(text).map(Into::into).or(value);
            *field = if is_late { field.take().or(value) } else { value.or(field.take()) };
        }
        for (name, value) in self.fields {
            if !is_late || !moved.fields.contains_key(&name) {
                moved.fields.insert(name, value);
            }
        }
        let line = Move {
            sid: Some(facts.sid),
            record: Some(self.record),
            from: at.cloned(),
            ..follow(rule, &mut moved, respond_by, now)
        };
        // Visa's own deadline could not be read, and may be nearer than ours.
        let guessed = (is_guess && rule.days.is_some())
            .then(|| "Visa's deadline could not be read, so the date is batchq's own".into());
        if let Some(why) = attached.or(guessed) {
            (moved.flagged, moved.flag_reason) = (true, Some(why));
        }
        Ok((moved, line))
    }
}

pub fn new_dispute(key: DisputeKey, assignment: Assignment, now: Time) -> Dispute {
    Dispute {
        key,
        assignment,
        condition: None,
        member_case_number: None,
        amount: None,
        currency: None,
        merchant: None,
        reason: None,
        arn: None,
        retrieval_reference_number: None,
        case_status: None,
        respond_by: None,
        flagged: false,
        flag_reason: None,
        last_four: None,
        assigned_at: now,
        updated_at: now,
        fields: Map::new(),
    }
}

pub fn follow(rule: &ResumeRule, dispute: &mut Dispute, respond_by: Option<Time>, now: Time) -> Move {
    let from = dispute.assignment.clone();
    if let Some(next) = &rule.next {
        dispute.respond_by = respond_by.filter(|_| !next.is_resolved());
        if !next.is(&dispute.assignment) {
            (dispute.assignment, dispute.assigned_at) = (next.clone(), now);
        }
    }
    (dispute.flagged, dispute.updated_at) = (rule.flag.unwrap_or(dispute.flagged), now);
    dispute.flag_reason.take_if(|_| !dispute.flagged);
    Move::new(&rule.action, from, dispute.assignment.clone(), now)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        model::{DAY, Role},
        visa::VisaTables,
    };

    /// `role condition assignment queue-type status`, where the assignment `-` is no dispute.
    fn resume(situation: &str, extra: serde_json::Value) -> Result<(Dispute, Move), Failure> {
        let [role, condition, at, queue, status] = situation.splitn(5, ' ').collect::<Vec<_>>().try_into().unwrap();
        let mut item = json!({"BatchQueueItemSID": 1, "VisaCaseNumber": 7, "CaseStatus": status});
        item.as_object_mut().unwrap().extend(extra.as_object().cloned().unwrap_or_default());
        let role: Role = role.parse().unwrap();
        let payload =
            Payload { role, queue_type: queue.into(), format: "FormatDQueueItem".into(), read_at: Time(5), item };
        let arrival = ReadyItem::read(RecordId(1), &serde_json::to_string(&payload).unwrap())?;
        let dispute = Dispute { condition: Some(condition.into()), ..new_dispute(arrival.key, at.into(), Time(0)) };
        let rules = VisaTables::new(&Config::default()).rules().unwrap();
        arrival.apply(&rules, Some(&dispute).filter(|_| at != "-"), None, Time(9))
    }

    #[test]
    fn the_default_table_moves_disputes_as_visa_does() {
        for (situation, expected) in [
            ("issuer 13.2 AwaitDisputeResponse AWAITING_ACTION_BQ_DISPUTE Dispute DECLINED", "ReviewDisputeResponse"),
            (
                "issuer 13.2 AwaitDisputeResponse INCOMING_BQ_ACCEPTANCES_RECEIVED Accepted Partial",
                "ReviewDisputeResponse",
            ),
            ("issuer 12.5 AwaitDisputeResponse AWAITING_ACTION_BQ_DISPUTE Accepted in full", "Resolved-Won"),
            ("issuer 10.4 AwaitDisputeResponse AWAITING_ACTION_BQ_DISPUTE Declined", "no-resume-rule"),
            ("issuer 10.4 AwaitPreArb INCOMING_BQ_ACCEPTANCES_RECEIVED Accepted Partial", "no-resume-rule"),
            ("issuer 10.4 AwaitPreArb INCOMING_BQ_PREARBITRATIONS anything", "ReviewPreArb"),
            (
                "acquirer 10.4 AwaitPreArbResponse AWAITING_ACTION_BQ_PRE_FILING Fraud Dispute - Pre-Arb Declined",
                "DecideArbitration",
            ),
            ("acquirer 13.1 - AWAITING_ACTION_BQ_DISPUTE New", "ReviewDispute"),
            ("issuer 13.1 - AWAITING_ACTION_BQ_DISPUTE Declined", "dispute-not-found"),
            ("issuer 13.1 - INCOMING_BQ_REJECTS x", "dispute-not-found"),
            ("issuer 13.1 AwaitRuling INCOMING_BQ_ARBITRATIONS Appeal Filed", "no-resume-rule"),
            ("issuer 13.1 DecideArbitration INCOMING_BQ_RECALLS x", "AwaitPreArbResponse"),
            ("issuer 13.1 Resolved-Won INCOMING_BQ_RECALLS x", "Resolved-Won"),
        ] {
            let reached = resume(situation, json!({}))
                .map_or_else(|failure| failure.cause.to_string(), |(_, line)| line.to.to_string());
            assert_eq!(reached, expected, "{situation}");
        }
    }

    #[test]
    fn the_items_own_deadline_beats_the_tables() {
        let respond_by =
            |extra| resume("issuer 10.4 AwaitPreArb INCOMING_BQ_PREARBITRATIONS x", extra).unwrap().0.respond_by;
        assert_eq!(respond_by(json!({})), Some(Time(0) + DAY * 30));
        assert_eq!(respond_by(json!({"DaysToAct": 4})), Some(Time(0) + DAY * 4));
        assert_eq!(
            respond_by(json!({"DaysToAct": 4, "DateToRespond": "2027-01-21"})),
            "2027-01-21T00:00:00Z".parse().ok()
        );
    }
}
