//! A `handler` table.

use std::collections::BTreeMap;

use reqwest::{Method, header::HeaderName};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    JmsHandler, UrlTemplate,
    lists::{Texts, one_or_more, some_one_or_more},
    web::header_name,
};
use crate::rules::{Expression, Template};

/// The keys of which a handler has one.
pub(super) const KINDS: &[&str] = <HandlerKind as strum::VariantNames>::VARIANTS;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "RawHandler")]
#[schemars(with = "RawHandler")]
pub struct HandlerConfig {
    pub kind: HandlerKind,
    /// In the order in which they are tried.
    pub conditions: Vec<(OnCondition, Expression)>,
}

#[derive(Clone, Debug, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum HandlerKind {
    Sql(SqlConfig),
    Command(CommandConfig),
    Http(Box<HttpConfig>),
    Mail(MailConfig),
    Case(CaseHandler),
    Flow(String),
    Jms(Box<JmsHandler>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase", suffix = "_if")]
pub enum OnCondition {
    Retry,
    Fail,
    Investigate,
    Skip,
}

#[derive(Clone, Debug)]
pub struct SqlConfig {
    pub statements: Vec<String>,
    /// In place of the key, the payload and the id.
    pub params: Option<Vec<Expression>>,
}

#[derive(Clone, Debug)]
pub struct CommandConfig {
    pub words: Vec<String>,
    pub args: Vec<Template>,
    /// Its words on one line, without secrets.
    pub title: String,
}

#[derive(Clone, Debug)]
pub struct HttpConfig {
    pub url: UrlTemplate,
    pub method: Method,
    pub headers: Vec<(HeaderName, Template)>,
    pub json: Option<Expression>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailConfig {
    #[serde(deserialize_with = "one_or_more")]
    #[schemars(with = "Texts")]
    pub to: Vec<Template>,
    pub subject: Template,
    pub text: Template,
}

#[derive(Clone, Debug)]
pub struct CaseHandler {
    pub name: String,
    /// In place of opening one.
    pub act: Option<String>,
    /// In place of the payload.
    pub data: Option<Expression>,
    pub if_ended: IfEnded,
}

/// What becomes of an event whose case has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfEnded {
    #[default]
    Fail,
    Skip,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { sql = \"…\" }")]
#[schemars(rename = "Handler")]
struct RawHandler {
    #[serde(default, deserialize_with = "some_one_or_more")]
    #[schemars(with = "Texts")]
    sql: Option<Vec<String>>,
    params: Option<Vec<Expression>>,
    command: Option<Vec<String>>,
    args: Option<Vec<Template>>,
    http: Option<UrlTemplate>,
    method: Option<String>,
    headers: Option<BTreeMap<String, Template>>,
    json: Option<Expression>,
    mail: Option<MailConfig>,
    case: Option<String>,
    flow: Option<String>,
    jms: Option<JmsHandler>,
    act: Option<String>,
    data: Option<Expression>,
    if_ended: Option<IfEnded>,
    retry_if: Option<Expression>,
    fail_if: Option<Expression>,
    investigate_if: Option<Expression>,
    skip_if: Option<Expression>,
}

impl TryFrom<RawHandler> for HandlerConfig {
    type Error = String;

    fn try_from(mut all: RawHandler) -> Result<Self, String> {
        let http = |url| {
            let headers = all.headers.take().into_iter().flatten().map(|(name, value)| Ok((own_header(&name)?, value)));
            let headers = headers.collect::<Result<_, String>>()?;
            let method = method(all.method.take())?;
            Ok::<_, String>(HandlerKind::Http(HttpConfig { url, method, headers, json: all.json.take() }.into()))
        };
        let found = [
            all.sql.map(|statements| HandlerKind::Sql(SqlConfig { statements, params: all.params.take() })),
            all.command.map(|words| {
                let title = one_line(&words.join(" "));
                HandlerKind::Command(CommandConfig { words, args: all.args.take().unwrap_or_default(), title })
            }),
            all.http.map(http).transpose()?,
            all.mail.map(HandlerKind::Mail),
            all.jms.map(|jms| HandlerKind::Jms(JmsHandler { json: all.json.take(), ..jms }.into())),
            all.case.map(|name| {
                let if_ended = all.if_ended.take_if(|_| all.act.is_some()).unwrap_or_default();
                HandlerKind::Case(CaseHandler { name, act: all.act.take(), data: all.data.take(), if_ended })
            }),
            all.flow.map(HandlerKind::Flow),
        ];
        let mut found = found.into_iter().flatten();
        let (Some(kind), None) = (found.next(), found.next()) else {
            return Err("a handler has one of sql, command, http, mail, jms, case and flow".into());
        };
        if all.params.is_some() {
            return Err("params is for sql".into());
        } else if all.act.is_some() || all.data.is_some() {
            return Err("act and data are for a case".into());
        } else if all.if_ended.is_some() {
            return Err("if_ended is for a case, with act".into());
        } else if all.args.is_some() {
            return Err("args is for a command".into());
        } else if all.method.is_some() || all.headers.is_some() || all.json.is_some() {
            return Err("method, headers and json are for http".into());
        }
        let conditions = [
            (OnCondition::Retry, all.retry_if),
            (OnCondition::Fail, all.fail_if),
            (OnCondition::Investigate, all.investigate_if),
            (OnCondition::Skip, all.skip_if),
        ];
        Ok(Self { kind, conditions: conditions.into_iter().filter_map(|(name, test)| Some((name, test?))).collect() })
    }
}

fn method(name: Option<String>) -> Result<Method, String> {
    let known = [Method::POST, Method::GET, Method::PUT, Method::PATCH, Method::DELETE, Method::HEAD];
    let found =
        known.into_iter().find(|method| name.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(method.as_str())));
    found.ok_or("method is one of GET, POST, PUT, PATCH, DELETE and HEAD".into())
}

fn own_header(name: &str) -> Result<HeaderName, String> {
    match header_name(name)? {
        name if ["host", "content-length", "transfer-encoding"].contains(&name.as_str()) => {
            Err(format!("batchq sets the header {name} itself"))
        }
        name => Ok(name),
    }
}

impl HandlerKind {
    /// Its statement, command or request as it is written, without secrets.
    pub fn in_words(&self) -> String {
        let words = match self {
            Self::Sql(sql) => sql.statements.join("; "),
            Self::Command(command) => return command.title.clone(),
            Self::Http(http) => format!("{} {}", http.method, http.url),
            Self::Mail(_) => "sending a mail".into(),
            Self::Case(case) => format!("{} a case of {}", case.act.as_deref().unwrap_or("open"), case.name),
            Self::Flow(name) => format!("flow {name}"),
            Self::Jms(_) => "sending a message to a broker".into(),
        };
        one_line(&words)
    }

    pub fn noun(&self) -> &'static str {
        self.into()
    }

    pub fn flow(&self) -> Option<&str> {
        if let Self::Flow(name) = self { Some(name) } else { None }
    }

    /// Its work is outside any database.
    pub fn calls_out(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Http(_) | Self::Mail(_) | Self::Jms(_))
    }

    /// Those that make the call.
    pub fn expressions(&self) -> Vec<&Expression> {
        let (templates, bare): (Vec<&Template>, Vec<_>) = match self {
            Self::Sql(sql) => (Vec::new(), sql.params.iter().flatten().collect()),
            Self::Command(command) => (command.args.iter().collect(), Vec::new()),
            Self::Http(http) => (
                http.headers.iter().map(|(_, value)| value).chain([&http.url.template]).collect(),
                http.json.iter().collect(),
            ),
            Self::Jms(jms) => (Vec::new(), jms.json.iter().chain(&jms.properties).collect()),
            Self::Flow(_) => Default::default(),
            Self::Case(case) => (Vec::new(), case.data.iter().collect()),
            Self::Mail(mail) => (mail.to.iter().chain([&mail.subject, &mail.text]).collect(), Vec::new()),
        };
        templates.into_iter().flat_map(Template::expressions).chain(bare).collect()
    }
}

fn one_line(text: &str) -> String {
    super::secret::without_secrets(&Vec::from_iter(text.split_whitespace()).join(" "))
}
