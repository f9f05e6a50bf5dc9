//! Builds a [`Meaning`], and leaves out all that the instruction's own bits already decide.

use crate::{Action, AddressSpace, Meaning, Node, NodeId, Primitive, Width};

#[derive(Default)]
pub(crate) struct Builder {
    pub meaning: Meaning,
}

impl Builder {
    /// Adds a node, or finds an equal one that is there already.
    pub fn add(&mut self, node: Node, width: Width) -> NodeId {
        let (nodes, entry) = (&mut self.meaning.nodes, (node, width));
        let index = nodes.iter().rposition(|known| *known == entry).unwrap_or_else(|| {
            nodes.push(entry);
            nodes.len() - 1
        });
        NodeId(index as u16)
    }

    pub fn number(&mut self, number: u64, width: Width) -> NodeId {
        self.add(Node::Number(number & width.ones()), width)
    }

    pub fn as_number(&self, id: NodeId) -> Option<u64> {
        match self.meaning[id] {
            Node::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The inputs must fit the primitive's signature.
    pub fn apply(&mut self, primitive: Primitive, inputs: &[NodeId]) -> NodeId {
        let width = self.meaning.width(inputs[0]);
        let (_, result) = primitive.signature(width);
        let numbers =
            [0, 1, 2].map(|nth| inputs.get(nth).map_or(Some(0), |&it| self.as_number(it)));
        // Only the hardware knows the very bits of an approximation.
        if let [Some(a), Some(b), Some(c)] = numbers
            && !matches!(primitive, Primitive::Approximate(..))
        {
            return self.number(primitive.evaluate(width, [a, b, c]), result);
        }
        self.simplify(primitive, inputs, width)
            .unwrap_or_else(|| self.add(Node::Apply(primitive, width, inputs.into()), result))
    }

    fn simplify(
        &mut self,
        primitive: Primitive,
        inputs: &[NodeId],
        width: Width,
    ) -> Option<NodeId> {
        use Primitive::*;
        let number = |nth: usize| self.as_number(*inputs.get(nth)?);
        let (a, ones) = (inputs[0], width.ones());
        let inner = match &self.meaning[a] {
            Node::Apply(primitive, _, inputs) => Some((*primitive, inputs.clone())),
            _ => None,
        };
        Some(match (primitive, number(0), number(1), inner) {
            // A number goes second, so that each rule below is needed once.
            (Add | Multiply | And | Or | Xor | Equal, Some(_), None, _) => {
                self.apply(primitive, &[inputs[1], a])
            }
            (
                Add | Subtract | Or | Xor | ShiftLeft | ShiftRight | ShiftRightSigned,
                _,
                Some(0),
                _,
            )
            | (Multiply, _, Some(1), _)
            | (ShiftLeft | ShiftRight | ShiftRightSigned, Some(0), ..) => a,
            (Multiply | And, _, Some(0), _) => inputs[1],
            (And, _, Some(mask), _) if mask == ones => a,
            (Or, _, Some(mask), _) if mask == ones => inputs[1],
            (Xor, _, Some(mask), Some((Xor, twice))) if self.as_number(twice[1]) == Some(mask) => {
                twice[0]
            }
            (Select, ..) if inputs[1] == a => a,
            (Select, _, Some(0), _) if width == Width::Bit => self.apply(And, &[inputs[2], a]),
            (Select, Some(1), ..) if width == Width::Bit => self.apply(Or, &[inputs[2], inputs[1]]),
            (Select, ..) => inputs[usize::from(number(2)? == 0)],
            (Low, .., Some((Pair, halves))) => halves[0],
            (High, .., Some((Pair, halves))) => halves[1],
            _ => return None,
        })
    }

    pub fn act(&mut self, action: Action) {
        self.meaning.actions.push(action);
    }

    /// Drops the nodes that no action needs. A load stays, since it can fault, unless it reads a constant.
    pub fn finish(self) -> Meaning {
        let Meaning { mut nodes, mut actions, reads_guard } = self.meaning;
        let mut is_needed = vec![false; nodes.len()];
        for input in actions.iter_mut().flat_map(Action::inputs_mut) {
            is_needed[input.index()] = true;
        }
        for (index, (node, _)) in nodes.iter_mut().enumerate().rev() {
            is_needed[index] |= matches!(node, Node::Load(access) if !matches!(access.memory, AddressSpace::Constant(_)));
            is_needed[index] |= matches!(node, Node::Idiom(call) if call.has_effect);
            if is_needed[index] {
                node.inputs_mut().into_iter().for_each(|input| is_needed[input.index()] = true);
            }
        }
        let (mut kept, mut new_ids) = (Vec::new(), Vec::new());
        for ((mut node, width), is_needed) in nodes.into_iter().zip(is_needed) {
            new_ids.push(NodeId(kept.len() as u16));
            if is_needed {
                node.inputs_mut().into_iter().for_each(|input| *input = new_ids[input.index()]);
                kept.push((node, width));
            }
        }
        for input in actions.iter_mut().flat_map(Action::inputs_mut) {
            *input = new_ids[input.index()];
        }
        Meaning { nodes: kept, actions, reads_guard }
    }
}
