//! One instruction to try, and the kernel around it.
//!
//! A thread loads its operand set into registers, runs the instruction, and stores all that it could
//! have changed: [`RESULT_WORDS`] words, of eight registers, the predicates and its cell of memory.

use anyhow::{Context, Result, anyhow};
use sass_common::ByteOffset;
use sass_cubin::{Cubin, Editor};
use sass_isa::{
    Address, Constant, Control, Guard, Instruction, Operand, OperandKind, Register, RegisterFile,
    Table, Term, Value, Word,
    memory::{Direction, Location, MemoryAccess},
    semantics::{Semantics, Space},
};
use sass_meaning::{Action, Meaning, Node, Place, Special};

use crate::operands::{self, Cell};

pub const RESULT_WORDS: usize = 16;
/// Where the predicates and the cell are among those.
const PREDICATES: usize = 8;
const CELL: usize = 12;

/// The first registers of results and of sources, in the general and the uniform file alike.
const RESULTS: u8 = 24;
const SOURCES: u8 = 32;
/// The registers of an instruction's first address. Those of its second follow.
const ADDRESSES: u8 = 12;
/// The uniform register with the descriptor of global memory.
const DESCRIPTOR: u8 = 4;
/// Where the kernel's third parameter is, whose bytes stand for any constant.
const CONSTANTS: i64 = 0x220;
const OFFSET_IN_ADDRESS: i64 = 0x20;
const SHARED_BASE: i64 = 0x400;
pub const SHARED_BYTES: u32 = 32 * 16;

/// An instruction whose operands are where the kernel has them.
#[derive(Clone, Debug)]
pub struct Case {
    pub word: Word,
    pub instruction: Instruction,
    pub meaning: Meaning,
}

impl Case {
    /// The case for an instruction like `model`, or why there is none.
    pub fn like(table: &Table, model: &Instruction) -> Result<Self, String> {
        // Text goes the way that a pass's new instructions go, and so gets their unused fields.
        let renamed = table
            .assemble(&format!("{:#}", renamed(model)), Control::default(), ByteOffset(0))
            .ok();
        let word = renamed
            .and_then(|it| encode(table, it))
            .ok_or("its operands cannot be put in other registers")?;
        Self::of(table, word)
    }

    pub fn of(table: &Table, word: Word) -> Result<Self, String> {
        let instruction = table.decode(word, ByteOffset(0)).ok_or("it does not decode")?;
        let is_bindless = |operand: Operand<'_>| {
            matches!(
                operand.kind(),
                OperandKind::Constant(Constant { bank: Value::Register(_), .. })
            )
        };
        let meaning = Meaning::of(&instruction).map_err(|_| {
            match instruction.operands().any(is_bindless) {
                true => "it reads a constant bank that a register names, which has no meaning",
                false => "it has no meaning",
            }
        })?;
        let case = Self { word, instruction, meaning };
        case.obstacle().map_or(Ok(case), |why| Err(why.into()))
    }

    fn obstacle(&self) -> Option<&'static str> {
        let computes = |action: &Action| {
            matches!(action, Action::Write { place: Place::Register(_), .. } | Action::Store { .. })
        };
        let is_hidden = |(_, node, _): (_, &Node, _)| match node {
            Node::Read(place) => !matches!(place, Place::Register(_)),
            Node::Special(special) => {
                !matches!(special, Special::Lane | Special::ThreadX | Special::BlockX)
            }
            Node::CodeAddress(_) | Node::OwnAddress => true,
            _ => false,
        };
        let accesses = self.accesses();
        let is_far = |it: &MemoryAccess<'_>| {
            matches!(it.location, Location::Memory(Space::Global | Space::Generic, _))
        };
        let is_fixed = |it: &MemoryAccess<'_>| matches!(it.location, Location::Memory(space, address) if space != Space::Shared && is_number(address));
        if self.meaning.actions().is_empty() || !self.meaning.actions().iter().all(computes) {
            Some("it steers, waits or computes nothing")
        } else if self.meaning.nodes().any(is_hidden) {
            Some("its result depends on where and when it runs")
        } else if accesses.iter().any(is_far) && !self.instruction.has_modifier("E")
            || self.instruction.addresses().any(|it| is_narrow(it) && it.uniform.is_none())
        {
            Some("its address has 32 bits, which reach no buffer")
        } else if self.is_collective() && self.shares_address() {
            Some("a warp's lanes would share its address")
        } else if self.is_gone_from_hopper() {
            Some("only other GPUs run it")
        } else if accesses.iter().any(is_fixed) {
            Some("its address is a number, which reaches no buffer")
        } else {
            None
        }
    }

    fn accesses(&self) -> Vec<MemoryAccess<'_>> {
        self.instruction.memory_accesses().into_iter().flatten().collect()
    }

    /// A block has one thread where a warp's lanes would share their operands or get in each other's way.
    pub fn threads(&self) -> u32 {
        let is_uniform = self.instruction.guard.predicate.file.is_uniform();
        let reads_only_uniform = self.instruction.terms.iter().filter(|term| term.access.reads > 0);
        let files = Vec::from_iter(
            reads_only_uniform.filter_map(|term| register_of(Some(term))).map(|it| it.file),
        );
        let shares_sources =
            files.contains(&RegisterFile::Uniform) && !files.contains(&RegisterFile::General);
        let is_alone = is_uniform
            || self.shares_address()
            || shares_sources
            || self.instruction.has_modifier("SPIN");
        if is_alone && !self.is_collective() { 1 } else { 32 }
    }

    /// Whether it is among the forms that the disassembler prints for sm_90, and an H100 refuses.
    fn is_gone_from_hopper(&self) -> bool {
        let (instruction, mnemonic) = (&self.instruction, self.instruction.mnemonic());
        instruction.operands().flat_map(Operand::selectors).any(|selector| selector == "F32")
            || mnemonic == "ARRIVES" && instruction.modifiers.len() == 2
            || mnemonic == "UF2FP"
            || instruction
                .uses()
                .any(|it| it == Register::new(RegisterFile::Uniform, DESCRIPTOR - 1))
    }

    fn shares_address(&self) -> bool {
        self.instruction.addresses().any(|it| register_of(it.base).is_none())
    }

    fn is_collective(&self) -> bool {
        self.meaning
            .nodes()
            .any(|(_, node, _)| matches!(node, Node::Shuffle { .. } | Node::Ballot(_)))
    }

    pub fn cell(&self) -> Cell {
        let is_mbarrier = ["SYNCS", "ARRIVES"].contains(&self.instruction.mnemonic());
        if is_mbarrier { Cell::Mbarrier } else { Cell::Any }
    }

    /// The kernel's third parameter.
    pub fn constants(&self) -> Vec<u8> {
        let sets = operands::sets(512, Cell::Any);
        sets[(self.word.0 % 509) as usize][..4].iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// A copy of `room`, the cubin of `kernels/judge.cu`, whose code is replaced to try the instruction.
    pub fn cubin(&self, room: &Cubin<'_>, table: &Table) -> Result<Vec<u8>> {
        let kernel = room.function(0).context("the cubin has no kernel")?;
        let assemble = |text: &str| {
            let instruction = table.assemble(text, Control::default(), ByteOffset(0));
            let instruction = instruction.map_err(|error| anyhow!("`{text}`: {error}"))?;
            encode(table, instruction).with_context(|| format!("`{text}` takes no safe control"))
        };
        let (before, after) = self.surroundings();
        let mut words = before.iter().map(|text| assemble(text)).collect::<Result<Vec<_>>>()?;
        words.push(self.word);
        words.extend(after.iter().map(|text| assemble(text)).collect::<Result<Vec<_>>>()?);
        words.resize(kernel.code().len() / size_of::<Word>(), assemble("EXIT")?);
        let mut editor = Editor::new(room);
        editor.overwrite(
            kernel,
            &Vec::from_iter(words.iter().flat_map(|word| word.0.to_le_bytes())),
        )?;
        Ok(editor.finish())
    }

    /// The code before the instruction, and the code after it. R2 points to the thread's set, and R4
    /// to its results.
    fn surroundings(&self) -> (Vec<String>, Vec<String>) {
        let lines = |text: &str| Vec::from_iter(text.lines().map(|line| line.trim().to_owned()));
        let mut before = lines(&format!(
            "LDC R1, c[0x0][0x28]
            VIADD R1, R1, 0xffffffe0
            ULDC.64 UR4, c[0x0][0x208]
            S2R R0, SR_TID.X
            S2R R6, SR_CTAID.X
            IMAD R7, R6, {threads:#x}, R0
            LDC.64 R2, c[0x0][0x210]
            LDC.64 R4, c[0x0][0x218]
            IMAD.WIDE R2, R7, {set:#x}, R2
            IMAD.WIDE R4, R7, {results:#x}, R4
            LDG.E.128 R20, desc[UR4][R2.64+{cell:#x}]
            LDG.E R8, desc[UR4][R2.64+{predicates:#x}]
            R2P PR, R8, 0x7f
            R2UR UR8, R8
            UR2UP UPR, UR8.B1, 0x7f
            LEA R6, R0, {SHARED_BASE:#x}, 0x4
            STG.E.128 desc[UR4][R4.64+{own_cell:#x}], R20
            STS.128 [R6], R20
            STL.128 [R1], R20",
            threads = self.threads(),
            set = 4 * operands::WORDS,
            results = 4 * RESULT_WORDS,
            cell = 4 * operands::CELL,
            predicates = 4 * operands::PREDICATES,
            own_cell = 4 * CELL,
        ));
        before.extend(
            (0..32)
                .step_by(4)
                .map(|it| format!("LDG.E.128 R{}, desc[UR4][R2.64+{:#x}]", SOURCES + it, 4 * it)),
        );
        before.extend((RESULTS..SOURCES).step_by(2).map(|it| format!("CS2R R{it}, SRZ")));
        let uniform = |register: &Register| {
            register.file == RegisterFile::Uniform && register.index >= RESULTS
        };
        before.extend(
            self.instruction.uses().filter(uniform).map(|it| format!("R2UR {it}, R{}", it.index)),
        );
        let mut read_back = None;
        for (nth, operand) in self
            .instruction
            .operands()
            .filter(|it| matches!(it.kind(), OperandKind::Address(_)))
            .enumerate()
        {
            let access = self.accesses().into_iter().find(|access| access.operand == operand);
            before.extend(lines(&self.address(ADDRESSES + 2 * nth as u8, operand.kind(), access)));
            read_back = read_back.or(match access.map(|it| it.location) {
                Some(Location::Memory(Space::Shared, _)) => Some("LDS.128 R20, [R6]"),
                Some(Location::Memory(Space::Local, _)) => Some("LDL.128 R20, [R1]"),
                _ => None,
            });
        }
        // A tensor core takes longer than one stall can cover.
        let mut after = lines("NOP\nNOP\nNOP\nLDGDEPBAR\nDEPBAR.LE SB0, 0x0\nMEMBAR.SC.CTA");
        // Mbarriers have a cache of their own, which loads and stores go past.
        if self.cell() == Cell::Mbarrier {
            after.extend(lines("SYNCS.CCTL.WBALL\nSYNCS.CCTL.IVALL\nMEMBAR.SC.CTA"));
            before.extend(lines("MEMBAR.SC.CTA\nFENCE.VIEW.ASYNC.S"));
        }
        after.extend(
            self.instruction.defs().filter(uniform).map(|it| format!("MOV R{}, {it}", it.index)),
        );
        after.extend(read_back.into_iter().flat_map(|load| {
            lines(&format!("{load}\nSTG.E.128 desc[UR4][R4.64+{:#x}], R20", 4 * CELL))
        }));
        after.extend(lines(&format!(
            "UP2UR UR8, UPR, URZ, 0x7f
            MOV R9, UR8
            P2R R8, PR, RZ, 0x7f
            STG.E.128 desc[UR4][R4.64], R24
            STG.E.128 desc[UR4][R4.64+0x10], R28
            STG.E.64 desc[UR4][R4.64+{:#x}], R8",
            4 * PREDICATES
        )));
        (before, after)
    }

    /// Code that makes the registers numbered `at` lead to the thread's cell.
    fn address(
        &self,
        at: u8,
        operand: OperandKind<'_>,
        access: Option<MemoryAccess<'_>>,
    ) -> String {
        let OperandKind::Address(address) = operand else { return String::new() };
        let (upper, scale) = (at + 1, address.scale().ilog2());
        let add = |from: &str, by: i64| {
            format!("VIADD R{at}, {from}, {:#x}", (by - address.offset) as u32)
        };
        let whole = match access.map(|it| (it.location, it.direction)) {
            Some((Location::Memory(Space::Shared, _), _)) => add("R6", 0),
            Some((Location::Memory(Space::Local, _), _)) => add("R1", 0),
            // A load may be told that nothing writes its bytes, so it reads the set itself.
            Some((_, Direction::Read)) => {
                format!("{}\nMOV R{upper}, R3", add("R2", 4 * operands::CELL as i64))
            }
            _ => format!("{}\nMOV R{upper}, R5", add("R4", 4 * CELL as i64)),
        };
        let zeros = match access
            .filter(|it| it.direction == Direction::Read && self.instruction.has_modifier("ZFILL"))
        {
            Some(access) => {
                format!("LOP3.LUT R{at}, R32, {:#x}, R{at}, 0xea, !PT", access.bytes - 1)
            }
            None => "NOP".into(),
        };
        // The uniform register has the halves that the general one lacks.
        let general_words = register_of(address.base)
            .and(address.base)
            .map_or(0, |base| if is_narrow(address) { 1 } else { base.access.reads });
        let halves = address.uniform.iter().flat_map(|term| {
            (0..term.access.reads).zip(term.register().map_or(0, |it| it.index)..)
        });
        let shares = String::from_iter(halves.map(|(half, number)| match half < general_words {
            true => format!("UMOV UR{number}, URZ\n"),
            false => format!("R2UR UR{number}, R{}\n", at + half),
        }));
        format!("{whole}\n{zeros}\n{shares}SHF.R.U32.HI R{at}, RZ, {scale:#x}, R{at}")
    }
}

fn is_narrow(address: Address<'_>) -> bool {
    address.base.is_some_and(|base| base.suffix.contains("U32"))
}

fn is_number(address: Address<'_>) -> bool {
    address.base.or(address.uniform).is_none()
}

fn register_of(term: Option<&Term>) -> Option<Register> {
    term?.register().filter(|register| !register.is_constant())
}

/// `model` without a guard, and with the kernel's registers, constants and offsets.
fn renamed(model: &Instruction) -> Instruction {
    let mut renamed = Instruction { guard: Guard::ALWAYS, unprinted: Vec::new(), ..model.clone() };
    let (mut source, mut address, mut predicate) = (SOURCES, ADDRESSES, 0);
    let take = |next: &mut u8, count: u8| {
        *next = next.next_multiple_of(count) + count;
        *next - count
    };
    for operand in model.operands() {
        let kind = operand.kind();
        for (nth, term) in
            renamed.terms[operand.start..][..operand.terms.len()].iter_mut().enumerate()
        {
            term.reuse = None;
            let register = register_of(Some(term));
            let numbered =
                |index| register.map_or(term.value, |it| Value::Register(Register { index, ..it }));
            term.value = match (kind, term.value) {
                (OperandKind::Address(it), Value::Integer(_)) if is_number(it) => {
                    Value::Integer(SHARED_BASE)
                }
                (OperandKind::Address(_), Value::Integer(_)) => Value::Integer(OFFSET_IN_ADDRESS),
                (OperandKind::Address(it), _) if nth == 0 && it.descriptor.is_some() => {
                    Value::Register(Register::new(RegisterFile::Uniform, DESCRIPTOR))
                }
                // A copy has one field for the uniform register of its destination and for its descriptor.
                (
                    OperandKind::Address(it),
                    Value::Register(Register { file: RegisterFile::Uniform, .. }),
                ) if it.descriptor.is_none()
                    && model.addresses().any(|other| other.descriptor.is_some()) =>
                {
                    Value::Register(Register::new(RegisterFile::Uniform, DESCRIPTOR - 1))
                }
                (OperandKind::Address(_), Value::Register(Register { file, .. })) => {
                    Value::Register(Register::new(file, address))
                }
                (OperandKind::Constant(_), Value::Integer(_)) => {
                    Value::Integer(if nth == 0 { 0 } else { CONSTANTS })
                }
                // The results are still zero, and so is this index.
                (OperandKind::Constant(_), _) => numbered(SOURCES - 2),
                _ if register.is_none() => term.value,
                (OperandKind::Register(it), _) if it.file.is_predicate() => {
                    numbered(take(&mut predicate, 1))
                }
                _ if term.access.writes > 0 => numbered(RESULTS),
                _ => numbered(take(&mut source, term.access.reads.next_power_of_two().max(4))),
            };
        }
        address += 2 * u8::from(matches!(kind, OperandKind::Address(_)));
    }
    renamed
}

/// The word of `instruction` with control under which all before it has ended, and it ends before the next.
fn encode(table: &Table, mut instruction: Instruction) -> Option<Word> {
    let is_slow = Semantics::of(&instruction).is_some_and(|it| it.variable_latency);
    let barriers = [(Some(0), Some(1)), (None, Some(1)), (Some(0), None), (None, None)];
    barriers[if is_slow { 0 } else { 3 }..].iter().find_map(|&(write_barrier, read_barrier)| {
        instruction.control = Control {
            stall: 15,
            yields: true,
            write_barrier,
            read_barrier,
            wait_mask: 0x3f,
            reuse: 0,
        };
        table.encode(&instruction, ByteOffset(0)).ok()
    })
}
