//! The state of an attention item: when it is news, and when it comes back to those who had set it aside.

use schemars::JsonSchema;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Attention, CaseId, Extent, Rule, Severity, Standing, Target, Time};

/// So many notices of worsening go at once. More wait for a calm, unless the item has leapt.
const BURST: u32 = 3;
const CALM: Duration = Duration::from_secs(15 * 60);
const LEAP: i64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AlertEvent {
    Raised,
    Worse,
    Reminder,
    Cleared,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct AlertLevel {
    severity: Severity,
    extent: Extent,
}

impl AlertLevel {
    fn of(item: &Attention) -> Self {
        Self { severity: item.severity, extent: item.extent.clone() }
    }

    fn has_grown(&self, item: &Attention, times: i64) -> bool {
        item.severity < self.severity || item.extent.size >= self.extent.size.max(1).saturating_mul(times)
    }

    fn is_passed_by(&self, item: &Attention) -> bool {
        self.has_grown(item, 2) || !item.extent.parts.is_subset(&self.extent.parts)
    }

    /// What has got better can get worse again.
    fn ease_to(&mut self, item: &Attention) {
        self.severity = self.severity.max(item.severity);
        self.extent.size = self.extent.size.min(item.extent.size);
        self.extent.parts.retain(|part| item.extent.parts.contains(part));
    }
}

/// The last notice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Told {
    level: AlertLevel,
    at: Time,
    /// How many notices of worsening have come without a calm.
    burst: u32,
    /// For the all-clear.
    item: Value,
}

/// What shows that an item which is away has cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Clears {
    #[default]
    InTime,
    /// Failed records are out of sight while they are retried, however long that takes.
    WithRetries,
    /// So is a failed case.
    WithCase(CaseId),
    /// It was news of something that was already over.
    Silently,
}

impl Clears {
    fn of(item: &Attention) -> Self {
        match (item.rule, &item.target) {
            (Rule::FailedRecords, _) => Self::WithRetries,
            (Rule::CaseFailed, Target::Case(id)) => Self::WithCase(*id),
            (Rule::DatabaseOutage, _) => Self::Silently,
            _ => Self::InTime,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertState {
    pub standing: Standing,
    /// Whose view this is. Nodes with other files see other items, and must not clear each other's.
    pub keeper: String,
    /// As it was when somebody took it on.
    accepted: Option<AlertLevel>,
    told: Option<Told>,
    pub clears: Clears,
    pub away_since: Option<Time>,
}

impl AlertState {
    pub fn begin(now: Time, keeper: String) -> Self {
        let standing = Standing { since: now, ..Standing::default() };
        Self { standing, keeper, accepted: None, told: None, clears: Clears::default(), away_since: None }
    }

    pub fn accept(&mut self, item: &Attention, by: &str, note: Option<&str>, snoozed_until: Option<Time>) {
        self.standing = Standing { owner: Some(by.into()), note: note.map(Into::into), snoozed_until, ..self.standing };
        self.accepted = Some(AlertLevel::of(item));
        self.clears = Clears::of(item);
    }

    /// It is nobody's again.
    pub fn come_back(&mut self) {
        self.standing = Standing { since: self.standing.since, ..Standing::default() };
        self.accepted = None;
    }

    /// Brings it up to date with the item as it stands.
    pub fn follow(&mut self, item: &Attention, now: Time) {
        self.clears = Clears::of(item);
        self.away_since = None;
        if self.standing.snoozed_until.is_some_and(|end| end <= now) {
            self.told = None;
            self.come_back();
        } else if let Some(level) = self.accepted.take_if(|level| level.is_passed_by(item)) {
            // Its owner must hear at once that it is back.
            self.told = self.told.take().map(|told| Told { level, burst: 0, ..told });
            self.come_back();
        }
    }

    /// From now on it is judged by the item as it stands, where that is better.
    pub fn ease_to(&mut self, item: &Attention) {
        let told = self.told.as_mut().map(|told| &mut told.level);
        self.accepted.iter_mut().chain(told).for_each(|level| level.ease_to(item));
    }

    /// What there is to tell, which then counts as told.
    pub fn news(&mut self, item: &Attention, now: Time, remind_every: Option<Duration>) -> Option<AlertEvent> {
        let (event, burst) = match &self.told {
            None => (AlertEvent::Raised, 0),
            Some(_) if !self.standing.is_new() || self.clears == Clears::Silently => return None,
            Some(told) if told.level.is_passed_by(item) && now.distance(told.at) >= CALM => (AlertEvent::Worse, 1),
            Some(told) if told.level.is_passed_by(item) && (told.burst < BURST || told.level.has_grown(item, LEAP)) => {
                (AlertEvent::Worse, told.burst + 1)
            }
            Some(told) if !told.level.is_passed_by(item) && now.distance(told.at) >= remind_every? => {
                (AlertEvent::Reminder, 0)
            }
            Some(_) => return None,
        };
        let told = serde_json::to_value(Attention { standing: self.standing.clone(), ..item.clone() }).ok()?;
        self.told = Some(Told { level: AlertLevel::of(item), at: now, burst, item: told });
        Some(event)
    }

    /// The item as the last notice had it.
    pub fn last_told(&self) -> Option<&Value> {
        self.told.as_ref().map(|told| &told.item)
    }
}

#[cfg(test)]
mod tests {
    use super::{AlertEvent::*, *};

    fn item(size: i64, parts: &str) -> Attention {
        let item = Rule::FailedRecords.warning("", String::new(), "", Target::Elsewhere);
        item.of_size(size).about(String::new(), parts.chars().map(String::from))
    }

    fn at(state: &mut AlertState, minute: i64, item: &Attention) -> Option<AlertEvent> {
        state.follow(item, Time(minute * 60_000));
        state.ease_to(item);
        state.news(item, Time(minute * 60_000), Some(Duration::from_secs(3600)))
    }

    #[test]
    fn growth_is_told_without_a_storm_and_what_was_held_back_follows() {
        let state = &mut AlertState::begin(Time(0), String::new());
        let told = (1..=900).filter(|size| at(state, 0, &item(*size, "a")).is_some());
        assert_eq!(Vec::from_iter(told), [1, 2, 4, 8, 80, 800]);
        let grown = item(900, "ab");
        assert_eq!([14, 15, 74, 75].map(|minute| at(state, minute, &grown)), [None, Some(Worse), None, Some(Reminder)]);
    }

    #[test]
    fn an_item_that_was_taken_on_is_quiet_until_it_is_worse_than_its_best() {
        let state = &mut AlertState::begin(Time(0), String::new());
        assert_eq!(at(state, 0, &item(900, "ab")), Some(Raised));
        state.accept(&item(900, "ab"), "ops1", None, None);
        assert_eq!([at(state, 100, &item(1000, "ab")), at(state, 200, &item(5, "a"))], [None, None]);
        assert_eq!((at(state, 201, &item(10, "a")), state.standing.is_new()), (Some(Worse), true));
        state.accept(&item(10, "a"), "ops1", None, Some(Time(400 * 60_000)));
        assert_eq!([399, 400].map(|minute| at(state, minute, &item(10, "a"))), [None, Some(Raised)]);
        state.accept(&item(10, "a"), "ops1", None, Some(Time(i64::MAX)));
        assert_eq!(at(state, 401, &item(10, "a").critical_if(true)), Some(Worse));
        assert_eq!(state.standing, Standing::default());
    }
}
