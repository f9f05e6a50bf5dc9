//! Reads `.mlir` files, and points into them.

mod format;
mod screen;

use melior::ir::{self, BlockLike, operation::OperationLike};
use sass_common::{Diagnostic, Source};
use sass_isa::Catalog;

pub use self::format::{Format, span_in};
use self::screen::Names;
use crate::{Cause, Context, Error, Function, context::Complaint, mlir, skeleton::Kind};

/// The functions of one `.mlir` file.
#[derive(Debug)]
pub struct Module<'c> {
    source: &'c Source,
    functions: Vec<Function<'c>>,
}

impl<'c> Module<'c> {
    /// Parses `source`, and runs MLIR's verifier on it.
    pub fn parse(
        context: &'c Context,
        catalog: &'c Catalog,
        source: &'c Source,
    ) -> Result<Self, Diagnostic> {
        Format::Dialect.require(source)?;
        register_rows(context, catalog, source, screen::names(source)?)?;
        context.charge(source.text.len() / screen::BYTES_PER_OP);
        let Some(module) = ir::Module::parse(&context.mlir, &source.text) else {
            return Err(explain_complaint(context, source));
        };
        let mut functions = Vec::new();
        for op in top_level(&module) {
            let explain = |cause| locate(context, source, functions.len(), None, &cause);
            if mlir::identifier(op.name()) != "sass.func" {
                return Err(explain(Cause::NoFunction.into()));
            }
            let function = Function::adopt(context, catalog, mlir::detach(op)).map_err(explain)?;
            functions.push(function);
        }
        if functions.is_empty() {
            return Err(source.error(0..0, "there is no sass.func in this file"));
        }
        Ok(Self { source, functions })
    }

    /// The functions, in the order of the text.
    pub fn functions(&self) -> &[Function<'c>] {
        &self.functions
    }

    /// Renders an error of function number `index` with the line that is at fault.
    pub fn explain(&self, index: usize, error: &Error) -> Diagnostic {
        locate(self.functions[index].context, self.source, index, error.op, error)
    }
}

/// Registers the rows that the text names. Each must be in the table of one of its targets.
fn register_rows(
    context: &Context,
    catalog: &Catalog,
    source: &Source,
    names: Names,
) -> Result<(), Diagnostic> {
    let table = |(span, sm)| catalog.table(sm).map_err(|cause| source.error(span, cause));
    let tables = names.targets.into_iter().map(table).collect::<Result<Vec<_>, _>>()?;
    for span in names.ops {
        let Some(Kind::Row(row)) = Kind::of_op(&source.text[span.clone()]) else { continue };
        let missing: Option<Vec<_>> = tables.iter().map(|table| table.missing_row(row)).collect();
        if let Some([cause, ..]) = missing.as_deref() {
            return Err(source.error(span, cause));
        }
        context.add_row(Kind::Row(row));
    }
    Ok(())
}

fn top_level<'c>(module: &ir::Module<'c>) -> Vec<mlir::Op<'c>> {
    let first = module.body().first_operation().map(|first| mlir::handle(&first));
    std::iter::successors(first, OperationLike::next_in_block).collect()
}

/// Ops carry offsets as their locations, so a line of text is found by parsing without those.
fn explain_complaint(context: &Context, source: &Source) -> Diagnostic {
    let Complaint { message, position } = context.complaint();
    let again = ir::Module::parse(&context.mlir, &screen::without_locations(&source.text));
    let position = if again.is_none() { context.complaint().position } else { position };
    source.error(screen::span(&source.text, position), message)
}

fn locate(
    context: &Context,
    source: &Source,
    function: usize,
    op: Option<usize>,
    error: &Error,
) -> Diagnostic {
    let module = ir::Module::parse(&context.mlir, &screen::without_locations(&source.text));
    let function = module.as_ref().and_then(|module| top_level(module).get(function).copied());
    let inner = function.zip(op).and_then(|(it, op)| mlir::blocks(it).flat_map(mlir::ops).nth(op));
    let position =
        inner.or(function).and_then(|op| crate::context::position_in_text(op.location()));
    context.complaint();
    source.error(screen::span(&source.text, position), error.message())
}
