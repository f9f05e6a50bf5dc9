//! Encodes `.sass` and `.mlir` files into a copy of a cubin, or of a file that holds cubins.

mod sources;
mod target;

use std::{collections::BTreeMap, path::PathBuf};

use rayon::prelude::*;
use sass_common::{ByteOffset, Sm, counted, printable};
use sass_container::Removed;
use sass_cubin::{Cubin, Editor, Function};
use sass_ir::Repairs;
use sass_rewrite::{NewHazards, new_hazards};

use self::{
    sources::{Edit, Encoded},
    target::Target,
};
use crate::{
    Inputs, Result, Session, Status,
    copy::{self, PatchedCopy},
    error::At,
};

/// What is encoded, and where to.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Functions as `disasm --format asm` or `harvest` writes them, or folders of them.
    pub sources: Vec<PathBuf>,
    /// The cubin that has a section for each of them, or a fatbin, executable, library or wheel.
    pub into: PathBuf,
    /// The patched copy.
    pub output: PathBuf,
    /// Writes the code even if an edit adds scheduling hazards.
    pub allow_hazards: bool,
    /// How many bytes `into` may unpack to, in place of the default.
    pub max_unpacked: Option<u64>,
}

/// What was encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The functions.
    pub functions: usize,
    /// Their instructions.
    pub instructions: usize,
    /// The sections whose code has changed. Equal copies of a function count one each.
    pub changed: usize,
    /// The compiler's control bits that the back end had to change because of the edits.
    pub repairs: Repairs,
    /// The functions that now take more registers.
    pub grown: Vec<Growth>,
    /// The images that are left out of the copy, since they would bring a changed function back.
    pub removed: Vec<Removed>,
    /// It is incomplete where the copy may still hold a changed function as it was.
    pub status: Status,
}

/// A function whose threads take more registers after an edit, so that fewer of them may fit a GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Growth {
    /// Its symbol.
    pub function: String,
    /// Its old count.
    pub before: u32,
    /// Its new one.
    pub after: u32,
}

/// Why the functions cannot go into the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message says what it is")]
pub enum Error {
    #[error("{function} is in {} too", first.display())]
    Repeated { function: String, first: PathBuf },
    #[error(
        "equal copies of {function} are edited in two ways, here and in {}; \
         edit one, and all follow", first.display()
    )]
    Conflicting { function: String, first: PathBuf },
    /// No one section of the cubin is the function's.
    #[error("{cubin} {has}")]
    NoSection { cubin: String, has: String },
    #[error(
        "{} hold different functions named {function}, and this text came from none of them; \
         print it again from that file. The first two are {} and {}",
        counted(places.len(), "cubin"), places[0], places[1]
    )]
    Namesakes { function: String, places: Vec<String> },
    #[error("{function} is for {sm}, and {cubin} for {target}")]
    OtherTarget { function: String, sm: Sm, cubin: String, target: Sm },
    #[error(
        "this is a binary file, which goes after --into; `sass2mlir disasm --format asm` prints its code"
    )]
    Binary,
    #[error(transparent)]
    Refused(sass_cubin::Refusal),
    #[error("{output} is not written, since the edit adds {}; restore the stalls and waits, leave the control out to have it made, or pass --allow-hazards", counted(*added, "hazard"))]
    Hazards { output: String, added: usize },
}

/// Writes the patched copy, whole or not at all. Each new hazard is a warning.
pub fn assemble(session: &Session, options: &Options) -> Result<Tally> {
    let paths = sources::expand(&options.sources)?;
    paths.iter().for_each(|path| session.protect(path));
    let copy = PatchedCopy::prepare(session, &options.into, &options.output)?;
    let inputs = Inputs { max_unpacked: options.max_unpacked, ..Inputs::new([&options.into]) };
    let target = Target::survey(session, &inputs, &options.into)?;

    let encode = |path| sources::encode(session, path, &target);
    let files: Vec<_> =
        paths.par_iter().map(PathBuf::as_path).with_max_len(1).map(encode).collect();
    let functions: Vec<_> =
        files.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let edits = choose_edits(&functions)?;
    let (mut added, mut grown) = (0, Vec::new());
    for edits in edits.chunk_by(|a, b| a.section.cubin == b.section.cubin) {
        added += patch_cubin(session, edits, &copy, &mut grown)?;
    }
    if added > 0 && !options.allow_hazards {
        return Err(Error::Hazards { output: options.output.display().to_string(), added }.into());
    }
    let patched = copy.write(inputs.walk()?.limits)?;
    let unread = copy::unread_warning(&patched).inspect(|warning| session.warn(warning));
    Ok(Tally {
        functions: functions.len(),
        instructions: functions.iter().map(|it| it.instructions).sum(),
        changed: edits.len(),
        repairs: edits.iter().map(|edit| edit.patch.repairs()).sum(),
        grown,
        removed: patched.removed,
        status: if unread.is_some() { Status::Incomplete } else { Status::Fine },
    })
}

/// One edit for each section that changes, in the order of the file.
///
/// A library may hold equal copies of a function, and its listing then has one text for each. An edit
/// to any of those texts goes to all copies, so two different edits conflict.
fn choose_edits<'a>(functions: &'a [Encoded<'a>]) -> Result<Vec<&'a Edit<'a>>> {
    let (mut claims, mut edits) = (BTreeMap::new(), BTreeMap::new());
    for Encoded { path, sections, edits: own, .. } in functions {
        let function = || printable(sections[0].function.name()).into_owned();
        let (first, count) = claims.entry(sections[0].key()).or_insert((*path, 0));
        *count += 1;
        if *count > sections.len() {
            return Err(Error::Repeated { function: function(), first: first.to_path_buf() })
                .at(path.display());
        }
        for edit in own {
            let first: &Edit = edits.entry(edit.section.key()).or_insert(edit);
            if first.patch.code() != edit.patch.code() {
                let first = first.path.into();
                return Err(Error::Conflicting { function: function(), first }).at(path.display());
            }
        }
    }
    Ok(edits.into_values().collect())
}

/// Puts the cubin that has all `edits` in `copy`. Warns of each hazard that the originals are not known to
/// have had, and counts those that the edits are known to have added.
fn patch_cubin(
    session: &Session,
    edits: &[&Edit],
    copy: &PatchedCopy,
    grown: &mut Vec<Growth>,
) -> Result<usize> {
    let first = edits[0].section;
    let mut editor = Editor::new(first.function.cubin());
    for Edit { path, section, patch, .. } in edits {
        let place = format!("{}: {}", path.display(), printable(section.function.name()));
        patch.store(&mut editor, section.function).map_err(Error::Refused).at(place)?;
    }
    let image = editor.finish();
    let patched = Cubin::parse(&image).at(edits[0].path.display())?;
    let check =
        |edit: &&Edit| new_hazards(first.table, edit.section.function, &edit.patch, &patched);
    let checked: Vec<_> = edits.par_iter().with_max_len(1).map(check).collect();
    let growth = |(old, new): (Function, Function)| {
        let (before, after) = (old.register_count()?, new.register_count()?);
        (after > before).then(|| Growth { function: old.name().into(), before, after })
    };
    grown.extend(first.function.cubin().functions().zip(patched.functions()).filter_map(growth));
    copy.replace(first.image, &image)?;
    Ok(edits.iter().zip(checked).map(|(edit, hazards)| report(session, edit, hazards)).sum())
}

fn report(session: &Session, edit: &Edit, new: NewHazards) -> usize {
    let name = printable(edit.section.function.name());
    let line = |offset: ByteOffset| edit.lines.get(offset.index());
    for hazard in &new.hazards {
        let place = |offset| line(offset).map_or(format!("{offset}"), |it| format!("line {it}"));
        match line(hazard.later) {
            Some(_) => {
                session.warn(format_args!("{}: {}", edit.path.display(), hazard.describe(&place)))
            }
            None => session.warn(format_args!("{name}: {hazard}")),
        }
    }
    if new.is_original_unreadable {
        session.warn(format_args!(
            "{name}: the target holds no readable original, so nothing tells whether an edit has \
             added hazards"
        ));
        return 0;
    }
    new.hazards.len()
}
