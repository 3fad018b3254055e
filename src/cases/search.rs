//! Finding cases by their types' `search` fields.

use anyhow::Result;

use super::stored::{CaseBody, CaseProgress};
use crate::{
    config::{Config, HandlerKind},
    engine::{cases::places, records::search},
    model::{CaseId, CaseKind, Direction, Paging, RecordFilter, RecordId, SearchValue, Subject},
    store::{Json, Tx},
};

fn is_named(config: &Config, name: &str, body: Option<&str>, value: &SearchValue) -> bool {
    let fields = config.cases.get(name).map(|case| &case.search).filter(|fields| !fields.is_empty());
    fields.zip(body).is_some_and(|(fields, body)| {
        serde_json::from_str::<CaseBody>(body).is_ok_and(|body| value.is_a_field(&body.data, fields))
    })
}

/// Those that have the value in a search field, the latest of each type first.
pub async fn by_fields(tx: &mut Tx, config: &Config, value: &SearchValue) -> Result<Vec<CaseId>> {
    let mut found = Vec::new();
    for (name, _) in config.cases.iter().filter(|(_, case)| !case.search.is_empty()) {
        places::each_with(tx, Some((CaseKind::User, name.as_str())), value, |(id, _, _, body)| {
            found.extend(is_named(config, name, body.as_deref(), value).then_some(id));
        })
        .await?;
    }
    found.sort_by_key(|id| std::cmp::Reverse(*id));
    Ok(found)
}

/// The same, and then the cases of any kind that have it elsewhere.
pub async fn anywhere(tx: &mut Tx, config: &Config, value: &SearchValue) -> Result<(Vec<CaseId>, Vec<CaseId>)> {
    let mut named = Vec::new();
    let mut mentioned = Vec::new();
    places::each_with(tx, None, value, |(id, name, progress, body)| {
        if id.kind == CaseKind::User && is_named(config, &name, body.as_deref(), value) {
            named.push(id);
        } else if value.is_in(&progress) || body.is_some_and(|body| value.is_in(&body)) {
            mentioned.push(id);
        }
    })
    .await?;
    Ok((named, mentioned))
}

/// The records that opened this case or took actions on it, and those that were sent to its key and did not.
pub async fn records_behind(tx: &mut Tx, config: &Config, id: CaseId) -> Result<Vec<RecordId>> {
    let Some((case, Json(body))) = places::load::<CaseProgress, CaseBody>(tx, [id]).await?.pop() else {
        return Ok(Vec::new());
    };
    let titles = body.history.iter().filter_map(|event| event.by.as_deref()).chain([case.created_by.as_str()]);
    let mut ids = Vec::from_iter(titles.filter_map(record_in).chain(body.taken.iter().map(|taken| taken.record)));
    for (name, queue) in config.queues.iter().filter(|_| case.progress.key.is_some()) {
        let kind = queue.handler.as_ref().map(|handler| &handler.kind);
        if matches!(kind, Some(HandlerKind::Case(handler)) if handler.name == case.name) {
            let filter =
                RecordFilter { queue: Some(name.clone()), key: case.progress.key.clone(), ..RecordFilter::default() };
            ids.extend(search::ids(tx, &filter, Paging::first(usize::MAX, Direction::Ascending)).await?);
        }
    }
    Ok(ids)
}

fn record_in(title: &str) -> Option<RecordId> {
    if let Subject::Record(id) = Subject::opener(title)? { Some(id) } else { None }
}
