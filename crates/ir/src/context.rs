//! An MLIR context with the dialect loaded, and what it has interned.

use std::{
    cell::{Cell, RefCell},
    fmt,
    rc::Rc,
};

use melior::{
    diagnostic::DiagnosticSeverity,
    ir::{
        Attribute, AttributeLike, Location,
        attribute::{ArrayAttribute, DenseI64ArrayAttribute, StringAttribute},
        operation::OperationLike,
    },
};
use mlir_sys::MlirAttribute;
use rustc_hash::FxHashMap;
use sass_common::ByteOffset;
use sass_cubin::SourceLocation;
use sass_dialect::{read_modifier, write_modifier};
use sass_isa::{Register, Unprinted};
use smallvec::SmallVec;

use crate::{
    Cause, Result,
    mlir::{self, ABSENT, Key, Op, OpName, OperandAttributes, Parts},
    skeleton::{Kind, Run, Runs, Shape, Skeleton, Spelling},
};

/// MLIR never frees what it interns, so a thread starts afresh after this many instructions.
const INSTRUCTIONS_PER_CONTEXT: usize = 1 << 19;

thread_local!(static CURRENT: RefCell<Option<Rc<Context>>> = const { RefCell::new(None) });

/// Owns what functions share. Functions borrow it, and stay on its thread.
pub struct Context {
    pub(crate) mlir: melior::Context,
    complaint: Rc<RefCell<Option<Complaint>>>,
    instructions: Cell<usize>,
    caches: RefCell<Caches>,
}

/// An error that MLIR reported.
pub(crate) struct Complaint {
    pub message: String,
    /// The line and column in the parsed text, where the location is one.
    pub position: Option<(usize, usize)>,
}

/// Interning an attribute costs several times as much as making the op that holds it.
#[derive(Default)]
struct Caches {
    key: Vec<u64>,
    parts: FxHashMap<Box<[u64]>, Parts>,
    defs: FxHashMap<Runs, MlirAttribute>,
    offsets: Vec<MlirAttribute>,
    registers: FxHashMap<Register, MlirAttribute>,
    // These two are filled only by reading attributes, so the lowering sees nothing that the IR
    // does not hold.
    skeletons: FxHashMap<(OpName, OperandAttributes, [usize; 2]), Rc<Skeleton>>,
    runs: FxHashMap<usize, Rc<[Run]>>,
}

impl Context {
    /// This thread's context. Ask again for each function, so that memory stays bounded.
    pub fn current() -> Rc<Self> {
        CURRENT.with_borrow_mut(|current| {
            current.take_if(|context| context.instructions.get() > INSTRUCTIONS_PER_CONTEXT);
            current.get_or_insert_with(|| Rc::new(Self::new())).clone()
        })
    }

    fn new() -> Self {
        let mlir = melior::Context::new_with_threading(false);
        mlir::register_type(&mlir, sass_isa::RegisterFile::General);
        let complaint = Rc::<RefCell<Option<Complaint>>>::default();
        let first = complaint.clone();
        mlir.attach_diagnostic_handler(move |diagnostic| {
            if matches!(diagnostic.severity(), DiagnosticSeverity::Error) {
                let position = position_in_text(diagnostic.location());
                let message = format!("{}", Lossy(&diagnostic));
                first.borrow_mut().get_or_insert(Complaint { message, position });
            }
            true
        });
        Self { mlir, complaint, instructions: Cell::new(0), caches: RefCell::default() }
    }

    /// Counts `instructions` towards [`INSTRUCTIONS_PER_CONTEXT`].
    pub(crate) fn charge(&self, instructions: usize) {
        self.instructions.set(self.instructions.get() + instructions + 1);
    }

    /// The first error that MLIR has reported since this was last asked.
    pub(crate) fn complaint(&self) -> Complaint {
        let unexplained = || Complaint { message: "MLIR rejects this".into(), position: None };
        self.complaint.take().unwrap_or_else(unexplained)
    }

    pub(crate) fn add_row(&self, kind: Kind) -> OpName {
        mlir::add_row(&self.mlir, &kind.op_name(), kind.is_terminator())
    }

    pub(crate) fn string(&self, text: &str) -> Attribute<'_> {
        StringAttribute::new(&self.mlir, text).into()
    }

    /// The properties of an op of this shape.
    pub(crate) fn parts(&self, shape: &Shape) -> Parts {
        let Caches { key, parts, .. } = &mut *self.caches.borrow_mut();
        key.clear();
        shape.write_key(key);
        if let Some(&known) = parts.get(key.as_slice()) {
            return known;
        }
        *parts.entry(key.as_slice().into()).or_insert(self.intern(&shape.spell()))
    }

    /// The properties of an op that is spelt so, with no results and no control.
    pub(crate) fn intern(&self, spelling: &Spelling) -> Parts {
        let Spelling { kind, modifiers, operands, unprinted } = spelling;
        let mods: Vec<_> = modifiers.iter().map(|it| self.string(&write_modifier(it))).collect();
        let fields = unprinted.iter().flat_map(|it| [it.first_bit.into(), it.value.cast_signed()]);
        let fields: Vec<i64> = fields.collect();
        let mut parts = Parts {
            name: self.add_row(*kind),
            mods: ABSENT,
            operands: mlir::intern_operands(&self.mlir, operands),
            unprinted: ABSENT,
            defs: ABSENT,
            control: -1,
        };
        if !mods.is_empty() {
            parts.mods = ArrayAttribute::new(&self.mlir, &mods).to_raw();
        }
        if !fields.is_empty() {
            parts.unprinted = DenseI64ArrayAttribute::new(&self.mlir, &fields).to_raw();
        }
        parts
    }

    pub(crate) fn defs(&self, runs: &[Run]) -> MlirAttribute {
        if runs.is_empty() {
            return ABSENT;
        }
        let defs = &mut self.caches.borrow_mut().defs;
        if let Some(&known) = defs.get(runs) {
            return known;
        }
        let packed: SmallVec<[i32; 4]> = runs.iter().map(|run| run.pack()).collect();
        *defs.entry(runs.into()).or_insert(mlir::intern_defs(&self.mlir, &packed))
    }

    /// What the attributes of `op` spell.
    pub(crate) fn skeleton(&self, op: Op, parts: &Parts) -> Result<Rc<Skeleton>> {
        let key = (parts.name, parts.operands, [parts.mods.key(), parts.unprinted.key()]);
        let skeletons = &mut self.caches.borrow_mut().skeletons;
        if let Some(known) = skeletons.get(&key) {
            return Ok(known.clone());
        }
        let skeleton = Rc::new(Skeleton::read(&spelling_of(op, parts)?)?);
        Ok(skeletons.entry(key).or_insert(skeleton).clone())
    }

    pub(crate) fn runs(&self, parts: &Parts) -> Rc<[Run]> {
        let read = || mlir::packed_runs(parts).iter().copied().map(Run::unpack).collect();
        self.caches.borrow_mut().runs.entry(parts.defs.key()).or_insert_with(read).clone()
    }

    /// The location of the instruction at `offset`: `"0x0010"`, around its source line if any.
    pub(crate) fn location(
        &self,
        offset: ByteOffset,
        line: Option<SourceLocation>,
    ) -> Location<'_> {
        let named = |child| Location::name(&self.mlir, &offset.to_string(), child);
        if let Some(SourceLocation { file, line }) = line {
            return named(Location::new(&self.mlir, file, line as usize, 0));
        }
        let offsets = &mut self.caches.borrow_mut().offsets;
        if offsets.len() <= offset.index() {
            offsets.resize(offset.index() + 1, ABSENT);
        }
        let known = &mut offsets[offset.index()];
        let location = mlir::attribute(*known).map(Location::from_attribute);
        location.unwrap_or_else(|| {
            let location = named(Location::unknown(&self.mlir));
            *known = location.to_attribute().to_raw();
            location
        })
    }

    /// The location of a block argument, which tells the reader its register.
    pub(crate) fn register_location(&self, register: Register) -> Location<'_> {
        let unknown = Location::unknown(&self.mlir);
        let new =
            || Location::name(&self.mlir, &register.to_string(), unknown).to_attribute().to_raw();
        let raw = *self.caches.borrow_mut().registers.entry(register).or_insert_with(new);
        mlir::attribute(raw).map_or(unknown, Location::from_attribute)
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}

/// Displays what there is of a message, where melior gives up on bytes that are not UTF-8.
struct Lossy<'a, T>(&'a T);

impl<T: fmt::Display> fmt::Display for Lossy<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f).or_else(|_| f.write_str("unreadable text"))
    }
}

/// An op that is parsed with no location of its own is given its place in the text.
pub(crate) fn position_in_text(at: Location) -> Option<(usize, usize)> {
    at.is_file_line_col_range()
        .then(|| (at.file_line_col_range_start_line(), at.file_line_col_range_start_column()))
}

fn spelling_of(op: Op, parts: &Parts) -> Result<Spelling> {
    let name = mlir::identifier(op.name());
    let kind = Kind::of_op(&name).ok_or(Cause::NoInstruction)?;
    let mut spelling = Spelling { operands: mlir::operands(parts), ..Spelling::of(kind) };
    if let Some(Ok(mods)) = mlir::attribute(parts.mods).map(ArrayAttribute::try_from) {
        let elements = (0..mods.len()).filter_map(|index| mods.element(index).ok());
        spelling.modifiers =
            elements.filter_map(mlir::string).map(|it| read_modifier(&it).into()).collect();
    }
    if let Some(Ok(fields)) = mlir::attribute(parts.unprinted).map(DenseI64ArrayAttribute::try_from)
    {
        let field = |index| {
            let first_bit = fields.element(2 * index).ok()?.try_into().ok()?;
            Some(Unprinted {
                first_bit,
                value: fields.element(2 * index + 1).ok()?.cast_unsigned(),
            })
        };
        let all: Option<_> = (0..fields.len() / 2).map(field).collect();
        spelling.unprinted = all.ok_or(Cause::UnprintedOutsideWord)?;
    }
    Ok(spelling)
}
