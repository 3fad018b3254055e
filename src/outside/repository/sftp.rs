//! Folders on an SFTP server.

use std::{
    fs::{self, DirBuilder},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use russh_sftp::{
    client::{
        SftpSession,
        error::Error,
        fs::{File, Metadata},
    },
    protocol::StatusCode,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    kind::{Publish, Repository, away, broken_transfer, plain, wait},
    ssh::{self, Credentials, SshConnection},
};
use crate::{
    config::SftpConfig,
    files::{Input, Spool},
    model::locked,
    outside::{
        draft::FileDraft,
        folder::{FileName, Version},
        logins,
        socket::within,
    },
};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Sftp {
    config: SftpConfig,
    folder: PathBuf,
    timeout: Duration,
    kept: Arc<Mutex<Option<Arc<SshConnection>>>>,
}

impl Sftp {
    pub fn new(config: &SftpConfig, folder: &Path, timeout: Duration) -> Self {
        Self { config: config.clone(), folder: folder.into(), timeout, kept: Arc::default() }
    }

    /// Also says whether it is a new one.
    fn connection(&self) -> Result<(Arc<SshConnection>, bool)> {
        let mut kept = locked(&self.kept);
        if let Some(connection) = &*kept {
            return Ok((connection.clone(), false));
        }
        let SftpConfig { user, host, port, .. } = &self.config;
        let credentials = Credentials::read(&self.config, &self.folder)?;
        let connect = ssh::connect(&self.config, &self.folder, &credentials, self.timeout);
        let connect = logins::attempt(format!("sftp://{user}@{host}:{port}"), &credentials, connect);
        Ok((kept.insert(wait(within(self.timeout, connect))?.into()).clone(), true))
    }

    /// What the server refuses is the work's own error. After any other, the connection is of no more use; one that
    /// has lain idle may simply have been closed, so the work is tried on a new one.
    fn with<T>(&self, work: impl AsyncFn(&SftpSession) -> Result<T>) -> Result<T> {
        let SftpConfig { host, port, .. } = &self.config;
        let unreachable = |error: anyhow::Error| away(format!("sftp://{host}:{port}: {error:#}"));
        loop {
            let (connection, is_new) = self.connection().map_err(unreachable)?;
            match wait(work(&connection.sftp)) {
                Err(error) if is_the_connections(&error) => {
                    let mut kept = locked(&self.kept);
                    kept.take_if(|kept| Arc::ptr_eq(kept, &connection));
                    if is_new {
                        return Err(unreachable(error.context("the connection is lost")));
                    }
                }
                done => return done,
            }
        }
    }

    /// Gives all of one version of a file to `write`. The file is left open: some servers remove it as it is closed.
    async fn transfer(
        &self,
        sftp: &SftpSession,
        path: &Path,
        wanted: Version,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<File> {
        let mut file = sftp.open(remote(path)).await?;
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut got = 0;
        while got <= wanted.size
            && let count @ 1.. = file.read(&mut buffer).await.map_err(in_transfer)?
        {
            write(&buffer[..count])?;
            got += count as u64;
        }
        // A server that hides the file by now, or says nothing, does not spoil a transfer that is complete.
        let after = sftp.metadata(remote(path)).await.ok().as_ref().map(version).transpose()?;
        let is_unchanged = after.is_none_or(|after| after == wanted);
        ensure!(got == wanted.size && is_unchanged, broken_transfer(&self.show(path), got, wanted));
        Ok(file)
    }

    /// A server that collects each file as it is closed has taken it already, and must not be sent another.
    fn publish(&self, hidden: &Path, path: &Path) -> Result<()> {
        self.with(async |sftp| {
            let is_there = async || absent_as_none(sftp.symlink_metadata(remote(hidden)).await).map(|it| it.is_some());
            if !is_there().await? {
                tracing::warn!(
                    "{} was gone once it was closed, so the server is taken to have collected it",
                    self.show(hidden)
                );
                return Ok(());
            }
            match rename(sftp, hidden, path).await {
                Err(_) if !is_there().await? => Ok(()),
                renamed => Ok(renamed?),
            }
        })
    }
}

/// It appears whole, with the original's time, and outlives a crash.
fn keep_download(draft: FileDraft, version: Version, path: &Path) -> io::Result<()> {
    draft.file().set_modified(version.modified)?;
    draft.finish()?.named()?.persist(path)?;
    path.ancestors().skip(1).take(2).try_for_each(|folder| fs::File::open(folder)?.sync_all())
}

fn is_the_connections(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(Error::Status(status)) => {
            matches!(status.status_code, StatusCode::NoConnection | StatusCode::ConnectionLost)
        }
        other => other.is_some(),
    }
}

/// The library's files give their errors as text.
fn in_transfer(error: io::Error) -> Error {
    Error::IO(error.to_string())
}

fn remote(path: &Path) -> String {
    Some(plain(path)).filter(|path| !path.is_empty()).unwrap_or(".".into())
}

fn absent_as_none<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Status(status)) if status.status_code == StatusCode::NoSuchFile => Ok(None),
        other => other.map(Some),
    }
}

fn version(metadata: &Metadata) -> Result<Version> {
    let (size, seconds) =
        metadata.size.zip(metadata.mtime).context("the server does not tell a file's size and time")?;
    Ok(Version { modified: SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.into()), size, tag: None })
}

/// The protocol cannot rename over a file. Only one that is in the way is deleted, since many accounts may not delete.
async fn rename(sftp: &SftpSession, from: &Path, to: &Path) -> Result<(), Error> {
    let Err(refusal) = sftp.rename(remote(from), remote(to)).await else { return Ok(()) };
    for path in [from, to] {
        if sftp.symlink_metadata(remote(path)).await.is_err() {
            return Err(refusal);
        }
    }
    absent_as_none(sftp.remove_file(remote(to)).await)?;
    sftp.rename(remote(from), remote(to)).await
}

async fn make_folder(sftp: &SftpSession, folder: &Path) -> Result<()> {
    let mut missing = Vec::new();
    for above in folder.ancestors().map(remote) {
        if absent_as_none(sftp.metadata(&above).await)?.is_some() {
            break;
        }
        missing.push(above);
    }
    for folder in missing.iter().rev() {
        // Another case may have made it meanwhile.
        if let Err(error) = sftp.create_dir(folder).await {
            sftp.metadata(folder).await.map_err(|_| error)?;
        }
    }
    Ok(())
}

impl Repository for Sftp {
    fn show(&self, path: &Path) -> String {
        let SftpConfig { user, host, port, .. } = &self.config;
        format!("sftp://{user}@{host}:{port}{}{}", if path.has_root() { "" } else { "/~/" }, plain(path))
    }

    fn list(&self, folder: &Path) -> Result<Vec<(String, Version)>> {
        self.with(async |sftp| {
            let files = sftp.read_dir(remote(folder)).await?.filter(|entry| !entry.file_type().is_dir());
            files.map(|entry| Ok((entry.file_name(), version(&entry.metadata())?))).collect()
        })
    }

    fn inspect(&self, folder: &Path, name: &FileName) -> Result<Option<Version>> {
        self.with(async |sftp| {
            match absent_as_none(sftp.symlink_metadata(remote(&folder.join(name.as_str()))).await)? {
                Some(metadata) if metadata.file_type().is_dir() || metadata.file_type().is_symlink() => {
                    bail!("{name} is not a plain file")
                }
                metadata => metadata.as_ref().map(version).transpose(),
            }
        })
    }

    fn fetch(&self, path: &Path, wanted: Version) -> Result<Input> {
        self.with(async |sftp| {
            let mut spool = Spool::new()?;
            let file = self.transfer(sftp, path, wanted, |bytes| Ok(spool.write_all(bytes)?)).await?;
            file.close().await.ok();
            Ok(Input::spooled(self.show(path), spool))
        })
    }

    fn download(&self, path: &Path, wanted: Version, to: &Path) -> Result<()> {
        let folder = to.parent().context("a download needs a folder")?;
        let advice = "mend that, or set the repository's download_folder";
        let unwritable = |error: io::Error| away(format!("cannot write to {} ({error}); {advice}", folder.display()));
        self.with(async |sftp| {
            DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(unwritable)?;
            let mut draft = FileDraft::private(folder).map_err(unwritable)?;
            let file = self.transfer(sftp, path, wanted, |bytes| draft.write_all(bytes).map_err(unwritable)).await?;
            keep_download(draft, wanted, to).map_err(unwritable)?;
            file.close().await.ok();
            Ok(())
        })
    }

    fn relocate(&self, from: &Path, to: &Path) -> Result<()> {
        self.with(async |sftp| {
            make_folder(sftp, to.parent().unwrap_or(to)).await?;
            // If only the answer to a rename was lost, what is there now must stay.
            if absent_as_none(sftp.symlink_metadata(remote(from)).await)?.is_none() {
                return Ok(sftp.metadata(remote(to)).await.map(drop)?);
            }
            Ok(rename(sftp, from, to).await?)
        })
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.with(async |sftp| Ok(absent_as_none(sftp.remove_file(remote(path)).await).map(drop)?))
    }

    fn remove_if_empty(&self, folder: &Path) {
        let inside = self.with(async |sftp| Ok(sftp.read_dir(remote(folder)).await?));
        let Ok(inside) = inside else { return };
        inside
            .filter(|entry| entry.file_type().is_dir())
            .for_each(|entry| self.remove_if_empty(&folder.join(entry.file_name())));
        self.with(async |sftp| Ok(sftp.remove_dir(remote(folder)).await?)).ok();
    }

    fn stage(&self, path: &Path, hidden: &Path, bytes: Spool) -> Result<Publish> {
        self.with(async |sftp| {
            make_folder(sftp, path.parent().unwrap_or(path)).await?;
            let mut file = sftp.create(remote(hidden)).await?;
            let mut bytes = bytes.rewound();
            let mut sent = 0;
            let mut buffer = vec![0; BUFFER_BYTES];
            while let count @ 1.. = bytes.read(&mut buffer)? {
                file.write_all(&buffer[..count]).await.map_err(in_transfer)?;
                sent += count as u64;
            }
            file.flush().await.map_err(in_transfer)?;
            file.close().await.map_err(in_transfer)?;
            // The server has accepted every byte. It may have collected the file since, or not tell its size.
            let kept = sftp.metadata(remote(hidden)).await.ok().and_then(|metadata| metadata.size).unwrap_or(sent);
            ensure!(kept == sent, away(format!("the server has kept {kept} of {sent} bytes")));
            Ok(())
        })?;
        let this = self.clone();
        let path = path.to_owned();
        let hidden = hidden.to_owned();
        Ok(Box::new(move || this.publish(&hidden, &path)))
    }
}
