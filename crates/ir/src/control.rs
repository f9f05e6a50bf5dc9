//! Control bits as an op's property.

use sass_codegen::Claim;
use sass_isa::{Control, Word};

/// What an edit has made of an op's control. It takes the place of the property.
#[derive(Clone, Copy)]
pub struct Request {
    pub control: Option<Control>,
    pub claim: Claim,
}

impl Request {
    /// That of an op which no edit has touched.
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
