//! What the tests share: a site to run the real binary in, its databases, and the simulator.

pub mod amqp_peer;
mod broker;
mod daemon;
mod database;
mod dovecot;
mod gpg;
mod minio;
mod network;
pub mod postgres;
mod process;
mod site;
mod sshd;
mod tls;
mod visa;
mod web;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use broker::{Amqp, Rabbit, text_message};
pub use database::{Backend, Database};
pub use dovecot::Dovecot;
pub use gpg::Gpg;
pub use minio::Minio;
pub use network::Network;
pub use postgres::find_program;
pub use process::Process;
pub use site::Site;
pub use sshd::Sshd;
pub use tls::Authority;
pub use visa::Visa;
pub use web::Web;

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
                super::$name($crate::support::Site::postgres());
            }
        }
    )+};
}

/// Only a test that is failing waits this long. `BATCHQ_TEST_TIMEOUT` gives other seconds.
pub fn timeout() -> Duration {
    Duration::from_secs(std::env::var("BATCHQ_TEST_TIMEOUT").map_or(120, |seconds| seconds.parse().unwrap()))
}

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
        assert!(start.elapsed() < timeout(), "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(3), Duration::from_millis(200)));
    }
}

/// `BATCHQ_TEST_SEED` chooses other items and other moments.
pub fn seed() -> u64 {
    std::env::var("BATCHQ_TEST_SEED").map_or(1, |seed| seed.parse().expect("BATCHQ_TEST_SEED is a number"))
}

/// The first value in `cargo test`, and the second in the long form, which `BATCHQ_TEST_LONG` asks for.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if std::env::var_os("BATCHQ_TEST_LONG").is_some() { long } else { short }
}

/// Moves a command's wall clock on, as by `+3h`. The library is loaded directly, so that the child is batchq itself.
pub fn with_clock(ahead: &str, mut command: Command) -> Command {
    let faketime = find_program("faketime");
    let library = Command::new(faketime).args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]).output().unwrap().stdout;
    let library = String::from_utf8(library).unwrap();
    let settings = [("LD_PRELOAD", library.trim()), ("FAKETIME", ahead), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")];
    let date = Command::new("date").arg("+%s").envs(settings).output().unwrap().stdout;
    let date: i64 = String::from_utf8(date).unwrap().trim().parse().unwrap();
    assert!(date > chrono::Utc::now().timestamp() + 3000, "faketime has no effect");
    command.envs(settings);
    command
}

/// PgBouncer in transaction mode before the site's database, and the way to that database through it.
pub fn pgbouncer(site: &Site) -> (Process, Database) {
    let pgbouncer = find_program("pgbouncer");
    let mut url = url::Url::parse(&site.database.url).unwrap();
    let (host, server_port, port) = (url.host_str().unwrap(), url.port().unwrap_or(5432), postgres::free_port());
    site.write("users", format!("\"{}\" \"{}\"\n", url.username(), url.password().unwrap_or_default()));
    site.write(
        "pgbouncer.ini",
        format!(
            "[databases]\n* = host={host} port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = plain\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 10\nmax_client_conn = 500\nserver_round_robin = 1\n\
             ignore_startup_parameters = extra_float_digits\n"
        ),
    );
    let pooler = Process::spawn(postgres::unprivileged(&pgbouncer, &site.path("")).arg("pgbouncer.ini"));
    wait_until("PgBouncer", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(port)).unwrap();
    (pooler, Database::postgres(url.into()))
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "expected '{part}' in: {text}"));
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    #[expect(deprecated, reason = "ring is the provider that builds without cmake")]
    rustls::crypto::ring::default_provider()
}

/// An HTTP client for the tests' own servers.
pub fn http_client() -> reqwest::blocking::Client {
    tls_provider().install_default().ok();
    reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(timeout()).build().unwrap()
}

/// The first configuration example on a page of the manual that has these words.
pub fn example(page: &str, words: &str) -> String {
    let page = std::fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    page.split("```")
        .filter_map(|block| block.strip_prefix("toml\n"))
        .find(|block| block.contains(words))
        .unwrap()
        .into()
}
