//! Files that are read while they are being written.

use nix::sys::signal::Signal;

use crate::support;

/// Starts an endless run with `start`, which is given the path that the run is to write.
fn is_running_until_its_writer_dies(start: impl Fn(&str) -> support::Process) {
    let folder = tempfile::tempdir().unwrap();
    let [live, copy] = ["live", "copy"].map(|name| folder.path().join(name).display().to_string());
    let writer = start(&live);
    support::wait_until("there is an interval", || {
        std::fs::read_to_string(&live).is_ok_and(|text| text.matches(r#"{"type":"interval""#).count() > 1)
    });
    support::run(&format!("report --text {live}")).exits(0).prints("RUNNING").complains("run running: ");
    support::run(&format!("report {live} -o -")).prints("<strong>running</strong>");
    let gate = support::run(&format!("compare {live} {live} --fail-on-regression 100"));
    gate.exits(4).complains("run running: ").complains("is still running");
    std::fs::copy(&live, &copy).unwrap();
    support::run(&format!("report --text {copy}")).prints("CUT OFF").complains("run cut off: ");
    writer.signal(Signal::SIGKILL);
    writer.finish();
    support::run(&format!("report --text {live}")).prints("CUT OFF").complains("run cut off: ");
}

const ENDLESS_RUN: &str = "--local --transport soft --rate 100 --warmup 0 --interval 0.1";

#[test]
fn a_file_of_output_is_running_until_its_writer_dies() {
    is_running_until_its_writer_dies(|path| support::start(&format!("{ENDLESS_RUN} --output {path}")));
}

#[test]
fn redirected_json_is_running_until_its_writer_dies_though_the_shell_keeps_it_open() {
    let kept_open = std::cell::OnceCell::new();
    is_running_until_its_writer_dies(|path| {
        let file = kept_open.get_or_init(|| std::fs::File::create(path).unwrap());
        let mut command = support::command(&format!("{ENDLESS_RUN} --json"));
        command.stdout(file.try_clone().unwrap());
        support::Process::spawn(command)
    });
}
