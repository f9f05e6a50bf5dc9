//! What a config can pass to its function, and in which registers.

use std::ops::Range;

use sass_pass_sdk::{Register, RegisterFile};

/// The registers in which the compiler's calling convention passes arguments.
pub const REGISTERS: Range<u8> = 4..16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Guard,
    Address,
    Width,
    Space,
    Site,
    /// What a register or an operand holds, in so many words.
    Value(Holder, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Register(Register),
    /// By its place in the listing, from zero.
    Operand(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub argument: Argument,
    /// The number of its first register.
    pub register: u8,
}

impl Argument {
    fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "guard" => Self::Guard,
            "address" => Self::Address,
            "width" => Self::Width,
            "space" => Self::Space,
            "site" => Self::Site,
            _ => {
                let (name, words) = name.strip_suffix(".64").map_or((name, 1), |it| (it, 2));
                Self::Value(Holder::parse(name)?, words)
            }
        })
    }

    pub fn words(self) -> u8 {
        match self {
            Self::Address => 2,
            Self::Value(_, words) => words,
            _ => 1,
        }
    }
}

impl Holder {
    fn parse(name: &str) -> Option<Self> {
        use RegisterFile::*;
        let (prefix, digits) = name.split_at(name.find(|it: char| it.is_ascii_digit())?);
        let number = digits.parse().ok()?;
        let file = match prefix {
            "operand" => return Some(Self::Operand(usize::from(number))),
            "R" => General,
            "P" => Predicate,
            "UR" => Uniform,
            "UP" => UniformPredicate,
            _ => return None,
        };
        Some(Self::Register(Register { file, number }))
    }
}

/// Each argument takes the first registers that are free, and a pair starts at an even one.
pub fn assign(names: &[String]) -> Result<Vec<Parameter>, String> {
    let mut free = Vec::from_iter(REGISTERS);
    let parameter = |name: &String| {
        let argument = Argument::parse(name).ok_or_else(|| {
            format!(
                "there is no argument `{name}`; expected guard, address, width, space, site, or a \
                value such as operand1, R4 or R4.64"
            )
        })?;
        let fits = |&it: &u8| it.is_multiple_of(argument.words());
        let register = free.iter().copied().find(fits);
        let register =
            register.ok_or(format!("arguments take at most {} words", REGISTERS.len()))?;
        free.retain(|it| !(register..register + argument.words()).contains(it));
        Ok(Parameter { argument, register })
    };
    names.iter().map(parameter).collect()
}
