//! What stands in for the world while `batchq test` runs a scenario: a clock, a folder, and stubs for other systems.
//!
//! It is global, so no code can be without it by mistake. A process that has entered it never leaves.
//! Whatever opens a connection or starts a program calls [`forbid`] first.

mod clock;
mod coverage;
mod inbox;
mod stub;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Component, Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

pub use self::{
    clock::{now, set_time, sleep, uptime},
    coverage::{CoveragePoint, StepBranch, reach},
    inbox::{PendingDeliveries, SimulatedDelivery},
    stub::{Answer, ReplyEnd, Stub, StubFailure, StubReply, Stubs},
};
use crate::model::{Time, locked};

/// The node's host, and the operator of a step that names none.
pub const NAME: &str = "test";

static IS_ON: AtomicBool = AtomicBool::new(false);
static CURRENT: Mutex<Option<Arc<Sandbox>>> = Mutex::new(None);

#[derive(Default)]
pub struct Sandbox {
    /// All that is written goes below it.
    pub folder: PathBuf,
    /// The addresses of the throw-away databases.
    pub databases: BTreeSet<String>,
    /// The access groups whose SQL is run for real. `None` is for what has no group.
    pub scratch_groups: BTreeSet<Option<String>>,
    pub stubs: Mutex<Stubs>,
    /// By listener, or by the schedule of a Visa queue.
    pub inboxes: Mutex<BTreeMap<String, PendingDeliveries>>,
    pub reached: Mutex<BTreeSet<CoveragePoint>>,
    /// When other systems may last have changed: at a step, or at a call.
    pub changed_at: Mutex<Time>,
    pub operator: Mutex<Option<String>>,
    /// The first thing that has happened and must fail the scenario.
    pub fault: Mutex<Option<String>>,
}

#[derive(Debug, thiserror::Error)]
#[error("a test may not {0}")]
pub struct Forbidden(String);

/// Takes the place of the last scenario's.
pub fn enter(sandbox: Sandbox, start: Time) -> Arc<Sandbox> {
    IS_ON.store(true, Relaxed);
    set_time(start);
    locked(&CURRENT).insert(sandbox.into()).clone()
}

pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub fn current() -> Option<Arc<Sandbox>> {
    is_on().then(|| locked(&CURRENT).clone())?
}

/// In a sandbox it fails, and so does the scenario. `what` follows "may not".
pub fn forbid(what: impl FnOnce() -> String) -> Result<(), Forbidden> {
    let Some(sandbox) = current() else { return Ok(()) };
    let forbidden = Forbidden(what());
    sandbox.fail(forbidden.to_string());
    Err(forbidden)
}

/// Where a file or a folder of this host really is.
pub fn place(path: &Path) -> PathBuf {
    current().map_or_else(|| path.into(), |sandbox| sandbox.place(None, path))
}

impl Sandbox {
    pub fn fail(&self, why: String) {
        locked(&self.fault).get_or_insert(why);
    }

    /// What stands in for this host's root, or for a repository's.
    pub fn root(&self, repository: Option<&str>) -> PathBuf {
        self.folder.join(repository.map_or("files".into(), |name| format!("repository {name}")))
    }

    /// No path leads out of that root.
    pub fn place(&self, repository: Option<&str>, path: &Path) -> PathBuf {
        let mut inside = PathBuf::new();
        for part in path.components() {
            match part {
                Component::Normal(name) => inside.push(name),
                Component::ParentDir => drop(inside.pop()),
                _ => {}
            }
        }
        self.root(repository).join(inside)
    }

    pub fn has_scratch(&self, group: Option<&str>) -> bool {
        self.scratch_groups.contains(&group.map(Into::into))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_the_folder() {
        let sandbox = Sandbox { folder: "/s".into(), ..Sandbox::default() };
        let place = |path: &str| sandbox.place(None, path.as_ref());
        assert_eq!(place("/etc/batchq/../out/./a.csv"), Path::new("/s/files/etc/out/a.csv"));
        assert_eq!(place("../../../etc/passwd"), Path::new("/s/files/etc/passwd"));
    }
}
