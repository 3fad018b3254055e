//! A request's body. It is read once the node has room for it, and its sender waits until then.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use hyper::{
    StatusCode,
    body::{Body, Incoming},
};
use serde_json::{Value, value::RawValue};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::timeout,
};

use super::answer::{HttpAnswer, not_now, refusal};
use crate::model::{Excess, check_structure, decode};

const MAX_BYTES: usize = 4 << 20;
const MAX_ITEMS: usize = 10_000;
/// Such a body is read before it asks for room, so no slow sender can hold it up.
const SMALL_BYTES: usize = 16 << 10;
/// What an item takes beside its text.
const ITEM_BYTES: usize = 96;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Many clients give a connection up once it has taken nothing for 30 seconds.
const ROOM_TIMEOUT: Duration = Duration::from_secs(20);

/// In bytes, for all the node's listeners together.
static SMALL: Semaphore = Semaphore::const_new(8 << 20);
static LARGE: Semaphore = Semaphore::const_new(24 << 20);
/// What one listener may have of the room for large bodies, so that an open one cannot starve another.
pub const SHARE_BYTES: usize = 16 << 20;
/// Parsing takes many times a body's size, so large ones take turns.
static PARSING: Semaphore = Semaphore::const_new(1);

/// It is held until the request's records have committed.
pub struct Room {
    _of_share: Option<OwnedSemaphorePermit>,
    _of_node: SemaphorePermit<'static>,
}

impl Room {
    async fn wait(bytes: usize, share: &Arc<Semaphore>) -> Result<Self, HttpAnswer> {
        // The shortest item is `{},`.
        let cost = (bytes + (bytes / 3).min(MAX_ITEMS) * ITEM_BYTES) as u32;
        let room = async {
            if bytes <= SMALL_BYTES {
                return Some(Self { _of_share: None, _of_node: SMALL.acquire_many(cost).await.ok()? });
            }
            let of_share = share.clone().acquire_many_owned(cost).await.ok()?;
            Some(Self { _of_share: Some(of_share), _of_node: LARGE.acquire_many(cost).await.ok()? })
        };
        timeout(ROOM_TIMEOUT, room).await.ok().flatten().ok_or_else(|| not_now("too much is arriving at once"))
    }
}

pub async fn read(mut body: Incoming, share: &Arc<Semaphore>) -> Result<(Vec<u8>, Room), HttpAnswer> {
    let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have {} MiB", MAX_BYTES >> 20));
    let declared = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let mut bytes = Vec::new();
    if declared.is_none_or(|size| size <= SMALL_BYTES) && fill(&mut bytes, &mut body, SMALL_BYTES).await? {
        return Room::wait(bytes.len(), share).await.map(|room| (bytes, room));
    }
    let expected = declared.unwrap_or(MAX_BYTES);
    if expected > MAX_BYTES {
        return Err(too_large());
    }
    let room = Room::wait(expected, share).await?;
    bytes.reserve_exact(expected.saturating_sub(bytes.len()));
    if fill(&mut bytes, &mut body, MAX_BYTES).await? { Ok((bytes, room)) } else { Err(too_large()) }
}

/// False if the body goes on past `limit`.
async fn fill(bytes: &mut Vec<u8>, body: &mut Incoming, limit: usize) -> Result<bool, HttpAnswer> {
    let fill = async {
        while bytes.len() <= limit {
            let Some(frame) = body.frame().await else { return Ok(true) };
            let frame = frame.map_err(|_| refusal(StatusCode::BAD_REQUEST, "the body was cut off"))?;
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        Ok(false)
    };
    let late = |_| {
        refusal(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive in {} seconds", BODY_TIMEOUT.as_secs()))
    };
    timeout(BODY_TIMEOUT, fill).await.map_err(late)?
}

/// Runs the work on a body of this size where it keeps no other request, and no heartbeat, waiting.
pub async fn in_turn<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, HttpAnswer> + Send + 'static,
) -> Result<T, HttpAnswer> {
    if bytes <= SMALL_BYTES {
        return work();
    }
    let turn = PARSING.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    done.map_err(|_| not_now("this listener is closing"))?
}

/// Each payload's text, and whether they came as an array. Only one item at a time is parsed.
pub fn payloads(body: &[u8], charset: Option<&str>) -> Result<(Vec<String>, bool), HttpAnswer> {
    let bad = |why: String| refusal(StatusCode::BAD_REQUEST, why);
    let not_json = |error| bad(format!("the body is not JSON: {error}"));
    let text = decode(body, charset).exact();
    let text =
        text.map_err(|error| bad(format!("the body {error}; send UTF-8, or name its charset in Content-Type")))?;
    let is_array = text.trim_ascii_start().starts_with('[');
    let items: Vec<&RawValue> = match is_array {
        true => serde_json::from_str(&text).map_err(not_json)?,
        false => vec![serde_json::from_str(&text).map_err(not_json)?],
    };
    if items.len() > MAX_ITEMS {
        return Err(refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("an array may have {MAX_ITEMS} items")));
    }
    match items.iter().position(|item| !item.get().starts_with('{')) {
        Some(at) if is_array => return Err(bad(format!("item {} is not an object", at + 1))),
        None if !items.is_empty() => {}
        _ => return Err(bad("the body must be a JSON object, or an array of at least one".into())),
    }
    let payload = |(item, number): (&&RawValue, usize)| {
        check_structure(item.get()).map_err(|excess| {
            let status = if excess == Excess::Depth { StatusCode::BAD_REQUEST } else { StatusCode::PAYLOAD_TOO_LARGE };
            refusal(status, if items.len() > 1 { format!("item {number}: {excess}") } else { excess.to_string() })
        })?;
        let mut payload = serde_json::from_str::<Value>(item.get()).map_err(not_json)?.to_string();
        payload.shrink_to_fit();
        Ok(payload)
    };
    Ok((items.iter().zip(1..).map(payload).collect::<Result<_, _>>()?, is_array))
}
