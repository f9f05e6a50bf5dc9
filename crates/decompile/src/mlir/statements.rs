//! Prints the ops that access memory, call, or act with other lanes.

use super::{Operand, POINTER, Printer, list, type_name, with_types};
use crate::{
    ir::{Access, Effect, Space, Statement},
    ptx::Scalar,
    source::quoted,
    value::Value,
};

impl Printer<'_> {
    /// Its results. A guard becomes an `scf.if`, which gives zeros where it is false.
    pub(super) fn statement(&mut self, statement: &Statement) -> Vec<Operand> {
        self.out.origin = Some(statement.origin);
        let (inputs, kinds) = (
            self.inputs(statement),
            Vec::from_iter(statement.results.iter().map(|&it| self.kind(it))),
        );
        let Some(guard) = statement.guard else { return self.effect(statement, inputs, &kinds) };
        let guard = self.typed(guard, "i1").name;
        let returned =
            if kinds.is_empty() { String::new() } else { format!(" -> ({})", list(&kinds)) };
        let results = self.op_of_any_arity(&format!("scf.if {guard}{returned} {{"), &kinds);
        self.out.indent += 1;
        let given = self.effect(statement, inputs, &kinds);
        if !given.is_empty() {
            self.line(&format!("scf.yield {}", with_types(&given)));
            self.out.listing.plain(self.out.indent - 1, "} else {");
            let zeros = Vec::from_iter(kinds.iter().map(|kind| self.constant(0, kind)));
            self.line(&format!("scf.yield {}", with_types(&zeros)));
        }
        self.out.indent -= 1;
        self.out.listing.plain(self.out.indent, "}");
        results
    }

    /// The type in which `data` is loaded or stored.
    fn element(&self, access: Access, data: &[Value]) -> &'static str {
        ["i8", "i16"].get(access.bytes as usize - 1).copied().unwrap_or_else(|| self.kind(data[0]))
    }

    fn inputs(&mut self, statement: &Statement) -> Vec<Operand> {
        let inputs = &statement.inputs[..];
        let integer = |it: &Value| type_name(Scalar::unsigned(self.values.width(*it)));
        let kinds: Vec<_> = match statement.effect {
            Effect::Ptx(ptx) | Effect::Query(ptx) => return self.inputs_of(ptx, inputs),
            Effect::Call(id) => {
                self.kernel.routines[id].parameters().iter().map(|&it| self.kind(it)).collect()
            }
            Effect::Store(access) => {
                let data = inputs[1..].iter().map(|_| self.element(access, &inputs[1..]));
                [integer(&inputs[0])].into_iter().chain(data).collect()
            }
            _ => inputs.iter().map(integer).collect(),
        };
        inputs.iter().zip(kinds).map(|(&it, kind)| self.typed(it, kind)).collect()
    }

    fn effect(
        &mut self,
        statement: &Statement,
        mut inputs: Vec<Operand>,
        kinds: &[&'static str],
    ) -> Vec<Operand> {
        let (names, takes) =
            (list(inputs.iter().map(|it| &it.name)), list(inputs.iter().map(|it| it.kind)));
        let mut call = |callee: String, gives: &[&'static str]| {
            self.op_of_any_arity(
                &format!("{callee}({names}) : ({takes}) -> ({})", list(gives)),
                gives,
            )
        };
        let results = match &statement.effect {
            Effect::Import(import) => call(
                format!("llvm.call @{}", import.name),
                &Vec::from_iter(import.result.map(|it| type_name(Scalar::unsigned(it)))),
            ),
            Effect::Unknown { text, .. } => call(format!("unknown {}", quoted(text)), kinds),
            &Effect::Call(id) => {
                let (name, gives) = (self.name_of(id), self.result_kinds(id));
                self.op_of_any_arity(
                    &format!("func.call @{name}({names}) : ({takes}) -> ({})", list(&gives)),
                    &gives,
                )
            }
            &Effect::Ptx(ptx) | &Effect::Query(ptx) => {
                self.instruction(ptx, ptx.intrinsic(), inputs, true)
            }
            &Effect::Load(access) => self.load(access, inputs.remove(0), &statement.results),
            &Effect::Store(access) => {
                self.store(access, inputs.remove(0), inputs);
                Vec::new()
            }
        };
        results.into_iter().zip(kinds).map(|(it, kind)| self.converted(it, kind)).collect()
    }

    /// The pointer of an access, and the word that makes it volatile where it must be.
    fn pointer(&mut self, space: Space, address: Operand) -> (Operand, &'static str) {
        let kind = match space {
            Space::Global => "!llvm.ptr<1>",
            Space::Shared => "!llvm.ptr<3>",
            Space::Local => "!llvm.ptr<5>",
            Space::Generic | Space::Constant => POINTER,
        };
        (
            self.cast("llvm.inttoptr", address, kind),
            if space == Space::Shared { "volatile " } else { "" },
        )
    }

    fn load(&mut self, access: Access, address: Operand, results: &[Value]) -> Vec<Operand> {
        let (element, (Operand { name, kind }, volatile)) =
            (self.element(access, results), self.pointer(access.space, address));
        let whole = if results.len() == 1 {
            element.into()
        } else {
            format!("vector<{}x{element}>", results.len())
        };
        let loaded = self.op(
            &format!(
                "llvm.load {volatile}{name} {{alignment = {} : i64}} : {kind} -> {whole}",
                access.bytes
            ),
            element,
        );
        if results.len() == 1 {
            return vec![loaded];
        }
        let part = |nth| {
            let index = self.constant(nth, "i32").name;
            self.op(
                &format!("llvm.extractelement {}[{index} : i32] : {whole}", loaded.name),
                element,
            )
        };
        (0..results.len() as u64).map(part).collect()
    }

    fn store(&mut self, access: Access, address: Operand, data: Vec<Operand>) {
        let (Operand { name, kind }, volatile) = self.pointer(access.space, address);
        let (mut value, mut whole) = (data[0].name.clone(), data[0].kind.to_owned());
        if data.len() > 1 {
            whole = format!("vector<{}x{whole}>", data.len());
            value = self.op(&format!("llvm.mlir.undef : {whole}"), "").name;
            for (part, nth) in data.iter().zip(0..) {
                let index = self.constant(nth, "i32").name;
                value = self
                    .op(
                        &format!(
                            "llvm.insertelement {}, {value}[{index} : i32] : {whole}",
                            part.name
                        ),
                        "",
                    )
                    .name;
            }
        }
        self.line(&format!(
            "llvm.store {volatile}{value}, {name} {{alignment = {} : i64}} : {whole}, {kind}",
            access.bytes
        ));
    }
}
