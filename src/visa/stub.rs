//! Visa as a scenario has it: each queue gives the items that were delivered to it, until they are marked.

use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{VisaEndpoint, item::FORMATS, reply::SUCCESS};
use crate::{
    model::{StubName, locked},
    sandbox::{self, Stub, StubFailure},
};

pub fn name(connection: &str) -> StubName {
    StubName::of("visa", connection)
}

/// The status and the body of the reply to a call with this `RequestData`.
pub(super) fn call(
    stub: &Stub,
    connection: &VisaEndpoint,
    operation: &str,
    data: &Value,
) -> Result<(StatusCode, Value), StubFailure> {
    let reply = stub.call(json!({ "operation": operation, "body": data })).unwrap_or_default();
    if let Some(status) = reply.http_status().and_then(|status| StatusCode::from_u16(status).ok()) {
        return Ok((status, reply.result));
    }
    reply.into_result()?;
    let mut items = Vec::new();
    if let Some(sandbox) = sandbox::current() {
        let mut inboxes = locked(&sandbox.inboxes);
        let marked = data["BatchQueueItemSID"].as_array().into_iter().flatten();
        let marked = Vec::from_iter(marked.map(Value::to_string));
        for queue_type in &connection.settings.queues {
            let waiting = &mut inboxes.entry(connection.schedule(queue_type).to_string()).or_default().waiting;
            waiting.retain(|item| !marked.contains(&item.content["BatchQueueItemSID"].to_string().replace('"', "")));
            if data["BatchQueueType"] == **queue_type && data["PageNum"] == 1 {
                items.extend(waiting.iter().map(|item| item.content.clone()));
            }
        }
    }
    let page = json!({ "PageInfo": { "TotalPages": usize::from(!items.is_empty()) }, "Queue": { FORMATS[0]: items } });
    Ok((StatusCode::OK, json!({ "Status": [{ "Code": SUCCESS }], "ResponseData": page })))
}
