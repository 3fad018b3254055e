//! How one access group calls web services: its clients, and what it is let in with.

use std::{
    collections::HashMap,
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{
    Client,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue},
};
use serde_json::Value;
use tokio::sync::Mutex;
use url::form_urlencoded;

use super::http::{charset, client_builder};
use crate::{
    config::{AccessGroup, Auth, Certificates, Config, OAuth2, Secret, WebAddress},
    model::decode,
};

const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TOKEN_BYTES: usize = 1 << 20;
/// For a token whose server does not say.
const USUAL_LIFE: Duration = Duration::from_secs(300);
/// The threads that waited for a token share its failure, so that a wrong secret is not tried once for each.
const FAILURE_LIFE: Duration = Duration::from_secs(1);

/// When the certificates' files were last changed.
type Versions = [Option<SystemTime>; 3];

#[derive(Default)]
pub struct Web {
    auth: Option<Auth>,
    certificates: Certificates,
    /// By scheme and host.
    clients: Mutex<HashMap<url::Origin, (Versions, Client)>>,
    /// Until when it is used.
    token: Mutex<Option<(Instant, Result<String, String>)>>,
}

pub struct Credential {
    pub header: HeaderName,
    pub value: HeaderValue,
    /// Each spelling that must be kept out of answers.
    pub secrets: Vec<String>,
}

impl Web {
    pub fn new(config: &Config, group: &AccessGroup) -> Self {
        let certificates = config.certificates([&group.client_cert, &group.client_key, &group.ca_cert]);
        Self::with(group.auth.clone(), certificates)
    }

    pub fn with(auth: Option<Auth>, certificates: Certificates) -> Self {
        Self { auth, certificates, ..Self::default() }
    }

    /// Its password or token by itself, for a protocol other than HTTP.
    pub async fn secret(&self, folder: &Path) -> Result<String> {
        match self.auth.as_ref().context("there is no auth")? {
            Auth::Basic(_, password) => filled(password, folder),
            Auth::Token(token, _) => Ok(filled(token, folder)?.trim().into()),
            Auth::OAuth2(client, secret) => self.token(client, &filled(secret, folder)?, None).await,
        }
    }

    pub async fn client(&self, address: &WebAddress) -> Result<Client> {
        let Certificates { client_cert, client_key, ca_cert } = &self.certificates;
        let versions = [client_cert, client_key, ca_cert].map(|file| file.as_ref()?.metadata().ok()?.modified().ok());
        let mut clients = self.clients.lock().await;
        let origin = address.0.origin();
        if let Some((_, client)) = clients.get(&origin).filter(|(built_from, _)| *built_from == versions) {
            return Ok(client.clone());
        }
        let client = client_builder(address, &self.certificates)?
            .build()
            .with_context(|| format!("cannot set up a client for {address}"))?;
        clients.insert(origin, (versions, client.clone()));
        Ok(client)
    }

    /// The header that a request will have, without its secret.
    pub fn outline(&self) -> Option<(HeaderName, &'static str)> {
        Some(match self.auth.as_ref()? {
            Auth::Token(_, Some(header)) => (header.clone(), ""),
            Auth::Token(..) | Auth::OAuth2(..) => (AUTHORIZATION, "Bearer "),
            Auth::Basic(..) => (AUTHORIZATION, "Basic "),
        })
    }

    pub fn can_renew(&self) -> bool {
        matches!(self.auth, Some(Auth::OAuth2(..)))
    }

    /// `refused` is one that has just been answered with 401.
    pub async fn credential(
        &self,
        address: &WebAddress,
        folder: &Path,
        refused: Option<&Credential>,
    ) -> Result<Option<Credential>> {
        let (Some(auth), Some((header, scheme))) = (&self.auth, self.outline()) else { return Ok(None) };
        address.require_private()?;
        let (Auth::Token(secret, _) | Auth::Basic(_, secret) | Auth::OAuth2(_, secret)) = auth;
        let secret = filled(secret, folder)?;
        let sent = match auth {
            Auth::Token(..) => secret.trim().into(),
            Auth::Basic(user, _) => BASE64_STANDARD.encode(format!("{user}:{secret}")),
            Auth::OAuth2(client, _) => self.token(client, &secret, refused).await?,
        };
        let mut value = HeaderValue::try_from(format!("{scheme}{sent}"))
            .ok()
            .context("the token has a character that no header can hold")?;
        value.set_sensitive(true);
        Ok(Some(Credential { header, value, secrets: vec![sent, secret] }))
    }

    async fn token(&self, client: &OAuth2, secret: &str, refused: Option<&Credential>) -> Result<String> {
        let mut kept = self.token.lock().await;
        let is_good = |(until, token): &&(Instant, Result<String, String>)| {
            Instant::now() < *until
                && !token.as_ref().is_ok_and(|token| refused.is_some_and(|refused| refused.secrets.contains(token)))
        };
        let token = match kept.as_ref().filter(is_good) {
            Some((_, token)) => token.clone(),
            None => {
                let asked_at = Instant::now();
                let (until, token) = match self.ask_for_token(client, secret).await {
                    Ok((token, life)) => (asked_at + life - (life / 4).min(Duration::from_secs(60)), Ok(token)),
                    Err(error) => (Instant::now() + FAILURE_LIFE, Err(format!("{error:#}").replace(secret, "****"))),
                };
                kept.insert((until, token)).1.clone()
            }
        };
        token.map_err(|error| anyhow!("no token from {}: {error}", client.token_url))
    }

    async fn ask_for_token(&self, client: &OAuth2, secret: &str) -> Result<(String, Duration)> {
        let own = client.in_body.then_some([("client_id", client.client_id.as_str()), ("client_secret", secret)]);
        let wishes = [("scope", &client.scope), ("audience", &client.audience)]
            .map(|(name, value)| Some((name, value.as_deref()?)));
        let fields = [("grant_type", "client_credentials")]
            .into_iter()
            .chain(wishes.into_iter().flatten())
            .chain(own.into_iter().flatten());
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let mut request = self.client(&client.token_url).await?.post(client.token_url.0.clone()).timeout(TOKEN_TIMEOUT);
        if !client.in_body {
            // RFC 6749, 2.3.1.
            let encoded = |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
            request = request.basic_auth(encoded(&client.client_id), Some(encoded(secret)));
        }
        let request =
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").header(ACCEPT, "application/json");
        let mut response = request.body(form).send().await.map_err(reqwest::Error::without_url)?;
        let mut body = Vec::new();
        while body.len() <= MAX_TOKEN_BYTES
            && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)?
        {
            body.extend_from_slice(&chunk);
        }
        // Only the error's code is quoted, since the rest may hold a secret.
        let status = response.status();
        let text = decode(&body, charset(response.headers()).as_deref()).exact();
        let text = text.map_err(|error| anyhow!("it answered {status}, and its body {error}"))?;
        let answer: Value = serde_json::from_str(&text).unwrap_or_default();
        match answer["access_token"].as_str() {
            Some(token) if status.is_success() && !token.is_empty() => {
                let seconds = answer["expires_in"].to_string().trim_matches('"').parse::<u32>();
                Ok((token.into(), seconds.map_or(USUAL_LIFE, |seconds| Duration::from_secs(seconds.into()))))
            }
            _ => bail!("it answered {status} {}", answer["error"].as_str().unwrap_or("and gave no access_token")),
        }
    }
}

pub fn filled(secret: &Secret, folder: &Path) -> Result<String> {
    Some(secret.read(folder)?).filter(|secret| !secret.trim().is_empty()).context("the secret is empty")
}
