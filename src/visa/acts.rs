//! A person's moves on a dispute, and taking one back.

use anyhow::{Context, Result, bail};

use super::{
    VisaTables,
    disputes::{self, EXCUSED, Stood, StoredDispute},
    item::days_after,
    levels,
    moves::Moves,
    resume::follow,
    rules::{ResumeRule, VisaRules},
};
use crate::{
    config::Config,
    engine::EngineTx,
    model::{DAY, Dispute, DisputeDetail, DisputeKey, Move, Subject, Time, counted},
    store::{self, Lock, Tx, audit},
};

/// No table needs a row for these two.
const LAPSE: &str = "RecordLapse";
const UNDO: &str = "Undo";

/// The moves that are open to a person, leaving out those that would change nothing. `None` is [`LAPSE`], for a
/// time limit that has run out where the next move is the other side's.
fn open<'a>(config: &Config, rules: &'a VisaRules, stored: &StoredDispute, now: Time) -> Vec<Option<&'a ResumeRule>> {
    let StoredDispute { dispute, escalated, .. } = stored;
    let acts = rules.acts(dispute.key.role, dispute.condition.as_deref(), &dispute.assignment);
    let mut acts =
        Vec::from_iter(acts.filter(|rule| rule.next.is_some() || rule.flag != Some(dispute.flagged)).map(Some));
    let limits =
        levels::limits(config, &dispute.assignment, dispute.assigned_at).into_iter().filter(|_| *escalated != EXCUSED);
    let has_lapsed = limits.chain([dispute.respond_by]).flatten().any(|limit| limit <= now + DAY);
    if has_lapsed && acts.iter().flatten().all(|rule| rule.next.is_none()) {
        acts.push(None);
    }
    acts
}

fn name(act: Option<&ResumeRule>) -> &str {
    act.map_or(LAPSE, |rule| &rule.action)
}

pub(super) fn names(config: &Config, rules: &VisaRules, stored: &StoredDispute, now: Time) -> Vec<String> {
    open(config, rules, stored, now).into_iter().map(|act| name(act).into()).collect()
}

pub async fn detail(tx: &mut Tx, config: &Config, tables: &VisaTables, key: DisputeKey) -> Result<DisputeDetail> {
    let stored = disputes::one(tx, key).await?;
    let history = disputes::history(tx, key).await?;
    let actions = tables.rules().map(|rules| names(config, &rules, &stored, tx.now())).unwrap_or_default();
    let dispute = stored.dispute;
    let notes = audit::notes(tx, Subject::Dispute(key)).await?;
    let [goal, deadline] = levels::limits(config, &dispute.assignment, dispute.assigned_at);
    Ok(DisputeDetail { dispute, history, actions, goal, deadline, notes })
}

/// A move that has been worked out, and not yet recorded.
pub struct PlannedMove {
    before: StoredDispute,
    after: Dispute,
    escalated: Option<i64>,
    pub line: Move,
}

impl PlannedMove {
    /// To record it, hold [`PlannedMove::lock`] from before this.
    pub async fn new(tx: &mut Tx, config: &Config, tables: &VisaTables, key: DisputeKey, action: &str) -> Result<Self> {
        let rules = tables.rules()?;
        let before = disputes::one(tx, key).await?;
        let now = tx.now();
        let letters =
            |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").replace("arbitration", "arb");
        let acts = open(config, &rules, &before, now);
        let Some(act) = acts.iter().find(|act| letters(name(**act)) == letters(action)) else {
            let open = names(config, &rules, &before, now).join(" or ");
            let advice = if acts.is_empty() { "it has no move for a person".into() } else { format!("choose {open}") };
            let at = &before.dispute.assignment;
            bail!("{action} is not possible while dispute {} is at {at}; {advice}", key.visa_case_number);
        };
        let mut after = before.dispute.clone();
        let Some(rule) = act else {
            (after.respond_by, after.updated_at) = (None, now);
            return Ok(Self::own(LAPSE, before, after, EXCUSED));
        };
        let line = follow(rule, &mut after, rule.days.map(|days| days_after(now, days)), now);
        Ok(Self { before, after, escalated: None, line })
    }

    fn own(action: &str, before: StoredDispute, after: Dispute, escalated: i64) -> Self {
        let line = Move::new(action, before.dispute.assignment.clone(), after.assignment.clone(), after.updated_at);
        Self { before, after, escalated: Some(escalated), line }
    }

    pub async fn lock(tx: &mut Tx) -> store::Result<()> {
        disputes::lock(tx, Lock::Exclusive).await
    }

    /// How long the dispute's history is. Whatever changes a dispute adds to that.
    pub async fn moves(tx: &mut Tx, key: DisputeKey) -> Result<i64> {
        Ok(disputes::one(tx, key).await?.moves)
    }

    /// Adds it to the history, and tells the outcomes queue.
    pub async fn record(self, tx: &mut EngineTx, config: &Config, by: &str, reason: Option<&str>) -> Result<Move> {
        let Self { before, after, escalated, line } = self;
        let key = after.key;
        let number = before.moves + 1;
        let line = Move { by: Some(by.into()), reason: reason.map(Into::into), ..line };
        let Dispute { assigned_at, respond_by, flagged, flag_reason, .. } = before.dispute.clone();
        let stood = Stood { assigned_at, respond_by, flagged, flag_reason, escalated: before.escalated };
        let outcomes =
            config.visa.values().filter(|visa| visa.role == key.role).find_map(|visa| visa.outcomes.as_ref());
        let mut moves = Moves::new([(key, before)].into(), outcomes);
        moves.add(after, line.clone());
        escalated.inspect(|escalated| moves.set_escalated(key, *escalated));
        moves.write(tx, config).await?;
        disputes::keep_stood(tx, key, number, &stood).await?;
        Ok(line)
    }
}

/// What would take a person's last move back; that move; and what the person should know.
pub async fn undoing(tx: &mut Tx, key: DisputeKey) -> Result<(PlannedMove, Move, Vec<String>)> {
    let before = disputes::one(tx, key).await?;
    let history = disputes::history(tx, key).await?;
    let number = key.visa_case_number;
    let last = history.iter().rposition(|line| line.by.is_some()).filter(|at| history[*at].action != UNDO);
    let at = last.with_context(|| format!("dispute {number} has no move of a person's that is left to undo"))?;
    let wrong = &history[at];
    let later = &history[at + 1..];
    if let Some(moved) = later.iter().find(|line| line.to != wrong.to) {
        bail!("{} cannot be undone: Visa has since moved dispute {number} to {}", wrong.action, moved.to);
    }
    let mut after = before.dispute.clone();
    let mut warnings = Vec::new();
    let stood = disputes::stood(tx, key, at + 1).await?.unwrap_or_else(|| {
        let lost = "its date to respond by was not kept through an undo; look it up in VROL";
        warnings.push(format!("An earlier release recorded the move, so {lost}."));
        Stood { assigned_at: wrong.at, respond_by: None, flagged: true, flag_reason: Some(lost.into()), escalated: 0 }
    });
    after.assignment = wrong.from.clone().context("the move has no start")?;
    after.assigned_at = stood.assigned_at;
    after.respond_by = stood.respond_by;
    after.updated_at = tx.now();
    if later.is_empty() || !after.flagged {
        (after.flagged, after.flag_reason) = (stood.flagged, stood.flag_reason);
    }
    if !later.is_empty() {
        let items = counted(later.len() as i64, "item");
        warnings.push(format!("{items} came from Visa after it, and will not be applied again."));
    }
    Ok((PlannedMove::own(UNDO, before, after, stood.escalated), wrong.clone(), warnings))
}
