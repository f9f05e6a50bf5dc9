//! A function's lines as words, each encoded as it stands.

mod lifting;
mod unwritten;

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};
use sass_common::{ByteOffset, closest};
use sass_isa::{Instruction, Origin, Register, RegisterFile, Table, Value, Word};

use super::{
    directives::{self, WORD},
    line::{self, Fields, Line},
    mistake::{Mistake, Result},
    names::{self, Names},
    origins,
    places::{self, Filled, Reference, START},
};
use crate::skeleton::prints_distance;

pub struct Code<'t> {
    /// One for each word.
    pub lines: Vec<Line<'t>>,
    /// The words. Registers that are yet to be chosen, and control that is yet to be made, have stand-ins.
    bytes: Vec<u8>,
    is_scheduled: Vec<bool>,
    /// The index of the line after each label.
    labels: FxHashMap<&'t str, usize>,
    /// The place that the last operand of an instruction names, by the instruction's offset.
    named: FxHashMap<ByteOffset, ByteOffset>,
    names: Names,
}

impl<'t> Code<'t> {
    /// Reads the lines of a function, from its `.function` on.
    pub fn read(text: &'t str, table: &Table, target: sass_cubin::Function) -> Result<'t, Self> {
        let (mut lines, labels) = split(text)?;
        // An offset beyond the target's code names none of its instructions, so it is ignored.
        let is_inside = |it: &ByteOffset| (it.0 as usize) < target.code().len();
        lines.iter_mut().for_each(|line| line.origin = line.origin.filter(is_inside));
        if lines.iter().all(|line| line.origin.is_none()) {
            origins::recover(&mut lines, table, target);
        }
        let (bytes, is_scheduled, named, names) = Default::default();
        let code = Self { lines: Vec::new(), bytes, is_scheduled, labels, named, names };
        let (filled, (seen, decoded, descriptors)) = (places::filled(target), Default::default());
        let old = target.code();
        let mut encoder =
            Encoder { table, old, lines: &lines, filled, seen, decoded, descriptors, code };
        for (index, line) in lines.iter().enumerate() {
            let word = encoder.word(ByteOffset::of_index(index), line)?;
            encoder.code.bytes.extend(word.to_bytes());
        }
        let code = encoder.finish();
        Ok(Self { lines, ..code })
    }

    /// Whether the lines say just what `target` holds, and leave nothing to choose.
    pub fn is_same_as(&self, target: sass_cubin::Function) -> bool {
        let stays =
            |index, origin: Option<_>| origin.is_none_or(|it| it == ByteOffset::of_index(index));
        self.bytes == target.code()
            && self.names.is_empty()
            && !self.is_scheduled.contains(&false)
            && self.lines.iter().enumerate().all(|(index, line)| stays(index, line.origin))
            && self.labels.iter().all(|(name, &index)| stays(index, places::origin_of_label(name)))
    }
}

/// The lines that hold instructions, and the index among them that each label names.
fn split(text: &str) -> Result<'_, (Vec<Line<'_>>, FxHashMap<&str, usize>)> {
    let (mut lines, mut defined) = (Vec::new(), Vec::new());
    let all = text.lines().map(str::trim).enumerate();
    for (number, rest) in all.filter(|(_, line)| directives::split(line).is_none()) {
        let line = Line::read(number, rest, |name| defined.push((name, lines.len())));
        lines.extend(line);
    }
    let mut labels = FxHashMap::from_iter([(START, 0)]);
    for (name, index) in defined {
        if name.parse::<Register>().is_ok() || name.starts_with(char::is_numeric) {
            return Err(Mistake::LabelLikeOperand.at(name));
        } else if labels.insert(name, index).is_some() {
            return Err(Mistake::RepeatedLabel.at(name));
        }
    }
    match lines.is_empty() {
        true => Err(Mistake::NoInstruction.at(text.lines().next().unwrap_or(text))),
        false => Ok((lines, labels)),
    }
}

/// What stands for an operand that names a place.
#[derive(Clone, Copy)]
enum Place<'t> {
    Label(ByteOffset),
    Symbol(&'t str),
}

/// Before sm_90 no text shows the descriptor of a global access. A new line takes that of the old access
/// before it, or else of the first.
#[derive(Default)]
struct Descriptors {
    first: Option<Register>,
    latest: Option<Register>,
    /// The new lines that need a descriptor, each with that of the last old access before it.
    wanted: Vec<(ByteOffset, Option<Register>)>,
}

struct Encoder<'a, 't> {
    table: &'a Table,
    /// The target's code.
    old: &'a [u8],
    lines: &'a [Line<'t>],
    filled: FxHashMap<ByteOffset, Filled>,
    /// The relocations in `filled` that a line has claimed so far.
    seen: FxHashSet<ByteOffset>,
    /// The latest word, decoded.
    decoded: Instruction,
    descriptors: Descriptors,
    code: Code<'t>,
}

impl<'t> Encoder<'_, 't> {
    fn word(&mut self, offset: ByteOffset, line: &Line<'t>) -> Result<'t, Word> {
        let fields = Fields::read(line.fields)?;
        let raw = line.text.strip_prefix(WORD).map(str::trim_start);
        self.code.is_scheduled.push(fields.control.is_some() || raw.is_some());
        if let Some(number) = raw {
            let bits = number.strip_prefix("0x").and_then(|it| u128::from_str_radix(it, 16).ok());
            return bits.map(Word).ok_or(Mistake::Expected("a word in hexadecimal").at(number));
        }
        let (text, place) = self.find_place(line)?;
        self.check_symbol(line, place, &fields)?;
        let at_line = |mistake: Mistake| mistake.at(line.text);
        let mut instruction = self.parse(offset, &text, &fields).map_err(at_line)?;
        if let Some(Place::Label(place)) = place {
            self.name(offset, &mut instruction, place);
        }
        let mut word = self.encode(offset, line, &instruction, place).map_err(at_line)?;
        self.table.require_float_field(line.text, word).map_err(|it| at_line(it.into()))?;
        if !self.table.decode_into(word, offset, &mut self.decoded) {
            return Ok(word);
        }
        if let Some(place) = self.numbered_place(line).filter(|_| place.is_none()) {
            self.name(offset, &mut instruction, place.map_err(at_line)?);
            word = self.encode(offset, line, &instruction, None).map_err(at_line)?;
        }
        self.note_descriptor(offset, line.origin.is_none() && fields.unprinted.is_empty());
        self.check_alignment(line).map_err(at_line).map(|()| word)
    }

    /// The instruction's text with a number for the label or the symbol that it has, if it has one.
    fn find_place(&self, line: &Line<'t>) -> Result<'t, (Cow<'t, str>, Option<Place<'t>>)> {
        let labels = &self.code.labels;
        let is_label = |it: &Reference| labels.contains_key(it.operand) || self.wants_label(it);
        let bare = || Reference::last_word(line.text).filter(is_label);
        let Some(reference) = Reference::find(line.text).or_else(bare) else {
            return Ok((line.text.into(), None));
        };
        let (name, operand) = (reference.name(), reference.operand);
        let is_filled = line.origin.is_some_and(|it| self.filled.contains_key(&it));
        let is_symbol =
            || !operand.starts_with('`') || self.filled.values().any(|it| it.symbol == operand);
        let place = match labels.get(name) {
            _ if is_filled => Place::Symbol(operand),
            Some(_) if !reference.after.is_empty() => return Err(Mistake::LabelInside.at(operand)),
            Some(&index) if index == self.lines.len() => return Err(Mistake::LabelAtEnd.at(name)),
            Some(&index) => Place::Label(ByteOffset::of_index(index)),
            None if operand.ends_with(')') && is_symbol() => Place::Symbol(operand),
            None => {
                let near = closest(name, labels.keys().copied()).map(str::to_owned);
                return Err(Mistake::UnknownLabel(near).at(name));
            }
        };
        Ok((reference.blanked().into(), Some(place)))
    }

    /// Whether a word that is no label is meant for one: it is no operand of NVIDIA's, and a target fits there.
    fn wants_label(&self, reference: &Reference) -> bool {
        let word = reference.operand;
        let is_foreign = word.contains(char::is_lowercase) || word.starts_with('.');
        let instruction = || self.table.try_assemble(&reference.blanked(), ByteOffset(0));
        is_foreign
            && !word.starts_with(char::is_numeric)
            && instruction().is_some_and(|it| it.target().is_some())
    }

    /// A relocation goes with its instruction, so the text can neither add, drop nor change one.
    fn check_symbol(
        &mut self,
        line: &Line<'t>,
        place: Option<Place<'t>>,
        fields: &Fields<'t>,
    ) -> Result<'t, ()> {
        let written = match place {
            Some(Place::Symbol(symbol)) => Some(symbol),
            _ => fields.symbol,
        };
        let filled = line.origin.and_then(|origin| Some((origin, self.filled.get(&origin)?)));
        let mistake = match (filled, written) {
            (None, None) => return Ok(()),
            (None, Some(_)) => Mistake::NoRelocation,
            (Some((_, it)), _) if written != Some(&it.symbol) => {
                Mistake::OtherSymbol(it.symbol.clone())
            }
            (Some((origin, _)), _) if self.seen.insert(origin) => return Ok(()),
            _ => Mistake::CopiedRelocation,
        };
        Err(mistake.at(written.unwrap_or(line.text)))
    }

    fn parse(
        &mut self,
        offset: ByteOffset,
        text: &str,
        fields: &Fields,
    ) -> std::result::Result<Instruction, Mistake> {
        let marked = text.contains(['%', '?']).then(|| names::mark(text));
        let (text, mentions) = marked.as_ref().map_or((text, &[][..]), |it| (&it.0, &it.1));
        let mut instruction = Instruction::parse(text)?;
        fields.complete(&mut instruction);
        let is_lower_case = |name: &str| name.starts_with(|it: char| it.is_ascii_lowercase());
        for term in &instruction.terms {
            if let Value::Name(name) = term.value
                && is_lower_case(&name)
                && self.table.try_encode(&instruction, offset).is_none()
                && self.table.missing_row(instruction.row).is_none()
            {
                return Err(Mistake::LowerCase(name.to_string()));
            }
        }
        if !mentions.is_empty() {
            let fits = |it: &Instruction| self.table.try_encode(it, offset).is_some();
            self.code.names.bind(offset.index(), &mut instruction, mentions, fits)?;
        }
        Ok(instruction)
    }

    /// Makes the last operand of the instruction at `offset` name `place`.
    fn name(&mut self, offset: ByteOffset, instruction: &mut Instruction, place: ByteOffset) {
        let base = if prints_distance(instruction) { offset.next().0 } else { 0 };
        if let Some(last) = instruction.terms.last_mut() {
            last.value = Value::Integer(i64::from(place.0) - i64::from(base));
            self.code.named.insert(offset, place);
        }
    }

    fn encode(
        &self,
        offset: ByteOffset,
        line: &Line,
        instruction: &Instruction,
        place: Option<Place>,
    ) -> std::result::Result<Word, Mistake> {
        let encode = |instruction: &Instruction| match (place, line.origin) {
            (Some(Place::Symbol(_)), Some(origin)) => {
                line::try_encode_relocated(self.table, instruction, offset, origin)
            }
            _ => line::try_encode(self.table, instruction, offset),
        };
        // A user deletes a line's braces to have it scheduled anew. So try first with the row and
        // the unprinted bits that it had.
        let old =
            self.old_instruction(line).filter(|it| it.row.mnemonic == instruction.row.mnemonic);
        let as_before = old.and_then(|Instruction { row, unprinted, .. }| {
            encode(&Instruction { row, unprinted, ..instruction.clone() })
        });
        (as_before.or_else(|| encode(instruction)))
            .ok_or_else(|| line::explain(self.table, line.text, instruction, offset))
    }

    /// The instruction that `line` was, if the line has no fields.
    fn old_instruction(&self, line: &Line) -> Option<Instruction> {
        let origin = line.origin.filter(|_| line.fields.is_empty())?;
        self.table.decode(self.old_word(origin)?, origin)
    }

    fn old_word(&self, origin: ByteOffset) -> Option<Word> {
        Word::all(self.old.get(origin.0 as usize..)?).next()
    }

    /// A target that is written as a number means the line with that offset, wherever that is now.
    fn numbered_place(&self, line: &Line) -> Option<std::result::Result<ByteOffset, Mistake>> {
        let Value::Target(target @ 1..) = self.decoded.terms.last()?.value else { return None };
        let target = ByteOffset(target.try_into().ok()?);
        let is_filled = line.origin.is_some_and(|it| self.filled.contains_key(&it));
        self.old_word(target)
            .filter(|_| target.0.is_multiple_of(ByteOffset::STEP) && !is_filled)?;
        let labelled = self.code.labels.get(&*places::label(target)).copied();
        let index = labelled.or_else(|| self.lines.iter().position(|it| it.origin == Some(target)));
        let index = index.filter(|&index| index < self.lines.len());
        Some(index.map(ByteOffset::of_index).ok_or(Mistake::UnknownOffset(target)))
    }

    fn note_descriptor(&mut self, offset: ByteOffset, is_new: bool) {
        let (instruction, descriptors) = (&self.decoded, &mut self.descriptors);
        let hidden = instruction.implicit.iter().find(|it| it.origin == Origin::Unprinted);
        let shown = || instruction.terms.iter().find(|it| it.prefix == "desc[")?.register();
        match hidden {
            Some(_) if is_new => descriptors.wanted.push((offset, descriptors.latest)),
            _ => {
                descriptors.latest =
                    hidden.map(|it| it.first).or_else(shown).or(descriptors.latest);
                descriptors.first = descriptors.first.or(descriptors.latest);
            }
        }
    }

    /// The encoder takes any register, and a GPU refuses a wide operand that starts at an odd one.
    fn check_alignment(&self, line: &Line) -> std::result::Result<(), Mistake> {
        let misaligned = |instruction: &Instruction| {
            let widths =
                instruction.effects().map(|it| (it.first, it.access.reads.max(it.access.writes)));
            let mut general = widths.filter(|(first, _)| first.file == RegisterFile::General);
            general.find(|(first, width)| *width > 1 && first.index % 2 == 1)
        };
        let was_aligned = || {
            let old = line.origin.and_then(|it| self.table.decode(self.old_word(it)?, it));
            line.origin.is_none() || old.is_some_and(|it| misaligned(&it).is_none())
        };
        match misaligned(&self.decoded) {
            Some((first, width)) if was_aligned() => Err(Mistake::Misaligned(first, width)),
            _ => Ok(()),
        }
    }

    fn finish(mut self) -> Code<'t> {
        for (offset, latest) in self.descriptors.wanted {
            let bytes = &mut self.code.bytes.as_chunks_mut().0[offset.index()];
            let (word, descriptor) =
                (Word(u128::from_le_bytes(*bytes)), latest.or(self.descriptors.first));
            let new = descriptor.and_then(|it| self.table.with_unprinted_register(word, it));
            *bytes = new.unwrap_or(word).to_bytes();
        }
        self.code
    }
}
