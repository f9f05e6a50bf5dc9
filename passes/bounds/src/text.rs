//! The parts of an instruction's text.

use sass_pass_sdk::{Function, Op, Role, Value};

pub struct Text {
    op: Op,
    /// Such as `!P0`.
    pub guard: Option<String>,
    name: String,
    pub operands: Vec<String>,
    inputs: Vec<(Role, Value)>,
}

/// A guard: its predicate, and whether that is negated.
pub type Condition = (Value, bool);

impl Text {
    pub fn of(function: &Function, op: Op) -> Self {
        let text = function.text(op).replace(".reuse", "");
        let (guard, rest) = match text.strip_prefix('@').and_then(|it| it.split_once(' ')) {
            Some((guard, rest)) => (Some(guard.to_owned()), rest),
            None => (None, text.as_str()),
        };
        let (name, operands) = rest.split_once(' ').unwrap_or((rest, ""));
        let inputs = function.inputs(op).into_iter().enumerate();
        Self {
            op,
            guard,
            name: name.to_owned(),
            operands: operands.split(", ").map(str::to_owned).collect(),
            inputs: inputs.map(|(index, value)| (function.role(op, index), value)).collect(),
        }
    }

    pub fn mnemonic(&self) -> &str {
        self.name.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl Iterator<Item = &str> {
        self.name.split('.').skip(1)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|it| it == modifier)
    }

    pub fn condition(&self) -> Option<Condition> {
        let &(_, predicate) = self.inputs.first().filter(|(role, _)| *role == Role::Guard)?;
        Some((predicate, self.guard.as_ref()?.starts_with('!')))
    }

    /// The values that it reads for `role`.
    pub fn values(&self, role: Role) -> impl DoubleEndedIterator<Item = Value> {
        self.inputs.iter().filter(move |(it, _)| *it == role).map(|&(_, value)| value)
    }

    /// The values that it writes, but for predicates.
    pub fn words_written(&self, function: &Function) -> Vec<Value> {
        let results = function.results(self.op).into_iter();
        results.filter(|&value| !is_predicate(&function.register(value))).collect()
    }
}

pub fn is_predicate(operand: &str) -> bool {
    let number = operand.trim_start_matches(['!', 'U']).strip_prefix('P');
    number.is_some_and(|it| it == "T" || it.parse::<u8>().is_ok())
}

/// The register that is `distance` after `register`. That of `RZ` is `RZ`.
pub fn beside(register: &str, distance: i32) -> String {
    let file = register.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let number = register[file.len()..].parse::<i32>();
    number.map_or_else(|_| register.to_owned(), |number| format!("{file}{}", number + distance))
}

pub fn number(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    Some(sign * i64::from_str_radix(digits.strip_prefix("0x")?, 16).ok()?)
}

/// `bits` as the instructions that take a signed immediate spell it.
pub fn signed(bits: u32) -> String {
    let number = bits.cast_signed();
    format!("{}{:#x}", if number < 0 { "-" } else { "" }, number.unsigned_abs())
}

/// The sum in an operand's last brackets.
#[derive(Clone, Default)]
pub struct Address {
    /// The general register, unless it is `RZ`.
    pub base: Option<String>,
    /// What follows its dot, such as `64` or `X4`.
    pub suffix: String,
    /// The uniform register, unless it is `URZ`.
    pub uniform: Option<String>,
    pub offset: i32,
}

impl Address {
    pub fn parse(operand: &str) -> Option<Self> {
        let (_, sum) = operand.rsplit_once('[')?;
        let mut address = Self::default();
        for term in sum.strip_suffix(']')?.split('+') {
            match term.split_once('.').unwrap_or((term, "")) {
                ("RZ" | "URZ", _) => {}
                (name, "" | "64") if name.starts_with("UR") => address.uniform = Some(name.into()),
                (name, suffix) if name.starts_with('R') => {
                    (address.base, address.suffix) = (Some(name.into()), suffix.into());
                }
                _ => address.offset = number(term)? as i32,
            }
        }
        Some(address)
    }

    pub fn is_fixed(&self) -> bool {
        self.base.is_none() && self.uniform.is_none()
    }
}

/// The bank and the address of an operand such as `c[0x3][R0+0x10]`.
pub fn constant(operand: &str) -> Option<(u32, Address)> {
    let (bank, _) = operand.strip_prefix("c[")?.split_once(']')?;
    Some((number(bank)? as u32, Address::parse(operand)?))
}
