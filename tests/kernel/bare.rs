//! A kernel on which no module of RDS has been loaded yet, which only a fresh guest can promise.

use crate::ends::{Endpoint, Endpoints};
use crate::lab::shell;
use crate::runner::{Test, tests};
use crate::support::run;

pub(crate) const TESTS: &[Test] = tests![
    each_missing_module_is_named_and_only_a_local_run_falls_back: [FreshGuest],
];

fn each_missing_module_is_named_and_only_a_local_run_falls_back() {
    assert!(!std::fs::exists("/sys/module/rds").unwrap(), "the rds module is loaded already");
    let loopback = Endpoints::new(Endpoint::here("127.0.0.1"), Endpoint::here("127.0.0.2"));
    loopback.refuses("", &["the rds module is not loaded", "modprobe rds_tcp", "--transport soft"]);
    run("--local --count 10").is_healthy().prints("on the soft transport").prints("module is not loaded");
    run("--local --count 10 --transport rds").exits(1).complains("the rds module is not loaded");

    shell("modprobe rds && ip address add 192.0.2.1 dev lo && ip address add 192.0.2.2 dev lo");
    let unserved = Endpoints::new(Endpoint::here("192.0.2.1"), Endpoint::here("192.0.2.2"));
    unserved.refuses("", &["no RDS transport serves 192.0.2.", "modprobe rds_tcp"]);
}
