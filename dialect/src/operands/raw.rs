//! Carries [`Operands`] to and from `Operands.cpp`, which makes attributes of them.

use std::{borrow::Cow, ffi::c_void, ptr, slice};

use mlir_sys::{MlirContext, MlirStringCallback, MlirStringRef};
use sass_isa::{Float, FloatFormat, Joint, Symbol, Value, Word};

use super::{Atom, Operands, Term};
use crate::syntax;

/// The attributes `guard`, `sources`, `implicit` and `kept` of an op, each of which may be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct OperandAttributes([*const c_void; 4]);

/// Where a term stands: in the sources, after one of the four [`Joint`]s, or apart from them.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Position {
    Comma,
    Space,
    Plus,
    Bracket,
    Guard,
    Implicit,
    Kept,
}

#[derive(Clone, Copy)]
#[repr(u8)]
enum TermKind {
    Values,
    Signed,
    Unsigned,
    Word,
    F16,
    BF16,
    F32,
    F64,
    Name,
    Label,
}

/// A name or a label is in `name`. All else is a count or bits in `low`, and a word goes on in `high`.
#[repr(C)]
struct RawTerm {
    place: Position,
    kind: TermKind,
    low: u64,
    high: u64,
    prefix: MlirStringRef,
    name: MlirStringRef,
    suffix: MlirStringRef,
}

unsafe extern "C" {
    fn sassInternOperands(
        context: MlirContext,
        terms: *const RawTerm,
        count: usize,
        attributes: &mut OperandAttributes,
    );
    fn sassVisitTerms(
        attributes: &OperandAttributes,
        visit: unsafe extern "C" fn(&RawTerm, *mut c_void),
        sink: *mut c_void,
    );
}

impl OperandAttributes {
    /// Interns `operands`.
    ///
    /// # Safety
    ///
    /// `context` must be alive, with the dialect loaded.
    pub unsafe fn new(context: MlirContext, operands: &Operands) -> Self {
        let guard = operands.guard.map(|term| RawTerm::new(Position::Guard, &term));
        let sources = operands.sources.iter().map(|term| RawTerm::new(term.joint.into(), term));
        let unnamed = [(Position::Implicit, operands.implicit), (Position::Kept, operands.kept)];
        let unnamed = (unnamed.into_iter().filter(|&(_, count)| count > 0))
            .map(|(place, count)| RawTerm::new(place, &Term::plain(Atom::Values(count))));
        let terms: Vec<_> = guard.into_iter().chain(sources).chain(unnamed).collect();
        let mut attributes = Self([ptr::null(); 4]);
        // SAFETY: the terms point into symbols, which are never freed.
        unsafe { sassInternOperands(context, terms.as_ptr(), terms.len(), &mut attributes) };
        attributes
    }

    /// What the attributes of a verified op say.
    ///
    /// # Safety
    ///
    /// Their context must be alive.
    pub unsafe fn read(&self) -> Operands {
        unsafe extern "C" fn add(raw: &RawTerm, operands: *mut c_void) {
            // SAFETY: `operands` is the one below, and the context owns the term's strings.
            let (operands, term) = unsafe { (&mut *operands.cast::<Operands>(), raw.read()) };
            match raw.place {
                Position::Guard => operands.guard = Some(term),
                Position::Implicit => operands.implicit = raw.low as usize,
                Position::Kept => operands.kept = raw.low as usize,
                _ => operands.sources.push(term),
            }
        }
        let mut operands = Operands::default();
        // SAFETY: `operands` outlasts the call.
        unsafe { sassVisitTerms(self, add, (&raw mut operands).cast()) };
        operands
    }
}

impl From<Joint> for Position {
    fn from(joint: Joint) -> Self {
        match joint {
            Joint::Comma => Self::Comma,
            Joint::Space => Self::Space,
            Joint::Plus => Self::Plus,
            Joint::Bracket => Self::Bracket,
        }
    }
}

impl RawTerm {
    fn new(place: Position, term: &Term) -> Self {
        let mut name = Symbol::default();
        let mut named = |kind, symbol| {
            name = symbol;
            (kind, 0)
        };
        let (kind, bits) = match term.atom {
            Atom::Values(count) => (TermKind::Values, count as u128),
            Atom::Word(word) => (TermKind::Word, word.0),
            Atom::Label(label) => named(TermKind::Label, label),
            Atom::Literal(Value::Name(name)) => named(TermKind::Name, name),
            Atom::Literal(Value::Register(it)) => named(TermKind::Name, it.to_string().into()),
            Atom::Literal(Value::Integer(it) | Value::Target(it)) => (TermKind::Signed, it as u128),
            Atom::Literal(Value::Wide(bits)) => (TermKind::Unsigned, bits.into()),
            Atom::Literal(Value::Float(Float { format, bits })) => {
                let kinds = [TermKind::F16, TermKind::BF16, TermKind::F32, TermKind::F64];
                (kinds[format as usize], bits.into())
            }
        };
        let [prefix, name, suffix] = [term.prefix, name, term.suffix].map(|it| string_ref(&it));
        Self { place, kind, low: bits as u64, high: (bits >> 64) as u64, prefix, name, suffix }
    }

    /// # Safety
    ///
    /// The strings must be alive.
    unsafe fn read(&self) -> Term {
        // SAFETY: the caller vouches for it.
        let [prefix, name, suffix] =
            [self.prefix, self.name, self.suffix].map(|it| unsafe { text(it) });
        let float = |format| Atom::literal(Value::Float(Float { format, bits: self.low }));
        let atom = match self.kind {
            TermKind::Values => Atom::Values(self.low as usize),
            TermKind::Word => Atom::Word(Word(u128::from(self.high) << 64 | u128::from(self.low))),
            TermKind::Label => Atom::Label((*name).into()),
            TermKind::Name => Atom::Literal(
                name.parse().map_or_else(|_| Value::Name((*name).into()), Value::Register),
            ),
            TermKind::Signed => Atom::Literal(Value::Integer(self.low.cast_signed())),
            TermKind::Unsigned => {
                Atom::Literal(self.low.try_into().map_or(Value::Wide(self.low), Value::Integer))
            }
            TermKind::F16 => float(FloatFormat::F16),
            TermKind::BF16 => float(FloatFormat::BF16),
            TermKind::F32 => float(FloatFormat::F32),
            TermKind::F64 => float(FloatFormat::F64),
        };
        let joint = match self.place {
            Position::Space => Joint::Space,
            Position::Plus => Joint::Plus,
            Position::Bracket => Joint::Bracket,
            _ => Joint::Comma,
        };
        Term { joint, prefix: (*prefix).into(), atom, suffix: (*suffix).into() }
    }
}

fn string_ref(text: &str) -> MlirStringRef {
    MlirStringRef { data: text.as_ptr().cast(), length: text.len() }
}

/// # Safety
///
/// The bytes of `text` must live for `'a`.
pub(crate) unsafe fn text<'a>(text: MlirStringRef) -> Cow<'a, str> {
    if text.length == 0 {
        return "".into();
    }
    // SAFETY: the caller vouches for it.
    String::from_utf8_lossy(unsafe { slice::from_raw_parts(text.data.cast(), text.length) })
}

/// For the parser: makes `attributes` from `syntax`, or complains and returns false.
#[unsafe(no_mangle)]
unsafe extern "C" fn sassReadSyntax(
    context: MlirContext,
    syntax: MlirStringRef,
    attributes: &mut OperandAttributes,
    complain: MlirStringCallback,
    sink: *mut c_void,
) -> bool {
    // SAFETY: the parser's context and text are alive, and `complain` takes this sink.
    unsafe {
        let read = syntax::read(&text(syntax));
        match &read {
            Ok(operands) => *attributes = OperandAttributes::new(context, operands),
            Err(cause) => complain.into_iter().for_each(|it| it(string_ref(cause), sink)),
        }
        read.is_ok()
    }
}

/// For the printer: writes the text of `attributes`.
#[unsafe(no_mangle)]
unsafe extern "C" fn sassWriteSyntax(
    attributes: &OperandAttributes,
    write: MlirStringCallback,
    sink: *mut c_void,
) {
    // SAFETY: the printer's op is alive, and `write` takes this sink.
    unsafe {
        let syntax = syntax::write(&attributes.read());
        write.into_iter().for_each(|it| it(string_ref(&syntax), sink));
    }
}
