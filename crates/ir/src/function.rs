//! A function in the dialect.

use std::fmt;

use melior::ir::{
    self, Block, BlockLike, Identifier, Location, Region, RegionLike,
    attribute::IntegerAttribute,
    operation::{OperationBuilder, OperationLike, OperationMutLike},
    r#type::IntegerType,
};
use rustc_hash::FxHashMap;
use sass_analysis::RegisterSet;
use sass_codegen::{Probe, Routine};
use sass_common::Sm;
use sass_isa::{Control, Table};

use crate::{
    Cause, Context, Result,
    control::{Request, control_property},
    mlir::{self, Op},
    skeleton::{Kind, Spelling},
};

/// One `sass.func`: a `.text` section, with its subroutines and padding.
pub struct Function<'c> {
    pub(crate) context: &'c Context,
    pub(crate) table: &'c Table,
    pub(crate) probes: Probes,
    /// By the key of their op.
    pub(crate) requests: FxHashMap<usize, Request>,
    operation: ir::Operation<'c>,
    name: String,
    sm: Sm,
}

/// The text that a pass has added, which the back end turns into ops and blocks.
#[derive(Default)]
pub(crate) struct Probes {
    /// By the key of their op.
    pub at: FxHashMap<usize, Vec<Probe>>,
    pub routines: Vec<Routine>,
    /// The registers that probes alone touch.
    pub reserved: RegisterSet,
}

impl<'c> Function<'c> {
    /// A function with no block yet.
    pub(crate) fn empty(context: &'c Context, table: &'c Table, name: &str, sm: Sm) -> Self {
        let attribute =
            |key, text: &str| (Identifier::new(&context.mlir, key), context.string(text));
        let operation = OperationBuilder::new("sass.func", Location::unknown(&context.mlir))
            .add_attributes(&[attribute("sym_name", name), attribute("sm", &sm.to_string())])
            .add_regions([Region::new()])
            .build()
            .expect("building fails only where types are inferred");
        let (probes, requests) = Default::default();
        Self { context, table, probes, requests, operation, name: name.to_owned(), sm }
    }

    /// A function that does nothing but end the thread.
    pub fn exit(context: &'c Context, table: &'c Table, name: &str, sm: Sm) -> Self {
        let function = Self::empty(context, table, name, sm);
        let mut exit = context.intern(&Spelling::of(Kind::Exit));
        // As the compiler schedules it.
        exit.control = control_property(Control { stall: 5, ..Control::default() });
        let exit = mlir::create(&exit, Location::unknown(&context.mlir), &[], &[]);
        function.append_block().append_operation(exit);
        function
    }

    /// Takes over a verified `sass.func`.
    pub(crate) fn adopt(
        context: &'c Context,
        catalog: &'c sass_isa::Catalog,
        operation: ir::Operation<'c>,
    ) -> Result<Self> {
        let text = |key| operation.inherent_attribute(key).ok().and_then(mlir::string);
        let name = text("sym_name").unwrap_or_default();
        let sm = text("sm").unwrap_or_default().parse().map_err(Cause::Target)?;
        let table = catalog.table(sm).map_err(Cause::Table)?;
        let (probes, requests) = Default::default();
        Ok(Self { context, table, probes, requests, operation, name, sm })
    }

    pub(crate) fn op(&self) -> Op<'c> {
        mlir::handle(&self.operation)
    }

    pub(crate) fn append_block(&self) -> mlir::Block<'c> {
        let region = self.op().first_region().expect("a function has a region");
        region.append_block(Block::new(&[]))
    }

    /// The symbol.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which section of its name it is, where a cubin has [several](sass_cubin::Function::namesake).
    pub fn namesake(&self) -> Option<usize> {
        let attribute = self.operation.inherent_attribute("namesake").ok()?;
        IntegerAttribute::try_from(attribute).ok()?.value().try_into().ok()
    }

    pub(crate) fn set_namesake(&mut self, number: usize) {
        let kind = IntegerType::new(&self.context.mlir, 64).into();
        let number = IntegerAttribute::new(kind, number as i64);
        self.operation.set_inherent_attribute("namesake", number.into());
    }

    pub(crate) fn number(&self, attribute: &str) -> Option<u64> {
        let attribute = self.operation.discardable_attribute(attribute).ok()?;
        IntegerAttribute::try_from(attribute).ok()?.value().try_into().ok()
    }

    pub(crate) fn set_number(&mut self, attribute: &str, number: i64) {
        let kind = IntegerType::new(&self.context.mlir, 64).into();
        let number = IntegerAttribute::new(kind, number);
        self.operation.set_discardable_attribute(attribute, number.into());
    }

    /// The architecture.
    pub fn sm(&self) -> Sm {
        self.sm
    }

    /// Records `code` as the bytes that the function should encode to. No encoder reads them.
    pub fn set_reference(&mut self, code: &[u8]) {
        let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
        let pairs: Vec<_> = code.iter().map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect();
        let digits = str::from_utf8(pairs.as_flattened()).expect("digits are ASCII");
        let reference = self.context.string(digits);
        self.operation.set_inherent_attribute("reference", reference);
    }

    /// The bytes of [`set_reference`](Self::set_reference), of which there may be none.
    pub fn reference(&self) -> Result<Vec<u8>> {
        let attribute = self.operation.inherent_attribute("reference").ok();
        let text = attribute.and_then(mlir::string).unwrap_or_default();
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let (pairs, rest) = text.as_bytes().as_chunks();
        let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8));
        let bytes = bytes.collect::<Option<Vec<u8>>>().filter(|_| rest.is_empty());
        bytes.ok_or_else(|| Cause::BadReference.into())
    }

    /// Runs MLIR's verifier: types, dominance, and each op by itself.
    pub(crate) fn verify_structure(&self) -> Result<()> {
        match self.operation.verify() {
            true => Ok(()),
            false => Err(Cause::Invalid(self.context.complaint().message).into()),
        }
    }

    /// For each op, by its position, how many instructions stand before it.
    pub(crate) fn instructions_before(&self) -> Vec<usize> {
        let has_code = |op| {
            let skeleton = mlir::view(op).and_then(|it| self.context.skeleton(op, &it.parts).ok());
            skeleton.is_none_or(|it| it.kind.has_code())
        };
        let count = |before: &mut usize, op| {
            Some(std::mem::replace(before, *before + usize::from(has_code(op))))
        };
        mlir::blocks(self.op()).flat_map(mlir::ops).scan(0, count).collect()
    }

    /// The text of a `.mlir` file, in UTF-8.
    pub fn to_text(&self) -> Vec<u8> {
        let mut text = mlir::print(self.op());
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
        text
    }
}

impl fmt::Debug for Function<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_text()))
    }
}
