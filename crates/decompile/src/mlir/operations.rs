//! Prints the ops that compute values.

use sass_meaning::{
    Primitive::{self, *},
    Width,
};

use super::{Operand, POINTER, Printer, list, pointer_to, shared_name, type_name};
use crate::{
    ptx::{Intrinsic, Ptx, Scalar, Slot, fill},
    source::quoted,
    types::Type,
    value::{Field, Object, Op, Value},
};

fn integer(width: Width) -> &'static str {
    type_name(Scalar::unsigned(width))
}

fn bits(kind: &str) -> u32 {
    kind[1..].parse().unwrap_or(64)
}

impl Printer<'_> {
    fn operand(&mut self, value: Value) -> Operand {
        match (self.schedule.load_of(value), self.out.operands.get(&value)) {
            (Some(load), _) => self.statement(load).remove(0),
            (_, Some(known)) => known.clone(),
            _ => self.computation(value),
        }
    }

    /// The bits of `value` as `kind`, or the low ones of them.
    pub(super) fn typed(&mut self, value: Value, kind: &'static str) -> Operand {
        if let Op::Number(_) | Op::Undefined = self.values[value].op {
            return self.constant(self.values.as_number(value).unwrap_or(0), kind);
        }
        let origin = self.out.origin;
        let operand = self.operand(value);
        self.out.origin = origin;
        self.converted(operand, kind)
    }

    pub(super) fn constant(&mut self, number: u64, kind: &'static str) -> Operand {
        let (single, double, unused) =
            (f32::from_bits(number as u32), f64::from_bits(number), 64 - bits(kind));
        let text = match kind {
            "i1" => return self.op(&format!("arith.constant {}", number != 0), kind),
            "f32" if single.is_normal() || single == 0.0 => format!("{single:.8e}"),
            "f64" if double.is_normal() || double == 0.0 => format!("{double:.16e}"),
            "f32" | "f64" => format!("{number:#X}"),
            _ => ((number << unused).cast_signed() >> unused).to_string(),
        };
        self.op(&format!("arith.constant {text} : {kind}"), kind)
    }

    /// Bits are cut off, or zeros added.
    pub(super) fn converted(&mut self, from: Operand, kind: &'static str) -> Operand {
        let is_float = |kind: &str| kind.starts_with('f');
        let name = match bits(from.kind).cmp(&bits(kind)) {
            _ if from.kind == kind => return from,
            std::cmp::Ordering::Equal => "bitcast",
            _ if is_float(from.kind) || is_float(kind) => {
                let word = self.converted(from, "i32");
                return self.converted(word, kind);
            }
            std::cmp::Ordering::Less => "extui",
            std::cmp::Ordering::Greater => "trunci",
        };
        self.cast(&format!("arith.{name}"), from, kind)
    }

    pub(super) fn cast(&mut self, name: &str, from: Operand, kind: &'static str) -> Operand {
        self.op(&format!("{name} {} : {} to {kind}", from.name, from.kind), kind)
    }

    pub(super) fn computation(&mut self, value: Value) -> Operand {
        let (node, kind) = (&self.values[value], integer(self.values.width(value)));
        self.out.origin = Some(self.values.origin_of(value));
        match (node.op, &node.inputs[..]) {
            (Op::Number(_) | Op::Undefined | Op::Variable, _) => {
                self.constant(self.values.as_number(value).unwrap_or(0), kind)
            }
            (Op::Unknown(what), _) => self.op(&format!("unknown {} : {kind}", quoted(&what)), kind),
            (Op::Parameter(field), _) => self.parameter(field),
            (Op::Address(object), _) => self.address_of(object, kind),
            (Op::Ptx(ptx), inputs) => self.computed(ptx, inputs),
            (Op::Compare { outcomes, flushes: true }, inputs) => {
                self.computed(Ptx::comparison(outcomes, true, Width::Word), inputs)
            }
            (Op::Compare { outcomes, .. }, &[a, b]) => {
                let name =
                    ["", "olt", "oeq", "ole", "ogt", "one", "oge", "ord"][usize::from(outcomes)];
                self.binary(
                    &format!("cmpf {name},"),
                    [a, b],
                    type_name(Scalar::float(self.values.width(a))),
                    "i1",
                )
            }
            (Op::Extreme { is_least, is_signed }, &[a, b]) => {
                let name = [["maxui", "maxsi"], ["minui", "minsi"]][usize::from(is_least)]
                    [usize::from(is_signed)];
                self.binary(name, [a, b], kind, kind)
            }
            (Op::Integer(Select), &[a, b, holds]) => {
                let (kind, holds) = (self.kind(value), self.typed(holds, "i1").name);
                self.binary(&format!("select {holds},"), [a, b], kind, kind)
            }
            (Op::Integer(Pair), &[low, high]) => self.pair(value, [low, high]),
            (Op::Integer(primitive), &[a]) => self.unary(primitive, a),
            (Op::Integer(primitive), &[a, b]) => self.arithmetic(primitive, [a, b], kind),
            _ => unreachable!("no node has other inputs"),
        }
    }

    fn parameter(&mut self, Field { parameter, offset, bytes }: Field) -> Operand {
        let name = format!("%arg{parameter}");
        if self.launch.parameters[parameter].is_aggregate() {
            let (kind, alignment) = (
                ["i8", "i16", "i32", "i64"][bytes.ilog2() as usize],
                bytes.min(self.launch.parameters[parameter].alignment),
            );
            let field = self
                .op(
                    &format!("llvm.getelementptr {name}[{offset}] : ({POINTER}) -> {POINTER}, i8"),
                    POINTER,
                )
                .name;
            return self.op(
                &format!(
                    "llvm.load {field} {{alignment = {alignment} : i64}} : {POINTER} -> {kind}"
                ),
                kind,
            );
        }
        match self.types.of_parameter(parameter) {
            Type::Scalar(scalar) => Operand { name, kind: type_name(scalar) },
            Type::Pointer { .. } => {
                self.cast("llvm.ptrtoint", Operand { name, kind: POINTER }, "i64")
            }
        }
    }

    fn address_of(&mut self, object: Object, kind: &'static str) -> Operand {
        let data = &self.launch.decompiler.data;
        let pointer = match object {
            Object::Shared => self.op(
                &format!("llvm.mlir.addressof @{} : !llvm.ptr<3>", shared_name(self.launch)),
                "!llvm.ptr<3>",
            ),
            Object::Frame(_) => self.cast(
                "llvm.addrspacecast",
                Operand { name: "%frame".into(), kind: POINTER },
                "!llvm.ptr<5>",
            ),
            Object::Parameter(nth) => Operand { name: format!("%arg{nth}"), kind: POINTER },
            Object::Import(_) => self.op("unknown \"a function\"", POINTER),
            Object::Data(variable) => {
                let own = pointer_to(data.is_constant(object));
                let own =
                    self.op(&format!("llvm.mlir.addressof @{} : {own}", data.name(variable)), own);
                self.cast("llvm.addrspacecast", own, POINTER)
            }
        };
        self.cast("llvm.ptrtoint", pointer, kind)
    }

    fn binary(
        &mut self,
        name: &str,
        inputs: [Value; 2],
        kind: &'static str,
        result: &'static str,
    ) -> Operand {
        let [a, b] = inputs.map(|it| self.typed(it, kind).name);
        self.op(&format!("arith.{name} {a}, {b} : {kind}"), result)
    }

    fn arithmetic(
        &mut self,
        primitive: Primitive,
        inputs: [Value; 2],
        result: &'static str,
    ) -> Operand {
        let width = self.values.width(inputs[0]);
        let name = match primitive {
            ShiftLeft | ShiftRight | ShiftRightSigned
                if self.values.bounds(inputs[1]).most >= width.bits().into() =>
            {
                return self.computed(Ptx::shift(primitive, width), &inputs);
            }
            Add => "addi",
            Subtract => "subi",
            Multiply => "muli",
            And => "andi",
            Or => "ori",
            Xor => "xori",
            ShiftLeft => "shli",
            ShiftRight => "shrui",
            ShiftRightSigned => "shrsi",
            Equal => "cmpi eq,",
            Less => "cmpi ult,",
            _ => "cmpi slt,",
        };
        self.binary(name, inputs, integer(width), result)
    }

    fn unary(&mut self, primitive: Primitive, input: Value) -> Operand {
        // LLVM 22 takes an upper word with a `mov`, across which ptxas 13.0 regroups products.
        if primitive == High && self.values[input].op == Op::Integer(Multiply) {
            let inputs = vec![self.typed(input, "i64"), self.constant(32, "i32")];
            let shifted =
                self.instruction(Ptx::shift(ShiftRight, Width::Long), None, inputs, false);
            return self.converted(shifted[0].clone(), "i32");
        }
        let mut input = self.typed(input, integer(self.values.width(input)));
        let text = match primitive {
            CountOnes => format!("llvm.intr.ctpop({})", input.name),
            Reverse => format!("llvm.intr.bitreverse({})", input.name),
            LeadingZeros => {
                format!("\"llvm.intr.ctlz\"({}) <{{is_zero_poison = false}}>", input.name)
            }
            _ => {
                if primitive == High {
                    let by = self.constant(32, "i64").name;
                    input = self.op(&format!("arith.shrui {}, {by} : i64", input.name), "i64");
                }
                return self.converted(input, "i32");
            }
        };
        self.op(&format!("{text} : (i32) -> i32"), "i32")
    }

    fn pair(&mut self, value: Value, words: [Value; 2]) -> Operand {
        if let Some((word, is_signed)) = self.values.extended(value) {
            let word = self.typed(word, "i32");
            return self.cast(if is_signed { "arith.extsi" } else { "arith.extui" }, word, "i64");
        }
        let ([low, high], by) =
            (words.map(|it| self.typed(it, "i64").name), self.constant(32, "i64").name);
        let high = self.op(&format!("arith.shli {high}, {by} : i64"), "i64").name;
        self.op(&format!("arith.ori {low}, {high} : i64"), "i64")
    }

    fn computed(&mut self, ptx: Ptx, inputs: &[Value]) -> Operand {
        let (intrinsic, inputs) =
            (ptx.intrinsic_for(self.values, inputs), self.inputs_of(ptx, inputs));
        self.instruction(ptx, intrinsic, inputs, false).remove(0)
    }

    pub(super) fn inputs_of(&mut self, ptx: Ptx, inputs: &[Value]) -> Vec<Operand> {
        ptx.inputs()
            .zip(inputs)
            .map(|(slot, &it)| self.typed(it, type_name(slot.scalar())))
            .collect()
    }

    /// The op for `ptx` where MLIR has one, and else inline assembly.
    pub(super) fn instruction(
        &mut self,
        ptx: Ptx,
        intrinsic: Option<&Intrinsic>,
        inputs: Vec<Operand>,
        is_ordered: bool,
    ) -> Vec<Operand> {
        let results = Vec::from_iter(ptx.results().map(|it| type_name(it.scalar())));
        if let Some(template) = intrinsic.and_then(|it| it.mlir.as_deref()) {
            let text = match results[..] {
                [kind] if !template.contains(' ') => {
                    format!("{template} {} : {kind}", list(inputs.iter().map(|it| &it.name)))
                }
                _ => fill(template, |nth| inputs[nth].name.clone()),
            };
            return self.op_of_any_arity(&text, &results);
        }
        let held = |kind| if kind == "i1" { "i32" } else { kind };
        let inputs =
            Vec::from_iter(inputs.into_iter().map(|it| self.converted(it.clone(), held(it.kind))));
        let constraints = ptx.results().map(|it| format!("={}", it.constraint()));
        let constraints = constraints
            .chain(ptx.inputs().map(|it| Slot::constraint(it).into()))
            .chain(is_ordered.then(|| "~{memory}".into()));
        let returned = match results[..] {
            [] => "()".into(),
            [only] => held(only).into(),
            _ => format!("!llvm.struct<({})>", list(&results)),
        };
        let text = format!(
            "llvm.inline_asm {}\"{}\", \"{}\" {} : ({}) -> {returned}",
            if is_ordered { "has_side_effects " } else { "" },
            ptx.assembly('$'),
            Vec::from_iter(constraints).join(","),
            list(inputs.iter().map(|it| &it.name)),
            list(inputs.iter().map(|it| it.kind)),
        );
        let Some(whole) =
            self.op_of_any_arity(&text, &Vec::from_iter(results.first().map(|&it| held(it)))).pop()
        else {
            return Vec::new();
        };
        match results[..] {
            [only] => vec![self.converted(whole, only)],
            _ => results
                .iter()
                .enumerate()
                .map(|(nth, kind)| {
                    self.op(&format!("llvm.extractvalue {}[{nth}] : {returned}", whole.name), kind)
                })
                .collect(),
        }
    }

    pub(super) fn op_of_any_arity(&mut self, text: &str, kinds: &[&'static str]) -> Vec<Operand> {
        let results = Vec::from_iter(kinds.iter().map(|kind| self.fresh(kind)));
        match results.is_empty() {
            true => self.line(text),
            false => self.line(&format!("{} = {text}", list(results.iter().map(|it| &it.name)))),
        }
        results
    }
}
