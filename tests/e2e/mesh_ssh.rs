//! A mesh through the default launcher and real sshd, in namespaces that reach only each other.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::mesh::{BRIEF, ENDLESS, Network, Results, run, start};
use crate::support::{BINARY, Process, wait_until};

const HOSTS: usize = 8;
const HOSTS_BEHIND_JUMP: usize = 32;

/// Makes keys and configuration, by which `n1` is an alias that only ssh knows. `route` is a line for each host.
fn configure(folder: &Path, route: &str) {
    std::fs::create_dir_all("/run/sshd").unwrap();
    let at = folder.display();
    for key in ["host", "user"] {
        let keygen = ["-q", "-t", "ed25519", "-N", "", "-f", &format!("{at}/{key}")];
        run(Command::new("ssh-keygen").args(keygen)).exits(0);
    }
    let write = |name: &str, text: String| std::fs::write(folder.join(name), text).unwrap();
    write("known", format!("* {}", std::fs::read_to_string(folder.join("host.pub")).unwrap()));
    write(
        "sshd_config",
        format!(
            "HostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nStrictModes no\nUsePAM yes\nPidFile none\n"
        ),
    );
    let alias = |host| format!("Host n{host}\nHostName 192.0.2.{host}\n{route}\n");
    let aliases = String::from_iter((1..=HOSTS_BEHIND_JUMP).map(alias));
    write(
        "config",
        format!("IdentityFile {at}/user\nUserKnownHostsFile {at}/known\nRequestTTY force\n{aliases}"),
    );
    // ssh finds ~/.ssh by the password file and not by $HOME, so this stands in for the user's own.
    write("ssh", format!("#!/bin/sh\nexec /usr/bin/ssh -F {at}/config \"$@\"\n"));
    std::fs::set_permissions(folder.join("ssh"), std::fs::Permissions::from_mode(0o755)).unwrap();
}

fn start_sshd(network: &Network, host: usize, folder: &Path) -> Process {
    let sshd = start(network.command(host, "/usr/sbin/sshd").arg("-Def").arg(folder.join("sshd_config")));
    sshd.wait_for_text("listening");
    sshd
}

fn mesh_from(network: &Network, folder: &Path, hosts: &str) -> Command {
    let mut mesh = network.command(0, BINARY);
    mesh.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    mesh.current_dir(folder).args(["mesh", "--launch-timeout", "2min", "--hosts", hosts]);
    mesh
}

#[test]
#[ignore = "needs root and sshd"]
fn eight_hosts_show_the_cut_link_and_the_host_that_is_down_and_a_kill_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    configure(folder.path(), "");
    let network = Network::new(HOSTS);
    let _servers = Vec::from_iter((1..=HOSTS).map(|host| start_sshd(&network, host, folder.path())));
    let mesh = |hosts: &str| mesh_from(&network, folder.path(), hosts);

    // Frames from 2 to 5 go to nobody, as over a broken cable.
    network.ip(Some(2), "neighbour replace 192.0.2.5 lladdr 02:00:00:00:00:99 dev eth0 nud permanent");
    network.ip(Some(7), "link set eth0 down");
    let label = "it's $HOME; `id` \"a  b\" *";
    let output = run(mesh("n[1-8]=192.0.2.[1-8]")
        .args(["--output", "out", "--"])
        .args(BRIEF)
        .args(["--label", label]));
    println!("{}{}", output.stdout, output.stderr);
    output.exits(1);
    output.prints("X n7: all of its links are bad: cannot log in: ssh: connect to host 192.0.2.7");
    let results = Results::parse(&std::fs::read_to_string(folder.path().join("out")).unwrap());
    assert_eq!(
        results.names(false),
        ["n1-n7", "n2-n5", "n2-n7", "n3-n7", "n4-n7", "n5-n7", "n6-n7", "n7-n8"]
    );
    assert_eq!(results.names(true).len(), 20);
    assert!(results.verdict["details"]["bad_hosts"].as_array().unwrap().contains(&json!("n7")));
    assert!(results.links.iter().all(|(start, summary)| summary["ok"] == false || start["label"] == label));

    let ends = |host| network.processes(host).iter().filter(|name| name.starts_with("rds-stress")).count();
    let mut endless = mesh("n[3-4]=192.0.2.[3-4]");
    endless.arg("--").args(ENDLESS);
    let coordinator = start(&mut endless);
    wait_until("both ends have a tether and a task", || ends(3) >= 3 && ends(4) >= 3);
    drop(coordinator);
    wait_until("only sshd is left", || {
        network.processes(0).is_empty() && (1..=HOSTS).all(|host| network.processes(host) == ["sshd"])
    });
}

#[test]
#[ignore = "needs root and sshd"]
fn thirty_two_hosts_pass_through_one_jump_host_and_an_interrupt_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    configure(folder.path(), "ProxyJump 192.0.2.254");
    let network = Network::new(HOSTS_BEHIND_JUMP);
    let servers =
        Vec::from_iter((0..=HOSTS_BEHIND_JUMP).map(|host| start_sshd(&network, host, folder.path())));
    let hosts = format!("n[1-{HOSTS_BEHIND_JUMP}]=192.0.2.[1-{HOSTS_BEHIND_JUMP}]");
    let output = run(mesh_from(&network, folder.path(), &hosts)
        .args(["--json", "--pattern", "incast", "--"])
        .args(BRIEF));
    assert_eq!(Results::parse(&output.exits(0).stdout).names(true).len(), HOSTS_BEHIND_JUMP - 1);
    let log = servers[0].output().stderr;
    assert!(log.matches("Accepted publickey").count() >= 2 * (HOSTS_BEHIND_JUMP - 1), "{log}");
    assert!(!log.contains("MaxStartups"), "{log}");

    let coordinator = start(mesh_from(&network, folder.path(), &hosts).arg("--").args(ENDLESS));
    network.wait_for_runs();
    coordinator.signal_group(Signal::SIGINT);
    coordinator.finish().exits(130);
    wait_until("only sshd is left", || {
        (0..=HOSTS_BEHIND_JUMP).all(|host| network.processes(host) == ["sshd"])
    });
}
