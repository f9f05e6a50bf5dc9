//! Runs one thread of an sm_90 kernel on the stand-in's memory. It knows just the instructions of
//! the test kernels and of the `bounds` pass, and nothing of timing.

use std::{collections::HashMap, fs::File, os::unix::fs::FileExt};

use sass_common::ByteOffset;
use sass_cubin::Function;
use sass_isa::{Catalog, Word};

/// As in `driver.c`.
const MEMORY: u64 = 0x2000_0000_0000;
const MEMORY_SIZE: u64 = 1 << 30;
const HEAP: u64 = MEMORY + MEMORY_SIZE / 2;
const DRIVERS_MEMORY: u64 = HEAP - 0x1000;
const TOP_OF_STACK: u32 = 0xff_fdc0;
const PARAMETERS: u64 = 0x210;
const MOST_STEPS: usize = 100_000;
/// The addresses that the two functions of the heap are given.
const MALLOC: u64 = 1;
const FREE: u64 = 2;

/// Where the stand-in puts a variable.
pub fn address_of(variable: &str) -> u64 {
    MEMORY + MEMORY_SIZE - 64 * u64::from(variable.as_bytes()[0])
}

pub struct Machine {
    memory: File,
    heap_objects: u64,
    /// What the heap's own `free` was given, but for null.
    pub freed: Vec<u64>,
    /// How many instructions the latest kernel took.
    pub steps: usize,
}

impl Machine {
    pub fn new(memory: File) -> Self {
        Self { memory, heap_objects: 0, freed: Vec::new(), steps: 0 }
    }

    pub fn read(&self, address: u64) -> u32 {
        let mut bytes = [0; 4];
        self.memory.read_exact_at(&mut bytes, place(address)).unwrap();
        u32::from_le_bytes(bytes)
    }

    pub fn write(&self, address: u64, word: u32) {
        self.memory.write_all_at(&word.to_le_bytes(), place(address)).unwrap();
    }

    pub fn run(&mut self, kernel: Function, arguments: [u64; 3]) {
        let (cubin, mut private) = (kernel.cubin(), HashMap::new());
        let mut constant = |bank: u8, at: u64, number: u64| {
            let space = format!("c[{bank:#x}]");
            private.insert((space.clone(), at), number as u32);
            private.insert((space, at + 4), (number >> 32) as u32);
        };
        constant(0, 0x198, DRIVERS_MEMORY);
        constant(0, 0x28, TOP_OF_STACK.into());
        (0..3).for_each(|nth| constant(0, PARAMETERS + 8 * nth as u64, arguments[nth]));
        for relocation in cubin.relocations(kernel.constant_bank(4).unwrap().index) {
            let address = match cubin.symbol(relocation.symbol).unwrap().name {
                "malloc" => MALLOC,
                "free" => FREE,
                variable => address_of(variable),
            };
            constant(4, relocation.offset, address);
        }
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let words: Vec<_> = Word::all(kernel.code()).collect();
        let lowest = u64::from(TOP_OF_STACK - kernel.stack_size().unwrap());
        self.steps = 0;
        let mut thread = Thread { machine: self, registers: HashMap::new(), private, lowest };
        let mut next = Some(0);
        while let Some(index) = next {
            let instruction = table.decode(words[index], ByteOffset::of_index(index)).unwrap();
            let text = instruction.to_string().replace(".reuse", "");
            next = thread.step(&text, index + 1);
            thread.machine.steps += 1;
            assert!(thread.machine.steps < MOST_STEPS, "it does not end");
        }
    }
}

fn place(address: u64) -> u64 {
    let place = address.wrapping_sub(MEMORY);
    assert!(place < MEMORY_SIZE && address.is_multiple_of(4), "{address:#x} would fault");
    place
}

struct Thread<'a> {
    machine: &'a mut Machine,
    /// Predicates too, as 0 or 1.
    registers: HashMap<String, u32>,
    /// Constant, shared and local memory.
    private: HashMap<(String, u64), u32>,
    /// The bottom of the stack that the cubin asks for.
    lowest: u64,
}

fn is_predicate(operand: &str) -> bool {
    operand.trim_start_matches(['!', 'U']).starts_with('P') && operand != "PR"
}

/// The register that is `nth` after `name`.
fn after(name: &str, nth: usize) -> String {
    let file = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    name[file.len()..].parse().map_or(name.into(), |it: usize| format!("{file}{}", it + nth))
}

impl Thread<'_> {
    fn get(&self, operand: &str) -> u32 {
        match operand.split_at(1) {
            ("!", rest) => self.get(rest) ^ 1,
            ("~", rest) => !self.get(rest),
            ("-", rest) => self.get(rest).wrapping_neg(),
            ("0", rest) => u32::from_str_radix(&rest[1..], 16).unwrap(),
            _ if operand.ends_with("PT") => 1,
            _ if operand.ends_with("RZ") || operand.starts_with("SR_") => 0,
            // What was never written is nothing that code could rely on.
            _ => *self.registers.get(operand).unwrap_or(if is_predicate(operand) {
                &1
            } else {
                &0xdead_beef
            }),
        }
    }

    fn pair(&self, operand: &str) -> u64 {
        u64::from(self.get(operand)) | u64::from(self.get(&after(operand, 1))) << 32
    }

    fn set(&mut self, name: &str, value: u32) {
        self.registers.insert(name.into(), value);
    }

    fn set_pair(&mut self, name: &str, value: u64) {
        self.set(name, value as u32);
        self.set(&after(name, 1), (value >> 32) as u32);
    }

    /// Returns the index of the instruction that runs next.
    fn step(&mut self, text: &str, next: usize) -> Option<usize> {
        let (guard, text) =
            text.strip_prefix('@').and_then(|it| it.split_once(' ')).unwrap_or(("PT", text));
        let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
        let name: Vec<_> = name.trim_start_matches('U').split('.').collect();
        let operands: Vec<_> = operands.split(", ").collect();
        let at = |offset: u32| Some(offset as usize / Word::BYTES);
        match name[0] {
            _ if self.get(guard) == 0 => {}
            "EXIT" => return None,
            "CALL" if name[1] == "ABS" => return at(self.call_heap(self.pair(operands[0]))),
            "BRA" | "CALL" => return at(self.get(operands[0])),
            "RET" => return at(self.pair(operands[0].split(' ').next()?).try_into().unwrap()),
            "NOP" | "BSSY" | "BSYNC" => {}
            _ if text.contains('[') => self.access(&name, &operands),
            _ => self.compute(&name, &operands),
        }
        Some(next)
    }

    /// Returns the offset to go on at.
    fn call_heap(&mut self, function: u64) -> u32 {
        let (argument, back) = (self.pair("R4"), self.get("R20"));
        // A callee has the stack below its caller's, and the scratch registers.
        let stack = u64::from(self.get("R1"));
        self.private.retain(|(space, at), _| space != "L" || *at >= stack);
        [0].into_iter().chain(3..16).for_each(|it| _ = self.registers.remove(&format!("R{it}")));
        if function == MALLOC {
            self.set_pair("R4", HEAP + 0x2000 * self.machine.heap_objects);
            self.machine.heap_objects += 1;
        } else {
            self.machine.freed.extend((argument != 0).then_some(argument));
        }
        back
    }

    fn access(&mut self, name: &[&str], operands: &[&str]) {
        let position = operands.iter().position(|it| it.ends_with(']')).unwrap();
        let (prefix, sum) = operands[position].trim_end_matches(']').rsplit_once('[').unwrap();
        let is_global = name.contains(&"E");
        let term = |term: &str| match term.trim_end_matches(".64") {
            register if is_global && register.contains('R') => self.pair(register),
            other => i64::from(self.get(other).cast_signed()).cast_unsigned(),
        };
        let address = sum.split('+').map(term).fold(0, u64::wrapping_add);
        if name[0] == "QSPC" {
            return self.set(operands[0], (name[2] == "G").into());
        }
        let space = if name[0] == "LDC" { prefix } else { &name[0][2..] };
        let stack = self.lowest..TOP_OF_STACK.into();
        assert!(space != "L" || stack.contains(&address), "{address:#x} is off the stack");
        let words =
            [("64", 2), ("128", 4)].iter().find(|it| name.contains(&it.0)).map_or(1, |it| it.1);
        let places = (0..words).map(|nth| (nth, address + 4 * nth as u64));
        let load = |at| match is_global {
            true => self.machine.read(at),
            false => self.private.get(&(space.into(), at)).copied().unwrap_or(0),
        };
        let old: Vec<_> = places.clone().map(|(_, at)| load(at)).collect();
        let source = |index: usize, nth| self.get(&after(operands[position + index], nth));
        let new = |nth: usize| match (name[0], name.get(2).copied()) {
            ("ATOMG", Some("OR")) => old[nth] | source(1, nth),
            ("ATOMG", Some("ADD")) => old[nth].wrapping_add(source(1, nth)),
            ("ATOMG", Some("CAS")) if (0..words).all(|it| old[it] == source(1, it)) => {
                source(2, nth)
            }
            ("ATOMG", Some("CAS")) => old[nth],
            _ => source(1, nth),
        };
        let stored = places.filter(|_| !name[0].starts_with("LD"));
        for (at, word) in stored.map(|(nth, at)| (at, new(nth))).collect::<Vec<_>>() {
            match is_global {
                true => self.machine.write(at, word),
                false => _ = self.private.insert((space.into(), at), word),
            }
        }
        if let Some(result) = position.checked_sub(1) {
            (0..words).for_each(|nth| self.set(&after(operands[result], nth), old[nth]));
        }
    }

    fn compute(&mut self, name: &[&str], operands: &[&str]) {
        let has = |modifier| name.contains(&modifier);
        let carries = operands[1..].iter().take_while(|it| is_predicate(it)).count();
        let (to, sources) = match name[0] {
            "VOTE" => return self.set(operands[0], self.get(operands[1])),
            "ISETP" => return self.set(operands[0], self.compare(name, &operands[2..]).into()),
            "HFMA2" => return self.set(operands[0], half(operands[3]) << 16 | half(operands[4])),
            "R2P" => {
                let (bits, mask) = (self.get(operands[1]), self.get(operands[2]));
                let chosen = (0..7).filter(|bit| mask >> bit & 1 == 1);
                return chosen.for_each(|bit| self.set(&format!("P{bit}"), bits >> bit & 1));
            }
            "LOP3" if is_predicate(operands[0]) => (operands[1], &operands[2..]),
            _ => (operands[0], &operands[1 + carries..]),
        };
        // A negated term is its complement plus one, which can carry.
        let get = |nth: usize| match sources[nth].strip_prefix('-').filter(|it| it.contains('R')) {
            Some(register) => u64::from(!self.get(register)) + 1,
            None => self.get(sources[nth]).into(),
        };
        let joined = |low, high| get(low) | get(high) << 32;
        let word = |number: u64| number & 0xffff_ffff;
        let carried = |from: usize| (from..sources.len()).map(get).sum::<u64>();
        let result = match name[0] {
            "MOV" | "R2UR" | "S2R" | "S2UR" | "CS2R" => get(0),
            "LEPC" => return self.set_pair(to, get(0)),
            "IADD3" | "VIADD" => carried(0),
            "IMAD" if has("WIDE") => {
                let wide = |it| if has("U32") { get(it) } else { i64::from(get(it) as i32) as u64 };
                let sum = wide(0).wrapping_mul(wide(1)).wrapping_add(self.pair(sources[2]));
                return self.set_pair(to, sum);
            }
            "IMAD" => word(get(0) * get(1)) + carried(2),
            "LEA" if has("HI") => (joined(0, 2) << get(3) >> 32) + get(1) + carried(4),
            "LEA" => word(get(0) << get(2)) + get(1),
            "SHF" => {
                let shifted = match (has("L"), has("S32")) {
                    (true, _) => joined(0, 2) << get(1),
                    (false, true) => (joined(0, 2).cast_signed() >> get(1)).cast_unsigned(),
                    (false, false) => joined(0, 2) >> get(1),
                };
                word(if has("HI") { shifted >> 32 } else { shifted })
            }
            "LOP3" => {
                let row = |bit: u64| (0..3).fold(0, |row, nth| row << 1 | get(nth) >> bit & 1);
                (0..32).map(|bit| (get(3) >> row(bit) & 1) << bit).sum()
            }
            "SEL" => get(usize::from(get(2) == 0)),
            "FLO" => get(0).checked_ilog2().unwrap_or(u32::MAX).into(),
            "P2R" => {
                (0..7).map(|bit| u64::from(self.get(&format!("P{bit}"))) << bit).sum::<u64>()
                    & get(2)
            }
            other => panic!("{other} is not known"),
        };
        self.set(to, result as u32);
        if is_predicate(operands[0]) {
            self.set(operands[0], (result != 0).into());
        }
        (1..=carries).for_each(|nth| self.set(operands[nth], (result >> 32 >= nth as u64).into()));
    }

    fn compare(&self, name: &[&str], sources: &[&str]) -> bool {
        let has = |modifier| name.contains(&modifier);
        let [a, b] = [0, 1].map(|nth| self.get(sources[nth]));
        let order = if has("U32") { a.cmp(&b) } else { a.cast_signed().cmp(&b.cast_signed()) };
        let holds = match name[1] {
            _ if has("EX") && a == b => self.get(sources[3]) == 1,
            "LT" => order.is_lt(),
            "LE" => order.is_le(),
            "GT" => order.is_gt(),
            "GE" => order.is_ge(),
            "EQ" => order.is_eq(),
            _ => order.is_ne(),
        };
        let other = self.get(sources[2]) == 1;
        if has("OR") { holds || other } else { holds && other }
    }
}

/// The bits of a half. The compiler loads small integers so, and those are subnormal.
fn half(text: &str) -> u32 {
    (text.parse::<f64>().unwrap() * f64::from(1 << 24)) as u32
}
