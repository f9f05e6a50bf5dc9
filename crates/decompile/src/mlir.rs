//! Prints a kernel as MLIR, in the dialects `arith`, `cf`, `scf`, `func`, `gpu`, `llvm` and `nvvm`.

mod operations;
mod statements;

use rustc_hash::FxHashMap;
use sass_analysis::Place;

use crate::{
    Declaration, Launch, Refusal,
    data::{Definition, POINTER_BYTES, Variables},
    ir::{Edge, Effect, Ending, Kernel, RoutineId},
    printer::{self, printed_routines},
    ptx::Scalar,
    schedule::{Item, Schedule},
    signature::{most_threads, routine_name},
    source::Listing,
    types::{Type, Types},
    value::{Object, Op, Value},
};

/// An SSA value of the text, and its type.
#[derive(Clone)]
struct Operand {
    name: String,
    kind: &'static str,
}

type Printer<'a> = printer::Printer<'a, Output<'a>>;

/// The text of a routine so far.
struct Output<'a> {
    listing: &'a mut Listing,
    operands: FxHashMap<Value, Operand>,
    /// How many values have a name.
    count: usize,
    indent: usize,
    origin: Option<Place>,
}

const POINTER: &str = "!llvm.ptr";

fn type_name(scalar: Scalar) -> &'static str {
    ["i1", "i8", "i16", "i32", "i32", "f32", "i64", "i64", "f64"][scalar as usize]
}

fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.as_ref().to_owned())).join(", ")
}

/// The names of `operands`, a colon and their types.
fn with_types(operands: &[Operand]) -> String {
    format!(
        "{} : {}",
        list(operands.iter().map(|it| &it.name)),
        list(operands.iter().map(|it| it.kind))
    )
}

/// Adds the kernel and its routines to `listing`, and gives what must stand before them.
pub(crate) fn print(
    kernel: &Kernel,
    launch: &Launch<'_>,
    data: &[Definition<'_>],
    listing: &mut Listing,
) -> Result<Vec<Declaration>, Refusal> {
    let (types, values, variables) =
        (Types::new(kernel, launch), &kernel.values, &launch.decompiler.data);
    let mut declarations =
        Vec::from_iter(data.iter().map(|it| variables.declaration(it, || variable(it, variables))));
    if values
        .all()
        .any(|it| kernel.is_used[it.index()] && values[it].op == Op::Address(Object::Shared))
    {
        let (linkage, bytes) =
            (if launch.shared_bytes == 0 { "external" } else { "internal" }, launch.shared_bytes);
        let attributes = "{addr_space = 3 : i32, alignment = 16 : i64}";
        listing.plain(
            0,
            &format!(
                "llvm.mlir.global {linkage} @{}() {attributes} : !llvm.array<{bytes} x i8>",
                shared_name(launch)
            ),
        );
    }
    for statement in kernel.statements() {
        let Effect::Import(import) = statement.effect else { continue };
        let kinds = |widths: &[_]| list(widths.iter().map(|&it| type_name(Scalar::unsigned(it))));
        let result = import.result.map_or(String::new(), |it| format!(" -> {}", kinds(&[it])));
        let text = format!("llvm.func @{}({}){result}\n", import.name, kinds(import.parameters));
        declarations.push(Declaration { name: import.name.into(), text: text.into() });
    }
    for id in printed_routines(kernel) {
        let (routine, operands) = (&kernel.routines[id], FxHashMap::default());
        let schedule = &Schedule::new(routine, values);
        let out = Output { listing, operands, count: 0, indent: 1, origin: None };
        Printer { launch, kernel, values, types: &types, routine, schedule, out }.routine(id);
    }
    Ok(declarations)
}

fn shared_name(launch: &Launch<'_>) -> String {
    routine_name(launch.kernel, 0, "smem")
}

/// The type of the address of a variable.
fn pointer_to(is_constant: bool) -> &'static str {
    if is_constant { "!llvm.ptr<4>" } else { "!llvm.ptr<1>" }
}

fn variable(definition: &Definition<'_>, variables: &Variables<'_>) -> String {
    let (name, size, space) =
        (&definition.name, definition.size.max(1), if definition.is_constant { 4 } else { 1 });
    let linkage = if definition.is_named { "external" } else { "internal" };
    let managed = if definition.is_managed { ", nvvm.managed" } else { "" };
    let attributes = format!(
        "{{addr_space = {space} : i32, alignment = 16 : i64, externally_initialized{managed}}}"
    );
    if definition.pointers.is_empty() && definition.numbers(1).next().is_some() {
        let bytes = definition.bytes.iter().chain(std::iter::repeat(&0)).take(size as usize);
        let value = String::from_iter(bytes.map(|it| format!("\\{it:02X}")));
        return format!(
            "llvm.mlir.global {linkage} @{name}(\"{value}\") {attributes} : !llvm.array<{size} x i8>\n"
        );
    }
    let kind = match definition.pointers.is_empty() {
        true => format!("!llvm.array<{size} x i8>"),
        false => format!("!llvm.array<{} x {POINTER}>", size.div_ceil(POINTER_BYTES)),
    };
    let mut text = format!(
        "llvm.mlir.global {linkage} @{name}() {attributes} : {kind} {{\n  %a0 = llvm.mlir.zero : {kind}\n"
    );
    let numbers = definition
        .numbers(POINTER_BYTES as usize)
        .chain(std::iter::repeat(0))
        .zip(0..size.div_ceil(POINTER_BYTES));
    let mut last = 0;
    for (number, nth) in numbers.take_while(|_| !definition.pointers.is_empty()) {
        text += &match definition.pointers.get(&(nth * POINTER_BYTES)) {
            Some(&(target, offset)) => {
                let (own, offset) =
                    (pointer_to(variables.is_constant(Object::Data(target))), offset.cast_signed());
                format!(
                    "  %s{nth} = llvm.mlir.addressof @{} : {own}\n  %g{nth} = llvm.addrspacecast %s{nth} : {own} to {POINTER}\n  \
                     %p{nth} = llvm.getelementptr %g{nth}[{offset}] : ({POINTER}) -> {POINTER}, i8\n",
                    variables.name(target)
                )
            }
            None => format!(
                "  %n{nth} = llvm.mlir.constant({number} : i64) : i64\n  %p{nth} = llvm.inttoptr %n{nth} : i64 to {POINTER}\n"
            ),
        };
        text += &format!("  %a{} = llvm.insertvalue %p{nth}, %a{nth}[{nth}] : {kind}\n", nth + 1);
        last = nth + 1;
    }
    text + &format!("  llvm.return %a{last} : {kind}\n}}\n")
}

impl Printer<'_> {
    fn kind(&self, value: Value) -> &'static str {
        type_name(self.types.of(value).scalar())
    }

    fn result_kinds(&self, id: RoutineId) -> Vec<&'static str> {
        self.types
            .of_results(&self.kernel.routines[id])
            .into_iter()
            .map(|it| type_name(it.scalar()))
            .collect()
    }

    fn line(&mut self, text: &str) {
        self.out.listing.line(self.out.indent, text, Vec::from_iter(self.out.origin));
    }

    fn fresh(&mut self, kind: &'static str) -> Operand {
        self.out.count += 1;
        Operand { name: format!("%{}", self.out.count - 1), kind }
    }

    /// Adds an op with one result.
    fn op(&mut self, text: &str, kind: &'static str) -> Operand {
        let result = self.fresh(kind);
        self.line(&format!("{} = {text}", result.name));
        result
    }

    /// The parameters of a block, as its header lists them.
    fn parameters(&mut self, values: &[Value]) -> String {
        list(values.iter().map(|&value| {
            let operand = self.fresh(self.kind(value));
            self.out.operands.insert(value, operand.clone());
            format!("{}: {}", operand.name, operand.kind)
        }))
    }

    fn kernel_head(&self) -> String {
        let parameters = list(self.launch.parameters.iter().enumerate().map(|(nth, it)| match self.types.of_parameter(nth) {
            _ if it.is_aggregate() => {
                format!("%arg{nth}: {POINTER} {{llvm.byval = !llvm.array<{} x i8>, llvm.align = {} : i64}}", it.bytes, it.alignment)
            }
            Type::Pointer { .. } => format!("%arg{nth}: {POINTER}"),
            Type::Scalar(scalar) => format!("%arg{nth}: {}", type_name(scalar)),
        }));
        let kernel = self.launch.kernel;
        let bounds = most_threads(kernel).map(|it| format!("nvvm.maxntid = array<i32: {it}>"));
        let cluster = kernel
            .launch_bounds()
            .cluster
            .map(|[x, y, z]| format!("nvvm.cluster_dim = array<i32: {x}, {y}, {z}>"));
        let attributes = list(
            ["gpu.kernel".into(), "nvvm.kernel".into()].into_iter().chain(bounds).chain(cluster),
        );
        format!("llvm.func @{}({parameters}) attributes {{{attributes}}} {{", kernel.name())
    }

    fn routine(mut self, id: RoutineId) {
        let head = match self.routine.is_kernel {
            true => self.kernel_head(),
            false => {
                let (name, parameters) =
                    (self.name_of(id), self.parameters(self.routine.parameters()));
                format!(
                    "func.func private @{name}({parameters}) -> ({}) {{",
                    list(self.result_kinds(id))
                )
            }
        };
        self.out.listing.plain(0, &head);
        if self.routine.frame > 0
            || self.values.all().any(|it| self.values[it].op == Op::Address(Object::Frame(id)))
        {
            let bytes =
                self.op(&format!("arith.constant {} : i32", self.routine.frame.max(1)), "i32").name;
            self.line(&format!(
                "%frame = llvm.alloca {bytes} x i8 {{alignment = 16 : i64}} : (i32) -> {POINTER}"
            ));
        }
        for (number, block) in self.routine.blocks.iter().enumerate() {
            if number > 0 {
                let parameters =
                    Some(self.parameters(&block.parameters)).filter(|it| !it.is_empty());
                self.out.listing.plain(
                    0,
                    &format!(
                        "^bb{number}{}:",
                        parameters.map_or(String::new(), |it| format!("({it})"))
                    ),
                );
            }
            for &item in &self.schedule.items[number] {
                match item {
                    Item::Value(value) => {
                        let operand = self.computation(value);
                        self.out.operands.insert(value, operand);
                    }
                    Item::Statement(statement) => {
                        let results = self.statement(statement);
                        self.out.operands.extend(statement.results.iter().copied().zip(results));
                    }
                }
            }
            self.ending(&block.ending, id);
        }
        self.out.listing.plain(0, "}");
    }

    fn successor(&mut self, edge: &Edge) -> String {
        let arguments = edge.arguments.iter().zip(&self.routine.blocks[edge.to].parameters);
        match &Vec::from_iter(arguments.map(|(&it, &to)| self.typed(it, self.kind(to))))[..] {
            [] => format!("^bb{}", edge.to),
            arguments => format!("^bb{}({})", edge.to, with_types(arguments)),
        }
    }

    fn ending(&mut self, ending: &Ending, id: RoutineId) {
        let text = match ending {
            Ending::Jump(edge) => format!("cf.br {}", self.successor(edge)),
            Ending::Branch(condition, [taken, other]) => {
                format!(
                    "cf.cond_br {}, {}, {}",
                    self.typed(*condition, "i1").name,
                    self.successor(taken),
                    self.successor(other)
                )
            }
            Ending::Return(results) if results.is_empty() => "func.return".into(),
            Ending::Return(results) => {
                let results = results
                    .iter()
                    .zip(self.result_kinds(id))
                    .map(|(&it, kind)| self.typed(it, kind));
                format!("func.return {}", with_types(&Vec::from_iter(results)))
            }
            Ending::Exit if self.routine.is_kernel => "llvm.return".into(),
            Ending::Exit | Ending::Trap => {
                self.line(if *ending == Ending::Exit { "nvvm.exit" } else { "llvm.intr.trap" });
                "llvm.unreachable".into()
            }
        };
        self.out.origin = None;
        self.line(&text);
    }
}
