//! Presents a function's lines to the lifter, with what the target's cubin says of them.

use melior::ir::Location;
use rustc_hash::{FxHashMap, FxHashSet};
use sass_analysis::{Cfg, Encoded, JumpTable, Link, Linked, Subroutine};
use sass_common::ByteOffset;
use sass_isa::Word;

use super::Code;
use crate::{
    Context, Function,
    asm::{
        line::Line,
        mistake::{Mistake, Result},
        places,
    },
    labels::Labels,
    lift::{Lifter, Provenance},
};

impl<'t> Code<'t> {
    /// Gives `function`, which has no block yet, these instructions.
    pub fn lift(&self, function: &Function, target: sass_cubin::Function) -> Result<'t, ()> {
        function.context.charge(self.lines.len());
        let mut view = sass_load::function(target, function.table);
        view.code = Box::new(Encoded::new(function.table, &self.bytes));
        let mut text = Text {
            code: self,
            context: function.context,
            origins: self.label_origins(target),
            labelled: FxHashSet::default(),
        };
        text.follow(&mut view, target)?;

        let at = |(index, mistake): (usize, Mistake)| mistake.at(self.lines[index].text);
        let stand_ins = self.names.stand_ins(&*view.code).map_err(at)?;
        let refused = |error| at((0, Mistake::Ir(error)));
        let lifter = Lifter::new(function, &text, &view, &stand_ins.open).map_err(refused)?;
        if let Some((index, name)) = lifter.undefined().and_then(|it| stand_ins.first_read(it)) {
            return Err(at((index, Mistake::Undefined(name))));
        }
        lifter.run().map_err(refused)
    }

    fn label_origins(
        &self,
        target: sass_cubin::Function,
    ) -> FxHashMap<ByteOffset, Vec<ByteOffset>> {
        let mut all = FxHashMap::<_, Vec<_>>::default();
        for (name, &index) in &self.labels {
            if let Some(origin) = places::origin_of_label(name).filter(|&it| is_inside(it, target))
            {
                let origins = all.entry(ByteOffset::of_index(index)).or_default();
                origins.insert(origins.partition_point(|&it| it < origin), origin);
            }
        }
        all
    }
}

/// Whether the instruction at `offset` is a plain branch, whose target is a block and needs no label.
fn is_jump(view: &sass_analysis::Function, offset: ByteOffset) -> bool {
    let mut scratch = Default::default();
    let instruction = view.code.instruction(offset.index(), &mut scratch);
    instruction.is_some_and(|it| it.mnemonic() == "BRA" && it.terms.len() <= 2)
}

struct Text<'a, 't, 'c> {
    code: &'a Code<'t>,
    context: &'c Context,
    /// The places that have printed labels, each with the old places that those named, in order.
    origins: FxHashMap<ByteOffset, Vec<ByteOffset>>,
    /// The places that the cubin names.
    labelled: FxHashSet<ByteOffset>,
}

impl<'t> Text<'_, 't, '_> {
    /// Moves the subroutines, jump tables and links of `view` to where the text has their lines and labels.
    fn follow(
        &mut self,
        view: &mut sass_analysis::Function,
        target: sass_cubin::Function,
    ) -> Result<'t, ()> {
        let code = self.code;
        let lines = code.lines.iter().enumerate().rev();
        let is_wanted = !view.links.is_empty() || !view.jump_tables.is_empty();
        let lines = lines
            .take_while(|_| is_wanted)
            .filter_map(|(index, it)| Some((it.origin?, (index, it))));
        let lines: FxHashMap<_, _> = lines.collect();
        let line_of =
            |old| lines.get(&old).map(|&(index, line)| (ByteOffset::of_index(index), line));

        let moved = |it: &Subroutine<'_>| self.place(it.start);
        let starts: Vec<_> = view.subroutines.iter().map(moved).collect();
        let subroutines = view.subroutines.iter().zip(starts);
        view.subroutines = subroutines
            .filter_map(|(it, start)| Some(Subroutine { start: start?, ..*it }))
            .collect();
        view.subroutines.sort_by_key(|it| it.start);

        for table in std::mem::take(&mut view.jump_tables) {
            let Some((branch, line)) = line_of(table.branch) else { continue };
            let targets = table.targets.iter().map(|&it| self.needed_place(it, line, target));
            view.jump_tables.push(JumpTable {
                branch,
                targets: targets.collect::<Result<_>>()?,
                ..table
            });
        }
        view.jump_tables.sort_by_key(|it| it.branch);

        for link in std::mem::take(&mut view.links) {
            let Some((at, line)) = line_of(link.at) else { continue };
            let to = match link.to {
                Linked::Code { function, offset } if function == target.index() => {
                    Linked::Code { function, offset: self.needed_place(offset, line, target)? }
                }
                other => other,
            };
            view.links.push(Link { at, to, ..link });
        }
        view.links.sort_by_key(|it| it.at);
        Ok(())
    }

    /// The new offset of the label that was printed for the offset `old`. It is recorded in
    /// `labelled`.
    fn place(&mut self, old: ByteOffset) -> Option<ByteOffset> {
        let index =
            self.code.labels.get(&*places::label(old)).filter(|&&it| it < self.code.lines.len());
        let place = ByteOffset::of_index(*index?);
        self.labelled.insert(place);
        Some(place)
    }

    fn needed_place(
        &mut self,
        old: ByteOffset,
        line: &Line<'t>,
        target: sass_cubin::Function,
    ) -> Result<'t, ByteOffset> {
        // The start never moves, and no label is printed where no instruction is.
        let unlabelled = (old.0 == 0 || !is_inside(old, target)).then_some(old);
        self.place(old)
            .or(unlabelled)
            .ok_or_else(|| Mistake::LostLabel(places::label(old)).at(line.text))
    }
}

/// Whether an instruction of `target` starts at `place`.
fn is_inside(place: ByteOffset, target: sass_cubin::Function) -> bool {
    place.0.is_multiple_of(ByteOffset::STEP) && place.index() < target.code().len() / Word::BYTES
}

impl<'c> Text<'_, '_, 'c> {
    fn at(&self, origin: Option<ByteOffset>) -> Location<'c> {
        origin.map_or_else(
            || Location::unknown(&self.context.mlir),
            |it| self.context.location(it, None),
        )
    }
}

impl<'c> Provenance<'c> for Text<'_, '_, 'c> {
    fn labels(&self, view: &sass_analysis::Function, _: &Cfg, _: &[usize]) -> Labels {
        let named = self.code.named.iter().filter(|(offset, _)| !is_jump(view, **offset));
        Labels::of(named.map(|(&offset, &place)| (offset, place)).collect(), self.labelled.clone())
    }

    fn location(&self, offset: ByteOffset) -> Location<'c> {
        self.at(self.code.lines[offset.index()].origin)
    }

    /// The old block reached up to the next one, also where its last lines have been deleted or replaced.
    fn end_location(&self, last: ByteOffset) -> Location<'c> {
        let lines = &self.code.lines;
        let label = self.origins.get(&last.next()).and_then(|origins| origins.first().copied());
        let next = label.or_else(|| lines.get(last.next().index())?.origin);
        let before_next = next.and_then(|it| it.0.checked_sub(ByteOffset::STEP)).map(ByteOffset);
        self.at(lines[last.index()].origin.max(before_next))
    }

    fn label_locations(&self, place: ByteOffset) -> Vec<Location<'c>> {
        match self.origins.get(&place) {
            Some(origins) => origins.iter().map(|&it| self.at(Some(it))).collect(),
            None => vec![self.at((place.0 == 0).then_some(place))],
        }
    }

    fn is_scheduled(&self, offset: ByteOffset) -> bool {
        self.code.is_scheduled[offset.index()]
    }
}
