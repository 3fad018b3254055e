//! What batchq is compared with. The SQL baselines use batchq's own driver.

use std::{path::PathBuf, process::Command, sync::LazyLock};

use serde_json::{Value, json};
use sqlx::{Connection, PgConnection, SqliteConnection};

use crate::{
    rig::{self, numbers, seconds},
    support::{Backend, Database, Visa, http_client},
};

static PEERS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("peers");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("graphile.mjs"), include_str!("graphile.mjs")).unwrap();
    std::fs::write(folder.join("dbos.mjs"), include_str!("dbos.mjs")).unwrap();
    let install = Command::new("npm")
        .args(["install", "--silent", "--prefix", ".", "graphile-worker@0.18.0", "@dbos-inc/dbos-sdk@5.3.0"])
        .current_dir(&folder)
        .status();
    assert!(install.expect("npm").success());
    folder
});

/// Runs a peer's script on a new PostgreSQL database, and gives its figures.
fn peer(script: &str, arguments: &[&str]) -> Value {
    let site = rig::site(Backend::Postgres);
    let output =
        Command::new("node").args([script, &site.database.url]).args(arguments).current_dir(&*PEERS).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn graphile(mode: &str, count: usize, options: Value) -> Value {
    peer("graphile.mjs", &[mode, &count.to_string(), &options.to_string()])
}

/// Cases a second.
pub fn dbos(count: usize) -> f64 {
    peer("dbos.mjs", &[&count.to_string()])["rate"].as_f64().unwrap()
}

/// Events a second, each batch of 500 inserted by one statement. It needs Debian's `postgresql-15-pgq3`.
pub fn pgq(count: usize) -> f64 {
    let site = rig::site(Backend::Postgres);
    let mut session = site.database.connect();
    session.sql(
        "CREATE EXTENSION pgq; CREATE TABLE done (key TEXT, id BIGINT);
         SELECT pgq.create_queue('work'); SELECT pgq.register_consumer('work', 'one')",
    );
    let batches = count / 500;
    for _ in 0..batches {
        session.sql("SELECT count(pgq.insert_event('work', 'job', json_build_object('job', i)::text)) FROM generate_series(1, 500) i");
        session.sql("SELECT pgq.force_tick('work')");
        session.sql("SELECT pgq.ticker('work')");
    }
    rig::settle(&site);
    let took = seconds(|| {
        for _ in 0..batches {
            let batch = session.sql("SELECT pgq.next_batch('work', 'one')").remove(0).remove(0);
            session.sql(&format!(
                "INSERT INTO done SELECT ev_data, ev_id FROM pgq.get_batch_events({batch}); SELECT pgq.finish_batch({batch})"
            ));
        }
    });
    assert_eq!(site.database.number("SELECT count(*) FROM done"), count as i64);
    count as f64 / took
}

/// Records a second, with no order, retries or tallies.
pub fn plain_sqlite_drain(count: usize) -> f64 {
    let site = rig::site(Backend::Sqlite);
    let (mut session, disputes) = (site.database.connect(), count / 3);
    session.sql(&format!(
        "CREATE TABLE job (id INTEGER PRIMARY KEY, dispute INTEGER, state TEXT, payload TEXT);
         CREATE INDEX job_open ON job (state, id) WHERE state <> 'done';
         CREATE TABLE dispute (id INTEGER PRIMARY KEY, status TEXT, version INTEGER);
         CREATE TABLE history (id INTEGER PRIMARY KEY, dispute INTEGER, job INTEGER, status TEXT);
         CREATE INDEX history_by_dispute ON history (dispute);
         {} INSERT INTO job SELECT i, i * 7919 % {disputes} + 1, 'ready', hex(randomblob(300)) FROM n;
         {} INSERT INTO dispute SELECT i, 'open', 0 FROM n; PRAGMA synchronous = FULL",
        numbers(count),
        numbers(disputes)
    ));
    let running = "FROM job WHERE state = 'running' AND state <> 'done'";
    let batch = format!(
        "BEGIN IMMEDIATE;
         UPDATE job SET state = 'running' WHERE id IN (SELECT id FROM job WHERE state = 'ready' AND state <> 'done' ORDER BY id LIMIT 500);
         UPDATE dispute SET status = 'review', version = version + 1 WHERE id IN (SELECT dispute {running});
         INSERT INTO history (dispute, job, status) SELECT dispute, id, 'review' {running};
         UPDATE job SET state = 'done' WHERE id IN (SELECT id {running});
         COMMIT"
    );
    let took = seconds(|| (0..count.div_ceil(500)).for_each(|_| drop(session.sql(&batch))));
    assert_eq!(site.database.number("SELECT count(*) FROM history"), count as i64);
    count as f64 / took
}

/// Runs `statement` once for each value, committing after every `per_transaction` of them.
pub fn repeat(
    database: &Database,
    statement: &'static str,
    values: impl Iterator<Item = String>,
    per_transaction: usize,
) {
    macro_rules! on {
        ($connection:ty) => {{
            let (mut connection, mut values) =
                (<$connection>::connect(&database.url).await.unwrap(), values.peekable());
            while values.peek().is_some() {
                let mut tx = connection.begin().await.unwrap();
                for value in values.by_ref().take(per_transaction) {
                    sqlx::query(statement).bind(value).execute(&mut *tx).await.unwrap();
                }
                tx.commit().await.unwrap();
            }
        }};
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        if database.backend == Backend::Sqlite { on!(SqliteConnection) } else { on!(PgConnection) }
    });
}

/// The seconds that reading and marking every page takes, with one bulk insert of the items as they came.
pub fn calls_and_insert(database: &Database, visa: &Visa, queue_types: &[String]) -> f64 {
    let client = http_client();
    let call = |operation: &str, data: Value| -> Value {
        let header = json!({"User": {"id": Visa::USER, "type": "loginId"}, "MemberRole": "I"});
        let request = client.post(format!("{}/{operation}", visa.url)).basic_auth(Visa::USER, Some(Visa::PASSWORD));
        let request = request
            .header("content-type", "application/json")
            .body(json!({"RequestHeader": header, "RequestData": data}).to_string());
        serde_json::from_slice::<Value>(&request.send().unwrap().bytes().unwrap()).unwrap()["ResponseData"].take()
    };
    database.sql("CREATE TABLE item (sid BIGINT PRIMARY KEY, body TEXT)");
    let insert = match database.backend {
        Backend::Sqlite => "INSERT INTO item SELECT key, value FROM json_each($1)",
        Backend::Postgres => "INSERT INTO item SELECT CAST(key AS BIGINT), value FROM json_each_text(CAST($1 AS json))",
    };
    let took = seconds(|| {
        for queue_type in queue_types {
            let (mut marks, mut saves) = (Vec::new(), Vec::new());
            for page in 1.. {
                let data = call("SIGetBatchQueue", json!({"BatchQueueType": queue_type, "PageNum": page}));
                let Some(items) = data["Queue"].as_object().and_then(|queue| queue.values().next()?.as_array()) else {
                    break;
                };
                marks.push(items.iter().map(|item| item["BatchQueueItemSID"].clone()).collect::<Vec<_>>());
                let by_sid: std::collections::BTreeMap<_, _> =
                    items.iter().map(|item| (item["BatchQueueItemSID"].to_string(), item)).collect();
                saves.push(serde_json::to_string(&by_sid).unwrap());
                if data["PageInfo"]["TotalPages"] == page {
                    break;
                }
            }
            repeat(database, insert, saves.into_iter(), usize::MAX);
            marks
                .into_iter()
                .for_each(|sids| drop(call("SIMarkBatchQueueItemAsRead", json!({"BatchQueueItemSID": sids}))));
        }
    });
    assert_eq!((database.number("SELECT count(*) FROM item") as u64, visa.count("unread")), (visa.count("offered"), 0));
    took
}
