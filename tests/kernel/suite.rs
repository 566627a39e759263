//! The lab of `suite --lab` and `--local --lab`: what it builds, and that it leaves nothing behind.
//! `suite -s` is here too. The whole suite runs under `tests/defects/run --unmodified`.

use nix::sys::signal::Signal;

use crate::lab::shell;
use crate::pair::{Guest, PASSIVE};
use crate::runner::{Test, tests};
use crate::support::{Process, command, run, start};

pub const TESTS: &[Test] = tests![
    the_lab_leaves_the_host_as_it_was: [FreshGuest],
    a_lab_that_should_have_worked_is_no_skip: [FreshGuest],
    the_suite_runs_against_an_ordinary_passive_end: [TwoGuests],
];

const SHORT_RUN: &str = "--local --lab -v --count 100 --json";

/// The modules, the network devices and the RDMA devices.
fn host_state() -> Vec<String> {
    let modules = std::fs::read_to_string("/proc/modules").unwrap();
    let modules = modules.lines().map(|line| line.split(' ').next().unwrap().to_owned());
    let folders = ["/sys/class/net", "/sys/class/infiniband"].map(std::fs::read_dir);
    let devices =
        folders.into_iter().flatten().flatten().map(|entry| entry.unwrap().path().display().to_string());
    let mut state = Vec::from_iter(modules.chain(devices));
    state.sort();
    state
}

fn start_endless_rdma() -> Process {
    let process = start("--local --lab -D 4096 --rate 5 --warmup 0 --json");
    process.wait_for("an interval", |output| output.intervals().pop());
    process
}

fn the_lab_leaves_the_host_as_it_was() {
    let before = host_state();
    run("suite").exits(4).complains("the rds module is not loaded");
    assert_eq!(host_state(), before);

    // Two labs at once, of which the one that loaded the modules ends first.
    let first = start_endless_rdma();
    let suite = start("suite --lab --only */tcp/* --repeat 1000");
    suite.wait_for_text("\npass ");
    first.signal_group(Signal::SIGINT);
    assert_eq!(first.finish().exits(0).summary().transport.as_deref(), Some("rds-ib"));
    suite.signal_group(Signal::SIGINT);
    suite.finish().exits(130);
    assert_eq!(host_state(), before);

    let killed = start_endless_rdma();
    killed.signal_group(Signal::SIGKILL);
    killed.finish();
    assert_ne!(host_state(), before);
    assert_eq!(run(SHORT_RUN).exits(0).summary().transport.as_deref(), Some("rds-tcp"));
    assert_eq!(host_state(), before);

    shell(
        "modprobe dummy numdummies=0; ip link add own0 type dummy; ip address add 198.51.100.1/24 dev own0",
    );
    shell("modprobe rds_rdma; echo 7 >/proc/sys/net/rds/ib/max_unsignaled_wr");
    let with_own_device = host_state();
    for workload in ["", "-D 4096"] {
        let mut delayed = command(&format!("{SHORT_RUN} {workload} --count 10 --netem"));
        delayed.arg("delay 50ms");
        let summary = Process::spawn(delayed).finish().exits(0).summary();
        assert!(summary.traffic.rtt_us.min.unwrap() >= 100_000.0, "{summary:?}");
    }
    run(&format!("{SHORT_RUN} --netem nonsense")).exits(1).complains("nonsense");
    assert_eq!(host_state(), with_own_device);
    assert_eq!(std::fs::read_to_string("/proc/sys/net/rds/ib/max_unsignaled_wr").unwrap(), "7\n");
}

fn a_lab_that_should_have_worked_is_no_skip() {
    shell("modprobe rds_tcp");
    let mut suite = command("suite --lab --only contract/*/ping-burst --exclude */rdma/* --json");
    suite.env("PATH", "/nonexistent");
    let output = Process::spawn(suite).finish();
    output.exits(1).prints(r#""failure":"could_not_start""#);
    let counts = output.summary().tests.unwrap();
    assert_eq!((counts.pass, counts.skip), (1, 0), "{output}");
}

fn the_suite_runs_against_an_ordinary_passive_end() {
    let guest = Guest::on_roce();
    let passive = (!guest.is_active()).then(|| start(&format!("--json -r {PASSIVE}")));
    passive.iter().for_each(|passive| _ = passive.port());
    guest.barrier("listening");
    match passive {
        Some(passive) => assert_eq!(passive.finish().exits(0).summaries().len(), 3),
        None => {
            let only =
                "--only traffic/rdma/rdma-read --only traffic/rdma/rdma-write --only traffic/rdma/paced";
            let counts = run(&format!("suite -s {PASSIVE} --json {only}")).exits(0).summary().tests.unwrap();
            assert_eq!((counts.pass, counts.tested()), (3, 3));
        }
    }
    guest.barrier("done");
}
