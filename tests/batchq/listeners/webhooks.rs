//! The signatures of Standard Webhooks and of Stripe.

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};

use super::http::{Hook, hex, refused};
use crate::support::{Site, assert_has, wait_until};

on_both_databases!(a_standard_webhook_is_known_by_its_id, a_stripe_event_is_known_by_its_id);

fn start(site: Site, scheme: &str, secret: &str) -> Hook {
    site.write("secret", secret);
    let hmac = format!("hmac = {{ scheme = '{scheme}', secret_file = 'secret' }}");
    Hook::start(site, |section| section.replace("token_env = \"HOOK_TOKEN\"", &hmac))
}

fn mac(key: &str, signed: String) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(signed).finalize().into_bytes().to_vec()
}

fn now() -> i64 {
    chrono::Utc::now().timestamp()
}

fn a_standard_webhook_is_known_by_its_id(site: Site) {
    let hook = start(site, "standard-webhooks", &format!("whsec_{}", BASE64_STANDARD.encode("the key")));
    let body = r#"{"claim_id":1}"#;
    let sign = |key, id: &str, at: i64, body: &str| {
        format!("v1,{}", BASE64_STANDARD.encode(mac(key, format!("{id}.{at}.{body}"))))
    };
    let post = |id: &str, at: i64, signature: &str, body: &str| {
        let (at, unsigned) = (at.to_string(), fastrand::u64(..).to_string());
        let headers = [
            ("webhook-id", id),
            ("webhook-timestamp", &at),
            ("webhook-signature", signature),
            ("idempotency-key", &unsigned),
        ];
        hook.post_to("/claims", &headers, body)
    };
    let send = |id: &str, at: i64, body: &str| post(id, at, &sign("the key", id, at, body), body);
    let (first, at) = (send("msg_1", now(), body), now());
    assert_eq!((first.0, &send("msg_1", now() - 100, body)), (202, &first));
    let several = format!("v1a,AAAA {} {}", sign("old", "msg_2", at, body), sign("the key", "msg_2", at, body));
    assert_eq!(post("msg_2", at, &several, body).0, 202);
    refused(send("msg_1", at, r#"{"claim_id":2}"#), 409, "this webhook-id");
    let signature = sign("the key", "msg_3", at, body);
    refused(post("msg_4", at, &signature, body), 401, "HMAC-SHA256");
    refused(post("msg_3", at + 1, &signature, body), 401, "HMAC-SHA256");
    refused(post("msg_3", at, &signature.replace("v1,", "v2,"), body), 401, "HMAC-SHA256");
    refused(send("", at, body), 401, "webhook-id is missing");
    for at in [now() - 310, now() + 600, i64::MIN] {
        refused(send("msg_3", at, body), 401, "the tolerance is 5m");
    }
    hook.site.taken(2);
    hook.site.database.sql("CREATE TABLE claims (id BIGINT)");
    assert_has(hook.site.ok("check"), &["webhook-signature by the scheme standard-webhooks"]);
    hook.site.write("secret", "whsec_not base64");
    assert_has(hook.site.fails(1, "check"), &["whsec_ and then base64"]);
}

fn a_stripe_event_is_known_by_its_id(site: Site) {
    let hook = start(site, "stripe", "whsec_abc");
    let event = |id: &str, pending: u8| format!(r#"{{"id":"{id}","claim_id":1,"pending_webhooks":{pending}}}"#);
    let sign = |key, at: i64, body: &str| hex(&mac(key, format!("{at}.{body}")));
    let post = |header: String, body: &str| hook.post_to("/claims", &[("Stripe-Signature", &header)], body);
    let send = |at: i64, body: &str| {
        post(format!("t={at},v1={},v1={},v0=00", sign("whsec_old", at, body), sign("whsec_abc", at, body)), body)
    };
    let first = send(now(), &event("evt_1", 2));
    assert_eq!((first.0, &send(now() - 100, &event("evt_1", 1))), (202, &first));
    let (body, at) = (event("evt_2", 1), now());
    let signature = sign("whsec_abc", at, &body);
    refused(post(format!("t={at},v0={signature}"), &body), 401, "HMAC-SHA256");
    refused(post(format!("t={},v1={signature}", at + 1), &body), 401, "HMAC-SHA256");
    refused(post(format!("v1={signature}"), &body), 401, "timestamp");
    refused(send(at - 310, &body), 401, "the tolerance is 5m");
    let settings = hook.site.read("batchq.toml");
    hook.site.write("batchq.toml", settings.replace("scheme =", "tolerance = '1h', scheme ="));
    hook.site.ok("reload");
    wait_until("the longer tolerance", || send(at - 310, &body).0 == 202);
    hook.site.taken(2);
    hook.site.write("batchq.toml", settings.replace("scheme = 'stripe'", "tolerance = '1h', header = 'x'"));
    assert_has(hook.site.fails(2, "check"), &["tolerance needs a scheme"]);
}
