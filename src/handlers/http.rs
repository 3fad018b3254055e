//! The `http` handler: one request for each attempt, and one more if its token had run out.

use std::{cell::LazyCell, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use humantime::format_duration;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};
use serde_json::{Map, Value, json};

use super::{
    JudgedAnswer, Setting,
    chain::MAX_RESULT_BYTES,
    input::{HandlerInput, History},
    kind::HandlerImpl,
    naming::EffectName,
    overflow::Overflow,
    protocol::{MAX_ANSWER_BYTES, envelope, is_plain, judged, may_parse, parsed, unreadable, verdict, without},
    requests::{RequestAttempt, RequestContent},
    stub,
};
use crate::{
    config::{HttpConfig, WholeUrl},
    engine::{Failure, Outcome, Work},
    model::{Decoded, EXPRESSION_ERROR, GROUP_UNKNOWN, decode},
    outside::{
        Credential,
        http::{charset, retry_after},
    },
    rules::{Expression, Shape, Template},
    sandbox::StubReply,
};

/// What is written under a name with one of these in it is not shown.
const SECRET_WORDS: [&str; 7] = ["auth", "cookie", "key", "pass", "secret", "sig", "token"];
const HIDDEN: &str = "****";

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// After a 429 without `Retry-After`.
const DEFAULT_PAUSE: Duration = Duration::from_secs(5);
const MIN_PAUSE: Duration = Duration::from_secs(1);

pub struct Endpoint {
    config: HttpConfig,
    /// The settings that make a request's content.
    definition: String,
}

#[derive(Clone)]
struct HttpRequest {
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
}

/// A request that got no response.
struct Unanswered {
    failure: Failure,
    may_have_arrived: bool,
}

#[async_trait]
impl HandlerImpl for Endpoint {
    /// It asks for an OAuth2 token, and does not call the service.
    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)> {
        let method = &self.config.method;
        let url = self.url(setting)?;
        let web = setting.groups.web(setting.group)?;
        web.client(&url.start).await?;
        web.credential(&url.start, &setting.groups.config().folder, None).await?;
        let verb = if method == Method::POST { "posts".into() } else { format!("sends {method}") };
        Ok((format!("{verb} to {url}, at least once for each record"), Shape::UNKNOWN))
    }

    fn show(&self, setting: Setting<'_>, input: HandlerInput<'_>) -> Result<Value, Failure> {
        let name = EffectName { local: "ID".into(), installation: "INSTALLATION".into(), legacy_attempt: None };
        let content = self.content(setting, input, &name, 0)?;
        Ok(self.shown(setting, self.request(setting, input)?.with(&content)?))
    }

    async fn call(&self, setting: Setting<'_>, work: &mut Work, all: &[HandlerInput<'_>]) -> Result<Vec<JudgedAnswer>> {
        let Some(&input) = all.first() else { return Ok(Vec::new()) };
        let name = setting.names.of(work.db(), input).await?;
        let request = self.request(setting, input)?;
        // A query may hold a secret.
        let url = &request.url;
        work.transcript(input.id).doing(format!(
            "{} {}{}",
            self.config.method,
            url.origin().ascii_serialization(),
            url.path()
        ));
        let make = |revision| self.content(setting, input, &name, revision);
        // What an earlier version sent is not known.
        let history = if name.legacy_attempt.is_some() { History::Interrupted } else { input.history };
        let with_history = HandlerInput { history, ..input };
        let attempt = RequestAttempt::begin(work.db(), &name.local, with_history, self.varies(), make).await?;
        let request = request.with(&attempt.content)?;
        let sent = match setting.ask_stub(input, || Ok(self.shown(setting, request.clone())))? {
            Some(reply) => response_of(reply).map(|response| (response, Vec::new())),
            None => self.send(setting, &request, work.timeout()).await,
        };
        let (answer, was_refused) = match sent {
            Ok((response, secrets)) => {
                let was_refused = is_refusal(response.status());
                (self.read(response, &secrets, setting, input, work).await, was_refused)
            }
            Err(Unanswered { failure, may_have_arrived }) => (Err(failure), !may_have_arrived),
        };
        let mut answer = answer.unwrap_or_else(JudgedAnswer::from);
        // The outcome must not be lost for the sake of this.
        if matches!(answer.outcome, Outcome::Failed(_) | Outcome::Investigate { .. })
            && let Err(error) = attempt.keep(was_refused).await
        {
            tracing::warn!("request {} was not stored: {error}", name.local);
        }
        if let Outcome::Failed(failure) = &mut answer.outcome
            && attempt.content.definition != self.definition
        {
            let why = "the handler has changed, but the first body was sent again, since it may have been acted on";
            failure.error = format!("{} ({why}; `record edit` makes a new request)", failure.error);
        }
        Ok(vec![answer])
    }
}

impl HttpRequest {
    fn with(mut self, RequestContent { key, body, .. }: &RequestContent) -> Result<Self, Failure> {
        self.headers.insert(IDEMPOTENCY_KEY, header_value(&IDEMPOTENCY_KEY, key)?);
        if body.is_some() {
            self.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        Ok(Self { body: body.clone(), ..self })
    }
}

impl Endpoint {
    pub fn new(config: HttpConfig) -> Self {
        let json = config.json.as_ref().map(Expression::to_string);
        let definition = json!([config.method.as_str(), json, own_key(&config).map(Template::as_str)]).to_string();
        Self { config, definition }
    }

    /// Without its secrets.
    fn shown(&self, setting: Setting, HttpRequest { mut url, headers, body }: HttpRequest) -> Value {
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        url.set_password(url.password().map(|_| HIDDEN)).ok();
        let hide = |pair: &str| match pair.split_once('=') {
            Some((name, _)) if is_secret(name) && self.config.url.template.as_str().contains(pair) => {
                format!("{name}={HIDDEN}")
            }
            _ => pair.into(),
        };
        url.set_query(url.query().map(|query| query.split('&').map(hide).collect::<Vec<_>>().join("&")).as_deref());
        let mut shown = Map::new();
        for (name, value) in &headers {
            shown.insert(name.to_string(), decode(value.as_bytes(), None).text.into());
        }
        let fixed = self.config.headers.iter().filter(|(_, value)| value.expressions().next().is_none());
        let written = fixed.filter(|(name, _)| is_secret(name.as_str()));
        let own = setting.groups.web(setting.group).ok().and_then(|web| web.outline());
        for (name, scheme) in written.map(|(name, _)| (name.clone(), "")).chain(own) {
            shown.insert(name.to_string(), format!("{scheme}{HIDDEN}").into());
        }
        let body = body.map(|body| parsed(&body));
        json!({ "method": self.config.method.as_str(), "url": url, "headers": shown, "body": body })
    }

    /// A record may name another access group than its queue's, so a path is resolved at each use.
    fn url<'a>(&'a self, setting: Setting<'a>) -> Result<WholeUrl<'a>, Failure> {
        let url = setting.groups.config().whole_url(&self.config.url, setting.group);
        url.map_err(|why| Failure::new(GROUP_UNKNOWN, why).for_good())
    }

    /// Whether one record can get different contents.
    fn varies(&self) -> bool {
        let of_key = own_key(&self.config).into_iter().flat_map(Template::expressions);
        of_key.chain(&self.config.json).any(Expression::varies)
    }

    fn content(
        &self,
        setting: Setting,
        input: HandlerInput,
        name: &EffectName,
        revision: i64,
    ) -> Result<RequestContent, Failure> {
        let input = match name.legacy_attempt {
            Some(attempt) => HandlerInput { attempt, edits: 0, ..input },
            None => input,
        };
        let scope = LazyCell::new(|| setting.scope(input));
        let body = match &self.config.json {
            Some(json) => Some(json.value(&scope)?.to_string()),
            None if [Method::GET, Method::HEAD, Method::DELETE].contains(&self.config.method) => None,
            None => Some(envelope(input, name.legacy_attempt)?),
        };
        let key = match own_key(&self.config) {
            Some(key) => key.line(&scope)?,
            None => name.idempotency_key(revision),
        };
        Ok(RequestContent { key, body, definition: self.definition.clone(), revision })
    }

    /// Without its content. The address and the other headers follow the settings, so that a reload can mend them.
    fn request(&self, setting: Setting, input: HandlerInput) -> Result<HttpRequest, Failure> {
        let scope = LazyCell::new(|| setting.scope(input));
        let url = self.url(setting)?.fill(|| &scope)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &self.config.headers {
            headers.insert(name, header_value(name, &value.line(&scope)?)?);
        }
        Ok(HttpRequest { url, headers, body: None })
    }

    /// Sends it once more if its token is refused and can be renewed. Also gives the secrets that were sent.
    async fn send(
        &self,
        setting: Setting<'_>,
        request: &HttpRequest,
        limit: Duration,
    ) -> Result<(Response, Vec<String>), Unanswered> {
        let not_let_in = |error: anyhow::Error| Unanswered {
            failure: Failure::on_the_way("http-auth", format!("{error:#}")),
            may_have_arrived: false,
        };
        let url = self.url(setting).map_err(|failure| Unanswered { failure, may_have_arrived: false })?;
        let address = &url.start;
        let folder = &setting.groups.config().folder;
        let web = setting.groups.web(setting.group).map_err(not_let_in)?;
        let mut refused = None;
        loop {
            let client = web.client(address).await.map_err(not_let_in)?;
            let credential = web.credential(address, folder, refused.as_ref()).await.map_err(not_let_in)?;
            let mut headers = request.headers.clone();
            if let Some(Credential { header, value, .. }) = &credential {
                headers.insert(header, value.clone());
            }
            let call = client.request(self.config.method.clone(), request.url.clone()).headers(headers).timeout(limit);
            let call = if let Some(body) = &request.body { call.body(body.clone()) } else { call };
            let response = call.send().await.map_err(|error| Self::unanswered(&url, error, limit))?;
            let may_renew = response.status() == StatusCode::UNAUTHORIZED && web.can_renew() && refused.is_none();
            match credential {
                Some(credential) if may_renew => refused = Some(credential),
                sent => return Ok((response, sent.map(|sent| sent.secrets).unwrap_or_default())),
            }
        }
    }

    fn unanswered(url: &WholeUrl, error: reqwest::Error, limit: Duration) -> Unanswered {
        let may_have_arrived = !error.is_connect();
        let failure = if error.is_timeout() {
            Failure::new("http-timeout", format!("{url} did not answer in {}", format_duration(limit)))
        } else {
            Failure::on_the_way("http-unreachable", format!("{url}: {:#}", anyhow::Error::from(error.without_url())))
        };
        Unanswered { failure, may_have_arrived }
    }

    /// After a 2xx the work may have been done, so each failure that this makes of one is final.
    async fn read(
        &self,
        response: Response,
        secrets: &[String],
        setting: Setting<'_>,
        input: HandlerInput<'_>,
        work: &Work,
    ) -> Result<JudgedAnswer, Failure> {
        let status = response.status();
        let retry_after = retry_after(&response, work.db().now());
        let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|packing| packing != "identity");
        let whole = setting.needs_result;
        let charset = charset(response.headers());
        let is_text = charset.is_some() || !is_binary(response.headers());
        let bytes = match start_of_body(response, charset.as_deref(), whole, work).await {
            Err(_) if status.is_success() => {
                return Err(unreadable(format_args!("was {status}, and then was cut off or damaged")));
            }
            body => body.unwrap_or_default(),
        };
        let Decoded { text, error } = decode(&bytes, charset.as_deref());
        let body = without(secrets, &text);
        let outcome = match status.is_success() {
            true if is_packed && !body.is_empty() => {
                return Err(unreadable("is compressed in a way that was not asked for"));
            }
            true if bytes.len() > MAX_ANSWER_BYTES => {
                return Err(unreadable(format_args!("is over the limit of {} MiB", MAX_ANSWER_BYTES >> 20)));
            }
            true => match verdict(&body)? {
                _ if setting.is_judged() => Outcome::COMPLETED,
                Outcome::Failed(failure) => Outcome::Failed(failure.for_good()),
                outcome => outcome,
            },
            false => {
                let error = format!("{} answered {status} {body}", self.url(setting)?);
                Outcome::Failed(failure_of(status, retry_after, error))
            }
        };
        let is_whole = whole || bytes.len() <= MAX_RESULT_BYTES;
        let result = if may_parse(&body, &outcome, whole)? && is_whole { parsed(&body) } else { body.into() };
        let is_read = status.is_success() && is_whole && (is_text || !result.is_string());
        let answer = JudgedAnswer { outcome, result, status: Some(status.as_u16()) };
        Ok(judged(setting, input, answer, error.filter(|_| is_read)))
    }
}

/// What a scenario's reply would be on the wire.
fn response_of(reply: StubReply) -> Result<Response, Unanswered> {
    let mut response = hyper::Response::new(stub::written(&reply));
    *response.status_mut() = reply.status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or_default();
    if let Some(failure) = reply.failure().cloned() {
        let wait = failure.retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into()));
        response.headers_mut().extend(wait);
        let status = reply.http_status().and_then(|status| StatusCode::from_u16(status).ok());
        let may_have_arrived = failure.cause != "http-unreachable";
        *response.status_mut() = status.ok_or(Unanswered { failure: failure.into(), may_have_arrived })?;
    }
    Ok(response.into())
}

/// Whether its type is that of a document or a picture, which nobody expects to decode.
fn is_binary(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).map(str::to_lowercase);
    media_type.is_some_and(|name| !["text/", "json", "/xml", "+xml"].iter().any(|part| name.contains(part)))
}

fn own_key(config: &HttpConfig) -> Option<&Template> {
    config.headers.iter().find(|(name, _)| name == IDEMPOTENCY_KEY).map(|(_, value)| value)
}

fn header_value(name: &HeaderName, value: &str) -> Result<HeaderValue, Failure> {
    let refuse = |_| Failure::new(EXPRESSION_ERROR, format!("the header {name} has a line break")).for_good();
    HeaderValue::try_from(value).map_err(refuse)
}

fn failure_of(status: StatusCode, retry_after: Option<Duration>, error: String) -> Failure {
    let failure = Failure { retry_after, ..Failure::new(&format!("http-{}", status.as_u16()), error) };
    match status {
        StatusCode::TOO_MANY_REQUESTS => {
            Failure { retry_after: Some(retry_after.unwrap_or(DEFAULT_PAUSE).max(MIN_PAUSE)), ..failure.excused() }
        }
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_EARLY => failure,
        _ if status.is_server_error() || (status.is_client_error() && retry_after.is_some()) => failure,
        _ => failure.for_good(),
    }
}

/// Whether the receiver says that it has done nothing. A 409 may mean that it is at work on the same key.
fn is_refusal(status: StatusCode) -> bool {
    status.is_client_error() && ![StatusCode::REQUEST_TIMEOUT, StatusCode::CONFLICT].contains(&status)
}

/// No more is read than a result keeps, unless the `whole` is needed or may hold a verdict.
async fn start_of_body(mut response: Response, charset: Option<&str>, whole: bool, work: &Work) -> Result<Vec<u8>> {
    let mut max = MAX_RESULT_BYTES;
    let mut body = Vec::new();
    let mut start = Overflow::default();
    while start.length + body.len() <= max
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
        if body.len() > max
            && max == MAX_RESULT_BYTES
            && response.status().is_success()
            && (whole || !is_plain(&decode(&body, charset).text))
        {
            max = MAX_ANSWER_BYTES;
        }
        if body.len() > MAX_RESULT_BYTES && max == MAX_ANSWER_BYTES {
            start.push(&std::mem::take(&mut body))?;
        }
    }
    Ok(start.read(body, work).await?)
}
