//! Addresses, loads and stores. `sass_isa` says in which space they are, and how wide.

use sass_isa::{
    Address, Constant, OperandKind, Term,
    memory::{self, Direction, Location, MemoryAccess, Ordering},
    semantics::Space,
};

use super::{Expansion, Result, Unknown, Value};
use crate::{Access, Action, AddressSpace, Node, NodeId, Primitive, Width};

impl<'a> Expansion<'a> {
    /// What `sass_isa` says of the access through the operand with this index. Its hints for caches
    /// count as asked about.
    pub(super) fn described(&mut self, index: usize) -> Result<MemoryAccess<'a>> {
        self.modifiers.excuse(|modifier| memory::is_hint(modifier.into()));
        let start = self.operands.get(index).start;
        let mut accesses = self.instruction.memory_accesses().into_iter().flatten();
        accesses.find(|access| access.operand.start == start).ok_or(Unknown::Form)
    }

    /// The sum in the brackets of an operand.
    pub(super) fn address(&mut self, index: usize) -> Result<NodeId> {
        match self.operands.get(index).kind() {
            OperandKind::Constant(constant) => self.constant_offset(constant),
            OperandKind::Address(address) if matches!(address.space, "" | "desc") => {
                let is_short = self.described(index).is_ok_and(|access| {
                    matches!(access.location, Location::Memory(Space::Shared | Space::Local, _))
                });
                let is_narrow = self.operands.marks(index).ask(&["U32"]);
                let known = ["64", "X4", "X8", "X16"];
                self.operands.marks(index).excuse(|mark| known.contains(&mark));
                self.sum(address, if is_short { Width::Word } else { Width::Long }, is_narrow)
            }
            _ => Err(Unknown::Form),
        }
    }

    /// `is_narrow` says that the general register is one word, whatever probing found.
    fn sum(&mut self, address: Address<'_>, width: Width, is_narrow: bool) -> Result<NodeId> {
        let base = self.addend(address.base, width, if is_narrow { 1 } else { 2 });
        let uniform = self.addend(address.uniform, width, 2);
        let [scale, offset] = [address.scale().into(), address.offset.cast_unsigned()]
            .map(|number| self.builder.number(number, width));
        let scaled = self.builder.apply(Primitive::Multiply, &[base?, scale]);
        let registers = self.builder.apply(Primitive::Add, &[scaled, uniform?]);
        Ok(self.builder.apply(Primitive::Add, &[registers, offset]))
    }

    /// The one or two registers of a term of an address.
    fn addend(&mut self, term: Option<&Term>, width: Width, most: u8) -> Result<NodeId> {
        let zero = self.builder.number(0, Width::Word);
        let count = |term: &Term| term.access.reads.min(most).into();
        let words = term.map_or(Ok(Vec::new()), |term| self.read_registers(term, count(term)))?;
        let [low, high] = [0, 1].map(|nth| words.get(nth).copied().unwrap_or(zero));
        Ok(if width == Width::Long {
            self.builder.apply(Primitive::Pair, &[low, high])
        } else {
            low
        })
    }

    fn constant_offset(&mut self, constant: Constant) -> Result<NodeId> {
        let index =
            constant.index.map_or(Value::Literal(0), |it| Value::Place(crate::Place::Register(it)));
        let offset = self.apply(Primitive::Add, &[index, Value::Literal(constant.offset)])?;
        self.node(&offset, Width::Word)
    }

    /// The words of a constant that is an operand of arithmetic.
    pub(super) fn read_constant(
        &mut self,
        constant: Constant,
        count: usize,
    ) -> Result<Vec<NodeId>> {
        let access = Access {
            memory: bank(constant)?,
            address: self.constant_offset(constant)?,
            bytes: 4 * count as u32,
            direction: Direction::Read,
            ordering: Ordering::Weak,
            when: self.builder.number(1, Width::Bit),
        };
        Ok(self.load(access))
    }

    /// An access through the operand with this index. `part` is another address and fewer bytes.
    pub(super) fn access(&mut self, index: usize, part: &[Value]) -> Result<Access> {
        let MemoryAccess { location, direction, bytes, ordering, .. } = self.described(index)?;
        let memory = match location {
            Location::Constant(constant) => bank(constant)?,
            Location::Memory(Space::Global, _) => AddressSpace::Global,
            Location::Memory(Space::Shared, _) => AddressSpace::Shared,
            Location::Memory(Space::Local, _) => AddressSpace::Local,
            Location::Memory(Space::Generic, _) => AddressSpace::Generic,
            Location::Memory(..) => return Err(Unknown::Form),
        };
        let whole = self.address(index)?;
        let (address, bytes) = match part {
            [address, bytes] => {
                (self.node(address, self.builder.meaning.width(whole))?, self.number(bytes)? as u32)
            }
            _ => (whole, bytes),
        };
        Ok(Access { memory, address, bytes, direction, ordering, when: self.condition })
    }

    pub(super) fn load(&mut self, access: Access) -> Vec<NodeId> {
        self.parts(Node::Load(access), access.bytes.div_ceil(4) as usize)
    }

    /// The `count` words of a node that has several.
    pub(super) fn parts(&mut self, whole: Node, count: usize) -> Vec<NodeId> {
        let whole = self.builder.add(whole, Width::Word);
        (0..count).map(|nth| self.builder.add(Node::Part(whole, nth as u8), Width::Word)).collect()
    }

    pub(super) fn store(&mut self, access: Access, value: &Value) -> Result<()> {
        let words = self.words_of(value, access.bytes.div_ceil(4) as usize)?;
        self.builder.act(Action::Store { access, words });
        Ok(())
    }

    /// So many words of an operand, or all those of any other value, which must be as many.
    pub(super) fn words_of(&mut self, value: &Value, count: usize) -> Result<Vec<NodeId>> {
        if let &Value::Operand(index) = value {
            return self.read_words(index, count);
        }
        match self.flatten(value)? {
            words if words.len() == count => {
                words.iter().map(|it| self.node(it, Width::Word)).collect()
            }
            _ => Err(Unknown::Form),
        }
    }
}

fn bank(constant: Constant) -> Result<AddressSpace> {
    match constant.bank {
        sass_isa::Value::Integer(number) => Ok(AddressSpace::Constant(number as u8)),
        // A bank that a register names lies wherever the host bound it.
        _ => Err(Unknown::Form),
    }
}
