//! Waits for a CPU, the cause of the tail and `--breakdown`, between real processes.
//!
//! Other load on the host is a true cause of a tail too. So the tests that expect a certain cause run
//! only when asked, and repeat their run until other load has left one alone.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rds_stress::testing::{CpuShortage, EventKind, TailCause, allowed_cpus, pin};

use crate::ends::local;
use crate::flows::{self, BULK, SMALL};
use crate::support::{Output, poll, run};

/// Returns the first run that `is_expected`.
#[track_caller]
fn repeat_until(run: impl Fn() -> Output, is_expected: impl Fn(&Output) -> bool) -> Output {
    let mut last = None;
    let found = poll(|| is_expected(last.insert(run()).is_healthy()).then_some(()));
    let last = last.unwrap();
    assert!(found.is_some(), "no run was as expected, and this is the last: {last}");
    last
}

/// Keeps `cpu` busy during `work`.
fn with_spinners<T>(cpu: usize, work: impl FnOnce() -> T) -> T {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        for _ in 0..4 {
            scope.spawn(|| {
                pin(&[cpu]).unwrap();
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        work()
    })
}

#[test]
#[ignore = "needs two CPUs that are otherwise idle"]
fn spinners_on_the_cpu_of_one_ends_task_make_that_end_the_cause() {
    let [here, there, ..] = allowed_cpus()[..] else { panic!("it needs two CPUs") };
    let options = format!("--json -T 1 --cpus {here} --peer-cpus {there}");
    for (cpu, cause, cure) in
        [(here, TailCause::ThisHost, "--cpus"), (there, TailCause::PeerHost, "--peer-cpus")]
    {
        let explains_an_outlier = |output: &Output| {
            output.events().iter().any(|event| {
                matches!(event.kind, EventKind::Outlier { cause: named, shortage: Some(CpuShortage::CpuWait), .. }
                    if named == Some(cause))
            })
        };
        let output = repeat_until(
            || with_spinners(cpu, || local(&options)),
            |output| output.summary().tail_cause == Some(cause) && explains_an_outlier(output),
        );
        let summary = output.summary();
        let waits = [&summary, summary.peer.as_ref().unwrap()]
            .map(|end| end.traffic.contention.unwrap().cpu_wait_seconds.unwrap());
        assert!(waits[usize::from(cpu == there)] > 0.1, "{output}");
        let is_advice = |text: String| text.contains("not the network's") && text.contains(cure);
        assert!(summary.warnings.iter().map(ToString::to_string).any(is_advice), "{output}");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &output.stdout).unwrap();
        run(&format!("report -o - {}", file.path().display())).prints("/ peer task 0, while a task on ");
    }
}

#[test]
#[ignore = "needs an idle host"]
fn injected_delays_are_the_paths() {
    let output = repeat_until(
        || local("--json -T 1 -o --inject delay=10% --breakdown"),
        |output| output.summary().tail_cause == Some(TailCause::Path),
    );
    let tail = output.summary().traffic.breakdown.unwrap().tail;
    assert_eq!((tail.peer_queue_us, tail.own_queue_us), (None, None));
    assert!(tail.path_us > 4000.0 && !output.stdout.contains("not the network's"), "{output}");
}

#[test]
fn a_breakdown_adds_up_whatever_the_workload() {
    for options in ["", "-t 2 -d 4 -v", "--sizes 64..8k -v", "-D 8k --async -v", "--rate 500"] {
        let output = local(&format!("--json --breakdown --count 200 {options}"));
        let summary = output.is_healthy().summary();
        for traffic in [&summary.traffic, &summary.peer.as_ref().unwrap().traffic] {
            let (breakdown, rtt) = (traffic.breakdown.unwrap(), &traffic.rtt_us);
            let wholes = [rtt.min.unwrap(), breakdown.median.rtt_us, breakdown.tail.rtt_us, rtt.max.unwrap()];
            assert!(wholes.is_sorted_by(|one, next| *one <= next + 0.01), "{output}");
            assert!(breakdown.median.turn_round_us > 0.0, "{output}");
        }
    }
}

#[test]
fn only_the_flow_that_asks_has_a_breakdown_and_both_reports_show_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("run.jsonl").display().to_string();
    let live = flows::local(&format!("--output {file}"), &[BULK, &format!("{SMALL} --breakdown")]);
    let (bulk, small) = live.is_healthy().stdout.split_once("\nflow small\n").unwrap();
    assert!(bulk.contains("cpu wait:  at peer") && !bulk.contains("parts us:"), "{live}");
    assert!(small.contains("cpu wait:  here") && small.contains("turn-round"), "{live}");
    run(&format!("report --text {file}")).is_healthy().prints("slowest 1%  round trip").prints("CPU wait");
    run(&format!("report -o - {file}")).is_healthy().prints("flow small: parts in us").prints("CPU wait");
}
