//! Imports point down the list of modules on the architecture page.

use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder of each crate's sources. The first crate builds on the second.
const CRATES: [&str; 2] = ["src", "core/src"];

/// The modules in the table under "In `FOLDER/`", from the top down.
fn stated_order(folder: &str) -> Vec<String> {
    let page = std::fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with(&format!("| In `{folder}/`"))).skip(2);
    rows.map_while(|row| Some(row.strip_prefix("| `")?.split('`').next()?.to_owned())).collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The top-level modules that `code` names through `crate::`, also inside braces.
fn imports(code: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut starts) = (0, vec![0]);
        for (at, character) in path.char_indices().filter(|_| path.starts_with('{')) {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => starts.push(at + 1),
                _ => {}
            }
        }
        let names = starts.into_iter().map(|start| path[start..].trim_start());
        found.extend(names.filter_map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()));
    }
    found.retain(|name| !name.is_empty());
    found
}

#[test]
fn the_scanner_sees_plain_grouped_and_inline_paths() {
    let code = "use crate::a::B; use crate::{c, d::{E, f},\n g}; fn h() { crate::i::j() }";
    assert_eq!(imports(code), ["a", "c", "d", "g", "i"]);
}

#[test]
fn the_architecture_page_lists_every_module() {
    for folder in CRATES {
        let library = std::fs::read_to_string(root().join(folder).join("lib.rs")).unwrap();
        let declared = library.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'));
        let mut stated = stated_order(folder);
        stated.sort();
        assert_eq!(stated, Vec::from_iter(declared));
    }
}

#[test]
fn no_module_imports_one_above_it_and_only_cli_uses_clap() {
    let wrong = CRATES.map(wrong_imports).concat();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn wrong_imports(folder: &str) -> Vec<String> {
    let (order, folder) = (stated_order(folder), root().join(folder));
    let mut wrong = Vec::new();
    for (level, module) in order.iter().enumerate() {
        for path in sources(&folder.join(module)) {
            let code = std::fs::read_to_string(&path).unwrap();
            let upward =
                imports(&code).into_iter().filter(|name| order[..level].iter().any(|above| above == name));
            let clap = (module != "cli" && code.contains("clap::")).then_some("clap");
            // This path would leave a top-level module without naming `crate`.
            let depth =
                path.strip_prefix(&folder).unwrap().iter().count() - usize::from(path.ends_with("mod.rs"));
            let escape = code.contains(&format!("\nuse {}", "super::".repeat(depth))).then_some("super");
            wrong.extend(
                upward.chain(clap).chain(escape).map(|name| format!("{} uses {name}", path.display())),
            );
        }
    }
    wrong
}
