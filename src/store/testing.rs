//! Real databases for the tests that sit beside the code.

#[path = "../../tests/batchq/support/postgres.rs"]
mod postgres;

use std::time::Duration;

use super::{Db, Dialect, KeyFile, Sql, Upgrade, sql};
use crate::config::DatabaseUrl;

/// Turns each `async fn name(db: Db)` into the tests `name::sqlite` and `name::postgres`.
macro_rules! on_both_databases {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::$name($crate::store::testing::sqlite(folder.path()).await).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn postgres() {
                super::$name($crate::store::testing::postgres().await).await;
            }
        }
    )*};
}
pub(crate) use on_both_databases;

async fn open(url: DatabaseUrl) -> Db {
    let key_file = KeyFile::new(vec![std::env::temp_dir().join(format!("batchq-test-{}.key", std::process::id()))]);
    Db::open(&url, key_file, Duration::from_secs(30), Upgrade::Allowed).await.unwrap()
}

pub async fn sqlite(folder: &std::path::Path) -> Db {
    open(DatabaseUrl::Sqlite(folder.join("batchq.db"))).await
}

pub async fn postgres() -> Db {
    open(postgres::fresh_database().parse().unwrap()).await
}

impl Db {
    pub fn advance_clock(&self, by: Duration) {
        self.clock.advance(by);
    }

    pub async fn run(&self, statement: &'static str) {
        let mut tx = self.write().await.unwrap();
        tx.execute(sql!(statement)).await.unwrap();
        tx.commit().await.unwrap();
    }

    /// Enough rows, in the proportions of real use, for a planner to be tempted by the wrong index.
    pub async fn fill_with_records(&self) {
        self.run(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
             INSERT INTO bq_tickets (id, kind, queue, lane, key, place, state, cause, attempts, tries, crashes, updated_at)
             SELECT i, 'visa', 'q', 0, 'k' || i, CASE WHEN i % 3 = 0 THEN -1 END,
                    CASE i % 3 WHEN 0 THEN 'ready' WHEN 1 THEN 'failed' ELSE 'completed' END, CASE i % 3 WHEN 1 THEN 'c' END, 0, 0, 0, 0 FROM n",
        )
        .await;
        self.run("INSERT INTO bq_records (id, key, case_id, payload, created_at) SELECT id, key, 'BQ-' || id / 100, '{}', 0 FROM bq_tickets").await;
        if self.dialect() == Dialect::Postgres {
            self.run("ANALYZE").await;
        }
    }

    /// Fails unless the statement finds its rows through `index`, with no scan of one of our tables and no sort.
    pub async fn assert_uses(&self, index: &str, statement: Sql) {
        let mut tx = self.write().await.unwrap();
        let plan: Vec<String> = match self.dialect() {
            Dialect::Sqlite => {
                let steps = tx.all::<(i64, i64, i64, String)>(statement.prefixed("EXPLAIN QUERY PLAN")).await.unwrap();
                steps.into_iter().map(|step| step.3).collect()
            }
            Dialect::Postgres => tx.all(statement.prefixed("EXPLAIN")).await.unwrap(),
        };
        let scans = |step: &String| {
            let whole_table = ["SCAN t", "SCAN r", "SCAN bq_"].iter().any(|scan| step.starts_with(scan));
            whole_table || ["Seq Scan", "Sort ", "TEMP B-TREE"].iter().any(|word| step.contains(word))
        };
        assert!(plan.iter().any(|step| step.contains(index)) && !plan.iter().any(scans), "{}", plan.join("\n"));
    }
}
