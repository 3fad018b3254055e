//! The statements that begin a transaction and set it up. Each setting is local, because a pooler shares its sessions.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::{
    model::Zone,
    store::driver::{Lock, TxMode, TxOptions},
};

/// For a load's table that cannot even be read. Nothing has been staged yet, so giving up costs little.
const FIRST_LOCK_WAIT: Duration = Duration::from_secs(5);

/// Every statement of ours finds its rows by index. A planner left to choose scans whenever its statistics lag a
/// burst, and a plan that is kept would lag it too.
const OUR_PLANNER: &str = "SELECT set_config('enable_seqscan', 'off', true), \
    set_config('enable_bitmapscan', 'off', true), set_config('enable_hashjoin', 'off', true), \
    set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true)";

pub const DEFAULT_PLANNER: &str = "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT; \
    SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT; SET LOCAL plan_cache_mode TO DEFAULT;";

const IDLE_TIMEOUT: &str = "idle_in_transaction_session_timeout";

pub fn begin(mode: TxMode, options: TxOptions) -> String {
    let level = |level| if options.has_default_isolation { String::new() } else { format!("ISOLATION LEVEL {level}") };
    let idle_timeout = |limit| format!("SET LOCAL {IDLE_TIMEOUT} = {}", millis(limit));
    let statements = match mode {
        TxMode::Read | TxMode::LongRead(_) => {
            vec![Some(format!("BEGIN {} READ ONLY", level("REPEATABLE READ"))), Some(usual(options))]
        }
        TxMode::Write => vec![
            Some(format!("BEGIN {}", level("READ COMMITTED"))),
            options.idle_limit.map(idle_timeout),
            options.shared_lock.map(|name| lock(name, Lock::Shared)),
            Some(usual(options)),
            options.lock_wait.map(lock_timeout),
        ],
        // All of it is one transaction, so that a pooler keeps the temporary tables with it.
        TxMode::Load => vec![
            Some(format!("BEGIN {}", level("READ COMMITTED"))),
            Some(idle_timeout(options.timeout.saturating_mul(2))),
            Some(lock_timeout(FIRST_LOCK_WAIT)),
            options.zone.map(zone),
        ],
    };
    Vec::from_iter(statements.into_iter().flatten()).join("; ")
}

/// What holds while no user's statement runs.
pub fn usual(options: TxOptions) -> String {
    let plans = if options.keeps_plans { "force_generic_plan" } else { "force_custom_plan" };
    let ours = |limit| {
        format!(
            "{OUR_PLANNER}, set_config('plan_cache_mode', '{plans}', true), set_config('{IDLE_TIMEOUT}', '{}', true)",
            millis(limit)
        )
    };
    Vec::from_iter(options.zone.map(zone).into_iter().chain(options.own_idle_limit.map(ours))).join("; ")
}

/// A zone's name is one that the zone data knows, so it needs no quoting.
pub fn zone(zone: Zone) -> String {
    format!("SET LOCAL TimeZone = '{zone}'")
}

pub fn statement_timeout(limit: Duration) -> String {
    format!("SET LOCAL statement_timeout = {}", millis(limit))
}

pub fn lock_timeout(limit: Duration) -> String {
    format!("SET LOCAL lock_timeout = {}", millis(limit))
}

/// To the server, 0 means no limit.
fn millis(limit: Duration) -> u128 {
    limit.as_millis().clamp(1, i32::MAX.unsigned_abs().into())
}

/// The name is sent as a number, so that the statement takes one round trip and no parameter.
pub fn lock(name: &str, mode: Lock) -> String {
    let function = if mode == Lock::Shared { "pg_advisory_xact_lock_shared" } else { "pg_advisory_xact_lock" };
    let key = Sha256::digest(name).iter().take(7).fold(0_i64, |key, byte| key << 8 | i64::from(*byte));
    format!("SELECT {function}({key})")
}
