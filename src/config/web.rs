//! Web addresses, and how to be let in at them.

use std::{fmt, path::PathBuf};

use reqwest::header::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Secret;
use crate::rules::{ExpressionError, Scope, Template};

/// An http or https URL. It displays without its credentials and its query, either of which may be secret.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct WebAddress(pub Url);

impl TryFrom<String> for WebAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("this needs a whole URL that starts with https:// or http://")
    }
}

impl WebAddress {
    /// Whether a secret may be sent there.
    pub fn is_private(&self) -> bool {
        self.0.scheme() == "https" || self.is_loopback()
    }

    pub fn require_private(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.is_private(), "credentials are not sent to {self}: plain http is for loopback only");
        Ok(())
    }

    pub fn is_loopback(&self) -> bool {
        self.0.host_str().is_some_and(|host| super::server::is_loopback(host.trim_matches(['[', ']'])))
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), &self.0[url::Position::BeforeHost..url::Position::AfterPath])
    }
}

impl fmt::Debug for WebAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An access group's `url`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct BaseUrl(WebAddress);

impl TryFrom<String> for BaseUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.contains(['?', '#']) || text.contains("{{") {
            return Err("an access group's url has no ?, # or {{; put those in the handler's path");
        }
        text.try_into().map(Self)
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl BaseUrl {
    /// `None` if the path leads out of it.
    fn join(&self, path: &str) -> Option<Url> {
        let base = &self.0.0;
        let url = Url::parse(&format!("{}{path}", base.as_str().trim_end_matches('/'))).ok()?;
        url.path().strip_prefix(base.path().trim_end_matches('/'))?.starts_with('/').then_some(url)
    }
}

/// A URL, or a path that goes on from an access group's. Its path and query may hold expressions.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct UrlTemplate {
    /// Of a whole URL, all that stands before the first expression.
    start: Option<WebAddress>,
    /// As it is written, so that a call stays the same call when its group's `url` changes.
    pub template: Template,
}

impl TryFrom<String> for UrlTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (start, is_filled) = text.split_once("{{").map_or((text.as_str(), false), |(start, _)| (start, true));
        let start = if text.starts_with('/') {
            let path = text.split(['?', '#']).next().unwrap_or_default().to_lowercase().replace("%2e", ".");
            if path.starts_with("//") || path.split(['/', '\\']).any(|segment| segment == "..") {
                return Err("a path stays within its access group's url, so it has no .. and starts with one /".into());
            }
            None
        } else if is_filled
            && !start.split_once("://").is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']))
        {
            return Err("a template cannot change a URL's scheme, host or port; put a / before the first {{".into());
        } else {
            let whole = WebAddress::try_from(start.to_owned());
            Some(whole.map_err(|why| format!("{why}, or a path that starts with /"))?)
        };
        Ok(Self { start, template: text.parse().map_err(|error: ExpressionError| error.to_string())? })
    }
}

impl UrlTemplate {
    pub fn is_path(&self) -> bool {
        self.start.is_none()
    }

    /// `None` for a path without a base.
    pub(super) fn under<'a>(&'a self, base: Option<&'a BaseUrl>) -> Option<WholeUrl<'a>> {
        let template = &self.template;
        Some(match &self.start {
            Some(start) => WholeUrl { start: start.clone(), base: None, template },
            None => WholeUrl { start: WebAddress(base?.join(template.as_str().split("{{").next()?)?), base, template },
        })
    }
}

/// Where a handler calls, in one access group.
pub struct WholeUrl<'a> {
    /// All that stands before the first expression.
    pub start: WebAddress,
    base: Option<&'a BaseUrl>,
    template: &'a Template,
}

impl WholeUrl<'_> {
    /// `scope` is asked for only if there are expressions.
    pub fn fill<'s>(&self, scope: impl FnOnce() -> &'s Scope<'s>) -> Result<Url, ExpressionError> {
        let Some(first) = self.template.expressions().next() else { return Ok(self.start.0.clone()) };
        let text = self.template.url(scope())?;
        let filled = self.base.map_or_else(|| Url::parse(&text).ok(), |base| base.join(&text));
        let filled = filled.filter(|filled| filled.origin() == self.start.0.origin());
        filled.ok_or_else(|| first.error("its value spoils the URL"))
    }
}

impl fmt::Display for WholeUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.start, ellipsis(self.template))
    }
}

/// As a [`WebAddress`] does, it leaves the query out.
impl fmt::Display for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(whole) = self.under(None) {
            return whole.fmt(f);
        }
        let path = self.template.as_str().split(['{', '?', '#']).next().unwrap_or_default();
        write!(f, "{path}{}", ellipsis(&self.template))
    }
}

fn ellipsis(template: &Template) -> &'static str {
    if template.expressions().next().is_some() { "…" } else { "" }
}

impl fmt::Debug for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A section's `client_cert`, `client_key` and `ca_cert`, as paths from anywhere.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Certificates {
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub ca_cert: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenAuth")]
#[schemars(with = "WrittenAuth")]
pub enum Auth {
    /// A bearer token, unless it has a header of its own.
    Token(Secret, Option<HeaderName>),
    Basic(String, Secret),
    OAuth2(Box<OAuth2>, Secret),
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: WebAddress,
    pub client_id: String,
    secret_env: Option<String>,
    secret_file: Option<PathBuf>,
    pub scope: Option<String>,
    pub audience: Option<String>,
    /// The client's id and secret go in the form, for a server that does not take basic authentication.
    #[serde(default)]
    pub in_body: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenAuth {
    token_env: Option<String>,
    token_file: Option<PathBuf>,
    header: Option<String>,
    user: Option<String>,
    password_env: Option<String>,
    password_file: Option<PathBuf>,
    oauth2: Option<OAuth2>,
}

impl TryFrom<WrittenAuth> for Auth {
    type Error = String;

    fn try_from(auth: WrittenAuth) -> Result<Self, String> {
        let token = Secret::either("token", auth.token_env, auth.token_file)?;
        let password = Secret::either("password", auth.password_env, auth.password_file)?;
        let header = auth.header.as_deref().map(header_name).transpose()?;
        match (token, header, auth.user, password, auth.oauth2) {
            (Some(token), header, None, None, None) => Ok(Self::Token(token, header)),
            (None, None, Some(user), Some(password), None) => Ok(Self::Basic(user, password)),
            (None, None, None, None, Some(client)) if client.token_url.is_private() => {
                let secret = Secret::either("secret", client.secret_env.clone(), client.secret_file.clone())?;
                Ok(Self::OAuth2(client.into(), secret.ok_or("oauth2 needs secret_env or secret_file")?))
            }
            (None, None, None, None, Some(_)) => Err("plain http is for loopback only; give token_url as https".into()),
            _ => Err("auth is one of { token_env }, { user, password_env } and { oauth2 }".into()),
        }
    }
}

/// A user's name, with a password, a token or an OAuth2 client.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenAuth")]
#[schemars(with = "WrittenAuth")]
pub struct Login {
    pub user: String,
    pub auth: Auth,
}

impl TryFrom<WrittenAuth> for Login {
    type Error = String;

    fn try_from(mut auth: WrittenAuth) -> Result<Self, String> {
        let user = auth.user.clone().filter(|_| auth.header.is_none());
        let user = user.ok_or("auth is user with one of password_env, token_env and oauth2")?;
        auth.user.take_if(|_| auth.password_env.is_none() && auth.password_file.is_none());
        Ok(Self { user, auth: auth.try_into()? })
    }
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, String> {
    name.parse().map_err(|_| format!("'{name}' is not the name of a header"))
}
