//! The limit on open files, which is often 1,024 and too low for a node with many threads.

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{config::ListenerKind, model::thousands, service::Service};

/// Databases, logs, folders and the like.
const OWN_FILES: u64 = 200;
/// A command has three pipes and a handle, and more while it starts.
const FILES_A_THREAD: u64 = 5;
/// The connections of an `http` listener.
const FILES_A_HOOK: u64 = 512;
/// Commands inherit the limit, and some programs are slow under a very high one.
const AMPLE: u64 = 65_536;

impl Service {
    fn files_needed(&self) -> u64 {
        let hooks = self.config.listeners.values().filter(|listener| listener.common.kind == ListenerKind::Http);
        let threads: usize = self.work.queues.iter().map(|spec| spec.threads).sum();
        OWN_FILES + hooks.count() as u64 * FILES_A_HOOK + threads as u64 * FILES_A_THREAD
    }

    pub(in crate::service) fn raise_file_limit(&self) {
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let wanted = self.files_needed().max(AMPLE).min(hard).max(soft);
            setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).ok();
        }
    }

    pub(super) fn check_file_limit(&self) -> Result<String> {
        let needed = self.files_needed();
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let shown = |files: u64| thousands(files.try_into().unwrap_or(i64::MAX));
        Ok(match hard < needed {
            true => format!(
                "warning: the hard limit of {} open files is too low for these threads, which may need {}; \
                 raise it (LimitNOFILE, ulimit -Hn) or lower `threads`",
                shown(hard),
                shown(needed)
            ),
            false => format!("a node may need {}, and the limit allows that", shown(needed)),
        })
    }
}
