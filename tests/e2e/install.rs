//! What `cargo install` needs of the repository. `packaging/test-install` does the real installs.

use std::path::{Path, PathBuf};

/// The manifests that `cargo install --git` finds. It searches every folder but hidden ones and `target`.
fn manifests(folder: &Path) -> Vec<PathBuf> {
    let within = |path: PathBuf| match &*path.file_name().unwrap().to_string_lossy() {
        "Cargo.toml" => vec![path.clone()],
        name if name.starts_with('.') || name == "target" || path.is_symlink() || !path.is_dir() => {
            Vec::new()
        }
        _ => manifests(&path),
    };
    folder.read_dir().unwrap().flat_map(|entry| within(entry.unwrap().path())).collect()
}

#[test]
fn installing_from_git_finds_one_package_with_a_program_and_so_needs_no_name() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let has_program = |manifest: &PathBuf| {
        ["src/main.rs", "src/bin", "examples"].iter().any(|path| manifest.with_file_name(path).exists())
            || std::fs::read_to_string(manifest).unwrap().contains("[[bin]]")
    };
    assert_eq!(Vec::from_iter(manifests(root).into_iter().filter(has_program)), [root.join("Cargo.toml")]);
}
