//! Opening subcases, and waiting for them and for other cases.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    case::{End, LoadedCase, Undecided},
    cycles,
    needs::Need,
    session::{CaseSession, Opened},
    stored::{CaseBody, Obstacle, StoredCase, Waiting},
};
use crate::{
    config::{Awaited, Does, OnParentEnd},
    engine::{
        CaseApi, Ending, Failure,
        cases::{AnyCase, places},
    },
    model::{CaseId, CaseKind, CaseStatus},
    store::Json,
};

/// How a case stands that another waits for.
#[derive(Default)]
struct Awaitee {
    has_reached_step: bool,
    awaits_a_case: bool,
    is_cancelled: bool,
    ending: Option<Ending>,
}

impl CaseSession<'_> {
    /// Without `data` of its own, it gets its parent's.
    pub async fn open_subcase(
        &mut self,
        parent: &mut LoadedCase,
        kind: CaseKind,
        name: &str,
        data: Option<Value>,
        on_parent_end: OnParentEnd,
    ) -> Result<CaseId> {
        Need::Subcase(kind, name.into()).require(&self.context.config)?;
        let by = parent.row.id.to_string();
        let outlives_parent = on_parent_end == OnParentEnd::Finish;
        let is_awaited = matches!(parent.step().map(|step| &step.does), Some(Does::Open { parallel: false, .. }));
        let data = data.unwrap_or_else(|| parent.body.data.clone());
        parent.row.progress.has_subcases = true;
        parent.body.last_action = None;
        if kind != CaseKind::User {
            let data = Value::from_iter([("parameters", data)]);
            let subcase = self.context.others.of(kind)?.open(self.tx, name, data, &by).await?;
            places::adopt(self.tx, subcase, parent.row.id, is_awaited, outlives_parent).await?;
            return Ok(subcase);
        }
        let is_shared = matches!(parent.step().map(|step| &step.does), Some(Does::Open { shared: true, .. }));
        let new = self.context.prepare(name, by, data);
        let earlier = match new.key.as_ref().ok().and_then(Option::as_deref) {
            Some(key) => self.look_up(name, &[key]).await.map(|()| self.with_key(name, key))?,
            None => None,
        };
        let is_own = match earlier {
            Some((id, _)) if let Some(case) = self.cases.get(&id) => case.row.progress.parent == Some(parent.row.id),
            Some((id, _)) => places::parent(self.tx, id).await? == Some(parent.row.id),
            None => false,
        };
        // A parent that comes to the step again means to have its work done again.
        let (id, opened) = self.open(name, new, Some(&parent.row), is_own).await?;
        ensure!(
            ![Some(parent.row.id), parent.row.progress.parent].contains(&Some(id)),
            "its key is that of {id}, which would wait for itself"
        );
        if opened != Opened::New && !is_own && !is_shared {
            let why =
                format!("its subcase's key is that of {id}, which it did not open; to share that, set shared = true");
            return Err(Undecided(why).into());
        }
        if let Some(subcase) = self.cases.get_mut(&id).filter(|_| opened == Opened::New) {
            subcase.row.progress.outlives_parent = outlives_parent;
            subcase.row.progress.is_of_approved = parent.is_approved(&self.context.config);
            subcase.row.progress.is_ending = parent.row.progress.is_ending && is_awaited && !outlives_parent;
            let results = parent.body.results.iter().flatten();
            let inherited = results.filter(|name| subcase.body.data.get(*name) == parent.body.data.get(*name));
            subcase.body.results = Some(inherited.cloned().collect());
        }
        Ok(id)
    }

    pub async fn look_at_case(&mut self, case: &mut LoadedCase, id: CaseId, does: &Does) -> Result<End> {
        ensure!(id != case.row.id, "it would wait for itself");
        if let Does::Open { parallel: true, .. } = does {
            case.keep_result(json!({ "case": id }), self.now).map_err(|failure| case.refuse_result(failure))?;
            return Ok(End::done(format!("opened {id}")));
        }
        let is_subcase = matches!(does, Does::Open { .. });
        let wanted = if let Does::WaitFor(Awaited { step, .. }) = does { step.as_ref() } else { None };
        let other = self.awaitee(id, wanted).await?;
        match (wanted, other.ending) {
            (Some(step), _) if other.has_reached_step => Ok(End::done(format!("{id} reached {step}"))),
            (Some(step), Some(_)) => bail!("{id} ended without reaching {step}"),
            (_, None) => {
                if other.awaits_a_case && self.closes_a_cycle(case).await? {
                    case.row.progress.obstacle = Some(Obstacle::Cycle);
                }
                Ok(End::Waits)
            }
            (None, Some(_)) if is_subcase && other.is_cancelled && case.row.progress.is_ending => {
                self.cancel_for_parent(case);
                Ok(End::Waits)
            }
            (None, Some(Ending { result, failure })) => {
                let kept = case.keep_result(result, self.now);
                if let Some(why) = failure.filter(|_| is_subcase) {
                    return Err(Failure::new("subcase-failed", why).into());
                }
                kept.map_err(|failure| case.refuse_result(failure))?;
                Ok(End::done(format!("{id} ended")))
            }
        }
    }

    /// A long line of cases that each wait for the last is not walked, since nothing waits for its newest.
    async fn closes_a_cycle(&mut self, case: &LoadedCase) -> Result<bool> {
        let id = case.row.id;
        let is_awaited = self.linked_to(id).any(|other| other.row.progress.waiting == Waiting::Case(id));
        let is_awaited = is_awaited || places::is_awaited(self.tx, id).await?;
        Ok(is_awaited && !cycles::through(self.tx, self.context, &case.row, &self.cases).await?.is_empty())
    }

    async fn awaitee(&mut self, id: CaseId, step: Option<&String>) -> Result<Awaitee> {
        let of = |row: &StoredCase, body: &CaseBody| Awaitee {
            has_reached_step: step.is_some_and(|step| row.progress.reached.contains(step)),
            awaits_a_case: matches!(row.progress.waiting, Waiting::Case(_)),
            is_cancelled: row.status == CaseStatus::Cancelled,
            ending: Ending::of(row, false).map(|mut ending| {
                ending.result["outcome"] = json!(row.progress.outcome);
                ending.result["data"] = body.data.clone();
                ending
            }),
        };
        if let Some(other) = self.cases.get(&id) {
            return Ok(of(&other.row, &other.body));
        } else if id.kind != CaseKind::User {
            let other = AnyCase::read(self.tx, id).await?;
            let is_cancelled = other.status == CaseStatus::Cancelled;
            let ending = self.context.others.of(id.kind)?.ending(self.tx, other).await?;
            return Ok(Awaitee { is_cancelled, ending, ..Awaitee::default() });
        }
        let (row, Json(body)) =
            places::load(self.tx, [id]).await?.pop().with_context(|| format!("there is no case {id}"))?;
        Ok(of(&row, &body))
    }
}
