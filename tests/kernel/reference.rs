//! Runs against the C tool, in both roles. `RDS_STRESS_REFERENCE` lists its binaries, separated by
//! colons.

use rds_stress::testing::{Faults, Role};

use crate::ends::{Endpoint, Endpoints, free_port};
use crate::lab::{Counter, Lab};
use crate::runner::{Test, tests};
use crate::support::{Output, Process};

pub(crate) const TESTS: &[Test] = tests![
    interoperates_with_default_options: [RdsTcp, CTool],
    interoperates_with_many_tasks_and_long_acks: [RdsTcp, CTool],
    interoperates_with_one_way_traffic: [Rds, CTool],
    interoperates_with_rdma: [RdsRdma, CTool],
    interoperates_with_type_of_service: [RdsRdma, CTool],
    interoperates_with_ipv6: [RdsTcp, CTool],
    interoperates_with_the_software_fence: [RdsRdma, CTool],
    interoperates_with_bursts: [RdsTcp, CTool],
    stand_ins_are_kept_from_a_peer_that_would_die_of_them: [RdsRdma, CTool],
    a_run_that_needs_our_peer_says_so: [Rds, CTool],
];

/// All of them call themselves 2.0.7, so only the usage text tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Release {
    Ofed,
    Oracle207,
    Current,
}

struct Reference {
    program: String,
    release: Release,
}

fn references() -> Vec<Reference> {
    let list = std::env::var("RDS_STRESS_REFERENCE").expect("RDS_STRESS_REFERENCE names no C rds-stress");
    let identify = |program: &str| {
        let Output { stdout, stderr, .. } = Endpoint::here("").start_program(program, "--help").finish();
        let release = match stdout + &stderr {
            usage if usage.contains("--always-bursty") => Release::Current,
            usage if usage.contains("Type of Service") => Release::Oracle207,
            _ => Release::Ofed,
        };
        Reference { program: program.into(), release }
    };
    list.split(':').map(identify).collect()
}

impl Reference {
    fn roles(&self) -> &'static [Role] {
        if self.release == Release::Ofed { &[Role::Active] } else { &[Role::Active, Role::Passive] }
    }

    /// Starts the C tool in `role` and ours in the other, and returns them in that order.
    fn start(&self, link: &Endpoints, role: Role, options: &str) -> (Process, Process) {
        let port = free_port();
        let passive = format!("-r {} -p {port}", link.passive.address);
        let active = format!("{} -p {port} {options}", link.route());
        if role == Role::Active {
            let ours = link.passive.start(&format!("--json {passive}"));
            ours.port();
            (link.active.start_program(&self.program, &active), ours)
        } else {
            // It says that it is waiting before it listens.
            let theirs = link.passive.start_program(&self.program, &passive);
            (theirs, link.active.start(&format!("--json --connect-retries 60 {active}")))
        }
    }

    fn interoperates(&self, link: &Endpoints, role: Role, options: &str) {
        println!("{:?} as the {role:?} end: {options}", self.release);
        let moved = ["recv_rdma_bytes", "send_rdma_bytes"].map(Counter::watch);
        let (theirs, ours) = self.start(link, role, &format!("-v -T 1 {options}"));
        let (ours, theirs) = (ours.finish(), theirs.finish());
        assert!(ours.status == Some(0) && theirs.status == Some(0), "{ours}\n{theirs}");
        let summary = ours.is_healthy().summary();
        assert_eq!((summary.faults, &summary.peer), (Faults::default(), &None));
        assert!(theirs.average()[3] > 0.0, "{theirs}");
        // It only prints a message about wrong RDMA data, and exits with 0 all the same.
        let mut complaints = theirs.stderr.lines().chain(theirs.stdout.lines()).map(str::to_lowercase);
        assert!(
            !complaints.any(|line| ["bogus", "mismatch", "pattern"].iter().any(|word| line.contains(word))),
            "{theirs}"
        );
        if options.contains("-D") {
            assert!(summary.totals.rdma_bytes_in > 0 && summary.totals.rdma_bytes_out > 0, "{ours}");
            assert!(moved.iter().all(|counter| counter.growth() > 0), "{ours}");
        }
    }
}

/// Runs `options` in every role of every reference that is at least as new as `oldest`.
fn interoperate(link: &Endpoints, oldest: Release, options: &str) {
    let able: Vec<_> = references().into_iter().filter(|reference| reference.release >= oldest).collect();
    assert!(!able.is_empty(), "'{options}' needs a reference no older than {oldest:?}");
    for reference in able {
        // OFED's release dies of its own first RDMA notification, so it must not be a responder.
        let one_way = if reference.release == Release::Ofed && options.contains("-D") { "-o" } else { "" };
        for role in reference.roles() {
            reference.interoperates(link, *role, &format!("{options} {one_way}"));
        }
    }
}

fn interoperates_with_default_options() {
    interoperate(&Lab::enter().tcp(), Release::Ofed, "");
}

fn interoperates_with_many_tasks_and_long_acks() {
    interoperate(&Lab::enter().tcp(), Release::Ofed, "-t 4 -d 8 -a 256");
}

fn interoperates_with_one_way_traffic() {
    interoperate(&Lab::enter().loopback(), Release::Ofed, "-o");
}

fn interoperates_with_rdma() {
    interoperate(&Lab::enter().roce(), Release::Ofed, "-D 64k -I 2");
}

fn interoperates_with_type_of_service() {
    interoperate(&Lab::enter().roce(), Release::Oracle207, "-Q 4");
}

fn interoperates_with_ipv6() {
    interoperate(&Lab::enter().tcp6(), Release::Current, "");
}

fn interoperates_with_the_software_fence() {
    interoperate(&Lab::enter().roce(), Release::Current, "-D 8k -d 4 --rdma-use-fence 0");
}

fn interoperates_with_bursts() {
    interoperate(&Lab::enter().tcp(), Release::Current, "-t 2 -d 4 --always-bursty");
}

fn stand_ins_are_kept_from_a_peer_that_would_die_of_them() {
    let mut lab = Lab::enter();
    let link = lab.roce();
    for reference in references().iter().filter(|reference| reference.roles().contains(&Role::Passive)) {
        reference.interoperates(&link, Role::Passive, "-D 64k --async --rdma-cache-mrs 1");
    }
}

fn a_run_that_needs_our_peer_says_so() {
    let mut lab = Lab::enter();
    let link = lab.loopback();
    let same = Endpoints::new(link.passive.clone(), link.passive.clone());
    for reference in references().iter().filter(|reference| reference.roles().contains(&Role::Passive)) {
        for (link, options) in [(&link, "-T 1 --sweep d=1,2"), (&same, "-T 1")] {
            let (_theirs, ours) = reference.start(link, Role::Passive, options);
            let output = ours.finish();
            let error = output.exits(1).summary().error.unwrap();
            assert!(error.contains("the peer is the C rds-stress, which cannot do"), "{output}");
        }
    }
}
