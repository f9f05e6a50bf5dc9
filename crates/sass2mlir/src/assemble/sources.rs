//! Reads the functions of either format, and encodes each for its sections.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use sass_common::{Diagnostic, Source, printable};
use sass_ir::{Assembled, Assembly, Context, Digest, Format, Header, Module, Patch};

use super::{
    Error,
    target::{Identity, Section, Target},
};
use crate::{Result, Session, error::At, session};

const EXTENSIONS: [(&str, Format); 2] = [("sass", Format::Assembly), ("mlir", Format::Dialect)];
/// How an ELF file, a fatbin and a zip start.
const BINARIES: [[u8; 4]; 3] = [*b"\x7fELF", *b"\x50\xed\x55\xba", *b"PK\x03\x04"];

/// A function of a source.
pub struct Encoded<'a> {
    pub path: &'a Path,
    pub instructions: usize,
    /// The sections of the target that hold it, all with equal code. There is at least one.
    pub sections: Vec<Section<'a>>,
    /// One for each section, or none if the function is unchanged.
    pub edits: Vec<Edit<'a>>,
}

/// New code for a section.
pub struct Edit<'a> {
    pub path: &'a Path,
    pub section: Section<'a>,
    pub patch: Patch,
    /// The line of each instruction, where the source is assembly.
    pub lines: Vec<usize>,
}

/// `paths`, with each folder replaced by its sources. A folder with none stands for its own folders, of
/// which `harvest` makes one for each cubin of a library.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let in_folder = |folder: &Path| -> Result<Vec<_>> {
        let files = EXTENSIONS.iter().map(|(extension, _)| session::files_in(folder, extension));
        Ok(files.collect::<Result<Vec<_>>>()?.concat())
    };
    let mut all = Vec::new();
    for path in paths {
        let mut files =
            if path.is_dir() { in_folder(path)? } else { vec![session::resolve(path).into()] };
        if files.is_empty() {
            let entries = fs::read_dir(path).at(path.display())?.flatten().map(|it| it.path());
            for folder in entries.filter(|it| it.is_dir()) {
                files.extend(in_folder(&folder)?);
            }
            files.sort();
        }
        if files.is_empty() {
            return Err(crate::Error::EmptyFolder { extension: "sass or .mlir" }.at(path.display()));
        }
        all.extend(files);
    }
    Ok(all)
}

/// The functions of the file at `path`. Its name tells its format, or else its text does.
pub fn encode<'a>(
    session: &Session,
    path: &'a Path,
    target: &'a Target,
) -> Result<Vec<Encoded<'a>>> {
    let source = session.read_source(path).map_err(|error| match is_binary(path) {
        true => crate::Error::from(Error::Binary).at(path.display()),
        false => error,
    })?;
    let extension = path.extension().unwrap_or_default();
    let named = EXTENSIONS.into_iter().find(|it| extension.eq_ignore_ascii_case(it.0));
    let file = SourceFile { session, path, source: &source, target };
    match named.map(|it| it.1).or_else(|| Format::of(&source.text)) {
        Some(Format::Dialect | Format::UpstreamMlir) => file.dialect(),
        _ => file.assembly(),
    }
}

fn is_binary(path: &Path) -> bool {
    let mut magic = [0; 4];
    let mut read = || File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    path.is_file() && read().is_ok() && BINARIES.contains(&magic)
}

struct SourceFile<'a, 's> {
    session: &'s Session,
    path: &'a Path,
    source: &'s Source,
    target: &'a Target,
}

impl<'a> SourceFile<'a, '_> {
    fn assembly(&self) -> Result<Vec<Encoded<'a>>> {
        let assembly = Assembly::parse(self.source)?;
        let encode = |(index, header): (usize, &Header)| {
            let Header { ref name, sm, namesake, original, .. } = *header;
            self.function(Identity { name, sm, namesake, original }, |section| {
                let Assembled { patch, instructions, lines, unwritten, .. } =
                    assembly.lower(index, section.table, section.function)?;
                for (line, register) in unwritten {
                    let file = self.path.display();
                    self.session.warn(format_args!(
                        "{file}: line {line} reads {register}, which nothing writes"
                    ));
                }
                Ok((instructions, patch.map(|patch| (patch, lines))))
            })
        };
        let headers = assembly.headers();
        let all: Vec<_> = headers.par_iter().enumerate().with_max_len(1).map(encode).collect();
        let all = all.into_iter().collect::<Result<Vec<_>>>()?;
        headers.iter().zip(&all).for_each(|(header, it)| self.warn_of_other_original(header, it));
        Ok(all)
    }

    /// Warns if an edited text was printed from other code than the target has. The offset on each of
    /// its lines then names another instruction.
    fn warn_of_other_original(&self, header: &Header, encoded: &Encoded) {
        let Some(code) = encoded.edits.first().map(|edit| edit.section.function.code()) else {
            return;
        };
        let is_blank = code.iter().all(|&byte| byte == 0);
        if !is_blank && header.original.is_some_and(|original| original != Digest::of(code)) {
            self.session.warn(format_args!(
                "{}: {} was printed from other code than {} has, so its offsets may mislead; \
                 assemble it into the file that it came from",
                self.path.display(),
                printable(&header.name),
                self.target.name
            ));
        }
    }

    fn dialect(&self) -> Result<Vec<Encoded<'a>>> {
        let context = Context::current();
        let module = Module::parse(&context, self.session.catalog, self.source)?;
        let encode = |(index, function): (usize, &sass_ir::Function)| {
            let (name, sm, namesake) = (function.name(), function.sm(), function.namesake());
            let original = function.reference().ok().map(|code| Digest::of(&code));
            self.function(Identity { name, sm, namesake, original }, |section| {
                let explain = |error| module.explain(index, &error);
                let patch = function.lower(section.function).map_err(explain)?;
                function.ensure_fits(&patch, section.function).map_err(explain)?;
                Ok((patch.instructions(), Some((patch, Vec::new()))))
            })
        };
        module.functions().iter().enumerate().map(encode).collect()
    }

    /// `lower` gives the number of instructions, and any patch with its lines.
    fn function(
        &self,
        identity: Identity,
        lower: impl Fn(Section) -> Result<(usize, Option<(Patch, Vec<usize>)>), Diagnostic>,
    ) -> Result<Encoded<'a>> {
        let (path, sections) = (self.path, self.target.find(identity).at(self.path.display())?);
        let (mut instructions, mut edits) = (0, Vec::new());
        for &section in &sections {
            let lowered;
            (instructions, lowered) = lower(section)?;
            let is_edit = |(patch, _): &(Patch, _)| {
                patch.moves_code() || patch.code() != section.function.code()
            };
            let Some((patch, lines)) = lowered.filter(is_edit) else { break };
            edits.push(Edit { path, section, patch, lines });
        }
        Ok(Encoded { path, instructions, sections, edits })
    }
}
