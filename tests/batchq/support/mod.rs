//! What the tests share: a site to run the real binary in, its databases, and the simulator.

mod database;
pub mod postgres;
mod process;
mod site;
mod visa;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use database::{Backend, Database};
pub use process::Process;
pub use site::Site;
pub use visa::Visa;

/// Turns each `fn name(site: Site)` into the tests `name::sqlite` and `name::postgres`.
macro_rules! on_both_databases {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn sqlite() {
                super::$name($crate::support::Site::sqlite());
            }

            #[test]
            fn postgres() {
                if let Some(site) = $crate::support::Site::postgres() {
                    super::$name(site);
                }
            }
        }
    )+};
}

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Asks until there is an answer, less and less often.
#[track_caller]
pub fn wait_for<T>(what: &str, mut answer: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = answer() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(3), Duration::from_millis(200)));
    }
}

/// The first value in `cargo test`, and the second in the long form, which `BATCHQ_TEST_LONG` asks for.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if std::env::var_os("BATCHQ_TEST_LONG").is_some() { long } else { short }
}

/// A program such as `pgbouncer` or `promtool`. Where it is missing this says so, and in CI it fails.
pub fn optional_program(name: &str) -> Option<PathBuf> {
    let found = postgres::find_program(name);
    if found.is_none() {
        let notice = format!("\nNOTE: {name} is not installed, so a test that needs it did not run.\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    found
}

pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
    rustls::crypto::ring::default_provider()
}

/// An HTTP client for the tests' own servers.
pub fn http_client() -> reqwest::blocking::Client {
    tls_provider().install_default().ok();
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap()
}
