//! `erase`: taking one customer out of finished work and history.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};

use super::context::ActionContext;
use crate::{
    cases::search,
    engine::{
        EngineTx,
        maintenance::erase::{self, Belongings},
    },
    flows, handlers,
    model::{CaseKind, Done, Erasure, Plan, SearchValue, Seen, Subject, Time, mask_cards},
    service::{Service, approvals},
    store::{acting, audit},
    visa,
};

/// It reads every payload, and the whole audit log.
const SCAN_LIMIT: Duration = Duration::from_secs(3600);

struct Matches<'a> {
    typed: &'a str,
    value: SearchValue,
    belongings: Belongings,
    mentions: Vec<Subject>,
}

/// The title goes in the audit log, so the value is only in the details.
pub async fn plan(service: &Service, mut plan: Plan, value: String) -> Result<Plan> {
    let (erasure, records) = trial(service, &value).await?;
    plan.basis.history_lines = Some(erasure.history);
    plan.details = vec![format!("They are those of {}.", mask_cards(value.trim())), "It cannot be undone.".into()];
    plan.warnings = erasure.warnings();
    Ok(Plan { title: format!("Erase {}", erasure.in_words()), records, asks: true, is_final: true, ..plan })
}

/// It is done, and rolled back.
pub async fn trial(service: &Service, value: &str) -> Result<(Erasure, Vec<Seen>)> {
    service.permit()?;
    let found = acting(find(service, value)).await?;
    let mut tx = EngineTx::begin(&service.db).await?;
    let (mut erasure, records, gone) = delete(&mut tx, &found, service.db.now()).await?;
    erasure.history += redact(&mut tx, &found.value, gone).await?;
    tx.roll_back().await?;
    Ok((erasure, records))
}

pub async fn perform(context: ActionContext<'_>, value: String) -> Result<Done> {
    let found = find(context.service, &value).await?;
    let mut tx = context.begin().await?;
    // What has finished since the plan was not shown.
    let (mut erasure, _, gone) = delete(&mut tx, &found, context.plan.basis.made_at).await?;
    // The reasons given for this erasure may have the value too. They came after the plan, so they are not counted.
    let entry = context.log(&mut tx, "erase", "a customer", &format!("Erased {}", erasure.work())).await?;
    let approval = context.token.map(|token| token.id);
    audit::redact_reasons(&mut tx, &found.value, entry, approval).await?;
    if approval.is_some() {
        approvals::redact(&mut tx, &found.value, approval).await?;
    }
    erasure.history += redact(&mut tx, &found.value, gone).await?;
    ensure!(
        context.plan.basis.history_lines.is_none_or(|shown| erasure.history <= shown),
        "nothing was changed: more has been written about this customer since this was shown; look at it again"
    );
    tx.commit().await?;
    context.service.db.empty_wal().await?;
    let result =
        if erasure.is_empty() { "There was nothing to erase".into() } else { format!("Erased {}", erasure.in_words()) };
    let message = [vec![format!("{result}.")], erasure.warnings()].concat().join("\n");
    Ok(Done { erasure: Some(erasure), ..Done::saying(message) })
}

async fn find<'a>(service: &Service, typed: &'a str) -> Result<Matches<'a>> {
    let value = SearchValue::new(typed).context("give a key, or the value of a case type's search field")?;
    let config = &service.config;
    let mut tx = service.db.read().await?;
    tx.limit_statements(SCAN_LIMIT).await?;
    let (named, cases) = search::anywhere(&mut tx, config, &value).await?;
    let mut belongings = Belongings { cases: named.into_iter().collect(), ..Belongings::default() };
    // A record with such a field is about the same customer, whichever queue it is in.
    let fields = Vec::from_iter(config.cases.values().flat_map(|case| case.search.iter().cloned()));
    let mut records = BTreeSet::new();
    erase::each_payload(&mut tx, &value, |(id, payload)| {
        if serde_json::from_str(&payload).is_ok_and(|data| value.is_a_field(&data, &fields)) {
            belongings.records.insert(id);
        } else if value.is_in(&payload) {
            records.insert(id);
        }
    })
    .await?;
    tx.lift_limit().await?;
    belongings.add_cases(&mut tx, &value).await?;
    for case in belongings.cases.iter().filter(|case| case.kind == CaseKind::User) {
        belongings.records.extend(search::records_behind(&mut tx, config, *case).await?);
    }
    belongings.add_records(&mut tx, &value).await?;
    let cases = cases.into_iter().filter(|case| !belongings.cases.contains(case)).map(Subject::Case);
    let records = records.difference(&belongings.records).copied().map(Subject::Record);
    let proposals = approvals::waiting_with(&mut tx, &value).await?.into_iter().map(Subject::Approval);
    let mentions = cases.chain(records).chain(proposals).collect();
    Ok(Matches { typed, value, belongings, mentions })
}

/// Deletes the work that was finished by then. Gives also its records, and all that is gone.
async fn delete(
    tx: &mut EngineTx,
    found: &Matches<'_>,
    finished_by: Time,
) -> Result<(Erasure, Vec<Seen>, Vec<Subject>)> {
    let erase::Erased { records, cases, mut left } = found.belongings.clone().erase(tx, finished_by).await?;
    tx.limit_statements(SCAN_LIMIT).await?;
    let mut disputes = Vec::new();
    if let Ok(number) = found.typed.parse() {
        let (erased, kept) = visa::erase(tx, number).await?;
        disputes = erased;
        left.extend(kept);
    }
    let ids = Vec::from_iter(records.iter().map(|seen| seen.0));
    handlers::forget_requests(tx, &ids, &cases).await?;
    let (history, with_rejects) = flows::erase(tx, &found.value, &ids).await?;
    let mentions =
        BTreeSet::from_iter(found.mentions.iter().copied().chain(with_rejects.into_iter().map(Subject::Case)));
    let erasure = Erasure {
        records: records.len(),
        cases: cases.len(),
        disputes: disputes.len(),
        history,
        left,
        mentions: mentions.into_iter().collect(),
    };
    let gone = ids.into_iter().map(Subject::Record).chain(cases.into_iter().map(Subject::Case));
    Ok((erasure, records, gone.chain(disputes.into_iter().map(Subject::Dispute)).collect()))
}

async fn redact(tx: &mut EngineTx, value: &SearchValue, gone: Vec<Subject>) -> Result<usize> {
    let audited = audit::erase(tx, value, &gone).await?;
    // A log is no history, and grows between a plan and its approval, so its lines are not counted.
    crate::engine::cluster::log::redact(tx, value).await?;
    approvals::expire(tx).await?;
    Ok(audited + erase::redact_reasons(tx, value).await? + approvals::redact(tx, value, None).await?)
}
