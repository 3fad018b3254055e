//! One installation of batchq: a folder, a configuration and a database of its own.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::process::Output;
use super::{Backend, Database, Process, postgres};

pub struct Site {
    folder: TempDir,
    pub database: Database,
    /// This build, unless an earlier release is wanted.
    pub binary: String,
    /// All that a command inherits, so that neither a real configuration nor a proxy can reach it.
    pub environment: Vec<(String, OsString)>,
}

/// A command's arguments: one string of words, or an array where an argument has a space in it.
pub trait Arguments {
    fn words(&self) -> Vec<&str>;
}

impl Arguments for &str {
    fn words(&self) -> Vec<&str> {
        self.split_whitespace().collect()
    }
}

impl Arguments for String {
    fn words(&self) -> Vec<&str> {
        self.split_whitespace().collect()
    }
}

impl<const N: usize> Arguments for [&str; N] {
    fn words(&self) -> Vec<&str> {
        self.to_vec()
    }
}

impl Site {
    pub const BINARY: &str = env!("CARGO_BIN_EXE_batchq");

    pub fn sqlite() -> Self {
        let folder = tempfile::Builder::new().prefix("batchq-test-").tempdir().unwrap();
        let environment = vec![
            ("PATH".into(), std::env::var_os("PATH").unwrap()),
            ("HOME".into(), folder.path().join("home").into()),
            ("CONFIGURATION_DIRECTORY".into(), folder.path().join("etc").into()),
            ("TZ".into(), "UTC".into()),
            ("VISA_PASSWORD".into(), super::Visa::PASSWORD.into()),
        ];
        let database = Database::sqlite(&folder.path().join("batchq.db"));
        let site = Self { database, binary: Self::BINARY.into(), folder, environment };
        fs::create_dir(site.path("home")).unwrap();
        site.configure("");
        site
    }

    pub fn postgres() -> Self {
        Self::on(Database::postgres(postgres::fresh_database()))
    }

    pub fn of(backend: Backend) -> Self {
        if backend == Backend::Sqlite { Self::sqlite() } else { Self::postgres() }
    }

    pub fn on(database: Database) -> Self {
        let site = Self { database, ..Self::sqlite() };
        site.configure("");
        site
    }

    /// Another database of the same kind, for an access group.
    pub fn second_database(&self) -> Database {
        match self.database.backend {
            Backend::Sqlite => Database::sqlite(&self.path("second.db")),
            Backend::Postgres => Database::postgres(postgres::fresh_database()),
        }
    }

    /// Writes `batchq.toml`: the `database` line, then `settings`.
    pub fn configure(&self, settings: &str) {
        self.write("batchq.toml", format!("database = \"{}\"\n{settings}", self.database.url));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file's text, which is empty while there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn command(&self, arguments: impl Arguments) -> Command {
        let mut command = self.program(&self.binary);
        command.args(arguments.words());
        command
    }

    /// Any other program, in the site's folder and environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().envs(self.environment.clone()).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, arguments: impl Arguments) -> Process {
        Process::spawn(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn run(&self, arguments: impl Arguments) -> Output {
        self.spawn(arguments).wait()
    }

    /// Runs a command that must succeed, and returns its standard output.
    #[track_caller]
    pub fn ok(&self, arguments: impl Arguments) -> String {
        ending_with(0, &mut self.command(arguments)).stdout
    }

    /// Runs a command that must exit with `code`, and returns its standard error.
    #[track_caller]
    pub fn fails(&self, code: i32, arguments: impl Arguments) -> String {
        ending_with(code, &mut self.command(arguments)).stderr
    }

    /// Runs a command with `--json`, and returns each line's object.
    #[track_caller]
    pub fn list(&self, arguments: impl Arguments) -> Vec<Value> {
        let output = ending_with(0, self.command("--json").args(arguments.words()));
        serde_json::Deserializer::from_str(&output.stdout).into_iter().map(Result::unwrap).collect()
    }

    /// Runs a command with `--json`, and returns its one object.
    #[track_caller]
    pub fn json(&self, arguments: impl Arguments) -> Value {
        let mut objects = self.list(arguments);
        assert_eq!(objects.len(), 1, "expected one object: {objects:?}");
        objects.remove(0)
    }

    /// What `status` lists, each item as `rule: message`.
    pub fn attention(&self) -> Vec<String> {
        let status: Value = serde_json::from_str(&self.run("status --json").stdout).unwrap();
        let line = |item: &Value| format!("{}: {}", item["rule"].as_str().unwrap(), item["message"].as_str().unwrap());
        status["attention"].as_array().unwrap().iter().map(line).collect()
    }

    /// Waits until an item has all of these words.
    #[track_caller]
    pub fn needs_attention(&self, words: &[&str]) {
        let has_all = |item: &String| words.iter().all(|word| item.contains(word));
        super::wait_until(&format!("an item with {words:?}"), || self.attention().iter().any(has_all));
    }

    #[track_caller]
    pub fn comes_right(&self) {
        super::wait_until("nothing to need attention", || self.attention().is_empty());
    }

    /// A node that has started.
    #[track_caller]
    pub fn serve(&self) -> Process {
        let node = self.spawn("serve");
        super::wait_until("the node to start", || node.stderr().contains("has started"));
        node
    }

    /// Waits until `count` records have this status.
    #[track_caller]
    pub fn wait_for_records(&self, count: usize, status: &str) {
        super::wait_until(&format!("{count} {status}"), || {
            self.list(["record", "list", "--status", status]).len() == count
        });
    }

    /// Each record as `status cause attempts`, oldest first.
    pub fn outcomes(&self) -> Vec<String> {
        let line = |it: &Value| {
            format!("{} {} {}", it["status"].as_str().unwrap(), it["cause"].as_str().unwrap_or("-"), it["attempts"])
        };
        self.list("record list").iter().map(line).collect()
    }

    /// Starts `queue add OPTIONS -` on these lines.
    pub fn add_lines(&self, options: &str, lines: impl AsRef<[u8]>) -> Process {
        let input = fs::File::open(self.write(&format!("lines-{}.jsonl", fastrand::u64(..)), lines)).unwrap();
        Process::spawn(self.command(format!("queue add {options} -")).stdin(input))
    }

    /// Runs a node until the work is done.
    #[track_caller]
    pub fn drain(&self) {
        self.ok("serve --until-idle");
    }
}

#[track_caller]
fn ending_with(code: i32, command: &mut Command) -> Output {
    let output = Process::spawn(command).wait();
    let arguments: Vec<_> = command.get_args().collect();
    assert_eq!(output.code, Some(code), "batchq {arguments:?}\n{}{}", output.stdout, output.stderr);
    output
}
