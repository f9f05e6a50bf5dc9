//! Prints a kernel as CUDA C++.
//!
//! All integer arithmetic is done without signs, where C++ wraps as the GPU does. Shared memory is
//! volatile, since SASS does not show which of its accesses were.

mod address;
mod coalesce;
mod control;
mod expression;
mod helpers;
mod integers;
mod lines;
mod ptx;
mod statement;
mod syntax;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use sass_common::demangle;

use self::{
    helpers::Helpers,
    lines::{Lines, Name},
    syntax::{declared, type_name},
};
use crate::{
    Declaration, Launch, Refusal,
    data::Definition,
    ir::{Effect, Kernel, Routine, RoutineId, Space},
    printer::{self, printed_routines},
    ptx::Scalar,
    schedule::Schedule,
    signature::most_threads,
    source::Listing,
    structure::{Target, structure},
    types::{Type, Types},
    value::Value,
};

/// A routine of more blocks is marked `__noinline__`, so that it stays a call.
const MOST_INLINED_BLOCKS: usize = 3;

type Printer<'a> = printer::Printer<'a, Output<'a>>;

/// The text of a routine so far.
struct Output<'a> {
    helpers: &'a mut Helpers,
    lines: Lines,
    /// For each named value: its variable, its member of that (such as `.x`) if any, and its type.
    homes: FxHashMap<Value, (Name, String, Type)>,
    /// See [`coalesce`](coalesce::coalesce).
    leaders: FxHashMap<Value, Value>,
    flags: FxHashMap<Target, Name>,
    /// The arrays that the routine uses: as bytes, as these elements, or by their address.
    views: BTreeSet<(Space, View)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum View {
    Bytes,
    Address,
    Of(Scalar),
}

/// Adds the kernel and its routines to `listing`, and gives what must stand before them.
pub(crate) fn print(
    kernel: &Kernel,
    launch: &Launch<'_>,
    data: &[Definition<'_>],
    listing: &mut Listing,
) -> Result<Vec<Declaration>, Refusal> {
    let (types, mut helpers) = (Types::new(kernel, launch), Helpers::default());
    let mut bodies = Vec::new();
    for id in printed_routines(kernel) {
        let (routine, values) = (&kernel.routines[id], &kernel.values);
        let schedule = Schedule::new(routine, values);
        let leaders = coalesce::coalesce(routine, values, &schedule, &types);
        let lengths = routine.blocks.iter().zip(&schedule.items).map(|(block, items)| {
            items.len()
                + block
                    .ending
                    .edges()
                    .iter()
                    .flat_map(|it| coalesce::copies(routine, it, &leaders))
                    .count()
        });
        let structure = structure(routine, &schedule, &Vec::from_iter(lengths))?;
        let out = Output {
            helpers: &mut helpers,
            lines: Lines::new(structure.has_gotos),
            homes: FxHashMap::default(),
            leaders,
            flags: FxHashMap::default(),
            views: BTreeSet::new(),
        };
        let (types, schedule) = (&types, &schedule);
        let mut printer = Printer { launch, kernel, values, types, routine, schedule, out };
        let head = if id == 0 { printer.kernel_head() } else { printer.routine_head(id, listing) };
        printer.nodes(&structure.nodes);
        bodies.push((id, head, printer.arrays(), printer.out.lines));
    }
    let is_nested = kernel.routines[1..]
        .iter()
        .flat_map(Routine::statements)
        .any(|it| matches!(it.effect, Effect::Call(_)));
    for (_, head, ..) in bodies.iter().filter(|it| it.0 != 0 && is_nested) {
        listing.plain(0, &format!("{head};"));
    }
    for (id, head, arrays, lines) in bodies {
        if !listing.text.is_empty() {
            listing.plain(0, "");
        }
        let symbol = &kernel.routines[id].name;
        Some(demangle(symbol)).filter(|it| it != symbol).inspect(|it| listing.comment(it));
        listing.plain(0, &format!("{head} {{"));
        arrays.iter().for_each(|it| listing.plain(1, it));
        lines.write(listing);
        listing.plain(0, "}");
    }
    let mut declarations = helpers.into_declarations();
    let variables = &launch.decompiler.data;
    declarations.extend(
        data.iter().map(|it| variables.declaration(it, || helpers::variable(it, variables))),
    );
    Ok(declarations)
}

impl Printer<'_> {
    fn kernel_head(&mut self) -> String {
        let kernel = self.launch.kernel;
        let parameters = self.launch.parameters.iter().enumerate().map(|(nth, parameter)| {
            let name = format!("arg{nth}");
            if !parameter.is_aggregate() {
                return declared(&type_name(self.types.of_parameter(nth)), &name);
            }
            self.out.helpers.need(helpers::BYTES);
            format!(
                "const __grid_constant__ Bytes<{}, {}> {name}",
                parameter.bytes, parameter.alignment
            )
        });
        let parameters = Vec::from_iter(parameters).join(", ");
        let bounds = most_threads(kernel).map(|it| format!("__launch_bounds__({it}) "));
        let cluster = kernel
            .launch_bounds()
            .cluster
            .map(|[x, y, z]| format!("__cluster_dims__({x}, {y}, {z}) "));
        let attributes = String::from_iter(bounds.into_iter().chain(cluster));
        format!("extern \"C\" __global__ void {attributes}{}({parameters})", kernel.name())
    }

    /// The type that a routine gives its results in.
    fn returned(&self, id: RoutineId) -> String {
        match self.types.of_results(&self.kernel.routines[id])[..] {
            [] => "void".into(),
            [only] => type_name(only),
            _ => format!("{}_results", self.name_of(id)),
        }
    }

    fn routine_head(&mut self, id: RoutineId, listing: &mut Listing) -> String {
        let parameters = self.routine.parameters().iter().map(|&value| {
            let (name, kind) = (self.variable(value), self.types.of(value));
            declared(&type_name(kind), self.out.lines.parameter(name))
        });
        let (parameters, returned) = (Vec::from_iter(parameters).join(", "), self.returned(id));
        if self.routine.results.len() > 1 {
            let members = self.types.of_results(self.routine).into_iter().enumerate();
            let members = members
                .map(|(nth, it)| format!(" {};", declared(&type_name(it), &format!("r{nth}"))));
            listing.plain(0, &format!("struct {returned} {{{} }};", String::from_iter(members)));
        }
        let inlining =
            if self.routine.blocks.len() > MOST_INLINED_BLOCKS { "__noinline__ " } else { "" };
        format!(
            "static __device__ {inlining}{}({parameters})",
            declared(&returned, &self.name_of(id))
        )
    }

    /// The declarations of the shared memory and of the stack frame.
    fn arrays(&self) -> Vec<String> {
        let spaces = BTreeSet::from_iter(self.out.views.iter().map(|it| it.0));
        let arrays = spaces.into_iter().map(|space| match (space, self.launch.shared_bytes) {
            (Space::Shared, 0) => "extern __shared__ __align__(16) unsigned char smem[];".into(),
            (Space::Shared, bytes) => {
                format!("__shared__ __align__(16) unsigned char smem[{bytes}];")
            }
            _ => format!("__align__(16) unsigned char frame[{}];", self.routine.frame.max(1)),
        });
        let views = self.out.views.iter().filter_map(|&(space, view)| {
            let (name, array) =
                (address::view_name(space, view), address::view_name(space, View::Bytes));
            match view {
                View::Bytes => None,
                View::Address if space == Space::Shared => {
                    Some(format!("unsigned {name} = __cvta_generic_to_shared({array});"))
                }
                View::Address => {
                    Some(format!("unsigned {name} = __cvta_generic_to_local({array});"))
                }
                View::Of(element) => {
                    let pointer = format!(
                        "{}{} *",
                        address::qualifier(space),
                        type_name(Type::Scalar(element))
                    );
                    Some(format!("{pointer}{name} = ({pointer}){array};"))
                }
            }
        });
        arrays.chain(views).collect()
    }
}
