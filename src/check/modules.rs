//! Whether each RDS module is loaded and, if not, what prevents it. Only files are read.

use std::path::Path;

use nix::sys::utsname::{UtsName, uname};
use serde::Serialize;

use crate::failure::Failure;

const NAMES: [&str; 3] = ["rds", "rds_tcp", "rds_rdma"];
const MODPROBE_FOLDERS: [&str; 4] =
    ["etc/modprobe.d", "run/modprobe.d", "usr/lib/modprobe.d", "lib/modprobe.d"];

#[derive(Debug, Serialize)]
pub(crate) struct Module {
    pub name: &'static str,
    pub state: ModuleState,
    /// The file that makes it [`ModuleState::Disabled`].
    pub disabled_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ModuleState {
    /// A module that is built in counts as loaded.
    Loaded,
    /// This is also the state if the kernel's list of modules cannot be read, as in a container.
    NotLoaded,
    NotInstalled,
    /// modprobe has been told to do nothing instead, as hardening guides advise for RDS.
    Disabled,
}

/// Reads the file system under `root`, for the kernel of that `release`.
pub(crate) fn survey(root: &Path, release: &str) -> Vec<Module> {
    let installed = module_list(root, release, "modules.dep");
    let module = |name: &'static str| {
        let mut disabled_by = None;
        let state = if is_loaded(root, release, name) {
            ModuleState::Loaded
        } else if !installed.iter().all(|list| is_listed(list, name)) {
            ModuleState::NotInstalled
        } else {
            disabled_by = disabling_file(root, name);
            if disabled_by.is_some() { ModuleState::Disabled } else { ModuleState::NotLoaded }
        };
        Module { name, state, disabled_by }
    };
    NAMES.map(module).into()
}

pub(crate) fn is_in_kernel(name: &str) -> bool {
    let is_in = |system: UtsName| is_loaded(Path::new("/"), &system.release().to_string_lossy(), name);
    uname().is_ok_and(is_in)
}

fn is_loaded(root: &Path, release: &str, name: &str) -> bool {
    root.join("sys/module").join(name).exists()
        || module_list(root, release, "modules.builtin").is_some_and(|list| is_listed(&list, name))
}

fn module_list(root: &Path, release: &str, file: &str) -> Option<String> {
    std::fs::read_to_string(root.join("lib/modules").join(release).join(file)).ok()
}

fn is_listed(list: &str, name: &str) -> bool {
    list.contains(&format!("/{name}.ko"))
}

/// A `blacklist` line does not count: it only stops loading by alias.
fn disabling_file(root: &Path, name: &str) -> Option<String> {
    let disables = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["install", module, command, ..] => {
            module.replace('-', "_") == name && matches!(command.rsplit('/').next(), Some("true" | "false"))
        }
        _ => false,
    };
    let folders = MODPROBE_FOLDERS.iter().filter_map(|folder| std::fs::read_dir(root.join(folder)).ok());
    folders
        .flat_map(|entries| entries.flatten().map(|entry| entry.path()))
        .filter(|path| path.extension().is_some_and(|extension| extension == "conf"))
        .find(|path| std::fs::read_to_string(path).is_ok_and(|text| text.lines().any(disables)))
        .map(|path| path.display().to_string())
}

impl Module {
    /// Why `modprobe` alone would not load it.
    fn obstacle(&self) -> Option<Failure> {
        let name = self.name;
        if let Some(file) = &self.disabled_by {
            let cause = format!("{file} disables the {name} module");
            return Some(Failure::new(cause).cure("remove its 'install' line"));
        }
        let missing = Failure::new(format!("this kernel has no {name} module"));
        let cure = "install its extra modules, or boot a kernel with RDS";
        (self.state == ModuleState::NotInstalled).then(|| missing.cure(cure))
    }
}

pub(crate) fn why_no_rds(modules: &[Module]) -> Failure {
    modules.first().and_then(Module::obstacle).unwrap_or_else(|| {
        Failure::new("the rds module is not loaded")
            .cure("run 'modprobe rds_tcp', or 'modprobe rds_rdma' for an RDMA device")
    })
}

/// Why the transport that suits this host cannot be loaded. The verdict covers the rds module itself.
pub(crate) fn advice(modules: &[Module], rdma_devices: &[String]) -> Option<Failure> {
    let [rds, tcp, rdma] = modules else { return None };
    let wanted = if rdma_devices.is_empty() { tcp } else { rdma };
    wanted.obstacle().filter(|_| rds.obstacle().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    const INSTALLED: (&str, &str) = (
        "lib/modules/6.1/modules.dep",
        "kernel/net/rds/rds.ko.xz:\nkernel/net/rds/rds_tcp.ko.xz: kernel/net/rds/rds.ko.xz\n",
    );

    fn among(files: &[(&str, &str)]) -> Vec<Module> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        survey(root.path(), "6.1")
    }

    fn states(modules: &[Module]) -> Vec<ModuleState> {
        modules.iter().map(|module| module.state).collect()
    }

    #[test]
    fn loaded_installed_and_absent_modules_are_told_apart() {
        for loaded in [("sys/module/rds/refcnt", "0"), ("lib/modules/6.1/modules.builtin", "net/rds/rds.ko")]
        {
            let modules = among(&[INSTALLED, loaded]);
            assert_eq!(
                states(&modules),
                [ModuleState::Loaded, ModuleState::NotLoaded, ModuleState::NotInstalled]
            );
            assert_eq!(advice(&modules, &[]), None);
            assert!(advice(&modules, &["mlx5_0".into()]).unwrap().cause.contains("no rds_rdma module"));
        }
    }

    #[test]
    fn nothing_is_called_absent_without_a_list_of_modules() {
        let modules = among(&[]);
        assert_eq!(states(&modules), [ModuleState::NotLoaded; 3]);
        assert!(why_no_rds(&modules).to_string().contains("modprobe rds_tcp"));
    }

    #[test]
    fn the_file_that_disables_a_module_is_named() {
        let modules = among(&[INSTALLED, ("etc/modprobe.d/cis.conf", "install\trds  /bin/true\n")]);
        assert_eq!(modules[0].state, ModuleState::Disabled);
        assert!(why_no_rds(&modules).to_string().contains("etc/modprobe.d/cis.conf disables the rds module"));
    }

    #[test]
    fn comments_blacklists_wrappers_and_backups_disable_nothing() {
        let harmless = "# install rds /bin/true\nblacklist rds\ninstall rds /sbin/modprobe -i rds\n";
        let backup = ("etc/modprobe.d/rds.conf.orig", "install rds /bin/false\n");
        let modules = among(&[INSTALLED, ("etc/modprobe.d/rds.conf", harmless), backup]);
        assert_eq!(modules[0].state, ModuleState::NotLoaded);
    }
}
