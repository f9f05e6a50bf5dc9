//! What a cubin says about its code cannot hide any of it from a scan.

use std::fs;

use sass_analysis::Obstacle;
use sass_common::ByteOffset;
use sass_cubin::{AttributeKind, Cubin, Destination, Editor, Relayout};
use sass_isa::Catalog;
use sass_signatures::{Level, Rules};

/// A fence loop behind a jump table of four entries, of which the third leads to the fence.
struct Switch(Vec<u8>);

const EXIT_INSTR_OFFSETS: AttributeKind = AttributeKind(0x1c);
const INDIRECT_BRANCH_TARGETS: AttributeKind = AttributeKind(0x34);

/// The words of the branch's record in `.nv.info`.
const COUNT: usize = 2;
const TARGETS: usize = 3;

impl Switch {
    fn new() -> Self {
        Self(fs::read(sass_testkit::cubin("fence_switch.ptx", "sm_90", &[])).unwrap())
    }

    /// Changes the words of the part of the file that `find` picks.
    fn edit(
        mut self,
        find: impl for<'a> Fn(sass_cubin::Function<'a>) -> &'a [u8],
        change: impl Fn(&mut [u32]),
    ) -> Self {
        let cubin = Cubin::parse(&self.0).unwrap();
        let part = find(cubin.function(0).unwrap());
        let start = part.as_ptr().addr() - self.0.as_ptr().addr();
        let mut words: Vec<_> =
            part.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect();
        change(&mut words);
        let bytes: Vec<_> = words.into_iter().flat_map(u32::to_le_bytes).collect();
        self.0[start..][..bytes.len()].copy_from_slice(&bytes);
        self
    }

    fn with_attribute(self, kind: AttributeKind, change: impl Fn(&mut [u32])) -> Self {
        self.edit(
            |function| function.attributes().find(|it| it.kind == kind).unwrap().value,
            change,
        )
    }

    fn with_list(change: impl Fn(&mut [u32])) -> Self {
        Self::new().with_attribute(INDIRECT_BRANCH_TARGETS, change)
    }

    fn verdict(&self) -> (Option<Level>, Option<Obstacle>) {
        let cubin = Cubin::parse(&self.0).unwrap();
        let program = sass_load::program(&cubin, Catalog::builtin().table(cubin.sm()).unwrap());
        let verdict = Rules::load(&[], &[]).unwrap().scan(&program);
        (verdict.findings.first().map(|it| it.level), verdict.gaps.first().map(|it| it.cause))
    }

    /// Whether a rewriter gets the branch's targets, and may store the code as if it had moved.
    fn can_move(&self) -> bool {
        let cubin = Cubin::parse(&self.0).unwrap();
        let (function, table) = (cubin.function(0).unwrap(), Catalog::builtin().table(cubin.sm()));
        let view = sass_load::function(function, table.unwrap());
        let offsets = (0..view.code.count()).map(ByteOffset::of_index);
        let places: Vec<_> =
            offsets.map(|at| Destination { entry: at, instruction: Some(at) }).collect();
        let new = Relayout { code: function.code(), places: &places, ..Relayout::default() };
        !view.jump_tables.is_empty() && Editor::new(&cubin).relayout(function, &new).is_ok()
    }
}

const FOUND: (Option<Level>, Option<Obstacle>) = (Some(Level::Match), None);

#[test]
fn a_true_list_is_confirmed() {
    let switch = Switch::new();
    assert_eq!((switch.verdict(), switch.can_move()), (FOUND, true));
}

#[test]
fn targets_that_are_listed_as_zero_come_from_the_table() {
    for zeros in [0..4, 2..3] {
        let switch = Switch::with_list(|list| list[TARGETS..][zeros.clone()].fill(0));
        assert_eq!((switch.verdict(), switch.can_move()), (FOUND, false));
    }
}

#[test]
fn a_false_list_hides_no_arm_and_is_reported() {
    let lies: [fn(&mut [u32]); 4] = [
        |list| list[TARGETS + 2] = list[TARGETS],
        |list| list.swap(TARGETS, TARGETS + 2),
        |list| list[COUNT] = 2,
        |list| list[COUNT] = 0,
    ];
    for (nth, lie) in lies.into_iter().enumerate() {
        let switch = Switch::with_list(lie);
        assert_eq!(switch.verdict(), (Some(Level::Match), Some(Obstacle::DisputedBranch)), "{nth}");
        assert!(!switch.can_move(), "{nth}");
    }
}

#[test]
fn a_table_that_leaves_the_code_is_reported() {
    let leaves = Switch::with_list(|list| list[TARGETS..].fill(0))
        .edit(|function| function.constant_bank(2).unwrap().data, |table| table[0] = 1 << 20);
    assert_eq!(leaves.verdict().1, Some(Obstacle::LostBranch));
}

#[test]
fn a_branch_that_adds_to_its_table_is_reported() {
    let branch = |function: sass_cubin::Function| function.indirect_branches()[0].offset.0 as usize;
    // The lowest byte of the distance that the register is added to.
    let shifted = Switch::new().edit(|it| &it.code()[branch(it)..], |word| word[0] ^= 4 << 16);
    assert_eq!(shifted.verdict().1, Some(Obstacle::DisputedBranch));
}

#[test]
fn the_size_of_a_symbol_and_the_list_of_exits_hide_nothing() {
    let shrink = |symbols: &mut [u32]| symbols.chunks_mut(6).for_each(|it| it[4] = it[4].min(16));
    let switch = Switch::new()
        .with_attribute(EXIT_INSTR_OFFSETS, |exits| exits.fill(0))
        .edit(|function| function.cubin().section_named(".symtab").unwrap().data, shrink);
    assert_eq!(switch.verdict(), FOUND);
}
