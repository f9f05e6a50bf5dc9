//! Control bits as an op's property.

use sass_isa::{Control, Word};

const CONTROL_SHIFT: u32 = Control::MASK.trailing_zeros();

/// An op's `control` property. A control that no word can hold leaves the op unscheduled.
pub fn control_property(control: Control) -> i32 {
    control.bits().map_or(-1, |bits| (bits >> CONTROL_SHIFT) as i32)
}

pub fn control_of_property(property: i32) -> Option<Control> {
    u128::try_from(property).ok().map(|bits| Control::of(Word(bits << CONTROL_SHIFT)))
}
