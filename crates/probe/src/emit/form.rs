//! Writes one form as the lines of a table.

use sass_isa::{
    Access, Control, Instruction, Joint, Opcode, Value, Vector, Word,
    encoding::{Bits, FieldKind},
};

use super::{
    columns::columns,
    listing::{Listing, NamedLists},
};
use crate::learn::{
    access::{Accesses, jumps_out},
    form::Form,
    model::Model,
    samples::{Kind, Samples},
    tokens::Cell,
};

/// The lines for `form`. `usual` holds the values that compilers leave in its spare bits.
pub(super) async fn form_lines(
    samples: &Samples<'_>,
    form: &Form,
    usual: Word,
    lists: &mut NamedLists,
) -> Vec<String> {
    let mut cells = columns(samples, form).await;
    let accesses = Accesses::learn(samples, form).await;
    let mut widths = access_listings(&accesses, form).await.into_iter();
    let (layout, model) = (&form.layout, &form.model);
    let fixed = model.fixed_mask();
    let allowed = allowed(model);

    let mut lines =
        vec![format!("form {} {}", accesses.base, vector_text(samples, form, accesses.base))];
    let mut line = |key: &str, words: Vec<String>| {
        lines.extend((!words.is_empty()).then(|| format!("  {key} {}", words.join(" "))));
    };
    let variables = model.factors.iter().flat_map(|factor| &factor.variables);
    let fields = layout.fields.iter().flatten().map(|field| field.bits.mask());
    let used = (variables.filter(|it| !it.is_plain()).map(|it| it.bits().mask()).chain(fields))
        .chain(allowed.iter().map(Listing::mask))
        .chain(cells.values().flatten().map(Listing::mask))
        .fold(Opcode::MASK | Control::MASK | fixed, |used, mask| used | mask);
    line("fixed", assignments(fixed, model.base));
    line("spare", assignments(!used, usual));
    line("allow", allowed.iter().map(|listing| listing.spell_flags(lists)).collect());
    line("guard", layout.guard.iter().map(|file| file.prefix().to_owned()).collect());
    let modifiers = cells.remove(&Cell::Modifiers).unwrap_or_default();
    line("modifiers", modifiers.iter().map(|listing| listing.spell(lists, text)).collect());

    for (index, (&(joint, _), field)) in layout.shape.terms.iter().zip(&layout.fields).enumerate() {
        let mut cell = |cell| {
            let joined = |parts: Vec<&String>| parts.into_iter().map(String::as_str).collect();
            cells.remove(&cell).map(|columns| Listing::product(&columns, joined).spell(lists, text))
        };
        let mut words =
            Vec::from_iter(field.as_ref().map(ToString::to_string).or(cell(Cell::Value(index))));
        words.extend(cell(Cell::Prefix(index)).map(|lookup| format!("before {lookup}")));
        words.extend(cell(Cell::Suffix(index)).map(|lookup| format!("after {lookup}")));
        let access = widths.next().filter(|listing| !listing.is_always(&Access::default()));
        words.extend(access.map(|listing| format!("access {}", listing.spell(lists, access_text))));
        line(joint_key(joint), words);
    }
    for (field, listing) in accesses.unprinted.iter().zip(widths) {
        line("touches", vec![field.to_string(), listing.spell(lists, access_text)]);
    }
    lines
}

fn joint_key(joint: Joint) -> &'static str {
    match joint {
        Joint::Comma => ",",
        Joint::Space => "_",
        Joint::Plus => "+",
        Joint::Bracket => "[",
    }
}

fn text(entry: Option<&String>) -> String {
    entry.cloned().unwrap_or_default()
}

/// A reserved value has no width, and is given one register that is read and written.
fn access_text(access: Option<&Access>) -> String {
    let Access { reads, writes } = access.copied().unwrap_or(Access { reads: 1, writes: 1 });
    let part = |(letter, count): (char, u8)| (count > 0).then(|| format!("{letter}{count}"));
    [('r', reads), ('w', writes)].into_iter().filter_map(part).collect()
}

/// The disassembler's text for `word`, with a target as it reads at the place of test vectors.
fn vector_text(samples: &Samples<'_>, form: &Form, word: Word) -> String {
    let Some(sample) = samples.get(word) else { return String::new() };
    let mut instruction: Instruction = sample.instruction();
    let moved = i64::from(Vector::OFFSET.0) - i64::from(sample.offset().0);
    let mut text = sample.line.text.to_string();
    for (index, field) in form.layout.fields.iter().enumerate() {
        if let (Some(FieldKind::Target), Value::Integer(target)) =
            (field.as_ref().map(|field| field.kind), instruction.terms[index].value)
        {
            instruction.terms[index].value = Value::Target(target + moved);
            text = instruction.to_string();
        }
    }
    text
}

/// `bits=value` for each run of `mask`, with the values of `word`.
fn assignments(mask: u128, word: Word) -> Vec<String> {
    let positions: Vec<_> = Bits::positions_in(mask).collect();
    let runs = positions.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(64));
    let assignment = |bits: Bits| match bits.gather(word) {
        small @ ..10 => format!("{bits}={small}"),
        large => format!("{bits}={large:#x}"),
    };
    runs.filter_map(|run| Bits::new(run.iter().copied())).map(assignment).collect()
}

/// Which settings of each factor stay within the form, beyond what its fixed bits say.
fn allowed(model: &Model) -> Vec<Listing<bool>> {
    let fixed = model.fixed_mask();
    let listings = model.factors.iter().map(|factor| {
        Listing::new(&factor.variables, |index| {
            let occurs = (factor.set(model.base, index).0 ^ model.base.0) & fixed == 0;
            occurs.then_some(factor.entries[index].is_some())
        })
    });
    listings.filter(|listing| !listing.is_always(&true)).collect()
}

/// The access of each term, then of each unprinted field.
async fn access_listings(accesses: &Accesses<'_>, form: &Form) -> Vec<Listing<Access>> {
    let Some(model) = &accesses.model else {
        // With no ranges to go by, the cautious guess is that every register is read and written.
        let guess = |(_, kind): &(Joint, Kind)| {
            let reads = matches!(kind, Kind::Register(_)).into();
            let access = Access { reads, writes: if jumps_out(form) { 0 } else { reads } };
            Listing::new(&[], |_| Some(access))
        };
        return form.layout.shape.terms.iter().map(guess).collect();
    };
    let base = accesses.of(&[model.base]).await.remove(0).unwrap_or_default();
    let mut observed = Vec::new();
    for factor in model.factors.iter().filter(|factor| factor.prints()) {
        let words: Vec<_> = (0..factor.size()).map(|index| factor.set(model.base, index)).collect();
        observed.push((factor, accesses.of(&words).await));
    }
    let listing = |(owner, base): (usize, &Access)| {
        let parts = observed.iter().map(|(factor, by_setting)| {
            Listing::new(&factor.variables, |index| {
                by_setting[index].as_ref().map(|all| all[owner])
            })
        });
        Listing::product(&parts.collect::<Vec<_>>(), |parts| {
            let sum = |count: fn(&Access) -> u8| {
                let add = |sum: u8, part: &&Access| {
                    sum.wrapping_add(count(part)).wrapping_sub(count(base))
                };
                parts.iter().fold(count(base), add)
            };
            Access { reads: sum(|access| access.reads), writes: sum(|access| access.writes) }
        })
    };
    base.iter().enumerate().map(listing).collect()
}
