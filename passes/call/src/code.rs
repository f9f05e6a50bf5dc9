//! The code that takes arguments from a site to the routine.

use std::fmt::Write;

use sass_pass_sdk::{
    Access, Address, Function, Op, OperandKind, Predicate, Register, RegisterFile, Space,
};

use crate::arguments::{Argument, Holder, Parameter, REGISTERS};

const WORD_BYTES: u32 = 4;
/// The number of the frame's word that tells whether a thread runs the op. R0 carries no argument,
/// so its word is free.
const GUARD: u8 = 0;

/// A word below the stack pointer for each register that may carry an argument.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// How many bytes below the stack pointer the code already uses.
    pub floor: u32,
    pub parameters: &'a [Parameter],
}

macro_rules! emit {
    ($text:expr, $($line:literal),+) => {{ $(_ = writeln!($text, $line);)+ }};
}

impl Frame<'_> {
    pub fn bottom(self) -> u32 {
        self.floor + u32::from(REGISTERS.end) * WORD_BYTES
    }

    fn word(self, register: u8) -> String {
        format!("[R1+-{:#x}]", self.bottom() - u32::from(register) * WORD_BYTES)
    }

    fn has(self, argument: Argument) -> bool {
        self.parameters.iter().any(|it| it.argument == argument)
    }

    /// Loads the arguments, and sets `P0` in the threads that call. `R3` has the number of the site.
    pub fn prologue(self) -> String {
        let (mut text, guard) = (String::new(), self.word(GUARD));
        for &Parameter { argument, register } in self.parameters {
            let (word, size) =
                (self.word(register), if argument.words() == 2 { ".64" } else { "" });
            match argument {
                Argument::Site => emit!(text, "MOV R{register}, R3"),
                Argument::Guard => emit!(text, "LDL R{register}, {guard}"),
                _ => emit!(text, "LDL{size} R{register}, {word}"),
            }
        }
        match self.has(Argument::Guard) {
            true => emit!(text, "ISETP.EQ.AND P0, PT, RZ, RZ, PT"),
            false => emit!(text, "LDL R0, {guard}; ISETP.NE.AND P0, PT, R0, RZ, PT"),
        }
        text
    }

    /// Stores the guard of `op`, and what it touches in memory.
    pub fn store_facts(self, function: &Function, op: Op) -> String {
        let (mut text, guard) = (String::new(), self.word(GUARD));
        truth(&mut text, function.guard(op).unwrap_or(Predicate::ALWAYS));
        emit!(text, "STL {guard}, T0");

        // Of a copy into shared memory, the other side is the one of interest.
        let accesses = function.accesses(op).unwrap_or_default();
        let access = accesses.iter().min_by_key(|it| it.space == Space::Shared);
        match access {
            _ if !self.has(Argument::Address) && !self.has(Argument::Width) => {}
            Some(access) => extent(&mut text, access),
            None => emit!(text, "MOV T0, RZ; MOV T1, RZ; MOV T2, RZ"),
        }
        let space = access.map_or(0, |it| it.space as u32 + 1);
        for parameter in self.parameters {
            let word = self.word(parameter.register);
            match parameter.argument {
                Argument::Address => emit!(text, "STL.64 {word}, T0"),
                Argument::Width => emit!(text, "STL {word}, T2"),
                Argument::Space => emit!(text, "MOV T3, {space:#x}; STL {word}, T3"),
                _ => {}
            }
        }
        text
    }

    /// Stores what registers and the operands of `op` hold.
    pub fn store_values(self, function: &Function, op: Op) -> String {
        let mut text = String::new();
        for &Parameter { argument, register } in self.parameters {
            let Argument::Value(holder, words) = argument else { continue };
            let operand = match holder {
                Holder::Register(it) => OperandKind::Register(it),
                Holder::Operand(nth) => {
                    function.operands(op).get(nth).map_or(OperandKind::Other, |it| it.kind)
                }
            };
            for nth in 0..words {
                let word = self.word(register + nth);
                fetch(&mut text, operand, nth, words);
                emit!(text, "STL {word}, T0");
            }
        }
        text
    }
}

/// Puts 1 or 0 in `T0`.
fn truth(text: &mut String, predicate: Predicate) {
    emit!(text, "PLOP3.LUT Q0, PT, PT, PT, {predicate}, 0x80, 0x0", "SEL T0, RZ, 0x1, !Q0");
}

/// Puts the `nth` of the `words` of `operand` in `T0`.
fn fetch(text: &mut String, operand: OperandKind, nth: u8, words: u8) {
    let bits = match operand {
        OperandKind::Register(register) if register.file.is_predicate() && nth == 0 => {
            return truth(text, Predicate { register, is_negated: false });
        }
        OperandKind::Register(register) if !register.file.is_predicate() => {
            let register = register + nth;
            return emit!(text, "MOV T0, {register}");
        }
        OperandKind::Address(address) => {
            let register = register_of(address) + nth;
            return emit!(text, "MOV T0, {register}");
        }
        OperandKind::Constant(bank, address) if address.is_fixed() => {
            let offset = address.offset + i32::from(nth) * WORD_BYTES as i32;
            return emit!(text, "MOV T0, {offset:#x}; LDC T0, c[{bank:#x}][T0]");
        }
        OperandKind::Constant(_, address) if nth == 0 => {
            let index = register_of(address);
            return emit!(text, "MOV T0, {index}");
        }
        OperandKind::Integer(number) => number.cast_unsigned(),
        OperandKind::Float(number) if words == 1 => (number as f32).to_bits().into(),
        OperandKind::Float(number) => number.to_bits(),
        _ => 0,
    };
    let word = (bits >> (u32::from(nth) * u32::BITS)) as u32;
    emit!(text, "MOV T0, {word:#x}");
}

/// The general register of `address`, or else its uniform one.
fn register_of(Address { base, uniform, .. }: Address) -> Register {
    if base.is_constant() && !uniform.is_constant() { uniform } else { base }
}

/// Puts the address in `T0` and `T1`, and the number of bytes that the thread touches in `T2`.
fn extent(text: &mut String, access: &Access) {
    let Access { address, bytes, rows, condition, .. } = *access;
    let Address { base, uniform, has_wide_base, has_wide_uniform, scale, offset } = address;
    let upper = |register: Register, is_wide| match is_wide {
        true => register + 1,
        false => Register { file: RegisterFile::General, number: Register::CONSTANT },
    };
    let add = "IADD3 T0, Q0, PT, T0, T2, RZ; IADD3.X T1, PT, PT, T1, T3, RZ, Q0, !PT";
    let (high, uniform_high) = (upper(base, has_wide_base), upper(uniform, has_wide_uniform));
    emit!(text, "IMAD T0, {base}, {scale:#x}, RZ; MOV T1, {high}");
    if !uniform.is_constant() {
        emit!(text, "MOV T2, {uniform}; MOV T3, {uniform_high}; {add}");
    }
    if offset != 0 {
        let sign = offset >> (i32::BITS - 1);
        emit!(text, "MOV T2, {offset:#x}; MOV T3, {sign:#x}; {add}");
    }
    if !has_wide_base && !has_wide_uniform {
        emit!(text, "MOV T1, RZ");
    }

    emit!(text, "MOV T2, {bytes:#x}");
    if access.is_partial {
        let mask = bytes - 1;
        emit!(text, "LOP3.LUT T3, T0, {mask:#x}, RZ, 0xc0, !PT");
        emit!(text, "IADD3 T0, PT, PT, T0, -T3, RZ; IADD3 T2, PT, PT, T2, -T3, RZ");
    }
    if rows != 0 {
        emit!(
            text,
            "S2R T3, SR_LANEID; ISETP.GE.U32.AND Q0, PT, T3, {rows:#x}, PT; @Q0 MOV T2, RZ"
        );
    }
    if condition != Predicate::ALWAYS {
        emit!(text, "PLOP3.LUT Q0, PT, PT, PT, {condition}, 0x80, 0x0", "@!Q0 MOV T2, RZ");
    }
}
