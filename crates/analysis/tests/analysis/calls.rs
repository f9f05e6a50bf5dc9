//! Which functions the call graph may leave out.

use sass_analysis::Calls;
use sass_common::ByteOffset;
use sass_listing::Listing;

fn left_out(text: &str) -> Vec<String> {
    let listing = Listing::new(90, text);
    let program = listing.program();
    let calls = Calls::of_interest(&program, |_, _| false);
    let functions = program.functions.iter().enumerate();
    functions
        .filter(|(at, _)| calls.main_routine(*at).is_none())
        .map(|(_, it)| it.name.into())
        .collect()
}

#[test]
fn only_functions_that_stand_alone_are_left_out() {
    let text = "
        kernel compiled
        @P0 EXIT
        CALL.REL.NOINC `divide
        CALL.ABS.NOINC 0x0 -> vprintf
        EXIT
        sub divide
        RET.REL.NODEC R4 0x0
        end: BRA `end
        3 * NOP
        kernel caller
        CALL.ABS.NOINC 0x0 -> callee
        EXIT
        device callee
        RET.ABS.NODEC R20 0x0
        kernel calls_a_pointer
        CALL.ABS.NOINC R2
        EXIT
        pointed-to method
        RET.ABS.NODEC R20 0x0
        device unused
        RET.ABS.NODEC R20 0x0
        kernel unreadable
        EXIT
        unknown
    ";
    assert_eq!(left_out(text), ["compiled", "unused"]);
    assert_eq!(left_out("kernel asserts\nCALL.ABS.NOINC R2\nEXIT"), ["asserts"]);
}

#[test]
fn leaving_functions_out_hides_no_obstacle() {
    let (mut rng, mut text) = (fastrand::Rng::with_seed(0), String::new());
    for function in 0..3000 {
        text += &format!("{} f{function}\n", rng.choice(["kernel", "kernel", "device"]).unwrap());
        let length = rng.usize(1..9);
        for index in 0..length {
            let target = ByteOffset::of_index(rng.usize(..=length)).0;
            let guard = rng.choice(["", "", "", "@P0", "@!PT"]).unwrap();
            if rng.u8(..12) == 0 {
                text += &format!("sub s{index}\n");
            }
            text += &format!("l{index}: ");
            text += &match rng.u8(..12) {
                0..3 => format!("{guard} EXIT\n"),
                3..6 => format!("{guard} BRA {target:#x}\n"),
                6 => format!("{guard} CALL.REL {target:#x}\n"),
                7 => format!("{guard} CALL.REL.NOINC {target:#x}\n"),
                8 => format!("{guard} RET.REL.NODEC R4 0x0\n"),
                9 => format!("{guard} BRX R4 0x0 -> `l{} `l0\n", rng.usize(..length)),
                _ => "NOP\n".into(),
            };
        }
    }
    let listing = Listing::new(90, &text);
    let program = listing.program();
    let (all, some) = (Calls::new(&program), Calls::of_interest(&program, |_, _| false));
    let functions = 0..program.functions.len();
    for function in functions.clone() {
        assert_eq!(some.obstacle(function), all.obstacle(function), "f{function}");
    }
    let left_out = functions.clone().filter(|&it| some.main_routine(it).is_none()).count();
    let obstructed = functions.filter(|&it| all.obstacle(it).is_some()).count();
    assert!(left_out > 300 && obstructed > 300, "{left_out} left out, {obstructed} obstructed");
}
