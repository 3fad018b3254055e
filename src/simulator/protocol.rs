//! The two operations, as they behave when nothing goes wrong.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::items::Format;
use super::options::{Options, Quirk};
use super::queues::{Queues, sid_text};
use super::stories::Role;

const LAST_PAGE: usize = 999;
const MOST_SIDS: usize = 400;

const SUCCESS: &str = "I-300000000";
const EMPTY_QUEUE: &str = "I-300600000";
// Visa's real error codes are not public. These have their form.
const BAD_REQUEST: &str = "E-900000001";
const BAD_CREDENTIALS: &str = "E-900000002";
const INTERNAL_ERROR: &str = "E-900000003";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Request<Data> {
    request_header: Header,
    pub request_data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Header {
    user: User,
    member_role: Role,
}

#[derive(Deserialize)]
struct User {
    id: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Read {
    pub batch_queue_type: String,
    pub page_num: usize,
}

/// Marking by queue type loses items, so here it is refused as an unknown field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    #[serde(rename = "BatchQueueItemSID")]
    sids: Vec<Value>,
}

impl<Data: for<'a> Deserialize<'a>> Request<Data> {
    pub fn parse(body: &[u8], options: &Options) -> Result<Self, Reply> {
        let request: Self = serde_json::from_slice(body).map_err(|error| Reply::bad_request(&error.to_string()))?;
        let user = &request.request_header.user;
        if user.id == options.user && user.kind == "loginId" { Ok(request) } else { Err(Reply::unauthorized()) }
    }
}

impl Request<Read> {
    pub fn answer(&self, queues: &mut Queues, options: &Options) -> Reply {
        let Read { batch_queue_type: queue, page_num: page } = &self.request_data;
        if !(1..=LAST_PAGE).contains(page) {
            return Reply::bad_request(&format!("PageNum must be from 1 to {LAST_PAGE}."));
        }
        let (items, pages) = queues.page(self.request_header.member_role, queue, *page, options.page_size);
        if pages == 0 && !options.has(Quirk::EmptyIsSuccess) {
            let http = if options.has(Quirk::EmptyIsNotFound) { StatusCode::NOT_FOUND } else { StatusCode::OK };
            return Reply::status_only(http, EMPTY_QUEUE, "There are no items in the queue.");
        }
        let items = match items[..] {
            [only] if options.has(Quirk::BareItem) => only.to_owned(),
            _ => format!("[{}]", items.join(",")),
        };
        let page_info = json!({"PageNum": page, "TotalPages": pages.min(LAST_PAGE)});
        Reply::success(&format!(r#"{{"PageInfo":{page_info},"Queue":{{"{}":{items}}}}}"#, Format::of(queue).key()))
    }
}

impl Request<Mark> {
    pub fn answer(&self, queues: &mut Queues, options: &Options) -> Reply {
        let role = self.request_header.member_role;
        let sids: Option<Vec<_>> = self.request_data.sids.iter().map(sid_text).collect();
        let Some(sids) = sids.filter(|sids| (1..=MOST_SIDS).contains(&sids.len())) else {
            return Reply::bad_request(&format!("BatchQueueItemSID must list from 1 to {MOST_SIDS} SIDs."));
        };
        if options.has(Quirk::StrictMarks) && !sids.iter().all(|sid| queues.is_unread(role, sid)) {
            return Reply::bad_request("An item is not on any queue.");
        }
        for sid in &sids {
            queues.mark(role, sid);
        }
        Reply::success(&json!({"BatchQueueItemSID": self.request_data.sids}).to_string())
    }
}

pub struct Reply {
    http: StatusCode,
    pub body: String,
}

impl Reply {
    pub fn unauthorized() -> Self {
        Self::status_only(StatusCode::UNAUTHORIZED, BAD_CREDENTIALS, "The user name or password is wrong.")
    }

    pub fn internal_error() -> Self {
        Self::status_only(StatusCode::OK, INTERNAL_ERROR, "The request could not be completed.")
    }

    fn bad_request(message: &str) -> Self {
        Self::status_only(StatusCode::BAD_REQUEST, BAD_REQUEST, message)
    }

    fn status_only(http: StatusCode, code: &str, message: &str) -> Self {
        Self { http, body: json!({"Status": [{"Code": code, "Message": message}]}).to_string() }
    }

    fn success(data: &str) -> Self {
        let status = json!([{"Code": SUCCESS, "Message": "Successfully completed operation."}]);
        Self { http: StatusCode::OK, body: format!(r#"{{"Status":{status},"ResponseData":{data}}}"#) }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        (self.http, [(header::CONTENT_TYPE, "application/json")], self.body).into_response()
    }
}
