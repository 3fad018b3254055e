//! PostgreSQL for the tests: a throw-away server, or the one that `BATCHQ_TEST_POSTGRES_URL` names.
//!
//! Statics are never dropped and a killed process drops nothing, so the tidying up is left to shells that wait for
//! their standard input to close.

use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use nix::unistd::{Uid, User};

/// Checking a SCRAM password at every connection would take a twelfth of the tests' time.
const RUN_SERVER: &str = r#"
    trap '' PIPE
    { "$1/initdb" -D data -U batchq -A md5 --pwfile password -E UTF8 --no-locale --no-sync &&
      cat settings >>data/postgresql.conf && cat clients >>data/pg_hba.conf &&
      "$1/pg_ctl" -D data -w start; } >>log 2>&1 </dev/null && echo ready
    exec >&-
    read -r _
    "$1/pg_ctl" -D data -m immediate stop >>log 2>&1
    rm -rf "$PWD"
"#;
const RUN_SQL_AT_THE_END: &str = r#"statements=$(cat); echo "$statements" | "$1" -X "$2""#;

static SHARED: LazyLock<Server> =
    LazyLock::new(|| env::var("BATCHQ_TEST_POSTGRES_URL").map_or_else(|_| Server::start(), Server::borrow));

/// The URL of a new, empty database.
pub fn fresh_database() -> String {
    SHARED.create_database()
}

pub struct Server {
    url: String,
    janitor: ChildStdin,
    borrowed: bool,
}

impl Server {
    /// Starts a server that lasts until this value is dropped or the process ends.
    pub fn start() -> Self {
        Self::start_at("127.0.0.1")
    }

    /// At an address of this machine's, for the hosts next to it.
    pub fn start_at(address: &str) -> Self {
        Self::start_with(address, "")
    }

    /// `more` goes at the end of its settings.
    pub fn start_with(address: &str, more: &str) -> Self {
        let initdb = find_program("initdb");
        let folder = tempfile::Builder::new().prefix("batchq-postgres-").tempdir().unwrap().keep();
        let (port, password) = (free_port(), format!("pw{:016x}", random()));
        // It visits each finished test's database every minute, and only the long form needs it.
        let autovacuum = env::var_os("BATCHQ_TEST_LONG").is_some();
        let settings = format!(
            "port = {port}\nlisten_addresses = '{address}'\nunix_socket_directories = ''\nmax_connections = 400\n\
             fsync = off\nfull_page_writes = off\nautovacuum = {autovacuum}\n{more}\n"
        );
        fs::write(folder.join("settings"), settings).unwrap();
        fs::write(folder.join("clients"), format!("host all all {address}/24 password\n")).unwrap();
        fs::write(folder.join("password"), &password).unwrap();

        let mut shell = unprivileged(Path::new("sh"), &folder);
        shell.args(["-c", RUN_SERVER, "sh"]).arg(initdb.parent().unwrap());
        let (janitor, answer) = start_janitor(&mut shell);
        let log = fs::read_to_string(folder.join("log")).unwrap_or_default();
        assert_eq!(answer, "ready\n", "PostgreSQL did not start:\n{log}");
        Self { url: format!("postgres://batchq:{password}@{address}:{port}/postgres"), janitor, borrowed: false }
    }

    fn borrow(url: String) -> Self {
        let script = format!("exec >/dev/null; {RUN_SQL_AT_THE_END}");
        let (janitor, _) = start_janitor(Command::new("sh").args(["-c", &script, "sh"]).arg(psql()).arg(&url));
        Self { url, janitor, borrowed: true }
    }

    pub fn create_database(&self) -> String {
        let name = format!("batchq_test_{:016x}", random());
        let create = format!("CREATE DATABASE {name} TEMPLATE template0");
        let output = Command::new(psql()).args(["-X", "-c", &create, &self.url]).output().unwrap();
        assert!(output.status.success(), "{create}: {}", String::from_utf8_lossy(&output.stderr));
        if self.borrowed {
            (&self.janitor).write_all(format!("DROP DATABASE {name} WITH (FORCE);\n").as_bytes()).unwrap();
        }

        let (address, options) = self.url.split_at(self.url.find('?').unwrap_or(self.url.len()));
        let server: Vec<_> = address.split('/').take(3).collect();
        format!("{}/{name}{options}", server.join("/"))
    }
}

/// Starts a shell that outlives Ctrl-C, and returns its standard input and its first line of output.
fn start_janitor(shell: &mut Command) -> (ChildStdin, String) {
    let mut child =
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut answer = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut answer).unwrap();
    let input = child.stdin.take().unwrap();
    std::thread::spawn(move || child.wait());
    (input, answer)
}

/// A command that runs in `folder`. PostgreSQL and PgBouncer refuse to be root, so root hands both to `nobody`.
pub fn unprivileged(program: &Path, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    if Uid::effective().is_root() {
        let nobody = User::from_name("nobody").unwrap().expect("a user called nobody");
        nix::unistd::chown(folder, Some(nobody.uid), Some(nobody.gid)).unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    command
}

/// A test that lacks its program fails: it must not count as passed.
pub fn find_program(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let debian = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let folders = debian.chain(env::split_paths(&path)).chain([PathBuf::from("/usr/sbin")]);
    let found = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not installed; .ci/run installs what the tests need"))
}

/// A loopback port below the range that the system hands out, so that no connection takes it before its server does.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| 15_000 + (random() % 15_000) as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

fn psql() -> PathBuf {
    find_program("psql")
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}
