//! Host keys, key exchanges, and accounts with few rights, against OpenSSH.

use std::fs;

use super::*;
use crate::support::{Sshd, assert_has};

const OUT: &str = "[flows.Out]\nselect = 'SELECT 7 AS n'\nto = [{ file = 'daily/pay.csv', repository = 'partner' }]";

fn reconfigure(sshd: &Sshd, change: impl Fn(String) -> String) {
    fs::write(sshd.own("sshd_config"), change(fs::read_to_string(sshd.own("sshd_config")).unwrap())).unwrap();
    sshd.restart();
}

#[test]
fn known_hosts_is_read_as_openssh_reads_it() {
    let (site, sshd) = (Site::sqlite(), Sshd::start());
    reconfigure(&sshd, |settings| settings.replace("other_host_key", "host_key"));
    site.configure(&sshd.repository(&site, sshd.port));
    let (key, plain) = (fs::read_to_string(sshd.own("host_key.pub")).unwrap(), site.read("known_hosts"));
    assert!(site.program("ssh-keygen").args(["-H", "-f", "known_hosts"]).output().unwrap().status.success());
    let hashed = site.read("known_hosts");
    assert!(hashed.starts_with("|1|"));
    for (lines, refusal) in [
        (hashed.clone(), None),
        (format!("not a line\n\t[127.0.0.?]:*,other\t{key}"), None),
        (format!("127.0.0.1 {key}"), None),
        (format!("{plain}@revoked *,![127.0.0.1]:*,!127.* {key}"), None),
        (format!("{plain}@revoked other {key}# @revoked * {key}"), None),
        (format!("{plain}@revoked {plain}"), Some("marked as revoked")),
        (format!("@revoked {hashed}{plain}"), Some("marked as revoked")),
        (format!("{hashed}@revoked * {key}"), Some("marked as revoked")),
        (format!("@cert-authority {plain}"), Some("is not in")),
        (format!("*,!*127.0.0.1* {key}"), Some("is not in")),
    ] {
        site.write("known_hosts", &lines);
        match refusal {
            Some(why) => assert_has(site.fails(1, "check"), &[why]),
            None => drop(site.ok("check")),
        }
        let options = "-F none -o BatchMode=yes -o StrictHostKeyChecking=yes -o UserKnownHostsFile=known_hosts \
                       -o UpdateHostKeys=no -o PreferredAuthentications=none partner@127.0.0.1 -p";
        let ssh = site.program("ssh").args(options.split_whitespace()).arg(sshd.port.to_string()).output().unwrap();
        let said = String::from_utf8(ssh.stderr).unwrap();
        assert_eq!(said.contains("Permission denied"), refusal.is_none(), "{lines}: {said}");
    }
}

#[test]
fn a_server_may_have_only_nist_key_exchanges() {
    let (site, sshd) = (Site::sqlite(), Sshd::start());
    site.configure(&sshd.repository(&site, sshd.port));
    for bits in [256, 384, 521] {
        // Of two lines the first counts.
        reconfigure(&sshd, |settings| format!("KexAlgorithms ecdh-sha2-nistp{bits}\n{settings}"));
        site.ok("check");
    }
}

#[test]
fn an_account_that_may_not_delete_publishes_and_archives() {
    let (site, sshd) = (Site::sqlite(), Sshd::start());
    reconfigure(&sshd, |settings| settings.replace("-u 0", "-u 0 -P remove"));
    let flow = format!("table = 't'\noperation = 'insert'\n{OUT}\n{}", sshd.repository(&site, sshd.port));
    loading(&site, "customer_id BIGINT, name TEXT", "repository = 'partner'\npattern = 'a.csv'", &flow);
    site.write("batchq.toml", site.read("batchq.toml").replace("folder = 'in'", "folder = 'daily'"));
    sshd.put("daily/a.csv", TWO);
    assert_eq!(site.batch("Out")["status"], "Resolved-Completed");
    assert_eq!(fs::read_to_string(sshd.path("daily/pay.csv")).unwrap(), "n\n7\n");
    let case = completed(&site, "a.csv");
    assert!(sshd.path("daily/archive").join(id(&case)).join("a.csv").exists());
}
