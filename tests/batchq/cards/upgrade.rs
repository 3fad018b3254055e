//! An upgrade seals what an earlier release has stored.

use super::*;
use crate::{
    operations::upgrade::{WORK, fixtures, load},
    support::assert_has,
};

on_both_databases!(an_upgrade_seals_what_is_there_and_goes_on_where_it_was_cut);

fn an_upgrade_seals_what_is_there_and_goes_on_where_it_was_cut(site: Site) {
    load(&site, &fixtures().join("v5"));
    let cards = Vec::from_iter((0..5000).map(card));
    let attempts =
        Vec::from_iter(cards[2..].iter().map(|card| format!("(1, 1, 0, 'n', 'c', 'no card {card}')"))).join(", ");
    site.database.sql(&format!(
        "UPDATE bq_records SET key = '{0}', payload = '{{\"card\":{1},\"n\":' || payload || '}}' WHERE key = 'a';
         UPDATE bq_tickets SET key = '{0}' WHERE key = 'a';
         INSERT INTO bq_attempts (record_id, attempt, at, node, cause, error) VALUES {attempts};
         DELETE FROM bq_attempts WHERE node = 'n' AND id % 5 = 0",
        cards[0], cards[1]
    ));
    let (refuse, allow) = match site.database.backend {
        Backend::Sqlite => (
            "CREATE TRIGGER cut BEFORE UPDATE OF key ON bq_tickets WHEN NEW.key LIKE '<%' BEGIN SELECT RAISE(ABORT, 'cut'); END",
            "DROP TRIGGER cut",
        ),
        Backend::Postgres => (
            "ALTER TABLE bq_tickets ADD CONSTRAINT cut CHECK (key NOT LIKE '<%')",
            "ALTER TABLE bq_tickets DROP CONSTRAINT cut",
        ),
    };
    site.database.sql(refuse);
    site.configure(WORK);
    assert_has(site.fails(1, "serve --until-idle"), &["sealing card numbers", "so far"]);
    assert_has(site.fails(1, "record list"), &["card numbers left to seal", "batchq serve"]);

    site.database.sql(allow);
    let resumed = site.run("serve --until-idle");
    assert_has(&resumed.stderr, &["the card numbers are sealed", "batchq.key"]);
    assert!(!resumed.stderr.contains("2,000 rows"), "it starts again: {}", resumed.stderr);
    let left = regex::Regex::new("4929[0-9]{12}").unwrap().find_iter(&stored(&site)).count();
    assert_eq!(left, 0);

    let sink = Sink::start(Router::new());
    site.configure(&sink.queue("work"));
    site.ok(["queue", "add", "work", "--key", &cards[0], r#"{"n":3}"#]);
    assert_eq!(site.list(["record", "list", "--key", &cards[0]]).len(), 3);
    site.ok("queue reactivate work");
    site.drain();
    let whole = |number| format!(r#"{{"card":{},"n":{number}}}"#, cards[1]);
    let bodies = sink.bodies();
    assert!(bodies.len() == 3 && bodies[0].contains(&whole(1)) && bodies[1].contains(&whole(2)), "{bodies:?}");
    site.ok("verify");
}
