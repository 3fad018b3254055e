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

pub struct SimPlan {
    pub disputes: Vec<SimDispute>,
    pub backlog: Vec<SimItem>,
    pub arrivals: Vec<SimItem>,
}

pub struct SimDispute {
    case: SimCase,
    opening: StoryStart,
    respond_by: NaiveDate,
    pub missing: bool,
}

struct SimStory {
    dispute: SimDispute,
    fate: SimFate,
    steps: std::vec::IntoIter<StoryStep>,
}

struct Planner<'a> {
    options: &'a SimOptions,
    teller: Teller,
    rng: Rng,
    today: NaiveDate,
    sid: u64,
    stories: Vec<SimStory>,
}

impl SimPlan {
    pub fn new(options: &SimOptions) -> anyhow::Result<Self> {
        let mut planner = Planner {
            options,
            teller: Teller::new(&options.roles, &options.queues),
            rng: Rng::with_seed(options.seed),
            today: Utc::now().date_naive(),
            sid: FIRST_SID,
            stories: Vec::new(),
        };

        let mut turns = planner.tell_stories(options.items)?;
        planner.rng.shuffle(&mut turns);
        let backlog = planner.items(&turns)?;

        // As in life, the steps of one dispute arrive far apart.
        let mut arrivals = Vec::with_capacity(options.arrivals);
        while arrivals.len() < options.arrivals {
            let mut turns = planner.tell_stories(WAVE.min(options.arrivals - arrivals.len()))?;
            planner.rng.shuffle(&mut turns);
            turns.sort_by_key(|turn| turn.round);
            arrivals.extend(planner.items(&turns)?);
        }

        let disputes = planner.stories.into_iter().map(|story| story.dispute);
        let disputes = disputes.filter(|dispute| dispute.opening.at != Assignment::Unopened).collect();
        Ok(Self { disputes, backlog, arrivals })
    }
}

/// A place in the order of items, which its story's next step takes.
struct SimTurn {
    story: usize,
    round: usize,
}

impl Planner<'_> {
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
        let dispute = SimDispute { case, opening, respond_by, missing: fate == SimFate::DisputeNotFound };
        Some(SimStory { dispute, fate, steps: steps.into_iter() })
    }

    fn items(&mut self, turns: &[SimTurn]) -> anyhow::Result<Vec<SimItem>> {
        let mut items = Vec::with_capacity(turns.len());
        for turn in turns {
            let SimStory { dispute: SimDispute { case, opening, .. }, fate, steps } = &mut self.stories[turn.story];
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
}

pub fn write_dispute_file<'a>(path: &Path, disputes: impl Iterator<Item = &'a SimDispute>) -> anyhow::Result<()> {
    let write = || -> csv::Result<()> {
        let mut file = csv::Writer::from_path(path)?;
        let ids = ["visa_case_number", "role", "condition", "assignment", "member_case_number"];
        file.serialize((ids, ["amount", "currency", "merchant", "respond_by"]))?;
        for SimDispute { case, opening, respond_by, .. } in disputes {
            let ids = (case.number, opening.role, case.condition, <&str>::from(opening.at), case.member_number());
            file.serialize((ids, (case.amount(), case.currency, &case.merchant, respond_by)))?;
        }
        Ok(file.flush()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
