//! Hosts in network namespaces of their own, each with one cable to this machine and no other route.

use std::process::Command;

use super::{Process, Site, find_program};

pub struct Network {
    ip: String,
    /// This machine's address, at the near end of every cable. It is in the range that is kept for benchmarks.
    pub hub: String,
    /// A host and the near end of its cable have one name.
    hosts: Vec<String>,
}

impl Network {
    pub fn of(count: usize) -> Self {
        let (ip, net) = (find_program("ip").to_str().unwrap().to_owned(), fastrand::u8(..));
        let mut network = Self { ip, hub: format!("198.18.{net}.1"), hosts: Vec::new() };
        for at in 0..count {
            let (host, hub) = (format!("bq{}-{at}", std::process::id()), network.hub.clone());
            assert!(network.ip(&format!("netns add {host}")), "only root may make network namespaces");
            network.hosts.push(host.clone());
            let far = format!("198.18.{net}.{}", at + 2);
            for command in [
                format!("link add {host} type veth peer name cable netns {host}"),
                format!("address add {hub} peer {far} dev {host}"),
                format!("link set {host} up"),
                format!("-n {host} address add {far} peer {hub} dev cable"),
                format!("-n {host} link set cable up"),
            ] {
                assert!(network.ip(&command), "ip {command}");
            }
        }
        network
    }

    pub fn spawn(&self, host: usize, site: &Site, arguments: &str) -> Process {
        let mut command = site.program(&self.ip);
        Process::spawn(command.args(["netns", "exec", &self.hosts[host], &site.binary]).args(arguments.split(' ')))
    }

    /// Packets are lost, and no connection is closed. The near end stays up, so that nothing takes another route.
    pub fn set_cut(&self, host: usize, is_cut: bool) {
        let command = format!("-n {} link set cable {}", self.hosts[host], if is_cut { "down" } else { "up" });
        assert!(self.ip(&command), "ip {command}");
    }

    fn ip(&self, arguments: &str) -> bool {
        Command::new(&self.ip).args(arguments.split(' ')).output().unwrap().status.success()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in &self.hosts {
            self.ip(&format!("link delete {host}"));
            self.ip(&format!("netns delete {host}"));
        }
    }
}
