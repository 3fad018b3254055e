//! GnuPG with a key ring of its own.

use std::{fs, process::Command};

use tempfile::TempDir;

use super::find_program;

pub struct Gpg(TempDir);

impl Gpg {
    pub const PASSPHRASE: &str = "pgp-secret";

    /// With the keys `bank` and `partner`.
    pub fn start() -> Self {
        find_program("gpg");
        let gpg = Self(tempfile::Builder::new().prefix("batchq-gpg-").tempdir().unwrap());
        // The usual count takes an unoptimised build many seconds.
        fs::write(gpg.0.path().join("gpg-agent.conf"), "s2k-count 65536\n").unwrap();
        ["bank", "partner"].iter().for_each(|name| gpg.new_key(name, "future-default", "never"));
        gpg
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("gpg");
        command.arg("--homedir").arg(self.0.path()).current_dir(&self.0);
        command.args([
            "--batch",
            "--yes",
            "--quiet",
            "--no-auto-key-locate",
            "--pinentry-mode",
            "loopback",
            "--passphrase",
            Self::PASSPHRASE,
        ]);
        command
    }

    /// Returns its standard output.
    #[track_caller]
    pub fn run(&self, arguments: &str, input: impl AsRef<[u8]>) -> Vec<u8> {
        fs::write(self.0.path().join("input"), input).unwrap();
        let input = fs::File::open(self.0.path().join("input")).unwrap();
        let output = self.command().args(arguments.split(' ')).stdin(input).output().unwrap();
        assert!(output.status.success(), "gpg {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    pub fn new_key(&self, name: &str, algorithm: &str, expiry: &str) {
        let usage = if algorithm == "future-default" { "default" } else { "sign,encr" };
        self.run(&format!("--quick-generate-key {name} {algorithm} {usage} {expiry}"), "");
    }

    /// The key's own, and then its subkeys'.
    fn fingerprints(&self, name: &str) -> Vec<String> {
        let listing = String::from_utf8(self.run(&format!("--with-colons --list-keys {name}"), "")).unwrap();
        listing.lines().filter_map(|line| Some(line.strip_prefix("fpr")?.replace(':', ""))).collect()
    }

    pub fn fingerprint(&self, name: &str) -> String {
        self.fingerprints(name).remove(0)
    }

    /// How to name the subkey that was added last.
    pub fn last_subkey(&self, name: &str) -> String {
        self.fingerprints(name).pop().unwrap() + "!"
    }

    /// `kind` is its algorithm and its use.
    pub fn add_subkey(&self, name: &str, kind: &str) {
        self.run(&format!("--quick-add-key {} {kind}", self.fingerprint(name)), "");
    }

    /// The certificate is written with a colon before it, against accidents.
    pub fn revocation(&self, name: &str) -> String {
        let file = self.0.path().join(format!("openpgp-revocs.d/{}.rev", self.fingerprint(name)));
        fs::read_to_string(file).unwrap().replace(":-----BEGIN", "-----BEGIN")
    }

    pub fn revoke(&self, name: &str) {
        self.run("--import", self.revocation(name));
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        Command::new("gpgconf").arg("--homedir").arg(self.0.path()).args(["--kill", "all"]).status().ok();
    }
}
