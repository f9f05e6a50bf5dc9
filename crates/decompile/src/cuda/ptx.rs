//! Prints an operation of PTX as an operator, an intrinsic or inline assembly.

use super::{
    Printer,
    address::Element,
    helpers,
    syntax::{Binding, Expression},
};
use crate::{
    ir::Space,
    ptx::{Ptx, Scalar, Slot, fill},
    types::{Type, is_shuffle},
    value::Value,
};

impl Printer<'_> {
    /// Its result, or all of them as a struct, or a statement without its semicolon.
    pub(super) fn instruction(
        &mut self,
        ptx: Ptx,
        inputs: &[Value],
        is_ordered: bool,
    ) -> Expression {
        let result = ptx.results().next().map_or(Scalar::U32, Slot::scalar);
        if let Some(special) = self
            .shuffle(ptx, inputs)
            .or_else(|| self.atomic(ptx, inputs))
            .or_else(|| self.volatile(ptx, inputs))
        {
            return special;
        }
        let slots = ptx.inputs().zip(inputs);
        if let Some(template) =
            ptx.intrinsic_for(self.values, inputs).and_then(|it| it.cuda.as_deref())
        {
            let mut inputs =
                Vec::from_iter(slots.map(|(slot, &it)| self.scalar(it, slot.scalar())));
            return match (template.strip_suffix("$0"), template.split(' ').nth(1)) {
                (Some(prefix), _) => inputs.remove(0).prefixed(prefix, result),
                (_, Some(operator)) if template.starts_with('$') => {
                    inputs.remove(0).join(operator, inputs.remove(0), result)
                }
                _ => {
                    let binding =
                        if template.starts_with('(') { Binding::Unary } else { Binding::Primary };
                    let result = if template.contains("clock64") { Scalar::I64 } else { result };
                    Expression::new(fill(template, |nth| inputs[nth].text.clone()), result, binding)
                }
            };
        }
        if ptx.results().next().is_none() {
            let operands = slots.map(|(slot, &it)| {
                helpers::operand(slot, "", &self.scalar(it, slot.scalar()).text)
            });
            let operands = Vec::from_iter(operands);
            return Expression::primary(helpers::assembly(ptx, true, &[], &operands), result);
        }
        let arguments = Vec::from_iter(
            slots.map(|(slot, &it)| self.assigned(it, Type::Scalar(slot.scalar())).text),
        );
        Expression::primary(
            format!("{}({})", self.out.helpers.wrapper(ptx, is_ordered), arguments.join(", ")),
            result,
        )
    }

    /// CUDA's shuffles take a width, which it makes PTX's segment from.
    fn shuffle(&mut self, ptx: Ptx, inputs: &[Value]) -> Option<Expression> {
        let &[value, lane, segment, lanes] = inputs.first_chunk().filter(|_| is_shuffle(ptx))?;
        let (name, last) = match ptx.name().split('.').nth(2)? {
            "up" => ("_up", 0),
            "down" => ("_down", 31),
            "bfly" => ("_xor", 31),
            _ => ("", 31),
        };
        let segment = self.values.as_number(segment)? & 0x1f1f;
        let width =
            [32, 16, 8, 4, 2, 1].into_iter().find(|width| (32 - width) << 8 | last == segment)?;
        let scalar = self.types.of(value).scalar().promoted();
        let (value, [lane, lanes]) =
            (self.scalar(value, scalar), [lane, lanes].map(|it| self.operand(it)));
        let width = if width == 32 { String::new() } else { format!(", {width}") };
        Some(Expression::primary(
            format!("__shfl{name}_sync({lanes}, {value}, {lane}{width})"),
            scalar,
        ))
    }

    fn atomic(&mut self, ptx: Ptx, inputs: &[Value]) -> Option<Expression> {
        let ((intrinsic, scope), Slot::Address(space)) = (ptx.atomic()?, ptx.inputs().next()?)
        else {
            return None;
        };
        let (scalar, template) = (ptx.results().next()?.scalar(), intrinsic.cuda.as_deref()?);
        let suffix = match scope {
            "cta" if space != Space::Shared => "_block(",
            "sys" => "_system(",
            _ => "(",
        };
        let text = fill(&template.replacen('(', suffix, 1), |nth| match nth {
            0 => format!("&{}", self.pointee(inputs[0], space, &Element::of(scalar, true), true)),
            _ => self.scalar(inputs[nth], scalar).text,
        });
        Some(Expression::primary(text, scalar))
    }

    /// What PTX calls relaxed for the whole system, C++ calls volatile.
    fn volatile(&mut self, ptx: Ptx, inputs: &[Value]) -> Option<Expression> {
        let (_, kind) =
            ptx.name().split_once(".relaxed.sys.").filter(|it| ["ld", "st"].contains(&it.0))?;
        let scalars =
            [("u8", Scalar::U8), ("u16", Scalar::U16), ("u32", Scalar::U32), ("u64", Scalar::U64)];
        let (_, scalar) =
            scalars.into_iter().find(|it| it.0 == kind.trim_start_matches("global."))?;
        let Slot::Address(space) = ptx.inputs().next()? else { return None };
        let plain = Element::of(scalar, true);
        let element = Element { name: format!("volatile {}", plain.name), scalar: None, ..plain };
        let place = Expression {
            kind: Type::Scalar(scalar),
            ..self.pointee(inputs[0], space, &element, true)
        };
        Some(match inputs.get(1) {
            Some(&value) => Expression {
                text: format!("{place} = {}", self.assigned(value, place.kind)),
                ..place
            },
            None => place,
        })
    }
}
