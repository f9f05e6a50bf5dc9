//! Control bits as an op's property.

use sass_codegen::Claim;
use sass_isa::{Control, Word};

/// The control that an edit asks for. It overrides the op's `control` property.
#[derive(Clone, Copy)]
pub struct Request {
    pub control: Option<Control>,
    pub claim: Claim,
}

impl Request {
    /// The request of an op that no edit has touched: what its `control` property says.
    pub fn written(property: i32) -> Self {
        Self { control: control_of_property(property), claim: Claim::Written }
    }
}

const CONTROL_SHIFT: u32 = Control::MASK.trailing_zeros();

/// An op's `control` property. A control that no word can hold leaves the op unscheduled.
pub fn control_property(control: Control) -> i32 {
    control.bits().map_or(-1, |bits| (bits >> CONTROL_SHIFT) as i32)
}

fn control_of_property(property: i32) -> Option<Control> {
    u128::try_from(property).ok().map(|bits| Control::of(Word(bits << CONTROL_SHIFT)))
}
