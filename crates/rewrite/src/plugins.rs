//! The passes that a config can name: those in a folder of plugins, and those linked in.

use std::{collections::BTreeMap, fmt, fs, path::Path};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use sass_common::printable;
use sass_pass_sdk::{abi, descriptor};

use crate::Error;

const LINKED: &[abi::Pass] = &[
    descriptor::<sass_pass_blacklist::Blacklist>(),
    descriptor::<sass_pass_bounds::Bounds>(),
    descriptor::<sass_pass_call::Call>(),
    descriptor::<sass_pass_count::Count>(),
    descriptor::<sass_pass_nans::Nans>(),
    descriptor::<sass_pass_pad::Pad>(),
    descriptor::<sass_pass_races::Races>(),
    descriptor::<sass_pass_replace::Replace>(),
    descriptor::<sass_pass_reschedule::Reschedule>(),
];

/// Passes by name. A plugin takes the place of a linked pass of its name.
pub struct Plugins {
    pub passes: BTreeMap<String, abi::Pass>,
    /// Of the plugins' files.
    pub hasher: blake3::Hasher,
}

impl Plugins {
    pub fn load(folder: Option<&Path>) -> Result<Self, Error> {
        let mut plugins = Self { passes: BTreeMap::new(), hasher: blake3::Hasher::new() };
        if let Some(folder) = folder {
            let entries =
                fs::read_dir(folder).and_then(|it| it.map(|entry| Ok(entry?.path())).collect());
            let mut paths: Vec<_> = entries.map_err(|cause| error(folder, cause))?;
            paths.retain(|path: &std::path::PathBuf| path.extension().is_some_and(|it| it == "so"));
            paths.sort();
            paths.iter().try_for_each(|path| plugins.add(path))?;
        }
        for &pass in LINKED {
            plugins.passes.entry(name_of(&pass)).or_insert(pass);
        }
        Ok(plugins)
    }

    fn add(&mut self, path: &Path) -> Result<(), Error> {
        if !path.is_file() {
            return Err(error(path, "it is not a regular file"));
        }
        self.hasher
            .update(blake3::hash(&fs::read(path).map_err(|cause| error(path, cause))?).as_bytes());
        let pass = open(path).map_err(|cause| error(path, cause))?;
        let name = name_of(&pass);
        match self.passes.insert(name.clone(), pass) {
            None => Ok(()),
            Some(_) => Err(error(path, format_args!("another plugin here is named {name} too"))),
        }
    }
}

fn open(path: &Path) -> Result<abi::Pass, String> {
    // SAFETY: a plugin is code that the user asked us to run, and is trusted to keep to the ABI. It
    // is never unloaded, so its pass stays valid. The version is read before anything else.
    unsafe {
        let library = Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).map_err(|cause| {
            let prefix = format!("{}: ", path.display());
            cause.to_string().trim_start_matches(&prefix).to_owned()
        })?;
        let library = Box::leak(Box::new(library));
        let entry =
            library.get::<unsafe extern "C" fn() -> *const abi::Pass>(abi::ENTRY_POINT.as_bytes());
        let pass =
            entry.map_err(|_| format!("it is no pass: it does not export {}", abi::ENTRY_POINT))?();
        match pass.cast::<u32>().as_ref() {
            Some(&abi::VERSION) if (*pass).run.is_some() => Ok(*pass),
            Some(&abi::VERSION) | None => Err("its pass has no run function".into()),
            Some(version) => Err(format!(
                "it was built for version {version} of the pass ABI, and this release has version {}",
                abi::VERSION
            )),
        }
    }
}

fn name_of(pass: &abi::Pass) -> String {
    // SAFETY: a pass's name lasts as long as its library, which is never unloaded.
    unsafe { pass.name.copied() }
}

fn error(path: &Path, cause: impl fmt::Display) -> Error {
    let [path, cause] =
        [path.display().to_string(), cause.to_string()].map(|it| printable(&it).into());
    Error::Plugin { path, cause }
}
