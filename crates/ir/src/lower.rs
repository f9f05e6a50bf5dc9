//! From SSA form to words.
//!
//! IR whose ops all have registers and control is encoded as written. Anything else also goes
//! through register assignment and scheduling, which only ever add to what the compiler decided.

mod allocate;
mod classes;
mod clobbers;
mod emit;
mod in_flight;
mod original;
mod patch;
mod probes;
mod routines;
mod schedule;
mod spill;

use sass_isa::{Control, Table, Word};

pub use self::patch::Patch;
use self::{
    allocate::Budget,
    classes::Classes,
    emit::{Code, Item, Layout},
    in_flight::Flights,
    original::Original,
    probes::Woven,
    routines::Routines,
};
pub(crate) use self::{
    allocate::RESERVED_REGISTERS,
    probes::{Probe, Probes},
};
use crate::{
    Error, Function, Result,
    body::{Body, Op},
    form::Kind,
};

const CONTROL_SHIFT: u32 = Control::MASK.trailing_zeros();

/// An op's `control` property. A control that no word can hold leaves the op unscheduled.
pub(crate) fn control_property(control: Control) -> i32 {
    control.bits().map_or(-1, |bits| (bits >> CONTROL_SHIFT) as i32)
}

pub(crate) fn control_of_property(property: i32) -> Option<Control> {
    u128::try_from(property).ok().map(|bits| Control::of(Word(bits << CONTROL_SHIFT)))
}

impl Function<'_> {
    /// Verifies the function and encodes it on its own, with no padding.
    pub fn encode(&self) -> Result<Vec<Word>> {
        Ok(Lowering::new(self, None)?.encode()?.1.words)
    }

    /// Verifies the function and encodes it to take the place of `source`.
    ///
    /// Each op's location tells which instruction of `source` it was. From that follows what has
    /// been inserted, erased and moved.
    pub fn lower(&self, source: sass_cubin::Function<'_>) -> Result<Patch> {
        Patch::new(&Lowering::new(self, Some(source))?, source)
    }
}

/// A function with all its registers and control decided.
struct Lowering<'a> {
    table: &'a Table,
    body: Body,
    original: Original<'a>,
    items: Vec<Item>,
    /// The bytes of stack that borrowed registers are kept in.
    extra_stack: u32,
    woven: Woven,
}

impl<'a> Lowering<'a> {
    fn new(function: &Function<'a>, source: Option<sass_cubin::Function<'a>>) -> Result<Self> {
        function.verify_structure()?;
        let (table, mut body) = (function.table, Body::read(function)?);
        let mut classes = Classes::new(&mut body)?;
        let original = Original::new(table, source, &mut body)?;
        let (items, extra_stack, woven) = Default::default();
        let mut lowering = Self { table, body, original, items, extra_stack, woven };
        let Self { body, original, .. } = &lowering;

        let is_assigned = body.slots.iter().all(|slot| slot.index.is_some());
        let is_as_written = is_assigned && original.is_undisturbed();
        let has_probes = !function.probes.before.is_empty();
        if is_as_written && !has_probes {
            clobbers::check(body)?;
            lowering.items = Item::as_written(body);
            return Ok(lowering);
        }
        let is_opaque = |op: &Op| op.form.kind.has_code() && op.form.semantics.is_none();
        if let Some(op) = body.ops.iter().position(is_opaque) {
            return Err(not_understood(body, op));
        }
        if has_probes {
            let source = source.filter(|_| is_as_written);
            let source = source.ok_or_else(|| Error::new("a pass cannot both edit and probe"))?;
            lowering.items = Item::as_written(body);
            return probes::weave(&mut lowering, function, source).map(|()| lowering);
        }
        let routines = Routines::new(body);
        let flights = Flights::new(body, &routines, original);
        match is_assigned {
            true => clobbers::check(body)?,
            false => lowering.assign(&mut classes, &routines, &flights, source)?,
        }
        lowering.items = schedule::schedule(&lowering.body, &lowering.original, &flights)?;
        Ok(lowering)
    }

    fn assign(
        &mut self,
        classes: &mut Classes,
        routines: &Routines,
        flights: &Flights,
        source: Option<sass_cubin::Function<'a>>,
    ) -> Result<()> {
        let Self { table, body, original, .. } = self;
        let budget = source.map_or_else(|| Budget::unlimited(table), |it| Budget::of(table, it));
        let (loans, borrowers) =
            allocate::assign(body, classes, routines, flights, original, &budget)?;
        // Values in borrowed registers have none yet, so what they displace is checked as usual.
        clobbers::check(body)?;
        if !loans.is_empty() {
            borrowers.into_iter().for_each(|(root, number)| classes.fix(root, number));
            classes.store(body)?;
            self.extra_stack = spill::save_and_restore(table, body, &loans)?;
            *original = Original::new(table, source, body)?;
        }
        Ok(())
    }

    fn encode(&self) -> Result<(Layout, Code)> {
        let layout = Layout::new(&self.body, &self.items)?;
        let code = emit::encode(self, &layout)?;
        Ok((layout, code))
    }
}

fn not_understood(body: &Body, op: usize) -> Error {
    match body.ops[op].form.kind {
        Kind::Row(row) => body.error(op, format_args!("nothing is known of what {row} does")),
        _ => body.error(op, "an unknown word may do anything, so the code around it cannot change"),
    }
}
