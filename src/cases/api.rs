//! What the `case` handler's records do.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{
    context::UserCases,
    data::{changed_fields, within_limits},
    events::{Delivered, its_own},
    session::{CaseSession, Opened},
};
use crate::{
    config::CaseHandler,
    engine::{CaseApi, Claimed, EngineTx, Failure, NewCase, Outcome},
    model::{CaseId, mask_json},
};

#[async_trait]
impl CaseApi for UserCases {
    fn admit(&self, name: &str, data: &Value) -> Result<(), Failure> {
        self.key_of(self.definition(name)?, data).and_then(|_| within_limits(data))
    }

    fn prepare(&self, name: &str, by: String, data: Value) -> NewCase {
        NewCase {
            key: self.definition(name).and_then(|definition| self.key_of(definition, &data)),
            by,
            data,
            provenance: None,
        }
    }

    async fn open(&self, tx: &mut EngineTx, name: &str, all: Vec<NewCase>) -> Result<Vec<Delivered>> {
        let mut session = CaseSession::begin(tx, self).await?;
        let keys = Vec::from_iter(all.iter().filter_map(|new| new.key.as_ref().ok()?.as_deref()));
        session.look_up(name, &keys).await?;
        session.limit_time();
        let mut delivered = Vec::new();
        let mut repeats = Vec::new();
        for new in all {
            let is_known =
                new.key.as_ref().is_ok_and(|key| key.as_ref().is_some_and(|key| session.with_key(name, key).is_some()));
            let sent = is_known.then(|| (new.by.clone(), new.data.clone()));
            let opened = session.open_and_advance(name, new, false).await.map(|(id, opened)| {
                let outcome = match opened {
                    Opened::New => return (Outcome::COMPLETED, Some(id)),
                    Opened::Already => Outcome::Completed { note: Some(format!("{id} was already open")) },
                    Opened::Before => Outcome::Skipped {
                        note: Some(format!("not opened again: {id} has had this key, and has ended")),
                    },
                };
                repeats.extend(sent.map(|(by, data)| Repeated { id, place: delivered.len(), by, data }));
                (outcome, Some(id))
            });
            delivered.push(its_own(opened)?);
        }
        note_repeats(&mut session, repeats, &mut delivered).await?;
        session.finish().await.map(|()| delivered)
    }

    async fn act(
        &self,
        tx: &mut EngineTx,
        handler: &CaseHandler,
        records: Vec<(&Claimed, Value)>,
    ) -> Result<Vec<Delivered>> {
        let mut session = CaseSession::begin(tx, self).await?;
        let delivered = session.act_for(handler, records).await?;
        session.finish().await.map(|()| delivered)
    }
}

/// A case that has been sent again.
struct Repeated {
    id: CaseId,
    /// Among the outcomes.
    place: usize,
    by: String,
    data: Value,
}

/// Says which fields differ. The history has it too, since a flow's row has no record of its own.
async fn note_repeats(
    session: &mut CaseSession<'_>,
    repeats: Vec<Repeated>,
    delivered: &mut [Delivered],
) -> Result<()> {
    let ids = Vec::from_iter(repeats.iter().map(|repeat| repeat.id));
    let mut loaded = 0;
    for (number, Repeated { id, place, by, mut data }) in repeats.into_iter().enumerate() {
        if number == loaded {
            session.flush().await?;
            loaded += session.load_some(&ids[number..]).await?;
        }
        let Some(case) = session.cases.get_mut(&id) else { continue };
        if case.definition.mask {
            mask_json(&mut data);
        }
        let mut others = changed_fields(&case.body.data, &data);
        others.retain(|name| data.get(name).is_some());
        let remark =
            if others.is_empty() { String::new() } else { format!("; it came with another {}", others.join(", ")) };
        if case.row.status.is_resolved() || !remark.is_empty() {
            case.note(session.now, format!("came again, and was not opened twice{remark}"), Some(&by));
        }
        if let Outcome::Completed { note: Some(note) } | Outcome::Skipped { note: Some(note) } = &mut delivered[place].0
        {
            *note += &remark;
        }
    }
    Ok(())
}
