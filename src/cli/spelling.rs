//! Shortened option names. They are resolved among the C tool's names first, so that no option we
//! add can make an old script ambiguous.

use std::ffi::OsString;

#[rustfmt::skip]
const C_NAMES: &[&str] = &[
    "recv-addr", "send-addr", "port", "req-bytes", "ack-bytes", "depth", "tasks", "time", "one-way", "tos",
    "rdma-bytes", "rdma-buffers", "rdma-mode", "rdma-use-once", "rdma-use-get-mr", "rdma-cache-mrs",
    "rdma-use-fence", "rdma-use-notify", "rdma-alignment", "rdma-key-o-meter", "use-cong-monitor", "async",
    "reset", "connect-retries", "verify", "trace", "rtprio", "report-cpu", "report-summary", "show-params",
    "show-perfdata", "show-histogram", "show-outliers", "cancel-sent-to", "abort-after", "disable-inq",
    "always-bursty", "sync-always-bursty", "lgrpid",
];

/// Spells out each long option that is the beginning of exactly one of the C tool's. Subcommands
/// have options of their own, and are left alone.
pub(crate) fn expand(args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut args: Vec<OsString> = args.into_iter().collect();
    if args.get(1).is_some_and(|first| first.as_encoded_bytes().starts_with(b"-")) {
        for arg in args.iter_mut().skip(1) {
            *arg = arg.to_str().and_then(spell_out).map_or_else(|| arg.clone(), Into::into);
        }
    }
    args
}

fn spell_out(arg: &str) -> Option<String> {
    let option = arg.strip_prefix("--")?;
    let (name, value) = option.split_at(option.find('=').unwrap_or(option.len()));
    let mut candidates = C_NAMES.iter().filter(|known| known.starts_with(name));
    let only = candidates.next().filter(|_| candidates.next().is_none())?;
    Some(format!("--{only}{value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_that_was_unique_for_the_c_tool_still_is() {
        assert_eq!(spell_out("--p=5").as_deref(), Some("--port=5"));
        assert_eq!(spell_out("--res").as_deref(), Some("--reset"));
        assert_eq!(spell_out("--ver").as_deref(), Some("--verify"));
        assert_eq!(spell_out("--rdma-b"), None);
    }

    #[test]
    fn we_have_all_of_its_names_and_none_of_ours_is_taken_for_one() {
        let command = crate::cli::command();
        let ours: Vec<_> = command.get_arguments().filter_map(|arg| arg.get_long()).collect();
        assert!(C_NAMES.iter().all(|name| ours.contains(name)));
        for name in ours.iter().map(|name| format!("--{name}")) {
            assert_eq!(spell_out(&name).unwrap_or(name.clone()), name);
        }
    }
}
