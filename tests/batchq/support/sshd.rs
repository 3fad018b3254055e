//! OpenSSH on loopback, for SFTP alone. Its one user exists only for it, so it needs no account on the host.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Mutex,
};

use tempfile::TempDir;

use super::{Site, daemon::Daemon, find_program, postgres};

/// Of `Sshd::PASSWORD`.
const HASH: &str = "$6$batchq$deAmqX7gSDmPoc3ru7EzeAInjPC3Aj7HknbN6ECX4d/i4UN1ZG.SSHDXMdujVR1B0XBK.vTh3qh9KZyGi.bzV/";

pub struct Sshd {
    daemon: Mutex<Option<Daemon>>,
    program: PathBuf,
    folder: TempDir,
    pub port: u16,
}

impl Sshd {
    pub const PASSWORD: &str = "sftp-secret";

    /// With a Python program between the client and the SFTP server.
    pub fn start_behind(relay: &str, argument: &str) -> Self {
        const PYTHON: &str = "/usr/bin/python3";
        assert!(Path::new(PYTHON).exists(), "Python is not installed; .ci/run installs what the tests need");
        let sshd = Self::start();
        sshd.shell("mkdir files/collected files/downloaded");
        fs::write(sshd.own("relay.py"), relay).unwrap();
        let command = format!("ForceCommand {PYTHON} {} {argument}", sshd.own("relay.py").display());
        let settings = fs::read_to_string(sshd.own("sshd_config")).unwrap();
        fs::write(sshd.own("sshd_config"), settings.replace("ForceCommand internal-sftp -u 0", &command)).unwrap();
        sshd.restart();
        sshd
    }

    pub fn start() -> Self {
        let (program, port) = (find_program("sshd"), postgres::free_port());
        let folder = tempfile::Builder::new().prefix("batchq-sshd-").tempdir().unwrap();
        let sshd = Self { daemon: Mutex::default(), program, folder, port };
        sshd.shell("mkdir -m 777 files files/daily; ssh-keygen -q -t ed25519 -N '' -f client_key; ssh-keygen -q -t ed25519 -N '' -f other_host_key");
        sshd.new_host_key();
        let (at, owner) = (sshd.folder.path().display(), sshd.folder.path().metadata().unwrap());
        fs::write(sshd.own("passwd"), format!("partner:{HASH}:{}:{}::{at}/files:/bin/sh\n", owner.uid(), owner.gid()))
            .unwrap();
        fs::write(sshd.own("group"), format!("partner:x:{}:\n", owner.gid())).unwrap();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {at}/host_key\nHostKey {at}/other_host_key\nPidFile none\nUsePAM no\nStrictModes no\n\
             AuthorizedKeysFile {at}/client_key.pub\nDisableForwarding yes\nSubsystem sftp internal-sftp\nForceCommand internal-sftp -u 0\n"
        );
        fs::write(sshd.own("sshd_config"), settings).unwrap();
        assert!(
            sshd.shell(&format!("{} id partner || true", sshd.as_partner())).contains("partner"),
            "nss_wrapper is not installed; .ci/run installs what the tests need"
        );
        sshd.restart();
        sshd
    }

    fn as_partner(&self) -> String {
        format!(
            "env LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD={0}/passwd NSS_WRAPPER_GROUP={0}/group",
            self.folder.path().display()
        )
    }

    fn shell(&self, script: &str) -> String {
        let output =
            postgres::unprivileged(Path::new("sh"), self.folder.path()).args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// It is not of the kind that a client prefers, and the server has one that is.
    pub fn new_host_key(&self) {
        self.shell("rm -f host_key*; ssh-keygen -q -t ecdsa -N '' -f host_key");
    }

    /// As after `kill -9`, which ends its connections too.
    pub fn stop(&self) {
        self.daemon.lock().unwrap().take();
    }

    pub fn restart(&self) {
        self.stop();
        let script = format!(
            "exec {} {} -D -e -f {}",
            self.as_partner(),
            self.program.display(),
            self.own("sshd_config").display()
        );
        // Each connection's process leaves the server's group, but stays its child. Each is stopped, so that it starts no more.
        let at_end = "end() { kill -STOP $1; for child in $(ps -o pid= --ppid $1); do end $child; done; kill -9 $1; }; end $! 2>/dev/null";
        let shell = postgres::unprivileged(Path::new("sh"), self.folder.path());
        *self.daemon.lock().unwrap() = Some(Daemon::start(shell, &script, at_end, self.port));
    }

    pub fn own(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.own("files").join(name)
    }

    /// It appears whole.
    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.own("upload"), bytes).unwrap();
        fs::rename(self.own("upload"), self.path(name)).unwrap();
    }

    pub fn let_write(&self, folder: &str, may: bool) {
        fs::set_permissions(self.path(folder), PermissionsExt::from_mode(if may { 0o777 } else { 0o555 })).unwrap();
    }

    /// Gives the site a key and `known_hosts`, and returns `[repositories.partner]`, which is reached at `port`.
    pub fn repository(&self, site: &Site, port: u16) -> String {
        site.write("client_key", fs::read(self.own("client_key")).unwrap());
        site.write(
            "known_hosts",
            format!("[127.0.0.1]:{port} {}", fs::read_to_string(self.own("host_key.pub")).unwrap()),
        );
        format!(
            "[repositories.partner]\nurl = 'sftp://partner@127.0.0.1:{port}/~'\nknown_hosts = 'known_hosts'\nkey_file = 'client_key'\n"
        )
    }
}
