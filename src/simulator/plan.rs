//! Every item and dispute of a run, derived from the seed before the first call.

use std::path::Path;

use anyhow::Context;
use chrono::{Days, NaiveDate, Utc};
use fastrand::Rng;

use super::items::SimCase;
use super::options::SimOptions;
use super::queues::{Expectation, SimFate, SimItem};
use super::stories::{Assignment, StoryStart, StoryStep, Teller};

const FIRST_SID: u64 = 500_000_001;
const FIRST_CASE_NUMBER: u64 = 1_041_000_001;
/// Arrivals come in waves of this many items, each about its own disputes.
const WAVE: usize = 300;

struct SimStory {
    case: SimCase,
    opening: StoryStart,
    respond_by: NaiveDate,
    fate: SimFate,
    steps: std::vec::IntoIter<StoryStep>,
}

pub struct Planner<'a> {
    options: &'a SimOptions,
    teller: Teller,
    rng: Rng,
    today: NaiveDate,
    sid: u64,
    stories: Vec<SimStory>,
}

/// A place in the order of items, which its story's next step takes.
struct SimTurn {
    story: usize,
    round: usize,
}

impl<'a> Planner<'a> {
    pub fn new(options: &'a SimOptions) -> Self {
        let teller = Teller::new(&options.roles, &options.queues);
        let rng = Rng::with_seed(options.seed);
        Self { options, teller, rng, today: Utc::now().date_naive(), sid: FIRST_SID, stories: Vec::new() }
    }

    pub fn backlog(&mut self) -> anyhow::Result<Vec<SimItem>> {
        let turns = self.tell_stories(self.options.items)?;
        self.items(&turns)
    }

    pub fn arrivals(&mut self) -> anyhow::Result<Vec<SimItem>> {
        let count = self.options.arrivals;
        let mut arrivals = Vec::with_capacity(count);
        while arrivals.len() < count {
            let mut turns = self.tell_stories(WAVE.min(count - arrivals.len()))?;
            // As in life, the steps of one dispute arrive far apart.
            turns.sort_by_key(|turn| turn.round);
            arrivals.extend(self.items(&turns)?);
        }
        Ok(arrivals)
    }

    /// The turns come shuffled.
    fn tell_stories(&mut self, items: usize) -> anyhow::Result<Vec<SimTurn>> {
        let options = self.options;
        let shares = [
            (SimFate::MalformedItem, options.malformed_share),
            (SimFate::NoResumeRule, options.no_rule_share),
            (SimFate::DisputeNotFound, options.missing_share),
            (SimFate::Completed, 1.0),
        ];
        let mut turns = Vec::with_capacity(items);
        for (fate, share) in shares {
            let end = items.min(turns.len() + (items as f64 * share).round() as usize);
            while turns.len() < end {
                let story = self.story(fate, options.per_dispute.min(end - turns.len())).context(
                    "those roles and queue types cannot make such items; \
                     add AWAITING_ACTION_BQ_PRE_FILING to --queues, or leave --queues out",
                )?;
                turns.extend((0..story.steps.len()).map(|round| SimTurn { story: self.stories.len(), round }));
                self.stories.push(story);
            }
        }
        self.rng.shuffle(&mut turns);
        Ok(turns)
    }

    fn story(&mut self, fate: SimFate, length: usize) -> Option<SimStory> {
        const TRIES: usize = 200;
        let rng = &mut self.rng;
        let (opening, steps) = match fate {
            SimFate::Completed => self.teller.story(length, rng)?,
            SimFate::MalformedItem => self.teller.story(1, rng)?,
            SimFate::NoResumeRule => self.teller.surprise(rng)?,
            // An item that creates its dispute cannot miss it.
            SimFate::DisputeNotFound => (0..TRIES)
                .filter_map(|_| self.teller.story(length, rng))
                .find(|(opening, _)| opening.at != Assignment::Unopened)?,
        };
        let case = SimCase::new(FIRST_CASE_NUMBER + self.stories.len() as u64, opening.flow, rng);
        let respond_by = self.today + Days::new(rng.u64(4..=30));
        Some(SimStory { case, opening, respond_by, fate, steps: steps.into_iter() })
    }

    fn items(&mut self, turns: &[SimTurn]) -> anyhow::Result<Vec<SimItem>> {
        let mut items = Vec::with_capacity(turns.len());
        for turn in turns {
            let SimStory { case, opening, fate, steps, .. } = &mut self.stories[turn.story];
            let step = steps.next().context("a story has more turns than steps")?;
            let mut body = case.item(self.sid, &step, self.today, self.options, &mut self.rng);
            if *fate == SimFate::MalformedItem {
                case.spoil(&mut body);
            }
            let expectation = Expectation {
                visa_case_number: case.number.to_string(),
                fate: *fate,
                action: step.action,
                from: step.from.into(),
                to: step.to.into(),
                secrets: [case.card_number.clone(), case.token.clone()],
            };
            items.push(SimItem::new(opening.role, vec![step.queue.name()], &body, Some(expectation)));
            self.sid += 1;
        }
        Ok(items)
    }

    /// Writes the disputes that the items resume, or else the `missing` ones, for want of which their items fail.
    pub fn write_disputes(&self, path: &Path, missing: bool) -> anyhow::Result<()> {
        let opened = self.stories.iter().filter(|story| story.opening.at != Assignment::Unopened);
        let disputes = opened.filter(|story| (story.fate == SimFate::DisputeNotFound) == missing);
        let write = || -> csv::Result<()> {
            let mut file = csv::Writer::from_path(path)?;
            let ids = ["visa_case_number", "role", "condition", "assignment", "member_case_number"];
            file.serialize((ids, ["amount", "currency", "merchant", "respond_by"]))?;
            for SimStory { case, opening, respond_by, .. } in disputes {
                let ids = (case.number, opening.role, case.condition, <&str>::from(opening.at), case.member_number());
                file.serialize((ids, (case.amount(), case.currency, &case.merchant, respond_by)))?;
            }
            Ok(file.flush()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
