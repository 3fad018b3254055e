//! The remedy that `status` prints does no work twice.

use crate::support::{Site, assert_has};

on_both_databases!(a_retry_by_filter_leaves_out_what_may_be_done);

fn a_retry_by_filter_leaves_out_what_may_be_done(site: Site) {
    site.configure(r#"queues.q.handler = { command = ['sh', '-c', 'echo >>ran; echo {\"status\":\"Comp'] }"#);
    site.ok("queue add q {}");
    site.drain();
    assert_eq!(site.outcomes(), ["Error - Retry limit exceeded answer-unreadable 1"]);
    assert_has(site.run("record retry --cause answer-unreadable --yes").stderr, &["1 whose work may be done"]);
    site.drain();
    assert_eq!(site.read("ran").len(), 1);
    site.ok("record retry --cause answer-unreadable --anyway --yes");
    site.drain();
    assert_eq!(site.read("ran").len(), 2);
}
