//! MinIO on loopback, with the bucket `drop`.

use std::{env, fs, path::PathBuf, process::Command};

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt,
    aws::{AmazonS3, AmazonS3Builder},
    client::{HttpClient, HttpConnector},
};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{Site, daemon::Daemon, postgres::free_port, wait_until};

pub struct Minio {
    _daemon: Daemon,
    pub port: u16,
    store: AmazonS3,
    runtime: Runtime,
    _folder: TempDir,
}

#[derive(Debug)]
struct Direct;

impl HttpConnector for Direct {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()))
    }
}

impl Minio {
    pub const SECRET: &str = "bucket-secret";

    pub fn start() -> Self {
        let usual = dirs::home_dir().unwrap_or_default().join(".cache/batchq-servers/minio");
        let program = env::var_os("BATCHQ_TEST_MINIO").map_or(usual, PathBuf::from).join("bin/minio");
        assert!(program.exists(), "MinIO is not installed; .ci/run installs what the tests need");
        let (folder, port) = (tempfile::Builder::new().prefix("batchq-minio-").tempdir().unwrap(), free_port());
        fs::create_dir_all(folder.path().join("data/drop")).unwrap();
        let script = format!(
            "HOME=$PWD MINIO_ROOT_USER=batchq MINIO_ROOT_PASSWORD={} MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off \
             exec {} server --quiet --address 127.0.0.1:{port} data",
            Self::SECRET,
            program.display()
        );
        let mut shell = Command::new("sh");
        shell.current_dir(&folder);
        let (daemon, endpoint, client) =
            (Daemon::start(shell, &script, ":", port), format!("http://127.0.0.1:{port}"), super::http_client());
        wait_until("MinIO", || {
            client
                .get(format!("{endpoint}/minio/health/cluster"))
                .send()
                .is_ok_and(|answer| answer.status().is_success())
        });
        let store = AmazonS3Builder::new().with_endpoint(endpoint).with_bucket_name("drop").with_http_connector(Direct);
        let store = store.with_access_key_id("batchq").with_secret_access_key(Self::SECRET).build().unwrap();
        Self { _daemon: daemon, port, store, runtime: Runtime::new().unwrap(), _folder: folder }
    }

    pub fn put(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
        let put = async |(key, bytes): (String, Vec<u8>)| {
            self.store.put(&object_store::path::Path::parse(key).unwrap(), bytes.into()).await.map(drop)
        };
        self.runtime.block_on(stream::iter(objects).map(put).buffered(8).try_collect::<()>()).unwrap();
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        self.runtime.block_on(async { self.store.get(&key.into()).await?.bytes().await }).unwrap().into()
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let keys = self.store.list(Some(&prefix.into())).map_ok(|object| object.location.to_string());
        self.runtime.block_on(keys.try_collect()).unwrap()
    }

    /// Gives the site the keys, and returns `[repositories.partner]`, which is reached at `port`.
    pub fn repository(&self, site: &Site, port: u16) -> String {
        site.write("key_id", "batchq");
        site.write("secret", Self::SECRET);
        format!(
            "[repositories.partner]\nurl = 's3://drop/bank'\nendpoint = 'http://127.0.0.1:{port}'\nkey_id_file = 'key_id'\nsecret_file = 'secret'\n"
        )
    }
}
