//! The `http` handler: one request for each attempt, and one more if its token had run out.

use std::{cell::LazyCell, time::Duration};

use anyhow::Result;
use async_trait::async_trait;
use humantime::format_duration;
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Map, Value, json};

use super::{
    chain::MOST_RESULT_BYTES,
    input::Input,
    judge::Answer,
    kind::{Kind, Setting},
    protocol::{MOST_ANSWER_BYTES, envelope, is_plain, parsed, too_long, unreadable, verdict, without},
};
use crate::{
    config::HttpConfig,
    engine::{Failure, Outcome, Work},
    model::Time,
    outside::{Credential, http::retry_after},
    rules::Shape,
};

/// What is written under a name with one of these in it is not shown.
const SECRET_WORDS: [&str; 7] = ["auth", "cookie", "key", "pass", "secret", "sig", "token"];
const HIDDEN: &str = "****";

pub struct Endpoint(pub HttpConfig);

struct Request {
    url: Url,
    headers: HeaderMap,
    body: Option<String>,
}

#[async_trait]
impl Kind for Endpoint {
    /// It asks for an OAuth2 token, and does not call the service.
    async fn check(&self, setting: Setting<'_>) -> Result<(String, Shape)> {
        let (HttpConfig { url, method, .. }, web) = (&self.0, setting.groups.web(setting.group)?);
        web.client(&url.start).await?;
        web.credential(&url.start, &setting.groups.config().folder, None).await?;
        let verb = if method == Method::POST { "posts".into() } else { format!("sends {method}") };
        Ok((
            format!("{verb} to {url}, at least once for each record"),
            Shape::of(["result"]).with("response", Shape::of(["status"])),
        ))
    }

    fn show(&self, setting: Setting<'_>, input: Input<'_>) -> Result<Value, Failure> {
        let Request { mut url, headers, body } = self.request(setting, input)?;
        let is_secret = |name: &str| SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        url.set_password(url.password().map(|_| HIDDEN)).ok();
        let hide = |pair: &str| match pair.split_once('=') {
            Some((name, _)) if is_secret(name) && self.0.url.template.as_str().contains(pair) => {
                format!("{name}={HIDDEN}")
            }
            _ => pair.into(),
        };
        url.set_query(url.query().map(|query| query.split('&').map(hide).collect::<Vec<_>>().join("&")).as_deref());
        let mut shown: Map<_, _> = headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
            .collect();
        let written = self
            .0
            .headers
            .iter()
            .filter(|(name, value)| is_secret(name.as_str()) && value.expressions().next().is_none());
        let own = setting.groups.web(setting.group).ok().and_then(|web| web.outline());
        for (name, scheme) in written.map(|(name, _)| (name.clone(), "")).chain(own) {
            shown.insert(name.to_string(), format!("{scheme}{HIDDEN}").into());
        }
        let body = body.map(|body| parsed(body.as_bytes()));
        Ok(json!({ "method": self.0.method.as_str(), "url": url, "headers": shown, "body": body }))
    }

    async fn call(
        &self,
        setting: Setting<'_>,
        work: &mut Work,
        input: Input<'_>,
        _: &[Input<'_>],
    ) -> Result<Vec<Answer>> {
        let (request, limit) = (self.request(setting, input)?, work.timeout());
        let (mut response, mut credential) = self.send(setting, &request, None, limit).await?;
        if response.status() == StatusCode::UNAUTHORIZED && setting.groups.web(setting.group)?.can_renew() {
            (response, credential) = self.send(setting, &request, credential.as_ref(), limit).await?;
        }
        let secrets = credential.map(|credential| credential.secrets).unwrap_or_default();
        let answer = self.read(response, &secrets, setting.needs_result, work.db().now(), limit).await?;
        Ok(vec![setting.judge.judge(input, answer)])
    }
}

impl Endpoint {
    fn request(&self, setting: Setting, input: Input) -> Result<Request, Failure> {
        let (HttpConfig { url, method, headers: own, json }, scope) = (&self.0, LazyCell::new(|| setting.scope(input)));
        let url = match url.template.expressions().next() {
            None => url.start.0.clone(),
            Some(first) => {
                let filled = Url::parse(&url.template.url(&scope)?)
                    .ok()
                    .filter(|filled| filled.origin() == url.start.0.origin());
                filled.ok_or_else(|| first.error("its value spoils the URL"))?
            }
        };
        let body = match json {
            Some(json) => Some(json.value(&scope)?.to_string()),
            None if [Method::GET, Method::HEAD, Method::DELETE].contains(method) => None,
            None => Some(envelope(input)?),
        };
        let mut headers =
            HeaderMap::from_iter(body.as_ref().map(|_| (CONTENT_TYPE, HeaderValue::from_static("application/json"))));
        headers.extend(
            HeaderValue::try_from(input.identity()).map(|key| (HeaderName::from_static("idempotency-key"), key)),
        );
        for (name, value) in own {
            let value = HeaderValue::try_from(value.line(&scope)?);
            headers.insert(
                name,
                value.map_err(|_| {
                    Failure::new("expression-error", format!("the header {name} has a line break")).for_good()
                })?,
            );
        }
        Ok(Request { url, headers, body })
    }

    async fn send(
        &self,
        setting: Setting<'_>,
        request: &Request,
        refused: Option<&Credential>,
        limit: Duration,
    ) -> Result<(Response, Option<Credential>)> {
        let (web, address) = (setting.groups.web(setting.group)?, &self.0.url.start);
        let let_in = async {
            anyhow::Ok((
                web.client(address).await?,
                web.credential(address, &setting.groups.config().folder, refused).await?,
            ))
        };
        let (client, credential) =
            let_in.await.map_err(|error| Failure::on_the_way("http-auth", format!("{error:#}")))?;
        let mut headers = request.headers.clone();
        headers.extend(
            credential
                .as_ref()
                .map(|credential| HeaderMap::from_iter([(credential.header.clone(), credential.value.clone())]))
                .unwrap_or_default(),
        );
        let call = client.request(self.0.method.clone(), request.url.clone()).headers(headers).timeout(limit);
        let call = if let Some(body) = &request.body { call.body(body.clone()) } else { call };
        Ok((call.send().await.map_err(|error| self.unanswered(error, limit))?, credential))
    }

    fn unanswered(&self, error: reqwest::Error, limit: Duration) -> Failure {
        if error.is_timeout() {
            Failure::new("http-timeout", format!("{} did not answer in {}", self.0.url, format_duration(limit)))
        } else {
            Failure::on_the_way(
                "http-unreachable",
                format!("{}: {:#}", self.0.url, anyhow::Error::from(error.without_url())),
            )
        }
    }

    async fn read(
        &self,
        response: Response,
        secrets: &[String],
        whole: bool,
        now: Time,
        limit: Duration,
    ) -> Result<Answer, Failure> {
        let (status, retry_after) = (response.status(), retry_after(&response, now));
        let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|packing| packing != "identity");
        let body = match start_of_body(response, whole).await {
            Err(error) if status.is_success() => return Err(self.unanswered(error, limit)),
            body => body.unwrap_or_default(),
        };
        let body = without(secrets, &body);
        let outcome = match status.is_success() {
            true if is_packed && !body.is_empty() => return Err(unreadable("is compressed, which was not asked for")),
            true if body.len() > MOST_ANSWER_BYTES => return Err(too_long()),
            true => verdict(&body)?,
            false => {
                let error = format!("{} answered {status} {}", self.0.url, String::from_utf8_lossy(&body));
                let passing = status.is_server_error()
                    || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
                Outcome::Failed(Failure {
                    is_final: !passing,
                    retry_after,
                    ..Failure::new(&format!("http-{}", status.as_u16()), error)
                })
            }
        };
        let result = if whole || body.len() <= MOST_RESULT_BYTES {
            parsed(&body)
        } else {
            String::from_utf8_lossy(&body).into()
        };
        Ok(Answer { outcome, result, status: Some(status.as_u16()) })
    }
}

/// No more is read than a result keeps, unless the `whole` is needed or may hold a verdict.
async fn start_of_body(mut response: Response, whole: bool) -> reqwest::Result<Vec<u8>> {
    let (mut body, mut most) = (Vec::new(), MOST_RESULT_BYTES);
    while body.len() <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
        if body.len() > most
            && most == MOST_RESULT_BYTES
            && response.status().is_success()
            && (whole || !is_plain(&body))
        {
            most = MOST_ANSWER_BYTES;
        }
    }
    Ok(body)
}
