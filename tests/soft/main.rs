//! The real binary at both ends of the soft transport. None of this needs RDS or privilege.

#[path = "../support/mod.rs"]
mod support;

#[test]
fn both_ends_of_a_healthy_run_print_an_average_and_exit_0() {
    let passive = support::start("-p 0");
    let active =
        support::run(&format!("--transport soft -s 127.0.0.1 -p {} --warmup 0 --count 100", passive.port()));
    for end in [active, passive.finish()] {
        assert!(end.is_healthy().average()[1] > 0.0, "{end}");
    }
}
