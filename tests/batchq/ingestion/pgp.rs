//! PGP, against what GnuPG makes and opens.

use super::*;
use crate::support::{Gpg, assert_has};

const DECRYPT: &str = "decrypt = { key_file = 'bank.asc', password_file = 'passphrase', signed_by = ['partner.asc'] }";
const SEAL: &str = "--sign --encrypt -u partner -r bank";

pub fn with_keys(site: &Site) -> Gpg {
    let gpg = Gpg::start();
    site.write("bank.asc", gpg.run("--armor --export-secret-keys bank", ""));
    site.write("partner.asc", gpg.run("--export partner", ""));
    site.write("passphrase", Gpg::PASSPHRASE);
    gpg
}

fn configure(site: &Site, decrypt: &str) {
    let listener = format!("{decrypt}\nduplicates = 'accept'");
    loading(site, "customer_id BIGINT, name TEXT", &listener, "table = 't'\noperation = 'insert'");
}

fn zip(text: &str) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    writer.start_file("a.csv", zip::write::SimpleFileOptions::default()).unwrap();
    writer.write_all(text.as_bytes()).unwrap();
    writer.finish().unwrap().into_inner()
}

#[test]
fn every_form_is_opened_with_any_key_of_a_rotation() {
    let site = Site::sqlite();
    let gpg = with_keys(&site);
    gpg.new_key("next", "rsa2048", "2y");
    site.write(
        "bank.asc",
        [site.read("bank.asc").into_bytes(), gpg.run("--armor --export-secret-keys next", "")].concat(),
    );
    site.write("partner.asc", gpg.run("--export partner next", ""));
    configure(&site, DECRYPT);
    site.ok("check");
    let forms = [
        "",
        " --armor",
        " -z 0",
        " --compress-algo bzip2",
        " --compress-algo zip --textmode",
        " -u next",
        " --throw-keyids",
    ];
    let files = forms.iter().map(|more| gpg.run(&format!("{SEAL}{more}"), TWO));
    let others = [gpg.run("-se -u next -r next", TWO), gpg.run(SEAL, gzip(TWO)), gpg.run(SEAL, zip(TWO))];
    for (number, file) in files.chain(others).enumerate() {
        site.write(&format!("in/{number}"), file);
    }
    site.drain();
    (0..10).for_each(|number| drop(completed(&site, &number.to_string())));
    assert_eq!(rows(&site, "SELECT name, count(*) FROM t GROUP BY name ORDER BY name"), ["Ada|10", "Bob|10"]);
    assert_has(&completed(&site, "9")["warnings"], &["the same content"]);
    assert_has(site.ok("file try in/archive/IN-1/0 --listener in"), &["PGP, signed by", "(partner)"]);
    assert_has(site.fails(1, "file try in/archive/IN-1/0"), &["PGP message", "`decrypt`"]);

    configure(&site, "decrypt = { key_file = 'bank.asc', password_file = 'passphrase' }");
    send(&site, "unsigned", gpg.run("--encrypt -r bank", TWO));
    completed(&site, "unsigned");
}

#[test]
fn each_fault_is_named_and_nothing_is_taken() {
    let site = Site::sqlite();
    let gpg = with_keys(&site);
    gpg.new_key("stranger", "future-default", "never");
    configure(&site, DECRYPT);
    let (text, mut files) = (many_customers(3000), Vec::new());
    files.push((gpg.run(&format!("{SEAL} --armor"), TWO).repeat(2), "several PGP messages"));
    for more in ["", " -z 0", " --armor"] {
        let whole = gpg.run(&format!("{SEAL}{more}"), &text);
        for at in [whole.len() / 2, whole.len() - 60] {
            files.push((whole[..at].to_vec(), "it is truncated"));
            let (mut altered, at) = (whole.clone(), at - usize::from(whole[at] == b'\n'));
            altered[at] = if altered[at] == b'A' { b'B' } else { b'A' };
            files.push((altered, "it has been altered"));
        }
    }
    files.extend([
        (gpg.run("-se -u partner -r stranger", TWO), "encrypted to the wrong key"),
        (gpg.run("-se -u stranger -r bank", TWO), "which is not in `signed_by`"),
        (gpg.run("--encrypt -r bank", TWO), "it is not signed"),
        (gpg.run("--sign -u partner", TWO), "it is not encrypted"),
        (gpg.run("--symmetric --s2k-count 65536", TWO), "encrypted with a passphrase"),
        (gpg.run(SEAL, vec![b'\n'; 34 << 20]), "past the limit"),
        (TWO.into(), "not a PGP message"),
    ]);
    files.iter().enumerate().for_each(|(number, (file, _))| drop(site.write(&format!("in/{number}"), file)));
    site.drain();
    files.iter().enumerate().for_each(|(number, (_, cause))| drop(failed(&site, &number.to_string(), cause)));

    site.write("passphrase", "wrong-horse");
    send(&site, "sound", gpg.run(SEAL, TWO));
    let case = failed(&site, "sound", "the passphrase is wrong");
    assert_has(site.fails(1, "check"), &["the passphrase is wrong"]);
    assert_eq!(site.database.number("SELECT (SELECT count(*) FROM t) + (SELECT count(*) FROM bq_rejects)"), 0);
    site.write("passphrase", Gpg::PASSPHRASE);
    site.ok(["case", "retry", id(&case)]);
    site.drain();
    completed(&site, "sound");
}

#[test]
fn a_key_that_ends_needs_attention_and_one_that_has_ended_signs_nothing() {
    let site = Site::sqlite();
    let gpg = with_keys(&site);
    configure(&site, DECRYPT);
    assert!(site.attention().iter().all(|item| item.starts_with("no-node")), "{:?}", site.attention());
    gpg.new_key("brief", "future-default", "20d");
    site.write("partner.asc", gpg.run("--export brief", ""));
    site.needs_attention(&["key-expiry", "(brief) of listeners.in expires in 19 days"]);
    assert_has(site.ok("check"), &["warning: the PGP key"]);

    let in_2020 = "--faked-system-time 20200101T000000";
    gpg.run(&format!("{in_2020} --quick-generate-key old future-default default 1y"), "");
    gpg.run(&format!("{in_2020} --quick-generate-key ours future-default default 1y"), "");
    site.write("bank.asc", gpg.run("--export-secret-keys bank ours", ""));
    site.write(
        "in/old",
        gpg.run(&format!("{in_2020}! --ignore-time-conflict -se -u old -r ours").replace("T000000", "T010000"), TWO),
    );
    site.write("in/revoked", gpg.run(SEAL, TWO));
    gpg.revoke("partner");
    site.write("partner.asc", gpg.run("--export old partner", ""));
    site.drain();
    failed(&site, "old", "(old), which expired on 2020-12-31");
    failed(&site, "revoked", "(partner), which has been revoked");
}

#[test]
fn an_outgoing_file_is_encrypted_and_signed() {
    let site = Site::sqlite();
    let gpg = with_keys(&site);
    let to = |name| {
        format!(
            "{{ file = '{name}', encrypt = {{ to = 'partner.asc', sign_with = 'bank.asc', password_file = 'passphrase' }} }}"
        )
    };
    site.configure(&format!(
        "[flows.Out]\nselect = \"SELECT 1 AS id, 'Ada' AS name\"\nto = [{}, {}]",
        to("out/a.csv.pgp"),
        to("out/b.jsonl.asc")
    ));
    site.ok("check");
    site.ok("flow run Out");
    site.drain();
    assert_eq!(files_in(&site, "out"), ["a.csv.pgp", "b.jsonl.asc"]);
    assert!(site.read("out/b.jsonl.asc").starts_with("-----BEGIN PGP MESSAGE"));
    for (name, text) in [("a.csv.pgp", "id,name\n1,Ada\n"), ("b.jsonl.asc", "{\"id\":1,\"name\":\"Ada\"}\n")] {
        let opened = gpg.run("--status-fd 1 --decrypt", std::fs::read(site.path(&format!("out/{name}"))).unwrap());
        assert_has(String::from_utf8(opened).unwrap(), &[text, "GOODSIG", " bank\n", "DECRYPTION_OKAY"]);
    }
}
