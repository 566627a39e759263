//! `--find-rate` on real processes. How it walks is tested on a model, beside its code.

use nix::sys::signal::Signal;
use rds_stress::testing::{EventKind, FoundRate, RateLimit, SearchStep};

use crate::ends::{Ends, local};
use crate::support::{self, Output};

/// One request falls due in each run, so that no host is too slow for the ceiling.
const EASY: &str = "--find-rate --max-rtt max=100s --rate 4 -T 0.25";

fn found(run: &Output) -> Vec<FoundRate> {
    let result = |kind| if let EventKind::RateFound(found) = kind { Some(found) } else { None };
    run.events().into_iter().filter_map(|event| result(event.kind)).collect()
}

#[test]
fn each_point_of_a_sweep_is_searched_and_confirmed() {
    let [active, passive] =
        Ends::start(&format!("{EASY} --json --sweep d=1,2 --repeat 2"), "--json").finish();
    let steps = Vec::from_iter(active.is_healthy().starts().iter().filter_map(|start| start.search));
    assert_eq!(steps, [SearchStep::Trial, SearchStep::Confirmation].repeat(2));
    let results = found(&active).into_iter().map(|it| (it.point["depth"].as_u64(), it.rate, it.limited_by));
    assert_eq!(Vec::from_iter(results), [1, 2].map(|depth| (Some(depth), Some(4.0), RateLimit::Ceiling)));
    assert_eq!(passive.is_healthy().stdout.matches("accepted connection").count(), 1);
}

#[test]
fn a_gate_that_no_rate_meets_gives_status_4() {
    let run = local("--find-rate --max-rtt p50=0.001us -T 0.1 --poisson --json");
    run.exits(4).complains("no rate met the gates");
    assert_eq!((run.starts()[0].search, found(&run)[0].rate), (Some(SearchStep::Unpaced), None));
    assert!(!run.summary().ok);
}

#[test]
fn a_run_that_breaks_fails_the_search() {
    let run = local("--find-rate --max-rtt max=100s -T 0.5 -v --inject corrupt=1");
    assert!(!run.exits(1).prints("FAILED").stdout.contains("highest rate"), "{run}");
}

#[test]
fn report_and_compare_go_by_the_result_and_not_by_the_trials() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, cut] = ["whole", "cut"].map(|name| folder.path().join(name).display().to_string());
    local(&format!("{EASY} --repeat 1 --output {whole}")).is_healthy().prints("within the gates: 4.00/s");
    let trial = r#"{"type":"start","search":"trial","point":{"rate":8}}
        {"type":"summary","ok":false,"status":4,"error":"gate missed","seconds":1,"rate":8}"#;
    std::fs::write(&whole, format!("{trial}\n{}", std::fs::read_to_string(&whole).unwrap())).unwrap();
    std::fs::write(&cut, trial).unwrap();
    let page = support::run(&format!("report {whole} -o -"));
    page.is_healthy().prints("<strong>passed</strong>").prints("within the gates: 4.00/s").prints("by rate");
    support::run(&format!("report --text {whole}")).prints("PASSED").prints("within the gates: 4.00/s");
    let gate = format!("compare {whole} {whole} --fail-on-regression 2");
    support::run(&gate).exits(4).complains("one search says nothing about noise");
    std::fs::write(&whole, std::fs::read(&whole).unwrap().repeat(2)).unwrap();
    support::run(&gate).exits(0).prints("highest rate");
    support::run(&format!("compare {whole} {cut} --fail-on-regression 2"))
        .exits(4)
        .complains("did not finish");
}

#[test]
fn an_interrupted_search_names_no_rate() {
    let ends = Ends::running("--find-rate --max-rtt max=100s --rate 100 -T 1000");
    ends.active.signal(Signal::SIGINT);
    assert_eq!(found(ends.finish()[0].exits(130)), []);
}

#[test]
fn a_search_that_cannot_work_is_refused() {
    local("--find-rate -T 1").exits(2).complains("--max-rtt");
    for (options, message) in [
        ("", "give -T"),
        ("-T 1 --count 5", "no --count"),
        ("-T 1 --sweep rate=1,2", "chooses the rates itself"),
        ("-T 1 --bandwidth 1m", "drop --bandwidth"),
        ("-T 1 --repeat auto", "give --repeat a number"),
        ("-T 1 --rate 5 --min-rate 6", "raise --rate"),
    ] {
        local(&format!("--find-rate --max-rtt p99=1ms {options}")).exits(2).complains(message);
    }
    support::run("verbs gather -s 127.0.0.1 --find-rate").exits(2).complains("'verbs bw', 'verbs lat'");
}
