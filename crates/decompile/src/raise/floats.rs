//! Float arithmetic, as the PTX that gives the same bits.

use sass_meaning::{
    Approximation, Idiom, IdiomUse, Named, Node, NodeId, Primitive, Signedness, Width,
    float::{Format, Rounding},
};

use super::{Result, step::Step};
use crate::value::{EQUAL, LESS, Op, Outcomes, Value};

/// 1 / 2π, by which PTX's sine multiplies before it asks the hardware.
const TURNS_PER_RADIAN: u64 = 0x3e22_f983;

fn letter(format: Format) -> char {
    match format {
        Format::F32 => 'f',
        Format::F64 => 'd',
        _ => 'h',
    }
}

pub fn rounding_name(rounding: Rounding) -> &'static str {
    match rounding {
        Rounding::Nearest => "rn",
        Rounding::Zero => "rz",
        Rounding::Down => "rm",
        Rounding::Up => "rp",
    }
}

fn named<T: Named>(call: &IdiomUse, nth: usize) -> Result<T> {
    call.names.get(nth).and_then(|it| T::named(it)).ok_or_else(|| "its entry is wrong".into())
}

fn flag(is_set: bool, text: &str) -> &str {
    if is_set { text } else { "" }
}

impl Step<'_, '_> {
    /// `primitive`, if it is one on floats. With `flushes`, no input or result is subnormal.
    pub(super) fn float(
        &mut self,
        primitive: Primitive,
        ids: &[NodeId],
        flushes: bool,
    ) -> Result<Option<Value>> {
        let mut arithmetic = |name: &str, format, rounding| {
            let inputs = self.operands(format, ids, flushes)?;
            Ok::<_, String>(self.arithmetic(name, format, rounding, flushes, &inputs))
        };
        Ok(Some(match primitive {
            Primitive::FloatAdd(format, rounding) => arithmetic("add", format, rounding)?,
            Primitive::FloatMultiply(format, rounding) => arithmetic("mul", format, rounding)?,
            Primitive::Fma(format, rounding) => arithmetic("fma", format, rounding)?,
            Primitive::FloatEqual(format) => self.compare(EQUAL, format, ids)?,
            Primitive::FloatLess(format) => self.compare(LESS, format, ids)?,
            Primitive::Convert(from, to, rounding) => {
                let input = self.operands(from, ids, false)?[0];
                self.convert(from, to, rounding, flag(flushes, ".ftz"), input)
            }
            Primitive::Integral(format, rounding) => {
                let (input, ftz) = self.operand_and_flush(format, ids[0])?;
                let (name, how) = (format.name(), rounding_name(rounding));
                self.on(&format!("cvt.{how}i{ftz}.{name}"), format, &[input])
            }
            Primitive::FromInteger(signedness, to, rounding) => {
                self.of_integer(signedness, to, rounding, ids[0])?
            }
            Primitive::ToInteger(from, signedness, rounding) => {
                let is_signed = signedness == Signedness::Signed;
                self.whole(from, rounding, ids[0], 64, is_signed, true)?
            }
            Primitive::Approximate(function, format) => {
                self.approximate(function, format, ids[0], flushes)?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn float_idiom(&mut self, call: &IdiomUse) -> Result<Value> {
        let (format, ids) = (named::<Format>(call, 0)?, &call.inputs[..]);
        match call.idiom {
            Idiom::Flush | Idiom::FlushProduct => self.flush(format, ids[0]),
            Idiom::Saturate => {
                let inputs = self.operands(format, ids, false)?;
                Ok(self.on(&format!("cvt.sat.{}", format.name()), format, &inputs))
            }
            Idiom::Extreme => {
                let flushes = format == Format::F32 && self.are_flushed(format, &ids[..2]);
                let (inputs, is_least) =
                    (self.operands(format, &ids[..2], flushes)?, self.value(ids[2])?);
                let modifiers =
                    [flag(flushes, ".ftz"), flag(self.number(ids[3])? != 0, ".NaN")].concat();
                let [least, greatest] =
                    ["min", "max"].map(|it| self.on(&format!("{it}{modifiers}"), format, &inputs));
                let is_greatest = self.raiser.values.with(Primitive::Equal, is_least, 0);
                Ok(self.raiser.values.select(is_greatest, greatest, least))
            }
            Idiom::Whole => {
                let [bits, is_signed, gives_zero] = [1, 2, 3].map(|nth| self.number(ids[nth]));
                self.whole(
                    format,
                    named(call, 1)?,
                    ids[0],
                    bits?,
                    is_signed? != 0,
                    gives_zero? != 0,
                )
            }
            Idiom::Narrow => {
                let input = self.operands(format, &ids[..1], false)?[0];
                let (is_finite, rectifies) = (self.number(ids[1])? != 0, self.number(ids[2])? != 0);
                let modifiers = [flag(rectifies, ".relu"), flag(is_finite, ".satfinite")].concat();
                self.narrow(format, named(call, 1)?, named(call, 2)?, &modifiers, input)
            }
            _ => Err("its entry is wrong".into()),
        }
    }

    /// An instruction whose inputs and result all have `format`.
    fn on(&mut self, name: &str, format: Format, inputs: &[Value]) -> Value {
        let mut text = format!("{name}.{} ={}", format.name(), letter(format));
        inputs.iter().for_each(|_| text.extend([',', ' ', '$', letter(format)]));
        self.compute(&text, inputs)
    }

    fn arithmetic(
        &mut self,
        name: &str,
        format: Format,
        rounding: Rounding,
        flushes: bool,
        inputs: &[Value],
    ) -> Value {
        let values = &*self.raiser.values;
        let operation = |it: Value| match values[it].op {
            Op::Ptx(ptx) => ptx.operation(),
            _ => "",
        };
        let (mut name, mut inputs) = (name, smallvec::SmallVec::<[_; 3]>::from_slice(inputs));
        if name == "add" && rounding == Rounding::Nearest && !flushes {
            // Adding -0 is how the compiler widens a half.
            let zero = inputs.iter().position(|&it| values.as_number(it) == Some(format.sign()));
            if let Some(other) =
                zero.map(|nth| inputs[1 - nth]).filter(|&it| operation(it) == "cvt")
            {
                return other;
            }
            let is_negative =
                |bits: &u64| (format.sign() + 1..format.sign() + format.infinity()).contains(bits);
            if let Some(bits) =
                values.as_number(inputs[1]).filter(is_negative).filter(|_| letter(format) != 'h')
            {
                inputs[1] = self.raiser.values.number(bits - format.sign(), format.width());
                return self.on("sub.rn", format, &inputs);
            }
            let negated = inputs.iter().rposition(|&it| operation(it) == "neg");
            if let Some(nth) = negated.filter(|_| letter(format) != 'h') {
                (name, inputs) =
                    ("sub", [inputs[1 - nth], values[inputs[nth]].inputs[0]][..].into());
            }
        }
        self.on(
            &format!("{name}.{}{}", rounding_name(rounding), flag(flushes, ".ftz")),
            format,
            &inputs,
        )
    }

    /// If the node flushes a subnormal number to zero, that number.
    fn unflushed(&self, id: NodeId) -> Option<NodeId> {
        match &self.meaning[id] {
            Node::Idiom(call) if call.idiom == Idiom::Flush => Some(call.inputs[0]),
            _ => None,
        }
    }

    fn are_flushed(&self, format: Format, ids: &[NodeId]) -> bool {
        let is_normal = |bits: u64| bits & format.infinity() != 0 || bits & !format.sign() == 0;
        ids.iter().any(|&id| self.unflushed(id).is_some())
            && ids
                .iter()
                .all(|&id| self.unflushed(id).is_some() || self.number(id).is_ok_and(is_normal))
    }

    /// The inputs of float arithmetic. A flipped or cleared sign bit becomes `neg` or `abs` only
    /// here, since those may change the other bits of a NaN.
    fn operands(&mut self, format: Format, ids: &[NodeId], flushes: bool) -> Result<Vec<Value>> {
        let bare = |step: &Self, id| step.unflushed(id).filter(|_| flushes).unwrap_or(id);
        ids.iter().map(|&id| self.operand(format, bare(self, id))).collect()
    }

    fn operand(&mut self, format: Format, id: NodeId) -> Result<Value> {
        let (name, inner) = match &self.meaning[id] {
            Node::Idiom(call) if call.idiom == Idiom::UpToNan => {
                return self.operand(format, call.inputs[0]);
            }
            Node::Apply(primitive, _, inputs) if format.sign() >= 0x8000 && inputs.len() == 2 => {
                match (primitive, self.number(inputs[1])) {
                    (Primitive::Xor, Ok(mask)) if mask == format.sign() => ("neg", inputs[0]),
                    (Primitive::And, Ok(mask)) if mask == format.sign() - 1 => ("abs", inputs[0]),
                    _ => return self.value(id),
                }
            }
            _ => return self.value(id),
        };
        let inner = self.operand(format, inner)?;
        match self.raiser.values.as_number(inner) {
            Some(_) => self.value(id),
            None => Ok(self.on(name, format, &[inner])),
        }
    }

    fn operand_and_flush(&mut self, format: Format, id: NodeId) -> Result<(Value, &'static str)> {
        let flushes = format == Format::F32 && self.are_flushed(format, &[id]);
        Ok((self.operands(format, &[id], flushes)?[0], flag(flushes, ".ftz")))
    }

    /// Flushes a subnormal result to zero. Where the table does that to arithmetic it flushes the
    /// inputs too, which is PTX's `.ftz`.
    fn flush(&mut self, format: Format, id: NodeId) -> Result<Value> {
        match &self.meaning[id] {
            Node::Idiom(call) if call.idiom == Idiom::FlushProduct => return self.value(id),
            Node::Apply(primitive, _, inputs) => {
                let has_ftz = match *primitive {
                    Primitive::Convert(_, to, _) => to == Format::F32,
                    Primitive::FloatAdd(..) | Primitive::FloatMultiply(..) | Primitive::Fma(..) => {
                        true
                    }
                    other => matches!(other, Primitive::Approximate(..)),
                };
                if has_ftz && let Some(value) = self.float(*primitive, inputs, true)? {
                    return Ok(value);
                }
            }
            _ => {}
        }
        let value = self.value(id)?;
        let values = &mut *self.raiser.values;
        let [exponent, sign] =
            [format.infinity(), format.sign()].map(|it| values.with(Primitive::And, value, it));
        let is_subnormal = values.with(Primitive::Equal, exponent, 0);
        Ok(values.select(is_subnormal, sign, value))
    }

    fn compare(&mut self, outcomes: Outcomes, format: Format, ids: &[NodeId]) -> Result<Value> {
        let flushes = format == Format::F32 && self.are_flushed(format, ids);
        let inputs = self.operands(format, ids, flushes)?;
        let inputs = [inputs[0], inputs[1]].map(|it| match letter(format) {
            'h' => self.convert(format, Format::F32, Rounding::Nearest, "", it),
            _ => it,
        });
        Ok(self.raiser.values.compare(outcomes, flushes, inputs))
    }

    fn convert(
        &mut self,
        from: Format,
        to: Format,
        rounding: Rounding,
        modifiers: &str,
        input: Value,
    ) -> Value {
        if let Some(bits) = self.raiser.values.as_number(input).filter(|_| modifiers.is_empty()) {
            let bits = Primitive::Convert(from, to, rounding).evaluate(from.width(), [bits, 0, 0]);
            return self.raiser.values.number(bits, to.width());
        }
        if (from, to, modifiers) == (Format::BF16, Format::F32, "") {
            return self.raiser.values.with(Primitive::ShiftLeft, input, 16);
        }
        let how = if from.sign() < to.sign() {
            String::new()
        } else {
            format!(".{}", rounding_name(rounding))
        };
        let [result, source] = [to, from].map(letter);
        self.compute(
            &format!("cvt{how}{modifiers}.{}.{} ={result}, ${source}", to.name(), from.name()),
            &[input],
        )
    }

    /// PTX converts bytes only in pairs, and keeps a TF32 in the upper bits of a word.
    fn narrow(
        &mut self,
        from: Format,
        to: Format,
        rounding: Rounding,
        modifiers: &str,
        input: Value,
    ) -> Result<Value> {
        let (how, [source, target]) = (rounding_name(rounding), [from, to].map(Format::name));
        let is_byte = |it: Format| it.sign() == 0x80;
        let (text, mask) = match from {
            _ if to == Format::TF32 => {
                let word = self.compute(&format!("cvt.{how}{modifiers}.tf32.f32 =r, $f"), &[input]);
                return Ok(self.raiser.values.with(Primitive::ShiftRight, word, 13));
            }
            _ if is_byte(from) => (format!("cvt.rn{modifiers}.f16x2.{source}x2 =r, $h"), 0xffff),
            _ if !is_byte(to) => return Ok(self.convert(from, to, rounding, modifiers, input)),
            _ if rounding != Rounding::Nearest || !modifiers.contains("satfinite") => {
                return Err("PTX has no such conversion".into());
            }
            Format::F32 => (format!("cvt.rn{modifiers}.{target}x2.f32 =h, 0f00000000, $f"), 0xff),
            _ => (format!("cvt.rn{modifiers}.{target}x2.f16x2 =h, $r"), 0xff),
        };
        let both = self.compute(&text, &[input]);
        Ok(self.raiser.values.with(Primitive::And, both, mask))
    }

    fn of_integer(
        &mut self,
        signedness: Signedness,
        to: Format,
        rounding: Rounding,
        id: NodeId,
    ) -> Result<Value> {
        let (long, is_signed) = (self.value(id)?, signedness == Signedness::Signed);
        let values = &mut *self.raiser.values;
        if let Some(number) = values.as_number(long) {
            let bits = Primitive::FromInteger(signedness, to, rounding)
                .evaluate(Width::Long, [number, 0, 0]);
            return Ok(values.number(bits, to.width()));
        }
        let (input, name, slot) = match values.extended(long) {
            Some((word, true)) if is_signed => (word, "s32", 's'),
            Some((word, false)) => (word, "u32", 'r'),
            _ if is_signed => (long, "s64", 'q'),
            _ => (long, "u64", 'l'),
        };
        let how = rounding_name(rounding);
        Ok(self
            .compute(&format!("cvt.{how}.{}.{name} ={}, ${slot}", to.name(), letter(to)), &[input]))
    }

    /// A float as an integer. For a NaN, PTX's `cvt` gives zero, or the top bit alone where either
    /// type has 64 bits. A select follows where the instruction gives the other of those.
    fn whole(
        &mut self,
        from: Format,
        rounding: Rounding,
        id: NodeId,
        bits: u64,
        is_signed: bool,
        gives_zero: bool,
    ) -> Result<Value> {
        let (input, ftz) = self.operand_and_flush(from, id)?;
        let (sign, slots) = if is_signed { ('s', ['s', 'q']) } else { ('u', ['r', 'l']) };
        let (how, slot) = (rounding_name(rounding), slots[usize::from(bits == 64)]);
        let text =
            format!("cvt.{how}i{ftz}.{sign}{bits}.{} ={slot}, ${}", from.name(), letter(from));
        let whole = self.compute(&text, &[input]);
        if gives_zero != (bits == 64 || from == Format::F64) {
            return Ok(whole);
        }
        let is_number = self.compare(EQUAL, from, &[id, id])?;
        let values = &mut *self.raiser.values;
        let for_nan = values.number(u64::from(!gives_zero) << (bits - 1), values.width(whole));
        Ok(values.select(is_number, whole, for_nan))
    }

    fn approximate(
        &mut self,
        function: Approximation,
        format: Format,
        id: NodeId,
        flushes: bool,
    ) -> Result<Value> {
        use Approximation::*;
        let mut input = self.operands(format, &[id], flushes)?[0];
        let name = match (function, format) {
            (Reciprocal, Format::F32 | Format::F64) => "rcp",
            (ReciprocalRoot, Format::F32 | Format::F64) => "rsqrt",
            (Root, Format::F32) => "sqrt",
            (Logarithm, Format::F32) => "lg2",
            (Exponential, _) => "ex2",
            (Tanh, _) => "tanh",
            (Sine | Cosine, Format::F32) => {
                input = self.radians(input).ok_or("PTX has no sine of a number of turns")?;
                if function == Sine { "sin" } else { "cos" }
            }
            _ => return Err("PTX has no such approximation".into()),
        };
        Ok(self.on(&format!("{name}.approx{}", flag(flushes, ".ftz")), format, &[input]))
    }

    fn radians(&self, turns: Value) -> Option<Value> {
        let (values, node) = (&*self.raiser.values, &self.raiser.values[turns]);
        let is_product =
            matches!(node.op, Op::Ptx(it) if ["mul.rz.f32", "mul.rz.ftz.f32"].contains(&it.name()));
        let factor =
            node.inputs.iter().position(|&it| values.as_number(it) == Some(TURNS_PER_RADIAN));
        factor.filter(|_| is_product).map(|nth| node.inputs[1 - nth])
    }
}
