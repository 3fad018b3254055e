//! How many of a server's connections one pool may have.
//!
//! The server does the counting, so every pool, node and other client is allowed for, and none needs to know another.
//! A pool takes at most twice as many as it leaves free, beyond a reserve. Busy pools thus come to equal shares, and
//! there is always room for one more.

use sqlx::{PgConnection, Row};

/// The limits of the server, the role and the database, each with the sessions that count against it.
const LIMITS: &str = "
    WITH sessions AS (SELECT datname, usename FROM pg_stat_activity WHERE datname IS NOT NULL AND usename IS NOT NULL),
        own AS (SELECT rolconnlimit FROM pg_roles WHERE rolname = session_user AND NOT rolsuper)
    SELECT current_setting('max_connections')::int8 - current_setting('superuser_reserved_connections')::int8
        - coalesce(current_setting('reserved_connections', true), '0')::int8, (SELECT count(*) FROM sessions)
    UNION ALL SELECT rolconnlimit, (SELECT count(*) FROM sessions WHERE usename = session_user)
        FROM own WHERE rolconnlimit >= 0
    UNION ALL SELECT datconnlimit, (SELECT count(*) FROM sessions WHERE datname = current_database())
        FROM pg_database, own WHERE datname = current_database() AND datconnlimit >= 0";

pub const ONLY_RESERVE: &str = "the last few that the server, the role or the database allows are left to others";

/// For a pool that has `size` connections, this one among them. `None` where the catalog may not be read.
pub async fn share(connection: &mut PgConnection, size: usize) -> Option<usize> {
    let limits = sqlx::raw_sql(LIMITS).fetch_all(connection).await.ok()?;
    let shares = limits.iter().filter_map(|row| {
        let [limit, used] = [0, 1].map(|column| usize::try_from(row.try_get::<i64, _>(column).ok()?).ok());
        Some(share_of(limit?, used?.saturating_sub(size)))
    });
    shares.min()
}

fn share_of(limit: usize, used_by_others: usize) -> usize {
    let reserve = limit.div_ceil(10);
    let available = limit.saturating_sub(used_by_others);
    // A pool's first connection may come from the reserve, as long as half of that is left.
    let first = usize::from(available > reserve / 2);
    (available.saturating_sub(reserve) * 2 / 3).max(first)
}
