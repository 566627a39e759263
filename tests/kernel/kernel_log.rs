//! The watch over the kernel log. A sound kernel makes no report in RDS, and one that is written to
//! its log would reach both ends, so for those tests an end gets a file in place of /dev/kmsg.

use std::io::Write;

use rds_stress::testing::{EventKind, KernelCode, KernelEvent, LogTopic, ReportKind, Summary};
use tempfile::TempDir;

use crate::ends::{COUNT, Endpoint};
use crate::lab::{Lab, shell};
use crate::runner::{Test, tests};
use crate::support::Output;

pub(crate) const TESTS: &[Test] = tests![
    the_kernels_messages_become_events_and_those_of_programs_do_not: [Rds],
    a_report_in_rds_at_the_passive_end_fails_both_ends: [Rds],
    a_client_learns_only_the_kind_of_report_that_failed_its_run: [Rds],
    a_report_is_only_a_warning_on_soft_and_nothing_when_ignored: [Rds],
    with_keep_going_a_report_fails_the_run_at_its_end: [Rds],
    a_flood_of_messages_is_rationed_and_counted: [Rds],
    a_sweep_counts_each_report_once: [Rds],
    a_real_hung_task_elsewhere_is_a_warning: [Rds, FreshGuest],
    without_access_the_taint_flags_are_watched: [Rds, FreshGuest],
];

/// From Linux 6.12 with a `WARN_ON` added to RDS.
const RDS_WARNING: &str = include_str!("../data/kernel-log/rds-warning.kmsg");
const HEADLINE: &str = "WARNING: CPU: 0 PID: 67 at net/rds/recv.c:367 rds_recv_incoming+0x678/0x740 [rds]";

/// The file that one end reads as its kernel's log.
struct MockLog(TempDir);

impl MockLog {
    fn give_to(end: &mut Endpoint) -> Self {
        let folder = TempDir::new().unwrap();
        let script = folder.path().join("enter");
        std::fs::write(folder.path().join("kmsg"), "").unwrap();
        std::fs::write(&script, r#"mount --bind "${0%/*}/kmsg" /dev/kmsg && exec "$@""#).unwrap();
        end.wrapper = format!("unshare --mount sh {}", script.display()).leak();
        Self(folder)
    }

    fn append(&self, records: &str) {
        let mut file = std::fs::File::options().append(true).open(self.0.path().join("kmsg")).unwrap();
        file.write_all(records.as_bytes()).unwrap();
    }
}

fn kernel_events(output: &Output) -> Vec<KernelEvent> {
    let kinds = output.events().into_iter().map(|event| event.kind);
    kinds.filter_map(|kind| if let EventKind::Kernel(event) = kind { Some(event) } else { None }).collect()
}

fn warns(summary: &Summary, words: &str) -> bool {
    summary.warnings.iter().any(|warning| warning.to_string().contains(words))
}

fn the_kernels_messages_become_events_and_those_of_programs_do_not() {
    let mut lab = Lab::enter();
    let ends = lab.loopback().start_endless("");
    shell("echo 'rds-stress[70]: kernel BUG at net/rds/not-the-kernel.c:1!' >/dev/kmsg");
    // A new adapter makes the kernel log lines about RDMA.
    lab.roce();
    let ends = ends.interrupt();
    ends.both_pass("rds-loopback");
    for end in ends.both() {
        let is_rdma = |event: &_| matches!(event, KernelEvent::Message { topic: LogTopic::Rdma, .. });
        assert!(kernel_events(end).iter().any(is_rdma), "{end}");
        assert!(end.summary().kernel_log.unwrap().watched && !end.stdout.contains("not-the-kernel"), "{end}");
    }
}

fn a_report_in_rds_at_the_passive_end_fails_both_ends() {
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    let log = MockLog::give_to(&mut link.passive);
    let ends = link.start_with("--json --share-kernel-log", "--json --warmup 0 --interval 0.2");
    ends.wait_for_traffic();
    // Its end marker never comes.
    log.append(&RDS_WARNING[..=RDS_WARNING.trim_end().rfind('\n').unwrap()]);
    let ends = ends.finish();
    ends.passive.exits(1).complains(HEADLINE);
    ends.active
        .exits(1)
        .complains("at the peer: the kernel reported a warning in RDS code")
        .complains(HEADLINE);
    let reports = ends.active.summary().peer.unwrap().kernel_log.unwrap().reports;
    assert!(reports[0].lines.iter().any(|line| line.contains("rds_tcp_data_recv+0x234")), "{reports:?}");
}

fn a_client_learns_only_the_kind_of_report_that_failed_its_run() {
    const PRIVATE: [&str; 4] = ["198.51.100.7", "fs/inode.c", "net/rds/recv.c", "rds_tcp_data_recv"];
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    let log = MockLog::give_to(&mut link.passive);
    let ends = link.start_endless("");
    log.append("4,246,0,-;RDS/tcp: send to 198.51.100.7 returned -32\n");
    log.append("4,247,0,-;kernel BUG at fs/inode.c:1!\n4,248,0,-;---[ end trace 0 ]---\n");
    log.append(RDS_WARNING);
    let ends = ends.finish();
    ends.passive.exits(1).prints(HEADLINE);
    ends.active.exits(1).complains("at the peer: the kernel reported a warning in RDS code");
    for words in PRIVATE {
        assert!(ends.passive.stdout.contains(words), "{}", ends.passive);
        assert!(
            !ends.active.stdout.contains(words) && !ends.active.stderr.contains(words),
            "{}",
            ends.active
        );
    }
}

fn a_report_is_only_a_warning_on_soft_and_nothing_when_ignored() {
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    let log = MockLog::give_to(&mut link.active);
    let run = |options, transport| {
        let ends = link.start_endless(options);
        log.append(RDS_WARNING);
        ends.interrupt().both_pass(transport)
    };
    assert!(warns(&run("--transport soft", "soft"), HEADLINE));
    let ignoring = run("--ignore-kernel-log", "rds-loopback");
    assert!(ignoring.kernel_log.is_none() && !warns(&ignoring, HEADLINE));
}

fn with_keep_going_a_report_fails_the_run_at_its_end() {
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    let log = MockLog::give_to(&mut link.active);
    let ends = link.start_endless("--keep-going");
    log.append(RDS_WARNING);
    ends.active.wait_for_text(HEADLINE);
    ends.wait_for_traffic();
    ends.interrupt().active.exits(1).complains(HEADLINE);
}

fn a_flood_of_messages_is_rationed_and_counted() {
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    let log = MockLog::give_to(&mut link.active);
    let ends = link.start_endless("");
    log.append(&String::from_iter((0..500).map(|number| format!("4,{number},0,-;RDS: \\x1b[2J {number}\n"))));
    let ends = ends.interrupt();
    let kept = ends.both_pass("rds-loopback").kernel_log.unwrap();
    assert_eq!((kept.lines.len(), kept.lines_left_out), (40, 460));
    assert!(kept.lines[39].ends_with(r"RDS: \u{1b}[2J 499"), "{kept:?}");
    assert_eq!(kernel_events(&ends.active)[20..], [KernelEvent::LeftOut { count: 480 }]);
}

fn a_sweep_counts_each_report_once() {
    sweep_with_reports_from("fs/inode.c", 0);
    sweep_with_reports_from("net/rds/send.c", 1);
}

/// Reports come all the time, and so between the runs too.
fn sweep_with_reports_from(source: &str, status: i32) {
    const RUNS: usize = 6;
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    let log = MockLog::give_to(&mut link.active);
    let ends = link.start(&format!("--repeat {RUNS} --warmup 0 --count {COUNT}"));
    ends.active.wait_for_text("measuring");
    let written = std::cell::Cell::new(0);
    ends.active.wait_for("the last run", |output| {
        if output.starts().len() == RUNS {
            return Some(());
        }
        log.append(&format!("4,1,0,-;kernel BUG at {source}:1!\n4,2,0,-;---[ end trace 0 ]---\n"));
        written.set(written.get() + 1);
        None
    });
    let logs = ends.finish().active.exits(status).summaries().into_iter().filter_map(|run| run.kernel_log);
    let counted: u64 = logs.map(|log| log.reports.len() as u64 + log.reports_left_out).sum();
    // Only the last one can have been written after the sweep was over.
    assert!([counted, counted + 1].contains(&written.get()), "counted {counted} of {}", written.get());
}

fn a_real_hung_task_elsewhere_is_a_warning() {
    let mut lab = Lab::enter();
    let ends = lab.loopback().start_endless("");
    let folder = TempDir::new().unwrap();
    let folder = folder.path().display();
    // A write to a frozen file system sleeps uninterruptibly.
    shell(&format!(
        "cd {folder}; modprobe -q crc32c_generic || true; modprobe -a loop ext4; mkdir mount; truncate -s 8M image; mkfs.ext4 -q image
         mount -o loop image mount; fsfreeze -f mount; echo 1 >/proc/sys/kernel/hung_task_timeout_secs"
    ));
    let mut writer = std::process::Command::new("touch").arg(format!("{folder}/mount/file")).spawn().unwrap();
    ends.active.wait_for_text("blocked for more than");
    shell(&format!("echo 0 >/proc/sys/kernel/hung_task_timeout_secs; fsfreeze -u {folder}/mount"));
    writer.wait().unwrap();
    shell(&format!("umount {folder}/mount"));
    let summary = ends.interrupt().both_pass("rds-loopback");
    assert!(warns(&summary, "a hung task outside RDS and RDMA code: \"INFO: task touch:"), "{summary:?}");
    let report = summary.kernel_log.unwrap().reports.remove(0);
    assert_eq!((report.kind, report.code), (ReportKind::HungTask, KernelCode::Other));
}

fn without_access_the_taint_flags_are_watched() {
    let mut lab = Lab::enter();
    let mut link = lab.loopback();
    shell("echo 1 >/proc/sys/kernel/dmesg_restrict");
    link.active.wrapper = "setpriv --reuid=65534 --regid=65534 --clear-groups";
    let classic = link.start_with("", "-T 1").finish();
    assert!(!classic.active.is_healthy().stdout.contains("warning"), "{}", classic.active);

    let ends = link.start_endless("");
    shell("echo 512 >/proc/sys/kernel/tainted");
    let summary = ends.interrupt().both_pass("rds-loopback");
    assert!(warns(&summary, "was not watched") && warns(&summary, "tainted with W (warning)"), "{summary:?}");
    assert!(!summary.kernel_log.unwrap().watched);
}
