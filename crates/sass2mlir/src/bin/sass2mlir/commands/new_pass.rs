//! `sass2mlir new-pass`: a crate for a pass of one's own.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sass_common::{folder_of, printable};
use sass2mlir::Status;

use crate::terminal::{Stdout, is_quiet};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What configs will call the pass: lower-case letters, digits and dashes
    #[arg(value_parser = parse_name)]
    name: String,
    /// Make the crate in this folder [default: NAME]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

/// The crate's own files, in which `the-name` stands for the pass's.
const TEMPLATES: [(&str, &str); 5] = [
    (".gitignore", "/target/\n"),
    ("Cargo.toml", include_str!("new_pass/Cargo.toml.in")),
    ("config.toml", include_str!("new_pass/config.toml.in")),
    ("src/lib.rs", include_str!("new_pass/lib.rs.in")),
    ("sdk/Cargo.toml", include_str!("new_pass/sdk.toml.in")),
];

macro_rules! sdk {
    ($($path:literal),*) => {
        &[$((concat!("sdk/", $path), include_str!(concat!("../../../../../pass-sdk/", $path)))),*]
    };
}

/// A copy of the SDK, so that the crate builds offline and matches this release.
const SDK: &[(&str, &str)] = sdk!(
    "include/sass2mlir.h",
    "src/abi.rs",
    "src/access.rs",
    "src/arithmetic.rs",
    "src/computation.rs",
    "src/control.rs",
    "src/edit.rs",
    "src/export.rs",
    "src/function.rs",
    "src/host.rs",
    "src/ledger.rs",
    "src/lib.rs",
    "src/operand.rs",
    "src/options.rs",
    "src/probe.rs",
    "src/tool.rs"
);

fn parse_name(name: &str) -> Result<String, &'static str> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let is_name =
        name.starts_with(|it: char| it.is_ascii_lowercase()) && name.chars().all(is_allowed);
    is_name
        .then(|| name.to_owned())
        .ok_or("use lower-case letters, digits and dashes, a letter first")
}

pub fn run(args: Args) -> Result<Status> {
    let folder = args.output.unwrap_or_else(|| args.name.clone().into());
    let shown = printable(&folder.to_string_lossy()).into_owned();
    ensure!(fs::symlink_metadata(&folder).is_err(), "{shown}: it exists already");
    create(&folder, &args.name).context(shown.clone())?;
    if !is_quiet() {
        writeln!(Stdout, "Made the pass {} in {shown}. In that folder:", args.name)?;
        writeln!(Stdout, "  cargo build --release")?;
        writeln!(Stdout, "  sass2mlir apply FILE --passes target/release --config config.toml")?;
    }
    Ok(Status::Fine)
}

fn create(folder: &Path, name: &str) -> io::Result<()> {
    fs::create_dir_all(folder_of(folder))?;
    let draft = tempfile::Builder::new()
        .prefix(".sass2mlir-draft-")
        .permissions(Permissions::from_mode(0o777))
        .tempdir_in(folder_of(folder))?;
    let fill = |text: &str| {
        text.replace("the-name", name).replace("the-version", env!("CARGO_PKG_VERSION"))
    };
    let own = TEMPLATES.map(|(path, text)| (path, fill(text)));
    for (path, text) in own.into_iter().chain(SDK.iter().map(|&(path, text)| (path, text.into()))) {
        let path = draft.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(draft.path()))?;
        fs::write(path, text)?;
    }
    fs::rename(draft.path(), folder)
}
