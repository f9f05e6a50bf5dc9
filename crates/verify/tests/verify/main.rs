//! The checker accepts what the compiler emits, and catches hazards that are planted.

mod values;

use std::fs;

use sass_analysis::Encoded;
use sass_cubin::Cubin;
use sass_isa::{Catalog, Control, Word};
use sass_listing::{Listing, cases};
use sass_verify::{Miner, check, check_as_stated};

const TARGETS: [&str; 5] = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];

#[test]
fn written_hazards_are_named() {
    for (title, expected, code) in cases(include_str!("vectors.sass")) {
        let listing = Listing::new(90, &code);
        let program = listing.program();
        let found: Vec<_> =
            check(&program.functions[0], program.sm).iter().map(ToString::to_string).collect();
        assert_eq!(found, expected, "{title}");
    }
}

/// The compiler feeds the addend of a wide product after 2 cycles, which is too soon for a factor.
#[test]
fn a_stated_stall_must_be_enough_for_any_operand() {
    let hazards = |stall: u8| {
        let code =
            format!("kernel k\nIMAD R0, R2, R3, RZ ; stall={stall}\nIMAD.WIDE R4, R0, R3, R6");
        let listing = Listing::new(90, &(code + "\nEXIT"));
        let program = listing.program();
        assert_eq!(check(&program.functions[0], program.sm), []);
        let found = check_as_stated(&program.functions[0], program.sm);
        Vec::from_iter(found.iter().map(ToString::to_string))
    };
    let expected = "0x0010 reads R0, which 0x0000 writes, after 2 of the 4 cycles that it may need; \
        stall=4 at 0x0000 would do";
    assert_eq!(hazards(2), [expected]);
    assert_eq!(hazards(4), [""; 0]);
}

#[test]
fn compiled_code_has_no_hazard() {
    let builds = TARGETS.map(|sm| (sm, &[][..])).into_iter().chain([("sm_90", &["-G"][..])]);
    for (sm, flags) in builds {
        let bytes = fs::read(sass_testkit::cubin("idioms.cu", sm, flags)).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        for function in
            sass_load::program(&cubin, Catalog::builtin().table(cubin.sm()).unwrap()).functions
        {
            assert_eq!(check(&function, cubin.sm()), [], "{sm} {flags:?} {}", function.name);
        }
    }
}

/// Applies `damage` to each instruction in turn that it changes. Gives how many of those edits are
/// caught, and how many there were.
fn plant(sm: &str, damage: impl Fn(Control) -> Option<Control>) -> (usize, usize) {
    let bytes = fs::read(sass_testkit::cubin("idioms.cu", sm, &[])).unwrap();
    let cubin = Cubin::parse(&bytes).unwrap();
    let (table, mut caught, mut planted) = (Catalog::builtin().table(cubin.sm()).unwrap(), 0, 0);
    for source in cubin.functions() {
        for (index, word) in Word::all(source.code()).enumerate() {
            let Some(control) = damage(Control::of(word)) else { continue };
            let mut code = source.code().to_vec();
            let damaged = Word(word.0 & !Control::MASK | control.bits().unwrap());
            code[index * Word::BYTES..][..Word::BYTES].copy_from_slice(&damaged.to_bytes());
            let mut function = sass_load::function(source, table);
            function.code = Box::new(Encoded::new(table, &code));
            caught += usize::from(!check(&function, cubin.sm()).is_empty());
            planted += 1;
        }
    }
    (caught, planted)
}

/// Not every wait and stall of the compiler's is needed, so not every edit is a hazard.
#[test]
fn most_dropped_waits_and_stalls_are_caught() {
    for sm in TARGETS {
        let (caught, planted) =
            plant(sm, |it| (it.wait_mask != 0).then_some(Control { wait_mask: 0, ..it }));
        println!("{sm}: {caught} of {planted} dropped waits");
        assert!(planted > 100 && caught * 4 >= planted * 3);
        let (caught, planted) =
            plant(sm, |it| (it.stall >= 12).then_some(Control { stall: 1, ..it }));
        println!("{sm}: {caught} of {planted} dropped stalls");
        assert!(planted > 20 && caught * 4 >= planted * 3);
    }
}

#[test]
fn the_miner_keeps_the_shortest_distance_once_it_has_seen_enough() {
    let observed = |stall: u8, times: usize| {
        let code = format!("kernel k\nIADD3 R0, R2, R3, RZ ; stall={stall}\nSTS [R0], R2\nEXIT");
        let (listing, mut miner) = (Listing::new(90, &code), Miner::default());
        let program = listing.program();
        (0..times).for_each(|_| miner.observe(&program.functions[0], program.sm));
        miner
    };
    let rows = |miner: Miner| {
        let text = miner.to_string();
        let rows = text.lines().filter(|line| line.starts_with("read "));
        rows.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    assert_eq!(rows(observed(9, 300).merge(observed(5, 1))), ["read R * * * 5"]);
    assert_eq!(rows(observed(9, 3)), [""; 0]);
}
