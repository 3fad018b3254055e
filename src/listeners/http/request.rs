//! One request to an `http` listener: who may send it, what it may hold, and its answer.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::{Body, Incoming},
    header::{AUTHORIZATION, CONTENT_ENCODING},
};
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::{
    sync::{Semaphore, SemaphorePermit, mpsc, oneshot},
    time::timeout,
};

use super::id;
use crate::{
    config::HookConfig,
    listeners::source::{Parcel, TOO_LARGE, Taken, digest, from_hex},
    model::{RecordId, Zone, decode, storable},
    outside::{filled, http::charset},
};

const MOST_BYTES: usize = 4 << 20;
const MOST_ITEMS: usize = 10_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Door {
    pub config: HookConfig,
    folder: PathBuf,
    zone: Zone,
    posted: mpsc::Sender<Posted>,
    refusals: Mutex<Option<(i64, String)>>,
    /// For the bytes of the bodies that it holds. Each has its own, so that an open one cannot starve another.
    room: Semaphore,
}

pub struct Posted {
    pub parcel: Parcel,
    pub bytes: usize,
    pub answer: oneshot::Sender<Taken>,
}

pub type Answer = (StatusCode, Value);

pub fn refusal(status: StatusCode, why: impl AsRef<str>) -> Answer {
    (status, json!({ "error": storable(why.as_ref()) }))
}

fn not_now(why: &str) -> Answer {
    refusal(StatusCode::SERVICE_UNAVAILABLE, format!("{why}; send it again later, with the same Idempotency-Key"))
}

/// The token and the HMAC's secret.
pub fn secrets(config: &HookConfig, folder: &Path) -> Result<[Option<String>; 2]> {
    let [token, secret] = [config.token(), config.hmac.clone().map(|hmac| hmac.secret)]
        .map(|it| it.map(|it| filled(&it, folder)).transpose());
    Ok([token?, secret?])
}

fn signed(secret: &str, bytes: &[u8]) -> Option<Hmac<Sha256>> {
    Some(Hmac::new_from_slice(secret.as_bytes()).ok()?.chain_update(bytes))
}

/// Their digests are compared, so the time that it takes tells nothing of the token.
fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && digest([given.trim()]) == digest([token.trim()])
    })
}

/// In hex or base64, with or without `sha256=` before it.
fn is_signature(given: &str, secret: &str, body: &[u8]) -> bool {
    let given = given.trim().trim_start_matches("sha256=");
    let given: Option<Vec<u8>> = if given.len() == 64 { from_hex(given) } else { BASE64_STANDARD.decode(given).ok() };
    given.zip(signed(secret, body)).is_some_and(|(given, wanted)| wanted.verify_slice(&given).is_ok())
}

async fn read(mut body: Incoming, free: &Semaphore) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Answer> {
    let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have {} MiB", MOST_BYTES >> 20));
    let (mut bytes, mut room) = (Vec::new(), Vec::<SemaphorePermit>::new());
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    while let Some(frame) = body.frame().await {
        let data = frame
            .map_err(|_| refusal(StatusCode::BAD_REQUEST, "the body was cut off"))?
            .into_data()
            .unwrap_or_default();
        if bytes.len() + data.len() > MOST_BYTES {
            return Err(too_large());
        }
        let more = free.try_acquire_many(data.len() as u32).map_err(|_| not_now("too much is arriving at once"))?;
        match room.first_mut() {
            Some(room) => room.merge(more),
            None => room.push(more),
        }
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, room))
}

/// The payloads, and whether they came as an array.
fn payloads(body: &[u8], charset: Option<&str>) -> Result<(Vec<Value>, bool), Answer> {
    let bad = |why: String| refusal(StatusCode::BAD_REQUEST, why);
    let text = decode(body, charset).exact();
    let text =
        text.map_err(|error| bad(format!("the body {error}; send UTF-8, or name its charset in Content-Type")))?;
    match serde_json::from_str(&text).map_err(|error| bad(format!("the body is not JSON: {error}")))? {
        Value::Array(items) if items.len() > MOST_ITEMS => {
            Err(refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("an array may have {MOST_ITEMS} items")))
        }
        Value::Array(items) if let Some(at) = items.iter().position(|item| !item.is_object()) => {
            Err(bad(format!("item {} is not an object", at + 1)))
        }
        Value::Array(items) if !items.is_empty() => Ok((items, true)),
        object @ Value::Object(_) => Ok((vec![object], false)),
        _ => Err(bad("the body must be a JSON object, or an array of at least one".into())),
    }
}

impl Door {
    pub fn new(config: HookConfig, folder: PathBuf, zone: Zone, posted: mpsc::Sender<Posted>) -> Self {
        Self { config, folder, zone, posted, refusals: Mutex::default(), room: Semaphore::new(16 * MOST_BYTES) }
    }

    pub fn is_open(&self) -> bool {
        !self.posted.is_closed()
    }

    pub fn fault(&self) -> Option<String> {
        secrets(&self.config, &self.folder).err().map(|error| format!("{error:#}"))
    }

    pub fn take_refusals(&self) -> Option<(i64, String)> {
        self.refusals.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// `arrived` is called once the request is whole and sound, and only its commit is left to wait for.
    pub async fn answer(&self, request: Request<Incoming>, arrived: impl FnOnce()) -> Answer {
        let (parcel, is_array, bytes, _room) = match self.admit(request).await {
            Ok(admitted) => admitted,
            Err((status, why)) => {
                let mut refusals = self.refusals.lock().unwrap_or_else(PoisonError::into_inner);
                let count = refusals.as_ref().map_or(0, |(count, _)| *count) + 1;
                *refusals =
                    Some((count, format!("{}: {}", status.as_u16(), why["error"].as_str().unwrap_or_default())));
                return (status, why);
            }
        };
        arrived();
        let (answer, taken) = oneshot::channel();
        if self.posted.try_send(Posted { parcel, bytes, answer }).is_err() {
            return not_now("too many requests are waiting");
        }
        let ids = |ids: Vec<RecordId>| if is_array { json!({ "ids": ids }) } else { json!({ "id": ids.first() }) };
        match timeout(COMMIT_TIMEOUT, taken).await {
            Ok(Ok(Taken::Queued(records))) => (StatusCode::ACCEPTED, ids(records)),
            Ok(Ok(Taken::Differs(records))) => {
                let mut answer = ids(records);
                let id = if self.config.id.is_some() { "id" } else { "Idempotency-Key" };
                answer["error"] = format!("this {id} has come with another body; this one was not queued").into();
                (StatusCode::CONFLICT, answer)
            }
            Ok(Ok(Taken::Refused(why))) if why.cause.as_str() == TOO_LARGE => {
                refusal(StatusCode::PAYLOAD_TOO_LARGE, why.error)
            }
            Ok(Ok(Taken::Refused(why))) => refusal(StatusCode::BAD_REQUEST, why.error),
            Ok(Ok(Taken::NotNow(why))) => not_now(&why),
            Ok(Err(_)) => not_now("this listener is closing"),
            Err(_) => not_now("the database is not answering"),
        }
    }

    async fn admit(
        &self,
        request: Request<Incoming>,
    ) -> Result<(Parcel, bool, usize, Vec<SemaphorePermit<'_>>), Answer> {
        let (head, body) = request.into_parts();
        let [token, secret] =
            secrets(&self.config, &self.folder).map_err(|_| not_now("this listener cannot read its secret"))?;
        if head.method != Method::POST {
            return Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "this path takes POST"));
        } else if token.is_some_and(|token| !has_token(&head.headers, &token)) {
            return Err(refusal(StatusCode::UNAUTHORIZED, "the header Authorization lacks the right bearer token"));
        } else if head.headers.get(CONTENT_ENCODING).is_some_and(|packing| packing != "identity") {
            return Err(refusal(StatusCode::BAD_REQUEST, "the body must not be compressed"));
        }
        let late = |_| {
            refusal(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body did not arrive in {} seconds", BODY_TIMEOUT.as_secs()),
            )
        };
        let (body, room) = timeout(BODY_TIMEOUT, read(body, &self.room)).await.map_err(late)??;
        if let Some((hmac, secret)) = self.config.hmac.as_ref().zip(secret)
            && !head
                .headers
                .get(&hmac.header)
                .and_then(|given| given.to_str().ok())
                .is_some_and(|given| is_signature(given, &secret, &body))
        {
            return Err(refusal(
                StatusCode::UNAUTHORIZED,
                format!("the header {} lacks the body's HMAC-SHA256", hmac.header),
            ));
        }
        let (payloads, is_array) = payloads(&body, charset(&head.headers).as_deref())?;
        let parcel = id::identify(&self.config, self.zone, &head.headers, &body, payloads)
            .map_err(|why| refusal(StatusCode::BAD_REQUEST, why))?;
        Ok((parcel, is_array, body.len(), room))
    }
}
