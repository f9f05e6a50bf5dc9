//! Reads the text of a probe, a handler or a routine.

use sass_isa::{Origin, semantics::Kind};

use crate::{
    assembler::Assembler,
    error::{Cause, Result},
    op::Op,
};

/// The terms that hold R3 in the two ops of a [`Line::Call`].
pub const NUMBER_TERM: Origin = Origin::Term(0);
pub const VERDICT_TERM: Origin = Origin::Term(2);

/// A line, whose ops still have their placeholders.
pub enum Line<'a> {
    /// An instruction after which the next one runs, or an `EXIT`.
    Plain(&'a str, Op),
    Label(&'a str),
    /// A branch to a label of the text.
    Branch(Op, &'a str),
    /// Any other instruction whose last operand is such a label.
    Naming(Op, &'a str),
    /// A branch to the rest of the text, which is laid out with the code that seldom runs.
    Cold(Op),
    /// A branch to the function's block with the number `target`. `stay` has the opposite guard.
    Leave {
        stay: Op,
        target: usize,
    },
    /// A call of a routine. The first op puts its number in R3, and the second takes its verdict
    /// from there.
    Call {
        routine: &'a str,
        ops: [Op; 2],
    },
}

impl Line<'_> {
    pub fn ops(&self) -> &[Op] {
        match self {
            Self::Plain(_, op)
            | Self::Branch(op, _)
            | Self::Naming(op, _)
            | Self::Cold(op)
            | Self::Leave { stay: op, .. } => std::slice::from_ref(op),
            Self::Label(_) => &[],
            Self::Call { ops, .. } => ops,
        }
    }
}

/// How many registers the first line of a routine asks for, if it does, and the rest of its text.
pub fn registers(text: &str) -> (u8, &str) {
    let asked = text.strip_prefix("REGISTERS ").and_then(|rest| rest.split_once('\n'));
    asked.and_then(|(count, rest)| Some((count.trim().parse().ok()?, rest))).unwrap_or((0, text))
}

pub fn parse<'a>(text: &'a str, assembler: &mut Assembler) -> Result<Vec<Line<'a>>> {
    let lines = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    let lines = lines.flat_map(|line| line.split(';')).map(str::trim);
    lines.filter(|line| !line.is_empty()).map(|line| parse_line(line, assembler)).collect()
}

fn parse_line<'a>(line: &'a str, assembler: &mut Assembler) -> Result<Line<'a>> {
    let mut op = |line: &str| assembler.op(line.trim_start()).cloned();
    if let Some(name) = line.strip_suffix(':') {
        return Ok(Line::Label(name));
    }
    if let Some(guard) = line.strip_suffix(" COLD") {
        return Ok(Line::Cold(op(&format!("{guard} BRA 0x0"))?));
    }
    if let Some((start, name)) = line.strip_suffix(')').and_then(|it| it.split_once("`(")) {
        let op = op(&format!("{start}0x0"))?;
        let steers =
            op.semantics().is_some_and(|it| it.transfers_control() && !it.is(Kind::Branch));
        if steers || op.template().is_none_or(|it| it.instruction.target().is_none()) {
            return Err(Cause::ForeignControl(line.into()).into());
        }
        return Ok(Line::Naming(op, name));
    }
    if let Some((guard, name)) = line.split_once("BRA ") {
        let (guard, name) = (guard.trim(), name.trim());
        let Some(target) = name.strip_prefix("^bb").and_then(|it| it.parse().ok()) else {
            return Ok(Line::Branch(op(&format!("{guard} BRA 0x0"))?, name));
        };
        let opposite = negate(guard.strip_prefix('@').unwrap_or("PT"));
        return Ok(Line::Leave { stay: op(&format!("@{opposite} BRA 0x0"))?, target });
    }
    if let Some(operands) = line.strip_prefix("CALL ") {
        let operands: Vec<_> = operands.split(',').map(str::trim).collect();
        let &[verdict, routine, number, takes_part] = &operands[..] else {
            return Err(Cause::MalformedCall.into());
        };
        let number = op(&format!("SEL R3, RZ, {number}, {}", negate(takes_part)))?;
        let verdict = op(&format!("ISETP.NE.AND {verdict}, PT, R3, RZ, PT"))?;
        return Ok(Line::Call { routine, ops: [number, verdict] });
    }
    let op = op(line)?;
    let steers = op.semantics().is_some_and(|it| it.transfers_control() && !it.is(Kind::Exit));
    if steers || op.template().is_some_and(|it| it.instruction.target().is_some()) {
        return Err(Cause::ForeignControl(line.into()).into());
    }
    Ok(Line::Plain(line, op))
}

fn negate(predicate: &str) -> String {
    predicate.strip_prefix('!').map_or_else(|| format!("!{predicate}"), Into::into)
}
