//! Which PGP keys and signatures count, beside what GnuPG makes of the same files.

use super::{pgp::with_keys, *};
use crate::support::{Gpg, assert_has};

const IN_2020: &str = "--faked-system-time 20200101T000000";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Signers,
    /// They are signers too.
    Recipients,
    Own,
}

/// Each key is a file of one setting.
fn trusting(site: &Site, keys: &[&[u8]], role: Role) {
    let names = Vec::from_iter((0..keys.len()).map(|number| format!("{number}.key")));
    names.iter().zip(keys).for_each(|(name, key)| drop(site.write(name, key)));
    let out = format!(
        "[flows.Out]\nselect = 'SELECT 1 AS n'\nto = [{{ file = 'a.csv.pgp', encrypt = {{ to = {names:?} }} }}]"
    );
    let flow =
        format!("table = 't'\noperation = 'insert'\n{}", if role == Role::Recipients { out } else { String::new() });
    let decrypt = if role == Role::Own { "password_file = 'passphrase', key_file" } else { "signed_by" };
    loading(site, "customer_id BIGINT, name TEXT", &format!("decrypt = {{ {decrypt} = {names:?} }}"), &flow);
}

/// Why it is refused, if it is.
fn refusal(site: &Site, message: &[u8]) -> Option<String> {
    site.write("message", message);
    let output = site.run("file try message --listener in");
    (output.code != Some(0)).then_some(output.stderr)
}

fn is_good_to_gnupg(site: &Site, keys: usize) -> bool {
    let home = tempfile::tempdir().unwrap();
    let gpg = |arguments: &[String]| {
        let mut command = site.program("gpg");
        command.arg("--homedir").arg(home.path()).args(["--batch", "--no-autostart", "--status-fd", "1"]);
        String::from_utf8(command.args(arguments).output().unwrap().stdout).unwrap()
    };
    // It takes a revocation only for a key that it has.
    for number in (0..keys).chain(0..keys) {
        gpg(&["--import".into(), format!("{number}.key")]);
    }
    gpg(&["--verify".into(), "message".into()]).contains("GOODSIG")
}

#[track_caller]
fn both_refuse(site: &Site, keys: &[&[u8]], message: &[u8], why: &str) {
    trusting(site, keys, Role::Signers);
    assert_has(refusal(site, message).expect("it verifies"), &[why]);
    assert!(!is_good_to_gnupg(site, keys.len()));
}

#[track_caller]
fn both_accept(site: &Site, keys: &[&[u8]], message: &[u8]) {
    trusting(site, keys, Role::Signers);
    assert_eq!(refusal(site, message), None);
    assert!(is_good_to_gnupg(site, keys.len()));
}

#[test]
fn a_revocation_counts_wherever_it_stands() {
    let (site, gpg) = (Site::sqlite(), Gpg::start());
    let message = gpg.run("--sign -u partner", TWO);
    let exports = || ["--armor --export partner", "--export partner"].map(|export| gpg.run(export, ""));
    let [old, old_binary] = exports();
    let certificate = gpg.revocation("partner").into_bytes();
    let binary_certificate = gpg.run("--dearmor", &certificate);
    both_accept(&site, &[&old, gpg.revocation("bank").as_bytes()], &message);
    gpg.revoke("partner");
    let [revoked, revoked_binary] = exports();
    for (one, other) in [
        (&old, &certificate),
        (&old, &revoked),
        (&old_binary, &binary_certificate),
        (&old_binary, &revoked_binary),
        (&old_binary, &certificate),
    ] {
        for [first, second] in [[one, other], [other, one]] {
            both_refuse(&site, &[first, second], &message, "(partner), which has been revoked");
            trusting(&site, &[&[first.as_slice(), second].concat()], Role::Recipients);
            assert_has(refusal(&site, &message).unwrap(), &["(partner), which has been revoked"]);
            assert_has(site.fails(1, "check"), &["(partner) has been revoked"]);
        }
    }
    trusting(&site, &[&old, &certificate], Role::Recipients);
    assert_has(&site.batch("Out")["error"], &["(partner) has been revoked"]);
    assert!(!site.path("a.csv.pgp").exists());
    site.needs_attention(&["key-expiry", "(partner) of listeners.in has been revoked"]);
    trusting(&site, &[&[&old[..], &certificate[..certificate.len() - 40]].concat()], Role::Signers);
    assert_has(refusal(&site, &message).unwrap(), &["cannot read the keys"]);
}

#[test]
fn a_key_is_revoked_by_the_key_that_it_names_for_that() {
    let (site, gpg) = (Site::sqlite(), Gpg::start());
    let message = gpg.run("--sign -u partner", TWO);
    gpg.run("--command-fd 0 --edit-key partner", "addrevoker\nbank\ny\nsave\n");
    let keys = gpg.run("--export bank partner", "");
    both_accept(&site, &[&keys], &message);
    let certificate = gpg.run("--no-batch --no-tty --command-fd 0 --armor --desig-revoke partner", "y\n0\n\ny\n");
    both_refuse(&site, &[&keys, &certificate], &message, "(partner), which has been revoked");
}

#[test]
fn a_subkey_needs_its_back_signature_and_can_be_revoked() {
    let (site, gpg) = (Site::sqlite(), Gpg::start());
    gpg.add_subkey("partner", "ed25519 sign");
    let (message, old) = (gpg.run("--sign -u partner", TWO), gpg.run("--export partner", ""));
    both_accept(&site, &[&old], &message);

    // The back-signature ends just before the last 70 bytes, which are the binding's own.
    let mut unclaimed = old.clone();
    unclaimed[old.len() - 90] ^= 1;
    both_refuse(&site, &[&unclaimed], &message, "without a valid back-signature");
    assert_has(site.fails(1, "check"), &["without a valid back-signature"]);

    gpg.run("--command-fd 0 --edit-key partner", "key 1\nkey 2\nrevkey\ny\n0\n\ny\nsave\n");
    let new = gpg.run("--export partner", "");
    for keys in [[&old[..], &new], [&new, &old]] {
        both_refuse(&site, &keys, &message, "which has been revoked");
        both_accept(&site, &keys, &gpg.run("--sign -u partner", TWO));
        trusting(&site, &keys, Role::Recipients);
        assert_has(site.fails(1, "check"), &["(partner) has been revoked"]);
    }
}

#[test]
fn a_weak_or_expired_signature_is_refused() {
    let (site, gpg) = (Site::sqlite(), Gpg::start());
    gpg.run(&format!("{IN_2020}! --cert-digest-algo SHA1 --quick-generate-key old rsa2048 sign 1y"), "");
    let sign = |options: &str| gpg.run(&format!("{options} --sign -u old"), TWO);
    let (expired, early) = (gpg.run("--export old", ""), sign(&format!("{IN_2020}!")));
    gpg.run(&format!("--cert-digest-algo SHA1 --quick-set-expire {} never", gpg.fingerprint("old")), "");
    let extended = gpg.run("--export old", "");
    both_refuse(&site, &[&expired], &early, "which expired on 2020-12-31");
    both_accept(&site, &[&extended, &expired], &early);
    assert!(!site.ok("check").contains("expired"));
    for (options, why) in [
        (format!("{IN_2020}! --default-sig-expire 1d"), "its signature expired on 2020-01-02"),
        ("--digest-algo MD5".into(), "MD5, which can be forged"),
        ("--sig-notation !rule@example.com=1".into(), "critical condition"),
    ] {
        both_refuse(&site, &[&extended], &sign(&options), why);
    }
    // GnuPG 2.2 still takes these, and RFC 9580 does not.
    for digest in ["SHA1", "RIPEMD160"] {
        assert_has(refusal(&site, &sign(&format!("--digest-algo {digest}"))).unwrap(), &[digest, "can be forged"]);
    }
    both_accept(&site, &[&extended], &sign("--default-sig-expire 1y"));
}

#[test]
fn an_algorithm_that_cannot_be_used_is_named() {
    let site = Site::sqlite();
    let gpg = with_keys(&site);
    gpg.add_subkey("bank", "elg1024 encr");
    gpg.add_subkey("partner", "brainpoolP256r1 encr");
    gpg.run("--quick-generate-key german brainpoolP256r1 sign never", "");
    for (name, algorithm) in [("bank", "uses ElGamal"), ("partner", "uses brainpoolP256r1")] {
        trusting(&site, &[&gpg.run(&format!("--export-secret-keys {name}"), "")], Role::Own);
        assert_has(site.fails(1, "check"), &[algorithm, "does not support"]);
        for hide in ["", " --throw-keyids"] {
            assert_has(
                refusal(&site, &gpg.run(&format!("--encrypt -r {}{hide}", gpg.last_subkey(name)), TWO)).unwrap(),
                &[algorithm],
            );
        }
    }
    gpg.run("--passphrase= --quick-generate-key bare ed25519 sign never", "");
    gpg.run(&format!("--passphrase= --quick-add-key {} brainpoolP384r1 encr", gpg.fingerprint("bare")), "");
    trusting(&site, &[&gpg.run("--passphrase= --export-secret-keys bare", "")], Role::Own);
    assert_has(site.fails(1, "check"), &["uses brainpoolP384r1"]);
    trusting(&site, &[&gpg.run("--export bare", "")], Role::Recipients);
    assert_has(site.fails(1, "check"), &["uses brainpoolP384r1"]);

    trusting(&site, &[&gpg.run("--export german", "")], Role::Signers);
    assert_has(site.fails(1, "check"), &["(german) uses brainpoolP256r1"]);
    send(&site, "a", gpg.run("--sign -u german", TWO));
    failed(&site, "a", "(german), which uses brainpoolP256r1");
}

#[test]
fn nothing_that_follows_a_message_is_dropped() {
    let site = Site::sqlite();
    let gpg = with_keys(&site);
    let (own, partner) = (site.read("bank.asc"), gpg.run("--export partner", ""));
    for (how, key, role) in
        [("--sign -u partner", &partner[..], Role::Signers), ("-se -u partner -r bank", own.as_bytes(), Role::Own)]
    {
        trusting(&site, &[key], role);
        let forms = ["", " -z 0", " --compress-algo bzip2", " --armor"];
        let forms = forms.map(|form| gpg.run(&format!("{how}{form}"), TWO));
        for first in &forms {
            assert_eq!(refusal(&site, &[first, &b"\r\n\0\0"[..]].concat()), None);
            for second in [&forms[0], &forms[3], &b"3,Cy\n"[..]] {
                assert_has(refusal(&site, &[first, second].concat()).unwrap(), &["several PGP messages"]);
            }
        }
    }
    let joined = gpg.run("--sign -u partner -z 0", TWO).repeat(2);
    for form in ["", " -z 0"] {
        let wrapped = gpg.run(&format!("--no-literal --encrypt -r bank{form}"), &joined);
        assert_has(refusal(&site, &wrapped).unwrap(), &["several PGP messages"]);
    }
}
