//! The two operations, as they behave when nothing goes wrong.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::items::Format;
use super::options::{Quirk, SimOptions};
use super::queues::{Queues, sid_text};
use super::stories::SimRole;

const LAST_PAGE: usize = 999;
const MAX_SIDS: usize = 400;

const SUCCESS: &str = "I-300000000";
const EMPTY_QUEUE: &str = "I-300600000";
// Visa's real error codes are not public. These have their form.
const BAD_REQUEST: &str = "E-900000001";
const BAD_CREDENTIALS: &str = "E-900000002";
const INTERNAL_ERROR: &str = "E-900000003";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct SimRequest<Data> {
    request_header: RequestHeader,
    pub request_data: Data,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct RequestHeader {
    user: User,
    member_role: SimRole,
}

#[derive(Deserialize)]
struct User {
    id: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct ReadRequest {
    pub batch_queue_type: String,
    pub page_num: usize,
}

/// Marking by queue type loses items, so here it is refused as an unknown field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MarkRequest {
    #[serde(rename = "BatchQueueItemSID")]
    sids: Vec<Value>,
}

impl<Data: for<'a> Deserialize<'a>> SimRequest<Data> {
    pub fn parse(body: &[u8], options: &SimOptions) -> Result<Self, SimReply> {
        let request: Self = serde_json::from_slice(body).map_err(|error| SimReply::bad_request(&error.to_string()))?;
        let user = &request.request_header.user;
        if user.id == options.user && user.kind == "loginId" { Ok(request) } else { Err(SimReply::unauthorized()) }
    }
}

impl SimRequest<ReadRequest> {
    pub fn answer(&self, queues: &mut Queues, options: &SimOptions) -> SimReply {
        let ReadRequest { batch_queue_type: queue, page_num: page } = &self.request_data;
        if !(1..=LAST_PAGE).contains(page) {
            return SimReply::bad_request(&format!("PageNum must be from 1 to {LAST_PAGE}."));
        }
        let (items, pages) = queues.page(self.request_header.member_role, queue, *page, options.page_size);
        if pages == 0 && !options.has(Quirk::EmptyIsSuccess) {
            let http = if options.has(Quirk::EmptyIsNotFound) { StatusCode::NOT_FOUND } else { StatusCode::OK };
            return SimReply::status_only(http, EMPTY_QUEUE, "There are no items in the queue.");
        }
        let items = match items[..] {
            [only] if options.has(Quirk::BareItem) => only.to_owned(),
            _ => format!("[{}]", items.join(",")),
        };
        let page_info = json!({"PageNum": page, "TotalPages": pages.min(LAST_PAGE)});
        let key = format!("Format{}QueueItem", Format::of(queue));
        SimReply::success(&format!(r#"{{"PageInfo":{page_info},"Queue":{{"{key}":{items}}}}}"#))
    }
}

impl SimRequest<MarkRequest> {
    pub fn answer(&self, queues: &mut Queues, options: &SimOptions) -> SimReply {
        let role = self.request_header.member_role;
        let sids: Option<Vec<_>> = self.request_data.sids.iter().map(sid_text).collect();
        let Some(sids) = sids.filter(|sids| (1..=MAX_SIDS).contains(&sids.len())) else {
            return SimReply::bad_request(&format!("BatchQueueItemSID must list from 1 to {MAX_SIDS} SIDs."));
        };
        if options.has(Quirk::StrictMarks) && !sids.iter().all(|sid| queues.is_unread(role, sid)) {
            return SimReply::bad_request("An item is not on any queue.");
        }
        for sid in &sids {
            queues.mark(role, sid);
        }
        SimReply::success(&json!({"BatchQueueItemSID": self.request_data.sids}).to_string())
    }
}

pub struct SimReply {
    http: StatusCode,
    pub body: String,
}

impl SimReply {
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

impl IntoResponse for SimReply {
    fn into_response(self) -> Response {
        (self.http, [(header::CONTENT_TYPE, "application/json")], self.body).into_response()
    }
}
