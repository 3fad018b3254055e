//! `file try`: reads a file as a listener or a flow would, and loads nothing.

use std::{path::Path, sync::Arc};

use anyhow::Result;

use super::{listener::FileListener, rows};
use crate::{
    config::Config,
    engine::Work,
    files::{Columns, FileRow, FileTable, Input, Others},
    flows::{Flows, read_through},
    model::{FileFormat, FileTrial},
};

/// The settings that are `given` come before those of the listener and the flow.
pub async fn try_file(
    config: &Arc<Config>,
    flows: &Flows,
    work: &mut Work,
    file: &Path,
    [listener, flow]: [Option<&str>; 2],
    given: &FileFormat,
) -> Result<FileTrial> {
    let listener = listener.map(|name| FileListener::named(config, name)).transpose()?;
    let mut input = Input::at(file);
    if let Some(listener) = &listener {
        input = listener.opened([Ok(input)].into_iter(), work.db().now())?.remove(0);
    }
    let listeners = listener.as_ref().map(|listener| listener.settings.format.clone()).unwrap_or_default();
    let (format, shown) = (given.or(&listeners), |row: &FileRow| Some(row.to_object().into()));
    Ok(match (flow.or(listener.as_ref().and_then(|listener| listener.settings.flow.as_deref())), &listener) {
        (Some(flow), _) => flows.try_file(work, flow, &input, [given, &listeners]).await?,
        (None, Some(listener)) => {
            let required = rows::required(listener);
            let key = listener.common.key.as_deref();
            let table = rows::open(listener, &input, &format).and_then(|mut table| table.columns().map(|_| table));
            read_through(table, |row| rows::key(row, &required, key).map(|_| shown(row)))
        }
        (None, None) => {
            let columns = Columns { required: &[], optional: &[], others: Others::Keep };
            read_through(FileTable::of(&input, &format, &columns), |row| Ok(shown(row)))
        }
    })
}
