//! A configured handler of any kind, as the engine sees it.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    HandlerInput, JudgedAnswer, Setting,
    chain::{Chain, given},
    flow::Feeder,
    gate::enter,
    http::Endpoint,
    jms::Producer,
    kind::HandlerImpl,
    naming::Names,
    sql::Statements,
};
use crate::{
    config::{HandlerConfig, HandlerKind},
    engine::{
        BATCH, Claimed, EngineTx, Failure, Handler, Outcome, Work,
        limits::{CallGate, GroupLimits},
    },
    model::{GROUP_UNKNOWN, QueueName, RecordKind, StubName, mask_json},
    outside::AccessGroups,
    rules::Shape,
    sandbox,
};

/// A record gives its thread up after this, for those of other access groups.
const MAX_LIMIT_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct UsersHandler {
    kind: Arc<dyn HandlerImpl>,
    config: Arc<HandlerConfig>,
    /// What a scenario knows it by.
    name: StubName,
    chain: Chain,
    names: Arc<Names>,
    groups: Arc<AccessGroups>,
    /// For the records that name none of their own.
    group: Option<String>,
    /// Its records may name one.
    has_other_groups: bool,
}

impl UsersHandler {
    pub fn new(groups: &Arc<AccessGroups>, config: &HandlerConfig, name: StubName) -> Self {
        let kind: Arc<dyn HandlerImpl> = match config.kind.clone() {
            HandlerKind::Sql(sql) => Arc::new(Statements::new(sql)),
            HandlerKind::Command(command) => Arc::new(command),
            HandlerKind::Http(http) => Arc::new(Endpoint::new(*http)),
            HandlerKind::Case(case) => Arc::new(case),
            HandlerKind::Mail(mail) => Arc::new(mail),
            HandlerKind::Jms(jms) => Arc::new(Producer::new(*jms)),
            HandlerKind::Flow(name) => Arc::new(Feeder::new(groups.config(), name)),
        };
        let config = Arc::new(config.clone());
        Self {
            kind,
            config,
            name,
            chain: Chain::default(),
            names: Arc::default(),
            groups: groups.clone(),
            group: None,
            has_other_groups: false,
        }
    }

    pub fn in_group(&self, group: Option<&str>) -> Self {
        Self { group: group.map(Into::into), ..self.clone() }
    }

    pub fn with_other_groups(self, has_other_groups: bool) -> Self {
        Self { has_other_groups, ..self }
    }

    /// The access group against whose limits its records count from their claims on.
    pub fn claimed_group(&self) -> Option<GroupLimits> {
        GroupLimits::of(
            self.groups.config(),
            self.group.as_ref().filter(|_| self.uses_limits() && !self.has_other_groups)?,
        )
    }

    /// A case calls nothing, and a flow's calls count for themselves.
    fn uses_limits(&self) -> bool {
        !matches!(self.config.kind, HandlerKind::Case(_) | HandlerKind::Flow(_))
    }

    /// For a flow's step. `None` where no access group's limits can bear on it.
    pub fn gate(&self) -> Option<&CallGate> {
        self.groups.gate(self.group.as_deref()).filter(|_| self.uses_limits())
    }

    pub fn then(self, on_completed: &Option<QueueName>, on_failed: &Option<QueueName>) -> Self {
        Self { chain: Chain { on_completed: on_completed.clone(), on_failed: on_failed.clone() }, ..self }
    }

    /// What it does, after any warnings. `payload` is what is known of its records.
    pub async fn check(&self, payload: Shape) -> Result<String> {
        let HandlerConfig { kind, conditions } = &*self.config;
        let (remark, result) = self.examine().await?;
        let response = if matches!(kind, HandlerKind::Http(_)) { Shape::of(["status"]) } else { Shape::nothing() };
        let before = HandlerInput::shape(payload);
        let after = before.clone().with("result", result).with("response", response);
        let mut warnings: Vec<_> = kind.expressions().into_iter().flat_map(|one| before.lacks(one)).collect();
        warnings.extend(conditions.iter().flat_map(|(_, test)| after.lacks(test)));
        if matches!(kind, HandlerKind::Http(http) if http.json.as_ref().is_some_and(|json| json.varies())) {
            let warning = "its json reads the clock or record.attempt, and every attempt sends the body of the first";
            warnings.push(warning.into());
        }
        Ok(warnings.iter().map(|warning| format!("warning: {warning}. ")).chain([remark]).collect())
    }

    /// What is known of its result.
    pub async fn result_shape(&self) -> Result<Shape> {
        Ok(self.examine().await?.1)
    }

    async fn examine(&self) -> Result<(String, Shape)> {
        let setting = self.setting(None)?;
        if setting.stub().is_some_and(|stub| !stub.has_scratch) {
            return Ok(("is answered by the scenario".into(), Shape::UNKNOWN));
        }
        if self.groups.own().is_offline()
            && let Some(remark) = super::offline::check(setting)?
        {
            return Ok((remark, Shape::UNKNOWN));
        }
        self.kind.check(setting).await
    }

    /// A scenario answers each call by itself.
    fn is_stubbed(&self) -> bool {
        sandbox::is_on() && self.setting(None).is_ok_and(|setting| setting.stub().is_some())
    }

    /// What it would run or send, with card numbers masked.
    pub fn show(&self, input: HandlerInput) -> Result<Value> {
        let mut shown = self.kind.show(self.setting(None)?, input)?;
        mask_json(&mut shown);
        Ok(shown)
    }

    /// For a flow's step: answers the first few inputs, or none if they must come one at a time.
    pub async fn call(&self, work: &mut Work, inputs: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        self.kind.call(Setting { needs_result: true, ..self.setting(None)? }, work, inputs).await
    }

    /// What its conditions, as they are now, make of an earlier answer.
    pub fn judge_again(&self, input: HandlerInput, result: Value, status: Option<u16>) -> Result<JudgedAnswer> {
        Ok(self.setting(None)?.judge(input, JudgedAnswer { outcome: Outcome::COMPLETED, result, status }))
    }

    /// What SQL would do to each, in a transaction that is rolled back.
    pub async fn rehearse(&self, inputs: &[HandlerInput<'_>], limit: Duration) -> Result<Vec<Outcome>> {
        self.kind.rehearse(self.setting(None)?, inputs, limit).await
    }

    fn setting<'a>(&'a self, group: Option<&'a str>) -> Result<Setting<'a>> {
        let groups = &*self.groups;
        let group = group.or(self.group.as_deref());
        Ok(Setting {
            handler: &self.config,
            name: &self.name,
            settings: group.map(|name| groups.group(name)).transpose()?,
            zone: groups.config().zone_of(group),
            needs_result: !self.config.conditions.is_empty() || !self.chain.is_empty(),
            records: &[],
            names: &self.names,
            groups,
            group,
        })
    }
}

#[async_trait]
impl Handler for UsersHandler {
    fn batch_size(&self) -> usize {
        // These have no savepoints, and a condition that fails one record must undo that one alone.
        let undoes_all = matches!(self.config.kind, HandlerKind::Case(_) | HandlerKind::Flow(_));
        if (undoes_all && !self.config.conditions.is_empty()) || self.is_stubbed() {
            return 1;
        }
        // A record that has been claimed is past a stop and a priority, so it should not wait long for a limit.
        let groups = self.kind.called_groups().iter().map(|own| own.as_deref().or(self.group.as_deref()));
        groups.filter_map(|group| self.groups.gate(group)).map(CallGate::burst).fold(self.kind.batch_size(), usize::min)
    }

    fn keeps_own_time(&self) -> bool {
        true
    }

    /// As many as fill the batch, or two where the statements are so quick that it cannot grow.
    fn followers(&self, first: &Claimed, count: usize) -> usize {
        let takes = self.setting(first.access_group.as_deref()).is_ok_and(|setting| self.kind.takes_followers(setting));
        let min = if self.batch_size() == BATCH { 2 } else { 0 };
        if takes && !self.is_stubbed() { (self.batch_size() / count).saturating_sub(1).max(min) } else { 0 }
    }

    fn commits_with_outcomes(&self) -> bool {
        let is_plain = !self.has_other_groups && !sandbox::is_on();
        is_plain && self.setting(None).is_ok_and(|setting| self.kind.commits_with_outcomes(setting))
    }

    async fn handle(&self, work: &mut Work, records: &[Claimed]) -> Result<Vec<Outcome>> {
        let Some(first) = records.first() else { return Ok(Vec::new()) };
        let setting = self.setting(first.access_group.as_deref());
        let mut setting = setting.map_err(|error| Failure::new(GROUP_UNKNOWN, error).for_good())?;
        setting.needs_result |= records.iter().any(|record| record.ticket.kind == RecordKind::Task);
        let is_alike = |record: &&Claimed| record.access_group.as_deref().or(self.group.as_deref()) == setting.group;
        setting.records = &records[..records.iter().take_while(is_alike).count()];
        let is_counted = self.claimed_group().is_some_and(|group| setting.group == Some(&group.name));
        let mut _permits = Vec::new();
        if let Some(gate) = self.groups.gate(setting.group).filter(|_| self.uses_limits() && !is_counted) {
            let entering = enter(gate, setting.records.len(), &first.transcript, || async { Ok(()) });
            let Ok(permits) = timeout(MAX_LIMIT_WAIT, entering).await else {
                return Ok(vec![Outcome::Waits(work.db().now() + MAX_LIMIT_WAIT, gate.waited_for())]);
            };
            _permits = permits?;
            setting.records = &records[.._permits.len()];
        }
        let inputs = Vec::from_iter(setting.records.iter().map(HandlerInput::from));
        let answers = self.kind.call(setting, work, &inputs).await?;
        let mask = self.groups.config().queues.get(&first.ticket.queue).is_some_and(|queue| queue.mask);
        let keep = |(record, JudgedAnswer { outcome, result, .. }): (&Claimed, JudgedAnswer)| {
            let result = (!result.is_null()).then(|| given(result, mask));
            let is_completed = matches!(outcome, Outcome::Completed { .. });
            let refusal = is_completed.then(|| self.chain.refusal(record, result.as_ref())).flatten();
            work.results.extend(result.map(|result| (record.ticket.id, result.into())));
            refusal.map_or(outcome, Outcome::Failed)
        };
        Ok(records.iter().zip(answers).map(keep).collect())
    }

    async fn settled(&self, tx: &mut EngineTx, records: &[Claimed]) -> Result<()> {
        self.chain.pass_on(tx, self.groups.config(), records).await
    }
}
