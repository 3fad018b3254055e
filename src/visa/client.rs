//! The two calls to Visa.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{StatusCode, header};
use serde_json::{Value, json};

use super::{
    VisaEndpoint,
    reply::{QueuePage, VisaReply},
    stub,
};
use crate::{
    config::VisaConnection,
    model::{Backoff, Role, Sid, storable},
    outside::http::{charset, client_builder, retry_after},
    sandbox::{self, Stub},
};

const TRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 32 << 20;

pub struct Client {
    transport: Transport,
    settings: VisaConnection,
    password: String,
}

enum Transport {
    Http(reqwest::Client),
    Stub(Stub, Box<VisaEndpoint>),
}

/// Why a call failed, in plain words. It never quotes a reply, which may hold card numbers.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    message: String,
    /// The least pause before another try; `None` if trying again cannot help.
    retry: Option<Duration>,
    /// Visa itself answered, so other calls may well succeed.
    pub answered: bool,
    /// Each further call with these credentials brings the account nearer to being locked.
    pub refused: bool,
}

impl CallError {
    fn passing(message: String) -> Self {
        Self { message, retry: Some(Duration::ZERO), answered: false, refused: false }
    }

    fn lasting(message: String) -> Self {
        Self { message, retry: None, answered: false, refused: false }
    }
}

impl Client {
    /// Reads the password and the certificates, so that each case uses the current ones.
    pub fn new(connection: &VisaEndpoint) -> Result<Self> {
        let settings = connection.settings.clone();
        if let Some(stub) = Stub::new(&stub::name(&connection.name)) {
            return Ok(Self {
                transport: Transport::Stub(stub, connection.clone().into()),
                settings,
                password: String::new(),
            });
        }
        let password =
            connection.config.password(settings.password_env.as_deref(), settings.password_file.as_deref())?;
        let certificates =
            connection.config.certificates([&settings.client_cert, &settings.client_key, &settings.ca_cert]);
        let builder = client_builder(&settings.url, &certificates)?.timeout(settings.timeout);
        Ok(Self {
            transport: Transport::Http(builder.build().context("the certificates cannot be used")?),
            settings,
            password,
        })
    }

    pub async fn read(&self, queue_type: &str, page: i64) -> Result<QueuePage, CallError> {
        let request = json!({ "BatchQueueType": queue_type, "PageNum": page });
        let listing = self.call(&self.settings.read_operation, request).await?.into_listing(page);
        listing.map_err(|flaw| CallError::lasting(format!("Visa's reply {}", storable(&flaw))))
    }

    pub async fn mark(&self, sids: &[Sid]) -> Result<(), CallError> {
        for sids in sids.chunks(self.settings.mark_limit) {
            let sids: Vec<i64> = sids.iter().map(|sid| sid.0).collect();
            self.call(&self.settings.mark_operation, json!({ "BatchQueueItemSID": sids })).await?;
        }
        Ok(())
    }

    async fn call(&self, operation: &str, data: Value) -> Result<VisaReply, CallError> {
        let role = if self.settings.role == Role::Issuer { "I" } else { "A" };
        let header = json!({ "User": { "id": self.settings.user, "type": "loginId" }, "MemberRole": role });
        let body = json!({ "RequestHeader": header, "RequestData": data }).to_string();
        let mut tried = 1;
        loop {
            let reply = match &self.transport {
                Transport::Http(http) => self.try_once(http, operation, &body).await,
                Transport::Stub(own, connection) => match stub::call(own, connection, operation, &data) {
                    Ok((status, reply)) => self.judge(status, VisaReply::parse(reply.to_string().as_bytes(), None)),
                    Err(failure) => Err(CallError::passing(failure.error)),
                },
            };
            match reply {
                Err(CallError { retry: Some(min), .. }) if tried < TRIES => {
                    let pause = Backoff::doubling(self.settings.retry_delay, LONGEST_PAUSE).after_failures(tried);
                    sandbox::sleep(pause.max(min).min(LONGEST_PAUSE)).await;
                    tried += 1;
                }
                other => return other,
            }
        }
    }

    async fn try_once(&self, http: &reqwest::Client, operation: &str, body: &str) -> Result<VisaReply, CallError> {
        let mut url = self.settings.url.0.clone();
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), operation.trim_start_matches('/')));
        let request = http.post(url).basic_auth(&self.settings.user, Some(&self.password)).body(body.to_owned());
        let request =
            request.header(header::CONTENT_TYPE, "application/json").header(header::ACCEPT, "application/json");
        let mut response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status();
        let wait = retry_after(&response, chrono::Utc::now().into());
        let charset = charset(response.headers());
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.unreachable(error))? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                let limit = MAX_REPLY_BYTES >> 20;
                return Err(CallError::lasting(format!("Visa's reply is too large: over the limit of {limit} MiB")));
            }
        }
        self.judge(status, VisaReply::parse(&bytes, charset.as_deref()))
            .map_err(|error| CallError { retry: error.retry.map(|_| wait.unwrap_or_default()), ..error })
    }

    /// The `Status` list decides where there is one: an error can come with HTTP 200, and an empty queue with any status.
    fn judge(&self, status: StatusCode, reply: Result<VisaReply, &str>) -> Result<VisaReply, CallError> {
        let said = reply.as_ref().ok().and_then(VisaReply::error).map(|said| match self.password.is_empty() {
            true => storable(&said),
            false => storable(&said.replace(&self.password, "****")),
        });
        let quoted = said.as_ref().map(|said| format!(" ({said})")).unwrap_or_default();
        match (status.as_u16(), reply) {
            // Trying a wrong password again could lock the account.
            (401 | 403, _) => Err(CallError {
                refused: true,
                ..CallError::lasting(format!(
                    "Visa refused the credentials of user {} with HTTP {status}{quoted}; check the user, the password and the client certificate",
                    self.settings.user
                ))
            }),
            (300..=399, _) => Err(CallError::lasting(format!(
                "Visa answered with a redirect (HTTP {status}), which is not followed; check the url"
            ))),
            (_, Ok(reply)) if said.is_none() && (status.is_success() || reply.is_empty_queue()) => Ok(reply),
            (200..=299, Err(flaw)) => Err(CallError::passing(format!("Visa's reply {flaw}"))),
            (200..=299, _) => {
                Err(CallError { answered: true, ..CallError::passing(format!("Visa answered with an error{quoted}")) })
            }
            (408 | 429 | 500.., reply) => {
                let flaw = reply.err().filter(|flaw| flaw.contains("HTML")).map(|flaw| format!("; the reply {flaw}"));
                Err(CallError::passing(format!("Visa answered HTTP {status}{quoted}{}", flaw.unwrap_or_default())))
            }
            _ => Err(CallError {
                answered: said.is_some(),
                ..CallError::lasting(format!("Visa answered HTTP {status}{quoted}"))
            }),
        }
    }

    fn unreachable(&self, error: reqwest::Error) -> CallError {
        let timed_out = error.is_timeout();
        let connecting = error.is_connect();
        let cut = error.is_body() || error.is_decode();
        let url = &self.settings.url;
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        match () {
            () if timed_out => {
                let waited = humantime::format_duration(self.settings.timeout);
                CallError::passing(format!("Visa did not answer in {waited}: the call timed out"))
            }
            () if cause.contains("fatal alert") => CallError::lasting(format!(
                "{url} refused our client certificate or the TLS handshake ({cause}); check client_cert and client_key"
            )),
            () if cause.contains("certificate") => {
                CallError::lasting(format!("the certificate of {url} is not trusted ({cause}); check url and ca_cert"))
            }
            () if connecting => CallError::passing(format!("cannot connect to Visa at {url}: {cause}")),
            () if cut => CallError::passing(format!("Visa's reply was cut short: {cause}")),
            () => CallError::passing(format!("the connection to Visa was lost: {cause}")),
        }
    }
}
