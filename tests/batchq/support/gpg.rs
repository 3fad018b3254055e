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

    /// Its revocation certificate is written with a colon before it, against accidents.
    pub fn revoke(&self, name: &str) {
        let certificates = fs::read_dir(self.0.path().join("openpgp-revocs.d")).unwrap();
        let mut texts = certificates.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
        self.run(
            "--import",
            texts.find(|text| text.contains(&format!(" {name}\n"))).unwrap().replace(":-----BEGIN", "-----BEGIN"),
        );
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        Command::new("gpgconf").arg("--homedir").arg(self.0.path()).args(["--kill", "all"]).status().ok();
    }
}
