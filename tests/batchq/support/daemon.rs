//! A server that never outlives its test, however that ends, and that can be killed and started again.

use std::{
    net::TcpStream,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
};

use super::wait_until;

/// The shell waits for its standard input to close, and then kills its own process group.
const WATCH: &str = r#"sh -c "$1" >>log 2>&1 </dev/null & read -r _; eval "$2"; kill -9 0"#;

pub struct Daemon {
    shell: Child,
    port: u16,
}

impl Daemon {
    /// `shell` runs `sh` in the server's folder. It runs `at_end` just before it kills.
    pub fn start(mut shell: Command, script: &str, at_end: &str, port: u16) -> Self {
        let folder = shell.get_current_dir().map(Path::to_owned).unwrap();
        let shell = shell.args(["-c", WATCH, "sh", script, at_end]).process_group(0).stdin(Stdio::piped());
        let daemon = Self { shell: shell.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), port };
        wait_until(&format!("the server in {}", folder.display()), || daemon.answers());
        daemon
    }

    fn answers(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.shell.wait().unwrap();
        wait_until("the server to end", || !self.answers());
    }
}
