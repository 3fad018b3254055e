//! A web service that keeps what it is sent, and gives OAuth2 tokens at `/token`.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
};

use crate::support::Web;

#[derive(Clone, Debug)]
pub struct Call {
    /// Such as `PUT /accounts/7?a=b`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("-", |value| value.to_str().unwrap())
    }
}

pub struct Service {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _web: Web,
}

impl Service {
    /// Its tokens are `token-1`, `token-2` and so on, and last for `life` seconds.
    pub fn start(life: u32, answer: impl Fn(&Call) -> (u16, String) + Clone + Send + Sync + 'static) -> Self {
        let calls = Arc::new(Mutex::new(Vec::<Call>::new()));
        let kept = calls.clone();
        let route = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
            let (call, mut calls) = (Call { line: format!("{method} {uri}"), headers, body }, kept.lock().unwrap());
            calls.push(call.clone());
            let tokens = calls.iter().filter(|call| call.line == "POST /token").count();
            let (status, body) = match call.line.as_str() {
                "POST /token" => {
                    (200, format!(r#"{{"access_token":"token-{tokens}","token_type":"Bearer","expires_in":{life}}}"#))
                }
                _ => answer(&call),
            };
            (StatusCode::from_u16(status).unwrap(), body)
        };
        let web = Web::serve(Router::new().fallback(route));
        Self { url: web.url.clone(), calls, _web: web }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }

    pub fn lines(&self) -> Vec<String> {
        self.calls().into_iter().map(|call| call.line).collect()
    }
}
