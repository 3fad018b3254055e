//! One request to an `http` listener: who may send it, what it may hold, and its answer.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hyper::{
    HeaderMap, Method, Request, StatusCode,
    body::Incoming,
    header::{AUTHORIZATION, CONTENT_ENCODING},
};
use serde_json::json;
use tokio::{
    sync::{Semaphore, mpsc, oneshot},
    time::timeout,
};

use super::{
    Hook,
    answer::{HttpAnswer, in_words, not_now, refusal, status_of},
    body::{self, Room},
    id,
    signature::SignatureHeaders,
};
use crate::{
    listeners::source::{Message, Taken, digest},
    model::{RecordId, locked},
    outside::http::charset,
};

const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Door {
    pub hook: Arc<Hook>,
    posted: mpsc::Sender<Posted>,
    refusals: Mutex<Option<(i64, String)>>,
    share: Arc<Semaphore>,
}

pub struct Posted {
    pub message: Message,
    pub room: Room,
    pub answer: oneshot::Sender<Taken>,
}

/// Their digests are compared, so the time that it takes tells nothing of the token.
fn has_token(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && digest([given.trim()]) == digest([token.trim()])
    })
}

impl Door {
    pub fn new(hook: Hook, posted: mpsc::Sender<Posted>) -> Self {
        Self { hook: hook.into(), posted, refusals: Mutex::default(), share: Semaphore::new(body::SHARE_BYTES).into() }
    }

    pub fn is_open(&self) -> bool {
        !self.posted.is_closed()
    }

    pub fn fault(&self) -> Option<String> {
        self.hook.secrets().err().map(|error| format!("{error:#}"))
    }

    pub fn take_refusals(&self) -> Option<(i64, String)> {
        locked(&self.refusals).take()
    }

    /// `arrived` is called once the request is whole and sound, and only its commit is left to wait for.
    pub async fn answer(&self, request: Request<Incoming>, arrived: impl FnOnce()) -> HttpAnswer {
        let (message, is_array, room) = match self.admit(request).await {
            Ok(admitted) => admitted,
            Err(refused) => {
                let mut refusals = locked(&self.refusals);
                let count = refusals.as_ref().map_or(0, |(count, _)| *count) + 1;
                *refusals = Some((count, in_words(&refused)));
                return refused;
            }
        };
        arrived();
        let (answer, taken) = oneshot::channel();
        if self.posted.try_send(Posted { message, room, answer }).is_err() {
            return not_now("too many requests are waiting");
        }
        let ids = |ids: Vec<RecordId>| if is_array { json!({ "ids": ids }) } else { json!({ "id": ids.first() }) };
        let taken = match timeout(COMMIT_TIMEOUT, taken).await {
            Ok(Ok(taken)) => taken,
            Ok(Err(_)) => return not_now("this listener is closing"),
            Err(_) => return not_now("the database is not answering"),
        };
        let status = status_of(&taken);
        match taken {
            Taken::Queued(records) => (status, ids(records)),
            Taken::Differs(records) => {
                let mut answer = ids(records);
                let id = id::name(&self.hook.config);
                answer["error"] = format!("this {id} has come with another body; this one was not queued").into();
                (status, answer)
            }
            Taken::Refused(why) => refusal(status, why.error),
            Taken::NotNow(why) => not_now(&why),
        }
    }

    async fn admit(&self, request: Request<Incoming>) -> Result<(Message, bool, Room), HttpAnswer> {
        let now = chrono::Utc::now().into();
        let (head, body) = request.into_parts();
        let (token, key) = self.hook.secrets().map_err(|_| not_now("this listener cannot read its secret"))?;
        if head.method != Method::POST {
            return Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "this path takes POST"));
        } else if token.is_some_and(|token| !has_token(&head.headers, &token)) {
            return Err(refusal(StatusCode::UNAUTHORIZED, "the header Authorization lacks the right bearer token"));
        } else if head.headers.get(CONTENT_ENCODING).is_some_and(|packing| packing != "identity") {
            return Err(refusal(StatusCode::BAD_REQUEST, "the body must not be compressed"));
        }
        let unsigned = |why: String| refusal(StatusCode::UNAUTHORIZED, why);
        let claim = self.hook.config.hmac.as_ref().map(|hmac| SignatureHeaders::read(hmac, &head.headers));
        let claim = claim.transpose().map_err(unsigned)?;
        let (bytes, room) = body::read(body, &self.share).await?;
        let hook = self.hook.clone();
        let size = bytes.len();
        let examine = move || {
            if let (Some(hmac), Some(claim), Some(key)) = (&hook.config.hmac, claim, key) {
                claim.verify(hmac, &key, &bytes, now).map_err(unsigned)?;
            }
            read(&hook, &head.headers, &bytes).map(|(message, is_array)| (message, is_array, room))
        };
        body::in_turn(size, examine).await
    }
}

/// The message of a request that has been let in, and whether its body is an array.
pub fn read(hook: &Hook, headers: &HeaderMap, bytes: &[u8]) -> Result<(Message, bool), HttpAnswer> {
    let (payloads, is_array) = body::payloads(bytes, charset(headers).as_deref())?;
    let message = id::identify(hook, headers, bytes, payloads);
    Ok((message.map_err(|why| refusal(StatusCode::BAD_REQUEST, why))?, is_array))
}
