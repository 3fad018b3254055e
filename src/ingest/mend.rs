//! Queueing a rejected row of a file, as an operator has mended it.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{progress::Ingestion, rows::required};
use crate::{
    config::Config,
    engine::{Destination, EngineTx, NewRecord},
    files::fold,
    flows::rejects,
    listeners::identity::Sources,
    model::*,
    store::Tx,
};

pub struct MendedRow {
    pub to: Destination,
    pub record: NewRecord,
    pub old: Value,
    pub new: Value,
}

/// Refuses a row that the listener would reject again.
pub async fn work_out(tx: &mut Tx, config: &Arc<Config>, id: CaseId, line: i64, typed: &str) -> Result<MendedRow> {
    ensure!(id.kind == CaseKind::Ingest, "{id} is not an ingestion case");
    let case = Ingestion::read(tx, id).await?;
    let whole_file = format!("`batchq case rejects {id}` writes the rejected rows to a file, to mend and send again");
    ensure!(case.progress.process_type.is_none(), "{id} loads through a flow, which takes whole files; {whole_file}");
    ensure!(case.status == CaseStatus::Completed, "{id} is {}; a row can be mended once it has completed", case.status);
    let row = rejects::whole(tx, id, Some(line))
        .await?
        .pop()
        .with_context(|| format!("{id} has not rejected line {line}"))?;
    if let Some(record) = row.mended_as {
        bail!("line {line} of {id} has been mended already, as record {record}");
    }
    ensure!(row.reject.reason != ERASED, "line {line} of {id} has been erased");
    if let Some(at) = row.exported_at {
        let at = at.brief(tx.now(), config.timezone);
        bail!("line {line} of {id} was exported at {at}, and may have been sent again; mend it in that file");
    }
    let old = row.fields.with_context(|| format!("line {line} of {id} is not kept whole; {whole_file}"))?;
    JsonSize::of(typed).check().context("the row is refused")?;
    let mut new: Value = serde_json::from_str(typed).map_err(|error| anyhow!("the row is not JSON: {error}"))?;
    unmask(&mut new, &old)?;
    let is_masked = |queue| config.queue(queue).mask;
    let listener = case.progress.listener_in(config, &Sources::read(tx, config).await?)?;
    if !listener.common.queue.as_ref().is_some_and(is_masked) {
        refuse_stray_masks(&new, &old)?;
    }
    let fields = new.as_object().context(r#"the row must be a JSON object, such as {"id": "7"}"#)?;
    let value = |column: &str| {
        let found = fields.iter().find(|(name, _)| fold(name) == fold(column)).map(|(_, value)| value);
        found.filter(|value| !value.is_null() && !value.as_str().is_some_and(|text| text.trim().is_empty()))
    };
    if let Some(column) = required(&listener).into_iter().find(|column| value(column).is_none()) {
        bail!("{column} has no value, and needs one");
    }
    let key = listener.common.key.as_deref().map(|column| {
        let key = value(column).and_then(key_text).map(|key| key.trim().to_owned());
        key.with_context(|| format!("{column} is the key, and must be text or a number"))
    });
    let provenance = Some(Provenance::new(TraceKind::File, &row.reject.file).at_line(line));
    let record = NewRecord { provenance, ..NewRecord::new(key.transpose()?, new.to_string()) };
    record.check()?;
    let queue = listener.common.queue.clone().context("the listener no longer has a queue")?;
    let to = Destination { case: Some(id), ..Destination::messages(config, queue, "") };
    Ok(MendedRow { to, record, old, new })
}

impl MendedRow {
    pub async fn queue(self, tx: &mut EngineTx, id: CaseId, line: i64, by: &str) -> Result<RecordId> {
        let to = Destination { by: Some(by.into()), ..self.to };
        let record = tx.enqueue(&to, vec![self.record]).await?.pop().context("the row was not queued")?;
        ensure!(
            rejects::mark_mended(tx, id, line, record).await?,
            "line {line} of {id} has been mended or exported meanwhile"
        );
        Ok(record)
    }
}
