//! What the other side of a dispute may do next, while nobody on our side acts.

use clap::ValueEnum;
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use self::Assignment::*;
use self::QueueType::*;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SimRole {
    #[serde(alias = "I")]
    Issuer,
    #[serde(alias = "A")]
    Acquirer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DisputeFlow {
    Allocation,
    Collaboration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum QueueType {
    #[value(name = "AWAITING_ACTION_BQ_DISPUTE")]
    Disputes,
    #[value(name = "AWAITING_ACTION_BQ_PRE_FILING")]
    PreFilings,
    #[value(name = "INCOMING_BQ_PREARBITRATIONS")]
    PreArbitrations,
    #[value(name = "INCOMING_BQ_ACCEPTANCES_RECEIVED")]
    Acceptances,
    #[value(name = "INCOMING_BQ_RECALLS")]
    Recalls,
    #[value(name = "INCOMING_BQ_ARBITRATIONS")]
    Arbitrations,
    #[value(name = "INCOMING_BQ_PRECOMPLIANCES")]
    PreCompliances,
    #[value(name = "INCOMING_BQ_COMPLIANCES")]
    Compliances,
    #[value(name = "INCOMING_BQ_REJECTS")]
    Rejects,
}

impl QueueType {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, IntoStaticStr)]
pub enum Assignment {
    /// There is no dispute yet.
    #[strum(serialize = "")]
    Unopened,
    AwaitDisputeResponse,
    AwaitPreArb,
    AwaitPreArbResponse,
    AwaitArbFiling,
    AwaitAcknowledgement,
    AwaitRuling,
    ReviewDispute,
    ReviewDisputeResponse,
    ReviewPreArb,
    DecideArbitration,
    ReviewRuling,
    #[strum(serialize = "Resolved-Won")]
    Won,
    #[strum(serialize = "Resolved-Recalled")]
    Recalled,
}

#[derive(Clone, Copy)]
pub struct StoryStart {
    pub role: SimRole,
    pub flow: DisputeFlow,
    pub at: Assignment,
}

/// One item, and what it should do to its dispute.
#[derive(Clone, Copy)]
pub struct StoryStep {
    pub from: Assignment,
    pub queue: QueueType,
    pub status: &'static str,
    pub action: &'static str,
    pub to: Assignment,
}

const OPENINGS: [(SimRole, DisputeFlow, &[Assignment]); 4] = [
    (SimRole::Issuer, DisputeFlow::Collaboration, &[AwaitDisputeResponse, AwaitPreArbResponse, AwaitAcknowledgement]),
    (SimRole::Issuer, DisputeFlow::Allocation, &[AwaitPreArb, AwaitArbFiling]),
    (SimRole::Acquirer, DisputeFlow::Collaboration, &[Unopened, AwaitPreArb, AwaitArbFiling]),
    (SimRole::Acquirer, DisputeFlow::Allocation, &[Unopened, AwaitPreArbResponse, AwaitAcknowledgement]),
];

const MOVES: [(Assignment, QueueType, &str, &str, Assignment); 21] = [
    (Unopened, Disputes, "Dispute Received", "CreateDispute", ReviewDispute),
    (ReviewDispute, Recalls, "Dispute Recalled", "RecordRecall", Recalled),
    (AwaitDisputeResponse, Disputes, "Dispute Response - Declined", "RecordResponse", ReviewDisputeResponse),
    (AwaitDisputeResponse, Acceptances, "Dispute Accepted Partial", "RecordResponse", ReviewDisputeResponse),
    (AwaitDisputeResponse, Disputes, "Dispute Accepted Full", "RecordAcceptance", Won),
    (AwaitDisputeResponse, Acceptances, "Dispute Accepted", "RecordAcceptance", Won),
    (ReviewDisputeResponse, Recalls, "Dispute Response Recalled", "UndoResponse", AwaitDisputeResponse),
    (AwaitPreArb, PreFilings, "Pre-Arb Received", "RecordPreArb", ReviewPreArb),
    (AwaitPreArb, PreArbitrations, "Pre-Arb Received", "RecordPreArb", ReviewPreArb),
    (AwaitPreArb, Acceptances, "Liability Accepted", "RecordAcceptance", Won),
    (ReviewPreArb, Recalls, "Pre-Arb Recalled", "UndoPreArb", AwaitPreArb),
    (AwaitPreArbResponse, PreFilings, "Pre-Arb Declined", "RecordPreArbResponse", DecideArbitration),
    (AwaitPreArbResponse, Acceptances, "Pre-Arb Accepted Partial", "RecordPreArbResponse", DecideArbitration),
    (AwaitPreArbResponse, PreArbitrations, "Pre-Arb Accepted in Full", "RecordAcceptance", Won),
    (AwaitPreArbResponse, Acceptances, "Pre-Arb Accepted", "RecordAcceptance", Won),
    (DecideArbitration, Recalls, "Pre-Arb Response Recalled", "UndoPreArbResponse", AwaitPreArbResponse),
    (AwaitArbFiling, Arbitrations, "Arbitration Filed", "RecordFiling", AwaitAcknowledgement),
    (AwaitArbFiling, Acceptances, "Liability Accepted", "RecordAcceptance", Won),
    (AwaitAcknowledgement, Arbitrations, "Arbitration Acknowledged", "RecordAcknowledgement", AwaitRuling),
    (AwaitAcknowledgement, Arbitrations, "Arbitration Rejected", "RecordRuling", ReviewRuling),
    (AwaitRuling, Arbitrations, "Arbitration Decision Issued", "RecordRuling", ReviewRuling),
];

/// Items that are attached for a person to see, and move nothing.
const NOTICES: [(QueueType, &str); 3] =
    [(PreCompliances, "Pre-Compliance Received"), (Compliances, "Compliance Filed"), (Rejects, "Rejected")];
const NOTICE_SHARE: f64 = 0.08;
/// No run of moves that ends by itself is longer than this.
const LOOK_AHEAD: usize = 4;

/// Tells stories that keep to the chosen roles and queue types.
pub struct Teller {
    openings: Vec<StoryStart>,
    queues: Vec<QueueType>,
}

impl Teller {
    /// No roles means both, and no queue types means all.
    pub fn new(roles: &[SimRole], queues: &[QueueType]) -> Self {
        let queues = if queues.is_empty() { QueueType::value_variants() } else { queues };
        let mut teller = Self { openings: Vec::new(), queues: queues.to_vec() };
        teller.openings = OPENINGS
            .iter()
            .filter(|(role, ..)| roles.is_empty() || roles.contains(role))
            .flat_map(|&(role, flow, places)| places.iter().map(move |&at| StoryStart { role, flow, at }))
            .filter(|opening| teller.moves(opening.at).chain(teller.notices(opening.at)).next().is_some())
            .collect();
        teller
    }

    /// At most `length` steps. `None` if nothing can begin on the chosen queue types.
    pub fn story(&self, length: usize, rng: &mut Rng) -> Option<(StoryStart, Vec<StoryStep>)> {
        let opening = *rng.choice(&self.openings)?;
        let mut steps: Vec<StoryStep> = Vec::new();
        for later in (0..length).rev() {
            let at = steps.last().map_or(opening.at, |step| step.to);
            let Some(step) = self.next_step(at, later, rng) else { break };
            steps.push(step);
        }
        Some((opening, steps))
    }

    /// A step that no rule expects: before a ruling, nothing else moves a dispute.
    pub fn surprise(&self, rng: &mut Rng) -> Option<(StoryStart, Vec<StoryStep>)> {
        let opening = StoryStart { at: AwaitRuling, ..*rng.choice(&self.openings)? };
        let queues = self.queues.iter().filter(|&queue| NOTICES.iter().all(|notice| notice.0 != *queue));
        let queue = *rng.choice(queues.collect::<Vec<_>>())?;
        let step = StoryStep { from: AwaitRuling, queue, status: "Under Review", action: "", to: AwaitRuling };
        Some((opening, vec![step]))
    }

    /// Prefers a move that leaves room for `later` more.
    fn next_step(&self, at: Assignment, later: usize, rng: &mut Rng) -> Option<StoryStep> {
        let notice = rng.choice(self.notices(at).collect::<Vec<_>>());
        if notice.is_some() && rng.f64() < NOTICE_SHARE {
            return notice;
        }
        let lasting: Vec<_> = self.moves(at).filter(|step| self.lasts(step.to, later.min(LOOK_AHEAD))).collect();
        rng.choice(lasting).or_else(|| rng.choice(self.moves(at).collect::<Vec<_>>())).or(notice)
    }

    fn lasts(&self, at: Assignment, moves: usize) -> bool {
        moves == 0 || self.moves(at).any(|step| self.lasts(step.to, moves - 1))
    }

    fn moves(&self, at: Assignment) -> impl Iterator<Item = StoryStep> {
        let steps =
            MOVES.iter().map(|&(from, queue, status, action, to)| StoryStep { from, queue, status, action, to });
        steps.filter(move |step| step.from == at && self.queues.contains(&step.queue))
    }

    fn notices(&self, at: Assignment) -> impl Iterator<Item = StoryStep> {
        let steps =
            NOTICES.iter().map(move |&(queue, status)| StoryStep { from: at, queue, status, action: "Attach", to: at });
        steps.filter(move |step| at != Unopened && self.queues.contains(&step.queue))
    }
}
