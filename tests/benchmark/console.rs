//! The real console in a pseudo-terminal: how fast it answers, and what it costs to leave open.

use std::{
    io::{Read, Write},
    sync::mpsc::{Receiver, channel},
    time::{Duration, Instant},
};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use crate::{
    percentile, record, rig,
    support::{Backend, Site, Visa},
};

pub struct Console {
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
    _terminal: Box<dyn MasterPty + Send>,
}

impl Console {
    pub fn open(site: &Site, arguments: &[&str]) -> Self {
        let pty = native_pty_system().openpty(PtySize { rows: 36, cols: 120, ..PtySize::default() }).unwrap();
        let mut command = CommandBuilder::new(&site.binary);
        command.env_clear();
        site.environment.iter().for_each(|(name, value)| command.env(name, value));
        command.env("TERM", "xterm-256color");
        command.cwd(site.path(""));
        command.args(arguments);
        let (mut reader, (sender, output)) = (pty.master.try_clone_reader().unwrap(), channel());
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                sender.send(bytes[..count].to_vec()).ok();
            }
        });
        let (child, keys) = (pty.slave.spawn_command(command).unwrap(), pty.master.take_writer().unwrap());
        Self {
            child,
            keys,
            output,
            screen: vt100::Parser::new(36.try_into().unwrap(), 120.try_into().unwrap(), 0),
            _terminal: pty.master,
        }
    }

    pub fn showing(mut self, text: &str) -> Self {
        self.press("", text);
        self
    }

    /// The milliseconds until the screen shows `text`.
    fn press(&mut self, keys: &str, text: &str) -> f64 {
        let start = Instant::now();
        self.keys.write_all(keys.as_bytes()).unwrap();
        while !self.screen.screen().contents().contains(text) {
            assert!(start.elapsed().as_secs() < 60, "no '{text}' in\n{}", self.screen.screen().contents());
            self.output.recv_timeout(Duration::from_secs(1)).iter().for_each(|bytes| self.screen.process(bytes));
        }
        start.elapsed().as_secs_f64() * 1000.0
    }

    /// Processor seconds so far, and resident MiB.
    fn usage(&self) -> (f64, f64) {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.process_id().unwrap())).unwrap();
        let field = |number: usize| stat.split(' ').nth(number - 1).unwrap().parse::<f64>().unwrap();
        ((field(14) + field(15)) / 100.0, field(24) / 256.0)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Medians of nine starts, in milliseconds. Each step waits for data that the screen before it did not show.
pub fn response(site: &Site) -> [(&'static str, f64); 3] {
    let views = [
        ("9", "queue reactivate"),
        ("2", "issuer/"),
        ("8", "Resolved-Won"),
        ("3", "visa-issuer"),
        ("6", "every 4h"),
        ("4", "an-old-cause"),
        ("\r", "700"),
    ];
    let runs: Vec<[f64; 3]> = (0..9)
        .map(|_| {
            let (start, mut console) = (Instant::now(), Console::open(site, &["--attach"]).showing("an-old-cause"));
            let first = start.elapsed().as_secs_f64() * 1000.0;
            let slowest = views.iter().map(|(key, text)| console.press(key, text)).fold(0.0, f64::max);
            [first, slowest, console.press("?", "Freeze the display")]
        })
        .collect();
    let median = |at: usize| percentile(runs.iter().map(|run| run[at]).collect(), 50);
    [("first frame", median(0)), ("slowest view", median(1)), ("a key", median(2))]
}

fn with_visa(backend: Backend, simulation: &str, every: &str) -> (Site, Visa) {
    let site = rig::site(backend);
    let visa = Visa::start(&site, simulation);
    site.configure(
        &["issuer", "acquirer"].map(|role| format!("{}every = '{every}'\n", visa.connection(role))).concat(),
    );
    site.ok("dispute import disputes.csv");
    (site, visa)
}

/// The baseline is the 1% of a core that it must stay under.
pub fn idle(backend: Backend, rounds: usize) {
    const WATCHED: Duration = Duration::from_secs(10);
    let (site, _visa) = with_visa(backend, "--items 1000", "4h");
    site.drain();
    let console = Console::open(&site, &[]).showing("visa-issuer");
    for _ in 0..rounds {
        let before = console.usage().0;
        std::thread::sleep(WATCHED);
        record(
            backend,
            "Idle console with its engine",
            "% of a core",
            (console.usage().0 - before) / WATCHED.as_secs_f64() * 100.0,
            1.0,
        );
    }
}

/// Memory after an hour of twenty items a second, against that after its first ten minutes.
pub fn soak(backend: Backend, _rounds: usize) {
    let (site, _visa) = with_visa(backend, "--items 1000 --arrivals 75000 --arrival-every 50ms", "10s");
    let console = Console::open(&site, &[]).showing("visa-issuer");
    let [early, late] = [10, 50].map(|minutes| {
        std::thread::sleep(Duration::from_secs(minutes * 60));
        console.usage().1
    });
    assert!(site.database.number("SELECT count(*) FROM bq_history") > 70_000);
    record(backend, "Memory after an hour under load", "MiB", late, early);
}
