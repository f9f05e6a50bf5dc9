//! Reads the forms of a row from a table's text.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    filter::{Pattern, Test},
    form::{Form, Lookup, Modifiers, Source, Spare, TermForm},
};
use crate::{
    Access, Control, Guard, Joint, Opcode, RegisterFile, Symbol, Value,
    encoding::{Bits, Selector, parse_number},
    syntax::{split_value, without_reuse},
};

/// Where the lists that forms refer to by name stand in a table's text, each without its quotes.
#[derive(Debug)]
pub(super) struct Lists(FxHashMap<Box<str>, Range<usize>>);

impl Lists {
    pub fn find(text: &str) -> Self {
        let named = lines(text).filter_map(|line| line.strip_prefix("list ")?.split_once(' '));
        let span = |entries: &str| {
            let start = entries.as_ptr().addr() - text.as_ptr().addr();
            start..start + entries.len()
        };
        Self(named.map(|(name, list)| (name.into(), span(list.trim_matches('"')))).collect())
    }

    pub fn get<'a>(&self, text: &'a str, name: &str) -> Option<&'a str> {
        text.get(self.0.get(name)?.clone())
    }
}

/// Gives the entries of a named list.
pub(super) type FindList<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

/// The line that could not be read.
#[derive(Debug)]
pub(super) struct BadLine<'a>(pub &'a str);

pub(super) fn parse_forms<'a>(
    text: &'a str,
    opcode: Opcode,
    list: FindList<'_>,
) -> Result<Vec<Form>, BadLine<'a>> {
    let mut forms = Vec::new();
    for line in lines(text).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with("form ") {
            forms.push(Form {
                fixed_mask: Opcode::MASK,
                fixed_bits: opcode.word().0,
                ..Form::default()
            });
        } else {
            let words = Words { rest: line, list };
            forms.last_mut().and_then(|form| words.add_to(form)).ok_or(BadLine(line))?;
        }
    }
    forms.iter_mut().for_each(derive);
    let second = forms.iter().find_map(|form| form.predicate_results().nth(1));
    for form in &mut forms {
        form.skips_result = second.is_some() && form.predicate_results().next() == second;
    }
    // Forms with the same fields may print alike in words too rare for probing to have met.
    for at in 1..forms.len() {
        if forms[..at].iter().any(|earlier| has_same_fields(earlier, &forms[at])) {
            forms[at].ambiguous = vec![Lookup::Always(true)];
        }
    }
    Ok(forms)
}

/// As [`str::lines`], but faster: that one would take a tenth of a short scan.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]).map(move |end| {
        let line = &text[std::mem::replace(&mut start, end + 1)..end];
        line.strip_suffix('\r').unwrap_or(line)
    })
}

fn has_same_fields(first: &Form, second: &Form) -> bool {
    let same = |(a, b): (&TermForm, &TermForm)| match (&a.value, &b.value) {
        (Source::Field(a), Source::Field(b)) => a == b,
        (Source::List(_), Source::List(_)) => true,
        _ => false,
    };
    first.terms.len() == second.terms.len() && first.terms.iter().zip(&second.terms).all(same)
}

/// Fills in what follows from the form's lines.
fn derive(form: &mut Form) {
    let mut choices = form.fixed_mask;
    choices |= form.allowed.iter().fold(0, |mask, it| mask | it.plain_mask());
    choices |= form.modifiers.iter().fold(0, |mask, it| mask | it.plain_mask());
    for (index, term) in form.terms.iter().enumerate() {
        choices |= term.prefix.plain_mask() | term.suffix.plain_mask();
        let Source::List(values) = &term.value else { continue };
        choices |= values.plain_mask();
        let Lookup::Always(Value::Name(name)) = values else { continue };
        match name.as_str() {
            "PR" => form.predicate_set = Some((index, RegisterFile::Predicate)),
            "UPR" => form.predicate_set = Some((index, RegisterFile::UniformPredicate)),
            _ => {}
        }
    }
    // Another form may print the same with a spare field's bits fixed.
    choices |= form.spare_mask;
    let guard = if form.guard.is_some() { Guard::MASK } else { 0 };
    form.choice_mask = choices & !(Opcode::MASK | Control::MASK | guard);
}

/// The rest of a line, split at the spaces that are outside quotes.
#[derive(Clone)]
pub(super) struct Words<'a, 'l> {
    pub rest: &'a str,
    pub list: FindList<'l>,
}

impl<'a> Iterator for Words<'a, '_> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_ascii_start();
        let mut quoted = false;
        let end = text.bytes().position(|byte| {
            quoted ^= byte == b'"';
            byte == b' ' && !quoted
        });
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        Some(word).filter(|word| !word.is_empty())
    }
}

impl Words<'_, '_> {
    fn add_to(mut self, form: &mut Form) -> Option<()> {
        match self.next()? {
            "fixed" => {
                for word in &mut self {
                    let (bits, value) = parse_assignment(word)?;
                    form.fixed_mask |= bits.mask();
                    form.fixed_bits |= bits.scatter(value);
                }
            }
            "spare" => {
                for word in &mut self {
                    let (bits, default) = parse_assignment(word)?;
                    form.spare_mask |= bits.mask();
                    form.spare_defaults |= bits.scatter(default);
                    form.spare.push(Spare { first_bit: bits.mask().trailing_zeros() as u8, bits });
                }
            }
            "allow" => form.allowed.extend(self.all_lookups(parse_flag)?),
            "modifiers" => form.modifiers.extend(self.all_lookups(parse_modifiers)?),
            "guard" => {
                let name = self.next()?;
                let mut files = RegisterFile::ALL.into_iter().filter(|file| file.is_predicate());
                form.guard = Some(files.find(|file| file.prefix() == name)?);
            }
            "touches" => {
                let (field, access) = (self.next()?.parse().ok()?, self.next()?);
                form.unprinted_registers.push((field, self.lookup(access, parse_access)?));
            }
            "ambiguous" => form.ambiguous.extend(self.all_lookups(parse_flag)?),
            "," => form.terms.push(self.term(Joint::Comma)?),
            "_" => form.terms.push(self.term(Joint::Space)?),
            "+" => form.terms.push(self.term(Joint::Plus)?),
            "[" => form.terms.push(self.term(Joint::Bracket)?),
            _ => return None,
        }
        self.next().is_none().then_some(())
    }

    pub fn test(&self, key: &str, word: &str) -> Option<Test> {
        if key == "allow" {
            return self.lookup(word, parse_flag).map(Test::from);
        }
        let (bits, value) = parse_assignment(word)?;
        Some(Test::Fixed(Pattern { mask: bits.mask(), bits: bits.scatter(value) }))
    }

    fn term(&mut self, joint: Joint) -> Option<TermForm> {
        let value = self.next()?;
        let value = match value.parse() {
            Ok(field) => Source::Field(field),
            Err(()) => Source::List(self.lookup(value, parse_value)?),
        };
        let mut term = TermForm {
            joint,
            prefix: Lookup::Always(Symbol::default()),
            value,
            suffix: Lookup::Always((Symbol::default(), None)),
            access: Lookup::Always(Access::default()),
        };
        while let Some(key) = self.next() {
            let word = self.next()?;
            match key {
                "before" => term.prefix = self.lookup(word, |text| Some(text.into()))?,
                "after" => term.suffix = self.lookup(word, |text| Some(without_reuse(text)))?,
                "access" => term.access = self.lookup(word, parse_access)?,
                _ => return None,
            }
        }
        Some(term)
    }

    fn all_lookups<T>(&mut self, entry: fn(&str) -> Option<T>) -> Option<Vec<Lookup<T>>> {
        let mut lookups = Vec::new();
        while let Some(word) = self.next() {
            lookups.push(self.lookup(word, entry)?);
        }
        Some(lookups)
    }

    /// Reads `"entry"`, `selector:"entry;entry…"` or `selector:@list`.
    pub fn lookup<T>(&self, word: &str, entry: fn(&str) -> Option<T>) -> Option<Lookup<T>> {
        fn unquote(text: &str) -> Option<&str> {
            text.strip_prefix('"')?.strip_suffix('"')
        }
        if let Some(text) = unquote(word) {
            return entry(text).map(Lookup::Always);
        }
        let (selector, list) = word.split_once(':')?;
        let selector: Selector = selector.parse().ok()?;
        let list = unquote(list).or_else(|| (self.list)(list))?;
        let entries: Box<[T]> = list.split([';']).map(entry).collect::<Option<_>>()?;
        (selector.choices()? == entries.len())
            .then(|| Lookup::Selected(Box::new((selector, entries))))
    }
}

fn parse_assignment(word: &str) -> Option<(Bits, u64)> {
    let (bits, value) = word.split_once('=')?;
    let (bits, value): (Bits, _) = (bits.parse().ok()?, parse_number(value)?);
    (value <= bits.largest()).then_some((bits, value))
}

fn parse_flag(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then_some(text == "1")
}

fn parse_modifiers(text: &str) -> Option<Modifiers> {
    let mut words = text.split(['.']);
    words.next().filter(|before_first_dot| before_first_dot.is_empty())?;
    Some(words.map(Symbol::from).collect())
}

/// An empty entry is one that no allowed word selects.
fn parse_value(text: &str) -> Option<Value> {
    if text.is_empty() {
        return Some(Value::Name(Symbol::default()));
    }
    split_value(text).filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
}

/// Reads `r2`, `w1`, `r4w4` or nothing.
fn parse_access(text: &str) -> Option<Access> {
    let (reads, writes) = text.split_once('w').unwrap_or((text, "0"));
    let reads = if reads.is_empty() { 0 } else { reads.strip_prefix('r')?.parse().ok()? };
    Some(Access { reads, writes: writes.parse().ok()? })
}
