//! Folders in an S3 bucket.

use std::{
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime},
};

use anyhow::{Result, anyhow, ensure};
use futures_util::TryStreamExt;
use object_store::{
    ClientOptions, Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutResult, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder},
    client::{HttpClient, HttpConnector},
    path::Path as Key,
};

use super::kind::{Publish, Repository, away, broken_transfer, plain, wait};
use crate::{
    config::{Certificates, S3Config, WebAddress},
    files::{Input, Spool},
    model::locked,
    outside::{
        filled,
        folder::{FileName, Version},
        http::client_builder,
    },
};

const PART_BYTES: u64 = 8 << 20;

pub(super) struct S3 {
    config: S3Config,
    folder: PathBuf,
    timeout: Duration,
    /// With the credentials that it has.
    store: Mutex<Option<(Vec<String>, AmazonS3)>>,
}

/// Our own client, which follows no redirect, and limits a silence and not a whole download.
#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl S3 {
    pub fn new(config: &S3Config, folder: &Path, timeout: Duration) -> Self {
        Self { config: config.clone(), folder: folder.into(), timeout, store: Mutex::default() }
    }

    fn store(&self) -> Result<AmazonS3> {
        let S3Config { bucket, endpoint, region, key_id, secret, token, ca_cert } = &self.config;
        let secrets = [key_id, secret].into_iter().chain(token);
        let keys = secrets.map(|secret| filled(secret, &self.folder)).collect::<Result<Vec<_>>>()?;
        let mut kept = locked(&self.store);
        if let Some((_, store)) = kept.as_ref().filter(|(own, _)| *own == keys) {
            return Ok(store.clone());
        }
        let amazon = || WebAddress::try_from(format!("https://s3.{region}.amazonaws.com")).map_err(anyhow::Error::msg);
        let address = endpoint.clone().map_or_else(amazon, Ok)?;
        let ca_cert = ca_cert.as_ref().map(|file| self.folder.join(file));
        let certificates = Certificates { ca_cert, ..Certificates::default() };
        // An object is taken as it is stored, even if it is labelled as compressed.
        let client = client_builder(&address, &certificates)?
            .no_gzip()
            .connect_timeout(self.timeout)
            .read_timeout(self.timeout)
            .build()?;
        let builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(region)
            .with_endpoint(address.0.as_str().trim_end_matches('/'));
        let builder =
            builder.with_access_key_id(&keys[0]).with_secret_access_key(&keys[1]).with_disable_bulk_delete(true);
        let builder = keys.iter().skip(2).fold(builder, AmazonS3Builder::with_token).with_allow_http(true);
        let retry = RetryConfig { max_retries: 2, retry_timeout: self.timeout, ..RetryConfig::default() };
        let store = builder.with_retry(retry).with_http_connector(Connector(client)).build()?;
        Ok(kept.insert((keys, store)).1.clone())
    }

    fn with<T>(&self, work: impl AsyncFnOnce(AmazonS3) -> Result<T>) -> Result<T> {
        let store = self.store().map_err(|error| away(format!("s3://{}: {error:#}", self.config.bucket)))?;
        wait(work(store)).map_err(|error| judged(&self.config.bucket, error))
    }

    fn publish_by(&self, request: impl Future<Output = Result<PutResult>> + Send + 'static) -> Publish {
        let bucket = self.config.bucket.clone();
        Box::new(move || wait(request).map(drop).map_err(|error| judged(&bucket, error)))
    }
}

/// The library's words hold the server's whole reply, and that may hold a signed request.
fn judged(bucket: &str, error: anyhow::Error) -> anyhow::Error {
    let Some(own) = error.downcast_ref::<Error>() else { return error };
    let words = own.to_string();
    let code = words.split_once("<Code>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
    let cause = code.map_or_else(|| error.root_cause().to_string(), Into::into);
    match (own, code) {
        (_, Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken")) => {
            away(format!("s3://{bucket}: the key or the secret is refused ({cause})"))
        }
        (Error::PermissionDenied { .. }, Some(_)) | (Error::InvalidPath { .. }, _) => anyhow!("s3://{bucket}: {cause}"),
        _ => away(format!("s3://{bucket}: {cause}")),
    }
}

fn key(path: &Path) -> Result<Key> {
    Ok(Key::parse(plain(path))?)
}

/// A listing gives milliseconds, and an object's own head only seconds.
fn version(object: &ObjectMeta) -> Version {
    let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(object.last_modified.timestamp().max(0).unsigned_abs());
    let tag = object.e_tag.as_ref().and_then(|tag| u32::from_str_radix(tag.trim_matches('"').get(..8)?, 16).ok());
    Version { modified, size: object.size, tag }
}

impl Repository for S3 {
    fn show(&self, path: &Path) -> String {
        format!("s3://{}/{}", self.config.bucket, plain(path).trim_start_matches('/'))
    }

    fn list(&self, folder: &Path) -> Result<Vec<(String, Version)>> {
        self.with(async |store| {
            let prefix = key(folder)?;
            let listing = store.list_with_delimiter(Some(&prefix)).await?;
            // Some tools make an empty object to stand for the folder itself.
            let objects = listing.objects.into_iter().filter(|object| object.location != prefix);
            Ok(objects.filter_map(|object| Some((object.location.filename()?.into(), version(&object)))).collect())
        })
    }

    fn inspect(&self, folder: &Path, name: &FileName) -> Result<Option<Version>> {
        self.with(async |store| match store.head(&key(&folder.join(name.as_str()))?).await {
            Err(Error::NotFound { .. }) => Ok(None),
            object => Ok(Some(version(&object?))),
        })
    }

    fn fetch(&self, path: &Path, wanted: Version) -> Result<Input> {
        self.with(async |store| {
            let object = store.get(&key(path)?).await?;
            let mut spool = Spool::new()?;
            let mut got = 0;
            ensure!(version(&object.meta) == wanted, broken_transfer(&self.show(path), 0, wanted));
            let mut chunks = object.into_stream();
            while let Some(chunk) = chunks.try_next().await? {
                spool.write_all(&chunk)?;
                got += chunk.len() as u64;
            }
            ensure!(got == wanted.size, broken_transfer(&self.show(path), got, wanted));
            Ok(Input::spooled(self.show(path), spool))
        })
    }

    fn relocate(&self, from: &Path, to: &Path) -> Result<()> {
        self.with(async |store| Ok(store.rename(&key(from)?, &key(to)?).await?))
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.with(async |store| Ok(store.delete(&key(path)?).await?))
    }

    /// An object appears whole by itself, so no hidden one is made.
    fn stage(&self, path: &Path, _: &Path, mut bytes: Spool) -> Result<Publish> {
        let mut next = move || {
            let mut part = Vec::new();
            (&mut bytes).take(PART_BYTES).read_to_end(&mut part).map(|_| part)
        };
        let key = key(path)?;
        let mut part = next()?;
        if (part.len() as u64) < PART_BYTES {
            let store = self.with(async |store| Ok(store))?;
            return Ok(self.publish_by(async move { Ok(store.put(&key, part.into()).await?) }));
        }
        let mut upload = self.with(async |store| {
            let mut upload = store.put_multipart(&key).await?;
            while !part.is_empty() {
                upload.put_part(std::mem::replace(&mut part, next()?).into()).await?;
            }
            Ok(upload)
        })?;
        Ok(self.publish_by(async move { Ok(upload.complete().await?) }))
    }
}
