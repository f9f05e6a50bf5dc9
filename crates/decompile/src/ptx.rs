//! Operations that are named as in PTX, and how CUDA and MLIR spell them.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use sass_isa::Symbol;
use sass_meaning::{Primitive, Width};
use serde::Deserialize;

use crate::{
    ir::Space,
    value::{Outcomes, Value, Values},
};

/// A PTX instruction in which `=` marks a result and `$` an input, each with a letter for its
/// [`Slot`], as in `add.rz.f32 =f, $f, $f`. Results come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ptx(Symbol);

/// A type that is no pointer. One of less than 32 bits lies in a word, with zeros above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    Bool,
    U8,
    U16,
    U32,
    I32,
    F32,
    U64,
    I64,
    F64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Value(Scalar),
    Address(Space),
}

/// An entry of `intrinsics.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Intrinsic {
    pub cuda: Option<String>,
    pub mlir: Option<String>,
    most: Option<u64>,
    divides: bool,
}

static INTRINSICS: LazyLock<FxHashMap<String, Intrinsic>> = LazyLock::new(|| {
    toml::from_str(include_str!("intrinsics.toml")).expect("the built-in intrinsics parse")
});

/// `count` operands of one kind, as PTX lists them.
pub fn list(slot: &str, count: usize) -> String {
    format!("{{{}}}", vec![slot; count].join(", "))
}

/// `template` with each `$n` replaced by what `argument` gives for it.
pub fn fill(template: &str, mut argument: impl FnMut(usize) -> String) -> String {
    let mut pieces = template.split('$');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| {
        text + &argument(usize::from(piece.as_bytes()[0] - b'0')) + &piece[1..]
    })
}

impl Scalar {
    pub fn bytes(self) -> u32 {
        match self {
            Self::Bool | Self::U8 => 1,
            Self::U16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    pub fn width(self) -> Width {
        match self {
            Self::Bool => Width::Bit,
            _ if self.bytes() == 8 => Width::Long,
            _ => Width::Word,
        }
    }

    pub fn unsigned(width: Width) -> Self {
        [Self::Bool, Self::U32, Self::U64][width as usize]
    }

    pub fn signed(width: Width) -> Self {
        [Self::Bool, Self::I32, Self::I64][width as usize]
    }

    pub fn float(width: Width) -> Self {
        if width == Width::Long { Self::F64 } else { Self::F32 }
    }

    /// Its name in PTX, and its letter in a [`Ptx`].
    pub fn in_ptx(self) -> (&'static str, char) {
        let name = ["pred", "u8", "u16", "u32", "s32", "f32", "u64", "s64", "f64"][self as usize];
        (name, char::from(b"prhrsflqd"[self as usize]))
    }

    /// The type of the word that it lies in.
    pub fn promoted(self) -> Self {
        if matches!(self, Self::U8 | Self::U16) { Self::U32 } else { self }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I32 | Self::I64)
    }
}

impl Slot {
    fn of(letter: u8) -> Self {
        match letter {
            b'p' => Self::Value(Scalar::Bool),
            b'h' => Self::Value(Scalar::U16),
            b'r' => Self::Value(Scalar::U32),
            b's' => Self::Value(Scalar::I32),
            b'f' => Self::Value(Scalar::F32),
            b'l' => Self::Value(Scalar::U64),
            b'q' => Self::Value(Scalar::I64),
            b'd' => Self::Value(Scalar::F64),
            b'G' => Self::Address(Space::Global),
            b'S' => Self::Address(Space::Shared),
            b'A' => Self::Address(Space::Generic),
            _ => unreachable!("our own PTX has no other slot"),
        }
    }

    /// What an assembler takes for it.
    pub fn scalar(self) -> Scalar {
        match self {
            Self::Value(scalar) => scalar,
            Self::Address(space) => Scalar::unsigned(space.width()),
        }
    }

    pub fn width(self) -> Width {
        self.scalar().width()
    }

    /// Its letter in the constraints of inline assembly, where a truth value goes as a word.
    pub fn constraint(self) -> char {
        match self.scalar() {
            Scalar::U8 | Scalar::U16 => 'h',
            Scalar::Bool | Scalar::U32 | Scalar::I32 => 'r',
            Scalar::U64 | Scalar::I64 => 'l',
            Scalar::F32 => 'f',
            Scalar::F64 => 'd',
        }
    }
}

impl Ptx {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// The comparison of two floats that holds for `outcomes`, of which none is unordered.
    pub fn comparison(outcomes: Outcomes, flushes: bool, width: Width) -> Self {
        let name = ["", "lt", "eq", "le", "gt", "ne", "ge", "num"][usize::from(outcomes)];
        let operands = if width == Width::Long { "f64 =p, $d, $d" } else { "f32 =p, $f, $f" };
        Self::new(&format!("setp.{name}{}.{operands}", if flushes { ".ftz" } else { "" }))
    }

    /// An instruction whose two inputs and result have one type.
    pub fn binary(name: &str, scalar: Scalar) -> Self {
        let (kind, letter) = scalar.in_ptx();
        Self::new(&format!("{name}.{kind} ={letter}, ${letter}, ${letter}"))
    }

    /// A shift that, unlike that of C or MLIR, may be by the width or more.
    pub fn shift(primitive: Primitive, width: Width) -> Self {
        let (name, letters) = match primitive {
            Primitive::ShiftLeft => ("shl.b", ['r', 'l']),
            Primitive::ShiftRight => ("shr.u", ['r', 'l']),
            _ => ("shr.s", ['s', 'q']),
        };
        let letter = letters[usize::from(width == Width::Long)];
        Self::new(&format!("{name}{} ={letter}, ${letter}, $r", width.bits()))
    }

    /// A load or a store of so many values in shared memory, which keeps its order with others.
    pub fn volatile_vector(scalar: Scalar, count: usize, is_store: bool) -> Self {
        let (kind, letter) = scalar.in_ptx();
        let how = format!("volatile.shared.v{count}.{kind}");
        Self::new(&match is_store {
            true => format!("st.{how} [$S], {}", list(&format!("${letter}"), count)),
            false => format!("ld.{how} {}, [$S]", list(&format!("={letter}"), count)),
        })
    }

    pub fn text(self) -> &'static str {
        self.0.as_str()
    }

    /// The instruction without its operands, or the special register that it reads.
    pub fn name(self) -> &'static str {
        let text = self.text();
        let end = text.find(' ').unwrap_or(text.len());
        if text.starts_with("mov.") { &text[text.find('%').unwrap_or(0)..] } else { &text[..end] }
    }

    /// Its name without modifiers.
    pub fn operation(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }

    fn slots(self, mark: u8) -> impl Iterator<Item = Slot> + Clone {
        let marked = self.text().as_bytes().windows(2).filter(move |it| it[0] == mark);
        marked.map(|it| Slot::of(it[1]))
    }

    pub fn results(self) -> impl Iterator<Item = Slot> + Clone {
        self.slots(b'=')
    }

    pub fn inputs(self) -> impl Iterator<Item = Slot> + Clone {
        self.slots(b'$')
    }

    pub fn intrinsic(self) -> Option<&'static Intrinsic> {
        INTRINSICS.get(self.text()).or_else(|| INTRINSICS.get(self.name()))
    }

    /// As [`intrinsic`](Self::intrinsic). A division is left to PTX unless its divisor is a number,
    /// since compilers take one by zero never to happen.
    pub fn intrinsic_for(self, values: &Values, inputs: &[Value]) -> Option<&'static Intrinsic> {
        let is_safe =
            || values.as_number(inputs[1]).is_some_and(|it| it != 0 && it != u64::from(u32::MAX));
        self.intrinsic().filter(|it| !it.divides || is_safe())
    }

    /// For an atomic, the entry of its operation and type, and its scope.
    pub fn atomic(self) -> Option<(&'static Intrinsic, &'static str)> {
        let (scope, rest) = self.name().strip_prefix("atom.relaxed.")?.split_once('.')?;
        let rest = rest.trim_start_matches("global.").trim_start_matches("shared.");
        Some((INTRINSICS.get(&format!("atom.{rest}"))?, scope))
    }

    /// The most that its result can be.
    pub fn most(self) -> Option<u64> {
        match self.results().next()? {
            Slot::Value(Scalar::U16) => Some(u16::MAX.into()),
            _ if self.text().starts_with("mov.") => self.intrinsic()?.most,
            _ => None,
        }
    }

    /// The text for inline assembly, in which `sigil` and a number name an operand.
    pub fn assembly(self, sigil: char) -> String {
        let (mut before, mut text, mut after) = (String::new(), String::new(), String::new());
        let (mut letters, mut nth) = (self.text().chars(), 0);
        while let Some(mark) = letters.next() {
            if !matches!(mark, '=' | '$') {
                text.extend(std::iter::repeat_n(mark, if mark == sigil { 2 } else { 1 }));
                continue;
            }
            if letters.next() == Some('p') {
                before += &format!(".reg .pred p{nth}; ");
                match mark {
                    '$' => before += &format!("setp.ne.u32 p{nth}, {sigil}{nth}, 0; "),
                    _ => after += &format!(" selp.u32 {sigil}{nth}, 1, 0, p{nth};"),
                }
                text += &format!("p{nth}");
            } else {
                text += &format!("{sigil}{nth}");
            }
            nth += 1;
        }
        if before.is_empty() { text + ";" } else { format!("{{ {before}{text};{after} }}") }
    }
}
