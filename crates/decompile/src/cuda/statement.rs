//! Prints what a block does.

use std::mem::take;

use super::{
    Printer,
    address::Element,
    coalesce,
    helpers::{self, Helper},
    lines::{Mentions, Name},
    syntax::{Binding, Expression, vector_name},
};
use crate::{
    ir::{Access, BlockId, Edge, Effect, Ending, Space, Statement},
    ptx::{Ptx, Scalar, fill},
    schedule::Item,
    source::quoted,
    types::Type,
    value::Value,
};

impl Printer<'_> {
    pub(super) fn block(&mut self, block: BlockId) {
        for &item in &self.schedule.items[block] {
            match item {
                Item::Value(value) => {
                    let computation = self.computation(value);
                    self.define(value, computation);
                }
                Item::Statement(statement) => self.statement(statement),
            }
        }
        if let Ending::Jump(edge) = &self.routine.blocks[block].ending {
            self.pass(edge);
        }
    }

    fn define(&mut self, value: Value, expression: Expression) {
        let (name, expression) =
            (self.variable(value), self.assignable(expression, self.types.of(value)));
        self.out.lines.assign(name, &expression.text);
    }

    /// Assigns all parameters as if at once: none changes while another's argument still needs it.
    fn pass(&mut self, edge: &Edge) {
        let mut copies = Vec::<(Name, Type, String, Mentions)>::new();
        for (parameter, argument) in
            Vec::from_iter(coalesce::copies(self.routine, edge, &self.out.leaders))
        {
            let (name, kind) = (self.variable(parameter), self.types.of(parameter));
            copies.push((
                name,
                kind,
                self.assigned(argument, kind).text,
                take(&mut self.out.lines.mentions),
            ));
        }
        while !copies.is_empty() {
            let is_free =
                |name: Name| copies.iter().all(|it| it.0 == name || !it.3.names.contains(&name));
            let free = copies.iter().position(|it| is_free(it.0));
            let (name, kind, text, mentions) = copies.remove(free.unwrap_or(0));
            let target = if free.is_some() { name } else { self.temporary(kind) };
            self.out.lines.mentions = mentions;
            self.out.lines.assign(target, &text);
            if target != name {
                copies.push((
                    name,
                    kind,
                    self.out.lines.mention(target).into(),
                    take(&mut self.out.lines.mentions),
                ));
            }
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement.results[..] {
            // A volatile load whose result is dropped would not happen.
            ref all
                if !all.iter().any(|&it| self.schedule.is_used(it))
                    && !matches!(statement.effect, Effect::Ptx(it) if it.operation() == "ld" && all.len() == 1) =>
            {
                let text = self.result(statement).text;
                let guard = statement.guard.map(|it| format!("if ({}) ", self.expression(it)));
                self.out.lines.line(format!("{}{text};", guard.unwrap_or_default()));
            }
            [only] => {
                let result = self.guarded_result(statement);
                self.define(only, result);
            }
            _ => {
                let ((kind, members), mut text) =
                    (self.tuple(statement), self.result(statement).text);
                if let Some(guard) = statement.guard {
                    text = format!(
                        "{} ? {text} : {kind}{{}}",
                        self.expression(guard).within(Binding::Or)
                    );
                }
                let name = self.out.lines.variable("v", kind);
                self.out.homes.extend(
                    statement
                        .results
                        .iter()
                        .zip(members)
                        .map(|(&it, (member, kind))| (it, (name, member, kind))),
                );
                self.out.lines.assign(name, &text);
            }
        }
    }

    /// The type that holds the results of a statement, and its member for each.
    fn tuple(&mut self, statement: &Statement) -> (String, Vec<(String, Type)>) {
        let count = statement.results.len();
        let scalar = match statement.effect {
            Effect::Call(id) => {
                let kinds =
                    self.types.of_results(&self.kernel.routines[id]).into_iter().enumerate();
                return (
                    self.returned(id),
                    kinds.map(|(nth, kind)| (format!(".r{nth}"), kind)).collect(),
                );
            }
            Effect::Ptx(ptx) | Effect::Query(ptx) => {
                ptx.results().next().map_or(Scalar::U32, |it| it.scalar())
            }
            Effect::Load(_) => self.types.of(statement.results[0]).scalar(),
            _ => {
                let kinds = statement
                    .results
                    .iter()
                    .enumerate()
                    .map(|(nth, &it)| (format!(".r{nth}"), self.types.of(it)));
                return ("auto".into(), kinds.collect());
            }
        };
        let (kind, members) = helpers::tuple(scalar, count);
        (kind, members.into_iter().map(|it| (it, Type::Scalar(scalar))).collect())
    }

    /// What a statement does, whatever its guard says.
    pub(super) fn result(&mut self, statement: &Statement) -> Expression {
        let (inputs, results) = (&statement.inputs[..], &statement.results[..]);
        self.out.lines.mentions.origins.push(statement.origin);
        let (text, kind) = match &statement.effect {
            &Effect::Load(access) => return self.access(access, inputs[0], results, false),
            &Effect::Store(access) => return self.access(access, inputs[0], &inputs[1..], true),
            &Effect::Ptx(ptx) | &Effect::Query(ptx) => return self.instruction(ptx, inputs, true),
            &Effect::Call(id) => {
                let callee = &self.kernel.routines[id];
                let arguments = inputs.iter().zip(callee.parameters());
                let arguments = Vec::from_iter(
                    arguments.map(|(&it, &to)| self.assigned(it, self.types.of(to)).text),
                );
                (
                    format!("{}({})", self.name_of(id), arguments.join(", ")),
                    self.types.of_results(callee).first().copied(),
                )
            }
            Effect::Import(import) => {
                self.out.helpers.need(Helper { name: import.name, text: import.declaration });
                let text = fill(import.cuda, |nth| {
                    self.scalar(inputs[nth], Scalar::unsigned(import.parameters[nth]))
                        .within(Binding::Unary)
                });
                let binding = Binding::Unary;
                return Expression::new(
                    text,
                    import.result.map_or(Scalar::U32, Scalar::unsigned),
                    binding,
                );
            }
            Effect::Unknown { text, .. } => {
                let arguments = inputs.iter().map(|&it| format!(", {}", self.expression(it)));
                (
                    format!("UNKNOWN({}{})", quoted(text), String::from_iter(arguments)),
                    results.first().map(|&it| self.types.of(it)),
                )
            }
        };
        Expression {
            kind: kind.unwrap_or(Type::Scalar(Scalar::U32)),
            ..Expression::primary(text, Scalar::U32)
        }
    }

    /// A load of `data`, or a store of it.
    fn access(
        &mut self,
        Access { space, bytes }: Access,
        address: Value,
        data: &[Value],
        is_store: bool,
    ) -> Expression {
        let is_typed = |it: &&Value| self.values.as_number(**it).is_none();
        let scalar = match bytes {
            1 => Scalar::U8,
            2 => Scalar::U16,
            _ => self.types.of(*data.iter().find(is_typed).unwrap_or(&data[0])).scalar(),
        };
        let Some(vector) = vector_name(scalar, data.len()) else {
            let place = self.pointee(address, space, &Element::of(scalar, is_store), false);
            return match is_store {
                true => Expression {
                    text: format!("{place} = {}", self.assigned(data[0], place.kind)),
                    ..place
                },
                false => place,
            };
        };
        if space == Space::Shared {
            // C++ cannot copy a volatile vector.
            let inputs = [&[address][..], if is_store { data } else { &[] }].concat();
            return self.instruction(
                Ptx::volatile_vector(scalar, data.len(), is_store),
                &inputs,
                true,
            );
        }
        let element = Element { name: vector.clone(), bytes, scalar: None, is_written: is_store };
        let place = self.pointee(address, space, &element, false);
        if !is_store {
            return place;
        }
        let parts =
            Vec::from_iter(data.iter().map(|&it| self.assigned(it, Type::Scalar(scalar)).text));
        Expression { text: format!("{place} = make_{vector}({})", parts.join(", ")), ..place }
    }
}
