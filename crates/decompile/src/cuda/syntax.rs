//! C++ expressions as text with a type, which know where they need parentheses.

use std::fmt;

use sass_meaning::Width;

use crate::{ptx::Scalar, types::Type};

/// From the tightest to the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Primary,
    Unary,
    Product,
    Sum,
    Shift,
    Comparison,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Choice,
}

#[derive(Clone)]
pub struct Expression {
    pub text: String,
    pub kind: Type,
    pub binding: Binding,
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn type_name(kind: Type) -> String {
    match kind {
        Type::Scalar(scalar) => scalar_name(scalar).into(),
        Type::Pointer { element, is_const } => {
            format!("{}{} *", if is_const { "const " } else { "" }, scalar_name(element))
        }
    }
}

pub fn scalar_name(scalar: Scalar) -> &'static str {
    ["bool", "unsigned char", "unsigned short", "unsigned", "int", "float", "u64", "i64", "double"]
        [scalar as usize]
}

/// CUDA's vector of so many, where it has one.
pub fn vector_name(scalar: Scalar, count: usize) -> Option<String> {
    let name =
        ["", "", "", "uint", "int", "float", "ulonglong", "longlong", "double"][scalar as usize];
    (count == 2 || count == 4 && scalar.bytes() == 4).then(|| format!("{name}{count}"))
}

/// A type and then a name, with no space after a star.
pub fn declared(kind: &str, name: &str) -> String {
    format!("{kind}{}{name}", if kind.ends_with('*') { "" } else { " " })
}

/// In decimal where it looks like a count, and in hex where it looks like bits.
pub fn digits(number: u64) -> String {
    let is_count = number <= 1 << 16 || number.is_multiple_of(1000);
    if is_count { number.to_string() } else { format!("{number:#x}") }
}

impl Expression {
    pub fn new(text: String, scalar: Scalar, binding: Binding) -> Self {
        Self { text, kind: Type::Scalar(scalar), binding }
    }

    pub fn primary(text: String, scalar: Scalar) -> Self {
        Self::new(text, scalar, Binding::Primary)
    }

    /// A number with exactly this type.
    pub fn literal(bits: u64, scalar: Scalar) -> Self {
        let width = scalar.width();
        let (magnitude, is_negative) =
            (bits.wrapping_neg() & width.ones(), bits > width.ones() / 2);
        let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
        let suffix = if width == Width::Long { "ll" } else { "" };
        let text = match scalar {
            Scalar::Bool => (bits != 0).to_string(),
            Scalar::F32 if single.is_normal() || single == 0.0 => format!("{single:?}f"),
            Scalar::F64 if double.is_normal() || double == 0.0 => format!("{double:?}"),
            Scalar::F32 => format!("__uint_as_float({bits:#x})"),
            Scalar::F64 => format!("__longlong_as_double({bits:#x}ull)"),
            Scalar::I32 | Scalar::I64 if !is_negative => format!("{}{suffix}", digits(bits)),
            Scalar::I32 | Scalar::I64 if magnitude != bits => {
                format!("-{}{suffix}", digits(magnitude))
            }
            Scalar::I32 | Scalar::I64 => {
                return Self::literal(bits, Scalar::unsigned(width)).cast(scalar);
            }
            _ => format!("{}u{suffix}", digits(bits)),
        };
        let binding = if text.starts_with('-') { Binding::Unary } else { Binding::Primary };
        Self::new(text, scalar.promoted(), binding)
    }

    /// A number that C++ converts to the type of what it meets.
    pub fn number(bits: u64, scalar: Scalar) -> Self {
        let is_small = bits <= i32::MAX as u64 && !scalar.is_float() && scalar != Scalar::Bool;
        Self::literal(bits, if is_small { Scalar::I32 } else { scalar })
    }

    pub fn scalar(&self) -> Scalar {
        self.kind.scalar()
    }

    /// Its text as an operand that must bind at least so tightly.
    pub fn within(self, binding: Binding) -> String {
        if self.binding <= binding { self.text } else { format!("({self})") }
    }

    pub fn prefixed(self, prefix: &str, scalar: Scalar) -> Self {
        let gap = if prefix.ends_with('-') && self.text.starts_with('-') { " " } else { "" };
        Self::new(format!("{prefix}{gap}{}", self.within(Binding::Unary)), scalar, Binding::Unary)
    }

    pub fn cast(self, scalar: Scalar) -> Self {
        if self.kind == Type::Scalar(scalar) {
            self
        } else {
            self.prefixed(&format!("({})", scalar_name(scalar)), scalar)
        }
    }

    pub fn cast_to(self, kind: Type) -> Self {
        Self { kind, ..self.prefixed(&format!("({})", type_name(kind)), kind.scalar()) }
    }

    pub fn passed_to(self, function: &str, scalar: Scalar) -> Self {
        Self::primary(format!("{function}({self})"), scalar)
    }

    /// Operators whose order few readers know get parentheses that C++ does not need.
    pub fn join(self, operator: &str, right: Self, scalar: Scalar) -> Self {
        use Binding::*;
        let (binding, loosest) = match operator {
            "*" | "/" | "%" => (Product, Unary),
            "+" | "-" => (Sum, Product),
            "<<" | ">>" => (Shift, Unary),
            "&" => (BitAnd, Unary),
            "^" => (BitXor, Unary),
            "|" => (BitOr, Unary),
            "&&" => (And, Comparison),
            "||" => (Or, Comparison),
            _ => (Comparison, Sum),
        };
        let chains = self.binding == binding && !matches!(binding, Shift | Comparison);
        let left = self.within(if chains { binding } else { loosest });
        Self::new(format!("{left} {operator} {}", right.within(loosest)), scalar, binding)
    }

    /// Joins two integers so that C++ computes without signs, in `width`.
    pub fn wrapping(mut self, operator: &str, mut right: Self, width: Width) -> Self {
        let unsigned = Scalar::unsigned(width);
        if self.scalar() != unsigned && right.scalar() != unsigned {
            match right.text.parse::<u64>() {
                Ok(number) => right = Self::literal(number, unsigned),
                Err(_) => self = self.cast(unsigned),
            }
        }
        self.join(operator, right, unsigned)
    }

    /// The same bits as an integer.
    pub fn into_integer(self) -> Self {
        match self.kind {
            Type::Pointer { .. } => self.cast(Scalar::U64),
            Type::Scalar(Scalar::F32) => self.passed_to("__float_as_uint", Scalar::U32),
            Type::Scalar(Scalar::F64) => self.passed_to("__double_as_longlong", Scalar::I64),
            Type::Scalar(_) => self,
        }
    }

    /// The same bits as `scalar`, or the low ones of them.
    pub fn into_scalar(self, scalar: Scalar) -> Self {
        match scalar {
            _ if self.kind == Type::Scalar(scalar) => self,
            Scalar::F32 => self.into_integer().passed_to("__uint_as_float", scalar),
            Scalar::F64 => self.into_integer().passed_to("__longlong_as_double", scalar),
            _ => self.into_integer().cast(scalar),
        }
    }
}
