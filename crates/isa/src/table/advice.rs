//! Why an instruction cannot be encoded, and what would fit.

use sass_common::{ByteOffset, closest};

use super::{
    EncodeError, Table,
    form::{Form, Lookup, Source, TermForm},
    solver::{Failure, Reading, Solver},
};
use crate::{
    Control, Float, Instruction, Joint, Opcode, RowId, Symbol, Term, Value,
    encoding::{Field, FieldKind},
    instruction::is_reserved,
    parse_terms,
};

/// How many alternatives a message lists.
const MOST_LISTED: usize = 6;
/// No instruction has as many modifiers. The search for a near one is quadratic in their number.
const MOST_MODIFIERS: usize = 16;

impl Table {
    /// Why `row` is not in this table, with those that may be meant. It is `None` if it is.
    pub fn missing_row(&self, row: RowId) -> Option<EncodeError> {
        let (table, mnemonic) = (self.header.targets.first()?, row.mnemonic);
        let mut rows: Vec<_> = self.rows_named(mnemonic).map(|it| it.id).collect();
        if rows.is_empty() {
            let known = self.rows.iter().map(|row| row.id.mnemonic.as_str());
            let near = closest(&mnemonic.to_ascii_uppercase(), known);
            let hint = near.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            return Some(EncodeError(format!("{table} has no instruction {mnemonic}{hint}")));
        }
        (row.opcode != Opcode::ANY && !rows.contains(&row)).then(|| {
            rows.sort_by_key(|it| it.opcode);
            let rows = listed(rows.iter().map(RowId::to_string), usize::MAX);
            EncodeError(format!("{table} has no row {row}; leave the opcode out, or take {rows}"))
        })
    }

    pub(super) fn explain(&self, instruction: &Instruction, offset: ByteOffset) -> EncodeError {
        self.missing_row(instruction.row).unwrap_or_else(|| {
            let why = Advisor { table: self, instruction, offset }.advise();
            EncodeError(format!("`{instruction}` cannot be encoded: {why}"))
        })
    }
}

struct Advisor<'a> {
    table: &'a Table,
    instruction: &'a Instruction,
    offset: ByteOffset,
}

impl<'a> Advisor<'a> {
    fn advise(&self) -> String {
        let instruction = self.instruction;
        if let Some(RowId { mnemonic, opcode }) = self.row_after(|_| ()) {
            let given = instruction.row.opcode;
            return format!(
                "{mnemonic} takes these operands with opcode {opcode}, and not {given}; \
                 leave the opcode out"
            );
        }
        if self.row_after(|it| it.control = Control::default()).is_some() {
            let control = instruction.control;
            let hint = match self.row_after(|it| it.control.yields = !control.yields) {
                Some(_) if control.yields => "; leave `yield` out",
                Some(_) => "; add `yield`",
                None => "",
            };
            return format!("it cannot be scheduled with `{control}`{hint}");
        }
        if let Some(other) = self.with_other_descriptor() {
            return format!("this architecture writes such an access as `{other}`");
        }
        let attempt = |form| Solver::new(form, instruction, Reading::Lenient).solve(self.offset);
        let failure = |form| (attempt(form).err().unwrap_or(Failure::Combination), form);
        // Of the forms that get equally far, the one with the widest immediate tells most.
        let furthest = self.forms().map(failure).max_by_key(|&(failure, form)| {
            let width = |term| field(&form.terms[term]).map_or(0, |it| it.bits.width());
            (failure, if let Failure::Value(term) = failure { width(term) } else { 0 })
        });
        match furthest {
            None | Some((Failure::Operands, _)) => self.other_operands(),
            Some((Failure::Value(term), form)) => {
                let value = instruction.terms[term].value;
                let range = field(&form.terms[term]).map(|it| capacity(it, value));
                format!("{} does not fit its field{}", brief(value), range.unwrap_or_default())
            }
            Some((Failure::Guard, form)) => match form.guard {
                Some(file) => format!("its guard must be one of {0}0 to {0}6", file.prefix()),
                None => "it takes no guard".to_owned(),
            },
            Some((Failure::Unprinted(bit), _)) => {
                format!("it has no field b{bit}, or the value does not fit; leave that out")
            }
            Some((Failure::Control | Failure::Combination, _)) => self.other_words(),
        }
    }

    /// The forms of all rows of the mnemonic.
    fn forms(&self) -> impl Iterator<Item = &'a Form> + use<'a> {
        let table = self.table;
        table.rows_named(self.instruction.row.mnemonic).flat_map(|row| table.forms(row))
    }

    /// The row that takes the instruction after `change`.
    fn row_after(&self, change: impl FnOnce(&mut Instruction)) -> Option<RowId> {
        Some(self.after(change)?.row)
    }

    fn after(&self, change: impl FnOnce(&mut Instruction)) -> Option<Instruction> {
        let mut changed = self.instruction.clone();
        changed.row.opcode = Opcode::ANY;
        change(&mut changed);
        let word = self.table.try_encode(&changed, self.offset)?;
        self.table.decode(word, self.offset).filter(|it| !it.has_reserved_value())
    }

    /// What can be encoded without the instruction's descriptor, or with one where it has none.
    fn with_other_descriptor(&self) -> Option<Instruction> {
        let terms = &self.instruction.terms;
        let at = terms.iter().rposition(|it| it.prefix == "[")?;
        self.after(|it| match terms[at].joint {
            Joint::Bracket if at > 0 => it.terms[at - 1].joint = it.terms.remove(at - 1).joint,
            joint => {
                it.terms[at].joint = Joint::Bracket;
                let usual = parse_terms("desc[UR4]").unwrap_or_default();
                it.terms.splice(at..at, usual.into_iter().map(|it| Term { joint, ..it }));
            }
        })
    }

    /// Lists the kinds of operand that the mnemonic takes, from the most like those that it is given.
    fn other_operands(&self) -> String {
        let given: Vec<_> = self.instruction.terms.iter().map(Kind::of_term).collect();
        let kinds = |form: &Form| form.terms.iter().map(Kind::of_slot).collect::<Vec<_>>();
        let common = |kinds: &[Kind]| kinds.iter().zip(&given).filter(|(a, b)| a == b).count();
        let mut all: Vec<_> = self.forms().map(kinds).collect();
        all.sort_by_cached_key(|it| {
            (it.len().max(given.len()) - common(it), it.len(), Kind::signature(it))
        });
        let signatures = listed(all.iter().map(|it| Kind::signature(it)), MOST_LISTED);
        format!("{} takes {signatures}", self.instruction.row.mnemonic)
    }

    /// For operands of the right kinds, whose modifiers, marks or names are wrong.
    fn other_words(&self) -> String {
        let Instruction { row, modifiers, terms, .. } = self.instruction;
        let lookups = self.forms().flat_map(|form| &form.modifiers);
        let known = distinct(lookups.flat_map(Lookup::entries).flatten().copied());
        if let Some(wrong) = modifiers.iter().find(|it| !known.contains(it)) {
            let hint = suggest(*wrong, &known, ".");
            return format!("{} has no modifier .{wrong}{hint}", row.mnemonic);
        }
        for (index, term) in terms.iter().enumerate() {
            let names = distinct(self.slots(index).flat_map(names));
            match term.value {
                Value::Name(_) if names.is_empty() => return self.other_operands(),
                Value::Name(name) if !names.contains(&name) => {
                    return format!("it has no operand {name}{}", suggest(name, &names, ""));
                }
                _ => {}
            }
        }
        let near = [self.with_other_modifiers(&known), self.with_other_marks()].concat();
        match near.is_empty() {
            true if self.forms().all(|form| !self.has_kinds_of(form)) => self.other_operands(),
            true => {
                let all = listed(known.iter().map(|it| format!(".{it}")), usize::MAX);
                format!("these modifiers and marks do not go together; it has {all}")
            }
            false => {
                let near = listed(near.iter().map(|it| format!("`{it}`")), MOST_LISTED / 2);
                format!("these modifiers and marks do not go together; did you mean {near}?")
            }
        }
    }

    fn has_kinds_of(&self, form: &Form) -> bool {
        form.terms.iter().map(Kind::of_slot).eq(self.instruction.terms.iter().map(Kind::of_term))
    }

    /// The term at `index` of each form that has as many terms as the instruction.
    fn slots(&self, index: usize) -> impl Iterator<Item = &'a TermForm> + use<'a> {
        let count = self.instruction.terms.len();
        self.forms().filter(move |it| it.terms.len() == count).map(move |it| &it.terms[index])
    }

    /// What can be encoded with one modifier moved; or else with one more; or else with one less.
    fn with_other_modifiers(&self, known: &[Symbol]) -> Vec<Instruction> {
        let count = self.instruction.modifiers.len().min(MOST_MODIFIERS);
        let moved = (0..count * count).filter_map(|pair| {
            self.after(|it| {
                let modifier = it.modifiers.remove(pair / count);
                it.modifiers.insert(pair % count, modifier);
            })
        });
        let added = (0..=count).flat_map(|at| {
            known.iter().filter_map(move |&new| self.after(|it| it.modifiers.insert(at, new)))
        });
        let dropped = (0..count).filter_map(|at| self.after(|it| _ = it.modifiers.remove(at)));
        let mut near: Vec<_> = moved.take(1).collect();
        if near.is_empty() {
            near.extend(added.take(MOST_LISTED).chain(dropped));
        }
        near
    }

    /// What can be encoded with other marks around one value.
    fn with_other_marks(&self) -> Vec<Instruction> {
        let mut near = Vec::new();
        for (at, term) in self.instruction.terms.iter().enumerate() {
            let before = self.slots(at).flat_map(|it| it.prefix.entries()).copied();
            let after = self.slots(at).flat_map(|it| it.suffix.entries()).map(|it| it.0);
            let (before, after) = (distinct(before), distinct(after));
            let is_usual = |marks: &Symbol| marks.contains('[') == term.prefix.contains('[');
            let pairs = before.iter().copied().filter(is_usual);
            let pairs = pairs.flat_map(|prefix| after.iter().map(move |&suffix| (prefix, suffix)));
            let mut pairs: Vec<_> = pairs.collect();
            pairs.sort_by_key(|&(a, b)| (a != term.prefix && b != term.suffix, a.len() + b.len()));
            near.extend(pairs.into_iter().find_map(|(prefix, suffix)| {
                self.after(|it| it.terms[at] = Term { prefix, suffix, ..*term })
            }));
        }
        near
    }
}

/// A term without its value and its optional marks, such as `c[imm]`.
#[derive(PartialEq)]
struct Kind {
    joint: Joint,
    opening: &'static str,
    value: &'static str,
    is_closed: bool,
}

impl Kind {
    fn new(joint: Joint, prefix: Symbol, value: &'static str, suffix: Symbol) -> Self {
        let opening = prefix.as_str().trim_start_matches(['-', '~', '!', '|']);
        Self { joint, opening, value, is_closed: suffix.contains(']') }
    }

    fn of_term(term: &Term) -> Self {
        Self::new(term.joint, term.prefix, Self::of_value(term.value), term.suffix)
    }

    fn of_slot(slot: &TermForm) -> Self {
        let value = match &slot.value {
            Source::Field(field) => match field.kind {
                FieldKind::Register(file) => file.prefix(),
                FieldKind::Integer | FieldKind::Float(_) => "imm",
                FieldKind::Target => "label",
            },
            Source::List(list) => list.entries().first().map_or("", |&it| Self::of_value(it)),
        };
        let prefix = slot.prefix.entries().iter().max_by_key(|it| it.contains('['));
        let suffix = slot.suffix.entries().iter().map(|it| it.0).max_by_key(|it| it.contains(']'));
        Self::new(
            slot.joint,
            prefix.copied().unwrap_or_default(),
            value,
            suffix.unwrap_or_default(),
        )
    }

    fn of_value(value: Value) -> &'static str {
        match value {
            Value::Register(register) => register.file.prefix(),
            Value::Integer(_) | Value::Wide(_) | Value::Float(_) => "imm",
            Value::Target(_) => "label",
            Value::Name(_) => "name",
        }
    }

    fn signature(kinds: &[Self]) -> String {
        let mut text = String::new();
        for Self { joint, opening, value, is_closed } in kinds {
            let joint = match joint {
                _ if text.is_empty() => "",
                Joint::Comma => ", ",
                Joint::Space => " ",
                Joint::Plus => "+",
                Joint::Bracket => "",
            };
            text.extend([joint, opening, value, if *is_closed { "]" } else { "" }]);
        }
        if text.is_empty() { "no operand".to_owned() } else { format!("`{text}`") }
    }
}

fn field(slot: &TermForm) -> Option<&Field> {
    if let Source::Field(field) = &slot.value { Some(field) } else { None }
}

fn names(slot: &TermForm) -> impl Iterator<Item = Symbol> {
    let values = if let Source::List(list) = &slot.value { list.entries() } else { &[] };
    values.iter().filter_map(|it| if let Value::Name(name) = it { Some(*name) } else { None })
}

/// A number as a person would have written it.
fn brief(value: Value) -> String {
    match value {
        Value::Float(float) if float.to_f64().is_finite() => format!("{:?}", float.to_f64()),
        other => format!("{other:#}"),
    }
}

/// What `field` can hold, as the end of a sentence about `value`.
fn capacity(field: &Field, value: Value) -> String {
    let (step, largest) = (1_i128 << field.shift, i128::from(field.bits.largest()));
    let hex = |it: i128| format!("{}{:#x}", if it < 0 { "-" } else { "" }, it.unsigned_abs());
    let (low, high) = (field.bias.into(), i128::from(field.bias) + largest * step);
    let steps = if step > 1 { format!(" in steps of {step}") } else { String::new() };
    match (field.kind, value) {
        (FieldKind::Register(file), _) => {
            format!(", which holds {0}0 to {0}{1}", file.prefix(), largest - 1)
        }
        (FieldKind::Integer, Value::Float(float)) if float.to_f64().fract() != 0.0 => {
            let bits = (float.to_f64() as f32).to_bits();
            format!(", which holds an integer; the bits of that float are {bits:#x}")
        }
        (FieldKind::Integer | FieldKind::Target, _) => {
            format!(", which holds {} to {}{steps}", hex(low), hex(high))
        }
        (FieldKind::Float(format), Value::Float(float))
            if field.shift > 0
                && let Some(Float { bits, .. }) = float.round(format) =>
        {
            let half = 1 << (field.shift - 1);
            let near = Float { format, bits: bits.saturating_add(half) & !(2 * half - 1) };
            format!(
                ", which holds the upper {} bits of an {}; write {near}, or put all bits in registers",
                field.bits.width(),
                field.kind.name()
            )
        }
        (FieldKind::Float(_), _) => format!(", which holds an {}", field.kind.name()),
    }
}

/// Each of `words` that is no reserved value, once.
fn distinct(words: impl Iterator<Item = Symbol>) -> Vec<Symbol> {
    let mut words: Vec<_> = words.filter(|it| !is_reserved(it)).collect();
    words.sort_unstable();
    words.dedup();
    words
}

/// Names what `typed` should have been, or else what it could be, each after `mark`.
fn suggest(typed: Symbol, known: &[Symbol], mark: &str) -> String {
    const MOST_WORDS: usize = 40;
    let all = || listed(known.iter().map(|it| format!("{mark}{it}")), MOST_WORDS);
    match closest(&typed.to_ascii_uppercase(), known.iter().map(|it| it.as_str())) {
        Some(near) => format!("; did you mean {mark}{near}?"),
        None if known.is_empty() => "; it has none".to_owned(),
        None => format!("; it has {}", all()),
    }
}

/// As `a, b or c`, with no repeats, and with at most so many.
fn listed(items: impl Iterator<Item = String>, most: usize) -> String {
    let mut all = Vec::new();
    items.for_each(|item| all.extend((!all.contains(&item)).then_some(item)));
    if all.len() > most {
        let more = all.split_off(most).len();
        all.push(format!("{more} more"));
    }
    match all.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} or {last}", rest.join(", ")),
        _ => all.concat(),
    }
}
