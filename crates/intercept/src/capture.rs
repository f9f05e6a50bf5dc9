//! The folder that gets each image once, with a manifest.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use sass_common::{Sm, demangle, printable, write_atomically};
use serde::{Deserialize, Serialize};

use crate::{
    Error, Say,
    examination::Verdict,
    lines::{self, Lines},
    lock::lock,
};

const MANIFEST: &str = "manifest.jsonl";
const LONGEST_STEM: usize = 60;

pub struct Capture {
    folder: PathBuf,
    manifest: Lines,
    /// The hashes of the images that are there.
    stored: Mutex<HashSet<String>>,
    say: Say,
}

/// What the manifest says of an image.
#[derive(Clone, Serialize)]
pub struct Description<'a> {
    pub image: &'a str,
    /// Also the file's extension.
    pub kind: &'static str,
    /// The targets that were judged.
    pub sm: Vec<Sm>,
    pub kernels: Vec<&'a str>,
    pub verdict: Option<Verdict>,
    pub call: &'a str,
    pub pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<&'a str>,
    /// The image that the driver's linker made this one of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiled_from: Option<&'a str>,
}

#[derive(Serialize)]
struct Row<'a> {
    file: &'a str,
    size: usize,
    #[serde(flatten)]
    description: &'a Description<'a>,
}

#[derive(Deserialize)]
struct EarlierRow {
    #[serde(default)]
    version: u32,
    #[serde(default)]
    file: String,
    #[serde(default)]
    image: String,
}

impl Capture {
    /// Opens `folder`, to add to what earlier runs left there.
    pub fn open(folder: &Path, say: Say) -> Result<Self, Error> {
        fs::create_dir_all(folder).map_err(Error::at(folder))?;
        let path = folder.join(MANIFEST);
        let earlier = fs::read(&path).unwrap_or_default();
        let rows =
            earlier.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice::<EarlierRow>);
        let mut stored = HashSet::new();
        for row in rows {
            if row.version > lines::VERSION {
                let cause = format!("version {} is from a newer sass2mlir", row.version);
                return Err(Error::at(path)(io::Error::other(cause)));
            }
            if folder.join(row.file).is_file() {
                stored.insert(row.image);
            }
        }
        let manifest = Lines::open(&path, say)?;
        Ok(Self { folder: folder.to_owned(), manifest, stored: stored.into(), say })
    }

    /// Stores `bytes`, unless they are there already.
    pub fn store(&self, bytes: &[u8], description: &Description) {
        if !lock(&self.stored).insert(description.image.to_owned()) {
            return;
        }
        let file =
            format!("{}-{}.{}", stem(description), &description.image[..16], description.kind);
        let path = self.folder.join(&file);
        match write_atomically(&path, bytes) {
            Ok(()) => self.manifest.append(Row { file: &file, size: bytes.len(), description }),
            Err(cause) => {
                (self.say)(&printable(&format!("not captured: {}: {cause}", path.display())))
            }
        }
    }
}

/// The name of the image's file or else of its first kernel, in letters, digits and `_`.
fn stem(description: &Description) -> String {
    let file = description.path.and_then(|path| Path::new(path).file_stem()?.to_str());
    let kernel = description.kernels.first().map(|symbol| demangle(symbol));
    words_of(file.or(kernel.as_deref()).unwrap_or_default())
}

fn words_of(name: &str) -> String {
    let name = name.trim_start_matches("void ").replace("(anonymous namespace)", "");
    let qualified = name.split(['<', '(']).next().unwrap_or_default();
    let words = qualified.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("_");
    stem.truncate(LONGEST_STEM);
    if stem.is_empty() { "image".into() } else { stem }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_short_and_stay_in_the_folder() {
        assert_eq!(words_of("void at::(anonymous namespace)::fill<float>(int)"), "at_fill");
        assert_eq!(words_of("../../-x\x1b[2J"), "x_2J");
        assert_eq!(words_of("é/."), "image");
        assert_eq!(words_of(&"a".repeat(5000)).len(), LONGEST_STEM);
    }
}
