//! Random edits, probes and stacks of passes, none of which may change what a kernel computes.
//!
//! `CASES` sets the number of cases for each architecture, and `FIRST_SEED` where they start.

use std::{collections::BTreeMap, env};

use fastrand::Rng;
use rayon::prelude::*;
use sass_common::ByteOffset;
use sass_cubin::Cubin;
use sass_ir::{Editor, OpId, Role, Side, ValueId};
use sass_isa::semantics::{Kind, Semantics};

use crate::{
    listings,
    rig::{KERNELS, Rig, edit, named, small},
};

const TARGETS: [&str; 5] = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];

/// What the back end may say of a random edit. Any other refusal fails the test.
///
/// The second follows where one pass both parts a return address from its call and disguises its use.
const FAIR_REFUSALS: [&str; 2] =
    ["register is free for a new value", "a call whose return address cannot be told"];

/// It overwrites all that a routine may, and answers whether R3 was other than zero.
const ROUTINE: &str = "MOV R0, 0x7; CS2R R4, SRZ; CS2R R10, SRZ; CS2R R20, SRZ
    ISETP.EQ.AND P0, P1, RZ, RZ, PT; ISETP.EQ.AND P5, P6, RZ, RZ, PT";

#[test]
fn random_changes_keep_every_result() {
    let setting = |name, default| env::var(name).map_or(default, |it| it.parse().unwrap());
    let (first, cases): (u64, u64) = (setting("FIRST_SEED", 0), setting("CASES", 50));
    TARGETS.into_par_iter().for_each(|sm| {
        let (image, mut rig) = (small(sm), Rig::new());
        let expected = KERNELS.map(|kernel| rig.launch(&image, kernel).unwrap());
        let (mut steps, mut refusals) = (0, BTreeMap::<_, usize>::new());
        for seed in first..first + cases {
            let (mut random, mut image) = (Rng::with_seed(seed), image.clone());
            let nth = random.usize(..KERNELS.len());
            let case = format!("{} for {sm}, with FIRST_SEED={seed}", KERNELS[nth]);
            for _ in 0..random.usize(1..=3) {
                steps += 1;
                match step(&rig, &image, KERNELS[nth], &mut random) {
                    Ok(changed) => image = changed,
                    Err(reason) => {
                        let fair = FAIR_REFUSALS.into_iter().find(|it| reason.contains(it));
                        let code = || listing(&image, KERNELS[nth]);
                        let fair = fair.unwrap_or_else(|| panic!("{case}: {reason}\n{}", code()));
                        *refusals.entry(fair).or_default() += 1;
                    }
                }
            }
            let results = rig.launch(&image, KERNELS[nth]);
            assert_eq!(
                results.as_ref(),
                Ok(&expected[nth]),
                "{case}:\n{}",
                listing(&image, KERNELS[nth])
            );
        }
        println!("{sm}: {cases} cases of {steps} steps in all; refused: {refusals:?}");
        assert!(refusals.values().sum::<usize>() * 5 < steps, "{sm}: {refusals:?}");
    });
}

fn listing(image: &[u8], kernel: &str) -> String {
    let index = named(&Cubin::parse(image).unwrap(), kernel).index();
    let lines = listings(image).swap_remove(index).into_iter().enumerate();
    lines.map(|(at, it)| format!("{} {it} | {}\n", ByteOffset::of_index(at), it.control)).collect()
}

/// One pass: a shipped one, or some random changes.
fn step(rig: &Rig, image: &[u8], kernel: &str, random: &mut Rng) -> Result<Vec<u8>, String> {
    let pass = match random.u8(..24) {
        0 => "name = 'bounds'".into(),
        1 | 2 => "name = 'count'".into(),
        3 => format!("name = 'pad'\nevery = {}", random.u8(2..9)),
        4..=6 => "name = 'replace'\npattern = 'IMAD {d}, {a}, R{b}, R{c}'\n\
                  with = ['MOV {t}, R{c}', 'MOV {u}, R{b}', 'IMAD {d}, {a}, {u}, {t}']"
            .into(),
        _ => return edit(image, kernel, |editor| change(editor, random)).map(|(_, image)| image),
    };
    let outcome = rig.apply(&format!("fn = ['{kernel}']\n{pass}"), image)?;
    Ok(outcome.cubin.unwrap_or_else(|| image.to_vec()))
}

fn change(editor: &mut Editor, random: &mut Rng) {
    let mut changer = Changer { editor, random, has_routine: false };
    for _ in 0..changer.random.usize(1..8) {
        let ops = changer.ops();
        let op = ops[changer.random.usize(..ops.len())];
        // A change that does not suit the op, or that the editor turns down, changes nothing.
        _ = match changer.random.u8(..8) {
            0..=2 => changer.reroute(op),
            3 => changer.rebuild(op),
            4 => changer.hoist(op),
            5 => changer.probe(op),
            6 => changer.gate(op),
            _ => changer.leave_early(&ops),
        };
    }
}

struct Changer<'a, 'c> {
    editor: &'a mut Editor<'c>,
    random: &'a mut Rng,
    has_routine: bool,
}

impl Changer<'_, '_> {
    fn ops(&mut self) -> Vec<OpId> {
        let ops: Vec<_> =
            self.editor.blocks().flat_map(|it| self.editor.ops(it).unwrap()).collect();
        ops.into_iter().filter(|&op| self.editor.mnemonic(op).unwrap().unwrap() != "NOP").collect()
    }

    fn semantics(&self, op: OpId) -> Semantics {
        *Semantics::of_mnemonic(self.editor.mnemonic(op).unwrap().unwrap()).unwrap()
    }

    fn neighbours(&mut self, op: OpId) -> (Vec<OpId>, usize) {
        let ops = self.editor.ops(self.editor.block_of(op).unwrap()).unwrap();
        let at = ops.iter().position(|&it| it == op).unwrap();
        (ops, at)
    }

    fn insert(&mut self, side: Side, op: OpId, line: &str, input: ValueId) -> Option<ValueId> {
        let new = self.editor.insert(side, op, line, &[input]).ok()?;
        self.editor.results(new).unwrap().first().copied()
    }

    /// Has `op` read a value through new registers, from as early as the value is written.
    fn reroute(&mut self, op: OpId) -> Option<()> {
        let inputs = self.editor.inputs(op).unwrap();
        let index = self.random.choice(0..inputs.len())?;
        let role = |index| self.editor.role(op, index).unwrap();
        let is_alone = (0..inputs.len()).filter(|&it| role(it) == role(index)).count() == 1;
        let (name, value) = (self.editor.register(inputs[index]).unwrap(), inputs[index]);
        let is_plain = role(index) != Role::Implicit && !self.semantics(op).transfers_control();
        let (encode, decode) = match name.as_bytes()[0] {
            _ if !is_alone || !is_plain || name == "R1" => return None,
            b'R' => {
                ("LOP3.LUT R?, R?, 0x5a5a, RZ, 0x3c, !PT", "LOP3.LUT R?, R?, 0x5a5a, RZ, 0x3c, !PT")
            }
            b'P' => ("SEL R?, RZ, 0x1, !P?", "ISETP.NE.AND P?, PT, R?, RZ, PT"),
            _ => return None,
        };
        let writer = self.editor.definition(value).unwrap().filter(|_| self.random.bool());
        let (side, early) = writer.map_or((Side::Before, op), |it| (Side::After, it));
        let encoded = self.insert(side, early, encode, value)?;
        let decoded = self.insert(Side::Before, op, decode, encoded)?;
        self.editor.set_input(op, index, decoded).ok()
    }

    /// Builds `op` again from its text.
    fn rebuild(&mut self, op: OpId) -> Option<()> {
        let (text, semantics) = (self.editor.text(op).unwrap(), self.semantics(op));
        let is_simple = semantics.is_pure() || semantics.accesses_memory();
        if !is_simple || text.contains('?') || self.editor.names_place(op).unwrap() {
            return None;
        }
        let new = self.editor.insert(Side::Before, op, &text, &[]).ok()?;
        let results = [op, new].map(|it| self.editor.results(it).unwrap());
        let pairs = || results[0].iter().copied().zip(results[1].iter().copied());
        pairs().for_each(|(old, new)| self.editor.replace_uses(old, new).unwrap());
        if self.editor.erase(op).is_err() {
            pairs().for_each(|(old, new)| self.editor.replace_uses(new, old).unwrap());
            self.editor.erase(new).unwrap();
        }
        Some(())
    }

    /// Moves `op` before the one before it, if neither has a register that the other writes.
    fn hoist(&mut self, op: OpId) -> Option<()> {
        let (ops, at) = self.neighbours(op);
        let earlier = ops[at.checked_sub(1)?];
        let is_pure = self.semantics(op).is_pure() && !self.editor.names_place(op).unwrap();
        let mut names = |op, with_inputs: bool| -> Vec<_> {
            let mut values = self.editor.results(op).unwrap();
            values.extend(self.editor.inputs(op).unwrap().into_iter().filter(|_| with_inputs));
            values.into_iter().map(|it| self.editor.register(it).unwrap()).collect()
        };
        let mut meet = |writer, other| {
            let written = names(writer, false);
            names(other, true).iter().any(|it| written.contains(it))
        };
        let is_free = is_pure && !meet(op, earlier) && !meet(earlier, op);
        is_free.then(|| self.editor.move_op(op, Side::Before, earlier).ok())?
    }

    /// Code that fills some scratch registers, and code that ends the thread if one has changed.
    fn scratch(&mut self) -> (String, String) {
        let (mut fill, mut check) = (String::new(), String::new());
        for number in (0..8).filter(|_| self.random.u8(..3) == 0) {
            fill += &format!("MOV T{number}, 0x{number}7\n");
            check += &format!("ISETP.NE.AND Q1, PT, T{number}, 0x{number}7, PT; @Q1 EXIT\n");
        }
        if self.random.bool() {
            fill += "ISETP.EQ.AND Q2, Q3, RZ, RZ, PT\n";
            check += "@!Q2 EXIT; @Q3 EXIT\n";
        }
        (fill, check)
    }

    /// Code that loops or calls a routine, and changes no scratch register but `Q0`.
    fn detour(&mut self) -> &'static str {
        match self.random.u8(..4) {
            0 => {
                if !std::mem::replace(&mut self.has_routine, true) {
                    self.editor.add_routine("trash".into(), ROUTINE.into()).unwrap();
                }
                "CALL Q0, trash, 0x1, PT; @!Q0 EXIT\n"
            }
            1 => {
                "ISETP.NE.AND Q0, PT, RZ, RZ, PT; again:; ISETP.EQ.XOR Q0, PT, RZ, RZ, Q0; @Q0 BRA again\n"
            }
            _ => "",
        }
    }

    fn probe(&mut self, op: OpId) -> Option<()> {
        let ((fill, check), detour) = (self.scratch(), self.detour());
        let side = if self.random.bool() { Side::Before } else { Side::After };
        self.editor.add_probe(side, op, format!("{fill}{detour}{check}"), None).ok()
    }

    /// Sends the warp to a handler or not, which skips `op` in no thread.
    fn gate(&mut self, op: OpId) -> Option<()> {
        let semantics = self.semantics(op);
        if !semantics.accesses_memory() || semantics.is(Kind::Collective) {
            return None;
        }
        let ((fill, check), detour) = (self.scratch(), self.detour());
        let relation = if self.random.bool() { "EQ" } else { "NE" };
        let code = format!("{fill}ISETP.{relation}.AND Q0, PT, RZ, RZ, PT");
        let handler = format!("{detour}{check}ISETP.NE.AND Q0, PT, RZ, RZ, PT");
        self.editor.add_probe(Side::Before, op, code, Some(handler)).ok()
    }

    /// Takes a branch or an exit of the kernel's from a probe just before it.
    fn leave_early(&mut self, ops: &[OpId]) -> Option<()> {
        let leaves =
            |&&op: &&OpId| [Kind::Branch, Kind::Exit].iter().any(|&it| self.semantics(op).is(it));
        let ends: Vec<_> = ops.iter().filter(leaves).copied().collect();
        let op = self.random.choice(ends)?;
        let text = self.editor.text(op).unwrap();
        let line = match text.split_once("BRA 0x") {
            Some((guard, _)) => {
                let target = self.editor.successors(self.editor.block_of(op).unwrap()).unwrap()[0];
                format!("{guard}BRA ^bb{}", target.0)
            }
            None => Some(text).filter(|it| it.ends_with("EXIT"))?,
        };
        let (fill, check) = self.scratch();
        self.editor.add_probe(Side::Before, op, format!("{fill}{check}{line}"), None).ok()
    }
}
