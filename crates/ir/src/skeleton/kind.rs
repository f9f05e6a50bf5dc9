//! The ops of the dialect.

use sass_isa::{Opcode, RowId, Symbol, semantics::Semantics};

/// A table row, or one of the few ops that every architecture has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// With [`Opcode::ANY`], its operands decide which row of the mnemonic it is.
    Row(RowId),
    /// `EXIT` with no modifier and no operand.
    Exit,
    /// A word that no row explains.
    Unknown,
    /// Names a place. It has no code, like those below.
    Label,
    /// Defines the registers that a function or subroutine starts with.
    LiveIn,
    /// Ends a block after which the next one runs.
    FallThrough,
    /// Ends a block after which nothing runs.
    Unreachable,
}

const FIXED: [(Kind, &str); 6] = [
    (Kind::Exit, "exit"),
    (Kind::Unknown, "unknown"),
    (Kind::Label, "label"),
    (Kind::LiveIn, "live_in"),
    (Kind::FallThrough, "fallthrough"),
    (Kind::Unreachable, "unreachable"),
];

impl Kind {
    pub fn of_op(name: &str) -> Option<Self> {
        let name = name.strip_prefix("sass.")?;
        let fixed = FIXED.iter().find(|(_, fixed)| *fixed == name).map(|&(kind, _)| kind);
        fixed.or_else(|| {
            let by_operands = || RowId { mnemonic: name.into(), opcode: Opcode::ANY };
            // nvdisasm prints a few opcodes by names such as `__HIR0X1E0`.
            name.starts_with(|first: char| first.is_uppercase() || first == '_')
                .then(|| Self::Row(name.parse().unwrap_or_else(|()| by_operands())))
        })
    }

    pub fn op_name(self) -> String {
        match (self, FIXED.iter().find(|(kind, _)| *kind == self)) {
            (Self::Row(row), _) if row.opcode == Opcode::ANY => format!("sass.{}", row.mnemonic),
            (Self::Row(row), _) => format!("sass.{row}"),
            (_, fixed) => format!("sass.{}", fixed.map_or("", |(_, name)| name)),
        }
    }

    pub fn mnemonic(self) -> Option<Symbol> {
        match self {
            Self::Row(row) => Some(row.mnemonic),
            Self::Exit => Some("EXIT".into()),
            _ => None,
        }
    }

    /// What it does, where it is an instruction and that is understood.
    pub fn semantics(self) -> Option<Semantics> {
        Semantics::of_mnemonic(self.mnemonic()?).copied()
    }

    /// Whether it stands for a word.
    pub fn has_code(self) -> bool {
        matches!(self, Self::Row(_) | Self::Exit | Self::Unknown)
    }

    pub fn is_terminator(self) -> bool {
        matches!(self, Self::FallThrough | Self::Unreachable)
            || self.mnemonic().is_some_and(sass_dialect::is_terminator)
    }
}
