//! Where the `.mlir` files of a cubin's functions go.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use sass_common::{Source, write_sealed};
use sass_container::Image;
use sass_cubin::Cubin;
use sass_ir::{Context, Module};
use sass_isa::{Catalog, Word};

use crate::about;

/// With a hash and the longest extension, this stays well within any file system's 255 bytes.
const LONGEST_STEM: usize = 160;

/// A file name for each function of one cubin, safe and unique whatever its symbol is.
pub struct Files {
    folder: PathBuf,
    stems: Vec<String>,
}

impl Files {
    /// A cubin that is the only one of `inputs` has `output` to itself; others get a folder each.
    pub fn new(output: &Path, inputs: &[PathBuf], image: &Image, cubin: &Cubin) -> Self {
        let location = &image.location;
        let is_alone = location.steps().is_empty() && inputs == [location.file()];
        let file = location.file().file_name().unwrap_or_default().to_string_lossy();
        let own = format!("{}.{}-{}", sanitize(&file), cubin.sm(), digest(&location.to_string()));
        let folder = if is_alone { output.to_owned() } else { output.join(own) };
        Self { folder, stems: stems(cubin.functions().map(|function| function.name())) }
    }

    pub fn path(&self, function: usize, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.stems[function]))
    }

    pub fn write(&self, function: usize, extension: &str, text: &[u8]) -> io::Result<()> {
        let path = self.path(function, extension);
        let written = match write_sealed(&path, text, is_unedited) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(&self.folder)
                    .and_then(|()| write_sealed(&path, text, is_unedited))
            }
            first => first,
        };
        written.map_err(|error| about(&path, &error))
    }
}

/// Whether a file with no checksum is still as it was harvested: it is just what its function
/// prints as, so it holds no comment or name of the user's, and it encodes to its own reference.
fn is_unedited(text: &[u8]) -> bool {
    let Ok(source) = Source::decode("", text) else { return false };
    let context = Context::current();
    let Ok(module) = Module::parse(&context, Catalog::builtin(), &source) else { return false };
    let [function] = module.functions() else { return false };
    let code = function.encode().map(|words| words.into_iter().flat_map(Word::to_bytes).collect());
    function.to_text() == text && code.is_ok_and(|code| function.reference() == Ok(code))
}

/// A symbol that is safe and unique is its own stem. Any other gets a `-` and a hash, and since
/// [`sanitize`] lets no `-` through, the two kinds cannot collide.
fn stems<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    let stem = |(index, name): (usize, &'a str)| match (sanitize(name), seen.insert(name)) {
        (stem, true) if stem == name && !stem.is_empty() => stem,
        (stem, true) => format!("{stem}_-{}", digest(name)),
        (stem, false) => format!("{stem}_-{}-{index}", digest(name)),
    };
    names.enumerate().map(stem).collect()
}

fn sanitize(name: &str) -> String {
    let sanitize = |(index, letter): (usize, char)| match letter {
        '.' if index > 0 => letter,
        _ if letter.is_ascii_alphanumeric() => letter,
        _ => '_',
    };
    name.chars().enumerate().map(sanitize).take(LONGEST_STEM).collect()
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_symbol_gets_a_file_of_its_own_inside_the_folder() {
        let long = "x".repeat(5000);
        let names = ["scramble", "scramble", "../up", "_./up", "..", "", "-rf", &long, &long[1..]];
        let stems = stems(names.into_iter());
        assert_eq!(stems[0], "scramble");
        assert_eq!(stems.iter().collect::<HashSet<_>>().len(), names.len());
        for stem in stems {
            assert!(
                !stem.contains('/') && !stem.starts_with(['.', '-']) && stem.len() < 200,
                "{stem}"
            );
        }
    }
}
