//! Compressed answers.

use std::io::Write;

use axum::{Router, body::Bytes, extract::Path, http::HeaderMap, routing::post};

use super::*;
use crate::support::Web;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn gzip_is_asked_for_and_unpacked_within_the_limit() {
    let bomb = Bytes::from(gzip(format!(r#"{{"a":"{}"}}"#, "x".repeat(20 << 20)).as_bytes()));
    let answer = move |Path(kind): Path<String>, headers: HeaderMap| async move {
        let packed = gzip(json!({ "asked": headers["accept-encoding"].to_str().unwrap() }).to_string().as_bytes());
        let (encoding, body) = match kind.as_str() {
            "sound" => ("gzip", packed.into()),
            "empty" => ("gzip", Bytes::new()),
            "cut" => ("gzip", packed[..packed.len() - 4].to_vec().into()),
            "bomb" => ("gzip", bomb),
            _ => ("br", packed.into()),
        };
        ([("content-encoding", encoding)], body)
    };
    let (site, web) = (Site::sqlite(), Web::serve(Router::new().route("/{kind}", post(answer))));
    site.configure(&format!("[queues.q]\nhandler = {{ http = '{}/{{{{ kind }}}}' }}", web.url));
    let payloads = ["sound", "empty", "cut", "bomb", "other"].map(|kind| json!({ "kind": kind }).to_string());
    let records = site.handled("q", &payloads.each_ref().map(String::as_str));
    let unreadable = "answer-unreadable";
    assert_eq!(ends(&records), ["Completed", "Completed", unreadable, unreadable, unreadable]);
    assert_eq!(records[0]["result"], json!({ "asked": "gzip" }));
    assert_has(&records[3]["error"], &["16 MiB"]);
}
