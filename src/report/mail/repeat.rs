//! How to repeat a run: the commands of its two ends, or else the options that were recorded.

use crate::output::facts::is_soft;
use crate::output::page::TextPage;
use crate::output::shell;
use crate::record::{Role, Start};
use crate::results::fields;

const PROGRAM: &str = "rds-stress";

/// Returns this end's command as it was given. It is empty if the file does not have it.
pub(crate) fn command_line(start: &Start) -> String {
    if start.command_line.is_empty() { String::new() } else { shell::one_line(&as_given(start)) }
}

pub(crate) fn write(page: &mut TextPage, start: &Start) {
    if start.command_line.is_empty() && start.options.is_empty() {
        return;
    }
    page.heading("How to repeat it");
    if start.command_line.is_empty() {
        write_options(page, "The file does not have the command line. The options were:", start);
    } else if start.role == Role::Passive {
        write_command(page, &format!("At the passive end, {}:", start.local.address), &as_given(start));
        write_options(page, "The active end's command line is in its own results. It asked for:", start);
    } else if has_option(start, "--local", "--loc") {
        write_command(page, "This runs both ends on one host:", &active_command(start));
    } else {
        let tool = if start.peer.version.is_none() { ", where the C tool ran" } else { "" };
        let lead = format!("First start the passive end on {}{tool}:", start.peer.address);
        write_command(page, &lead, &passive_command(start));
        write_command(page, &format!("Then, on {}:", start.local.address), &active_command(start));
    }
}

fn write_command(page: &mut TextPage, lead: &str, words: &[String]) {
    page.paragraph(lead);
    page.gap();
    page.verbatim("  ", &shell::one_line(words));
}

fn write_options(page: &mut TextPage, lead: &str, start: &Start) {
    page.paragraph(lead);
    page.gap();
    page.hanging("  ", &fields::describe(start.options.iter().filter(|(_, value)| !value.is_null())));
}

fn as_given(start: &Start) -> Vec<String> {
    [PROGRAM.into()].into_iter().chain(start.command_line.iter().cloned()).collect()
}

/// Adds what chance or the environment chose.
fn active_command(start: &Start) -> Vec<String> {
    let mut words = as_given(start);
    if is_soft(start) && !has_option(start, "--transport", "--tran") {
        words.extend(["--transport", "soft"].map(String::from));
    }
    if start.test == "stress" && !has_option(start, "--seed", "--see") {
        words.extend(
            start.options.get("seed").into_iter().flat_map(|seed| ["--seed".into(), fields::show(seed)]),
        );
    }
    words
}

/// The passive end takes all else from the active end, so its own command line is not needed.
fn passive_command(start: &Start) -> Vec<String> {
    let mut words = Vec::from([PROGRAM, "-r", &start.peer.address].map(String::from));
    words.extend(control_port(start).into_iter().flat_map(|port| ["-p".into(), port]));
    words
}

/// The options of a verbs test lack the port, so only its command line can have it.
fn control_port(start: &Start) -> Option<String> {
    let given = start.command_line.iter().enumerate().find_map(|(at, word)| match word.as_str() {
        "-p" | "--port" => start.command_line.get(at + 1).cloned(),
        _ => word.strip_prefix("--port=").or(word.strip_prefix("-p")).map(String::from),
    });
    start.options.get("port").map(fields::show).or(given)
}

/// Whether the command line has an option, which may be cut down as far as `shortest`.
fn has_option(start: &Start, option: &str, shortest: &str) -> bool {
    let mut names = start.command_line.iter().filter_map(|word| word.split('=').next());
    names.any(|name| name.starts_with(shortest) && option.starts_with(name))
}
