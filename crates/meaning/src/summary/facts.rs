//! What follows from a predicate's being true or false.
//!
//! A predicate is a Boolean function of a few atoms, which are comparisons and other predicates. Its
//! truth table is written out, and an atom is known if all rows with the right result agree on it.

use sass_isa::Register;

use crate::{Meaning, Node, NodeId, Place, Primitive, Width};

/// The truth table of each atom, with a bit for each row. Nothing is said about a function of more.
const COLUMNS: [u64; 6] = [
    0xaaaa_aaaa_aaaa_aaaa,
    0xcccc_cccc_cccc_cccc,
    0xf0f0_f0f0_f0f0_f0f0,
    0xff00_ff00_ff00_ff00,
    0xffff_0000_ffff_0000,
    0xffff_ffff_0000_0000,
];

/// Something that was so before an instruction ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// A predicate had this value.
    Predicate(Register, bool),
    /// An integer was zero.
    Zero(NodeId),
    /// Two integers were equal.
    Equal([NodeId; 2]),
}

/// A truth value that is not made of others.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Atom {
    IsZero(NodeId),
    Other(NodeId),
}

impl Meaning {
    /// What follows where the instruction sets `predicate` to `holds`.
    ///
    /// An integer that is below one counts as zero even if it has a sign. That suits indices and
    /// counts, but proves nothing about a value that may be negative.
    pub fn facts(&self, predicate: Register, holds: bool) -> Vec<Fact> {
        let (mut atoms, mut facts) = (Vec::new(), Vec::new());
        let table = self.written(predicate).and_then(|it| self.truth_table(it, &mut atoms));
        let rows = table.map_or(0, |table| if holds { table } else { !table });
        for (atom, column) in atoms.into_iter().zip(COLUMNS) {
            let is_true = rows & column != 0;
            if is_true == (rows & !column != 0) {
                continue;
            }
            match atom {
                Atom::IsZero(integer) if is_true => self.add_zeros(integer, &mut facts),
                Atom::IsZero(_) => {}
                Atom::Other(id) => facts.extend(match &self[id] {
                    &Node::Read(Place::Register(it)) => Some(Fact::Predicate(it, is_true)),
                    Node::Apply(Primitive::Equal, _, sides) if is_true => {
                        Some(Fact::Equal([sides[0], sides[1]]))
                    }
                    _ => None,
                }),
            }
        }
        facts
    }

    /// The rows in which a truth value holds. Its new atoms are added to `atoms`.
    fn truth_table(&self, id: NodeId, atoms: &mut Vec<Atom>) -> Option<u64> {
        use Primitive::*;
        let (primitive, width, inputs) = match &self[id] {
            Node::Number(holds) => return Some(holds.wrapping_neg()),
            Node::Apply(primitive, width, inputs) => (*primitive, *width, inputs),
            _ => return column(Atom::Other(id), atoms),
        };
        if width == Width::Bit {
            let tables = inputs.iter().map(|&input| self.truth_table(input, atoms));
            return match (primitive, &tables.collect::<Option<Vec<_>>>()?[..]) {
                (And | Or | Xor, &[a, b]) => Some(primitive.evaluate(Width::Long, [a, b, 0])),
                (Equal, &[a, b]) => Some(!(a ^ b)),
                (Select, &[a, b, c]) => Some(a & c | b & !c),
                _ => None,
            };
        }
        let number = |nth: usize| self.number(*inputs.get(nth)?);
        match (primitive, number(0), number(1)) {
            (Equal, _, Some(0)) | (Less | LessSigned, _, Some(1)) => {
                column(Atom::IsZero(inputs[0]), atoms)
            }
            (Less | LessSigned, Some(0), _) => Some(!column(Atom::IsZero(inputs[1]), atoms)?),
            (Less, _, Some(0)) => Some(0),
            _ => column(Atom::Other(id), atoms),
        }
    }

    /// A union of bits is zero only if each of its parts is.
    fn add_zeros(&self, integer: NodeId, facts: &mut Vec<Fact>) {
        match &self[integer] {
            Node::Apply(Primitive::Or | Primitive::Pair, _, parts) => {
                parts.iter().for_each(|&part| self.add_zeros(part, facts));
            }
            _ => facts.push(Fact::Zero(integer)),
        }
    }
}

fn column(atom: Atom, atoms: &mut Vec<Atom>) -> Option<u64> {
    let index = atoms.iter().position(|&known| known == atom).unwrap_or_else(|| {
        atoms.push(atom);
        atoms.len() - 1
    });
    COLUMNS.get(index).copied()
}
