//! Each kind of listener, as its sender sees it.

use std::fs;

use crate::{
    ingestion::manifest,
    support::{Site, Sshd},
};

/// A delivery holds a number, which ends as a row of `arrived` by way of the queue `arrivals` or the flow `Arrivals`.
pub trait Kind: Sized {
    /// False where a sender is refused in its place.
    const KEEPS_POISON: bool = true;
    /// `None` where its server is not installed.
    fn start(site: &Site) -> Self;
    /// The keys of `[listeners.door]`, and any sections that they need.
    fn keys(&self) -> String;
    fn send(&self, site: &Site, numbers: &[usize]);
    fn send_poison(&self, site: &Site);
    /// How many deliveries the source still holds.
    fn unacknowledged(&self, site: &Site) -> usize;
    fn refuse_acknowledgements(&self, site: &Site, refuse: bool);
    fn be_away(&self, site: &Site, away: bool);
    /// Kills its server, if it has one to itself, and starts it again.
    fn restart(&self) {}
}

pub struct Folder<const MANIFESTS: bool>;

impl<const MANIFESTS: bool> Folder<MANIFESTS> {
    fn put(site: &Site, name: &str, content: &str) {
        fs::rename(site.write("upload", content), site.path(&format!("door/{name}"))).unwrap();
    }
}

impl<const MANIFESTS: bool> Kind for Folder<MANIFESTS> {
    fn start(site: &Site) -> Self {
        fs::create_dir(site.path("door")).unwrap();
        Self
    }

    fn keys(&self) -> String {
        let own = if MANIFESTS { "kind = 'manifest'" } else { "kind = 'file'\nqueue = 'arrivals'\nkey = 'number'" };
        format!("{own}\nfolder = 'door'\narchive_folder = 'done'\npoll = '50ms'\nsettle = '10ms'")
    }

    fn send(&self, site: &Site, numbers: &[usize]) {
        for number in numbers {
            let name = format!("{number}.csv");
            Self::put(site, &name, &format!("number,note\n{number},x\n"));
            if MANIFESTS {
                Self::put(site, &format!("{number}.xml"), &manifest("Arrivals", &[(&name, 1)]));
            }
        }
    }

    fn send_poison(&self, site: &Site) {
        Self::put(site, "0.xml", "<other>,b\n\"</other>");
    }

    fn unacknowledged(&self, site: &Site) -> usize {
        let files = fs::read_dir(site.path("door")).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.extension() == Some(if MANIFESTS { "xml" } else { "csv" }.as_ref())).count()
    }

    fn refuse_acknowledgements(&self, site: &Site, refuse: bool) {
        match refuse {
            true => drop(site.write("done", "not a folder")),
            false => fs::remove_file(site.path("done")).unwrap(),
        }
    }

    fn be_away(&self, site: &Site, away: bool) {
        let (here, there) = (site.path("door"), site.path("elsewhere"));
        if away {
            fs::rename(&here, &there).unwrap();
            fs::write(&here, "not a folder").unwrap();
        } else {
            fs::remove_file(&here).unwrap();
            fs::rename(&there, &here).unwrap();
        }
    }
}

/// Manifests on an SFTP server.
pub struct Sftp(Sshd, String);

impl Kind for Sftp {
    fn start(site: &Site) -> Self {
        let sshd = Sshd::start();
        let repository = sshd.repository(site, sshd.port);
        Self(sshd, repository)
    }

    fn keys(&self) -> String {
        format!("kind = 'manifest'\nrepository = 'partner'\nfolder = 'daily'\npoll = '100ms'\n{}", self.1)
    }

    fn send(&self, _: &Site, numbers: &[usize]) {
        for number in numbers {
            self.0.put(&format!("daily/{number}.csv"), format!("number,note\n{number},x\n"));
            self.0.put(&format!("daily/{number}.xml"), manifest("Arrivals", &[(&format!("{number}.csv"), 1)]));
        }
    }

    fn send_poison(&self, _: &Site) {
        self.0.put("daily/0.xml", "<other>,b\n\"</other>");
    }

    fn unacknowledged(&self, _: &Site) -> usize {
        let files = fs::read_dir(self.0.path("daily")).unwrap().map(|entry| entry.unwrap().path());
        files.filter(|path| path.extension() == Some("xml".as_ref())).count()
    }

    fn refuse_acknowledgements(&self, _: &Site, refuse: bool) {
        match refuse {
            true => self.0.put("daily/archive", "not a folder"),
            false => fs::remove_file(self.0.path("daily/archive")).unwrap(),
        }
    }

    fn be_away(&self, _: &Site, away: bool) {
        if away { self.0.stop() } else { self.0.restart() }
    }
}
