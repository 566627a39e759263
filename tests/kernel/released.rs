//! The verbs tests against a released binary, which `RDS_STRESS_RELEASED` names.

use crate::runner::{Test, tests};
use crate::support::{released, start_program};
use crate::verbs::make_devices;

pub(crate) const TESTS: &[Test] = tests![
    a_released_binary_serves_as_either_end_of_each_verbs_test: [VerbsDevices, Released],
];

fn a_released_binary_serves_as_either_end_of_each_verbs_test() {
    make_devices();
    for programs in released::pairings() {
        for (test, figure, expected) in [
            ("bw -v -q 4k -d 4 --count 40", "/rdma_bytes_out", 40 * 4096),
            ("lat -v --count 20", "/rtt_us/samples", 20),
            ("gather -v -q 100 --records 4 --region-size 1M --count 10", "/peer/message_bytes", 10 * 4 * 100),
            ("connect -n 5", "/details/steps/7/done", 5),
        ] {
            let passive = start_program(&programs.passive, "--json -r 192.0.2.2 -p 0");
            let options = format!("verbs {test} --json -r 192.0.2.1 -s 192.0.2.2 -p {}", passive.port());
            let active = start_program(&programs.active, &options).finish();
            let summary = serde_json::to_value(active.exits(0).summaries().pop()).unwrap();
            assert_eq!(summary.pointer(figure), Some(&expected.into()), "{active}");
            passive.finish().exits(0);
        }
    }
}
