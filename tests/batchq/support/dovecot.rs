//! Dovecot 2.3 on loopback, with one user's mailbox in a maildir.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use nix::unistd::{Group, Uid, User};
use tempfile::TempDir;

use super::{daemon::Daemon, find_program, postgres};

pub struct Dovecot {
    daemon: Mutex<Option<Daemon>>,
    program: PathBuf,
    folder: TempDir,
    pub port: u16,
    delivered: AtomicUsize,
}

impl Dovecot {
    /// It passes for an OAuth2 token too.
    pub const PASSWORD: &str = "token-1";

    pub fn start() -> Self {
        let (program, port) = (find_program("dovecot"), postgres::free_port());
        let folder = tempfile::Builder::new().prefix("batchq-dovecot-").tempdir().unwrap();
        let user =
            if Uid::effective().is_root() { User::from_name("nobody") } else { User::from_uid(Uid::effective()) };
        let (User { name, gid, .. }, at) = (user.unwrap().unwrap(), folder.path().display());
        let group = Group::from_gid(gid).unwrap().unwrap().name;
        let settings = format!(
            "protocols = imap\nlisten = 127.0.0.1\nbase_dir = {at}/run\nstate_dir = {at}/state\nlog_path = {at}/log\nssl = no\n\
             default_login_user = {name}\ndefault_internal_user = {name}\ndefault_internal_group = {group}\n\
             auth_mechanisms = plain xoauth2\nauth_failure_delay = 0\nmail_location = maildir:{at}/mail\n\
             passdb {{\ndriver = passwd-file\nargs = {at}/users\n}}\nuserdb {{\ndriver = static\nargs = uid={name} gid={group} home={at}/mail\n}}\n\
             service anvil {{\nchroot =\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}\n\
             service imap-login {{\nchroot =\ninet_listener imap {{\nport = {port}\n}}\ninet_listener imaps {{\nport = 0\n}}\n}}\n"
        );
        fs::write(folder.path().join("dovecot.conf"), settings).unwrap();
        fs::write(folder.path().join("users"), format!("disputes:{{PLAIN}}{}\n", Self::PASSWORD)).unwrap();
        let mut folders = postgres::unprivileged(Path::new("mkdir"), folder.path());
        assert!(folders.args(["-p", "mail/new", "mail/cur", "mail/tmp"]).status().unwrap().success());
        let dovecot = Self { daemon: Mutex::default(), program, folder, port, delivered: 0.into() };
        dovecot.restart();
        dovecot
    }

    pub fn stop(&self) {
        self.daemon.lock().unwrap().take();
    }

    pub fn restart(&self) {
        self.stop();
        // A killed server leaves its locks, which it would wait two minutes for.
        let script = format!("rm -rf run mail/*.lock; exec {} -F -c dovecot.conf", self.program.display());
        let shell = postgres::unprivileged(Path::new("sh"), self.folder.path());
        *self.daemon.lock().unwrap() = Some(Daemon::start(shell, &script, ":", self.port));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("mail").join(name)
    }

    pub fn deliver(&self, message: impl AsRef<[u8]>) {
        let name = format!("{}.test", 1_700_000_000 + self.delivered.fetch_add(1, SeqCst));
        fs::write(self.path("tmp").join(&name), message).unwrap();
        fs::rename(self.path("tmp").join(&name), self.path("new").join(&name)).unwrap();
    }

    /// The flags of each message in a mailbox, as the maildir has them: `S` for read, and `a` for the first keyword.
    pub fn flags(&self, mailbox: &str) -> Vec<String> {
        let folders = ["new", "cur"].map(|part| fs::read_dir(self.path(mailbox).join(part)));
        let names =
            folders.into_iter().flatten().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.map(|name| name.split_once(":2,").unwrap_or_default().1.into()).collect()
    }
}
