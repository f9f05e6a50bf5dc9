//! The authored table, against the probed ones.

use std::collections::BTreeSet;

use sass_common::{ByteOffset, Sm};
use sass_isa::{
    Catalog, Control,
    semantics::{Kind, Scope, Semantics},
};

/// Mnemonics that no PTX is known to compile to, and whose names do not tell what they do.
const NOT_UNDERSTOOD: [&str; 5] = ["__HIR", "IDE", "NANOTRAP", "RTT", "TTU"];

#[test]
fn every_probed_mnemonic_is_understood_or_listed() {
    let catalog = Catalog::builtin();
    let rows = catalog.targets().into_iter().flat_map(|sm| catalog.table(sm).unwrap().rows());
    let mnemonics: BTreeSet<_> = rows.map(|row| row.id.mnemonic).collect();
    assert!(mnemonics.len() > 150);
    let is_listed = |name: &str| NOT_UNDERSTOOD.iter().any(|start| name.starts_with(start));
    let missing =
        mnemonics.into_iter().filter(|&it| Semantics::of_mnemonic(it).is_none() && !is_listed(&it));
    assert_eq!(missing.map(|it| it.as_str()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn modifiers_and_operands_refine_a_mnemonic() {
    let of = |sm, text| {
        let table = Catalog::builtin().table(Sm::new(sm)).unwrap();
        Semantics::of(&table.assemble(text, Control::default(), ByteOffset(0)).unwrap()).unwrap()
    };
    let order = |sm, text| (of(sm, text).strong, of(sm, text).scope);
    assert_eq!(order(75, "LDG.E.SYS R0, [R2]"), (false, None));
    assert_eq!(order(75, "LDG.E.STRONG.CTA R0, [R2]"), (true, Some(Scope::Block)));
    assert_eq!(order(90, "LDG.E.STRONG.SM R0, desc[UR4][R2.64]"), (true, Some(Scope::Block)));
    assert_eq!(order(90, "MEMBAR.SC.GPU"), (false, Some(Scope::Gpu)));
    assert_eq!(order(90, "MEMBAR.SC.VC"), (false, Some(Scope::System)));
    assert!(
        of(90, "CS2R R2, SR_CLOCKLO").is(Kind::Clock) && !of(90, "CS2R R2, SRZ").is(Kind::Clock)
    );
    assert!(
        of(90, "CCTL.E.RML2 [R2]").is(Kind::Discard) && !of(90, "CCTL.IVALL").is(Kind::Discard)
    );
}
